"""The Parquet reader. Rows are numbered from 0."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow.compute import binary_length, list_flatten, list_value_length
lazy from pyarrow.parquet import ParquetFile

from api_schemas import wire
from service.errors import RequestTooLargeError
from service.tables.sheet import ColumnKind, Sheet, TableError, format_cell, quote_name

PARQUET_MAGIC = b"PAR1\x15"  # with the first Thrift byte, because a CSV header may start with PAR1
_BYTES_PER_VALUE = 8
_BLOCK_ROWS = 64  # Arrow converts a block of rows much faster than single cells


class ParquetSheet(Sheet):
    """A column of equal-length lists of numbers, such as embeddings, is that many features."""

    def __init__(self, data: wire.Bytes, max_bytes: int | None = None) -> None:
        try:
            if max_bytes is not None:
                _check_expanded_size(data, max_bytes)
            self.arrow = ParquetFile(io.BytesIO(data)).read()
        except pa.ArrowException, OSError:
            raise TableError("unreadable_file", "The Parquet file is corrupt.") from None
        self.row_count, self.names = self.arrow.num_rows, self.arrow.column_names
        if not self.row_count:
            raise TableError("empty_table", "The table has no rows.")
        self.kinds = list(map(_infer_kind, self.arrow.columns))
        self._cached_block: tuple[int, list[list[Any]]] = (-1, [])
        self._pandas_metadata: dict[str, Any] = {}
        with suppress(KeyError, TypeError, ValueError):  # absent, or not in the format of pandas
            metadata = self.arrow.schema.pandas_metadata
            self.index_columns = [
                i for i, x in enumerate(self.names) if x in metadata["index_columns"]
            ]
            self._pandas_metadata = metadata

    def select_columns(self, columns: list[int], is_every_row: bool) -> Any:
        """Return the Arrow table of `columns`, without the pandas metadata that no longer holds."""
        table, metadata = self.arrow.select(columns), dict(self._pandas_metadata)
        if not metadata:
            return table
        names = set(table.column_names)
        metadata["columns"] = [
            x for x in metadata.get("columns", ()) if x.get("field_name") in names
        ]
        if not is_every_row:  # a RangeIndex is stored as its bounds
            metadata["index_columns"] = [x for x in metadata["index_columns"] if isinstance(x, str)]
        return table.replace_schema_metadata(
            table.schema.metadata | {b"pandas": json.dumps(metadata)}
        )

    def set_cells(self, column: int, cells: Mapping[int, str]) -> None:
        """Replace cells by row. The column keeps its type if that can hold the new text."""
        field = self.arrow.field(column)
        texts = enumerate(self.get_column(column))
        values = pa.array([cells.get(row, text) or None for row, text in texts], pa.string())
        with suppress(pa.ArrowException):
            values = values.cast(field.type)
        if values.type != field.type:
            self._pandas_metadata = self._pandas_metadata and self._pandas_metadata | {
                "columns": [x for x in self._pandas_metadata["columns"] if x["name"] != field.name]
            }
        self.arrow = self.arrow.set_column(
            column, field.with_type(values.type).with_nullable(True), values
        )
        self._cached_block = (-1, [])

    def get_row(self, row: int) -> list[str]:
        block, offset = divmod(row, _BLOCK_ROWS)
        if self._cached_block[0] != block:
            columns = self.arrow.slice(block * _BLOCK_ROWS, _BLOCK_ROWS).columns
            self._cached_block = block, list(map(to_python_values, columns))
        return [format_cell(column[offset]) for column in self._cached_block[1]]

    def get_column(self, column: int) -> list[str]:
        return list(map(format_cell, self.get_values(column)))

    def get_values(self, column: int) -> list[Any]:
        return to_python_values(self.arrow.column(column))

    def get_width(self, column: int) -> int:
        values = self.arrow.column(column)
        return len(values.drop_null()[0]) if _is_list(values) else 1

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        matrix = np.hstack(list(map(self._read_matrix, columns)))
        return self._require_finite(matrix, columns, allow_missing)

    def _read_matrix(self, column: int) -> np.ndarray:
        values = self.arrow.column(column)
        if self.kinds[column] != "numbers":
            reason = f"Column {quote_name(self.names[column])} is not numeric."
            raise TableError("invalid_cell", reason, column=column)
        if _is_list(values):
            width = self.get_width(column)
            if (is_ragged := list_value_length(values).fill_null(-1).to_numpy() != width).any():
                predicate = f"is not a list of {width} numbers like the column's first cell"
                raise self._make_cell_error(int(is_ragged.argmax()), column, predicate)
            values = list_flatten(values)
        if values.type != pa.float32():
            values = values.cast(pa.float64(), safe=False)
        return values.to_numpy().reshape(self.row_count, -1)


def measure_parquet_size(data: wire.Bytes) -> int:
    """Return the decompressed size that the metadata declares, with every value written out."""
    with suppress(pa.ArrowException, OSError):
        file = ParquetFile(io.BytesIO(data))
        widths = [max(column.length, _BYTES_PER_VALUE) for column in file.schema]
        chunks = _list_chunks(file)
        return max(
            len(data),
            sum(max(x.total_uncompressed_size, x.num_values * widths[i]) for i, x in chunks),
        )
    return len(data)


def _list_chunks(file: Any) -> list[tuple[int, Any]]:
    """Return the metadata of each column chunk, with the index of its column."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return [(index, group.column(index)) for group in groups for index in range(group.num_columns)]


