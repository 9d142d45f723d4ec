"""Workbooks, JSON Lines and other encodings, as uploads and in the table operations."""

import io

import pandas as pd
import pytest

FRAME = pd.DataFrame({"x": [0.5, 0.7, 9.1], "y": [0.1, 4.4, 2.2], "kind": ["thé", None, "café"]})


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("clean.csv", index=False)
    FRAME.to_csv("windows.csv", index=False, encoding="cp1252")
    FRAME.to_json("lines.jsonl", orient="records", lines=True)
    FRAME.to_excel("book.xlsx", sheet_name="2026", index=False)


def test_uploads_have_graph_id_of_clean_file(client):
    expected = client.upload_graph("clean.csv", label_column="kind").id
    for path, sheet in [("windows.csv", None), ("lines.jsonl", None), ("book.xlsx", "2026")]:
        assert client.upload_graph(path, label_column="kind", sheet=sheet).id == expected
        assert client.read_table(path, target="kind", sheet=sheet).labels == ["thé", None, "café"]


def test_table_is_written_in_its_own_format(client):
    options = {"target": "kind", "edits": {"1": "thé"}, "added": {"p": [1, 2, 3]}}
    expected = FRAME.fillna("thé").assign(p=[1, 2, 3])
    workbook, windows, lines, clean = (
        client.write_table(path, **options)
        for path in ("book.xlsx", "windows.csv", "lines.jsonl", "clean.csv")
    )
    pd.testing.assert_frame_equal(
        pd.read_excel(io.BytesIO(workbook.file), "2026", engine="openpyxl"), expected
    )
    pd.testing.assert_frame_equal(pd.read_json(io.StringIO(lines.text), lines=True), expected)
    assert (windows.file, clean.file) == (clean.text.encode("cp1252"), None)
