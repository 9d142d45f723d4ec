"""The handlers that change and read a dataset's labels."""

import math
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from api_schemas.arrays import MAX_MAGNITUDE, is_number
from api_schemas.datasets import (
    MAX_ID_LENGTH,
    DatasetInfo,
    DatasetLabels,
    LabelChange,
    LabelHistory,
    LabelHistoryRequest,
    OnDataset,
    UpdateLabelsRequest,
    quote_text,
)
from service.datasets.catalog import make_cursor_error
from service.datasets.snapshot import Snapshot, describe_dataset
from service.datasets.transaction import Change, commit_change
from service.errors import InvalidRequestError

_CURSOR = re.compile(r"([0-9]{1,15})-([0-9]{1,15})")  # a log entry, and a change within it
_HISTORY_BATCH_ENTRIES = 32
_TYPE_NAMES = frozendict({str: "a string", int: "an integer", bool: "a boolean", float: "a value"})


def update_labels(request: UpdateLabelsRequest, snapshot: Snapshot) -> DatasetInfo:
    """Set or remove labels. The response is sent once all of the changes are durable."""
    field = "labels" if request.values is None else "values"
    entries = getattr(request, field)

    def plan_labels(latest: Snapshot) -> dict[str, Any]:
        latest.find_rows(entries, field)
        return parse_labels(entries, latest.labels, field)

    change = Change(plan_labels=plan_labels, author=request.author)
    return describe_dataset(snapshot.name, commit_change(snapshot, change))


def parse_labels(
    entries: Mapping[str, Any], stored: Mapping[str, Any], field: str
) -> dict[str, Any]:
    """Validate `entries`, which must be of one type with the `stored` labels that they leave.

    Numbers are real values if the dataset holds values, if `field` is "values", or if they are the
    first labels and any is a float. Otherwise whole numbers are classes.
    """
    labels = {row_id: _parse_label(row_id, entry, field) for row_id, entry in entries.items()}
    present = {row_id: label for row_id, label in labels.items() if label is not None}
    first = next(((key, label) for key, label in stored.items() if key not in entries), None)
    has_floats = any(type(x) is float for x in (first[1:] if first else present.values()))
    replaces_values = not first and type(next(iter(stored.values()), None)) is float
    for row_id, label in present.items():
        if is_number(label) and (field == "values" or has_floats or replaces_values):
            label = float(label)
        elif type(label) is float and label.is_integer() and abs(label) < 2**63:
            label = int(label)
        labels[row_id], first = label, first or (row_id, label)
        if (actual := _describe_type(label)) != (expected := _describe_type(first[1])):
            reason = f"The label of {quote_text(row_id)} is {actual}, "
            reason += f"but that of {quote_text(first[0])} is {expected}."
            hint = (
                t"Use one type for all. Send whole numbers as {'values':option} if they are real."
            )
            raise InvalidRequestError("mixed_labels", reason, field, hint=hint)
    return labels


def _describe_type(label: Any) -> str:
    return _TYPE_NAMES.get(type(label)) or f"a list of {len(label):,} values"


def _is_finite_number(entry: Any) -> bool:
    return is_number(entry) and abs(entry) <= MAX_MAGNITUDE and not math.isnan(entry)


def _parse_label(row_id: str, entry: Any, field: str) -> Any:
    entry = entry.tolist() if isinstance(entry, np.ndarray) else entry
    if isinstance(entry, list) and entry and all(map(_is_finite_number, entry)):
        return list(map(float, entry))
    is_class = type(entry) is bool or (type(entry) is str and 0 < len(entry) <= MAX_ID_LENGTH)
    is_in_range = _is_finite_number(entry) and (type(entry) is float or -(2**63) <= entry < 2**63)
    if entry is None or is_in_range or (is_class and field != "values"):
        return entry
    expected = "a finite number or a list of them"
    if field != "values":
        expected = f"a string of 1 to {MAX_ID_LENGTH:,} characters, a boolean, {expected}"
    reason = f"The label of {quote_text(row_id)} is not {expected}."
    raise InvalidRequestError("invalid_label", reason, field, hint="Use null to remove a label.")


def get_labels(request: OnDataset, snapshot: Snapshot) -> DatasetLabels:
    """The label of every labeled row, by id."""
    return DatasetLabels(labels=snapshot.labels, version=snapshot.head.version)


def get_history(request: LabelHistoryRequest, snapshot: Snapshot) -> LabelHistory:
    """Every label change with its author and time, oldest first, a page at a time."""
    if not (match := _CURSOR.fullmatch("0-0" if request.cursor is None else request.cursor)):
        raise make_cursor_error()
    start, skipped_count = map(int, match.groups())
    remaining = (
        (f"{position}-{index}", entry, change)
        for position, entry in enumerate(snapshot.iter_log(start, _HISTORY_BATCH_ENTRIES), start)
        for index, change in enumerate(entry.changes)
        if position > start or index >= skipped_count
    )
    changes = [
        LabelChange(
            id=row_id,
            label=label,
            previous=previous,
            author=entry.author,
            time=entry.time,
            version=entry.version,
        )
        for _, entry, (row_id, label, previous) in islice(remaining, request.limit)
    ]
    return LabelHistory(changes=changes, next_cursor=next(remaining, [None])[0])
