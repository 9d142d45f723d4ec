"""Infers which column of a table is to be predicted."""

import re
from statistics import fmean, median_low

from api_schemas.tables import TargetKind
from service.tables.cell_parsing import infer_kind
from service.tables.number_parsing import is_missing
from service.tables.sheet import Sheet, normalize_name

_TARGET_NAMES = frozenset({"label", "labels", "class", "category", "species", "target"})
_FREE_TEXT_NAME = re.compile(
    r".*(text|comment|note|remark|description|message|review|feedback|summary)s?"
    r"|body|title|subject|content|question|query|sentence|utterance|tweet"
)
_SENTENCE_END = re.compile(r"\s\S+[.?!]$|[。？！]$")
_MAX_TEXT_CLASSES = 200
_MAX_INTEGER_CLASSES = 30
_MAX_CANDIDATES = 12
# Averages over the distinct cells. A column with a conventional name may have longer class names.
_MAX_CLASS_WORDS = 3
_MAX_NAMED_CLASS_WORDS = 8
_MAX_CLASS_LENGTH = 60
_DIGIT_RANGE = 10


def infer_target(
    sheet: Sheet, features: list[int], excluded: dict[int, str]
) -> tuple[int | None, TargetKind]:
    """Return the most likely target column, or None, and its kind.

    In order: a column with a conventional name; the last column of class names, preferably with
    empty cells; the last numeric column, if it has empty cells or the only other features are
    times. `features` and `excluded` come from `select_features`.
    """
    for column, name in enumerate(sheet.names):
        if normalize_name(name) in _TARGET_NAMES:
            cells = sheet.get_column(column)
            if column in features and sheet.kinds[column] == "numbers":
                return column, _infer_numeric_kind(cells, has_target_name=True)
            if median_low(_count_words(cells) or [0]) <= _MAX_NAMED_CLASS_WORDS:
                return column, "labels"
    textual = [column for column in features if sheet.kinds[column] == "text"]
    textual += [column for column, reason in excluded.items() if reason == "empty"]
    texts = {i: sheet.get_column(i) for i in sorted(textual, reverse=True)[:_MAX_CANDIDATES]}
    candidates = [i for i, cells in texts.items() if _holds_classes(sheet.names[i], cells)]
    if candidates:
        return max(candidates, key=lambda column: "" in texts[column]), "labels"
    if numeric := [column for column in features if sheet.kinds[column] == "numbers"]:
        cells = sheet.get_column(numeric[-1])
        # A counter, such as a dose from 1 to 10, is a feature once it is the only one left.
        has_feature = len(features) > 1 or "a row number or id" in excluded.values()
        if has_feature and any(map(is_missing, cells)):
            return numeric[-1], _infer_numeric_kind(cells)
        if len(numeric) == 1 and {*map(infer_kind, texts.values())} == {"time"}:
            return numeric[-1], "values"
    return None, "labels"


def _list_distinct(cells: list[str]) -> set[str]:
    return {cell.strip() for cell in set(cells) if not is_missing(cell)}


def _count_words(cells: list[str]) -> list[int]:
    return [len(cell.split()) for cell in _list_distinct(cells)]


def _holds_classes(name: str, cells: list[str]) -> bool:
    """Whether `cells` are few distinct names, and neither free text nor times nor vectors."""
    distinct = _list_distinct(cells)
    return (
        1 < len(set(cells)) <= min(_MAX_TEXT_CLASSES, max(len(cells) // 2, 3))
        and bool(distinct)
        and not _FREE_TEXT_NAME.fullmatch(normalize_name(name))
        and fmean(_count_words(cells)) <= _MAX_CLASS_WORDS
        and fmean(map(len, distinct)) <= _MAX_CLASS_LENGTH
        and 2 * sum(bool(_SENTENCE_END.search(cell)) for cell in distinct) < len(distinct)
        and infer_kind(cells) not in ("time", "vector")
    )


def _infer_numeric_kind(cells: list[str], has_target_name: bool = False) -> TargetKind:
    """Integers are classes if they are few, and repeat or lie close together."""
    distinct = {cell.removesuffix(".0") for cell in _list_distinct(cells)}
    is_integral = all(re.fullmatch("-?[0-9]{1,18}", cell) for cell in distinct)
    if not is_integral or len(distinct) > _MAX_INTEGER_CLASSES:
        return "values"
    numbers = list(map(int, distinct)) or [0]
    has_repeats = 2 * len(distinct) <= sum(not is_missing(cell) for cell in cells)
    is_compact = max(numbers) - min(numbers) < _DIGIT_RANGE
    return "labels" if has_target_name or has_repeats or is_compact else "values"
