import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from api_schemas.base import make_warning
from service.context import create_memory_context, open_context
from service.errors import ConflictError, NotFoundError, StoreFullError
from service.hashing import compute_digest
from service.operations.graphs import get_graph
from service.settings import MIB, Settings
from service.storage.graph_store import FORMAT, StoredWarning
from tests.support.http_requests import make_stored_graph

POINTS = np.random.default_rng(0).random((6000, 200))  # three chunks in Redis
ID = compute_digest(POINTS)


def check_life_cycle(writer, reader):
    assert writer.save(make_stored_graph(ID, name="é"), {"points": POINTS, "nodes": np.array(3)})
    assert not reader.save(make_stored_graph(ID, name="other"), {})
    assert reader.load(ID) == make_stored_graph(ID, name="é")
    arrays = reader.load_arrays(ID)
    np.testing.assert_array_equal(arrays["points"], POINTS, strict=True)
    assert arrays["nodes"] == 3
    reader.delete(ID)
    assert writer.list_page(10, None) == ([], None)
    for action in (writer.load, writer.load_arrays, writer.delete):
        for id in (ID, "..", "", "*", ID.upper(), ID + "\n"):
            with pytest.raises(NotFoundError):
                action(id)


def test_graph_is_shared_between_contexts_until_deleted(context_factory):
    check_life_cycle(context_factory().graphs, context_factory().graphs)


def test_memory_store_has_same_life_cycle():
    graphs = create_memory_context().graphs
    check_life_cycle(graphs, graphs)


def test_template_warning_survives_graph_store(context_factory):
    warning = make_warning("code", t"Remove {3:row}, or set {('standardize', True):option}.")
    graph = make_stored_graph(ID)
    graph.diagnostics.warnings.append(msgspec.convert(warning.model_dump(), StoredWarning))
    context_factory().graphs.save(graph, {})
    assert get_graph(ID, context_factory()).diagnostics.warnings == [warning]


def test_concurrent_saves_create_graph_once(context_factory):
    graphs = context_factory().graphs
    with ThreadPoolExecutor(4) as pool:
        created = pool.map(
            lambda _: graphs.save(make_stored_graph(ID), {"points": POINTS}), range(4)
        )
    assert sorted(created) == [False, False, False, True]


@pytest.mark.parametrize("limit", [1, 3, 6, 7])
def test_pagination_lists_each_graph_once(context_factory, limit):
    graphs = context_factory().graphs
    ids = sorted(compute_digest(number) for number in range(6))
    for id in ids:
        graphs.save(make_stored_graph(id), {})
    seen, cursor = graphs.list_page(limit, None)
    while cursor:
        page, cursor = graphs.list_page(limit, cursor)
        assert 1 <= len(page) <= limit
        seen += page
    assert [graph.id for graph in seen] == ids


def test_corrupt_or_newer_graph_is_reported_and_deletable(tmp_path):
    graphs = open_context(Settings(data_dir=tmp_path)).graphs
    graphs.save(make_stored_graph(ID), {"points": POINTS})
    with (tmp_path / "graphs" / ID / "arrays.bin").open("r+b") as file:
        file.seek(5000)
        file.write(b"garbage")
    with pytest.raises(ConflictError) as raised:
        graphs.load_arrays(ID)
    assert raised.value.code == "graph_damaged"
    (tmp_path / "graphs" / ID / "info.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(ConflictError) as raised:
        graphs.load(ID)
    assert raised.value.code == "graph_format"
    graphs.delete(ID)
    assert not list((tmp_path / "graphs").iterdir())


def test_full_redis_stores_no_partial_graph_and_allows_deletion(empty_redis):
    graphs = open_context(Settings(redis_url=empty_redis.url)).graphs
    graphs.save(make_stored_graph(compute_digest(1)), {})
    before = sorted(empty_redis.call("KEYS", "*"))
    empty_redis.call("CONFIG", "SET", "maxmemory", 20 * MIB)
    with pytest.raises(StoreFullError):
        graphs.save(make_stored_graph(ID), {"points": np.zeros(40 * MIB, np.uint8)})
    assert sorted(empty_redis.call("KEYS", "*")) == before
    empty_redis.call("CONFIG", "SET", "maxmemory", 1)
    graphs.delete(compute_digest(1))
    assert empty_redis.call("KEYS", "*") == []


@pytest.mark.usefixtures("redis_program")
@pytest.mark.parametrize("options", [(), ("--appendonly", "yes")], ids=["snapshots", "append-only"])
def test_saved_graph_survives_killed_redis(deployment, options):
    redis = deployment.start_redis(*options)
    graphs = open_context(Settings(redis_url=redis.url)).graphs
    graphs.save(make_stored_graph(ID), {"points": POINTS})
    redis.restart()
    np.testing.assert_array_equal(graphs.load_arrays(ID)["points"], POINTS)
