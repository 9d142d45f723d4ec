"""Reads target columns as class labels or as real values."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from api_schemas.base import WarningDetail, make_warning
from service.tables.number_parsing import is_missing, parse_number
from service.tables.sheet import Sheet, TableError, format_names, normalize_name, quote_name
from service.tables.writer import unescape_formula

_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)[.,]0")
_LIST_CELL = re.compile(r"""\[\s*(["'].*["']|\d+(,\s*\d+)*)?\s*\]""", re.DOTALL)
_UNLABELED_WORDS = frozenset(
    ["unknown", "unlabeled", "unlabelled", "unassigned", "unclassified", "missing", "tbd", "todo"]
)


def is_unlabeled_marker(label: str) -> bool:
    """Return whether `label` is a common way to write that there is no label."""
    return is_missing(label) or label.strip().lower() in _UNLABELED_WORDS


def read_labels(sheet: Sheet, name: str, unlabeled: str | None = None) -> list[str | None]:
    """Return the stripped text of each cell, or None if it is empty or equals `unlabeled`.

    `1.0` and `1` are one class if both occur: pandas adds `.0` in a column with empty cells.
    """
    cells = sheet.get_column(column := sheet.find_column(name))
    texts = {c: unicodedata.normalize("NFC", unescape_formula(c.strip())) for c in set(cells)}
    markers = {"", (unlabeled or "").strip()}
    distinct = {*texts.values(), *markers}
    if (classes := distinct - markers) and all(map(_LIST_CELL.fullmatch, classes)):
        row = next(row for row, cell in enumerate(cells) if texts[cell] in classes)
        reason = (
            f"{sheet.describe_cell(row, column)} holds a list of labels, but a row has one class."
        )
        hint = (
            "Keep one label per cell, or run once for each class with a column of true and false."
        )
        raise TableError("invalid_label", reason, row=row, column=column, hint=hint)
    labels: dict[str, str | None] = {}
    for cell, text in texts.items():
        if (match := _INTEGER_AS_FLOAT.fullmatch(text)) and match[1] in distinct:
            text = match[1]
        labels[cell] = None if text in markers else text
    return [labels[cell] for cell in cells]


def find_label_warnings(labels: Sequence[str | None]) -> list[WarningDetail]:
    """Warn of classes that are probably unintended: `Cat` and `cat`, or `?` for no label."""
    classes = sorted({label for label in labels if label is not None})
    groups = defaultdict(list)
    for label in classes:
        groups[normalize_name(label).rstrip(".,;")].append(label)
    warnings = []
    if similar := [label for group in groups.values() if len(group) > 1 for label in group]:
        message = t"{format_names(similar)} are separate classes. To merge them, edit the cells."
        warnings.append(make_warning("similar_classes", message))
    if markers := list(filter(is_unlabeled_marker, classes)):
        message = t"{quote_name(markers[0])} counts as a class. "
        message += t"If it means no label, set {'unlabeled':option}."
        warnings.append(make_warning("marker_as_class", message))
    return warnings


def read_values(sheet: Sheet, names: Sequence[str], unlabeled: str | None = None) -> np.ndarray:
    """Return a (row_count, target_count) matrix, with NaN in the unlabeled rows."""
    columns = sheet.find_columns(names)
    sheet = sheet.with_inferred_decimal(columns)
    values = sheet.read_numbers(columns, allow_missing=True).astype(np.float64)
    if unlabeled is not None:
        values[values == parse_number(unlabeled, sheet.decimal)] = np.nan
    is_nan = np.isnan(values)
    if (is_partial := is_nan.any(axis=1) & ~is_nan.all(axis=1)).any():
        row = int(is_partial.argmax())
        reason = f"Row {sheet.get_row_number(row)} fills only some of {format_names(names)}."
        raise TableError("invalid_cell", reason, row=row, hint="Fill all of them, or none.")
    return values
