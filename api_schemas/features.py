"""The forms of `points` and `queries`: a matrix, a table of named columns, or a sparse matrix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from pydantic import PlainValidator, PrivateAttr, WithJsonSchema

from api_schemas.arrays import (
    MAX_MAGNITUDE,
    NUMBER,
    is_number,
    make_list_schema,
    parse_numeric_array,
)
from api_schemas.base import (
    Request,
    Response,
    WarningDetail,
    make_optional_field,
    make_validation_error,
)

Kind = Literal["number", "boolean", "time", "vector", "category", "text"]
type Cells = np.ndarray | list[str]
"""Numbers with one or two axes and NaN for a missing one, or strings."""

_DATE = re.compile(r"(\d{4})[-/](\d\d)(?:[-/](\d\d)([T ]\d.*)?)?")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_NAME_LENGTH = 60
_MAX_SPARSE_WIDTH = 2**31 - 1


@dataclass(frozen=True)
class ColumnTable:
    """Equally long columns by name."""

    columns: dict[str, Cells]
    select: bool = True
    """Whether to exclude the columns that are not features, such as ids."""
    kinds: Mapping[str, Kind] = frozendict()
    """The kinds that are not to be inferred, by column name."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True)
class SparseRows:
    """A matrix in compressed sparse row (CSR) form."""

    shape: tuple[int, int]
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    def __len__(self) -> int:
        return self.shape[0]


@dataclass(frozen=True)
class CachedPoints:
    """Refers to the points that /v1/tables/read has put in the cache."""

    id: str
    rows: int

    def __len__(self) -> int:
        return self.rows


def parse_time(text: str) -> float | None:
    """Convert an ISO 8601 date or time to days since 1970. Without an offset, it is in UTC."""
    with suppress(ValueError, OverflowError):
        if match := _DATE.fullmatch(text):
            year, month, day, clock = match.groups("")
            moment = datetime.fromisoformat(f"{year}-{month}-{day or '01'}{clock}")
        elif _TIME_OF_DAY.fullmatch(text):
            moment = datetime.combine(_EPOCH, time.fromisoformat(text))
        else:
            return None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    return None


