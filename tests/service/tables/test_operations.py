"""The /v1/tables/* operations."""

import io

import numpy as np
import pandas as pd
import pytest

from fraclap.samples import moons

FILE = "x;size;kind\n0,5;3;a\n1,5;;\n2,5;9;b\n"


def post_table(http, operation, **fields):
    return http.post(f"/v1/tables/{operation}", json=fields).json()


def test_every_operation_accepts_ignore(http):
    assert post_table(http, "read", file=FILE, target="kind")["points"][1] == [1.5, 6]
    fields = {"file": FILE, "ignore": ["size"]}
    assert post_table(http, "read", **fields, target="kind")["points"] == [[0.5], [1.5], [2.5]]
    columns = post_table(http, "columns", **fields)["columns"]
    assert [column["is_feature"] for column in columns] == [True, False, False]
    text = post_table(http, "write", **fields, added={"p": [0.25, None, 1]})["text"]
    assert text == "x;size;kind;p\n0,5;3;a;0,25\n1,5;;;\n2,5;9;b;1\n"


def test_added_numbers_use_inferred_decimal_mark(http):
    text = post_table(http, "write", file="x\ty\n0,5\t1\n", added={"p": [0.25]})["text"]
    assert text == "x\ty\tp\n0,5\t1\t0,25\n"


@pytest.mark.parametrize(
    ("name", "shape", "target", "labeled_count"),
    [
        ("moons", (1500, 3), "label", 4),
        ("seeds", (4000, 10), "species", 30),
        ("spirals", (70_000, 3), "label", 20),
        ("readings", (160, 2), "temperature", 141),
    ],
)
def test_samples_have_documented_shapes(http, name, shape, target, labeled_count):
    frame = pd.read_csv(io.StringIO(post_table(http, "sample", name=name)["text"]))
    assert (frame.shape, frame.columns[-1], frame[target].count()) == (shape, target, labeled_count)


def test_moons_sample_comes_from_python_generator(http):
    frame = pd.read_csv(io.StringIO(post_table(http, "sample", name="moons")["text"]))
    np.testing.assert_allclose(frame[["x", "y"]], moons(1500, noise=0.1).points)
