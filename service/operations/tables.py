"""Reads a table as points, and writes it back with predictions."""

import numpy as np

from api_schemas.base import make_warning
from api_schemas.tables import (
    Caption,
    ColumnCells,
    ReadTableRequest,
    TablePoints,
    TableText,
    WriteTableRequest,
)
from service import tables
from service.context import ServiceContext
from service.hashing import compute_digest
from service.operations.cached_points import cache_points
from service.operations.features import fit_columns
from service.operations.graph_source import to_narrowest_dtype
from service.operations.limits import check_memory, check_points_shape
from service.tables import Table, TableError
from service.tables.inference import select_features
from service.tables.output_columns import find_result_columns
from solver import has_mixed_units

_MAX_CAPTIONS = 3
_MAX_ENCODED_CAPTIONS = 12  # features whose cells cannot be read off the points
_MAX_CAPTION_LENGTH = 120
_MAX_NUMERIC_COLUMNS = 100
_MAX_NUMERIC_CELLS = 2_000_000


def run_read_table(request: ReadTableRequest, context: ServiceContext) -> TablePoints:
    """Read the features of a table as points, and its target column as labels or values."""
    table = tables.read_table(request.file, request, request.targets, is_upload=True)
    sheet, target = table.sheet, request.target
    labels: list[str | None] | None = None
    values = None
    if request.kind == "labels":
        labels = [None] * sheet.row_count
        if target is not None:
            labels = tables.read_labels(sheet, target, request.unlabeled)
    elif target is None:
        reason = t"{'target':option} is required with {('kind', 'values'):option}."
        raise TableError("missing_field", reason, "target", hint="Name the column of values.")
    else:
        values = tables.read_values(sheet, [target])[:, 0]
    # The caller sends the points back, so apply the size limits and the narrowest exact dtype.
    features = fit_columns(table.columns, context, is_regression=request.kind == "values")
    check_points_shape(features.shape, context.settings)
    check_memory(features.work_bytes, context.settings)
    points = to_narrowest_dtype(features.load_arrays()["points"])
    standardize = bool(labels) and not features.is_scaled and has_mixed_units(points)
    is_encoded = features.is_scaled or any(c.kind != "number" for c in table.columns)
    notices = [*table.warnings, *features.warnings, *tables.find_label_warnings(labels or [])]
    if standardize:
        widest = table.columns[int(points.std(axis=0).argmax()) if len(table.columns) > 1 else 0]
        message = (
            t"{tables.quote_name(widest.name)} has a much wider range than others, so each feature "
            t"is scaled to unit variance. Set {('standardize', False):option} to keep the units."
        )
        notices.append(make_warning("standardized", message))
    target_column = None if target is None else sheet.find_column(target)
    # Browsers hold edits under this id, so its parts must not change for a text file.
    worksheet = [sheet.worksheet_name] if isinstance(sheet, tables.XlsxSheet) else []
    content = np.frombuffer(request.file, np.uint8)
    return TablePoints(
        id=compute_digest(content, sheet.row_count, target_column, *worksheet),
        points=points,
        cached_points=cache_points(points, context) if request.cache else None,
        features=table.feature_names,
        feature_columns=table.indices,
        target=target,
        labels=labels,
        values=values,
        standardize=standardize,
        is_encoded=is_encoded,
        row_numbers=list_row_numbers(sheet),
        captions=_make_captions(table, target_column, is_encoded),
        cells=_collect_cells(table, target_column) if request.cells else None,
        notices=notices,
    )


def list_row_numbers(sheet: tables.Sheet) -> np.ndarray:
    return np.fromiter(map(sheet.get_row_number, range(sheet.row_count)), np.int32)


def _make_captions(table: Table, target_column: int | None, is_encoded: bool) -> list[Caption]:
    sheet, features = table.sheet, set(table.feature_names)
    others = [
        i for i, name in enumerate(sheet.names) if name not in features and i != target_column
    ]
    encoded = table.indices[:_MAX_ENCODED_CAPTIONS] if is_encoded else []
    return [
        Caption(
            name=sheet.names[column] or str(column + 1),
            cells=[cell[:_MAX_CAPTION_LENGTH] for cell in sheet.get_column(column)],
        )
        for column in [*others[:_MAX_CAPTIONS], *encoded]
    ]


def _collect_cells(table: Table, target_column: int | None) -> list[ColumnCells]:
    sheet, results = table.sheet, find_result_columns(table.sheet.names)
    numeric = [i for i, kind in enumerate(sheet.kinds) if kind == "numbers"]
    numeric_count = min(_MAX_NUMERIC_COLUMNS, _MAX_NUMERIC_CELLS // sheet.row_count)
    pairs = zip(table.indices, table.columns, strict=True)
    vectors = [i for i, column in pairs if column.kind == "vector"]
    vectors += [i for i in numeric if sheet.get_width(i) > 1]
    omitted = {target_column, *numeric[numeric_count:], *vectors}
    return [
        ColumnCells(name=name or str(i + 1), cells=sheet.get_column(i), is_result=i in results)
        for i, name in enumerate(sheet.names)
        if i not in omitted
    ]


def run_write_table(request: WriteTableRequest, context: ServiceContext) -> TableText:
    """Write a table back in its own dialect, with edited labels and added columns."""
    sheet = tables.open_sheet(request.file, request, request.targets, is_upload=True)
    features, _ = select_features(sheet, request, request.targets)
    features = [column for column in features if sheet.kinds[column] == "numbers"]
    sheet, added = sheet.with_inferred_decimal(features), request.added
    if any(len(cells) != sheet.row_count for cells in added.values()):
        reason = t"Each column in {'added':option} needs {sheet.row_count:,} cells, one per row."
        raise TableError("wrong_length", reason, "added")
    edits = {int(row): label or "" for row, label in request.edits.items()}
    if max(edits, default=0) >= sheet.row_count:
        reason = t"{'edits':option} has a key out of range. The last is {sheet.row_count - 1:row}."
        raise TableError("invalid_row", reason, "edits")
    cells = {}
    if request.target is not None:
        column = sheet.find_column(request.target, "target")
        cells = {(row, column): label for row, label in edits.items()}
    elif edits:
        if "label" in added:
            reason = t'Without {"target":option}, {"edits":option} become the column "label".'
            hint = t"Rename that column in {'added':option}."
            raise TableError("ambiguous_column", reason, "added", hint=hint)
        added = {"label": [edits.get(row) for row in range(sheet.row_count)], **added}
    if isinstance(sheet, tables.ParquetSheet):
        if cells:
            sheet.set_cells(column, edits)
        return TableText(text="", file=tables.encode_parquet(sheet, added))
    is_json = isinstance(sheet, tables.JsonLinesSheet)
    text = "".join(
        (tables.format_json_lines if is_json else tables.format_csv)(sheet, added, edits=cells)
    )
    if isinstance(sheet, tables.XlsxSheet):
        return TableText(text=text, file=tables.encode_xlsx(sheet, added, edits=cells))
    return TableText(
        text=text, file=None if sheet.encoding == "utf_8" else tables.encode_text(text, sheet)
    )
