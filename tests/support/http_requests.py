"""Requests and assertions that the service tests share."""

import io
import socket
from contextlib import contextmanager
from functools import cache

import numpy as np

from api_schemas import wire
from service.storage.graph_store import StoredDiagnostics, StoredGraph, StoredGraphSummary
from tests.support.processes import wait_until

ASYNC_HEADERS = {"Prefer": "respond-async"}
MSGPACK_HEADERS = {"Content-Type": wire.MSGPACK}
NPY_HEADERS = {"Content-Type": wire.NPY}


def make_line_points(count, seed=0):
    """Evenly spaced points; each seed gives another graph."""
    return np.arange(count, dtype=float)[:, None] + seed


def make_expected_labels(count):
    """The predictions for `make_line_points(count)` with its two ends labeled."""
    return ["left"] * (count // 2) + ["right"] * (count // 2)


def make_labeled_request(count, **data):
    return {"labels": {"0": "left", str(count - 1): "right"}, "s": 1, **data}


def make_line_request(count, seed=0):
    return make_labeled_request(count, points=make_line_points(count, seed).tolist(), epsilon=1.5)


def make_stored_graph(graph_id, **options):
    summary = StoredGraphSummary(2, 1, 1, 1, None, 1, "random_walk", 2, None)
    return StoredGraph(graph_id, "data", options, StoredDiagnostics(summary, []))


def encode_npy(array):
    file = io.BytesIO()
    np.save(file, array, allow_pickle=True)
    return file.getvalue()


def upload_line(server, count, seed=0, headers=()):
    file = encode_npy(make_line_points(count, seed))
    return server.http.post(
        "/v1/graphs?epsilon=1.5", content=file, headers=NPY_HEADERS | dict(headers)
    )


def solve_line(server, graph_id, count):
    response = server.http.post(
        "/v1/propagate", json=make_labeled_request(count, graph_id=graph_id)
    )
    assert response.status_code == 200, response.text
    assert response.json()["predictions"] == make_expected_labels(count)
    return response.json()["diagnostics"]["cache"]


@cache
def make_slow_body(seed=0):
    """A propagation that runs until the test cancels it."""
    points = np.random.default_rng(seed).random((200_000, 24), np.float32)
    request = {"points": points, "labels": {str(row): row for row in range(200)}, "s": 1.5}
    return wire.encode(request, wire.MSGPACK)


def submit_slow_job(server, seed=0):
    response = server.http.post(
        "/v1/propagate", content=make_slow_body(seed), headers=MSGPACK_HEADERS | ASYNC_HEADERS
    )
    assert response.status_code == 202, response.text
    return response.headers["location"]


def wait_for_job(server, location, *statuses):
    def get_job_if_reached():
        job = server.http.get(location).json()
        if job["status"] not in (*statuses, "enqueued", "processing"):
            raise AssertionError(job)
        return job if job["status"] in statuses else None

    return wait_until(get_job_if_reached, 180)


def parse_error(response):
    """Check the form of an error response, and return its status and code."""
    assert response.json().keys() == {"error"}, response.text[:200]
    assert response.json()["error"].keys() >= {"code", "message", "field"}
    assert ("retry-after" in response.headers) == (response.status_code in (429, 503, 507))
    return response.status_code, response.json()["error"]["code"]


def read_metric(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


@contextmanager
def open_raw_post(server, path, headers, length, sent=b""):
    """Yield a socket that has sent the headers, and only `sent` of the body."""
    url = server.http.base_url
    fields = {"Host": "localhost", "Content-Length": length, **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + sent)
        yield connection


def read_raw_status(connection):
    return int(connection.recv(4096).split()[1])
