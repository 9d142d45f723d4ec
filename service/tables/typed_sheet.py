"""A sheet whose cells are Python values, as in a workbook or JSON Lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from service.tables.number_parsing import find_decimal_marks, is_missing, parse_number
from service.tables.sheet import Sheet, format_cell, infer_column_kind

_NUMBER_TYPES = frozenset({int, float})
_SAMPLE_CELLS = 256


class TypedSheet(Sheet):
    """`cells` has a list for each row, with a value or None for each of `names`.

    `text_decimal` is the decimal mark of numbers that are stored as text, or None to infer it.
    """

    def __init__(
        self,
        names: list[str],
        cells: list[list[Any]],
        row_numbers: list[int],
        text_decimal: str | None,
    ) -> None:
        self.names, self.cells, self.row_count = names, cells, len(cells)
        self._row_numbers, self._text_decimal = row_numbers, text_decimal
        kinds = []
        for values in zip(*cells, strict=True):
            present = [value for value in values if value is not None]
            sample = present[:: 1 + len(present) // _SAMPLE_CELLS]
            kinds.append(infer_column_kind(list(map(format_cell, sample))))
        self.kinds = kinds

    def get_row(self, row: int) -> list[str]:
        return list(map(format_cell, self.cells[row]))

    def get_column(self, column: int) -> list[str]:
        return list(map(format_cell, self.get_values(column)))

    def get_values(self, column: int) -> list[Any]:
        return [row[column] for row in self.cells]

    def get_row_number(self, row: int) -> int:
        return self._row_numbers[row]

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        matrix = np.empty((self.row_count, len(columns)), order="F")
        for index, column in enumerate(columns):
            values = self.get_values(column)
            texts = {
                row: format_cell(value)
                for row, value in enumerate(values)
                if value is not None and type(value) not in _NUMBER_TYPES
            }
            decimal = self._text_decimal or self._infer_text_decimal(texts, column)
            for row, text in texts.items():
                values[row] = parse_number(text, decimal)
                if values[row] is None and not is_missing(text):
                    raise self._make_cell_error(row, column, "is not a number", allow_missing)
            try:
                matrix[:, index] = np.array(values, np.float64)
            except OverflowError:
                row = max(range(len(values)), key=lambda row: abs(values[row] or 0))
                raise self._make_cell_error(row, column, "is not a finite number") from None
        return self._require_finite(matrix, columns, allow_missing)

    def _infer_text_decimal(self, texts: dict[int, str], column: int) -> str:
        ambiguous_row = None
        for row, text in texts.items():
            if len(marks := find_decimal_marks(text)) == 1:
                return marks[0]
            if marks and "," in text and ambiguous_row is None:
                ambiguous_row = row
        if ambiguous_row is not None:
            raise self._make_ambiguity_error(ambiguous_row, column)
        return "."
