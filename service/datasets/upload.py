"""Reads an uploaded table as rows of a dataset."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from api_schemas.datasets import MAX_ID_LENGTH, DatasetInfo, UploadRowsRequest, quote_text
from api_schemas.features import ColumnTable
from api_schemas.tables import TableOptions
from service import tables
from service.datasets.rows import (
    compare_features,
    encode_metadata,
    match_rows,
    parse_batch,
    write_batch,
)
from service.datasets.segments import Rows, read_rows, take_rows
from service.datasets.snapshot import Snapshot
from service.hashing import compute_digest
from service.operations.features import TEXTS_NAME
from service.tables import Sheet, Table, TableError
from service.tables.csv_reader import CsvSheet
from service.tables.footer import check_last_row
from service.tables.inference import is_geometry_fixed
from service.tables.table import read_features
from service.tables.writer import unescape_formula

_DIGEST_LENGTH = 8


def upload_rows(request: UploadRowsRequest, snapshot: Snapshot) -> DatasetInfo:
    table = _read_table(request, snapshot)
    sheet, names = table.sheet, _make_distinct_names(table.sheet)
    batch = parse_batch(ColumnTable(table.to_cells()), snapshot, table)
    metadata: Iterable[Any] = [None] * sheet.row_count
    if not isinstance(sheet, tables.NpySheet):  # whose cells are only the features
        cells = map(sheet.get_row, range(sheet.row_count))
        metadata = (dict(zip(names, row, strict=True)) for row in cells)
    batch.rows["metadata"] = encode_metadata(metadata)
    if request.id_column is None:
        ids = _generate_ids(sheet, batch.rows, snapshot, request.file)
    else:
        ids = _read_ids(sheet, sheet.find_column(request.id_column, "id_column"))
    batch.rows["ids"] = np.array(ids, object)
    pairs = zip(ids, _read_targets(sheet, request, snapshot), strict=False)
    labels = {row_id: label for row_id, label in pairs if label is not None}
    batch.warnings.extend(
        tables.find_label_warnings([x for x in labels.values() if type(x) is str])
    )
    batch = replace(batch, labels=labels, author=request.author)
    return write_batch(batch, snapshot, request._embeddings)


def _make_distinct_names(sheet: Sheet) -> list[str]:
    """Return the names under which a `Table` has the columns of `sheet`."""
    counts = Counter(sheet.names)
    return [
        name if name and counts[name] == 1 else f"{name} (column {number})".lstrip()
        for number, name in enumerate(sheet.names, 1)
    ]


def _read_table(request: UploadRowsRequest, snapshot: Snapshot) -> Table:
    """Select the features, or read those that the dataset has, by name and as the same kinds."""
    others = request.id_column, request.label_column, request.value_column
    targets, schema = [name for name in others if name is not None], snapshot.manifest.schema
    kinds = {column.name: column.kind for column in schema.columns}
    if not kinds or schema.is_matrix or list(kinds) == [TEXTS_NAME]:
        numeric_only = schema.is_matrix or is_geometry_fixed(snapshot.head.options)
        return tables.read_table(
            request.file, request, targets, is_upload=True, numeric_only=numeric_only
        )
    sheet = tables.open_sheet(request.file, request, targets, is_upload=True)
    sheet.names = _make_distinct_names(sheet)
    indices = {sheet.find_column(name): kind for name, kind in kinds.items()}
    table = read_features(sheet, TableOptions(columns=list(kinds)), (), given_kinds=indices)
    if isinstance(sheet, CsvSheet | tables.XlsxSheet):
        check_last_row(sheet, table.columns)
    columns = [replace(c, name=name) for c, name in zip(table.columns, kinds, strict=True)]
    return replace(table, columns=columns)


def _read_ids(sheet: Sheet, column: int) -> list[str]:
    ids = [unescape_formula(cell.strip()) for cell in sheet.get_column(column)]
    first_rows: dict[str, int] = {}
    for row, row_id in enumerate(ids):
        if not 0 < len(row_id) <= MAX_ID_LENGTH:
            reason = f"{sheet.describe_cell(row, column)} is not an id of 1 to "
            reason += f"{MAX_ID_LENGTH:,} characters."
            raise TableError("invalid_id", reason, row=row, column=column)
        if (first_row := first_rows.setdefault(row_id, row)) != row:
            reason = f"{sheet.describe_cell(row, column)} repeats the id {quote_text(row_id)} "
            reason += f"of row {sheet.get_row_number(first_row)}."
            raise TableError("duplicate_id", reason, row=row, column=column)
    return ids


def _generate_ids(sheet: Sheet, rows: Rows, snapshot: Snapshot, file: bytes) -> list[str]:
    """Return the row numbers. If those are the ids of other rows, add the file's hash."""
    ids = [str(sheet.get_row_number(row)) for row in range(sheet.row_count)]
    positions, indices = match_rows({"ids": np.array(ids, object)}, snapshot)
    if len(indices):
        stored = read_rows(snapshot, indices, ("numbers", "strings"))
        if not compare_features(take_rows(rows, positions), stored).all():
            digest = compute_digest(np.frombuffer(file, np.uint8))[:_DIGEST_LENGTH]
            return [f"{digest}-{number}" for number in ids]
    return ids


def _read_targets(sheet: Sheet, request: UploadRowsRequest, snapshot: Snapshot) -> list[Any]:
    """Return the label of each row or None, in the type of the dataset's labels."""
    if (name := request.label_column or request.value_column) is None:
        return []
    if request.value_column is not None or snapshot.head.has_values:
        values = tables.read_values(sheet, [name], request.unlabeled)[:, 0].tolist()
        return [value if value == value else None for value in values]
    labels: list[Any] = tables.read_labels(sheet, name, request.unlabeled)
    if (classes := snapshot.head.classes) and not isinstance(classes[0], str):
        try:
            return [label and json.loads(label.lower()) for label in labels]
        except ValueError, RecursionError:
            return labels  # the commit names the first label of another type
    return labels
