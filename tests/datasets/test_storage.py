"""What the stores hold, through contexts that share only a real SQLite file or a real Redis."""

import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.context import open_context
from service.datasets import segments
from service.datasets.graph import get_dataset_graph
from service.datasets.snapshot import Snapshot, run_on_snapshot
from service.errors import ConflictError, NotFoundError, StoreFullError
from service.settings import Settings
from tests.support.dataset_requests import CLUSTER_IDS, CLUSTER_POINTS, DirectDataset
from tests.support.redis_proxy import RedisProxy

TWO_LABELS = {"a0": "cat", "b0": "dog"}


@pytest.fixture
def redis(redis_program, deployment):
    return deployment.start_redis("--save", "")


@pytest.fixture(params=["disk", "redis"])
def open_dataset(request, tmp_path):
    """Each call opens the dataset as another process would."""
    backend = {"data_dir": tmp_path / "data"}
    if request.param == "redis":
        backend = {"redis_url": request.getfixturevalue("redis").url}
    return lambda **options: DirectDataset(open_context(Settings(**backend, **options)))


def fill_dataset(dataset):
    dataset.run("create_dataset")
    dataset.run("upsert_rows", ids=CLUSTER_IDS, points=CLUSTER_POINTS)
    dataset.run("update_labels", labels=TWO_LABELS)
    return dataset


def load_points(snapshot):
    return get_dataset_graph(snapshot).source.load_arrays()["points"]


IDS = st.sampled_from("abcdefghij")
CELLS = st.sampled_from([0, 1, 300, 0.5, 0.1])
WRITES = st.one_of(
    st.tuples(st.just("upsert"), st.dictionaries(IDS, CELLS, min_size=1, max_size=4)),
    st.tuples(st.just("delete"), st.dictionaries(IDS, st.none(), max_size=3)),
    st.tuples(st.just("label"), st.dictionaries(IDS, st.sampled_from(["x", "y", None]))),
)


def test_any_writes_match_a_dictionary(context, monkeypatch):
    monkeypatch.setattr(segments, "_MAX_SEGMENT_ROWS", 3)
    monkeypatch.setattr(segments, "_MAX_SHORT_SEGMENTS", 3)
    dataset = DirectDataset(context)

    @settings(max_examples=40)
    @given(st.lists(WRITES, min_size=4, max_size=12))
    def check_writes(writes):
        dataset.run("create_dataset")
        rows, labels, generations, version = {}, {}, [], 0
        try:
            for kind, entries in writes:
                old_rows, old_labels = list(rows.items()), dict(labels)
                known = {key: entry for key, entry in entries.items() if key in rows}
                if kind == "upsert":
                    rows |= entries
                    call = "upsert_rows", {"ids": list(entries), "points": list(entries.values())}
                else:
                    labels = {key: x for key, x in (labels | known).items() if x is not None}
                    call = "update_labels", {"labels": known}
                if kind == "delete":
                    rows = {key: cell for key, cell in rows.items() if key not in known}
                    call = "delete_rows", {"ids": list(known)}
                if list(rows.items()) != old_rows:
                    is_append = list(rows.items())[: len(old_rows)] == old_rows
                    generations = generations * is_append + [len(rows)] * bool(rows)
                version += (list(rows.items()), labels) != (old_rows, old_labels)
                assert [dataset.run(call[0], **call[1]).version for _ in range(2)] == [version] * 2
                snapshot = Snapshot(dataset.name, context)
                assert (snapshot.ids.tolist(), snapshot.labels) == (list(rows), labels)
                assert [each.row_count for each in snapshot.manifest.generations] == generations
                assert not rows or load_points(snapshot)[:, 0].tolist() == list(rows.values())
        finally:
            dataset.run("delete_dataset")

    check_writes()


def test_label_change_writes_no_rows_and_keeps_the_graph(tmp_path):
    dataset = DirectDataset(open_context(Settings(data_dir=tmp_path)))
    fill_dataset(dataset).run("dataset_propagate")
    with closing(sqlite3.connect(tmp_path / "datasets.sqlite3")) as database:
        parts = database.execute("SELECT * FROM parts").fetchall()
        dataset.run("update_labels", labels={"a1": "cat"})
        assert database.execute("SELECT * FROM parts").fetchall() == parts != []
    dataset.run("upsert_rows", ids=["a0"], points=CLUSTER_POINTS[:1], metadata=[{"seen": True}])
    assert dataset.run("dataset_propagate").diagnostics.cache.graph == "hit"


