"""Writes a sheet with added columns in the formats that have typed cells.

The arguments are those of `format_csv`. None and NaN become null, or an empty cell.
"""

import datetime
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import xlsxwriter
lazy from pyarrow.parquet import write_table

from service.tables.npy_reader import NpySheet
from service.tables.output_columns import plan_columns
from service.tables.parquet_reader import ParquetSheet, to_python_values
from service.tables.sheet import Sheet, TableError, format_cell
from service.tables.typed_sheet import TypedSheet
from service.tables.writer import Columns, Edits
from service.tables.xlsx_reader import MAX_EXACT_INTEGER, XlsxSheet

_DIGIT_STRING = re.compile(r"(?<![\d.])(0\d|\d{16})")  # would lose digits as a float
_MAX_XLSX_ROWS, _MAX_XLSX_COLUMNS, _MAX_XLSX_TEXT = 1_048_576, 16_384, 32_767
_MIN_XLSX_YEAR = 1900
_TIME_FORMATS = frozendict(
    {
        datetime.datetime: "yyyy-mm-dd hh:mm:ss",
        datetime.date: "yyyy-mm-dd",
        datetime.time: "hh:mm:ss",
        datetime.timedelta: "[h]:mm:ss",
    }
)
_TIME_COLUMN_WIDTH = 19  # Excel shows ### in a column that is too narrow for a date


def encode_parquet(sheet: Sheet, added: Columns, rows: Sequence[int] | None = None) -> bytes:
    """A Parquet source keeps its types, and the metadata of its schema and its fields."""
    kept, names = plan_columns(sheet, list(added))
    if isinstance(sheet, ParquetSheet):
        table = sheet.select_columns(kept, is_every_row=rows is None)
    else:
        table = pa.Table.from_arrays(_to_arrow_columns(sheet), sheet.names).select(kept)
    if rows is not None and kept:
        table = table.take(pa.array(rows, pa.int64()))
    arrays = [pa.array(values, from_pandas=True) for values in added.values()]
    fields = [pa.field(name, array.type) for name, array in zip(names, arrays, strict=True)]
    schema = pa.schema([*table.schema, *fields], table.schema.metadata)
    write_table(
        pa.Table.from_arrays([*table.columns, *arrays], schema=schema), file := io.BytesIO()
    )
    return file.getvalue()


def format_json_lines(
    sheet: Sheet, added: Columns, rows: Sequence[int] | None = None, edits: Edits = frozendict()
) -> Iterator[str]:
    """Yield an object for each row."""
    header, cells = _collect_cells(sheet, added, rows, edits)
    if len(set(header)) < len(header):
        reason = "Several columns have the same name, but the keys of a JSON object are distinct."
        raise TableError("ambiguous_column", reason, hint="Rename one, or write another format.")
    for values in cells.values():
        record = dict(zip(header, values, strict=True))
        yield json.dumps(record, ensure_ascii=False, default=str) + sheet.newline


def encode_xlsx(
    sheet: Sheet, added: Columns, rows: Sequence[int] | None = None, edits: Edits = frozendict()
) -> bytes:
    """Return a workbook of one worksheet. Text is never written as a formula, number or link."""
    top, left, name = 1, 0, None
    if is_in_place := rows is None and sheet.header_row_number is not None:
        top = sheet.header_row_number or 1
    if isinstance(sheet, XlsxSheet):
        left, name = sheet.first_column, sheet.worksheet_name[:31]
    height = top + (sheet.row_count if rows is None else len(rows))
    height = max(height, sheet.get_row_number(sheet.row_count - 1) if is_in_place else 0)
    if height > _MAX_XLSX_ROWS or left + len(sheet.names) + len(added) > _MAX_XLSX_COLUMNS:
        reason = f"A worksheet holds {_MAX_XLSX_ROWS:,} rows and {_MAX_XLSX_COLUMNS:,} columns."
        raise TableError("unwritable_table", reason, hint="Write CSV or Parquet.")
    header, cells = _collect_cells(sheet, added, rows, edits)
    numbers = map(sheet.get_row_number, cells) if is_in_place else range(top + 1, height + 1)
    grid = [*(sheet.titles.items() if is_in_place else ()), (top, header)]
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as workbook:
        worksheet = workbook.add_worksheet(name)
        formats = {k: workbook.add_format({"num_format": v}) for k, v in _TIME_FORMATS.items()}
        for number, values in [*grid, *zip(numbers, cells.values(), strict=True)]:
            for column, value in enumerate(values, left):
                if value is not None and value != "":
                    _write_cell(worksheet, number - 1, column, value, formats)
    return file.getvalue()


