"""`Client` and `LocalClient` return equal results, warnings and errors for every operation."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel
from scipy import sparse

from api_schemas.operations import OPERATION_SCHEMAS
from fraclap import Client, FraclapError, LocalClient, TooLargeError
from fraclap.samples import moons

MOONS = moons()
LINE = np.arange(12.0)
LABELS = [*"aabaaa", *"bbbbbb"]
FRAME = pd.DataFrame(MOONS.points, columns=["x", "y"]).assign(moon=MOONS.known)
SAMPLES = {"points": LINE, "values": np.sin(LINE / 3)}
LABELED = {"points": MOONS.points, "labels": MOONS.known}
BOX = {"kind": "box_average", "lower": np.array([1]), "upper": (4,)}
BIG_ENDIAN = np.asfortranarray(MOONS.points, ">f4")
STATE_FIELDS = {"cache", "created", "seconds"}  # depend on earlier requests, or on the clock


def make_nested_sum(depth):
    return {"kind": "sum", "terms": [make_nested_sum(depth - 1)], "weights": [1]} if depth else BOX


VALID_CALLS = [
    ("create_graph", {"points": MOONS.points, "period": (9, 9), "neighbors": np.int64(5)}),
    ("create_graph", {"points": sparse.eye(5, k=1)}),
    ("upload_graph", {"path": "moons.csv", "label_column": "moon", "standardize": True}),
    ("upload_graph", {"path": "moons.npy", "period": [9, 9], "epsilon": 0.5}),
    ("propagate", {"points": FRAME, "labels": "moon", "queries": FRAME[:5], "scores": np.True_}),
    ("propagate", {"points": BIG_ENDIAN, "labels": MOONS.known, "s": np.float32(2)}),
    ("propagate", {"points": LINE, "values": {0: (0, 1), 11: (2, 3)}}),
    ("propagate", {"points": [0, 1, 2, 99], "labels": {0: 0, 2: 1}, "epsilon": 1.5, "s": 1}),
    ("suggest", {**LABELED, "count": 3}),
    ("audit", {"points": LINE, "labels": LABELS}),
    ("certify", {**LABELED, "sample_size": 20, "seed": np.int64(3)}),
    ("sweep", {**LABELED, "s": (1, 2), "epsilon": np.array([0.3, 0.5])}),
    ("spectrum", {"points": LINE, "epsilon": 1.5, "count": 3, "vectors": True}),
    ("projection", {"points": MOONS.points}),
    ("neighbors", {"points": LINE, "index": 3, "candidates": np.array([0, 4, 9])}),
    ("kernel_regression", {**SAMPLES, "functionals": [BOX], "filter": {"lambda": 1e-3}}),
    ("table_columns", {"path": "moons.csv"}),
    ("read_table", {"path": "moons.csv", "target": "moon", "columns": ("x", "y")}),
    ("write_table", {"path": "moons.csv", "added": {"truth": MOONS.truth}, "edits": {"1": "a"}}),
    ("sample_table", {"name": "seeds"}),
]
INVALID_CALLS = [
    ("create_graph", {"points": [[0, 0], [1, 1]], "metric": "cosine"}),
    ("upload_graph", {"path": "moons.csv", "ignore": ["absent"]}),
    ("upload_graph", {"path": "moons.npy", "neighbors": 0}),
    ("upload_graph", {"path": "truncated.npy"}),
    ("graph", {"graph": "0" * 32}),
    ("graph", {"graph": ".."}),
    ("delete_graph", {"graph": "0" * 32}),
    ("propagate", {**LABELED, "neighbours": 3}),
    ("propagate", {**LABELED, "queries": [[0, np.inf]]}),
    ("propagate", {**LABELED, "s": object()}),
    ("propagate", {"points": "0" * 32, "labels": LABELS}),
    ("suggest", {**LABELED, "count": 0}),
    ("audit", {"points": LINE, "labels": {0: "a", 1: 1}}),
    ("certify", {**LABELED, "sample_size": 20, "verified": {}}),
    ("sweep", {**LABELED, "s": []}),
    ("spectrum", {"edges": [[0, 1]], "nodes": 10**9}),
    ("projection", {"points": LINE, "period": 1}),
    ("neighbors", {"points": LINE, "index": 12, "candidates": [0]}),
    ("kernel_regression", {**SAMPLES, "kernel": {"name": "cubic"}}),
    ("kernel_regression", {**SAMPLES, "functionals": [make_nested_sum(40)], "noise": -1}),
    ("table_columns", {"path": "truncated.npy"}),
    ("read_table", {"path": "moons.csv", "target": "absent"}),
    ("write_table", {"path": "moons.csv", "added": {"short": [1]}}),
    ("sample_table", {"name": "absent"}),
]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("moons.csv", index=False)
    np.save("moons.npy", MOONS.points)
    (tmp_path / "truncated.npy").write_bytes((tmp_path / "moons.npy").read_bytes()[:-8])


def assert_equivalent(actual, expected):
    """Types, dtypes and shapes must be equal, and floats equal up to the solver's tolerance."""
    assert type(actual) is type(expected)
    if isinstance(expected, BaseModel | dict):
        actual, expected = dict(actual), dict(expected)
        assert actual.keys() == expected.keys()
        for name in expected.keys() - STATE_FIELDS:
            assert_equivalent(actual[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_equivalent(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def call_with_warnings(client, method, arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = getattr(client, method)(**arguments)
    return [result, [[each.category, str(each.message), each.filename] for each in caught]]


def get_error(client, method, arguments):
    with pytest.raises(FraclapError) as caught:
        getattr(client, method)(**arguments)
    return type(caught.value), vars(caught.value)


@pytest.mark.parametrize("calls", [VALID_CALLS, INVALID_CALLS])
def test_calls_cover_every_operation(calls):
    assert {method for method, _ in calls} >= set(OPERATION_SCHEMAS)


@pytest.mark.parametrize(("method", "arguments"), VALID_CALLS)
def test_results_are_equal(http_client, local_client, method, arguments):
    expected = call_with_warnings(http_client, method, arguments)
    assert_equivalent(call_with_warnings(local_client, method, arguments), expected)


@pytest.mark.parametrize(("method", "arguments"), INVALID_CALLS)
def test_errors_are_equal(http_client, local_client, method, arguments):
    expected = get_error(http_client, method, arguments)
    assert get_error(local_client, method, arguments) == expected


def test_stored_graphs_are_equal(http_client, local_client):
    graph = http_client.create_graph(MOONS.points, neighbors=8)
    local_client.create_graph(MOONS.points, neighbors=8)
    assert local_client.graph(graph) == http_client.graph(graph)
    assert local_client.graphs() == [http_client.graph(graph)]


def test_configured_limits_are_equal(deployment, monkeypatch):
    limits = {"max_points": 900, "max_dimension": 3, "max_memory_bytes": "101MiB"}
    for name, value in limits.items():
        monkeypatch.setenv(f"FRACLAP_{name.upper()}", str(value))
    with (
        Client(deployment.start_server(**limits).url) as http_client,
        LocalClient() as local_client,
    ):
        for method, arguments, code in [
            ("propagate", {"points": range(901), "labels": {0: "a"}}, "too_large"),
            ("spectrum", {"points": np.eye(4)}, "too_large"),
            ("kernel_regression", {"points": range(900), "values": [0] * 900}, "too_much_memory"),
        ]:
            error_type, attributes = get_error(local_client, method, arguments)
            assert (error_type, attributes["code"]) == (TooLargeError, code)
            assert (error_type, attributes) == get_error(http_client, method, arguments)
