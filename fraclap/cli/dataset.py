"""Loads the points, targets and queries that the arguments of a command name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from api_schemas.tables import TableOptions
from fraclap.cli.arguments import Arguments
from fraclap.cli.files import read_file
from fraclap.client.errors import InvalidInputError
from service import tables
from service.tables import NpySheet, Sheet, Table, is_missing, parse_number, quote_name, read_table
from service.tables.targets import is_unlabeled_marker


@dataclass(frozen=True)
class Dataset:
    table: Table
    queries: Table | None
    target_sheet: Sheet
    """The sheet that contains `targets`: that of the table, or of --labels."""
    targets: list[str]
    labels: list[str | None] | None
    values: np.ndarray | None
    """Shape (row_count, target_count), with NaN in unlabeled rows."""

    @property
    def predicted_table(self) -> Table:
        return self.queries or self.table

    @property
    def output_sheet(self) -> Sheet:
        """The sheet to write back. For points in a .npy file, it is that of the targets."""
        if self.queries is None and isinstance(self.table.sheet, NpySheet):
            return self.target_sheet
        return self.predicted_table.sheet

    @cached_property
    def labeled_rows(self) -> list[int]:
        if self.values is not None:
            return np.flatnonzero(~np.isnan(self.values[:, 0])).tolist()
        return [row for row, label in enumerate(self.labels or ()) if label is not None]

    @property
    def known(self) -> np.ndarray:
        """The label or value of each row. Only several targets have a second axis."""
        if self.values is None:
            return np.array(self.labels or [None] * self.table.sheet.row_count, dtype=object)
        return self.values[:, 0] if len(self.targets) == 1 else self.values

    def to_request_fields(self) -> dict[str, Any]:
        known = dict(zip(self.labeled_rows, self.known[self.labeled_rows].tolist(), strict=True))
        fields = {"labels" if self.values is None else "values": known}
        sources = {"points": self.table} | ({"queries": self.queries} if self.queries else {})
        return fields | {
            name: to_points_field(table, self.table) for name, table in sources.items()
        }

    def restore_label_type(self, classes: Sequence[Any]) -> list[Any]:
        """Convert `classes` from text to the type of the label column of a typed file."""
        sheet = self.target_sheet
        if not isinstance(sheet, tables.ParquetSheet | tables.TypedSheet) or self.labels is None:
            return list(classes)
        cells = sheet.get_values(sheet.find_column(self.targets[0]))
        originals = dict(zip(self.labels, cells, strict=True)) | {None: None}
        return [originals[label] for label in classes]


def to_points_field(table: Table, fitted: Table | None = None) -> Any:
    """Return the features of `table` as `points`, or as the `queries` of the table `fitted`."""
    fitted = fitted or table
    # A matrix saves a copy, but has no names from which `haversine` could take the order.
    if table.matrix is not None and fitted.matrix is not None and len(table.columns) != 2:
        return table.matrix
    kinds = {column.name: column.kind for column in table.columns}
    return {"columns": table.to_cells(), "select": False, "kinds": kinds}


def load_dataset(
    arguments: Arguments,
    options: TableOptions,
    is_regression: bool,
    require_targets: bool,
    numeric_only: bool,
) -> Dataset:
    targets = arguments.value_column or []
    if arguments.label_column is not None:
        if targets:
            raise InvalidInputError("--label-column and --value-column are mutually exclusive.")
        targets = [arguments.label_column]
    if require_targets and not targets and not arguments.labels:
        flags = "--value-column" if is_regression else "--label-column or --value-column"
        raise InvalidInputError(f"Name the column to predict with {flags}.")
    data = read_file(arguments.data)
    read_features = partial(read_table, data, options, numeric_only=numeric_only)
    table = read_features(() if arguments.labels else targets)
    sheet = table.sheet
    if arguments.labels:
        keys = set(map(str.casefold, targets))
        if copies := [name for name in table.feature_names if name.casefold() in keys]:
            table = read_features(copies)  # a copy of a target is not a feature
        sheet = _open_target_sheet(arguments.labels, options, targets, table.sheet.row_count)
        targets = targets or sheet.names
    labels = values = queries = None
    if is_regression or arguments.value_column:
        columns = sheet.find_columns(targets)
        sheet, targets = sheet.with_inferred_decimal(columns), [sheet.names[i] for i in columns]
        values = tables.read_values(sheet, targets, arguments.unlabeled)
    elif targets:
        labels = tables.read_labels(sheet, targets[0], arguments.unlabeled)
        _check_classes(labels, quote_name(targets[0]), sheet.decimal, arguments.unlabeled)
    if arguments.queries:
        options = options.model_copy(update={"sheet": None})  # it names a worksheet of DATA
        with add_path_to_errors(arguments.queries):
            queries = tables.read_queries(read_file(arguments.queries), options, table)
    dataset = Dataset(table, queries, sheet, targets, labels, values)
    if require_targets and not dataset.labeled_rows:
        reason = f"Column {quote_name(targets[0])} is empty."
        raise InvalidInputError(f"{reason} Fill in a few rows; fraclap suggest selects them.")
    return dataset


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Name the file in the errors of a table other than DATA."""
    try:
        yield
    except tables.TableError as cause:
        error = InvalidInputError.from_detail(cause.detail)
        error.parts = [f"{path}: ", *error.parts]
        raise error from None


def _open_target_sheet(
    path: Path, options: TableOptions, targets: list[str], row_count: int
) -> Sheet:
    options = TableOptions(decimal=options.decimal)
    with add_path_to_errors(path):
        sheet = tables.open_sheet(read_file(path), options, targets, keep_blank=True)
    if isinstance(sheet, NpySheet) and len(sheet.names) == 1:
        sheet.names = targets[:1] or ["label"]
    elif not targets:
        raise InvalidInputError(f"Name the column of {path} with --label-column or --value-column.")
    if sheet.row_count != row_count:
        reason = f"{path} has {sheet.row_count:,} rows, but there are {row_count:,} points."
        raise InvalidInputError(f"{reason} It needs one row per point, in the same order.")
    return sheet


def _check_classes(
    labels: list[str | None], name: str, decimal: str, unlabeled: str | None
) -> None:
    """Reject a column that seems to contain real values, or a marker for no label as a class."""
    present = [label for label in labels if label is not None]
    classes = set(present)
    numbers = [parse_number(label, decimal) for label in classes if not is_missing(label)]
    has_fractions = None not in numbers and any(number and number % 1 for number in numbers)
    if has_fractions and 2 * len(classes) > len(present):
        raise InvalidInputError(f"Column {name} contains fractions. Pass it as --value-column.")
    if unlabeled is not None or len(present) < len(labels) or len(classes) <= 2:
        return
    for label in classes:
        is_marker = is_unlabeled_marker(label) or parse_number(label, ".") == -1
        if is_marker and 2 * present.count(label) > len(present):
            raise InvalidInputError(
                f"No cell of column {name} is empty, and most are {quote_name(label)}. If that "
                f'means no label, pass --unlabeled={quote_name(label)}; if not, --unlabeled="".'
            )
