"""Infers the role of each column: feature, identifier or earlier result."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from api_schemas.tables import TableOptions
from service.tables.cell_parsing import infer_kind
from service.tables.output_columns import find_result_columns
from service.tables.sheet import Sheet, normalize_name
from solver import FeatureColumn

FREE_TEXT = "free text"

_INDEX_NAME = re.compile(r"unnamed:\d+|(index)?level\d+")
_LATITUDE_NAME = re.compile(r"(?i:(^|[\W_])lat(itude)?($|[\W_]))|[a-z]Lat(itude)?$")
_LONGITUDE_NAME = re.compile(r"(?i:(^|[\W_])(lng|lon(g|gitude)?)($|[\W_]))|[a-z]Lon(gitude)?$")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(
    r"|#|index|idx|key|n[or°]\.?|\w*(?<![aeiou])id"
    r"|(row|line|record|serial|sample|case|subject|patient|customer|item|obs)(n[or]\.?|num|number)?"
)
_AXIS_NAME = re.compile(
    r"[xyzt]|(time|second|minute|hour|day|week|month|year|age|depth|step)s?(\W.*)?"
)
_INTEGER = re.compile(r"\s*(\d{1,30})([.,]0+)?\s*")
_CODE = re.compile(r"\s*[^\W\d_]\D{0,20}\d")
_CODE_SAMPLE_ROWS = 200
_MIN_CODE_FRACTION = 0.1
_SAMPLE_ROWS = 16
# On few rows, measurements can be consecutive integers by chance, more often in shuffled order.
_MIN_COUNTER_ROWS = 5
_MIN_SHUFFLED_COUNTER_ROWS = 21


def select_features(
    sheet: Sheet, options: TableOptions, targets: Sequence[str] = ()
) -> tuple[list[int], dict[int, str]]:
    """Return the candidate features, and for each other column the reason that it is excluded."""
    excluded = dict.fromkeys(sheet.find_columns(options.ignore or (), "ignore"), "ignored")
    excluded |= dict.fromkeys(sheet.find_columns(targets), "to be predicted")
    columns: Sequence[int] = range(len(sheet.names))
    if options.columns or options.text_column is not None:
        selected = sheet.find_columns(options.columns or (), "columns")
        if options.text_column is not None:
            selected = list(
                dict.fromkeys([*selected, sheet.find_column(options.text_column, "text_column")])
            )
        excluded = dict.fromkeys({*columns} - {*selected}, "not selected") | excluded
        columns = selected
    else:
        excluded = _find_non_features(sheet, excluded)
    return [column for column in columns if column not in excluded], excluded


def _find_non_features(sheet: Sheet, excluded: dict[int, str]) -> dict[int, str]:
    reasons: dict[int, str] = {i: kind for i, kind in enumerate(sheet.kinds) if kind == "empty"}
    for column, name in enumerate(map(normalize_name, sheet.names)):
        is_text = sheet.kinds[column] == "text"
        is_unnamed = is_text and not name
        if is_unnamed or (_INDEX_NAME.fullmatch(name) and (column == 0 or name[0] != "l")):
            reasons[column] = "an index"
        elif is_text and name in ("label", "labels", "target"):
            reasons[column] = "labels"
    reasons |= dict.fromkeys(find_result_columns(sheet.names), "an earlier result")
    reasons |= dict.fromkeys(sheet.index_columns, "an index") | excluded
    reasons = {i: "an id" for i, name in enumerate(sheet.names) if _ID_NAME.search(name)} | reasons
    numeric = [i for i, kind in enumerate(sheet.kinds) if kind == "numbers" and i not in reasons]
    counters = _find_counters(sheet, numeric) if numeric else []
    has_only_counters = len(counters) == len(numeric) and not _has_free_text(sheet, reasons)
    if numeric and has_only_counters and not _has_counter_name(sheet, numeric[-1]):
        counters.remove(numeric[-1])  # the only feature left is a position on a line
    return reasons | dict.fromkeys(counters, "a row number or id")


def _has_free_text(sheet: Sheet, excluded: dict[int, str]) -> bool:
    textual = (i for i, kind in enumerate(sheet.kinds) if kind == "text" and i not in excluded)
    return any(infer_kind(sheet.get_column(column)) == "text" for column in textual)


def find_code_columns(sheet: Sheet, columns: list[int]) -> list[int]:
    """Find the columns in which integers mix with codes such as `PC 17599`, so all are codes."""
    sample = sheet.sample_rows(_CODE_SAMPLE_ROWS)
    counts = {i: sum(bool(_CODE.match(row[i])) for row in sample) for i in columns}
    return [column for column, count in counts.items() if count > _MIN_CODE_FRACTION * len(sample)]


def find_uninformative_columns(columns: dict[int, FeatureColumn]) -> dict[int, str]:
    """Return the reason to exclude each column whose cells say nothing about similarity.

    Free text is excluded only beside other features, because embedding it needs a model.
    """
    reasons = {}
    for index, column in columns.items():
        present_count = int((~column.is_missing).sum())
        if 2 * present_count < len(column.values):
            reasons[index] = "mostly empty"
        elif column.kind == "category" and len(column.levels) == 1:
            reasons[index] = "constant"
        elif column.kind == "category" and 2 * len(column.levels) > present_count:
            reasons[index] = f"{len(column.levels):,} distinct values in {present_count:,} rows"
    texts = [i for i, column in columns.items() if column.kind == "text" and i not in reasons]
    return reasons | dict.fromkeys(
        texts if len(reasons) + len(texts) < len(columns) else (), FREE_TEXT
    )


def is_geometry_fixed(options: Mapping[str, Any]) -> bool:
    """Whether a request's `options` refer to the axes or the units of its numeric columns."""
    kernel = options.get("kernel")
    has_length_scale = dict(kernel).get("length_scale", "auto") != "auto" if kernel else False
    names = ("epsilon", "period", "functionals", "domain", "operator")
    is_haversine = options.get("metric") == "haversine"
    return has_length_scale or is_haversine or any(options.get(name) for name in names)


