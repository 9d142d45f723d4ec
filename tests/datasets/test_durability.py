"""Processes are killed in the middle of 1,000 label writes from 8 clients."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Event

import httpx
import numpy as np

from service.context import open_context
from service.settings import Settings
from tests.support.dataset_requests import DirectDataset, HttpDataset

WRITE_COUNT, CLIENT_COUNT, ROWS_PER_WRITE = 1000, 8, 3


def make_labels(write):
    return {f"{write}-{index}": f"class {write % 7}" for index in range(ROWS_PER_WRITE)}


def create_dataset(server):
    ids = [row_id for write in range(WRITE_COUNT) for row_id in make_labels(write)]
    dataset = HttpDataset(server, "durable").create()
    dataset.post("/rows", ids=ids, points=np.arange(len(ids)).tolist())
    return dataset


def send_writes(dataset, acknowledged, victim, kill_count):
    """Send each unacknowledged write. Kill `victim` once `kill_count` are acknowledged."""
    is_killed, counter = Event(), count(len(acknowledged) + 1)

    def run_client(client):
        for write in sorted(set(range(client, WRITE_COUNT, CLIENT_COUNT)) - acknowledged):
            with suppress(httpx.TransportError):
                fields = {"labels": make_labels(write), "author": f"labeler-{client}"}
                if dataset.send("PATCH", "/labels", json=fields).status_code == 200:
                    acknowledged.add(write)
                    if next(counter) == kill_count:
                        is_killed.set()
                        victim.kill()
                    continue
            assert is_killed.is_set()
            return

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        list(pool.map(run_client, range(CLIENT_COUNT)))
    assert kill_count <= len(acknowledged) < WRITE_COUNT


def check_labels(acknowledged, **settings):
    """Each acknowledged write is in the store, and any write is applied once or not at all."""
    dataset = DirectDataset(open_context(Settings(**settings)), "durable")
    info, labels = dataset.run("get_dataset"), dataset.run("get_labels").labels
    applied = {int(row_id.partition("-")[0]) for row_id in labels}
    assert applied >= acknowledged
    assert labels == {key: x for write in applied for key, x in make_labels(write).items()}
    changes = dataset.run("get_history", limit=10_000).changes
    assert sorted((change.id, change.label) for change in changes) == sorted(labels.items())
    assert (info.label_count, info.version) == (len(labels), 1 + len(applied))
    return dataset


def send_remaining_writes(dataset, acknowledged):
    """Some of them were applied, but not acknowledged."""
    for write in set(range(WRITE_COUNT)) - acknowledged:
        dataset.run("update_labels", labels=make_labels(write))


def test_embedded_server_is_killed(deployment):
    server, acknowledged = deployment.start_server(), set()
    send_writes(create_dataset(server), acknowledged, server, 500)
    send_remaining_writes(check_labels(acknowledged, data_dir=server.data_directory), acknowledged)
    check_labels(set(range(WRITE_COUNT)), data_dir=server.data_directory)


def test_redis_and_then_its_server_are_killed(redis_program, deployment):
    redis = deployment.start_redis("--appendonly", "yes", "--appendfsync", "always", "--save", "")
    server, acknowledged = deployment.start_server(redis_url=redis.url), set()
    dataset = create_dataset(server)
    send_writes(dataset, acknowledged, redis, 330)
    redis.restart()
    check_labels(acknowledged, redis_url=redis.url)
    send_writes(dataset, acknowledged, server, 660)
    send_remaining_writes(check_labels(acknowledged, redis_url=redis.url), acknowledged)
    check_labels(set(range(WRITE_COUNT)), redis_url=redis.url)
