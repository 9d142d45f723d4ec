"""The reader of delimited text. Rows are kept as text, and parsed on demand."""

import codecs
import io
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from api_schemas.tables import TableOptions
from service.tables.csv_dialect import (
    align_spaced_header,
    collapse_spaces,
    detect_delimiter,
    is_blank,
    iter_records,
    split_record,
)
from service.tables.header import PREVIEW_ROWS, read_header
from service.tables.number_parsing import find_decimal_marks, is_missing, is_number, parse_number
from service.tables.sheet import (
    ColumnKind,
    Sheet,
    TableError,
    infer_column_kind,
    make_default_names,
    quote_name,
)

_SAMPLE_ROWS = 64  # used to infer the kind of each column
_BLOCK_CELLS = 200_000
_MAX_PADDING_RATIO = 4  # bounds the memory that padding short rows can add


class CsvSheet(Sheet):
    """`data` is UTF-8. Row numbers are those of a spreadsheet: from 1, at the top of the file."""

    _records: Sequence[str]
    _row_numbers: Any

    def __init__(
        self, data: bytes, options: TableOptions, targets: Sequence[str], keep_blank: bool
    ) -> None:
        self.has_byte_order_mark, self.targets = data.startswith(codecs.BOM_UTF8), targets
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
        preview = list(islice(lines, PREVIEW_ROWS))
        self.delimiter = detect_delimiter(preview)
        self.newline = "\r\n" if preview and preview[0].endswith("\r\n") else "\n"
        keep_blank = keep_blank and not any(self.delimiter in line for line in preview)
        self._read_records(data, chain(preview, lines), keep_blank)
        if not self._records:
            raise TableError("empty_table", "The file is empty.")
        self._read_header(options)
        self._parse_body()
        self.kinds = self._infer_kinds()
        self.decimal = options.decimal or ("," if self.delimiter == ";" else ".")
        self._is_decimal_known = options.decimal is not None

    def _read_records(self, data: bytes, lines: Iterator[str], keep_blank: bool) -> None:
        records: list[str] = []
        self._records, self._row_numbers, self._cell_counts = records, array("q"), array("q")
        for row_number, (record, cell_count) in enumerate(iter_records(lines, self.delimiter), 1):
            if keep_blank or not is_blank(record, self.delimiter):
                records.append(record)
                self._row_numbers.append(row_number)
                self._cell_counts.append(cell_count)

    def _read_header(self, options: TableOptions) -> None:
        preview = list(self._records[:PREVIEW_ROWS])
        if self.delimiter == " ":
            preview = align_spaced_header(preview)
        rows = [split_record(record, self.delimiter) for record in preview]
        header = read_header(rows, self._row_numbers, options, self.targets)
        self.names, self.titles, self.warnings = header.names, header.titles, header.warnings
        self.header_row_number = header.row_number
        self._records = self._records[header.row_count :]
        self._row_numbers = self._row_numbers[header.row_count :]
        self.row_count = len(self._records)

    def _parse_body(self) -> None:
        """Add or remove trailing empty cells, so that every record has the header's width."""
        delimiter, records = self.delimiter, list(self._records)
        counts = np.array(self._cell_counts[-self.row_count :])
        if delimiter == " ":
            for row, record in enumerate(records):
                records[row], counts[row] = collapse_spaces(record, len(self.names))
        if self.header_row_number is None:
            self.names = make_default_names(counts.max())
        width, self._records = len(self.names), records
        max_padding = width if width * self.row_count <= _MAX_PADDING_RATIO * counts.sum() else 0
        empty_cell = delimiter
        if delimiter == " ":  # a gap elsewhere than in a last column of targets shifts the cells
            can_pad = not self.targets or width - 1 in self.find_columns(self.targets)
            max_padding, empty_cell = int(can_pad), ' ""'
        for row in np.flatnonzero(counts != width).tolist():
            record, surplus = records[row], int(counts[row]) - width
            if 0 < -surplus <= max_padding:
                records[row] = record + empty_cell * -surplus
            elif surplus > 0 and not "".join(split_record(record, delimiter)[width:]).strip():
                records[row] = record.rsplit(delimiter, surplus)[0]
            else:
                number = self._row_numbers[row]
                reason = f"Row {number} has {width + surplus} cells, but the header has {width}."
                hint = f"Name every column, and quote cells that contain {quote_name(delimiter)}."
                hint += ' Write an empty cell as "".' * (delimiter == " ")
                raise TableError("ragged_row", reason, row=row, hint=hint)

    def _infer_kinds(self) -> list[ColumnKind]:
        """Classify each column from a sample, or from all rows if its sample is empty."""
        kinds = list(map(infer_column_kind, zip(*self.sample_rows(_SAMPLE_ROWS), strict=True)))
        sparse = self._collect_filled_cells([i for i, kind in enumerate(kinds) if kind == "empty"])
        return [
            infer_column_kind(sparse[i]) if i in sparse else kind for i, kind in enumerate(kinds)
        ]

    def _collect_filled_cells(self, columns: list[int]) -> dict[int, list[str]]:
        filled: dict[int, list[str]] = {column: [] for column in columns}
        for cells in map(self.get_row, range(self.row_count if columns else 0)):
            for column in columns:
                filled[column] += [cells[column]] if cells[column] else []
        return filled

    def get_row_number(self, row: int) -> int:
        return int(self._row_numbers[row])

    def get_unquoted_line(self, row: int) -> str | None:
        return None if '"' in self._records[row] else self._records[row]

    def get_row(self, row: int) -> list[str]:
        return split_record(self._records[row], self.delimiter)

    def get_column(self, column: int) -> list[str]:
        return [self._extract_cell(record, column) for record in self._records]

    def _extract_cell(self, record: str, column: int) -> str:
        if '"' in record:
            return split_record(record, self.delimiter)[column]
        if 2 * column < len(self.names):
            return record.split(self.delimiter, column + 1)[column]
        return record.rsplit(self.delimiter, len(self.names) - column)[1]

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        matrix = np.empty((self.row_count, len(columns)))
        step = max(1, _BLOCK_CELLS // len(self.names))
        for start in range(0, self.row_count, step):
            rows = range(start, min(start + step, self.row_count))
            block = self._parse_plain_block(rows, columns)
            if block is None:
                block = np.array([self._parse_row(row, columns, allow_missing) for row in rows])
            matrix[rows.start : rows.stop] = block
        return self._require_finite(matrix, columns, allow_missing)

    def _parse_plain_block(self, rows: range, columns: Sequence[int]) -> np.ndarray | None:
        """The fast path. Return None unless every cell is a plain finite float literal."""
        lines, delimiter, used = (
            list(self._records[rows.start : rows.stop]),
            self.delimiter,
            columns,
        )
        if delimiter == self.decimal or any('"' in line for line in lines):
            lines = ["\0".join([*map(self.get_row(row).__getitem__, columns), ""]) for row in rows]
            lines = [line.replace("|", "?").replace("\0", "|") for line in lines]
            delimiter, used = "|", range(len(columns))
        if self.decimal == ",":
            lines = [line.replace(".", "?").replace(",", ".") for line in lines]
        with suppress(ValueError):
            if all(lines):
                block = np.loadtxt(lines, delimiter=delimiter, usecols=used, comments=None, ndmin=2)
                return block if len(block) == len(rows) and np.isfinite(block).all() else None
        return None

    def _parse_row(self, row: int, columns: Sequence[int], allow_missing: bool) -> list[float]:
        cells, numbers = self.get_row(row), []
        for column in columns:
            number = parse_number(cell := cells[column], self.decimal)
            if number is None and not (allow_missing and is_missing(cell)):
                predicate = "is not a number" if cell.strip() else "is empty"
                if is_number(cell):
                    predicate = f'does not use the table\'s decimal mark, "{self.decimal}"'
                raise self._make_cell_error(row, column, predicate, allow_missing)
            numbers.append(np.nan if number is None else number)
        return numbers

    def with_inferred_decimal(self, columns: Sequence[int]) -> Self:
        """Use the first number that parses with only one mark. In a row, `columns` come first."""
        if self._is_decimal_known:
            return self
        others = {i for i, kind in enumerate(self.kinds) if kind == "numbers"}.difference(columns)
        ambiguous_cell = None
        for row, column, cell in self._iter_cells_with_marks([*columns, *others]):
            marks = find_decimal_marks(cell)
            if len(marks) == 1:
                sheet = copy(self)
                sheet.decimal, sheet._is_decimal_known = marks[0], True
                return sheet
            if marks and column not in others and ("," in cell or self.delimiter == ";"):
                ambiguous_cell = ambiguous_cell or (row, column)
        if ambiguous_cell:
            raise self._make_ambiguity_error(*ambiguous_cell)
        return self

    def _iter_cells_with_marks(self, columns: Sequence[int]) -> Iterator[tuple[int, int, str]]:
        for row, record in enumerate(self._records):
            if "." in record or ("," in record and (self.delimiter != "," or '"' in record)):
                cells = self.get_row(row)
                yield from (
                    (row, i, cells[i]) for i in columns if "." in cells[i] or "," in cells[i]
                )
