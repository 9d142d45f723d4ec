"""Rejects a last row that is not data. Its empty cells alone would pass for missing values."""

from collections.abc import Sequence

import numpy as np

from service.tables.number_parsing import is_number
from service.tables.sheet import Sheet, TableError
from solver import FeatureColumn

_MIN_SUMMED_VALUES = 5  # a sum of fewer nonzero values can equal the last row by chance
_MIN_NOTE_COLUMNS = 3  # in a narrower table, one filled cell is an ordinary row


def check_last_row(sheet: Sheet, features: Sequence[FeatureColumn]) -> None:
    """Raise TableError if the last row is a total, or a note such as the table's source."""
    row = sheet.row_count - 1
    number = sheet.get_row_number(row)
    if _is_total([column.values[:, 0] for column in features if column.kind == "number"]):
        reason = f"Row {number} is the total of the rows above."
        raise TableError("totals_row", reason, row=row, hint="Remove it.")
    is_wide = len(sheet.names) >= _MIN_NOTE_COLUMNS
    has_no_feature = all(column.is_missing[-1] for column in features)
    if is_wide and has_no_feature and _is_note(sheet.get_row(row)):
        reason = f"Row {number} has text in its first cell only, like a note below the table."
        raise TableError("ragged_row", reason, row=row, hint="Remove it, or fill in its cells.")


def _is_total(columns: list[np.ndarray]) -> bool:
    """Whether every last value that is present equals the sum of its column."""
    summed = [values for values in columns if not np.isnan(values[-1])]
    with np.errstate(over="ignore", invalid="ignore"):
        return all(np.isclose(np.nansum(x[:-1]), x[-1], rtol=1e-4, atol=0) for x in summed) and any(
            x[-1] and (np.abs(x[:-1]) > 0).sum() >= _MIN_SUMMED_VALUES for x in summed
        )


def _is_note(cells: list[str]) -> bool:
    return not is_number(cells[0]) and not "".join(cells[1:]).strip()
