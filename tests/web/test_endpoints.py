"""The endpoints behind the page, without a browser."""

import base64
import io

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

from service.errors import RequestTooLargeError
from service.tables import ParquetSheet

TABLE = "a,b,kind\n0.5,0,x\n0.5,1,\n9.5,9,y\n"


def request_projection(http, points, **options):
    response = http.post("/v1/projection", json={"points": np.asarray(points).tolist(), **options})
    return response.raise_for_status().json()


def test_principal_axes_preserve_distances_of_planar_points(http):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(200, 2)) * [5, 1]) @ rng.normal(size=(2, 7))
    response = request_projection(http, points)
    assert (response["method"], response["explained"]) == ("principal", pytest.approx(1))
    ratios = pdist(response["coordinates"]) / pdist(points)
    assert ratios == pytest.approx(ratios[0])


def test_neighbor_layout_separates_clusters_that_pca_mixes(http):
    clusters = np.arange(900) % 15
    points = 6 * np.eye(15)[clusters] + np.random.default_rng(0).normal(size=(900, 15)) * 0.8

    def compute_purity(response):
        nearest = cKDTree(response["coordinates"]).query(response["coordinates"], 2)[1][:, 1]
        return (clusters[nearest] == clusters).mean()

    response = request_projection(http, points)
    assert response["method"] == "neighbors"
    assert compute_purity(response) > 0.95
    assert compute_purity(request_projection(http, points, method="principal")) < 0.7


@pytest.mark.parametrize("method", ["auto", "principal", "neighbors"])
@pytest.mark.parametrize("points", [[[1, 2, 3]], [[1, 2, 3]] * 60, [0, 1, 5], [[0, 0], [1e140, 1]]])
def test_degenerate_input_gets_finite_coordinates(http, points, method):
    coordinates = np.array(request_projection(http, points, method=method)["coordinates"], float)
    assert coordinates.shape == (len(points), 2)
    assert np.isfinite(coordinates).all()


@pytest.mark.parametrize(
    ("header", "cells", "kind", "label_column"),
    [
        ("Label", ["1", "0"], "labels", "Label"),
        ("color", ["red", ""], "labels", "color"),
        ("grade", ["3", "", "4", ""], "labels", "grade"),
        ("price", ["3.5", ""], "values", None),
        ("target", ["3.5", "1.25"], "values", None),
        ("z", ["3.5", "1.25"], "labels", None),
        ("name", [f"item {row}" for row in range(12)], "labels", None),
        ("reply", ["I was charged twice for it", "Where is my new card"], "labels", None),
        ("reply", ["Call back.", "Refund sent."], "labels", None),
        ("notes", ["urgent", "call back", ""], "labels", None),
        ("topic", ["card arrival", "lost card", *[""] * 10], "labels", "topic"),
        ("day", ["2024-01-01", "2024-01-02"], "labels", None),
        ("count", ["12", "", "47", "95", "130", "", "171", "260", "310", ""], "values", None),
    ],
)
def test_target_column_is_inferred(http, header, cells, kind, label_column):
    rows = [f"{row / 7},{row % 5}.5,{cells[row % len(cells)]}" for row in range(12)]
    file = "\n".join([f"x,y,{header}", *rows])
    response = http.post("/v1/tables/columns", json={"file": file}).json()
    assert (response["kind"], response["label_column"]) == (kind, label_column)


def post_file(http, operation, file, **fields):
    content = msgspec.msgpack.encode({"file": file, **fields})
    headers = {"Content-Type": "application/msgpack", "Accept": "application/json"}
    return http.post(f"/v1/tables/{operation}", content=content, headers=headers).json()


def make_parquet(table, **options):
    parquet.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def test_each_column_key_selects_its_own_column(http):
    file = "x,1,1,,02,2\n" + "".join(f"{i}.5,{i}.1,{i}.2,{i}.3,{i}.4,{i}.6\n" for i in range(4))
    columns = post_file(http, "columns", file)["columns"]
    for index, column in enumerate(columns):
        assert post_file(http, "read", file, columns=[column["key"]])["feature_columns"] == [index]


