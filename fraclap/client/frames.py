"""Converts pandas, polars and Arrow frames and series to the columns of a request."""

from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
lazy import narwhals as nw

from api_schemas.features import format_scalar
from fraclap.client.errors import InvalidInputError

_DAY = np.timedelta64(1, "D")


def open_frame(value: Any, field: str) -> Any:
    """Return `value` as a narwhals frame, or None if it is not a data frame."""
    if not hasattr(value, "columns"):
        return None
    try:
        frame = nw.from_native(value, pass_through=True)
    except nw.exceptions.DuplicateError:
        reason = t"{field:option} has two columns of the same name."
        raise InvalidInputError.from_reason(
            "ambiguous_column", reason, field, "Rename one."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def open_series(value: Any) -> Any:
    """Return `value` as a narwhals series, or None if it is not a series."""
    if isinstance(value, np.ndarray | list | tuple):
        return None
    series = nw.from_native(value, allow_series=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def convert_frame(frame: Any, names: list[Any]) -> dict[str, Any]:
    """Return the columns `names` as a table. Numbered columns are a matrix, so all are features."""
    columns = {str(name): convert_series(frame.get_column(name)) for name in names}
    return {"columns": columns, "select": names != list(range(len(names)))}


def convert_series(series: Any) -> np.ndarray | list[Any]:
    """Return the cells of a narwhals series, with NaN or None for a missing one."""
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return (series.cast(nw.Float64) if series.null_count() else series).to_numpy()
    if dtype in (nw.Datetime, nw.Duration):
        return convert_times(series.to_numpy())
    is_vector = dtype in (nw.List, nw.Array)
    cells = series.to_numpy() if is_vector else series.to_list()
    cells = [
        None if is_null else cell for cell, is_null in zip(cells, series.is_null(), strict=True)
    ]
    if (
        isinstance(cells[0] if cells else None, np.ndarray)
        and (matrix := _stack(cells)) is not None
    ):
        return matrix
    cells = [cell if type(cell) is str else convert_cell(cell) for cell in cells]
    return list(map(format_scalar, cells)) if dtype in (nw.Categorical, nw.Enum) else cells


def convert_times(array: np.ndarray) -> np.ndarray | list[str]:
    """Convert datetime64 of any unit to ISO 8601, and timedelta64 to days."""
    if array.dtype.kind == "m":
        return array.astype("timedelta64[us]") / _DAY
    return np.datetime_as_string(array.astype("datetime64[us]")).tolist()


def _stack(cells: list[Any]) -> np.ndarray | None:
    try:
        matrix = np.stack(cells)
    except ValueError:  # ragged or missing: the service reports or imputes the row
        return None
    return matrix if matrix.dtype.kind in "iuf" else None


def convert_cell(cell: Any) -> Any:
    """Return a value of any type as one that MessagePack can encode."""
    match cell:
        case np.datetime64():
            return str(cell.astype("datetime64[us]"))
        case np.ndarray() | np.generic():
            return cell.tolist()
        case date() | time():
            return cell.isoformat()
        case timedelta():
            return cell / timedelta(days=1)
        case Decimal():
            return float(cell)
        case None | str() | int() | float() | list() | tuple() | dict():
            return cell
    return str(cell)


def align_to_index(targets: Any, rows: Any, field: str) -> Any:
    """Pair pandas `targets` with pandas `rows` by index. Anything else is paired by position.

    Position also pairs two objects of one length if one has lost its index, by `reset_index`.
    """
    expected, actual = getattr(rows, "index", None), getattr(targets, "index", None)
    if not (hasattr(expected, "is_unique") and hasattr(actual, "is_unique")):
        return targets
    assert expected is not None
    assert actual is not None
    if expected.equals(actual):
        return targets
    is_known = actual.isin(expected)
    if is_known.all() or expected.isin(actual).all():
        if expected.is_unique and actual.is_unique:
            return targets.astype(object).reindex(expected)
        reason = t"{field:option} cannot be paired with the rows by index: an index has repeats."
    elif len(expected) == len(actual) and (
        not is_known.any() or _is_default_index(expected) or _is_default_index(actual)
    ):
        return targets
    else:
        reason = t"{field:option} has index values that no row has: {(~is_known).sum():,}."
    hint = "Give both the same unique index."
    raise InvalidInputError.from_reason("misaligned", reason, field, hint)


def _is_default_index(index: Any) -> bool:
    return index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
