"""Detects the header among the first rows of delimited text or of a worksheet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice

import numpy as np

from api_schemas.base import WarningDetail, make_warning
from api_schemas.tables import TableOptions
from service.tables.number_parsing import is_missing, is_number, is_number_like, parse_number
from service.tables.sheet import TableError, make_default_names, normalize_name

type Row = list[str]

PREVIEW_ROWS = 60

_MAX_INSPECTED_COLUMNS = 60
_MIN_PROGRESSION_LENGTH = 3  # any two numbers are evenly spaced


@dataclass(frozen=True)
class Header:
    names: list[str]
    row_number: int | None
    """None if the table has no header, and `names` are the defaults."""
    row_count: int
    """The number of rows before the data that are not blank."""
    titles: dict[int, Row]
    warnings: list[WarningDetail]


def read_header(
    rows: list[Row], row_numbers: Sequence[int], options: TableOptions, targets: Sequence[str]
) -> Header:
    """`rows` are the first rows that are not blank, and `row_numbers` covers all of those."""
    expected_names = [*targets, *(options.columns or ()), *(options.ignore or ())]
    index, start = _find_header(rows, expected_names, options.header)
    if start == len(row_numbers):
        raise TableError("empty_table", "The table has a header, but no rows.")
    titles = {int(row_numbers[i]): rows[i] for i in range(start if index is None else index)}
    warnings = []
    if index is None:
        if options.header is not False:
            message = t"Row {row_numbers[start]} is read as data. "
            message += t"If it is the header, set {('header', True):option}."
            warnings.append(make_warning("no_header", message))
        names = make_default_names(max(map(len, rows[start:])))
        return Header(names, None, start, titles, warnings)
    if index:
        message = t"The header is row {row_numbers[index]}; rows above are not data."
        warnings.append(make_warning("title_skipped", message))
    names = [name.strip() for name in rows[index]]
    return Header(names, int(row_numbers[index]), start, titles, warnings)


def _find_header(
    rows: list[Row], expected_names: Sequence[str], has_header: bool | None
) -> tuple[int | None, int]:
    """Return the index of the header, or None, and the index of the first data row.

    `expected_names` are the column names that the caller will look up.
    """
    numeric = _find_numeric_columns(rows[len(rows) // 2 :])
    is_data = [_is_data(row, numeric) for row in rows]
    filled = list(map(_count_filled, rows))
    start = is_data.index(True) if any(is_data) else len(rows) - 1
    if has_header is False:
        return None, start if numeric else 0
    keys = {normalize_name(name) for name in expected_names if not is_number(name)}
    named = [i for i, row in enumerate(rows) if keys and _has_name(row, keys)]
    # A class may have the name of its column, so a text row takes precedence over a data row.
    textual = [i for i in named if not is_data[i] and filled[i] >= len(numeric) - 1]
    if textual and (textual[0] < start or start not in named):
        header = max([i for i in textual if i < start] or textual[:1], key=filled.__getitem__)
        return header, header + 1
    if start in named:
        return start, start + 1
    # The header is the fullest row above the data. Rows with very few cells are titles.
    width = Counter(map(len, rows)).most_common(1)[0][0]
    candidates = [i for i in range(start) if filled[i] >= max(min(2, width), len(numeric) // 2)]
    header = max(candidates, key=lambda i: (len(rows[i]) >= width, filled[i]), default=start)
    if header < start or has_header or not numeric:
        return header, header + 1
    if _is_numeric_header(rows[start], rows[start + 1 :], numeric):
        return start, start + 1
    # A row above may be a header with too few cells, which must raise and not be skipped.
    above = [i for i in range(start) if not rows[i][0].startswith("#")]
    return (above[-1] if above else None), start


def _has_name(row: Row, keys: set[str]) -> bool:
    return any(normalize_name(cell) in keys for cell in filterfalse(is_number, row))


def _get_cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _find_numeric_columns(rows: list[Row]) -> list[int]:
    columns = (
        column
        for column in range(max(map(len, rows)))
        if 2 * sum(is_number_like(_get_cell(row, column)) for row in rows) > len(rows)
    )
    return list(islice(columns, _MAX_INSPECTED_COLUMNS))


def _is_data(row: Row, numeric: list[int]) -> bool:
    cells = [_get_cell(row, column) for column in numeric]
    count = sum(map(is_number_like, cells))
    has_no_text = count + sum(map(is_missing, cells)) == len(cells)
    return 2 * count > len(cells) or (count > 0 and has_no_text and _count_filled(row) > 1)


def _is_numeric_header(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Recognize headers such as `id,400,410,420` and pandas' `0,1,2`."""
    cells = [_get_cell(row, column) for column in numeric]
    if not all(is_number_like(cell) or is_missing(cell) for cell in cells):
        return True
    named = [column for column, cell in zip(numeric, cells, strict=True) if cell.strip()]
    if not below or any(_is_arithmetic_progression(other, named) for other in below):
        return False
    if len(named) >= _MIN_PROGRESSION_LENGTH:
        return _is_arithmetic_progression(row, named)
    return [row[column].strip() for column in named] in (["0"], ["0", "1"]) and not any(
        _get_cell(other, named[0]).strip(" -").isdigit() for other in below
    )


def _is_arithmetic_progression(row: Row, columns: list[int]) -> bool:
    numbers = [parse_number(_get_cell(row, column), ".") for column in columns]
    is_integral = all(number is not None and number.is_integer() for number in numbers)
    if len(numbers) < _MIN_PROGRESSION_LENGTH or not is_integral:
        return False
    steps = np.diff(np.array(numbers))
    return bool(steps[0] > 0 and (steps == steps[0]).all())