@pytest.mark.parametrize("operation", ["delete_rows", "delete_dataset"])
def test_deletion_leaves_no_bytes_in_the_data_directory(tmp_path, operation):
    dataset = fill_dataset(DirectDataset(context := open_context(Settings(data_dir=tmp_path))))
    dataset.run("dataset_predict", queries=[[0, 0]])

    def count_copies():
        files = (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        return sum(CLUSTER_POINTS[5].tobytes() in content for content in files)

    assert count_copies() >= 1
    assert any(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file())
    dataset.run(operation, **({"ids": ["a5"]} if operation == "delete_rows" else {}))
    assert (count_copies(), context.memory_cache.nbytes) == (0, 0)
    assert not any(p.stat().st_size for p in (tmp_path / "cache").rglob("*") if p.is_file())


def test_write_to_a_removed_data_directory_is_not_acknowledged(tmp_path):
    dataset = fill_dataset(DirectDataset(open_context(Settings(data_dir=tmp_path / "data"))))
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(NotFoundError):
        dataset.run("update_labels", labels={"a1": "cat"})
    assert fill_dataset(dataset).run("get_labels").labels == TWO_LABELS


def test_deletion_leaves_no_keys_in_redis_even_when_it_is_full(redis):
    dataset = fill_dataset(DirectDataset(open_context(Settings(redis_url=redis.url))))
    dataset.run("dataset_suggest", author="labeler-1")
    dataset.run("upsert_rows", ids=["a1"], points=[[1, 1]])
    dataset.run("dataset_propagate")
    redis.call("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(StoreFullError):
        dataset.run("update_labels", labels={"a1": "cat"})
    assert dataset.run("get_labels").labels == TWO_LABELS
    dataset.run("delete_dataset")
    assert set(redis.call("KEYS", "*")) <= {b"fraclap:purges", b"fraclap:cache-ledger"}


def test_lost_reply_applies_a_write_once(redis):
    with RedisProxy(redis) as proxy:
        dataset = fill_dataset(DirectDataset(open_context(Settings(redis_url=proxy.url))))
        proxy.drop_next_reply(b"EVAL", b"RPUSH")
        assert dataset.run("upsert_rows", ids=["new"], points=[[1, 1]]).version == 3
        proxy.drop_next_reply(b"EVAL", b"RPUSH")
        assert dataset.run("update_labels", labels={"new": "cat"}).version == 4
        assert (proxy.drop_count, len(dataset.run("get_history").changes)) == (2, 3)


def test_process_follows_a_store_that_is_restored_from_a_backup(redis):
    first, second = (DirectDataset(open_context(Settings(redis_url=redis.url))) for _ in range(2))
    fill_dataset(first)
    redis.call("SAVE")
    first.run("update_labels", labels={"b0": "lost"})
    assert first.run("dataset_predict", queries=[[12, 12]]).predictions == ["lost"]
    redis.restart()
    assert second.run("update_labels", labels={"a0": "fox"}).version == 3
    assert first.run("dataset_predict", queries=[[0, 0], [12, 12]]).predictions == ["fox", "dog"]


def test_reader_restarts_when_its_rows_are_rewritten(open_dataset):
    reader, writer = fill_dataset(open_dataset()), open_dataset()
    versions = []

    def read_points(snapshot):
        versions.append(snapshot.head.version)
        writer.run("delete_rows", ids=["a0"])
        return load_points(snapshot)

    points = run_on_snapshot(reader.name, reader.context, read_points)
    np.testing.assert_array_equal(points, CLUSTER_POINTS[1:])
    assert versions == [2, 3]


def test_reservations_are_shared_and_expire(open_dataset):
    first, second = fill_dataset(open_dataset()), open_dataset(reservation_seconds=1e-3)
    reserved = first.run("dataset_suggest", count=30, author="labeler-1").ids
    remaining = second.run("dataset_suggest", count=30, author="labeler-2").ids
    assert sorted([*reserved, *remaining, *TWO_LABELS]) == sorted(CLUSTER_IDS)
    time.sleep(2e-3)
    assert sorted(first.run("dataset_suggest", count=30, author="labeler-3").ids) == sorted(
        remaining
    )


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("UPDATE parts SET content = zeroblob(99) WHERE key LIKE '%numbers'", "dataset_damaged"),
        ("DELETE FROM log", "dataset_damaged"),
        ("UPDATE datasets SET head = zeroblob(9)", "dataset_damaged"),
        ("""UPDATE datasets SET head = CAST('{"format": 99}' AS BLOB)""", "dataset_format"),
    ],
)
def test_unreadable_dataset_is_reported_and_can_be_deleted(tmp_path, statement, code):
    fill_dataset(DirectDataset(open_context(Settings(data_dir=tmp_path))))
    with closing(sqlite3.connect(tmp_path / "datasets.sqlite3", autocommit=True)) as database:
        database.execute(statement)
    dataset = DirectDataset(open_context(Settings(data_dir=tmp_path)))
    with pytest.raises(ConflictError) as error_info:
        dataset.run("dataset_propagate")
    assert error_info.value.code == code
    dataset.run("delete_dataset")
    assert dataset.run("list_datasets").datasets == []
