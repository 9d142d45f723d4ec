"""Deleting a graph removes all that was derived from it, from every cache."""

from dataclasses import dataclass

import numpy as np
import pytest

from api_schemas.operations import OPERATION_SCHEMAS
from service.context import open_context
from service.hashing import compute_digest
from service.operations.graphs import delete_graph
from service.operations.registry import OPERATIONS
from service.settings import Settings
from tests.support.http_requests import read_metric, solve_line, upload_line
from tests.support.processes import wait_until
from tests.support.requests import run_operation

OWNER = compute_digest("owner")
GRAPH_OPERATIONS = [
    name for name, schema in OPERATION_SCHEMAS.items() if "graph_id" in schema.request.model_fields
]


@dataclass(frozen=True)
class Record:
    value: int


def list_shared_entries(request, backend):
    if "data_dir" in backend:
        return list((backend["data_dir"] / "cache").glob("*"))
    return request.getfixturevalue("empty_redis").call("KEYS", "fraclap:cache:*")


def test_delete_leaves_no_entry_of_any_operation(request, backend, context_factory):
    context, points = context_factory(), np.random.default_rng(0).random((60, 2))
    graph_id = run_operation("create_graph", context, points=points).id
    labels = {str(row): int(points[row, 0] > 0.5) for row in range(12)}
    optional_fields = {"labels": labels, "queries": points[:3] + 0.01, "sample_size": 10}
    optional_fields |= {"index": 0, "candidates": [1, 2]}
    for name in GRAPH_OPERATIONS:
        operation = OPERATIONS[name]
        fields = {k: v for k, v in optional_fields.items() if k in operation.request.model_fields}
        source = {"points": points} if name == "sweep" else {"graph_id": graph_id}
        validated = operation.request.model_validate(fields | source)
        operation.admit(validated, context)
        operation.handler(validated, context)
    assert context.memory_cache.nbytes > points.nbytes
    assert list_shared_entries(request, backend)
    delete_graph(graph_id, context)
    assert (context.memory_cache.nbytes, list_shared_entries(request, backend)) == (0, [])


def test_purge_removes_only_entries_of_owner(context_factory):
    context, owners = context_factory(), (OWNER, compute_digest("other"), None)
    for owner in owners:
        context.open_cache(owner).put("kind", 1, Record(1))
    context.purger.purge(OWNER)
    for reader in (context, context_factory()):
        records = [reader.open_cache(owner).peek("kind", 1, Record) for owner in owners]
        assert records == [None, Record(1), Record(1)]


def test_computation_that_overlaps_purge_is_not_cached(context_factory):
    context = context_factory()

    def compute_during_purge():
        context.purger.purge(OWNER)
        return Record(1)

    assert context.open_cache(OWNER).get("kind", 1, Record, compute_during_purge) == Record(1)
    assert context.open_cache(OWNER).peek("kind", 1, Record) is None
    context.open_cache(OWNER).put("kind", 1, Record(2))
    assert context.open_cache(OWNER).peek("kind", 1, Record) == Record(2)


@pytest.mark.usefixtures("redis_program")
def test_delete_reaches_other_process_and_cache_that_was_down(deployment):
    state = deployment.start_redis("--save", "")
    cache = deployment.start_redis("--appendonly", "yes", "--appendfsync", "always")
    settings = {"redis_url": state.url, "cache_url": cache.url}
    server = deployment.start_server(**settings)
    graph_id = upload_line(server, 50).json()["id"]
    solve_line(server, graph_id, 50)
    assert read_metric(server, "fraclap_memory_cache_bytes") > 0
    assert cache.call("KEYS", "fraclap:cache:*")
    cache.kill()
    delete_graph(graph_id, open_context(Settings(**settings)))
    wait_until(lambda: read_metric(server, "fraclap_memory_cache_bytes") == 0)
    cache.restart()
    wait_until(lambda: not cache.call("KEYS", "fraclap:cache:*"))
