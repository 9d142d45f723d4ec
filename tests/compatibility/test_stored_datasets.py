"""Datasets that were stored in format 1 open whole, and accept further writes.

The files in datasets_format_1/ must never be regenerated. The database is a backup made by
`VACUUM INTO`, and redis.json lists commands with base64 arguments. In every dataset, even rows form
one cluster and odd rows another.
"""

import base64
import json
import shutil
from pathlib import Path

import pytest

from service.context import open_context
from service.settings import Settings
from tests.support.dataset_requests import DirectDataset

FIXTURE_DIRECTORY = Path(__file__).parent / "datasets_format_1"


@pytest.fixture(params=["disk", "redis"])
def context(request, deployment, tmp_path):
    if request.param == "disk":
        shutil.copy(FIXTURE_DIRECTORY / "datasets.sqlite3", tmp_path)
        return open_context(Settings(data_dir=tmp_path))
    request.getfixturevalue("redis_program")
    redis = deployment.start_redis("--save", "")
    for command, key, *arguments in json.loads((FIXTURE_DIRECTORY / "redis.json").read_text()):
        redis.call(command, key, *map(base64.b64decode, arguments))
    return open_context(Settings(redis_url=redis.url))


def test_all_datasets_are_listed_and_propagate(context):
    infos = DirectDataset(context).run("list_datasets").datasets
    assert [(x.name, x.row_count, x.classes, x.kind, x.version, x.options) for x in infos] == [
        ("matrix", 12, ["a", "b"], "labels", 5, {"neighbors": 3}),
        ("table", 12, [], "values", 2, {"neighbors": 3}),
        ("texts", 6, [0, 1], "labels", 2, {"neighbors": 2}),
    ]
    matrix, table, texts = (DirectDataset(context, x.name).run("dataset_propagate") for x in infos)
    assert (matrix.ids, matrix.predictions) == ([f"r{row}" for row in range(12)], ["a", "b"] * 6)
    assert (table.predictions > 1.75).tolist() == [False, True] * 6
    assert texts.predictions.tolist() == [0, 1] * 3
    assert DirectDataset(context, "texts").run("list_rows").texts[1] == "Where is my parcel?"


def test_history_and_metadata_are_kept_through_further_writes(context):
    dataset = DirectDataset(context, "matrix")
    assert dataset.run("delete_rows", ids=["gone"]).version == 5
    dataset.run("upsert_rows", ids=["r7", "new"], points=[[9, 9], [0, 0]])
    dataset.run("update_labels", labels={"new": "a"})
    assert dataset.run("list_rows").metadata == [{"n": row} for row in range(8)] + [{}] * 5
    assert [(x.id, x.label, x.author) for x in dataset.run("get_history").changes] == [
        ("r0", "a", "labeler-1"),
        ("r1", "a", "labeler-1"),
        ("gone", "b", "labeler-1"),
        ("gone", None, None),
        ("r1", "b", "labeler-2"),
        ("new", "a", None),
    ]
    assert len(dataset.run("dataset_suggest", count=3, author="labeler-2").ids) == 3
