"""The writer keeps the original cells and escapes spreadsheet formulas."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.parquet import ParquetFile

from api_schemas.tables import TableOptions
from service.tables import encode_parquet, format_csv, read_labels, read_table


def read_sheet(content):
    return read_table(content.encode(), TableOptions(), ["kind"]).sheet


def write_csv(content, added, **options):
    return "".join(format_csv(read_sheet(content), added, **options))


def test_dialect_is_kept_and_missing_values_are_empty():
    content = "\ufeffx;kind\r\n1,50;007\r\n-2,5;\r\n"
    added = {"prediction": ["007", None], "confidence": np.array([0.5, np.nan])}
    assert write_csv(content, added) == (
        "\ufeffx;kind;prediction;confidence\r\n1,50;007;007;0,5\r\n-2,5;;;\r\n"
    )


def test_name_collision_adds_suffix():
    text = write_csv("x,kind,Confidence\n1.5,a,high\n", {"prediction": ["a"], "confidence": [1.0]})
    assert text == "x,kind,Confidence,prediction_2,confidence_2\n1.5,a,high,a,1.0\n"


def test_rows_and_delimiter_can_be_overridden():
    text = write_csv("x\tkind\n1.5\ta,b\n2.5\t\n", {"row": [3, 2]}, rows=[1, 0], delimiter=",")
    assert text == 'x,kind,row\n2.5,,3\n1.5,"a,b",2\n'


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "-"])
def test_formula_is_escaped_and_reads_back_as_same_class(formula):
    text = write_csv(f"x,kind,=name\n-1.5,{formula},\n", {"prediction": [formula]})
    assert text == f"x,kind,'=name,prediction\n-1.5,'{formula},,'{formula}\n"
    assert read_labels(read_sheet(text), "kind") == [formula.strip()]


@given(
    st.lists(st.text("=+-@'\",;\n\t a1.", max_size=6), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_arbitrary_cell_is_written_unchanged_or_escaped(cells, delimiter):
    source = io.StringIO()
    csv.writer(source, delimiter=delimiter).writerows(
        [["x", "y", "kind"], *([0.5, -1.25, cell] for cell in cells)]
    )
    text = write_csv(source.getvalue(), {"prediction": cells})
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))[1:]
    for cell, (x, y, *copies) in zip(cells, rows, strict=True):
        assert (x, y) == ("0.5", "-1.25")
        for copy in copies:
            assert copy in (cell, f"'{cell}")
            if copy.strip().startswith(tuple("=+-@")):
                assert np.isfinite(float(copy.replace(",", ".")))


def test_parquet_keeps_nulls_numbers_and_digit_strings():
    sheet = read_sheet("x,n,code,kind\n1.5,3,007,=a\n2.5,3,120,\n")
    file = encode_parquet(sheet, {"prediction": ["=a", None], "confidence": np.array([1, np.nan])})
    assert ParquetFile(io.BytesIO(file)).read().to_pydict() == {
        "x": [1.5, 2.5],
        "n": [3, 3],
        "code": ["007", "120"],
        "kind": ["=a", None],
        "prediction": ["=a", None],
        "confidence": [1, None],
    }
