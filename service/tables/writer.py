"""Writes a sheet with added columns as delimited text, and escapes spreadsheet formulas."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from service.tables.number_parsing import is_number
from service.tables.output_columns import plan_columns
from service.tables.sheet import Sheet, format_cell

type Columns = Mapping[str, Sequence[Any] | np.ndarray]
type Edits = Mapping[tuple[int, int], str]

_FORMULA_START = r"[=+\-@＝＋－＠]"
_FORMULA = re.compile(rf"[\t\r]|\s*{_FORMULA_START}")
_ESCAPED_FORMULA = re.compile(rf"'\s*{_FORMULA_START}")
_SEPARATOR_TITLE = re.compile("sep=.?", re.I)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`."""
    return f"'{cell}" if _FORMULA.match(cell) and not is_number(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:].strip() if _ESCAPED_FORMULA.match(cell) else cell


def format_csv(
    sheet: Sheet,
    added: Columns,
    rows: Iterable[int] | None = None,
    delimiter: str | None = None,
    edits: Edits = frozendict(),
) -> Iterator[str]:
    """Yield the lines of `sheet` in its own dialect, with the `added` columns on the right.

    Args:
        added: Columns with an entry for each written row. None and NaN become empty cells.
        rows: The rows to write, in order. All by default.
        delimiter: Overrides the sheet's delimiter.
        edits: Cells to write instead of the sheet's, by row and column.
    """
    delimiter = delimiter or sheet.delimiter
    kept, names = plan_columns(sheet, list(added))
    can_copy = delimiter == sheet.delimiter and len(kept) == len(sheet.names)
    edited_rows = {row for row, _ in edits}
    needs_quotes = re.compile(r'["\s]|^$' if delimiter == " " else f'["\r\n{delimiter}]').search
    # A line is copied unchanged unless a cell, other than a plain number, starts like a formula.
    boundary = re.escape(delimiter)
    plain_number = rf" *-?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?(?:{boundary}|$)"
    needs_escaping = re.compile(rf"{boundary}(?=[\s=+\-@＝＋－＠])(?!{plain_number})").search

    def join_cells(cells: Iterable[str]) -> str:
        return delimiter.join(
            '"{}"'.format(cell.replace('"', '""')) if needs_quotes(cell) else cell
            for cell in map(escape_formula, cells)
        )

    def format_row(row: int) -> str:
        line = sheet.get_unquoted_line(row) if can_copy and row not in edited_rows else None
        if line is None or needs_escaping(delimiter + line):
            cells = sheet.get_row(row)
            return join_cells([edits.get((row, column), cells[column]) for column in kept])
        return line

    def format_value(value: Any) -> str:
        text = format_cell(value)
        return text.replace(".", sheet.decimal) if isinstance(value, float | np.floating) else text

    def format_title(cells: list[str]) -> str:
        is_separator = _SEPARATOR_TITLE.fullmatch("".join(cells))
        return f"sep={delimiter}" if is_separator else join_cells(cells)

    # With its titles and blank rows, a whole table keeps its row numbers.
    is_in_place = rows is None and sheet.header_row_number is not None
    last_number = (sheet.header_row_number or 1) if is_in_place else 1
    head = [format_title(sheet.titles.get(number, [])) for number in range(1, last_number)]
    head.append(join_cells([*(sheet.names[column] for column in kept), *names]))
    yield "\ufeff" * sheet.has_byte_order_mark + sheet.newline.join(head) + sheet.newline
    separator = delimiter if added and kept else ""
    rows = range(sheet.row_count) if rows is None else rows
    for row, *values in zip(rows, *added.values(), strict=True):
        line = format_row(row) + separator + join_cells(map(format_value, values)) + sheet.newline
        if is_in_place:
            number = sheet.get_row_number(row)
            line, last_number = sheet.newline * (number - last_number - 1) + line, number
        yield line
