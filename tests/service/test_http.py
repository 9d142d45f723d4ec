"""Bodies, errors and pages, on one shared server."""

import pickle
import re

import numpy as np
import pytest

from api_schemas import wire
from service.operations.registry import OPERATIONS
from tests.support.http_requests import (
    MSGPACK_HEADERS,
    NPY_HEADERS,
    encode_npy,
    make_expected_labels,
    make_line_points,
    make_line_request,
    open_raw_post,
    parse_error,
    read_metric,
    read_raw_status,
    solve_line,
    upload_line,
)
from tests.support.processes import wait_until

JSON_HEADERS = {"Content-Type": wire.JSON}


def test_graph_life_cycle(server, http):
    created, again = upload_line(server, 20, seed=101), upload_line(server, 20, seed=101)
    id = created.json()["id"]
    assert (created.status_code, again.status_code, again.json()["id"]) == (201, 200, id)
    assert http.get(f"/v1/graphs/{id}").json()["diagnostics"]["graph"]["edges"] == 19
    assert id in [graph["id"] for graph in http.get("/v1/graphs?limit=1000").json()["graphs"]]
    assert solve_line(server, id, 20)["graph"] == "hit"
    assert http.delete(f"/v1/graphs/{id}").status_code == 204
    for method in ("GET", "DELETE"):
        assert parse_error(http.request(method, f"/v1/graphs/{id}")) == (404, "graph_not_found")


@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", ">f8"])
def test_chunked_npy_upload_accepts_any_real_dtype(server, http, dtype):
    points = np.asfortranarray(np.hstack([make_line_points(40), np.zeros((40, 1))]).astype(dtype))
    file = encode_npy(points)
    chunks = (file[start : start + 7] for start in range(0, len(file), 7))
    response = http.post("/v1/graphs?epsilon=1.5", content=chunks, headers=NPY_HEADERS)
    solve_line(server, response.json()["id"], 40)


