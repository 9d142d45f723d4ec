"""Every common dialect of a table reads as the same points, and invalid files raise the cause."""

import io
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.parquet import write_table

from api_schemas.tables import TableOptions
from service.tables import (
    TableError,
    csv_reader,
    find_label_warnings,
    open_sheet,
    parse_number,
    read_labels,
    read_table,
    read_values,
)

POINTS = np.array(
    [[5.1, -3.5], [4.9, 3.25], [1234.5, 0.5], [6.0, 2.0], [5.5, -0.75], [7.25, 1.0], [6.5, 8.0]]
)
LABELS = ["NA", None, "007", None, "été", None, None]
ROWS = [["length", "width", "kind"]] + [
    [str(x), str(y), label or ""] for (x, y), label in zip(POINTS, LABELS, strict=True)
]


def join_rows(rows=ROWS, delimiter=",", transform=str):
    return "".join(delimiter.join(map(transform, row)) + "\n" for row in rows)


def insert_first_column(name, cells):
    return join_rows([[str(first), *row] for first, row in zip([name, *cells], ROWS, strict=True)])


def read_content(content, target="kind", **options):
    data = content.encode() if isinstance(content, str) else content
    return read_table(data, TableOptions(**options), [target] if target else [])


CLEAN = join_rows()
SEMICOLONS = join_rows(delimiter=";").replace(".", ",")
DIALECTS = {
    "clean": CLEAN,
    "tabs": join_rows(delimiter="\t"),
    "semicolons and points": join_rows(delimiter=";"),
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": join_rows(transform=lambda cell: '"' + cell.replace(".", ",") + '"'),
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "accounting": CLEAN.replace("-3.5", "($3.50)").replace("-0.75", "−75%"),
    "full-width digits": CLEAN.replace("-3.5", "－３．５"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "single spaces": join_rows(delimiter=" "),
    "aligned spaces": join_rows(delimiter="", transform=lambda cell: f"{cell:>9}"),
    "spaces and decimal commas": join_rows(delimiter=" ").replace(".", ","),
    "spaces and quotes": insert_first_column("note", ['"a b"', *"cdefg", '""']).replace(",", " "),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Survey of kind, spring\n\n" + CLEAN,
    "padded title": "Survey,,\nkind,,\n,,\n" + CLEAN,
    "title with a number": "Year,2024\n" + insert_first_column("name", "abcdefg"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "spaces": join_rows(transform=lambda cell: f" {cell} "),
    "spaces before quotes": join_rows(delimiter=", ", transform=lambda cell: f'"{cell}"'),
    "header case": CLEAN.replace("kind", "KIND"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "empty labels left off": CLEAN.replace(",\n", "\n"),
    "pandas index": insert_first_column("", [0, 1, 4, 5, 9, 11, 12]),
    "row number": insert_first_column("position", range(1, 8)),
    "id": insert_first_column("customerId", [907, 12, 455, 12, 3, "", 88]),
    "padded code": insert_first_column("code", ["009", "120", "033", "950", "041", "333", "512"]),
    "text": insert_first_column("note", ['"a, ""b""\nc"', "x;y", "", "3 mice", "z", "z", "12"]),
    "numbers as names": CLEAN.replace("length,width", "400,450"),
    "earlier output": join_rows(
        [[*ROWS[0], "prediction", "confidence"]] + [[*row, "7", "0.5"] for row in ROWS[1:]]
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_common_dialects_read_as_clean_table(dialect):
    table = read_content(DIALECTS[dialect])
    np.testing.assert_array_equal(table.points, POINTS)
    assert read_labels(table.sheet, "kind") == LABELS


@pytest.mark.parametrize(
    "dialect", sorted(DIALECTS.keys() - {"numbers as names", "title with a number"})
)
def test_header_is_detected_without_expected_names(dialect):
    np.testing.assert_array_equal(
        read_content(DIALECTS[dialect].replace("007", "0x7"), None).points, POINTS
    )


@pytest.mark.parametrize(
    ("content", "code", "detail"),
    [
        (CLEAN.replace("5.1", "secret"), "invalid_cell", 'Row 2, column "length" is not a number'),
        ("Title\n\n" + CLEAN.replace("3.25", "x"), "invalid_cell", 'Row 5, column "width"'),
        (CLEAN.replace("3.25", "1e999"), "invalid_cell", 'Row 3, column "width" is not a finite'),
        (CLEAN.replace("3.25", "1_0"), "invalid_cell", 'Row 3, column "width" is not a number'),
        (SEMICOLONS.replace("3,25", "3.25"), "invalid_cell", 'Row 3, column "width" does not use'),
        (CLEAN.replace("3.25,", "3,25,x"), "ragged_row", "Row 3 has 4 cells, but the header has 3"),
        (CLEAN.replace("NA", '"NA'), "unclosed_quote", "Row 2 "),
        (CLEAN.replace("NA", '"NA').replace("007", '"007"'), "unclosed_quote", "Row 2 "),
        (CLEAN + "1269.75,10.5,\n", "totals_row", "Row 9 "),
        (CLEAN + CLEAN, "invalid_cell", 'Row 9, column "length" is not a number'),
        (CLEAN.replace("width", "Kind").replace("kind", "KIND"), "ambiguous_column", "2 and 3"),
        (CLEAN.replace("kind", "kinds"), "no_such_column", 'Did you mean "kinds"'),
        ("x,kind\n5.1 cm,a\n4 cm,\n", "invalid_cell", 'Row 2, column "x" is not a number'),
        ("x,y,kind\n5.1-,1,a\n4-,3,\n", "invalid_cell", 'Row 2, column "x" is not a number'),
        ("x;kind\n1,234;a\n5,678;\n", "ambiguous_number", "`decimal`"),
        ("name,kind\nx,a\ny,\n", "no_features", '"name" (2 distinct values in 2 rows)'),
        ("x,kind" + ",c" * 500 + "\n" + "1,a\n" * 500, "ragged_row", "Row 2 has 2 cells"),
        ("x,kind\n", "empty_table", "no rows"),
        ("\n\n", "empty_table", "empty"),
        (CLEAN.encode("utf-16-le").replace(b"\xe9", b"e"), "not_text", "CSV UTF-8"),
        (b"x,kind\n1,\x81\n", "not_text", "CSV UTF-8"),
        (b"\xd0\xcf\x11\xe0 old", "unreadable_file", ".xls workbook"),
        (b"PK\x03\x04 truncated", "unreadable_file", "ZIP archive"),
        ('{"x": 1, "kind": "a"}\n\n{"x": 2,\n', "unreadable_file", "Line 3 "),
        ('[{"x": 1, "kind": "a"}]', "unreadable_file", "no enclosing list"),
        ("kind x y\na 1.5 2\n  2.5   3\nb 1 4\n", "ragged_row", "Row 3 has 2 cells"),
        (b"PAR1\x15 truncated", "unreadable_file", "Parquet"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_file_raises_with_code_and_location(content, code, detail):
    with pytest.raises(TableError) as raised:
        read_content(content)
    assert raised.value.detail.code == code
    assert detail in raised.value.detail.message
    assert "secret" not in raised.value.detail.message


def test_cell_error_carries_sheet_indices():
    with pytest.raises(TableError) as raised:
        read_content("Title\n\n" + CLEAN.replace("3.25", "x"))
    assert (raised.value.detail.row, raised.value.detail.column) == (1, 1)


def test_reading_numbers_leaves_decimal_mark_of_sheet_unchanged():
    sheet = open_sheet(b"x\ty\n1,5\t2\n3\t4,5\n", TableOptions())
    assert read_values(sheet, ["x", "y"]).tolist() == [[1.5, 2], [3, 4.5]]
    assert (sheet.decimal, sheet.with_inferred_decimal([0]).decimal) == (".", ",")


def test_features_determine_decimal_mark_before_ignored_columns():
    table = read_content("version;x;kind\n1.2;0,5;a\n1.3;2,5;\n", ignore=["version"])
    assert table.points.tolist() == [[0.5], [2.5]]


def test_csv_field_size_limit_changes_only_for_longer_cell():
    program = """
import csv
default = csv.field_size_limit()
from api_schemas.tables import TableOptions
from service.tables import read_table
read_table(b'x,note\\n1.5,"a"\\n', TableOptions())
assert csv.field_size_limit() == default
note = "a\\n" * default
table = read_table(f'x,note\\n1.5,"{note}"\\n2.5,b\\n'.encode(), TableOptions(header=True))
assert table.sheet.get_column(1) == [note, "b"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("mark", "expected"), [(",", [1.234, 5.678]), (".", [1234, 5678])])
def test_decimal_option_resolves_ambiguous_numbers(mark, expected):
    assert read_content("x;kind\n1,234;a\n5,678;\n", decimal=mark).points[:, 0].tolist() == expected


def test_decimal_mark_and_invalid_cell_are_found_in_later_blocks(monkeypatch):
    monkeypatch.setattr(csv_reader, "_BLOCK_CELLS", 100)
    start = "x\tkind\n" + "3\ta\n" * 997
    assert read_content(start + "2,5\t\n3\t\n").points[-2, 0] == 2.5
    with pytest.raises(TableError, match="Row 999"):
        read_content(start + "two\t\n3\t\n")


def test_headerless_table_keeps_first_row():
    table = read_content(join_rows(ROWS[1:]), "3")
    np.testing.assert_array_equal(table.points, POINTS)
    assert read_labels(table.sheet, "3") == LABELS
    assert table.warnings[0].code == "no_header"


@pytest.mark.parametrize("header", ["0,1,2", "400,410,420"])
def test_arithmetic_progression_is_read_as_header(header):
    assert read_content(f"{header}\n1.5,2,7\n3,1,2.5\n", None).points.tolist() == [
        [1.5, 2, 7],
        [3, 1, 2.5],
    ]


def test_class_may_equal_its_column_name():
    assert read_labels(read_content(",x,spam\n0,1.5,spam\n1,2.5,ham\n", "spam").sheet, "spam") == [
        "spam",
        "ham",
    ]


def test_warning_lists_used_and_excluded_columns():
    table = read_content(insert_first_column("id", range(7)).replace("\n", ",note\n"))
    assert table.feature_names == ["length", "width"]
    assert table.warnings[-1].message.endswith(
        '"length", "width". Not used: "id" (an id); "kind" (to be predicted); "note" (constant).'
    )


def test_columns_and_ignore_select_features():
    content = insert_first_column("id", range(7))
    assert read_content(content, columns=["ID,width", "kind"]).feature_names == ["id", "width"]
    assert read_content(content, ignore=["Length"]).feature_names == ["width"]


def test_consecutive_integers_are_excluded_unless_only_feature_or_axis():
    years = "".join(f"{1990 + index},0.5,\n" for index in range(30))
    assert read_content("Year,rain,kind\n" + years).feature_names == ["Year", "rain"]
    assert read_content("dose,kind\n" + years.replace("0.5,", "")).feature_names == ["dose"]
    shuffled = np.random.default_rng(0).permutation(30)
    assert read_content(
        "k,x,kind\n" + "".join(f"{index},0.5,\n" for index in shuffled)
    ).feature_names == ["x"]


def test_integer_and_its_float_form_are_one_class():
    table = read_content("x,kind\n0.5,1.0\n1.5,1\n2.5,-1.0\n3.5,2.10\n")
    assert read_labels(table.sheet, "kind", unlabeled="-1") == ["1", "1", None, "2.10"]


@pytest.mark.parametrize(
    ("other", "codes"),
    [
        *((variant, ["similar_classes"]) for variant in ("Cat", "cat.", "ｃａｔ")),
        ("?", ["marker_as_class"]),
        ("cats", []),
    ],
)
def test_suspicious_classes_produce_warnings(other, codes):
    assert [warning.code for warning in find_label_warnings(["cat", None, other])] == codes


def test_values_allow_missing_cells_but_not_text():
    table = read_content("x,kind\n0.5,1.5\n1.5,\n2.5,NA\n")
    np.testing.assert_array_equal(read_values(table.sheet, ["kind"])[:, 0], [1.5, np.nan, np.nan])
    with pytest.raises(TableError, match='Row 2, column "kind" is not a number'):
        read_values(read_content(CLEAN.replace("NA", "high")).sheet, ["kind"])


def make_parquet(**columns):
    write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_parquet_reads_scalar_and_list_columns():
    table = read_content(
        make_parquet(id=range(7), both=POINTS.tolist(), first=POINTS[:, 0], kind=LABELS)
    )
    np.testing.assert_array_equal(table.points, POINTS[:, [0, 1, 0]])
    assert read_labels(table.sheet, "kind") == LABELS
    incomplete = read_content(make_parquet(x=[[1.5, 2], [3, 4]], y=[0.5, None]), None)
    np.testing.assert_array_equal(incomplete.points, [[1.5, 2, 0.5], [3, 4, np.nan]])
    with pytest.raises(TableError, match='Row 1, column "x" is not a list of 2'):
        read_content(make_parquet(x=[[1.5, 2], [3]]), None)


def test_npy_keeps_dtype_and_rejects_pickles():
    np.save(file := io.BytesIO(), POINTS.astype(np.float32))
    np.testing.assert_array_equal(
        read_content(file.getvalue(), None).points, POINTS.astype("f"), strict=True
    )
    np.save(file := io.BytesIO(), np.array([{}]))
    with pytest.raises(TableError) as raised:
        read_content(file.getvalue(), None)
    assert raised.value.detail.code == "unreadable_file"


@given(
    st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,.2f}", "{:E}"])
)
def test_parse_number_matches_float(number, template):
    text = template.format(number)
    expected = float(text.replace(",", ""))
    assert parse_number(text, ".") == expected
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == expected


@given(st.text('01.,;\t"\n\r -ax', max_size=40))
def test_arbitrary_text_yields_finite_table_or_table_error(content):
    try:
        table = read_content(content, None)
    except TableError:
        return
    assert not np.isinf(table.points).any()
    assert {len(column.values) for column in table.columns} == {table.sheet.row_count}
    assert {len(table.sheet.get_row(row)) for row in range(table.sheet.row_count)} == {
        len(table.sheet.names)
    }
