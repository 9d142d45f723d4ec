"""Graphs that were stored in format 2 still encode a query to the point of the same row.

The files in format_2/ must never be regenerated.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from api_schemas.propagation import PropagateRequest
from service.context import open_context
from service.operations.queries import encode_queries
from service.settings import Settings
from tests.support.requests import run_operation

FIXTURE_DIRECTORY = Path(__file__).parent / "format_2"
CASES = json.loads((FIXTURE_DIRECTORY / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"][:8])
def test_stored_encoding_reproduces_points_and_id(tmp_path, case):
    shutil.copytree(FIXTURE_DIRECTORY / "graphs", tmp_path / "graphs")
    context = open_context(Settings(data_dir=tmp_path))
    request = PropagateRequest(graph_id=case["id"], labels={"0": "a"}, queries=case["queries"])
    expected = context.graphs.load_arrays(case["id"])["points"][case["rows"]]
    np.testing.assert_allclose(encode_queries(request, context), expected, atol=1e-6)
    graph = run_operation("create_graph", context, **case["request"])
    assert (graph.id, graph.created) == (case["id"], False)


@pytest.mark.usefixtures("redis_program")
def test_column_names_are_added_to_graph_in_redis(deployment):
    context = open_context(Settings(redis_url=deployment.start_redis("--save", "").url))
    table = CASES[1]["request"]["points"]
    unnamed = run_operation(
        "create_graph", context, points=np.transpose([*table["columns"].values()])
    )
    assert run_operation("create_graph", context, points=table).id == unnamed.id == CASES[1]["id"]
    assert context.graphs.load(unnamed.id).has_encoding
