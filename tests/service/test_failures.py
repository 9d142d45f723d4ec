"""Processes that die or stop, and a Redis that is down, flushed or full."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from redis import Redis

from service.jobs.broker import JobBroker
from service.settings import MIB
from tests.support.http_requests import (
    ASYNC_HEADERS,
    MSGPACK_HEADERS,
    NPY_HEADERS,
    encode_npy,
    make_expected_labels,
    make_line_points,
    make_line_request,
    make_slow_body,
    open_raw_post,
    parse_error,
    read_metric,
    solve_line,
    submit_slow_job,
    upload_line,
    wait_for_job,
)
from tests.support.processes import Deployment, wait_until


@pytest.fixture(scope="module")
def processes(redis_program, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("faults")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def state(processes):
    return processes.start_redis("--appendonly", "yes", "--save", "")


@pytest.fixture(scope="module")
def cache(processes):
    return processes.start_redis("--save", "")


@pytest.fixture(scope="module")
def settings(state, cache):
    """Disable the memory cache, so that every solve uses the shared cache."""
    return {"redis_url": state.url, "cache_url": cache.url, "memory_cache_bytes": 0}


@pytest.fixture(scope="module")
def api(processes, settings):
    return processes.start_server(**settings, lease_seconds=3, max_waiting=2)


def submit_quick_job(server):
    return server.http.post("/v1/propagate", json=make_line_request(10), headers=ASYNC_HEADERS)


def has_correct_result(server, response):
    location = response.headers["location"]
    wait_for_job(server, location, "succeeded")
    return server.http.get(f"{location}/result").json()["predictions"] == make_expected_labels(10)


def test_without_workers_requests_succeed_and_queue_is_bounded(api):
    assert upload_line(api, 6000).status_code == 201
    jobs = [submit_quick_job(api).headers["location"] for _ in range(2)]
    assert parse_error(submit_quick_job(api)) == (429, "busy")
    assert [api.http.get(job).json()["status"] for job in jobs] == ["enqueued"] * 2
    for job in jobs:
        api.http.delete(job)
    assert read_metric(api, "fraclap_jobs_queued") == 0


def test_job_that_is_fetched_but_never_started_is_redelivered(deployment, api, settings, state):
    response = submit_quick_job(api)
    with Redis.from_url(state.url) as redis:
        messages = JobBroker(redis, lease_seconds=60).consume("jobs", prefetch=100)
        wait_until(lambda: (message := next(messages)) and response.json()["id"] in message.args)
    deployment.start_worker(**settings, lease_seconds=3)
    assert has_correct_result(api, response)


def test_job_is_retried_once_when_its_worker_is_killed(deployment, api, settings):
    worker = deployment.start_worker(**settings, lease_seconds=3)
    location = submit_slow_job(api)
    wait_for_job(api, location, "processing")
    worker.kill()
    wait_for_job(api, location, "enqueued")
    worker.restart()
    wait_for_job(api, location, "processing")
    worker.kill()
    assert wait_for_job(api, location, "failed")["error"]["code"] == "worker_lost"
    assert parse_error(api.http.get(f"{location}/result")) == (503, "worker_lost")


def test_worker_survives_redis_restart_and_requeues_job_in_full_redis(
    deployment, api, settings, state
):
    worker = deployment.start_worker(**settings, shutdown_seconds=1, result_seconds=3)
    state.restart()
    response = submit_quick_job(api)
    assert has_correct_result(api, response)
    wait_until(lambda: api.http.get(response.headers["location"]).status_code == 404)
    assert state.call("KEYS", f"*{response.json()['id']}*") == []

    location = submit_slow_job(api)
    wait_for_job(api, location, "processing")
    state.call("CONFIG", "SET", "maxmemory", 1)
    try:
        assert worker.stop() == 0
    finally:
        state.call("CONFIG", "SET", "maxmemory", 0)
    assert api.http.get(location).json()["status"] == "enqueued"
    worker.restart()
    wait_for_job(api, location, "processing")
    api.http.delete(location)


def test_worker_restarts_to_cancel_job_inside_factorization(deployment, api, settings):
    worker = deployment.start_worker(**settings, lease_seconds=1)
    rng = np.random.default_rng(0)
    request = {"points": rng.random((4000, 2)).tolist(), "values": rng.random(4000).tolist()}
    location = api.http.post("/v1/kernel-regression", json=request, headers=ASYNC_HEADERS).headers[
        "location"
    ]
    wait_until(lambda: api.http.get(location).json()["stage"] == "spectrum")
    # The stage starts with cancelable steps, and then spends many CPU seconds in one LAPACK call.
    cpu_seconds = worker.get_cpu_seconds()
    wait_until(lambda: worker.get_cpu_seconds() > cpu_seconds + 1)
    api.http.delete(location)
    assert has_correct_result(api, submit_quick_job(api))
    assert len(worker.read_events("worker_started")) == 2


def test_request_runs_locally_when_worker_hangs(deployment, api, settings):
    worker = deployment.start_worker(**settings)
    wait_until(lambda: api.http.get("/readyz").json()["workers"])
    worker.popen.send_signal(signal.SIGSTOP)
    assert upload_line(api, 6000, seed=1).status_code == 201


def test_flushed_full_or_unreachable_cache_causes_only_misses(api, cache):
    id = upload_line(api, 50).json()["id"]
    assert solve_line(api, id, 50)["graph"] == "hit"
    cache.call("FLUSHALL")
    assert solve_line(api, id, 50)["graph"] == "miss"
    for policy in ("noeviction", "allkeys-lru"):
        cache.call("FLUSHALL")
        cache.call("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", policy)
        assert [solve_line(api, id, 50)["graph"] for _ in range(2)] == ["miss", "miss"]
    cache.kill()
    assert solve_line(api, id, 50)["graph"] == "miss"
    assert api.http.get("/readyz").status_code == 200
    cache.restart()
    assert wait_until(lambda: solve_line(api, id, 50)["graph"] == "hit")


def test_killed_state_store_gives_503_and_recovers_graphs(api, state, cache):
    id = upload_line(api, 50, seed=1).json()["id"]
    state.kill()
    for response in (api.http.get("/readyz"), upload_line(api, 50, seed=2), submit_quick_job(api)):
        assert parse_error(response) == (503, "store_unavailable")
    assert api.http.get("/healthz").status_code == 200
    assert api.http.post("/v1/propagate", json=make_line_request(10)).json()[
        "predictions"
    ] == make_expected_labels(10)
    state.restart()
    cache.call("FLUSHALL")
    solve_line(api, id, 50)


def test_full_state_store_gives_507_and_recovers(api, state):
    id = upload_line(api, 50, seed=3).json()["id"]
    location = submit_quick_job(api).headers["location"]
    state.call("CONFIG", "SET", "maxmemory", 1)
    try:
        for response in (upload_line(api, 50, seed=4), submit_quick_job(api)):
            assert parse_error(response) == (507, "store_full")
        solve_line(api, id, 50)
        assert api.http.delete(location).json()["status"] == "canceled"
        assert api.http.delete(f"/v1/graphs/{id}").status_code == 204
    finally:
        state.call("CONFIG", "SET", "maxmemory", 0)
    assert upload_line(api, 50, seed=4).status_code == 201


def test_server_killed_during_upload_stores_no_partial_graph(deployment, backend):
    server = deployment.start_server(**backend)
    id = upload_line(server, 50).json()["id"]
    file = encode_npy(make_line_points(2_000_000))
    with open_raw_post(server, "/v1/graphs", NPY_HEADERS, len(file), file[: 8 * MIB]):
        wait_until(lambda: read_metric(server, 'fraclap_reserved_bytes{use="bodies"}'))
        server.restart()
    assert [graph["id"] for graph in server.http.get("/v1/graphs").json()["graphs"]] == [id]
    assert solve_line(server, id, 50)["graph"] == "hit"


def test_server_exit_marks_jobs_and_requests_interrupted(deployment):
    server = deployment.start_server(shutdown_seconds=1)
    finished = submit_quick_job(server)
    assert has_correct_result(server, finished)
    killed = submit_slow_job(server)
    server.restart()
    assert has_correct_result(server, finished)
    assert server.http.get(killed).json()["error"]["code"] == "interrupted"

    with ThreadPoolExecutor(1) as pool:
        synchronous = pool.submit(
            server.http.post, "/v1/propagate", content=make_slow_body(), headers=MSGPACK_HEADERS
        )
        wait_until(lambda: read_metric(server, 'fraclap_running{lane="long"}'))
        assert server.stop() == 0
        assert parse_error(synchronous.result()) == (503, "interrupted")


def test_shutdown_waits_for_open_request(deployment):
    server = deployment.start_server(result_seconds=1, shutdown_seconds=120)
    location = submit_quick_job(server).headers["location"]
    wait_until(lambda: server.http.get(location).status_code == 404, 180)
    file = encode_npy(make_line_points(10_000))
    with open_raw_post(
        server, "/v1/graphs?epsilon=1.5", NPY_HEADERS, len(file), file[:-1]
    ) as connection:
        wait_until(lambda: read_metric(server, 'fraclap_reserved_bytes{use="bodies"}'))
        server.popen.send_signal(signal.SIGTERM)
        connection.sendall(file[-1:])
        assert connection.recv(4096).startswith(b"HTTP/1.1 201")
    assert server.popen.wait(60) == 0
