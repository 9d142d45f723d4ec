"""Reads a large, regular CSV file with Arrow's parser. The result is that of `CsvSheet`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv

from service.tables.csv_index import IrregularCsvError, RecordView, index_records
from service.tables.csv_reader import CsvSheet
from service.tables.number_parsing import is_missing
from service.tables.sheet import normalize_name
from solver import map_parallel

_NULL_TEXTS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "None", "?", "\\N"]
_FLOAT = re.compile(r" *[-+]?[0-9]*([.,]?)[0-9]+(?:[eE][-+]?[0-9]+)? *")
_SAMPLE_ROWS = 64
_MIN_BLOCK_BYTES = 2**20
_BLOCK_BYTES_PER_COLUMN = 2**14  # Arrow has a fixed cost for each column of each block


class ArrowCsvSheet(CsvSheet):
    """Raises IrregularCsvError for ragged rows, stray quotes or an unexpected cell among floats."""

    def _read_records(self, data: bytes, lines: Iterator[str], keep_blank: bool) -> None:
        if keep_blank or self.delimiter == " ":
            raise IrregularCsvError
        self._data = data
        self._records, self._row_numbers = index_records(data, self.delimiter)

    def _parse_body(self) -> None:
        """Parse the columns whose sample is plain floats as such, and the others as text."""
        sample, width = self.sample_rows(_SAMPLE_ROWS), len(self.names)
        if any(len(row) != width for row in sample):
            raise IrregularCsvError
        targets = {
            normalize_name(part) for name in self.targets for part in [name, *name.split(",")]
        }
        marks: dict[int, set[str]] = {}
        for column, cells in enumerate(zip(*sample, strict=True)):
            matches = [_FLOAT.fullmatch(cell) for cell in cells if not is_missing(cell)]
            is_target = {normalize_name(self.names[column]), str(column + 1)} & targets
            if matches and all(matches) and not is_target:
                marks[column] = {match[1] for match in matches if match}
        self._parsed_mark = "," if any("," in found for found in marks.values()) else "."
        self._float_columns = {i for i, found in marks.items() if found <= {"", self._parsed_mark}}
        types = [pa.float64() if i in self._float_columns else pa.string() for i in range(width)]
        self._arrow = self._run_parser(types)
        if self._arrow.num_rows != self.row_count:
            raise IrregularCsvError

    def _run_parser(self, types: list[Any]) -> Any:
        assert isinstance(self._records, RecordView)
        names = list(map(str, range(len(types))))
        block_size = min(max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names)), 2**30)
        try:
            return arrow_csv.read_csv(
                pa.py_buffer(self._data).slice(int(self._records.starts[0])),
                arrow_csv.ReadOptions(column_names=names, block_size=block_size),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=b'"' in self._data
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict(zip(names, types, strict=True)),
                    null_values=_NULL_TEXTS,
                    decimal_point=self._parsed_mark,
                ),
            )
        except pa.ArrowInvalid:
            raise IrregularCsvError from None

    def _collect_filled_cells(self, columns: list[int]) -> dict[int, list[str]]:
        return {column: list(filter(None, self.get_column(column))) for column in columns}

    def get_column(self, column: int) -> list[str]:
        if column in self._float_columns:
            return super().get_column(column)
        return self._arrow.column(column).to_numpy().tolist()

    def with_inferred_decimal(self, columns: Sequence[int]) -> Self:
        numeric = {i for i, kind in enumerate(self.kinds) if kind == "numbers"}
        if self.decimal == self._parsed_mark == "." and not any(
            "," in cell
            for i in {*numeric, *columns} - self._float_columns
            for cell in self.get_column(i)
        ):
            return self  # no number has a comma
        return super().with_inferred_decimal(columns)

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        matrix = np.empty((self.row_count, len(columns)), order="F")

        def copy_column(index: int) -> bool:
            if (floats := self._get_floats(columns[index])) is not None:
                chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in floats.chunks]
                np.concatenate(chunks, out=matrix[:, index])
            return floats is not None

        is_copied = map_parallel(copy_column, range(len(columns)))
        unparsed = [index for index, is_done in enumerate(is_copied) if not is_done]
        if others := [columns[index] for index in unparsed]:
            matrix[:, unparsed] = super().read_numbers(others, allow_missing=allow_missing)
        return self._require_finite(matrix, columns, allow_missing)

    def _get_floats(self, column: int) -> Any:
        """Return the column as Arrow floats, or None if that might misread it."""
        values = self._arrow.column(column)
        if column in self._float_columns:
            return values if self.decimal == self._parsed_mark else None
        with suppress(pa.ArrowInvalid):
            if self.decimal == ".":
                cells = [cell or None for cell in self.get_column(column)]
                return pa.chunked_array([pa.array(cells, pa.string()).cast(pa.float64())])
        return None