def _write_cell(worksheet: Any, row: int, column: int, value: Any, formats: dict[Any, Any]) -> None:
    is_naive = getattr(value, "tzinfo", None) is None
    if isinstance(value, bool):
        worksheet.write_boolean(row, column, value)
    elif (isinstance(value, int) and abs(value) < MAX_EXACT_INTEGER) or (
        isinstance(value, float | Decimal) and math.isfinite(value)
    ):
        worksheet.write_number(row, column, value)
    elif type(value) in formats and is_naive and getattr(value, "year", math.inf) >= _MIN_XLSX_YEAR:
        worksheet.write_datetime(row, column, value, formats[type(value)])
        worksheet.set_column(column, column, _TIME_COLUMN_WIDTH)
    elif len(text := format_cell(value)) > _MAX_XLSX_TEXT:
        reason = (
            f"Row {row + 1} has a text longer than the {_MAX_XLSX_TEXT:,} characters of a cell."
        )
        raise TableError("unwritable_table", reason, hint="Write CSV or Parquet.")
    elif text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would insert it as XML
        worksheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        worksheet.write_string(row, column, text)


def _collect_cells(
    sheet: Sheet, added: Columns, rows: Sequence[int] | None, edits: Edits
) -> tuple[list[str], dict[int, list[Any]]]:
    """Return the header, and the Python values of each written row."""
    kept, names = plan_columns(sheet, list(added))
    source: Sequence[Sequence[Any]]
    if isinstance(sheet, TypedSheet):
        source = sheet.cells
    else:
        arrays = (
            sheet.arrow.columns if isinstance(sheet, ParquetSheet) else _to_arrow_columns(sheet)
        )
        source = list(zip(*map(to_python_values, arrays), strict=True))
    new_columns = [x.tolist() if isinstance(x, np.ndarray) else x for x in added.values()]
    cells = {}
    for row, *new in zip(
        range(sheet.row_count) if rows is None else rows, *new_columns, strict=True
    ):
        values = [(edits[row, i] or None) if (row, i) in edits else source[row][i] for i in kept]
        cells[row] = [value if value == value else None for value in (*values, *new)]
    return [*(sheet.names[column] for column in kept), *names], cells


def _to_arrow_columns(sheet: Sheet) -> list[Any]:
    """Convert numeric columns to numbers, unless that would alter a cell such as 007."""
    if isinstance(sheet, NpySheet):
        matrix = sheet.read_numbers(range(len(sheet.names)), allow_missing=True)
        return list(map(pa.array, matrix.T))
    if isinstance(sheet, TypedSheet):
        return [_convert_typed_column(sheet, column) for column in range(len(sheet.names))]
    numeric = {column for column, kind in enumerate(sheet.kinds) if kind == "numbers"}
    for row in range(sheet.row_count):
        line = sheet.get_unquoted_line(row)
        if line is None or _DIGIT_STRING.search(line):
            cells = sheet.get_row(row)
            numeric = {i for i in numeric if not _DIGIT_STRING.match(cells[i].strip())}
    numbers = {}
    with suppress(TableError):  # then every column is written as text
        if columns := sorted(numeric):
            matrix = sheet.with_inferred_decimal(columns).read_numbers(columns, allow_missing=True)
            numbers = dict(zip(columns, matrix.T, strict=True))
    return [
        _try_integer_cast(pa.array(numbers[column], from_pandas=True))
        if column in numbers
        else _convert_text_column(sheet, column)
        for column in range(len(sheet.names))
    ]


def _convert_typed_column(sheet: TypedSheet, column: int) -> Any:
    """A column of mixed types becomes text."""
    values = sheet.get_values(column)
    if datetime.datetime in (types := set(map(type, values))):  # midnight is read as a date
        midnight = datetime.time()
        values = [
            datetime.datetime.combine(x, midnight) if type(x) is datetime.date else x
            for x in values
        ]
        types.discard(datetime.date)
    if dict not in types and (len(types - {type(None)}) == 1 or types <= {int, float, type(None)}):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True)
    return _convert_text_column(sheet, column)


def _convert_text_column(sheet: Sheet, column: int) -> Any:
    return pa.array([cell or None for cell in sheet.get_column(column)], pa.string())


def _try_integer_cast(numbers: Any) -> Any:
    try:
        return numbers.cast("int64")
    except ValueError:
        return numbers
