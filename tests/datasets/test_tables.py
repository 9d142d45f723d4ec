"""Uploaded tables and named columns."""

import numpy as np
import pytest

from tests.support.dataset_requests import HttpDataset
from tests.support.http_requests import parse_error


def make_rows(count, start=0):
    """Rows whose class is given by `color`. Some lack `size`."""
    sizes = np.random.default_rng(start).normal(size=count).round(2)
    return [
        {
            "key": f"{start + index:03}",
            "size": "NA" if index % 7 == 6 else str(size),
            "color": ("red", "blue")[index % 2],
            "species": ("cat", "dog")[index % 2] if start + index < 16 else "",
        }
        for index, size in enumerate(sizes)
    ]


def format_rows(rows, names=("key", "size", "color", "species")):
    return "".join(f"{','.join(map(row.get, names))}\n" for row in [{n: n for n in names}, *rows])


@pytest.fixture
def table_dataset(server, name):
    dataset = HttpDataset(server, name).create()
    response = dataset.upload(format_rows(make_rows(60)), id_column="key", label_column="species")
    assert "missing_cells" in [warning["code"] for warning in response.json()["warnings"]]
    return dataset


def test_upload_keeps_cells_and_predicts_as_the_stateless_operation(table_dataset, http):
    rows, page = make_rows(60), table_dataset.get("/rows")
    assert (page["ids"], page["metadata"]) == ([row["key"] for row in rows], rows)
    sizes = [None if row["size"] == "NA" else float(row["size"]) for row in rows]
    inline = {
        "points": {"columns": {"size": sizes, "color": [row["color"] for row in rows]}},
        "labels": [row["species"] or None for row in rows],
    }
    expected, actual = (
        http.post("/v1/propagate", json=inline).json(),
        table_dataset.post("/propagate"),
    )
    assert actual["predictions"] == expected["predictions"]
    assert actual["confidence"] == pytest.approx(expected["confidence"])


def test_appended_rows_and_queries_are_paired_by_name(table_dataset):
    table_dataset.upload(format_rows(make_rows(10, 60), ("color", "size", "key")), id_column="key")
    columns = {"color": ["blue", "red"], "other": [1, 2], "size": [0.1, None]}
    table_dataset.post("/rows", ids=["x", "y"], points={"columns": columns})
    assert table_dataset.post("/propagate")["predictions"][60:] == ["cat", "dog"] * 5 + [
        "dog",
        "cat",
    ]
    result = table_dataset.post("/predict", queries={"columns": columns})
    assert (result["predictions"], result["warnings"][0]["code"]) == (
        ["dog", "cat"],
        "missing_cells",
    )


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("key,size\nx,1\n", "no_such_column", '"color"'),
        ("key,size,color\nx,1,red\nx,2,red\n", "duplicate_id", '"x"'),
        ("key,size,color\nx,1,red\n,2,red\n", "invalid_id", "Row 3"),
        ("key,size,color\nx,1,red\ny,2,red\nz,big,red\n", "invalid_cell", "Row 4"),
    ],
)
def test_invalid_table_changes_nothing(table_dataset, text, code, expected):
    state, response = table_dataset.read_state(), table_dataset.upload(text, id_column="key")
    assert parse_error(response) == (422, code)
    assert expected in response.json()["error"]["message"]
    assert table_dataset.read_state() == state


def test_generated_ids_never_replace_the_rows_of_another_file(server, name):
    dataset, first, second = HttpDataset(server, name).create(), "x,y\n1,5\n2,9\n", "x,y\n7,1\n"
    counts = [dataset.upload(text).json()["row_count"] for text in (first, second, second, first)]
    assert counts == [2, 3, 3, 3]
    assert dataset.upload(first + "4,4\n").json()["row_count"] == 4
    ids = dataset.get("/rows")["ids"]
    assert (ids[:2], ids[2][8:], ids[3]) == (["2", "3"], "-2", "4")


def test_uploaded_labels_take_the_type_of_the_dataset(disk_dataset):
    disk_dataset.set_labels({"a0": 1})
    response = disk_dataset.upload(
        "x,y,class\n1,1,2\n5,3,\n", label_column="class", author="import"
    )
    assert response.json()["classes"] == [1, 2]
    assert disk_dataset.get("/labels/history")["changes"][-1]["author"] == "import"
