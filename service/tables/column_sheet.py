"""The columns of a request as a sheet, so that a data frame is read by the rules of a file."""

from collections.abc import Sequence

import numpy as np

from api_schemas.features import ColumnTable, format_scalar
from service.tables.sheet import Sheet, format_cell


class ColumnSheet(Sheet):
    """Rows are numbered from 0. The request's validation has already rejected infinities."""

    def __init__(self, table: ColumnTable) -> None:
        self.names, self.row_count = list(table.columns), len(table)
        self._columns = list(table.columns.values())
        self.kinds = ["text" if isinstance(cells, list) else "numbers" for cells in self._columns]

    def get_row(self, row: int) -> list[str]:
        return [
            format_cell(cells[row]) if np.ndim(cells[row]) == 0 else "" for cells in self._columns
        ]

    def get_column(self, column: int) -> list[str]:
        cells = self._columns[column]
        return cells if isinstance(cells, list) else list(map(format_scalar, cells.tolist()))

    def get_width(self, column: int) -> int:
        return np.size(self._columns[column][0])

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        return np.vstack([np.transpose(self._columns[column]) for column in columns]).T
