"""Splits delimited text into records and cells, and detects its delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, zip_longest

from service.tables.number_parsing import is_number
from service.tables.sheet import TableError

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.I)
_CONTENT = {delimiter: re.compile(rf'[^\s"\x1a{delimiter}]') for delimiter in f"{_DELIMITERS} "}
_SPACED_CELL = re.compile(r'"(?:[^"]|"")*"|\S+')
_QUOTED_NAMES = re.compile(r'(?:"[^"]+" ?)+')
_NON_DECIMAL_COMMA = re.compile(r"(?<!\d),|,(?!\d)")
_MAX_SCORED_CELLS = 50
_MAX_CELL_LENGTH = 2**31 - 1


def split_record(record: str, delimiter: str) -> list[str]:
    if '"' not in record:
        return record.split(delimiter)
    return next(csv.reader([record], delimiter=delimiter, skipinitialspace=True))


def collapse_spaces(record: str, width: int | None = None) -> tuple[str, int]:
    """Return a space-separated record with single spaces, and its cell count.

    Consecutive spaces are padding, unless they enclose the empty cells that complete `width`.
    """
    cells = _SPACED_CELL.findall(record)
    if width and len(cells) < width:
        masked = _SPACED_CELL.sub("x", record).split(" ")
        if len(masked) == width:
            filled = iter(cells)
            cells = [next(filled) if cell else '""' for cell in masked]
    return " ".join(cells), len(cells)


def align_spaced_header(records: list[str]) -> list[str]:
    """Collapse the first `records`, so that each name of a header is above its column.

    NumPy starts a header with `#`, and R leaves out the name of its column of row names.
    """
    width = max(collapse_spaces(record)[1] for record in records[len(records) // 2 :])
    aligned: list[str] = []
    for record, cell_count in (collapse_spaces(record, width) for record in records):
        if cell_count == width + 1:
            record = record.removeprefix("# ")
        elif cell_count == width - 1 and not aligned and _QUOTED_NAMES.fullmatch(record):
            record = f'"" {record}'
        aligned.append(record)
    return aligned


def is_blank(record: str, delimiter: str) -> bool:
    return not _CONTENT[delimiter].search(record)


def iter_records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[str, int]]:
    """Yield each record's text and cell count. A quoted cell may span several lines."""
    remaining = iter(lines)
    for row_number, line in enumerate(remaining, 1):
        if '"' not in line:
            yield line.rstrip("\r\n"), line.count(delimiter) + 1
            continue
        try:
            yield _read_quoted_record(chain([line], remaining, [""]), delimiter)
        except csv.Error:
            reason = f'Row {row_number} opens a quotation mark (") that does not close its cell.'
            raise TableError("unclosed_quote", reason, hint="Close it, or remove it.") from None


def _read_quoted_record(lines: Iterator[str], delimiter: str) -> tuple[str, int]:
    consumed: list[str] = []

    def iter_lines() -> Iterator[str]:
        length = 0
        for line in lines:
            consumed.append(line)
            # The csv module's limit is process-wide, so only a record that exceeds it raises it.
            if (length := length + len(line)) > csv.field_size_limit():
                csv.field_size_limit(_MAX_CELL_LENGTH)
            yield line

    cells = next(csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True))
    if len(consumed) > 1:  # strict mode prevents an unpaired quotation mark from merging rows
        next(csv.reader(consumed, delimiter=delimiter, skipinitialspace=True, strict=True))
    return "".join(consumed).rstrip("\r\n"), len(cells)


def detect_delimiter(lines: list[str]) -> str:
    """Among the delimiters that split most `lines`, return the one that yields most numbers."""
    if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])) and declared[1] in _DELIMITERS:
        return declared[1]
    scores = {delimiter: _score_delimiter(lines, delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    only_decimal_commas = best == "," and not any(map(_NON_DECIMAL_COMMA.search, lines[1:]))
    return (
        " " if (not scores[best][1] or only_decimal_commas) and _has_spaced_columns(lines) else best
    )


def _has_spaced_columns(lines: list[str]) -> bool:
    """Whether spaces split `lines` evenly and into some numbers, unlike a column of sentences."""
    rows = [_SPACED_CELL.findall(line) for line in lines if line.strip()]
    if len(rows) < 2 or (len(rows[0]) == 1 and any(map(is_number, rows[1]))):
        return False
    body = rows[len(rows) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    is_even = width > 1 and all(abs(len(row) - width) <= 1 for row in body)
    columns = zip_longest(*(row[:_MAX_SCORED_CELLS] for row in body), fillvalue="")
    return is_even and any(2 * sum(map(is_number, cells)) > len(body) for cells in columns)


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[float, int]:
    rows: list[list[str]] = []
    with suppress(TableError):  # the lines may end inside a quoted cell
        for record, _ in iter_records(lines, delimiter):
            rows += [] if is_blank(record, delimiter) else [split_record(record, delimiter)]
    split_count = sum(len(row) > 1 for row in rows)
    if 2 * split_count < max(len(rows), 1):
        return 0, 0
    return sum(map(_compute_numeric_fraction, rows)), split_count


def _compute_numeric_fraction(row: list[str]) -> float:
    cells = row[:_MAX_SCORED_CELLS]
    return sum(map(len, filter(is_number, cells))) / (1 + sum(map(len, cells)))
