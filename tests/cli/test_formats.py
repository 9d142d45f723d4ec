"""File formats, repeated runs and extra columns, through the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fraclap.cli.edges import read_edges

FRAME = pd.DataFrame({"x": [0.5, 0.7, 0.9, 9.1, 9.3, 9.5], "y": [0.1, 0.4, 0.2] * 2})
FRAME["kind"] = ["thé", None, None, "café", None, None]
EXPECTED = ["thé"] * 3 + ["café"] * 3
FORMATS = {
    "xlsx": (
        lambda path: FRAME.to_excel(path, index=False),
        lambda path: pd.read_excel(path, engine="openpyxl"),
    ),
    "jsonl": (
        lambda path: FRAME.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True),
    ),
    "csv": (
        lambda path: FRAME.to_csv(path, index=False, encoding="cp1252"),
        lambda path: pd.read_csv(path, encoding="cp1252"),
    ),
    "txt": (
        lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
        lambda path: pd.read_csv(path, sep="\t", encoding="utf-16"),
    ),
    "dat": (
        lambda path: FRAME.to_csv(path, index=False, sep=" "),
        lambda path: pd.read_csv(path, sep=" "),
    ),
    "parquet": (FRAME.to_parquet, pd.read_parquet),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_second_run_keeps_format_and_replaces_results(fraclap, suffix):
    write_frame, read_frame = FORMATS[suffix]
    write_frame(f"0.{suffix}")
    for run in (0, 1):
        result = fraclap(f"propagate {run}.{suffix} --label-column kind -o {run + 1}.{suffix}")
        assert result.exit_code == 0, result.stderr
    output = read_frame(f"2.{suffix}")
    assert list(output) == ["x", "y", "kind", "prediction", "confidence"]
    pd.testing.assert_frame_equal(output[list(FRAME)], FRAME)
    assert output["prediction"].tolist() == EXPECTED
    for other in ("xlsx", "jsonl", "parquet"):
        fraclap(f"propagate 0.{suffix} --label-column kind -o other.{other}")
        pd.testing.assert_frame_equal(FORMATS[other][1](f"other.{other}"), output)


def test_sheet_flag_selects_worksheet_of_data_only(fraclap):
    with pd.ExcelWriter("book.xlsx") as writer:
        FRAME[::-1].to_excel(writer, sheet_name="2025", index=False)
        FRAME.to_excel(writer, sheet_name="2026", index=False)
    FRAME.to_csv("queries.csv", index=False)
    command = "propagate book.xlsx --label-column kind --sheet 2026"
    assert fraclap(command).get_column("prediction") == EXPECTED
    assert fraclap(f"{command} --queries queries.csv").get_column("prediction") == EXPECTED


@pytest.mark.parametrize("header", ["", "source,target,weight\n"])
def test_edges_link_rows_that_features_do_not(fraclap, header):
    x = np.random.default_rng(0).normal(size=40)
    pd.DataFrame({"x": x, "kind": ["a", *[None] * 38, "b"]}).to_csv("nodes.csv", index=False)
    cliques = [(i, j) for j in range(40) for i in range(j // 20 * 20, j)]
    Path("edges.csv").write_text(header + "".join(f"{i},{j},2\n" for i, j in cliques))
    command = "propagate nodes.csv --label-column kind --edges edges.csv"
    assert np.mean(fraclap(command).get_column("prediction") == np.repeat(["a", "b"], 20)) >= 0.9
    Path("edges.csv").write_text(header + "0,40,2\n1,2,1\n")
    assert f"edges.csv, row {1 + bool(header)}" in fraclap(command).stderr


@pytest.mark.parametrize(
    "text", ["# From To\n0 1 2\n1 2 5\n2 0 1\n", ",i,j,w\n0,0,1,2\n1,1,2,5\n2,2,0,1\n"]
)
def test_edge_table_skips_comments_and_saved_index(tmp_path, text):
    (path := tmp_path / "edges.txt").write_text(text)
    assert read_edges(path)[1].tolist() == [[0, 1, 2], [1, 2, 5], [2, 0, 1]]


def test_top_classes_and_novelty_are_columns(fraclap):
    Path("queries.csv").write_text("x,y\n0.01,1.0\n-1.2,-0.6\n")
    result = fraclap("propagate moons.csv --label-column moon --top-k 2 --queries queries.csv")
    assert result.get_column("top_class_1") == result.get_column("prediction")
    assert result.get_column("top_probability_1") == result.get_column("confidence")
    assert result.get_column("top_class_2")[0] not in ("", result.get_column("prediction")[0])
    near, far = map(float, result.get_column("novelty"))
    assert near < far == 1


def test_exclude_takes_numbers_of_row_column(fraclap):
    command = "suggest moons.csv --label-column moon --count 2"
    rows = fraclap(command).get_column("row")
    assert rows[0] not in fraclap(f"{command} --exclude {rows[0]}").get_column("row")
    assert not set(rows) & set(fraclap(f"{command} --exclude {','.join(rows)}").get_column("row"))
    assert fraclap(f"{command} --exclude 1").exit_code == 2
