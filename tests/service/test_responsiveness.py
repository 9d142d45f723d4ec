"""A real server answers small requests while others are slow."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import numpy as np

from service.cache.disk import DiskCache
from service.context import open_context
from service.settings import Settings
from tests.support.http_requests import (
    ASYNC_HEADERS,
    make_expected_labels,
    make_line_request,
    read_metric,
)
from tests.support.processes import wait_until
from tests.support.requests import run_operation


def test_slow_requests_that_were_estimated_as_quick_move_to_long_executor(server, tmp_path):
    # They are slow because they wait for cache entries whose locks this test holds.
    request, request_count = make_line_request(12, seed=0.125), 6
    run_operation("propagate", open_context(Settings(data_dir=tmp_path)), **request)
    cache = DiskCache(server.data_directory / "cache", 0)

    def count_long_tasks():
        names = ("fraclap_running", "fraclap_waiting")
        return sum(read_metric(server, f'{name}{{lane="long"}}') for name in names)

    with ThreadPoolExecutor(request_count) as pool, ExitStack() as locks:
        for entry in (tmp_path / "cache").iterdir():
            locks.enter_context(cache.lock(entry.name))
        futures = [
            pool.submit(server.http.post, "/v1/propagate", json=request)
            for _ in range(request_count)
        ]
        wait_until(lambda: read_metric(server, 'fraclap_reserved_bytes{use="work"}'))
        small = make_line_request(4)
        assert server.http.post("/v1/propagate", json=small).status_code == 200
        wait_until(lambda: count_long_tasks() == request_count)
        assert server.http.post("/v1/propagate", json=small).status_code == 200
        assert server.http.post("/v1/propagate", json=small, headers=ASYNC_HEADERS).is_success
    for future in futures:
        assert future.result().json()["predictions"] == make_expected_labels(12)


def test_probes_are_answered_throughout_dense_factorization(server):
    """With the GIL held, one probe would span most of the server's work."""
    points = np.random.default_rng(0).random((1800, 2))
    request = {"points": points.tolist(), "labels": {"0": "a", "1": "b"}}
    cpu_seconds = [server.wait_until_warm().get_cpu_seconds()]
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(server.http.post, "/v1/sweep", json=request)
        while not wait([sweep], timeout=0.02).done:
            server.http.get("/healthz").raise_for_status()
            cpu_seconds.append(server.get_cpu_seconds())
    assert sweep.result().status_code == 200
    assert np.diff(cpu_seconds).max() < (cpu_seconds[-1] - cpu_seconds[0]) / 3
