"""Reads the features of a file or of a request's table, and reports how its columns were used."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from api_schemas import wire
from api_schemas.base import WarningDetail, make_warning
from api_schemas.features import Cells, ColumnTable, ColumnUse
from api_schemas.tables import TableOptions
from service.tables.cell_parsing import CellError, parse_column
from service.tables.column_sheet import ColumnSheet
from service.tables.csv_reader import CsvSheet
from service.tables.footer import check_last_row
from service.tables.formats import open_sheet
from service.tables.inference import (
    FREE_TEXT,
    find_code_columns,
    find_uninformative_columns,
    select_features,
)
from service.tables.sheet import Sheet, TableError, format_names
from service.tables.xlsx_reader import XlsxSheet
from solver import FeatureColumn, FeatureKind


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    """The original cells."""
    indices: list[int]
    """The feature columns of `sheet`."""
    columns: list[FeatureColumn]
    """Their parsed cells, under distinct names."""
    excluded: dict[int, str]
    """For each other column, why it is not a feature."""
    matrix: np.ndarray | None
    """All features, if they are numbers or one vector in the sheet, and none is missing."""

    @property
    def feature_names(self) -> list[str]:
        return [self.sheet.names[index] for index in self.indices]

    @cached_property
    def points(self) -> np.ndarray:
        """The features that are numbers or times, unscaled and with NaN for a missing cell."""
        if self.matrix is not None:
            return self.matrix
        blocks = [column.values for column in self.columns if column.values.ndim == 2]
        return np.hstack([np.empty((self.sheet.row_count, 0)), *blocks])

    @property
    def warnings(self) -> list[WarningDetail]:
        """How the file was read."""
        sheet, count = self.sheet, len(self.columns)
        kinds = _describe_groups((column.name, column.kind) for column in self.columns)
        is_numeric = all(column.kind == "number" for column in self.columns)
        message = f"Using {count} column{'s' * (count > 1)} of {sheet.row_count:,} rows: "
        message += kinds.removesuffix(" (number)") if is_numeric else kinds
        message += f". Not used: {_describe_exclusions(sheet, self.excluded)}" * bool(self.excluded)
        warnings = [*sheet.warnings]
        if names := [sheet.names[i] for i, reason in self.excluded.items() if reason == FREE_TEXT]:
            advice = t"{format_names(names)} is free text, which is not used beside other features."
            advice += t" To use it instead of them, name it in {'text_column':option}."
            warnings.append(make_warning("text_unused", advice))
        return [*warnings, make_warning("columns_used", f"{message}.")]

    def list_unused(self) -> list[ColumnUse]:
        return [
            ColumnUse(name=self.sheet.names[index], kind="unused", reason=reason)
            for index, reason in sorted(self.excluded.items())
        ]

    def to_cells(self) -> dict[str, Cells]:
        """Return the features as the columns of a request, which also needs their kinds."""

        def get_cells(index: int, column: FeatureColumn) -> Cells:
            if column.values.ndim == 1:
                return self.sheet.get_column(index)
            return column.values if column.kind == "vector" else column.values[:, 0]

        return {c.name: get_cells(i, c) for i, c in zip(self.indices, self.columns, strict=True)}


def read_table(
    data: wire.Bytes,
    options: TableOptions,
    targets: Sequence[str] = (),
    *,
    is_upload: bool = False,
    numeric_only: bool = False,
) -> Table:
    """Read the features of a file, which never include `targets`. See `read_features`."""
    sheet = open_sheet(data, options, targets, is_upload=is_upload)
    table = read_features(sheet, options, targets, numeric_only)
    if isinstance(sheet, CsvSheet | XlsxSheet):
        check_last_row(sheet, table.columns)
    return table


def read_columns(points: ColumnTable, numeric_only: bool) -> Table:
    """Read the features of a request's table."""
    sheet = ColumnSheet(points)
    kinds = {index: points.kinds.get(name) for index, name in enumerate(sheet.names)}
    try:
        if points.select:
            return read_features(sheet, TableOptions(), (), numeric_only, kinds)
        return _parse_features(sheet, kinds, {})
    except TableError as error:
        error.detail.field = "points"
        raise


def read_queries(data: wire.Bytes, options: TableOptions, like: Table) -> Table:
    """Read the features of `like` from another file: by name, and as the same kinds."""
    sheet = open_sheet(data, options, like.feature_names)
    pairs = zip(like.feature_names, like.columns, strict=True)
    table = _parse_features(sheet, {sheet.find_column(name): c.kind for name, c in pairs}, {})
    columns = [replace(a, name=b.name) for a, b in zip(table.columns, like.columns, strict=True)]
    return replace(table, columns=columns)


