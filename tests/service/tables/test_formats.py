"""Workbooks, encodings, JSON Lines, Parquet metadata, and the parser of large CSV files."""

import datetime
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from api_schemas.tables import TableOptions
from service import tables
from service.errors import RequestTooLargeError
from service.tables import TableError, open_sheet, read_labels, read_table
from service.tables.arrow_csv_reader import ArrowCsvSheet
from service.tables.csv_index import IrregularCsvError
from service.tables.csv_reader import CsvSheet

ROWS = [["x", "y", "kind"], [0.5, 2, "été"], [1.5, -3, None], [2.25, 7, "007"]]
POINTS = [[0.5, 2], [1.5, -3], [2.25, 7]]
TEXT = "x,y,kind\r\n0.5,2,été\r\n1.5,-3,\r\n2.25,7,007\r\n"
RESULT = {"prediction": ["été", "été", "007"], "confidence": np.array([1, 0.5, np.nan])}


def make_workbook(**sheets):
    """Write the rows of each sheet with a library that the product does not use."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def read_file(data, **options):
    return read_table(data, TableOptions(**options), ["kind"])


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(TEXT.encode("cp1252"), id="Windows-1252"),
        pytest.param(TEXT.replace(",", "\t").encode("utf-16"), id="UTF-16"),
        pytest.param(f"\ufeff{TEXT}".encode("utf-16-be"), id="big-endian UTF-16"),
        pytest.param(make_workbook(data=ROWS), id="workbook"),
        pytest.param(make_workbook(empty=[], notes=[["a"], ["b"]], data=ROWS), id="third sheet"),
        pytest.param(
            make_workbook(a=[[], [None, "Title"], *([None, *x] for x in ROWS)]), id="offset"
        ),
        pytest.param(make_workbook(a=[*ROWS[:2], ["1,5", "-3"], ROWS[3]]), id="numbers as text"),
        pytest.param(
            '{"x": 0.5, "y": 2, "kind": "été"}\n\n{"y": -3, "x": 1.5}\n'
            '{"x": 2.25, "y": 7, "kind": "007"}'.encode(),
            id="JSON Lines",
        ),
    ],
)
def test_format_reads_as_clean_table(data):
    table = read_file(data)
    assert table.points.tolist() == POINTS
    assert read_labels(table.sheet, "kind") == ["été", None, "007"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_valid_utf8_is_never_read_as_another_encoding(text):
    assert tables.encoding.convert_to_utf8(text.encode()) == (text.encode(), "utf_8")


@pytest.mark.parametrize(
    ("mark", "codec"), [("", "cp1252"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_text_is_written_in_its_own_encoding(mark, codec):
    sheet = read_file((mark + TEXT).encode(codec)).sheet
    data = tables.encode_text("".join(tables.format_csv(sheet, {"p": ["€", "a", "b"]})), sheet)
    assert data.startswith(f"{mark}x,y,kind,p\r\n0.5,2,été,€\r\n".encode(codec))


def test_character_outside_windows_1252_is_written_as_utf8():
    sheet = read_file(TEXT.encode("cp1252")).sheet
    assert tables.encode_text("é猫", sheet) == "é猫".encode("utf-8-sig")


def test_column_of_sentences_is_not_split_at_spaces():
    for text in (
        "message\norder 12\norder 15\n",
        "my text\nwhere is it\nlost my card\nsend 2 more\n",
    ):
        assert len(open_sheet(text.encode(), TableOptions()).names) == 1


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# x y\n0.5 2\n1.5 3\n", ["x", "y"]),
        ("# x y\n1 0.5 2\n2 1.5 3\n", ["#", "x", "y"]),
        ('"x" "y"\n"1" 0.5 2\n"2" 1.5 3\n', ["", "x", "y"]),
        (" x y\n0 0.5 2\n1 1.5 3\n", ["", "x", "y"]),
        ("date y\n" + "2026-01-01 2.5\n" * 5 + "2026-01-02 \n", ["date", "y"]),
    ],
)
def test_space_separated_headers_of_numpy_r_and_pandas(text, names):
    assert open_sheet(text.encode(), TableOptions()).names == names


def test_space_separated_output_quotes_empty_cells():
    sheet = read_file(TEXT.replace(",", "  ").encode()).sheet
    assert list(tables.format_csv(sheet, {"p": ["a b", "c", None]}))[1:] == [
        '0.5 2 été "a b"\r\n',
        '1.5 -3 "" c\r\n',
        '2.25 7 007 ""\r\n',
    ]


def test_worksheet_is_selected_by_name_or_number():
    data = make_workbook(first=[ROWS[0], [9.5, 9, "a"], [8.5, 1, "b"]], Spring_2026=ROWS)
    assert read_file(data).warnings[0].code == "sheet_selected"
    for name in ("spring 2026", "2"):
        assert read_file(data, sheet=name).points.tolist() == POINTS
    with pytest.raises(TableError, match=r'no sheet "3"\. Its sheets are "first", "Spring_2026"'):
        read_file(data, sheet="3")


def test_error_cell_of_workbook_is_located():
    with pytest.raises(TableError, match='Row 4, column "x" is not a number'):
        read_file(make_workbook(a=[[], *ROWS[:2], ["#DIV/0!", 1], ROWS[3]]))


def test_totals_row_of_workbook_is_refused():
    rows = [[index + 0.5, 2] for index in range(6)]
    with pytest.raises(TableError, match="Row 8 is the total"):
        read_file(make_workbook(a=[ROWS[0], *rows, [18, 12]]))


def test_integer_and_merged_labels_of_workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["x", "kind"])
        worksheet.write_column(1, 0, [0.5, 1.5, 3.5])
        worksheet.merge_range(1, 1, 2, 1, 4.0)
    assert read_labels(read_file(file.getvalue()).sheet, "kind") == ["4", "4", None]


def test_workbook_is_written_with_its_positions_and_types():
    day = datetime.datetime(2026, 3, 4, 5, 6)
    rows = [["Title"], [], [*ROWS[0], "day"], [*ROWS[1], day], [], ROWS[2], ROWS[3]]
    sheet = open_sheet(make_workbook(survey=rows), TableOptions(), ["kind"])
    texts = ["=1+1", "https://example.org", "<r><t>a</t></r>"]
    data = tables.encode_xlsx(sheet, RESULT | {"note": texts}, edits={(1, 2): "12"})
    worksheet = openpyxl.load_workbook(io.BytesIO(data))["survey"]
    assert list(worksheet.values) == [
        ("Title", *[None] * 6),
        (None,) * 7,
        ("x", "y", "kind", "day", "prediction", "confidence", "note"),
        (0.5, 2, "été", day, "été", 1, texts[0]),
        (None,) * 7,
        (1.5, -3, "12", None, "été", 0.5, texts[1]),
        (2.25, 7, "007", None, "007", None, texts[2]),
    ]
    assert (worksheet["G4"].data_type, worksheet["G6"].hyperlink) == ("s", None)


def test_text_too_long_for_a_cell_is_not_truncated():
    with pytest.raises(TableError, match="Row 3 has a text longer"):
        tables.encode_xlsx(read_file(TEXT.encode()).sheet, {"note": ["", "a" * 40_000, ""]})


@pytest.mark.parametrize("kind", ["unpacks to", "cells of a sheet span", "text cells expand"])
def test_workbook_past_size_limit_is_refused(monkeypatch, kind):
    monkeypatch.setenv("FRACLAP_MAX_TEXT_BYTES", "1MiB")
    with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_column(0, 0, ["a" * (30_000 if "text" in kind else 1)] * 50)
        worksheet.write(*((9000, 900) if "span" in kind else (0, 1)), 1)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * (2**20 if "unpacks" in kind else 1))
    with pytest.raises(RequestTooLargeError, match=kind):
        open_sheet(file.getvalue(), TableOptions())


def test_json_lines_keep_their_values():
    records = [
        {"x": 0.5, "id": 2**70, "tags": {"a": [1]}, "kind": "=a"},
        {"x": 2, "id": None, "tags": None, "kind": 3},
    ]
    sheet = open_sheet("\n".join(map(json.dumps, records)).encode(), TableOptions())
    lines = tables.format_json_lines(sheet, {"p": np.array([0.25, np.nan])})
    assert list(map(json.loads, lines)) == [records[0] | {"p": 0.25}, records[1] | {"p": None}]


def test_titles_and_blank_rows_keep_row_numbers():
    text = "=Survey, spring\n\nx,y,kind\n0.5,2,a\n\n1.5,3,\n"
    output = "".join(tables.format_csv(read_file(text.encode()).sheet, {"p": ["a", "b"]}))
    assert output == "'=Survey, spring\n\nx,y,kind,p\n0.5,2,a,a\n\n1.5,3,,b\n"


@pytest.mark.parametrize(
    ("earlier", "target", "expected"),
    [
        ("prediction,confidence,score_a,note", "kind", "note,prediction,confidence"),
        ("prediction,confidence,prediction_2,confidence_2", "kind", "prediction,confidence"),
        ("prediction,confidence,accepted,verified", "kind", "verified,prediction,confidence"),
        ("prediction,confidence,score", "kind", "score,prediction,confidence"),
        (
            "prediction,note,confidence",
            "kind",
            "prediction,note,confidence,prediction_2,confidence_2",
        ),
        ("prediction,confidence", "prediction", "prediction,prediction_2,confidence_2"),
    ],
)
def test_only_earlier_results_are_replaced(earlier, target, expected):
    text = f"x,kind,{earlier}\n" + f"0.5,a{',1' * (earlier.count(',') + 1)}\n" * 3
    header, *lines = tables.format_csv(open_sheet(text.encode(), TableOptions(), [target]), RESULT)
    assert header == f"x,kind,{expected}\n"
    assert {line.count(",") for line in lines} == {header.count(",")}


@pytest.mark.parametrize("index", [pd.Index([7, 7, 3], name="visit"), pd.RangeIndex(5, 11, 2)])
def test_parquet_keeps_pandas_index_which_is_not_a_feature(index):
    frame = pd.DataFrame(ROWS[1:], index, ROWS[0]).astype({"y": "Int64", "kind": "category"})
    frame.attrs["source"] = "survey"
    table = read_file(frame.to_parquet())
    assert table.feature_names == ["x", "y"]
    output = pd.read_parquet(io.BytesIO(tables.encode_parquet(table.sheet, RESULT)))
    pd.testing.assert_frame_equal(output[ROWS[0]], frame)
    assert output.attrs == frame.attrs


def test_parquet_keeps_metadata_and_nanoseconds():
    time = pa.field("time", pa.timestamp("ns", "UTC"), metadata={"clock": "atomic"})
    schema = pa.schema([("x", pa.float32()), time], {"owner": "lab"})
    source = pa.table([[0.5, 1, 2], [1, 2, 3]], schema=schema)
    parquet.write_table(source, file := io.BytesIO())
    sheet = open_sheet(file.getvalue(), TableOptions())
    assert sheet.get_row(0) == ["0.5", "1970-01-01 00:00:00.000000001Z"]
    output = parquet.read_table(io.BytesIO(tables.encode_parquet(sheet, RESULT)))
    assert output.select(["x", "time"]).equals(parquet.read_table(file), check_metadata=True)


def describe_sheet(sheet_class, data):
    """Return everything that a caller can observe, or the error."""
    try:
        sheet = sheet_class(data, TableOptions(), ["kind"], False)
        columns = [column for column, kind in enumerate(sheet.kinds) if kind == "numbers"]
        cells = [[cell.strip() for cell in sheet.get_column(i)] for i in range(len(sheet.names))]
        numbers = (
            sheet.with_inferred_decimal(columns).read_numbers(columns, allow_missing=True)
            if columns
            else np.empty(0)
        )
    except TableError as error:
        return error.code
    return (
        sheet.names,
        cells,
        str(numbers.tolist()),
        list(map(sheet.get_row_number, range(sheet.row_count))),
    )


NUMBER_CELLS = st.sampled_from(
    ["1", "-2.5", "1.234", "", "NA", "1e3", '"0,5"', '"1,234"', "inf", " 7"]
)
TEXT_CELLS = st.sampled_from(
    ["", "a", "007", "1.5", '"a\nb"', '"a ""b"", c"', '5" disk', '"open', "é"]
)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(NUMBER_CELLS, NUMBER_CELLS, TEXT_CELLS) | st.just(()), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "Title\n\n"]),
)
def test_arrow_reader_equals_line_reader(rows, delimiter, newline, prefix):
    data = (prefix + newline.join(map(delimiter.join, [ROWS[0], *rows]))).encode()
    try:
        actual = describe_sheet(ArrowCsvSheet, data)
    except IrregularCsvError:
        return
    assert actual == describe_sheet(CsvSheet, data)


def test_large_csv_uses_arrow_unless_irregular():
    points = np.random.default_rng(0).normal(size=(25_000, 2))
    text = "x,y,kind\n" + "".join(f'{x},{y},"a,\nb"\n' for x, y in points)
    for content, sheet_class in [
        (text, ArrowCsvSheet),
        (text.removesuffix(',"a,\nb"\n'), CsvSheet),
    ]:
        table = read_file(content.encode())
        assert type(table.sheet) is sheet_class
        np.testing.assert_array_equal(table.points, points)


@pytest.mark.parametrize(
    ("last_row", "message"),
    [("Total,,18,,", "Row 8 is the total"), ("Source: survey", "Row 8 has text in its first cell")],
)
def test_footer_is_not_read_as_row_with_missing_cells(last_row, message):
    rows = [f"a,2026-01-0{index + 1},{index + 0.5},{index % 2 + 0.1}," for index in range(6)]
    text = "\n".join(["id,day,x,y,kind", *rows, last_row])
    with pytest.raises(TableError, match=message):
        read_file(text.encode())
    assert read_file(text.replace(last_row, "b,,2.5,,").encode()).sheet.row_count == 7