def _check_expanded_size(data: wire.Bytes, max_bytes: int) -> None:
    """Raise before reading if the values, with each repeated string, would exceed `max_bytes`."""
    size = measure_parquet_size(data)
    if size <= max_bytes:
        file = ParquetFile(io.BytesIO(data))
        chunks = [x for _, x in _list_chunks(file) if x.physical_type == "BYTE_ARRAY"]
        if paths := list({x.path_in_schema for x in chunks if x.has_dictionary_page}):
            table = ParquetFile(io.BytesIO(data), read_dictionary=paths).read(paths)
            size += sum(_measure_strings(x) for column in table.columns for x in column.chunks)
        if any("DELTA_BYTE_ARRAY" in x.encodings for x in chunks):
            # A string repeats a prefix of the one before, so it can be as long as its chunk.
            row_bytes = sum(x.total_uncompressed_size for x in chunks)
            paths = list({x.path_in_schema for x in chunks if not x.has_dictionary_page})
            for batch in file.iter_batches(max(max_bytes // max(row_bytes, 1), 1), columns=paths):
                if (size := size + batch.nbytes) > max_bytes:
                    break
    if size > max_bytes:
        reason = f"The Parquet file expands to {size:,} bytes, and the limit is {max_bytes:,}."
        hint = "Use the fraclap command line, or raise FRACLAP_MAX_TEXT_BYTES."
        raise RequestTooLargeError("too_large", reason, hint=hint)


def _measure_strings(array: Any) -> int:
    """Return the total length of the dictionary-encoded strings in `array`, with repeats."""
    if pa.types.is_dictionary(array.type):
        lengths = binary_length(array.dictionary).take(array.indices)
        return lengths.sum().as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_measure_strings, array.flatten()))
    return _measure_strings(array.values) if pa.types.is_nested(array.type) else 0


def to_python_values(column: Any) -> list[Any]:
    """Convert an Arrow column. Times in nanoseconds become text, since `datetime` has none."""
    text_type = _replace_nanoseconds(column.type)
    return (column if text_type == column.type else column.cast(text_type)).to_pylist()


def _replace_nanoseconds(data_type: Any) -> Any:
    if pa.types.is_struct(data_type):
        return pa.struct([x.with_type(_replace_nanoseconds(x.type)) for x in data_type])
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        value_type = _replace_nanoseconds(data_type.value_type)
        return data_type if value_type == data_type.value_type else pa.large_list(value_type)
    return pa.string() if getattr(data_type, "unit", None) == "ns" else data_type


def _infer_kind(column: Any) -> ColumnKind:
    if column.null_count == len(column):
        return "empty"
    value_type = column.type.value_type if _is_list(column) else column.type
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return "numbers" if any(check(value_type) for check in checks) else "text"


def _is_list(column: Any) -> bool:
    checks = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(check(column.type) for check in checks)