def read_features(
    sheet: Sheet,
    options: TableOptions,
    targets: Sequence[str],
    numeric_only: bool = False,
    given_kinds: Mapping[int, FeatureKind | None] = frozendict(),
) -> Table:
    """Select and parse the features of `sheet`.

    Args:
        numeric_only: Unless `options` names the features, use only numbers if there are any.
        given_kinds: By column index, the kinds that are not to be inferred.
    """
    indices, excluded = select_features(sheet, options, targets)
    is_explicit = options.columns is not None or options.text_column is not None
    if numeric_only and not is_explicit and any(sheet.kinds[i] == "numbers" for i in indices):
        excluded |= {index: "not numeric" for index in indices if sheet.kinds[index] != "numbers"}
    kinds: dict[int, FeatureKind | None] = {
        i: given_kinds.get(i) for i in indices if i not in excluded
    }
    if options.text_column is not None:
        kinds[sheet.find_column(options.text_column)] = "text"
    table = _parse_features(sheet, kinds, excluded)
    if not is_explicit:
        columns_by_index = dict(zip(table.indices, table.columns, strict=True))
        reasons = find_uninformative_columns(columns_by_index)
        reasons = {i: reason for i, reason in reasons.items() if given_kinds.get(i) != "text"}
        if reasons:
            kept = [position for position, i in enumerate(table.indices) if i not in reasons]
            columns = [table.columns[position] for position in kept]
            indices = [table.indices[position] for position in kept]
            table = Table(table.sheet, indices, columns, excluded | reasons, None)
    if not table.columns:
        reason = (
            f"No column is left to use as a feature: {_describe_exclusions(sheet, table.excluded)}."
        )
        hint = t"Name the features with {'columns':option}."
        if isinstance(sheet, ColumnSheet):
            hint = t'To use every column, set "select" to false.'
        raise TableError("no_features", reason, hint=hint)
    return table


def _parse_features(
    sheet: Sheet, kinds: dict[int, FeatureKind | None], excluded: dict[int, str]
) -> Table:
    """Parse the columns in `kinds`. A kind of None is inferred."""
    numeric = [
        index
        for index, kind in kinds.items()
        if sheet.kinds[index] == "numbers" and kind not in ("category", "text")
    ]
    cells: dict[int, Cells] = {}
    matrix = None
    if numeric:
        sheet = sheet.with_inferred_decimal(numeric)
        try:
            matrix = sheet.read_numbers(numeric, allow_missing=True)
        except TableError:
            if not (codes := [i for i in find_code_columns(sheet, numeric) if kinds[i] is None]):
                raise
            return _parse_features(sheet, kinds | dict.fromkeys(codes, "category"), excluded)
        blocks = np.hsplit(matrix, np.cumsum(list(map(sheet.get_width, numeric)))[:-1])
        cells = {i: b[:, 0] if b.shape[1] == 1 else b for i, b in zip(numeric, blocks, strict=True)}
        is_one_block = len(numeric) in (1, matrix.shape[1]) and len(numeric) == len(kinds)
        if not is_one_block or np.isnan(matrix.min()):
            matrix = None
    name_counts, columns = Counter(sheet.names), []
    for index, kind in kinds.items():
        name = sheet.names[index]
        if not name or name_counts[name] > 1:
            name = f"{name} (column {index + 1})".lstrip()
        try:
            column_cells = cells[index] if index in cells else sheet.get_column(index)
            columns.append(parse_column(name, column_cells, kind))
        except CellError as error:
            reason = f"{sheet.describe_cell(error.row, index)} {error.predicate}."
            hint = "Correct the cell, leave it empty, or exclude the column."
            raise TableError(
                "invalid_cell", reason, row=error.row, column=index, hint=hint
            ) from None
    return Table(sheet, list(kinds), columns, excluded, matrix)


def _describe_groups(pairs: Iterable[tuple[str, str]]) -> str:
    """List names, grouped by their description."""
    groups: dict[str, list[str]] = {}
    for name, description in pairs:
        groups.setdefault(description, []).append(name)
    return "; ".join(f"{format_names(names)} ({text})" for text, names in groups.items())


def _describe_exclusions(sheet: Sheet, excluded: dict[int, str]) -> str:
    names = {index: sheet.names[index] or f"column {index + 1}" for index in sorted(excluded)}
    return _describe_groups((name, excluded[index]) for index, name in names.items())
