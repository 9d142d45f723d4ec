"""Converts arrays, data frames and sparse matrices to request fields."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np

from api_schemas.graph import GraphInfo
from fraclap.client.errors import InvalidInputError
from fraclap.client.frames import (
    align_to_index,
    convert_cell,
    convert_frame,
    convert_series,
    convert_times,
    open_frame,
    open_series,
)

type Fields = dict[str, Any]


def convert_arguments(arguments: Mapping[str, Any]) -> Fields:
    """Return the request fields for a method's `arguments`, omitting those that are None."""
    fields = {name: value for name, value in arguments.items() if value is not None}
    points = fields.pop("points", None)
    frame = open_frame(points, "points")
    names = [] if frame is None else list(frame.columns)
    rows = fields.get("texts") if points is None else points
    for name in sorted(fields.keys() & {"labels", "values"}):
        if isinstance(fields[name], str):
            fields[name] = get_column(frame, fields[name], name)
        # A target is never a feature, whether it is given by its name or as the frame's column.
        targets = getattr(fields[name], "columns", [getattr(fields[name], "name", None)])
        names = [each for each in names if not (isinstance(each, str) and each in targets)]
        fields[name] = _convert_targets(align_to_index(fields[name], rows, name))
    if "verified" in fields:
        fields["verified"] = _convert_targets(align_to_index(fields["verified"], rows, "verified"))
    if np.ndim(fields.get("noise", 0)):
        fields["noise"] = _convert_targets(align_to_index(fields["noise"], rows, "noise"))
    if "texts" in fields:
        fields["texts"] = convert_texts(fields["texts"])
    if "queries" in fields:
        fields["queries"] = convert_features(fields["queries"], "queries")
    if isinstance(priors := fields.get("class_priors"), Mapping):
        fields["class_priors"] = {_format_class(label): prior for label, prior in priors.items()}
    if isinstance(points, GraphInfo | str):
        return {"graph_id": getattr(points, "id", points), **fields}
    if hasattr(fields.get("edges"), "tocoo"):
        fields |= _convert_adjacency(fields["edges"])
    elif hasattr(points, "tocoo") and "edges" not in fields and points.shape == points.shape[::-1]:
        return _convert_adjacency(points) | fields
    if frame is not None:
        return {"points": convert_frame(frame, names), **fields}
    return fields if points is None else {"points": convert_features(points, "points"), **fields}


def get_column(frame: Any, name: str, field: str) -> Any:
    if frame is None or name not in frame.columns:
        reason = t"{field:option} is {name!r}, but {'points':option} has no column of that name."
        raise InvalidInputError.from_reason("no_such_column", reason, field)
    return frame.get_column(name)


def convert_features(value: Any, field: str) -> Any:
    """Return rows of features as a matrix, a table, a CSR matrix or a list of strings."""
    if (frame := open_frame(value, field)) is not None:
        return convert_frame(frame, list(frame.columns))
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "tocoo"):
        matrix = value.tocsr()
        return {name: getattr(matrix, name) for name in ("shape", "indptr", "indices", "data")}
    if (series := open_series(value)) is not None:
        return convert_series(series)
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | date):
        return list(map(convert_cell, value))
    try:
        array = np.asarray(
            np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else value
        )
    except ValueError:  # ragged: request validation reports the row
        return value
    if array.dtype.kind not in "biuf" and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.dtype.kind in "mM" and array.ndim == 1:
        return convert_times(array)
    if array.dtype.kind == "O" and array.ndim == 1:
        return list(map(convert_cell, array))
    return array if array.dtype.kind in "biuf" else array.tolist()


def convert_texts(texts: Any) -> Any:
    """Return a sequence of strings as a list, with None for a missing one."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        return texts  # request validation reports it
    series = open_series(texts)
    return [convert_entry(text) for text in (texts if series is None else series.to_list())]


def _convert_adjacency(matrix: Any) -> Fields:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        reason = f"An adjacency matrix must be square, not {matrix.shape}."
        raise InvalidInputError.from_reason("invalid_array", reason, "edges")
    entries = matrix.tocsr().tocoo()  # conversion to CSR sums duplicate entries
    edges = np.column_stack([entries.row, entries.col, entries.data.astype(np.float64)])
    return {"edges": edges[entries.data != 0], "nodes": matrix.shape[0]}


def _convert_targets(targets: Any) -> Any:
    """Return labels or values with None in place of NaN, NA and masked entries."""
    if isinstance(targets, Mapping):
        return {str(row): convert_entry(entry) for row, entry in targets.items()}
    if isinstance(targets, list | tuple):
        return list(map(convert_entry, targets))
    if (series := open_series(targets)) is not None and not series.dtype.is_float():
        return list(map(convert_entry, series.to_list()))
    array = targets if np.ma.isMA(targets) else np.asarray(targets)
    if np.ma.isMA(array) or (array.ndim > 0 and array.dtype.kind not in "biuf"):
        return list(map(convert_entry, array.tolist()))
    if array.ndim == 0 or array.dtype.kind != "f":
        return array
    rows = np.flatnonzero(~np.isnan(array).all(axis=tuple(range(1, array.ndim))))
    if len(rows) == len(array):
        return array
    entries: list[Any] = [None] * len(array)
    for row, entry in zip(rows.tolist(), array[rows].tolist(), strict=True):
        entries[row] = entry
    return entries


def convert_entry(entry: Any) -> Any:
    if entry is None or type(entry) is str:
        return entry
    if isinstance(entry, np.ndarray | np.generic):
        entry = entry.tolist()
    if isinstance(entry, list | tuple):
        return None if all(map(_is_missing, entry)) else entry
    return None if _is_missing(entry) else entry


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"


def _format_class(label: Any) -> str:
    """Return `label` as a JSON object key."""
    return str(label).lower() if isinstance(label, bool | np.bool_) else str(label)
