"""The .npy reader. Rows are numbered from 0."""

from collections.abc import Sequence

import numpy as np

from api_schemas import npy, wire
from service.tables.sheet import Sheet, TableError, format_cell, make_default_names

NPY_MAGIC = b"\x93NUMPY"


class NpySheet(Sheet):
    def __init__(self, data: wire.Bytes) -> None:
        try:
            array = npy.load_view(data)
        except npy.NpyError as error:
            raise TableError("unreadable_file", f"The .npy file is invalid: {error}.") from None
        if array.ndim not in (1, 2) or not array.size:
            reason = f"The array has shape {array.shape}."
            raise TableError("unreadable_file", reason, hint="Save it with one row per point.")
        self._array = array.reshape(len(array), -1)
        self.row_count, self.names = len(array), make_default_names(self._array.shape[1])
        self.kinds = ["numbers"] * len(self.names)

    def get_row(self, row: int) -> list[str]:
        return list(map(format_cell, self._array[row]))

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        is_every_column = list(columns) == list(range(len(self.names)))
        matrix = self._array if is_every_column else self._array[:, columns]
        return self._require_finite(npy.to_native_layout(matrix), columns, allow_missing)

    def get_column(self, column: int) -> list[str]:
        return list(map(format_cell, self._array[:, column]))