def order_coordinates(names: Sequence[str]) -> list[int]:
    """Return the order that `haversine` needs: latitude first, if the `names` say which it is."""
    latitudes, longitudes = (
        [index for index, name in enumerate(names) if pattern.search(name)]
        for pattern in (_LATITUDE_NAME, _LONGITUDE_NAME)
    )
    is_swapped = len(names) == 2 and (latitudes == [1] or longitudes == [0])
    return [1, 0] if is_swapped else list(range(len(names)))


def _has_counter_name(sheet: Sheet, column: int) -> bool:
    return bool(_COUNTER_NAME.fullmatch(normalize_name(sheet.names[column])))


def _find_counters(sheet: Sheet, columns: list[int]) -> list[int]:
    """Find integer columns that are named like ids, zero-padded, or a permutation of a range."""
    sample, row_count = sheet.sample_rows(_SAMPLE_ROWS), sheet.row_count
    counters, candidates = [], []
    for column in columns:
        name = sheet.names[column]
        texts = [match[1] for row in sample if (match := _INTEGER.fullmatch(row[column]))]
        numbers = set(map(int, texts))
        is_padded = any(text.lstrip("0") not in (text, "") for text in texts)
        if len(texts) == len(sample) and not name:
            counters.append(column)
        elif len(numbers) < len(sample) or _AXIS_NAME.fullmatch(normalize_name(name)):
            continue
        elif is_padded or _has_counter_name(sheet, column):
            counters.append(column)
        elif row_count / 4 < max(numbers) - min(numbers) < row_count:
            candidates.append(column)
    if candidates and row_count >= _MIN_COUNTER_ROWS:
        sheet = sheet.with_inferred_decimal(candidates)
        values = sheet.read_numbers(candidates, allow_missing=True).astype(np.float64)
        if row_count >= _MIN_SHUFFLED_COUNTER_ROWS:
            values.sort(axis=0)
        counters += compress(candidates, (np.diff(values, axis=0) == 1).all(axis=0))
    return counters
