"""Graphs that version 0.1.0 stored in format 1 open whole, under the same ids.

The files in format_1/ were written by that version and must never be regenerated. In every graph,
even rows form one cluster and odd rows another.
"""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from service.context import open_context
from service.settings import Settings

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
CASES = json.loads((FIXTURE_DIRECTORY / "cases.json").read_text())
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["info"]["id"][:8])


def restore_redis(redis):
    content = json.loads((FIXTURE_DIRECTORY / "redis.json").read_text())
    for key, fields in content["hashes"].items():
        for field, value in fields.items():
            redis.call("HSET", key, field, base64.b64decode(value))
    for key, members in content["sorted_sets"].items():
        for member, score in members.items():
            redis.call("ZADD", key, score, member)


@pytest.fixture(scope="module", params=["disk", "redis"])
def settings(request, session_deployment, tmp_path_factory):
    if request.param == "disk":
        data_directory = tmp_path_factory.mktemp("data")
        shutil.copytree(FIXTURE_DIRECTORY / "graphs", data_directory / "graphs")
        return {"data_dir": data_directory}
    request.getfixturevalue("redis_program")
    redis = session_deployment.start_redis("--save", "")
    restore_redis(redis)
    return {"redis_url": redis.url}


@pytest.fixture(scope="module")
def http(settings, session_deployment):
    return session_deployment.start_server(**settings).http


def assert_contains(actual, expected):
    """Later versions may add keys to an object, but not remove or change one."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def test_all_graphs_are_listed(http):
    expected = sorted((case["info"] for case in CASES), key=lambda info: info["id"])
    assert_contains(http.get("/v1/graphs").json()["graphs"], expected)


@each_case
def test_source_arrays_are_unchanged(settings, case):
    arrays = open_context(Settings(**settings)).graphs.load_arrays(case["info"]["id"])
    (name,) = arrays
    np.testing.assert_array_equal(arrays[name], case["request"][name])


@each_case
def test_labels_propagate_on_stored_graph(http, case):
    request = {"graph_id": case["info"]["id"], "labels": {"0": "a", "1": "b"}, "s": 2}
    assert http.post("/v1/propagate", json=request).json()["predictions"] == ["a", "b"] * 12


@each_case
def test_same_upload_has_same_id(http, case):
    response = http.post("/v1/graphs", json=case["request"])
    assert (response.status_code, response.json()["id"]) == (200, case["info"]["id"])
