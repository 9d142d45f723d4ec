"""Jobs behave alike in embedded mode and across two API processes and two workers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from api_schemas import wire
from service.context import open_context
from service.dispatch import Dispatcher
from service.operations.registry import OPERATIONS
from service.settings import Settings
from tests.support.http_requests import (
    ASYNC_HEADERS,
    make_expected_labels,
    make_labeled_request,
    make_line_request,
    parse_error,
    read_metric,
    solve_line,
    submit_slow_job,
    upload_line,
    wait_for_job,
)
from tests.support.processes import Deployment, wait_until


@pytest.fixture(scope="module")
def cluster(redis_program, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("cluster")) as deployment:
        redis = deployment.start_redis("--save", "")
        settings = {"redis_url": redis.url}
        workers = [deployment.start_worker(**settings) for _ in range(2)]
        first, second = (deployment.start_server(**settings) for _ in range(2))
        yield SimpleNamespace(first=first, second=second, computing_processes=workers, redis=redis)


@pytest.fixture(params=["embedded", "cluster"])
def service(request):
    """Jobs are submitted to `first`, polled on `second`, and run by `computing_processes`."""
    if request.param == "cluster":
        return request.getfixturevalue("cluster")
    server = request.getfixturevalue("server")
    return SimpleNamespace(first=server, second=server, computing_processes=[server])


def run_job(service, path, request, final_status="succeeded"):
    response = service.first.http.post(path, json=request, headers=ASYNC_HEADERS)
    assert response.status_code == 202, response.text
    assert response.headers["location"] == f"/v1/jobs/{response.json()['id']}"
    return wait_for_job(service.second, response.headers["location"], final_status)


def test_job_result_equals_synchronous_response(service):
    request = make_line_request(30) | {"scores": True}
    job = run_job(service, "/v1/propagate", request)
    assert (job["progress"], job["error"], job["operation"]) == (1, None, "propagate")
    assert job["expires_at"] > job["created_at"]
    result = f"/v1/jobs/{job['id']}/result"
    synchronous = service.first.http.post("/v1/propagate", json=request).json()
    job_result = service.second.http.get(result).json()
    binary = wire.decode(
        service.second.http.get(result, headers={"Accept": wire.MSGPACK}).content, wire.MSGPACK
    )
    assert job_result["predictions"] == make_expected_labels(30)
    assert job_result["scores"] == synchronous["scores"] == binary["scores"].tolist()
    assert service.second.http.delete(f"/v1/jobs/{job['id']}").json() == job


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_runs_as_a_job(service, name):
    operation = OPERATIONS[name]
    job = run_job(service, operation.path, operation.request.model_json_schema()["examples"][0])
    result = service.second.http.get(f"/v1/jobs/{job['id']}/result").raise_for_status()
    assert operation.response.model_validate(result.json())


def test_validation_error_is_immediate_and_solver_error_is_stored(service):
    response = service.first.http.post("/v1/propagate", json={"pionts": []}, headers=ASYNC_HEADERS)
    assert parse_error(response) == (422, "unknown_field")
    request = make_labeled_request(2, points=[[0, 0], [1, 1]], metric="cosine")
    job = run_job(service, "/v1/propagate", request, "failed")
    synchronous = service.first.http.post("/v1/propagate", json=request)
    job_result = service.second.http.get(f"/v1/jobs/{job['id']}/result")
    assert (job_result.status_code, job_result.json()) == (422, synchronous.json())
    assert job["error"] == synchronous.json()["error"]


@pytest.mark.parametrize("id", ["0" * 32, "nonsense"])
def test_unknown_job_is_not_found(service, id):
    for method, path in [("GET", id), ("GET", f"{id}/result"), ("DELETE", id)]:
        assert parse_error(service.first.http.request(method, f"/v1/jobs/{path}")) == (
            404,
            "job_not_found",
        )


def test_job_reports_progress_and_stops_when_canceled(service):
    def sum_cpu_seconds():
        return sum(process.get_cpu_seconds() for process in service.computing_processes)

    def is_idle():
        before = sum_cpu_seconds()
        time.sleep(0.5)
        return sum_cpu_seconds() - before < 0.05

    location = submit_slow_job(service.first)
    wait_until(lambda: 0 < service.second.http.get(location).json()["progress"] < 1)
    assert service.second.http.get(location).json()["stage"]
    assert parse_error(service.second.http.get(f"{location}/result")) == (409, "job_not_finished")
    assert service.second.http.delete(location).json()["status"] == "canceled"
    assert wait_until(is_idle, 30)
    assert parse_error(service.first.http.get(f"{location}/result")) == (409, "job_canceled")


def test_synchronous_request_does_not_wait_for_busy_workers(cluster):
    jobs = [submit_slow_job(cluster.first, 0), submit_slow_job(cluster.second, 1)]
    for location in jobs:
        wait_for_job(cluster.first, location, "processing")
    assert upload_line(cluster.first, 6000, seed=1).status_code == 201
    assert [cluster.second.http.delete(job).json()["status"] for job in jobs] == ["canceled"] * 2
    for worker in cluster.computing_processes:
        wait_until(
            lambda worker=worker: any(
                f"/v1/jobs/{e['job']}" in jobs for e in worker.read_events("job")
            )
        )


def test_only_long_requests_are_offloaded(cluster):
    def is_offloaded(response):
        events = [
            event for worker in cluster.computing_processes for event in worker.read_events("job")
        ]
        return response.headers["x-request-id"] in [event["request_id"] for event in events]

    wait_until(lambda: cluster.first.http.get("/readyz").json()["workers"] == 2)
    created = upload_line(cluster.first, 6000, seed=2)
    assert created.status_code == 201
    assert wait_until(lambda: is_offloaded(created))
    id = created.json()["id"]
    for server in (cluster.first, cluster.second):
        cache = solve_line(server, id, 6000)
        assert (cache["graph"], cache["spectrum"]) == ("hit", "hit")
    assert not is_offloaded(
        server.http.post("/v1/propagate", json=make_labeled_request(6000, graph_id=id))
    )
    assert cluster.second.http.get("/readyz").json()["workers"] == 2


def test_job_expiry_thread_runs_only_between_start_and_close(tmp_path):
    existing = set(threading.enumerate())
    jobs = Dispatcher(open_context(Settings(data_dir=tmp_path))).jobs
    assert set(threading.enumerate()) <= existing
    jobs.start()
    (thread,) = set(threading.enumerate()) - existing
    jobs.close()
    wait_until(lambda: not thread.is_alive())


def test_identical_requests_to_two_processes_build_one_graph(cluster):
    servers = [cluster.first, cluster.second]
    built = 'fraclap_cache_fills_total{kind="graph",source="computed"}'
    before = sum(read_metric(server, built) for server in servers)
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda server: upload_line(server, 900, seed=3), servers * 3))
    assert sorted(response.status_code for response in responses) == [200] * 5 + [201]
    assert sum(read_metric(server, built) for server in servers) == before + 1