def format_scalar(cell: Any) -> str:
    """Return the text of a cell. 1 and 1.0 have the same text, and null and NaN have none."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    return cell if isinstance(cell, str) else msgspec.json.encode(cell).decode().removesuffix(".0")


def _parse_cells(name: str, cells: Any) -> Cells:
    subject = f"Column {name[:_MAX_NAME_LENGTH]!r}"
    if isinstance(cells, np.ndarray) and cells.dtype == bool and cells.ndim == 1:
        cells = cells.tolist()
    if isinstance(cells, list):
        present = [cell for cell in cells if cell is not None]
        if all(map(is_number, present)):
            cells = _to_floats([np.nan if cell is None else cell for cell in cells])
        elif (vectors := _to_floats(present)) is not None and vectors.ndim == 2:
            is_present = [cell is not None for cell in cells]
            cells = np.full((len(cells), vectors.shape[1]), np.nan)
            cells[is_present] = vectors
        else:
            with suppress(TypeError):
                return list(map(format_scalar, cells))
    if not (isinstance(cells, np.ndarray) and cells.ndim in (1, 2) and cells.size):
        reason = f"{subject} should be a list of numbers, strings, booleans or vectors."
        raise make_validation_error("invalid_array", reason)
    if cells.dtype.kind == "f" and (is_large := np.abs(cells) > np.float64(MAX_MAGNITUDE)).any():
        reason = f"{subject} is infinite or exceeds ±{MAX_MAGNITUDE:g}."
        raise make_validation_error("not_finite", reason, row=int(is_large.nonzero()[0][0]))
    return cells


def _to_floats(cells: list[Any]) -> np.ndarray | None:
    if cells and isinstance(cells[0], str | bool):
        return None
    try:
        return np.array(cells, np.float64)
    except ValueError, TypeError, OverflowError:
        return None


def _parse_table(columns: Any, select: Any = True, kinds: Any = frozendict()) -> ColumnTable:
    has_names = isinstance(columns, dict) and all(isinstance(name, str) for name in columns)
    if not (has_names and columns and isinstance(select, bool)):
        reason = '"columns" should map at least one name to its cells, and "select" be a boolean.'
        raise make_validation_error("invalid_array", reason)
    is_mapping = isinstance(kinds, Mapping) and kinds.keys() <= columns.keys()
    if not (is_mapping and all(kind in get_args(Kind) for kind in kinds.values())):
        reason = f'"kinds" should map names of columns to one of {", ".join(get_args(Kind))}.'
        raise make_validation_error("invalid_array", reason)
    table = ColumnTable(
        {name: _parse_cells(name, columns[name]) for name in columns}, select, kinds
    )
    for name, cells in table.columns.items():
        if len(cells) != len(table):
            reason = f"Column {name[:_MAX_NAME_LENGTH]!r} has {len(cells):,} cells, "
            reason += f"but the first column has {len(table):,}."
            raise make_validation_error("wrong_length", reason)
    return table


def _parse_sparse(**fields: Any) -> SparseRows:
    shape, indptr, indices, data = (
        np.empty(0, np.int64) if isinstance(value, list | np.ndarray) and not len(value)
        else parse_numeric_array(value)
        for value in map(fields.get, SparseRows.__annotations__)
    )  # fmt: skip
    if not (
        all(array.ndim == 1 and array.dtype.kind in "iu" for array in (shape, indptr, indices))
        and len(shape) == 2
        and shape[0] == len(indptr) - 1 > 0
        and 0 < shape[1] <= _MAX_SPARSE_WIDTH
        and indptr[0] == 0
        and (indptr[1:] >= indptr[:-1]).all()
        and (indptr[-1],) == indices.shape == data.shape
        and ((indices >= 0) & (indices < shape[1])).all()
    ):
        reason = '"shape", "indptr", "indices" and "data" do not form a CSR matrix.'
        raise make_validation_error("invalid_array", reason)
    return SparseRows((int(shape[0]), int(shape[1])), indptr, indices, data)


def _is_strings(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(cell) is str for cell in value)


def _parse_features(value: Any) -> np.ndarray | ColumnTable | SparseRows:
    if isinstance(value, ColumnTable):
        return value
    if isinstance(value, dict):
        if value.keys() - {"select", "kinds"} == {"columns"}:
            return _parse_table(**value)
        if value.keys() == SparseRows.__annotations__.keys():
            return _parse_sparse(**value)
        reason = 'An object needs the key "columns", or "shape", "indptr", "indices" and "data".'
        raise make_validation_error("invalid_array", reason)
    if _is_strings(value) and parse_time(value[0]) is not None:
        value = list(map(parse_time, value))
        if None in value:
            reason = "The entry is not an ISO 8601 date or time."
            raise make_validation_error("invalid_array", reason, row=value.index(None))
    elif _is_strings(value):
        hint = t"Send free text as {'texts':option}."
        raise make_validation_error("invalid_array", "The entry is not a number.", row=0, hint=hint)
    array = parse_numeric_array(value)
    return array.reshape(len(array), -1)


def _parse_points(value: Any) -> np.ndarray | ColumnTable | SparseRows | CachedPoints:
    if not (isinstance(value, dict) and value.keys() == {"id", "rows"}):
        return _parse_features(value)
    if not (
        isinstance(value["id"], str) and type(value["rows"]) is int and 0 < value["rows"] < 2**31
    ):
        reason = '"id" should be a string, and "rows" a positive integer.'
        raise make_validation_error("invalid_array", reason)
    return CachedPoints(**value)


def _parse_queries(value: Any) -> np.ndarray | ColumnTable | SparseRows | list[str]:
    is_texts = _is_strings(value) and any(parse_time(cell) is None for cell in value)
    return value if is_texts else _parse_features(value)


def _parse_texts(value: Any) -> list[str]:
    if not (isinstance(value, list) and value):
        raise make_validation_error("invalid_array", "The value should be a list of strings.")
    for row, text in enumerate(value):
        if not isinstance(text, str | None):
            raise make_validation_error("invalid_array", "The entry is not a string.", row=row)
    return [text or "" for text in value]


_INTEGERS = make_list_schema({"type": "integer"})
_CELL = {"type": ["number", "string", "boolean", "array", "null"]}
_TABLE = {
    "type": "object",
    "required": ["columns"],
    "properties": {
        "columns": {"type": "object", "additionalProperties": make_list_schema(_CELL)},
        "select": {"type": "boolean", "default": True},
        "kinds": {"type": "object", "additionalProperties": {"enum": list(get_args(Kind))}},
    },
}
_SPARSE = {
    "type": "object",
    "required": ["shape", "indptr", "indices", "data"],
    "properties": {
        **dict.fromkeys(("shape", "indptr", "indices"), _INTEGERS),
        "data": make_list_schema(NUMBER),
    },
}
_CACHED = {
    "type": "object",
    "required": ["id", "rows"],
    "properties": {"id": {"type": "string"}, "rows": {"type": "integer"}},
}
_LISTS = list(map(make_list_schema, (make_list_schema(NUMBER), NUMBER, {"type": "string"})))
_FORMS = WithJsonSchema({"anyOf": [*_LISTS, _TABLE, _SPARSE]})

Features = Annotated[np.ndarray | ColumnTable | SparseRows, PlainValidator(_parse_features), _FORMS]
GraphPoints = Annotated[
    np.ndarray | ColumnTable | SparseRows | CachedPoints,
    PlainValidator(_parse_points),
    WithJsonSchema({"anyOf": [*_LISTS, _TABLE, _SPARSE, _CACHED]}),
]
Queries = Annotated[
    np.ndarray | ColumnTable | SparseRows | list[str], PlainValidator(_parse_queries), _FORMS
]
Texts = Annotated[
    list[str],
    PlainValidator(_parse_texts),
    WithJsonSchema(make_list_schema({"type": ["string", "null"]})),
]


class WithFeatures(Request):
    """A request with `points`. The service keeps here what it derives from them for the request."""

    _table: Any = None
    """An uploaded file's table, which replaces parsing `points` again."""
    _features: Any = None
    _source: Any = None
    """The graph of a dataset, in place of the request's own."""
    _warnings: list[WarningDetail] = PrivateAttr(default_factory=list)
    """About this request's file or queries, so not stored with a graph."""


class ColumnUse(Response):
    """How one column of a table was used."""

    name: str
    kind: Literal[Kind, "unused"]
    missing: int | None = make_optional_field()
    """The number of rows in which the cell is missing, if there are any."""
    reason: str | None = make_optional_field()
    """Why an unused column is not a feature."""
