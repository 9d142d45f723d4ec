"""Fields that are nested lists in JSON and numpy arrays in Python."""

from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator, WithJsonSchema

from api_schemas.base import make_validation_error

MAX_MAGNITUDE = 1e150  # squares and their sums must fit a double

NUMBER = {"type": "number"}
NUMBER_OR_NULL = {"type": ["number", "null"]}

_NOT_AN_ARRAY = "The value should be an array of real numbers with one or two axes."
_NOT_FINITE = f"The entry is not a finite number of magnitude at most {MAX_MAGNITUDE:g}."
_MISSING = "The value is missing (NaN or null)."
_MISSING_HINT = "Enter a number or remove the row. In a table of named columns, it may be empty."


def make_list_schema(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def _check_rows(rows: list | tuple) -> None:
    """Raise at the first invalid entry. Slow, so it runs only if numpy cannot convert `rows`."""
    width = len(rows[0]) if isinstance(rows[0], list | tuple | np.ndarray) else None
    for index, row in enumerate(rows):
        is_nested = isinstance(row, list | tuple | np.ndarray)
        if is_nested != (width is not None):
            reason, hint = (
                t"The row differs in form from {0:row}.",
                "Give all lists or all numbers.",
            )
            raise make_validation_error("invalid_array", reason, row=index, hint=hint)
        if is_nested and len(row) != width:
            reason = t"The row has {len(row)} numbers, but {0:row} has {width}."
            raise make_validation_error("invalid_array", reason, row=index)
        for column, cell in enumerate(row) if is_nested else [(None, row)]:
            if cell is None:
                raise make_validation_error(
                    "invalid_array", _MISSING, row=index, column=column, hint=_MISSING_HINT
                )
            if not is_number(cell) or abs(cell) > MAX_MAGNITUDE:
                cause = _NOT_FINITE if is_number(cell) else "The entry is not a number."
                raise make_validation_error("invalid_array", cause, row=index, column=column)


def parse_numeric_array(value: Any) -> np.ndarray:
    """Validate a non-empty vector or matrix of finite numbers. An array keeps its dtype."""
    if not isinstance(value, list | tuple | np.ndarray):
        raise make_validation_error("invalid_array", _NOT_AN_ARRAY)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0, dtype=object)
    if not isinstance(value, np.ndarray) and (array.dtype.kind not in "iuf" or array.ndim > 2):
        _check_rows(value)
        array = np.array(value, dtype=np.float64)  # integers too long for 64 bits
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise make_validation_error("invalid_array", _NOT_AN_ARRAY)
    if array.size == 0:
        raise make_validation_error("invalid_array", "The array needs at least one number.")
    if (
        array.dtype.kind == "f"
        and not -MAX_MAGNITUDE <= float(array.min()) <= float(array.max()) <= MAX_MAGNITUDE
    ):
        first = int(np.argmin(np.abs(array, dtype=np.float64) <= MAX_MAGNITUDE))
        row, column = divmod(first, array.shape[1]) if array.ndim == 2 else (first, None)
        reason, hint = (
            (_MISSING, _MISSING_HINT) if np.isnan(array.flat[first]) else (_NOT_FINITE, None)
        )
        raise make_validation_error("not_finite", reason, row=row, column=column, hint=hint)
    return array


def _parse_points(value: Any) -> np.ndarray:
    array = parse_numeric_array(value)
    return array.reshape(len(array), -1)


def _to_float_array(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.array(value, dtype=np.float64)


_ONE_OR_TWO_AXES = WithJsonSchema(
    {"anyOf": [make_list_schema(make_list_schema(NUMBER)), make_list_schema(NUMBER)]}
)

# Requests: validated. `Points` always has two axes; a flat list is points on a line.
Numbers = Annotated[np.ndarray, PlainValidator(parse_numeric_array), _ONE_OR_TWO_AXES]
Points = Annotated[np.ndarray, PlainValidator(_parse_points), _ONE_OR_TWO_AXES]

# Responses: one or two axes, where NaN in Python is null in JSON.
Floats = Annotated[
    np.ndarray,
    PlainValidator(_to_float_array),
    WithJsonSchema(make_list_schema({"anyOf": [NUMBER_OR_NULL, make_list_schema(NUMBER_OR_NULL)]})),
]
