"""The HTTP clients' encoding, jobs, retries and connection errors, against real servers."""

import asyncio
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api_schemas import wire
from fraclap import (
    AsyncClient,
    AuthenticationError,
    BusyError,
    Client,
    ConflictError,
    FraclapWarning,
    InvalidInputError,
    ServerError,
    TooLargeError,
    UnreachableError,
)
from fraclap.client.encoding import encode_fields
from fraclap.samples import moons

MOONS = moons()
KEY = "a-key-for-these-tests-only"


@pytest.fixture(scope="module")
def redis(session_deployment, redis_program):
    return session_deployment.start_redis()


@pytest.fixture(scope="module")
def queue_server(session_deployment, redis):
    """A server without workers, whose jobs stay in the queue."""
    return session_deployment.start_server(redis_url=redis.url, api_key=KEY, max_body_bytes="1MiB")


@pytest.fixture
def client(http_client):
    return http_client


def test_async_client_returns_same_results(server, client):
    async def gather_results():
        async with AsyncClient(server.url) as other:
            return await asyncio.gather(
                other.propagate(MOONS.points, MOONS.known), other.suggest(MOONS.points, count=3)
            )

    result, suggested = asyncio.run(gather_results())
    np.testing.assert_array_equal(result.predictions, MOONS.truth)
    np.testing.assert_array_equal(suggested.indices, client.suggest(MOONS.points, count=3).indices)


@given(st.integers(1, 3), st.sampled_from(["<f4", ">f8", "i2"]), st.booleans())
def test_chunked_body_decodes_to_fields(columns, dtype, transposed):
    points = np.arange(150_000 * columns).reshape(-1, columns).astype(dtype)
    fields = {"s": 2, "points": points.T if transposed else points, "labels": {"0": "a"}}
    body = encode_fields(fields)
    sent = b"".join(body.iter_chunks())
    assert len(sent) == body.size
    np.testing.assert_equal(wire.decode(sent, wire.MSGPACK), fields)


def test_large_array_has_same_id_as_json(client, http):
    points = np.random.default_rng(0).normal(size=(150, 1000))
    expected = http.post("/v1/graphs", json={"points": points.tolist()}).json()["id"]
    assert client.create_graph(np.asfortranarray(points)).id == expected


def test_probes_report_server_state(client):
    assert (client.health().status, client.readiness().mode) == ("ok", "embedded")
    assert "# TYPE" in client.metrics()


def test_async_warning_has_caller_location(server):
    async def propagate_disconnected():
        async with AsyncClient(server.url) as client:
            await client.propagate([0, 1, 2, 99], {0: 0, 2: 1}, epsilon=1.5, s=1)

    with pytest.warns(FraclapWarning) as caught:
        asyncio.run(propagate_disconnected())
    assert caught[0].filename == __file__


def test_wait_returns_job_result_or_error(client):
    job = client.submit("propagate", MOONS.points, labels=MOONS.known)
    np.testing.assert_array_equal(client.wait(job.id).predictions, MOONS.truth)
    assert client.job(job).status == "succeeded"
    with pytest.raises(InvalidInputError) as caught:
        client.wait(client.submit("propagate", MOONS.points, labels={999: "a"}))
    assert (caught.value.code, caught.value.field) == ("invalid_row", "labels")


def test_progress_callback_runs_request_as_job(server):
    stages, responses = [], []
    client = Client(
        server.url,
        progress=lambda stage, _: stages.append(stage),
        event_hooks={"response": [responses.append]},
    )
    np.testing.assert_array_equal(
        client.propagate(MOONS.points, MOONS.known).predictions, MOONS.truth
    )
    assert stages[0] == "sending"
    assert len(stages) > 1
    assert 202 in [response.status_code for response in responses]
    assert {response.headers["content-type"] for response in responses} == {"application/msgpack"}


def test_progress_bar_uses_standard_error(server, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    Client(server.url, progress=True).propagate(MOONS.points, MOONS.known)
    output = capsys.readouterr()
    assert "starting" in output.err
    assert output.out == ""


@pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")
def test_task_cancellation_cancels_job(server, client):
    points = np.random.default_rng(1).random((30_000, 2))
    paths = []

    async def record_path(request):
        paths.append(request.url.path)

    async def run_spectrum():
        def cancel_task(stage, _):
            if stage != "sending":
                asyncio.current_task().cancel()

        async with AsyncClient(
            server.url, progress=cancel_task, event_hooks={"request": [record_path]}
        ) as other:
            await other.spectrum(points, count=200)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run_spectrum())
    job_id = paths[-1].removeprefix("/v1/jobs/")
    with pytest.raises(ConflictError, match="canceled"):
        client.wait(job_id)


def test_progress_without_workers_uses_direct_request(queue_server):
    client = Client(queue_server.url, api_key=KEY, progress=True)
    assert client.propagate(MOONS.points, MOONS.known).reached.all()
    assert client.cancel(client.submit("spectrum", MOONS.points)).status == "canceled"


def test_api_key_argument_overrides_environment(queue_server, monkeypatch):
    monkeypatch.setenv("FRACLAP_API_KEY", KEY)
    assert Client(queue_server.url).graphs() == []
    with pytest.raises(AuthenticationError, match="Bearer"):
        Client(queue_server.url, api_key="wrong").graphs()


def test_rejection_during_upload_is_reported(queue_server):
    with pytest.raises(TooLargeError, match="FRACLAP_MAX_BODY_BYTES"):
        Client(queue_server.url, api_key=KEY).create_graph(np.ones((4000, 1000)))


def test_status_503_is_retried(queue_server, redis):
    statuses = []

    def restart_redis(response):
        statuses.append(response.status_code)
        if response.status_code == 503:
            redis.restart()

    redis.kill()
    with pytest.raises(BusyError) as caught:
        Client(queue_server.url, api_key=KEY, retries=0).graphs()
    assert caught.value.status == 503
    client = Client(queue_server.url, api_key=KEY, event_hooks={"response": [restart_redis]})
    assert client.create_graph(MOONS.points).diagnostics.graph.points == 150
    assert statuses == [503, 201]


def test_status_429_is_retried(deployment, redis):
    url = deployment.start_server(redis_url=f"{redis.url}/1", max_waiting=1).url
    queued_job, statuses = Client(url).submit("spectrum", MOONS.points), []

    def cancel_queued_job(response):
        statuses.append(response.status_code)
        Client(url).cancel(queued_job)

    Client(url, event_hooks={"response": [cancel_queued_job]}).submit("spectrum", MOONS.points)
    assert statuses == [429, 202]


def test_connection_errors_omit_password():
    with socket.socket() as idle_socket:
        idle_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{idle_socket.getsockname()[1]}"
        with pytest.raises(UnreachableError, match="fraclap serve") as caught:
            Client(f"http://user:hidden@{address}").health()
        assert "hidden" not in caught.value.message
        idle_socket.listen()
        with pytest.raises(UnreachableError) as caught:
            Client(address, timeout=0.05).health()
        assert caught.value.code == "timeout"


def test_invalid_url_and_foreign_server_are_reported(tmp_path):
    with pytest.raises(InvalidInputError, match="URL"):
        Client("ftp://127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        (tmp_path / "healthz").write_text("<html>")
        Thread(target=other.handle_request).start()
        with pytest.raises(ServerError, match="not a fraclap response"):
            Client(f"127.0.0.1:{other.server_port}").health()


def test_loopback_ignores_proxy_variables(server, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert Client(server.url).health().status == "ok"
