"""Converts the arguments of a dataset's methods to request fields."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from api_schemas.datasets import quote_text
from fraclap.client.conversion import (
    Fields,
    convert_arguments,
    convert_entry,
    convert_features,
    convert_texts,
    get_column,
)
from fraclap.client.errors import InvalidInputError
from fraclap.client.frames import convert_cell, convert_frame, open_frame, open_series


def convert_dataset_arguments(arguments: Mapping[str, Any]) -> Fields:
    """Return the request fields for `arguments`, omitting those that are None."""
    fields: Fields = {}
    for name, value in ((name, value) for name, value in arguments.items() if value is not None):
        match name:
            case "id":
                fields[name] = _convert_id(value)
            case "ids" | "exclude":
                fields[name] = _convert_ids(value)
            case "labels" | "values" | "verified":
                fields[name] = _convert_labels(value, name)
            case "certificate":
                fields[name] = convert_dataset_arguments(value)
            case _:
                fields |= convert_arguments({name: value})
    return fields


def convert_rows(ids: Any, points: Any, texts: Any, metadata: Any) -> Fields:
    """Return the fields of a request to upsert rows."""
    fields: Fields = {}
    if (frame := open_frame(points, "points")) is not None:
        id_name = ids if isinstance(ids, str) else getattr(ids, "name", None)
        ids = get_column(frame, ids, "ids") if isinstance(ids, str) else ids
        fields["points"] = convert_frame(frame, [name for name in frame.columns if name != id_name])
    elif points is not None:
        fields["points"] = convert_features(points, "points")
    if texts is not None:
        fields["texts"] = convert_texts(texts)
    if (table := open_frame(metadata, "metadata")) is not None:
        metadata = [
            {str(key): convert_cell(convert_entry(cell)) for key, cell in row.items()}
            for row in table.iter_rows(named=True)
        ]
    return (
        fields | {"ids": _convert_ids(ids)} | ({} if metadata is None else {"metadata": metadata})
    )


def _convert_id(row_id: Any) -> Any:
    """Return an integer as a string. Request validation reports any other type."""
    is_integer = isinstance(row_id, int | np.integer) and not isinstance(row_id, bool)
    return str(row_id) if is_integer or isinstance(row_id, str) else convert_entry(row_id)


def _convert_ids(ids: Any) -> Any:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return ids
    series = open_series(ids)
    return list(map(_convert_id, ids if series is None else series.to_list()))


def _convert_labels(labels: Any, field: str) -> Any:
    if not hasattr(labels, "items"):
        return labels
    entries: dict[Any, Any] = {}
    for key, label in labels.items():
        if (row_id := _convert_id(key)) in entries:
            reason = t"{field:option} repeats the id {quote_text(str(row_id))}."
            raise InvalidInputError.from_reason("duplicate_id", reason, field)
        entries[row_id] = convert_entry(label)
    # A Series of integer classes holds floats if any is missing.
    floats = {row_id: label for row_id, label in entries.items() if isinstance(label, float)}
    if field != "values" and all(x.is_integer() and abs(x) < 2**53 for x in floats.values()):
        entries |= {row_id: int(label) for row_id, label in floats.items()}
    return entries
