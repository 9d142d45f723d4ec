"""The dataset endpoints of real servers, on disk and in Redis."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from api_schemas.datasets import EXPORT_MEDIA_TYPES
from service.jobs.redis_backend import RedisJobBackend
from service.worker import Worker
from tests.support.dataset_requests import (
    CLUSTER_CLASSES,
    CLUSTER_IDS,
    CLUSTER_POINTS,
    DirectDataset,
    HttpDataset,
)
from tests.support.http_requests import ASYNC_HEADERS, parse_error, wait_for_job

TWO_LABELS = {"a0": "cat", "b0": "dog"}


def test_creation_is_idempotent_and_deletion_is_complete(any_server, name):
    dataset = HttpDataset(any_server, name)
    statuses = [dataset.send("PUT", json={"neighbors": 5}).status_code for _ in range(2)]
    assert statuses == [201, 200]
    assert parse_error(dataset.send("PUT", json={})) == (409, "dataset_exists")
    dataset.add_clusters().set_labels(TWO_LABELS)
    assert dataset.get() == {
        "name": name,
        "options": {"neighbors": 5},
        "row_count": 40,
        "label_count": 2,
        "classes": ["cat", "dog"],
        "kind": "labels",
        "version": 2,
    }
    assert dataset.post("/propagate")["diagnostics"]["graph"]["neighbors"] == 5
    assert dataset.send("DELETE").status_code == 204
    for method in ("GET", "DELETE"):
        assert parse_error(dataset.send(method)) == (404, "dataset_not_found")
    info, rows, labels, history = dataset.create().read_state()
    assert (info["version"], rows["ids"], labels["labels"], history["changes"]) == (0, [], {}, [])
    assert parse_error(dataset.send("POST", "/suggest", json={})) == (422, "no_rows")


def test_list_is_paged_in_name_order(any_server):
    names = [f"zz-paged-{index}" for index in range(5)]
    for name in reversed(names):
        HttpDataset(any_server, name).create()
    pages, cursor = [], "zz-paged"
    while cursor:
        page = any_server.http.get("/v1/datasets", params={"limit": 2, "cursor": cursor}).json()
        pages.append([each["name"] for each in page["datasets"]])
        cursor = page["next_cursor"]
    assert pages == [names[:2], names[2:4], names[4:]]


def test_history_keeps_each_change_once_with_author_and_time(dataset):
    start_time = datetime.now(UTC)
    for _ in range(2):
        dataset.set_labels(TWO_LABELS, author="labeler-1")
    dataset.set_labels({"a0": "fox", "a1": None}, author="labeler-2")
    for _ in range(2):
        dataset.post("/rows/delete", ids=["b0"], author="labeler-3")
    changes, parameters = [], {}
    for _ in range(4):
        page = dataset.get("/labels/history", limit=1, **parameters)
        changes, parameters = changes + page["changes"], {"cursor": page["next_cursor"]}
    assert page["next_cursor"] is None
    assert [(c["id"], c["label"], c["previous"], c["author"], c["version"]) for c in changes] == [
        ("a0", "cat", None, "labeler-1", 2),
        ("b0", "dog", None, "labeler-1", 2),
        ("a0", "fox", "cat", "labeler-2", 3),
        ("b0", None, "dog", "labeler-3", 4),
    ]
    times = [datetime.fromisoformat(change["time"]) for change in changes]
    assert start_time <= times[0] < times[-1] < start_time + timedelta(hours=1)
    assert dataset.get("/labels") == {"labels": {"a0": "fox"}, "version": 4}


def test_upsert_keeps_index_label_and_metadata(dataset):
    dataset.set_labels(TWO_LABELS)
    dataset.post("/rows", ids=["a1"], points=[[0, 0]], metadata=[{"note": "first"}])
    assert dataset.post("/propagate")["predictions"][1] == "cat"
    versions = [
        dataset.post("/rows", ids=["new", "a1"], points=[[0.5, 0], [12, 12]])["version"]
        for _ in range(2)
    ]
    result, page = dataset.post("/propagate"), dataset.get("/rows", offset=1, limit=2)
    assert versions == [4, 4] == [result["version"], page["version"]]
    assert result["ids"] == [*CLUSTER_IDS, "new"]
    assert result["predictions"] == ["cat", "dog", *CLUSTER_CLASSES[2:], "cat"]
    assert (page["ids"], page["metadata"]) == (["a1", "a2"], [{"note": "first"}, {}])
    assert page["next_offset"] == 3
    assert "next_offset" not in dataset.get("/rows", offset=40)


def test_operations_equal_the_stateless_ones(disk_dataset, http):
    dataset, labels = disk_dataset, dict(zip(CLUSTER_IDS[::3], CLUSTER_CLASSES[::3], strict=True))
    dataset.set_labels(labels := labels | {"a3": "dog"})
    inline = {"points": CLUSTER_POINTS.tolist(), "labels": list(map(labels.get, CLUSTER_IDS))}

    def run_stateless(operation, **options):
        return http.post(f"/v1/{operation}", json=inline | options).json()

    def to_ids(rows):
        return [CLUSTER_IDS[row] for row in rows]

    options = {"top_k": 2, "queries": [[1, 1], [11, 12]]}
    actual, expected = dataset.post("/propagate", **options), run_stateless("propagate", **options)
    for field in ("predictions", "confidence", "top_classes", "classes", "queries"):
        assert actual[field] == expected[field]
    for _ in range(2):  # the second comes from the held model
        predicted = dataset.post("/predict", **options)
        assert predicted.keys() == {"version", *expected["queries"]} - {"scores"}
        for field in ("predictions", "top_classes"):
            assert predicted[field] == expected["queries"][field]
        for field in ("confidence", "novelty", "top_probabilities"):
            assert_allclose(predicted[field], expected["queries"][field], atol=1e-6)
    suggested = dataset.post("/suggest", count=4, exclude=["a1", "b2"])["ids"]
    assert suggested == to_ids(run_stateless("suggest", count=4, exclude=[1, 22])["indices"])
    suspects = run_stateless("audit", count=2)["suspects"]
    assert dataset.post("/audit", count=2)["suspects"] == [
        {"id": CLUSTER_IDS[suspect.pop("index")], **suspect} for suspect in suspects
    ]
    options = {"sample_size": 20, "precision": 0.5, "confidence_level": 0.5}
    sample = run_stateless("certify", **options)["sample"]
    assert dataset.post("/certify", **options)["sample"] == to_ids(sample)
    verified = {row: CLUSTER_CLASSES[row] for row in sample}
    expected = run_stateless("certify", verified=verified, **options)
    verified = {CLUSTER_IDS[row]: label for row, label in verified.items()}
    actual = dataset.post("/certify", verified=verified, **options)
    assert actual["accepted"] == to_ids(expected["accepted"]) != []
    export = dataset.send(
        "POST", "/export", json={"certificate": {"verified": verified, **options}}
    )
    rows = list(csv.DictReader(io.StringIO(export.text)))
    assert [row["id"] for row in rows if row["accepted"] == "True"] == actual["accepted"]
    assert {row["id"]: row["verified"] for row in rows if row["verified"]} == verified
    projection = http.post("/v1/projection", json={"points": inline["points"]}).json()
    assert dataset.post("/projection") == {**projection, "ids": CLUSTER_IDS, "version": 2}


def test_predict_reflects_each_acknowledged_label(dataset):
    dataset.set_labels(TWO_LABELS)
    for label in ("fox", "owl", "fox"):
        version = dataset.set_labels({"b0": label})["version"]
        result = dataset.post("/predict", queries=[[0, 0], [12, 12]])
        assert (result["predictions"], result["version"]) == (["cat", label], version)


def test_real_values_are_propagated(disk_dataset):
    disk_dataset.fetch("PATCH", "/labels", json={"values": {"a0": 1}})
    info = disk_dataset.set_labels({"b0": 5, "b1": 5.0})
    assert (info["kind"], info["classes"]) == ("values", [])
    result = disk_dataset.post("/predict", queries=[[0, 0], [12, 12]])
    assert result["predictions"] == pytest.approx([1, 5])
    assert disk_dataset.send("GET", "/export").text.startswith("id,label,prediction,std\n")


def test_neighbors_are_the_nearest_labeled_rows(disk_dataset):
    labels = dict(zip(CLUSTER_IDS[::2], CLUSTER_CLASSES[::2], strict=True))
    disk_dataset.set_labels(labels)
    distances = ((CLUSTER_POINTS[::2] - CLUSTER_POINTS[4]) ** 2).sum(axis=1)
    expected = [CLUSTER_IDS[2 * index] for index in distances.argsort()[1:13]]
    result = disk_dataset.post("/neighbors", id="a4", count=12)
    assert (result["ids"], result["labels"]) == (expected, [labels[each] for each in expected])


def test_concurrent_authors_get_distinct_rows(dataset):
    def suggest_rows(author):
        return dataset.post("/suggest", count=5, author=author)["ids"]

    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(suggest_rows, ["1", "2", "3", "4"]))
    reserved = {row_id for batch in batches for row_id in batch}
    assert len(reserved) == 20
    assert set(dataset.post("/suggest", count=40)["ids"]) == set(CLUSTER_IDS) - reserved
    available = set(dataset.post("/suggest", count=40, author="1")["ids"])
    assert available == set(CLUSTER_IDS) - reserved | set(batches[0])
    assert dataset.get()["version"] == 1


def check_jobs(dataset):
    def run_job(suffix, **fields):
        response = dataset.send("POST", suffix, json=fields, headers=ASYNC_HEADERS)
        assert response.status_code == 202, response.text
        wait_for_job(dataset.server, response.headers["location"], "succeeded")
        return dataset.server.http.get(f"{response.headers['location']}/result").json()

    dataset.set_labels(TWO_LABELS)
    assert run_job("/rows", ids=["new"], points=[[12, 12]])["row_count"] == 41
    assert run_job("/propagate")["predictions"] == [*CLUSTER_CLASSES, "dog"]


def test_operations_run_as_embedded_jobs(disk_dataset):
    check_jobs(disk_dataset)


def test_operations_run_on_a_worker(redis_server, peer_context, name):
    worker = Worker(peer_context, RedisJobBackend(peer_context.redis, peer_context.settings))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(worker.run)
        try:
            check_jobs(HttpDataset(redis_server, name).create().add_clusters())
        finally:
            worker.stop()


def test_processes_share_concurrent_writes(redis_server, peer_context, name):
    dataset = HttpDataset(redis_server, name).create().add_clusters()
    peer = DirectDataset(peer_context, name)

    def write_row(index):
        rows = {"ids": [f"new{index}"], "points": [[index, 0]]}
        labels = {f"new{index}": "cat", CLUSTER_IDS[index]: "dog"}
        if index % 2:
            dataset.post("/rows", **rows)
            peer.run("update_labels", labels=labels)
        else:
            peer.run("upsert_rows", **rows)
            dataset.set_labels(labels)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_row, range(40)))
    info, rows, labels, history = dataset.read_state()
    assert (info["version"], len(set(rows["ids"])), len(history["changes"])) == (81, 80, 80)
    assert labels["labels"].keys() == set(rows["ids"])
    assert peer.run("get_labels").model_dump() == labels


def test_user_text_stays_text_in_exports(dataset):
    ids = ["=1+1", "007", "../a:b\n{c}", "@SUM(A1)"]
    metadata = [{"id": "+x", "label": "old", "=key": value} for value in ("=A1", 1, [2], None)]
    dataset.post("/rows", ids=ids, points=[[0, index / 9] for index in range(4)], metadata=metadata)
    dataset.set_labels({"=1+1": "=cmd|x", "b0": "-dog"}, author="<b>\r\n")
    assert dataset.get("/labels/history")["changes"][0]["author"] == "<b>\r\n"
    files = {
        name: dataset.send("GET", "/export", headers={"Accept": media_type})
        for name, media_type in EXPORT_MEDIA_TYPES.items()
    }
    for name, response in files.items():
        assert response.headers["content-type"].startswith(EXPORT_MEDIA_TYPES[name])
        assert response.headers["content-disposition"].endswith(f'"{dataset.name}.{name}"')
    table = parquet.read_table(io.BytesIO(files["parquet"].content)).to_pydict()
    names = ["id", "metadata.id", "metadata.label", "=key", "label", "prediction", "confidence"]
    assert list(table) == names
    assert (table["id"][40:], table["=key"][40:]) == (ids, ["=A1", "1", "[2]", None])
    assert table["prediction"] == ["=cmd|x"] * 20 + ["-dog"] * 20 + ["=cmd|x"] * 4
    worksheet = openpyxl.load_workbook(io.BytesIO(files["xlsx"].content)).active
    assert [cell.value for cell in worksheet["A"][41:]] == ids
    assert {cell.data_type for row in worksheet for cell in row} == {"s", "n"}
    rows = list(csv.reader(io.StringIO(files["csv"].text)))
    assert [row[0] for row in rows[41:]] == ["'=1+1", "007", ids[2], "'@SUM(A1)"]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)
