"""Limits, a full queue, and clients that disconnect."""

import numpy as np
import pytest

from api_schemas import wire
from api_schemas.graph import CreateGraphRequest
from service.context import create_memory_context
from service.errors import RequestTooLargeError
from service.operations.registry import OPERATIONS
from service.settings import MIB, Settings
from tests.support.http_requests import (
    ASYNC_HEADERS,
    MSGPACK_HEADERS,
    NPY_HEADERS,
    encode_npy,
    make_expected_labels,
    make_line_request,
    make_slow_body,
    open_raw_post,
    parse_error,
    read_metric,
    read_raw_status,
    submit_slow_job,
    wait_for_job,
)
from tests.support.processes import wait_until

RUNNING = 'fraclap_running{lane="long"}'
WAITING = 'fraclap_waiting{lane="long"}'


@pytest.fixture(scope="module")
def limited_server(session_deployment):
    server = session_deployment.start_server(
        max_running=1,
        max_waiting=1,
        max_body_bytes="32MiB",
        max_text_bytes="1MiB",
        max_memory_bytes="8GiB",
        max_dimension=100,
        max_nesting=8,
        upload_idle_seconds=2,
    )
    yield server
    server.kill()


def wait_until_idle(server):
    return wait_until(
        lambda: read_metric(server, RUNNING) == read_metric(server, "fraclap_reserved") == 0
    )


def test_defaults_admit_million_points_of_128_dimensions(context):
    points = np.broadcast_to(np.zeros(128), (1_000_000, 128))
    request = CreateGraphRequest.model_construct(points=points)
    assert not OPERATIONS["create_graph"].admit(request, context).is_quick
    assert points.nbytes < context.settings.max_body_bytes


def test_oversized_content_length_is_rejected_before_body(limited_server):
    with open_raw_post(limited_server, "/v1/graphs", NPY_HEADERS, 33 * MIB) as connection:
        assert read_raw_status(connection) == 413


def test_chunked_body_is_rejected_at_size_limit(limited_server):
    chunks = (b" " * 2**16 for _ in range(20))
    response = limited_server.http.post(
        "/v1/graphs", content=chunks, headers={"Content-Type": wire.JSON}
    )
    assert parse_error(response) == (413, "body_too_large")


@pytest.mark.parametrize("headers", [{}, ASYNC_HEADERS])
def test_memory_limit_is_checked_before_allocation(limited_server, headers):
    request = {"points": np.arange(4_000_000.0, dtype=np.float32), "neighbors": 24}
    body = wire.encode(request, wire.MSGPACK)
    response = limited_server.http.post(
        "/v1/graphs", content=body, headers=MSGPACK_HEADERS | headers
    )
    assert parse_error(response) == (413, "too_much_memory")


@pytest.mark.parametrize("headers", [{}, ASYNC_HEADERS])
def test_dimension_limit_has_one_code_for_all_media_types(limited_server, headers):
    points = np.eye(101)
    for body in ({"json": {"points": points.tolist()}}, {"content": encode_npy(points)}):
        content_type = NPY_HEADERS if "content" in body else {}
        response = limited_server.http.post("/v1/graphs", headers=content_type | headers, **body)
        assert parse_error(response) == (413, "too_large")


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"points": [0, 1, 2, 3]}, "too_large", "points"),
        ({"edges": [[0, 1]], "nodes": 4}, "too_large", "nodes"),
        ({"edges": [[0, 1], [1, 2]], "nodes": 3}, "too_many_edges", "edges"),
    ],
)
def test_graph_size_limits_are_checked_on_admission(fields, code, field):
    context = create_memory_context(Settings(max_points=3, max_edges=1))
    with pytest.raises(RequestTooLargeError) as raised:
        OPERATIONS["create_graph"].admit(CreateGraphRequest(**fields), context)
    assert (raised.value.code, raised.value.field) == (code, field)


