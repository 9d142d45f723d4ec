"""A Redis that loses replies, stops responding, forbids commands, or is a replica."""

import signal
import threading

import pytest
from redis import Redis

from service.context import open_context
from service.hashing import compute_digest
from service.jobs.broker import JobBroker
from service.settings import Settings
from tests.support.http_requests import (
    ASYNC_HEADERS,
    make_expected_labels,
    make_line_request,
    make_stored_graph,
    parse_error,
    read_metric,
    solve_line,
    upload_line,
)
from tests.support.job_faults import run_jobs_under_faults
from tests.support.processes import Deployment, wait_until
from tests.support.redis_proxy import RedisProxy


@pytest.fixture(scope="module")
def processes(redis_program, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("redis-faults")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def redis(processes):
    redis = processes.start_redis("--save", "")
    redis.call("ACL", "SETUSER", "limited", "on", ">secret", "~*", "+@all", "-@dangerous")
    return redis


@pytest.fixture(scope="module")
def proxy(redis):
    with RedisProxy(redis) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def limited_url(proxy):
    """Its user may not call INFO, KEYS or CONFIG."""
    return proxy.url.replace("//", "//limited:secret@")


@pytest.fixture(scope="module")
def api(processes, limited_url):
    return processes.start_server(redis_url=limited_url, memory_cache_bytes=0)


def test_store_and_cache_work_without_dangerous_commands(api):
    response = upload_line(api, 50)
    assert response.status_code == 201
    assert solve_line(api, response.json()["id"], 50)["graph"] == "hit"


def test_job_of_dead_consumer_is_redelivered_without_dangerous_commands(limited_url):
    received = []
    with Redis.from_url(f"{limited_url}/1") as client:
        dead, live = JobBroker(client, 0.1), JobBroker(client, 0.1)
        dead.send_job("id")
        assert next(dead.consume("jobs")).args == ("id",)
        wait_until(lambda: live.receive_job(lambda job_id: received.append(job_id) is None))
        assert (received, live.do_qsize("jobs")) == (["id"], 0)


def test_lost_reply_does_not_change_status_of_upload_or_delete(api, proxy):
    initial_count = proxy.drop_count
    proxy.drop_next_reply(b"PERSIST")
    response = upload_line(api, 50, seed=1)
    assert response.status_code == 201
    proxy.drop_next_reply(b"EVAL", b"fraclap:graph:")
    assert api.http.delete(f"/v1/graphs/{response.json()['id']}").status_code == 204
    assert proxy.drop_count == initial_count + 2


@pytest.mark.parametrize("marker", [b"missing", b"run_job"], ids=["record", "message"])
def test_lost_reply_queues_job_once(api, proxy, marker):
    initial_count = proxy.drop_count
    proxy.drop_next_reply(b"EVALSHA", marker)
    response = api.http.post("/v1/propagate", json=make_line_request(10), headers=ASYNC_HEADERS)
    assert (response.status_code, proxy.drop_count) == (202, initial_count + 1)
    assert read_metric(api, "fraclap_jobs_queued") == 1
    assert api.http.delete(response.headers["location"]).json()["status"] == "canceled"


def test_command_is_retried_when_its_reply_never_arrives(redis):
    is_withheld, test_ended = threading.Event(), threading.Event()

    def withhold_first_delete(command):
        if b"UNLINK', KEYS[1]" in command and not is_withheld.is_set():
            is_withheld.set()
            test_ended.wait(60)
        return False

    with RedisProxy(redis, withhold_first_delete) as proxy:
        graphs = open_context(Settings(redis_url=f"{proxy.url}?socket_timeout=0.5")).graphs
        graphs.save(make_stored_graph(compute_digest(1)), {})
        graphs.delete(compute_digest(1))
        test_ended.set()
    assert is_withheld.is_set()


def test_replica_is_not_ready(api, redis, processes):
    redis.call("REPLICAOF", "127.0.0.1", processes.start_redis("--save", "").port)
    try:
        assert parse_error(api.http.get("/readyz")) == (503, "store_unavailable")
    finally:
        redis.call("REPLICAOF", "NO", "ONE")
    assert api.http.get("/readyz").status_code == 200


def test_unresponsive_redis_gets_no_commands_after_first_timeout(api, redis):
    redis.call("CONFIG", "RESETSTAT")
    redis.popen.send_signal(signal.SIGSTOP)
    try:
        assert parse_error(api.http.get("/readyz")) == (503, "store_unavailable")
        for seed in range(5):
            assert parse_error(api.http.get("/v1/graphs")) == (503, "store_unavailable")
            response = api.http.post("/v1/propagate", json=make_line_request(10, seed))
            assert response.json()["predictions"] == make_expected_labels(10)
    finally:
        redis.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: api.http.get("/readyz").status_code == 200)
    # Redis has now run all that was sent while it was stopped. Each would have cost a timeout.
    commands = redis.call("INFO", "commandstats")
    assert not commands.keys() & {"cmdstat_zrangebylex", "cmdstat_set", "cmdstat_hmget"}
    assert len(api.read_events("redis_unresponsive")) == 1


@pytest.mark.usefixtures("redis_program")
def test_every_job_ends_once_under_random_faults(deployment):
    report = run_jobs_under_faults(deployment, job_count=30, worker_count=2, kill_count=1)
    assert report.dropped_reply_count > 0
    assert report.outcomes["correct"] >= 28
    assert report.outcomes["correct"] + report.outcomes["worker_lost"] == 30