def test_cached_points_stand_for_inline_points(http):
    table = post_file(http, "read", TABLE, target="kind", cache=True)
    reference = table["cached_points"]
    inline, cached, missing, mismatched = (
        http.post("/v1/propagate", json={"points": points, "labels": table["labels"]}).json()
        for points in (
            table["points"],
            reference,
            reference | {"id": "0" * 32},
            reference | {"rows": 4},
        )
    )
    assert cached["confidence"] == inline["confidence"]
    assert cached["diagnostics"]["cache"]["graph"] == "hit"
    assert missing["error"]["code"] == mismatched["error"]["code"] == "points_not_cached"


@pytest.mark.parametrize(("label", "expected"), [("7", [1, 7, None]), ("x", ["1", "x", None])])
def test_parquet_label_column_keeps_its_type_if_edits_fit(http, label, expected):
    file = make_parquet(pa.table({"a": [0.5, 1.5, 2.5], "kind": [1, None, 2]}))
    response = post_file(http, "write", file, target="kind", edits={"1": label, "2": None})
    output = parquet.read_table(io.BytesIO(base64.b64decode(response["file"])))
    assert output.to_pydict() == {"a": [0.5, 1.5, 2.5], "kind": expected}


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([0] * 200_000, {}),
        (["x" * 10_000] * 200, {}),
        ([["x" * 10_000] * 200], {}),
        (["x" * 10_000] * 200, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
    ids=["runs", "dictionary", "nested", "prefixes"],
)
def test_parquet_that_expands_past_the_limit_is_rejected(cells, options):
    file = make_parquet(pa.table({"a": cells}), **options)
    assert ParquetSheet(file, max_bytes=10**7).row_count == len(cells)
    with pytest.raises(RequestTooLargeError, match="expands to"):
        ParquetSheet(file, max_bytes=10**6)


def test_neighbors_are_the_nearest_other_candidates(http):
    points, candidates = np.random.default_rng(0).normal(size=(60, 3)), range(0, 60, 2)
    request = {"points": points.tolist(), "index": 4, "candidates": [*candidates, 2], "count": 6}
    expected = 2 * cKDTree(points[candidates]).query(points[4], 7)[1][1:]
    assert http.post("/v1/neighbors", json=request).json()["indices"] == expected.tolist()


def test_edits_replace_only_their_own_cells(http):
    request = {"file": TABLE, "target": "kind", "edits": {"0": None, "1": "@a,b"}}
    response = http.post("/v1/tables/write", json={**request, "added": {"p": [-0.5, None, "+x"]}})
    assert response.json()["text"] == "a,b,kind,p\n0.5,0,,-0.5\n0.5,1,\"'@a,b\",\n9.5,9,y,'+x\n"


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        ("tables/write", {"file": TABLE, "added": {"p": [1]}}, "wrong_length"),
        ("tables/write", {"file": TABLE, "added": {"p": [[1], 2, 3]}}, "invalid_type"),
        ("tables/write", {"file": TABLE, "edits": {"3": "x"}}, "invalid_row"),
        ("tables/read", {"file": TABLE, "kind": "values"}, "missing_field"),
        ("tables/read", {"file": TABLE, "target": "color"}, "no_such_column"),
        ("projection", {"edges": [[0, 1]], "nodes": 2}, "no_points"),
        ("neighbors", {"edges": [[0, 1]], "nodes": 2, "index": 0, "candidates": [1]}, "no_points"),
        ("neighbors", {"points": [0, 1], "index": 2, "candidates": [1]}, "invalid_row"),
        ("neighbors", {"points": [0, 1], "index": 0, "candidates": [1, 2]}, "invalid_row"),
        ("projection", {"points": [0, 1], "period": 2}, "no_effect"),
    ],
)
def test_invalid_request_is_rejected_with_code(http, path, fields, code):
    response = http.post(f"/v1/{path}", json=fields)
    assert (response.status_code, response.json()["error"]["code"]) == (422, code)


@pytest.mark.parametrize("path", ["/", "/static/main.js"])
def test_static_files_are_revalidated(http, path):
    assert http.get(path).raise_for_status().headers["cache-control"] == "no-cache"