VALID_FILE = encode_npy(make_line_points(1000))
INVALID_FILES = {
    "truncated": VALID_FILE[:-8],
    "too long": VALID_FILE + b"x",
    "cut in the header": VALID_FILE[:40],
    "empty": b"",
    "json": b'{"points": [1, 2]}',
    "pickle": pickle.dumps([1, 2]),
    "objects": encode_npy(np.array([{"a": 1}])),
    "complex": encode_npy(np.ones(3, complex)),
    "text": encode_npy(np.array(["a"])),
    "records": encode_npy(np.zeros(3, [("a", float)])),
    "boolean shape": VALID_FILE.replace(b"(1000, 1)", b"(True, 1)"),
    "unclosed header": VALID_FILE.replace(b"}", b"(", 1),
    "negative shape": VALID_FILE.replace(b"(1000, 1)", b"(-100, 1)"),
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_npy_file_is_unreadable(http, name, streamed):
    body = iter([INVALID_FILES[name]]) if streamed else INVALID_FILES[name]
    assert parse_error(http.post("/v1/graphs", content=body, headers=NPY_HEADERS)) == (
        400,
        "unreadable_body",
    )


@pytest.mark.parametrize(
    ("shape", "status"),
    [(b"(99999999999, 1)", 413), (b"(4000000, 60000)", 413), (b"(9999, 9)", 400)],
)
def test_invalid_npy_header_is_rejected_before_data(server, shape, status):
    start = VALID_FILE.replace(b"(1000, 1), }".ljust(20), (shape + b", }").ljust(20))
    with open_raw_post(server, "/v1/graphs", NPY_HEADERS, 10**9, start) as connection:
        assert read_raw_status(connection) == status


@pytest.mark.parametrize(
    ("array", "code"),
    [
        (np.array([[1.0], [np.nan]]), "not_finite"),
        (np.ones((2, 2, 2)), "invalid_array"),
        (np.ones((0, 2)), "invalid_array"),
        (np.array(1.0), "invalid_array"),
    ],
)
def test_npy_file_with_invalid_points_gives_422(http, array, code):
    response = http.post("/v1/graphs", content=encode_npy(array), headers=NPY_HEADERS)
    assert parse_error(response) == (422, code)


@pytest.mark.parametrize("query", ["epsilon=x", "epsilon=nan", "nope=1", "neighbors=2&neighbors=3"])
def test_invalid_query_parameter_is_named(http, query):
    response = http.post(f"/v1/graphs?{query}", content=VALID_FILE, headers=NPY_HEADERS)
    assert (parse_error(response)[0], response.json()["error"]["field"]) == (
        422,
        query.partition("=")[0],
    )


def test_query_parameter_with_json_body_is_rejected(http):
    response = http.post("/v1/graphs?epsilon=2", json={"points": [1, 2]})
    assert parse_error(response) == (422, "unexpected_query")


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_non_finite_number_has_row_and_column(http, number):
    body = f'{{"points": [[0, 0], [1, {number}]], "labels": ["a", null]}}'
    response = http.post("/v1/propagate", content=body, headers=JSON_HEADERS)
    assert (parse_error(response), response.json()["error"]["field"]) == (
        (422, "not_finite"),
        "points",
    )
    assert {"row": 1, "column": 1}.items() <= response.json()["error"].items()


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (b"", JSON_HEADERS, (400, "unreadable_body")),
        (b'{"points": [', JSON_HEADERS, (400, "unreadable_body")),
        (b'{"a": "\xff"}', JSON_HEADERS, (400, "unreadable_body")),
        (VALID_FILE, JSON_HEADERS, (400, "unreadable_body")),
        (b"\xc1", MSGPACK_HEADERS, (400, "unreadable_body")),
        (b"\xd4\x01\x00", MSGPACK_HEADERS, (400, "unreadable_body")),
        (b"\xdd\xff\xff\xff\xff", MSGPACK_HEADERS, (400, "unreadable_body")),
        (b"\x81\x01\x01", MSGPACK_HEADERS, (422, "invalid_value")),
        (b"[]", JSON_HEADERS, (422, "invalid_value")),
        (b"[" * 201 + b"]" * 201, JSON_HEADERS, (413, "too_deep")),
        (b"[" * 100_000, JSON_HEADERS, (413, "too_deep")),
        (b'{"a":' * 200_000, JSON_HEADERS, (413, "too_deep")),
        (b"\x91" * 100_000, MSGPACK_HEADERS, (413, "too_deep")),
        (b"{}", {}, (415, "unsupported_media_type")),
        (VALID_FILE, NPY_HEADERS, (415, "unsupported_media_type")),
        (b"{}", JSON_HEADERS | {"Content-Encoding": "gzip"}, (415, "unsupported_encoding")),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_invalid_body_returns_error_object(http, body, headers, expected):
    assert parse_error(http.post("/v1/propagate", content=body, headers=headers)) == expected


def test_invalid_path_method_or_parameter_returns_error_object(http):
    for path in ("/nowhere", "/static/nothing", "/static/%2e%2e/settings.py", "/static/%00"):
        assert parse_error(http.get(path)) == (404, "not_found")
    assert parse_error(http.put("/v1/graphs")) == (405, "method_not_allowed")
    assert http.put("/v1/graphs").headers["allow"] == "POST, GET"
    assert parse_error(http.get("/v1/graphs?limit=0")) == (422, "invalid_value")
    assert parse_error(http.get("/v1/graphs?cursor=x")) == (422, "invalid_cursor")


def test_msgpack_response_equals_json_response(http):
    request = make_line_request(30) | {"scores": True}
    expected = http.post("/v1/propagate", json=request).json()
    body = wire.encode(request | {"points": make_line_points(30)}, wire.MSGPACK)
    response = http.post(
        "/v1/propagate", content=body, headers=MSGPACK_HEADERS | {"Accept": wire.MSGPACK}
    )
    binary = wire.decode(response.content, response.headers["content-type"])
    assert list(binary["predictions"]) == expected["predictions"] == make_expected_labels(30)
    assert binary["scores"].tolist() == expected["scores"]


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("application/msgpack, application/json;q=0.9", wire.MSGPACK),
        ("application/msgpack; q=0.5, application/json", wire.JSON),
        ("application/msgpack;q=0.0", wire.JSON),
        ("application/msgpack;q=.9, application/json;q=0.5", wire.MSGPACK),
        ("application/msgpack;q=0.5, application/json;charset=utf-8;q=0.9", wire.JSON),
        ("application/msgpack;q=0.5;x=1, application/json;q=0.55", wire.JSON),
        ("application/msgpack;q=1.000, application/json", wire.MSGPACK),
        ("text/html", wire.JSON),
    ],
)
def test_accept_header_selects_media_type(http, accept, media_type):
    assert http.get("/v1/graphs", headers={"Accept": accept}).headers["content-type"] == media_type


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_documented_example_works(http, name):
    path = OPERATIONS[name].path
    described = http.get("/openapi.json").json()["paths"][path]["post"]["requestBody"]
    examples = described["content"][wire.JSON]["examples"].values()
    assert examples
    for example in examples:
        response = http.post(path, json=example["value"])
        assert response.is_success, response.text


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_page_references_only_local_resources(http, page):
    html = http.get(page).raise_for_status().text
    for address in re.findall(r'(?:src|<link[^>]*href)="(?!data:)([^"]*)"', html):
        assert "//" not in address
        assert http.get(address).status_code == 200


def test_request_is_logged_by_id_and_counted(server, http):
    name = 'fraclap_requests_total{method="GET",route="/v1/graphs/{id}",status="404"}'
    before = read_metric(server, name)
    response = http.get("/v1/graphs/secret-path", headers={"X-Request-Id": "trace-1"})
    assert response.headers["x-request-id"] == "trace-1"
    (entry,) = wait_until(
        lambda: [e for e in server.read_events("request") if "trace-1" in e.values()]
    )
    assert (entry["status"], entry["error"]) == (404, "graph_not_found")
    assert read_metric(server, name) == before + 1
    assert "secret-path" not in server.log
    invalid_id_response = http.get("/healthz", headers={"X-Request-Id": 'a"} {"forged'})
    assert re.fullmatch("[0-9a-f]{16}", invalid_id_response.headers["x-request-id"])
