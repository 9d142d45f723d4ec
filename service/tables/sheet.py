"""The rows and columns of a file in any format, before features and targets are selected."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, Self

import msgspec
import numpy as np

from api_schemas.base import WarningDetail
from service.errors import InvalidRequestError
from service.tables.number_parsing import is_missing, is_number_like

type ColumnKind = Literal["numbers", "text", "empty"]

_MAX_NAME_LENGTH = 60
_MAX_LISTED_NAMES = 8
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class TableError(InvalidRequestError):
    """The file is not a valid table. The message never contains a cell's content.

    Messages cite the file's own row numbers, which are the same in every interface and so are plain
    text. The `row` and `column` arguments are indices into the sheet.
    """


def escape_controls(text: str) -> str:
    """Escape control characters, so that a terminal or a log does not interpret them."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def quote_name(name: str) -> str:
    return f'"{escape_controls(name[:_MAX_NAME_LENGTH])}"'


def format_names(names: Sequence[str]) -> str:
    """Quote and join `names`, eliding the middle of a long list."""
    if len(names) <= _MAX_LISTED_NAMES:
        return ", ".join(map(quote_name, names))
    return f"{format_names(names[:3])}, ... {quote_name(names[-1])}"


def normalize_name(name: str) -> str:
    """Remove case, whitespace and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def make_default_names(count: int) -> list[str]:
    return [f"column {number}" for number in range(1, count + 1)]


def format_cell(value: Any) -> str:
    """Convert a typed value to text. None and NaN become the empty string."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)


def infer_column_kind(cells: Sequence[str]) -> ColumnKind:
    """A column with at least half numbers is numeric, and its other cells raise when read."""
    present = [cell for cell in cells if not is_missing(cell)]
    if not present:
        return "empty"
    return "numbers" if 2 * sum(map(is_number_like, present)) >= len(present) else "text"


class Sheet(ABC):
    """Rows and columns are indexed from 0. Titles, the header and blank rows are not rows."""

    names: list[str]
    """The header's cells, or `column 1`, `column 2`, ... if there is no header."""
    row_count: int
    kinds: Sequence[ColumnKind] = ()
    warnings: Sequence[WarningDetail] = ()
    targets: Sequence[str] = ()
    """The columns of labels or values that the sheet was opened with."""
    index_columns: Sequence[int] = ()
    """The columns that the file's metadata declares to be an index."""
    header_row_number: int | None = None
    titles: Mapping[int, list[str]] = frozendict()
    """The cells of the rows above the header, by row number."""
    encoding = "utf_8"
    delimiter = ","
    decimal = "."
    newline = "\n"
    has_byte_order_mark = False

    @abstractmethod
    def get_row(self, row: int) -> list[str]:
        """Return the original text of a row, with a cell for every column."""

    def get_column(self, column: int) -> list[str]:
        """Return the original text of a column."""
        return [self.get_row(row)[column] for row in range(self.row_count)]

    @abstractmethod
    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        """Parse `columns` as a matrix. A missing number raises, or is NaN with `allow_missing`."""

    def with_inferred_decimal(self, columns: Sequence[int]) -> Self:
        """Return a sheet whose `decimal` is the mark to read `columns` with."""
        return self

    def get_width(self, column: int) -> int:
        """Return the number of values in one cell of `column`."""
        return 1

    def get_unquoted_line(self, row: int) -> str | None:
        """Return the row's line in the file, if it is text without quotation marks."""
        return None

    def get_row_number(self, row: int) -> int:
        """Return the number of `row` in the file, as the user sees it."""
        return row

    def index_row_numbers(self) -> dict[float, int]:
        """Return the inverse of `get_row_number`."""
        return {self.get_row_number(row): row for row in range(self.row_count)}

    def sample_rows(self, count: int) -> list[list[str]]:
        """Return at most `count` evenly spaced rows, including the first and the last."""
        rows = np.linspace(0, self.row_count - 1, min(self.row_count, count))
        return [self.get_row(round(row)) for row in rows]

    def find_column(self, name: str, field: str | None = None) -> int:
        """Look up a column by exact name, then by normalized name, then by number from 1."""
        for key in (str.strip, normalize_name):
            matches = [index for index, other in enumerate(self.names) if key(other) == key(name)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                numbers = " and ".join(str(index + 1) for index in matches[:_MAX_LISTED_NAMES])
                reason = f"Columns {numbers} are both named {quote_name(name)}."
                raise TableError("ambiguous_column", reason, field, hint="Rename one.")
        if re.fullmatch("[0-9]{1,9}", name) and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        hint = f"Its columns are {format_names(self.names)}."
        if similar := get_close_matches(name, self.names, 1):
            hint = f"Did you mean {quote_name(similar[0])}?"
        reason = f"The table has no column {quote_name(name)}."
        raise TableError("no_such_column", reason, field, hint=hint)

    def find_columns(self, names: Iterable[str], field: str | None = None) -> list[int]:
        """Look up distinct columns. A name that matches no column is split at commas."""
        keys = set(map(normalize_name, self.names))
        groups = ([name] if normalize_name(name) in keys else name.split(",") for name in names)
        # Unique exact names skip the linear search, which is quadratic on a wide table.
        exact = {name: index for index, name in enumerate(self.names)}
        if len(exact) < len(self.names):
            exact = {}
        columns = (
            exact[name] if name in exact else self.find_column(name, field)
            for group in groups
            for name in group
        )
        return list(dict.fromkeys(columns))

    def describe_cell(self, row: int, column: int) -> str:
        return f"Row {self.get_row_number(row)}, column {quote_name(self.names[column])}"

    def _make_cell_error(
        self, row: int, column: int, predicate: str, allow_missing: bool = False
    ) -> TableError:
        hint = t"Enter a number, remove the row, or exclude the column with {'ignore':option}."
        if allow_missing:
            hint = t"Enter a number, or leave the cell empty."
        reason = f"{self.describe_cell(row, column)} {predicate}."
        return TableError("invalid_cell", reason, row=row, column=column, hint=hint)

    def _make_ambiguity_error(self, row: int, column: int) -> TableError:
        reason = (
            f"{self.describe_cell(row, column)} has three digits after its point or comma, and no "
            "other number shows whether that is a decimal mark or a thousands separator."
        )
        hint = t'Set {"decimal":option} to "." or ",".'
        return TableError("ambiguous_number", reason, "decimal", hint=hint)

    def _require_finite(
        self, matrix: np.ndarray, columns: Sequence[int], allow_missing: bool
    ) -> np.ndarray:
        """Return `matrix`, the values of `columns`, or raise for its first invalid entry."""
        is_invalid = np.isinf(matrix) if allow_missing else ~np.isfinite(matrix)
        if is_invalid.any():
            row, index = divmod(int(is_invalid.argmax()), matrix.shape[1])
            column = int(np.repeat(columns, list(map(self.get_width, columns)))[index])
            predicate = "is empty" if np.isnan(matrix[row, index]) else "is not a finite number"
            raise self._make_cell_error(row, column, predicate, allow_missing)
        return matrix


class EmptySheet(Sheet):
    """Rows without columns, for writing a new table, optionally in the dialect of `like`."""

    def __init__(self, row_count: int, like: Sheet | None = None) -> None:
        self.row_count, self.names = row_count, []
        if like:
            self.delimiter, self.decimal, self.newline = like.delimiter, like.decimal, like.newline

    def get_row(self, row: int) -> list[str]:
        return []

    def read_numbers(self, columns: Sequence[int], *, allow_missing: bool = False) -> np.ndarray:
        return np.empty((self.row_count, 0))[:, columns]