@pytest.mark.parametrize(
    "fields",
    [
        {"added": {"note": ["x" * MIB] * 20}},
        {"added": {"score": np.zeros(20 * MIB // 8)}},
        {"edits": {str(row): "x" * MIB for row in range(20)}},
    ],
    ids=["text", "array", "edits"],
)
def test_table_cost_includes_written_cells(context, fields):
    operation = OPERATIONS["write_table"]
    small = operation.admit(operation.request(file=b"a\n1\n"), context)
    large = operation.admit(operation.request(file=b"a\n1\n", **fields), context)
    assert (small.is_quick, large.is_quick) == (True, False)
    assert large.memory > small.memory + 20 * MIB


def make_nested_request(sum_count):
    """A valid request whose depth is 2 × `sum_count` + 4."""
    functional = {"kind": "box_average", "lower": [0], "upper": [1]}
    for _ in range(sum_count):
        functional = {"kind": "sum", "terms": [functional], "weights": [1]}
    return {"points": [0, 1, 2, 3], "values": [0, 1, 0, 1], "functionals": [functional]}


def test_nesting_limit_applies_to_valid_requests(limited_server):
    path = "/v1/kernel-regression"
    assert limited_server.http.post(path, json=make_nested_request(2)).status_code == 200
    response = limited_server.http.post(path, json=make_nested_request(3))
    assert parse_error(response) == (413, "too_deep")


def test_default_nesting_limit_allows_70_nested_sums(http):
    assert http.post("/v1/kernel-regression", json=make_nested_request(70)).status_code == 200


def test_full_queue_rejects_only_long_requests(limited_server):
    running, waiting = submit_slow_job(limited_server), submit_slow_job(limited_server)
    wait_for_job(limited_server, running, "processing")
    assert limited_server.http.get(waiting).json()["status"] == "enqueued"
    for headers in ({}, ASYNC_HEADERS):
        response = limited_server.http.post(
            "/v1/propagate", content=make_slow_body(), headers=MSGPACK_HEADERS | headers
        )
        assert parse_error(response) == (429, "busy")
    assert limited_server.http.post("/v1/propagate", json=make_line_request(10)).json()[
        "predictions"
    ] == make_expected_labels(10)
    limited_server.http.delete(waiting)
    assert read_metric(limited_server, WAITING) == 0
    limited_server.http.delete(running)
    assert wait_until_idle(limited_server)


def test_disconnect_cancels_waiting_or_running_request(limited_server):
    body = make_slow_body(seed=1)
    with open_raw_post(limited_server, "/v1/propagate", MSGPACK_HEADERS, len(body), body):
        wait_until(lambda: read_metric(limited_server, RUNNING) == 1)
        with open_raw_post(limited_server, "/v1/propagate", MSGPACK_HEADERS, len(body), body):
            wait_until(lambda: read_metric(limited_server, WAITING) == 1)
        wait_until(lambda: read_metric(limited_server, WAITING) == 0)
        assert read_metric(limited_server, RUNNING) == 1
    assert wait_until_idle(limited_server)
    assert [event["status"] for event in limited_server.read_events("request")[-2:]] == [499, 499]


def test_upload_memory_is_bounded_and_released_on_timeout(limited_server):
    with (
        open_raw_post(limited_server, "/v1/graphs", MSGPACK_HEADERS, 30 * MIB) as first,
        open_raw_post(limited_server, "/v1/graphs", MSGPACK_HEADERS, 30 * MIB) as second,
        open_raw_post(limited_server, "/v1/graphs", MSGPACK_HEADERS, 30 * MIB) as third,
    ):
        assert sorted(map(read_raw_status, (first, second, third))) == [408, 408, 429]
    assert wait_until_idle(limited_server)


def test_computation_stops_at_time_limit(deployment):
    server = deployment.start_server(max_seconds=0.2)
    response = server.http.post("/v1/propagate", content=make_slow_body(), headers=MSGPACK_HEADERS)
    assert parse_error(response) == (413, "too_slow")
