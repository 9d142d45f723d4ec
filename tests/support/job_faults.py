"""Runs jobs while Redis replies are lost and delayed, and workers are killed."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import httpx

from tests.support.http_requests import ASYNC_HEADERS, make_expected_labels, make_line_request
from tests.support.processes import Deployment, wait_until
from tests.support.redis_proxy import RedisProxy

_MAX_UNFINISHED_JOBS = 24


@dataclass(frozen=True)
class FaultReport:
    outcomes: Counter[str]
    """Jobs by outcome: "correct", "wrong", "changed" after their end, or an error code."""
    dropped_reply_count: int
    kill_count: int
    retried_count: int
    """Jobs that lost a worker."""


def run_jobs_under_faults(
    deployment: Deployment, job_count: int, worker_count: int, kill_count: int, seed: int = 0
) -> FaultReport:
    """Drop 2% of the replies, and delay 2% by up to 0.2 s. Raise TimeoutError if a job is lost."""
    rng = random.Random(seed)
    kill_indices = set(rng.sample(range(job_count // 5, job_count), kill_count))

    def should_drop(_: bytes) -> bool:
        if rng.random() < 0.02:
            time.sleep(rng.uniform(0, 0.2))
        return rng.random() < 0.02

    redis = deployment.start_redis("--save", "")
    with RedisProxy(redis, should_drop) as proxy:
        settings = {"redis_url": proxy.url, "lease_seconds": 3}
        http = deployment.start_server(**settings).http
        workers = [deployment.start_worker(**settings) for _ in range(worker_count)]
        sizes: dict[str, int] = {}
        endings: dict[str, dict] = {}

        def count_unfinished() -> int:
            for location in sizes.keys() - endings.keys():
                if (job := _send(http, "GET", location).raise_for_status().json())["expires_at"]:
                    endings[location] = job
            return len(sizes) - len(endings)

        for index in range(job_count):
            if len(sizes) - len(endings) >= _MAX_UNFINISHED_JOBS:
                wait_until(lambda: count_unfinished() < _MAX_UNFINISHED_JOBS // 2, 300)
            size = 10 + 2 * (index % 50)
            request = make_line_request(size, seed=index)
            response = _send(http, "POST", "/v1/propagate", json=request, headers=ASYNC_HEADERS)
            sizes[response.raise_for_status().headers["location"]] = size
            if index in kill_indices:
                rng.choice(workers).restart()
        wait_until(lambda: not count_unfinished(), 300)
        outcomes = Counter(_check_job(http, key, sizes[key], endings[key]) for key in sizes)
        keys = [f"fraclap:job:{job['id']}" for job in endings.values()]
        retried_count = sum(redis.call("HGET", key, "lost_count") != b"0" for key in keys)
        return FaultReport(outcomes, proxy.drop_count, kill_count, retried_count)


def _send(http: httpx.Client, method: str, path: str, **options: object) -> httpx.Response:
    """Repeat a request while the store is unavailable, as the clients do."""

    def send_once() -> httpx.Response | None:
        response = http.request(method, path, **options)
        return None if "store_unavailable" in response.text else response

    return wait_until(send_once)


def _check_job(http: httpx.Client, location: str, size: int, ending: dict) -> str:
    if _send(http, "GET", location).json() != ending:
        return "changed"
    if ending["error"]:
        return ending["error"]["code"]
    predictions = _send(http, "GET", f"{location}/result").json().get("predictions")
    return "correct" if predictions == make_expected_labels(size) else "wrong"
