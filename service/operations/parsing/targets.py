"""Parses a request's labels or values, and its class priors."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from api_schemas.arrays import MAX_MAGNITUDE, is_number
from api_schemas.messages import Message
from api_schemas.propagation import WithLabels
from service.operations.limits import check_size
from service.settings import Settings
from service.tables.targets import is_unlabeled_marker
from solver import InvalidInputError, LabeledData

_TYPE_NAMES = frozendict({str: "a string", int: "an integer", bool: "a boolean"})
_MAX_KEY_DIGITS = 18  # of a row index that fits 64 bits
_NULL_HINT = "Use null for an unlabeled point."


@dataclass(frozen=True)
class ParsedTargets:
    labels: LabeledData
    classes: list[Any] | None = None
    """The class of each class index, sorted."""
    is_scalar: bool = True
    """Whether the values were numbers, and not vectors."""

    def to_list(self, targets: np.ndarray) -> list[Any]:
        """Convert class indices (−1 for null) or rows of values to the form of the request."""
        if self.classes is not None:
            return np.array([*self.classes, None], dtype=object)[targets].tolist()
        return (targets[:, 0] if self.is_scalar else targets).tolist()


def parse_targets(
    request: WithLabels, point_count: int, settings: Settings, allow_empty: bool = False
) -> ParsedTargets:
    field = "labels" if request.values is None else "values"
    raw = getattr(request, field)
    entries = _collect_entries({} if raw is None else raw, field, point_count, request.unlabeled)
    if not entries and not allow_empty:
        hint = t"Label at least one; {'suggest':operation} selects which."
        raise InvalidInputError("no_labels", "No point is labeled.", field, hint=hint)
    parsed = _parse_values(entries) if field == "values" and entries else _parse_classes(entries)
    is_full_list = len(entries) == point_count and not isinstance(raw, dict)
    classes = parsed.classes or []
    can_have_marker = is_full_list and request.unlabeled is None and len(classes) > 2
    if can_have_marker and (marker := _find_marker(parsed)) is not None:
        hint = (
            t"If that means unlabeled, set {('unlabeled', marker):option}. If it is a class, give "
            t"{field:option} as an object from row index to class."
        )
        reason = f"Every point has a label, and some are {json.dumps(marker)}."
        raise InvalidInputError("nothing_to_predict", reason, "unlabeled", hint=hint)
    check_size(point_count * parsed.labels.output_count, "max_scores", settings, field)
    return parsed


def _find_marker(parsed: ParsedTargets) -> int | str | None:
    """Return a class that probably means unlabeled: −1, or a majority such as `Unknown`."""
    classes, counts = parsed.classes or [], np.bincount(parsed.labels.targets)
    if -1 in classes:
        return -1
    label, is_majority = classes[counts.argmax()], 2 * counts.max() > counts.sum()
    return label if is_majority and isinstance(label, str) and is_unlabeled_marker(label) else None


def count_targets(request: Any) -> tuple[int, int]:
    """Return the numbers of labeled points and of classes or outputs, without validating them."""
    labels, values = getattr(request, "labels", None), getattr(request, "values", None)
    if (raw := values if labels is None else labels) is None:
        return 0, 0
    if isinstance(raw, np.ndarray):
        first = raw.reshape(len(raw), -1)[:, 0] if raw.size else np.empty(0)
        first = first[(first == first) & ~(_is_marker(first, request.unlabeled) & (raw.ndim == 1))]
        return len(first), raw[:1].size if labels is None else len(np.unique(first))
    all_entries = raw.values() if isinstance(raw, dict) else raw
    entries = [x for x in all_entries if x is not None and _is_labeled(x, request.unlabeled)]
    if labels is None:
        return len(entries), len(entries[0]) if entries and isinstance(entries[0], list) else 1
    # The parser rejects entries of any other type, which may be unhashable.
    return len(entries), len({entry for entry in entries if isinstance(entry, str | int | float)})


def _is_marker(entry: Any, marker: Any) -> Any:
    """Compare with `unlabeled`, elementwise for an array. As in JSON, true is not 1."""
    is_boolean = entry.dtype == bool if isinstance(entry, np.ndarray) else isinstance(entry, bool)
    return (entry == marker) & (is_boolean == isinstance(marker, bool))


def _is_labeled(entry: Any, marker: Any) -> bool:
    return marker is None or isinstance(entry, np.ndarray) or not _is_marker(entry, marker)


def _collect_entries(raw: Any, field: str, point_count: int, marker: Any) -> dict[int, Any]:
    """Return the entry of each labeled row, in ascending order of rows."""
    pairs: Any
    if isinstance(raw, dict):
        pairs = [(_parse_row(key, field, point_count), entry) for key, entry in raw.items()]
        pairs.sort(key=lambda pair: pair[0])
        for (row, _), (next_row, _) in pairwise(pairs):
            if row == next_row:
                raise InvalidInputError("invalid_row", "The row is given twice.", field, row=row)
    elif len(raw) in (0, point_count):
        pairs = enumerate(raw.tolist() if isinstance(raw, np.ndarray) else raw)
    else:
        reason = t"{field:option} has {len(raw):,} entries, but there are {point_count:,} points."
        hint = "Give one per point, with null if unlabeled, or an object from row index to entry."
        raise InvalidInputError("wrong_length", reason, field, hint=hint)
    return {row: entry for row, entry in pairs if entry is not None and _is_labeled(entry, marker)}


def _parse_row(key: Any, field: str, point_count: int) -> int:
    text = str(key)
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_KEY_DIGITS):
        reason = t"Every key of {field:option} must be a row index from 0 to {point_count - 1}."
        raise InvalidInputError("invalid_row", reason, field)
    if (row := int(text)) >= point_count:
        reason = t"There is no such row: the last is {point_count - 1:row}."
        raise InvalidInputError("invalid_row", reason, field, row=row)
    return row


def _parse_class(row: int, entry: Any, field: str = "labels") -> str | int | bool:
    entry = entry.item() if isinstance(entry, np.generic) else entry
    if isinstance(entry, float) and entry.is_integer():
        entry = int(entry)
    if isinstance(entry, str) or (isinstance(entry, int) and -(2**63) <= entry < 2**63):
        return entry
    is_fraction = isinstance(entry, float) and np.isfinite(entry)
    hint = t"Send real targets as {'values':option}." if is_fraction else _NULL_HINT
    reason = "The label is not a string, a 64-bit integer or a boolean."
    if isinstance(entry, list | np.ndarray):
        reason, hint = "The label is a list, but a point has one class.", t"Send one of them."
    raise InvalidInputError("invalid_label", reason, field, row=row, hint=hint)


def _parse_classes(entries: dict[int, Any]) -> ParsedTargets:
    rows, labels = list(entries), [_parse_class(*item) for item in entries.items()]
    for row, label in zip(rows, labels, strict=True):
        if type(label) is not type(labels[0]):
            actual, expected = _TYPE_NAMES[type(label)], _TYPE_NAMES[type(labels[0])]
            reason = t"The label is {actual}, but that of {rows[0]:row} is {expected}."
            hint = t"Use one type for all classes, and null or {'unlabeled':option} for the rest."
            raise InvalidInputError("mixed_labels", reason, "labels", row=row, hint=hint)
    classes = sorted(set(labels))
    index_of = {label: index for index, label in enumerate(classes)}
    targets = np.array([index_of[label] for label in labels], np.int64)
    return ParsedTargets(LabeledData(np.array(rows, np.int64), targets, len(classes) or 1), classes)


def _parse_values(entries: dict[int, Any]) -> ParsedTargets:
    rows = list(entries)
    values = [x.tolist() if isinstance(x, np.ndarray) else x for x in entries.values()]
    is_scalar = not isinstance(values[0], list)
    length = 1 if is_scalar else len(values[0])
    reason: Message
    hint: Message | None
    for row, value in zip(rows, values, strict=True):
        numbers = value if isinstance(value, list) else [value]
        if not numbers or not all(map(is_number, numbers)):
            reason = "The value is not a number or a list of numbers."
            hint = t"Send classes as {'labels':option}."
        elif isinstance(value, list) == is_scalar or len(numbers) != length:
            reason, hint = t"The value differs in length from that of {rows[0]:row}.", None
        elif not all(abs(number) <= MAX_MAGNITUDE for number in numbers):
            reason, hint = f"The value is not finite, or exceeds ±{MAX_MAGNITUDE:g}.", _NULL_HINT
        else:
            continue
        raise InvalidInputError("invalid_value", reason, "values", row=row, hint=hint)
    targets = np.array(values, np.float64).reshape(len(rows), -1)
    return ParsedTargets(LabeledData(np.array(rows, np.int64), targets), None, is_scalar)


def parse_priors(raw: str | dict[str, float] | None, classes: list[Any]) -> np.ndarray | None:
    """Return the frequency of each of `classes`, normalized to sum to 1."""
    if not isinstance(raw, dict):
        return None if raw is None else np.full(len(classes), 1 / len(classes))
    names = dict.fromkeys(x if isinstance(x, str) else json.dumps(x) for x in classes)
    field = "class_priors"
    if unknown := [index for index, name in enumerate(raw) if name not in names]:
        reason = t"Key {unknown[0]} (zero-based) of {field:option} is an unknown class."
        hint = "Label a point with it, or remove it."
    elif missing := [index for index, name in enumerate(names) if name not in raw]:
        reason = t"Class {missing[0]} (sorted, zero-based) is missing from {field:option}."
        hint = "Give a frequency for every class."
    elif not (largest := max(raw.values())) > 0:
        reason, hint = t"All of {field:option} are 0.", "Give a positive frequency."
    else:
        priors = np.array([raw[name] for name in names]) / largest
        return priors / priors.sum()
    raise InvalidInputError("invalid_priors", reason, field, hint=hint)


def parse_verified(
    raw: Any, point_count: int, marker: Any, classes: list[Any]
) -> dict[int, int] | None:
    """Return the index in `classes` of each verified row's class, or −1 if it is not there."""
    if raw is None:
        return None
    index_of, verified = {label: index for index, label in enumerate(classes)}, {}
    for row, entry in _collect_entries(raw, "verified", point_count, marker).items():
        if type(label := _parse_class(row, entry, "verified")) is not type(classes[0]):
            actual, expected = _TYPE_NAMES[type(label)], _TYPE_NAMES[type(classes[0])]
            reason = t"The class is {actual}, but each of {'labels':option} is {expected}."
            raise InvalidInputError("mixed_labels", reason, "verified", row=row)
        verified[row] = index_of.get(label, -1)
    return verified
