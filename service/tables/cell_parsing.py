"""Parses the cells of a column as numbers, booleans, times, vectors, categories or free text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from api_schemas.arrays import MAX_MAGNITUDE
from api_schemas.features import Cells, format_scalar, parse_time
from service.tables.number_parsing import is_missing, parse_number
from solver import MAX_ONE_HOT_CATEGORIES, FeatureColumn, FeatureKind

type _Parsed = float | np.ndarray | None

_BOOLEANS = frozendict(true=1.0, false=0.0)
_VECTOR = re.compile(r"[\[({]\s*([-+.\d][-+.,\d\sEeafilnu]*)[\])}]")
_WORD = re.compile(r"\S*[^\W\d_]\S*")
_SAMPLE_SIZE = 64
_SAMPLE_LENGTH = 100  # characters of each sampled cell
_MAX_CATEGORY_WORDS = 3  # on average, if most cells repeat
_MIN_TEXT_WORDS = 1.5  # on average, if most cells are distinct
_MIN_UNSPACED_TEXT_LETTERS = 5  # on average, in a script that has no spaces between words


class CellError(Exception):
    """The cell in `row` is invalid. `predicate` completes a sentence about it."""

    def __init__(self, row: int, predicate: str) -> None:
        self.row, self.predicate = row, predicate


def _parse_vector(text: str) -> np.ndarray | None:
    """Parse a list as JSON, Python, numpy or PostgreSQL writes it."""
    if not (match := _VECTOR.fullmatch(text)):
        return None
    try:
        return np.array(match[1].replace("null", "nan").replace(",", " ").split(), np.float64)
    except ValueError:
        return None


_PARSERS: dict[FeatureKind, tuple[Callable[[str], _Parsed], str]] = {
    "boolean": (lambda text: _BOOLEANS.get(text.lower(), parse_number(text, ".")), "true or false"),
    "time": (parse_time, "an ISO 8601 date or time"),
    "vector": (_parse_vector, "a list of numbers"),
    "number": (lambda text: parse_number(text, "."), "a number"),
}


def parse_column(name: str, cells: Cells, kind: FeatureKind | None = None) -> FeatureColumn:
    """Parse `cells` as `kind`, which is inferred by default. Raise CellError if one is invalid."""
    if isinstance(cells, np.ndarray):
        if kind not in ("category", "text"):
            kind = kind or ("number" if cells.ndim == 1 else "vector")
            return FeatureColumn(name, kind, cells.reshape(len(cells), -1))
        cells = list(map(format_scalar, cells.tolist()))
    levels, indices = _factorize_cells(cells)
    kind = kind or _infer_kind(levels, indices)
    if kind not in _PARSERS:
        return FeatureColumn(name, kind, indices, levels)
    parse, expected = _PARSERS[kind]
    parsed = list(map(parse, levels))
    width = next((np.size(value) for value in parsed if value is not None), 1)
    if kind == "vector":
        expected = f"a list of {width} numbers like the column's first cell"
    invalid = [i for i, value in enumerate(parsed) if value is None or np.size(value) != width]
    if not invalid:
        values = np.vstack([np.array(parsed).reshape(-1, width), np.full(width, np.nan)])
        invalid = np.flatnonzero((np.abs(values) > MAX_MAGNITUDE).any(axis=1)).tolist()
        expected = "finite"
    if invalid:
        rows = np.flatnonzero(np.isin(indices, invalid))
        count = f" ({len(rows):,} rows are not)" if len(rows) > 1 else ""
        raise CellError(int(rows[0]), f"is not {expected}{count}")
    return FeatureColumn(name, kind, values[indices])


def infer_kind(cells: Sequence[str]) -> FeatureKind:
    return _infer_kind(*_factorize_cells(cells))


def _factorize_cells(cells: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct stripped cells, and each cell's index into them, or −1 if missing."""
    levels: dict[str, int] = {}
    index_of = dict.fromkeys(cells, -1)
    for cell in index_of:
        if not is_missing(cell) and cell != "NaT":
            text = unicodedata.normalize("NFC", cell.strip())
            index_of[cell] = levels.setdefault(text, len(levels))
    return list(levels), np.fromiter(map(index_of.__getitem__, cells), np.int64, len(cells))


def _infer_kind(levels: list[str], indices: np.ndarray) -> FeatureKind:
    if not (sample := levels[:: len(levels) // _SAMPLE_SIZE + 1]):
        return "category"
    if all(text.lower() in _BOOLEANS for text in sample):
        return "boolean"
    if 2 * sum(parse_time(text) is not None for text in sample) > len(sample):
        return "time"
    if 2 * sum(bool(_VECTOR.fullmatch(text)) for text in sample) > len(sample):
        return "vector"
    # A few integers that are sent as strings are codes.
    is_codes = len(levels) <= MAX_ONE_HOT_CATEGORIES and all(map(str.isdigit, sample))
    if not is_codes and all(parse_number(text, ".") is not None for text in sample):
        return "number"
    word_count = fmean([len(_WORD.findall(text[:_SAMPLE_LENGTH])) for text in sample])
    wide_count = fmean(
        [sum(unicodedata.east_asian_width(c) == "W" for c in x[:_SAMPLE_LENGTH]) for x in sample]
    )
    if 2 * len(levels) > (indices >= 0).sum():
        is_text = word_count >= _MIN_TEXT_WORDS or wide_count >= _MIN_UNSPACED_TEXT_LETTERS
    else:
        is_text = word_count > _MAX_CATEGORY_WORDS and len(levels) > _SAMPLE_SIZE // 4
    return "text" if is_text else "category"
