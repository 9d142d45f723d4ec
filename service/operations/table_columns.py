"""Lists the columns of a table."""

from collections import Counter
from itertools import count

import numpy as np

from api_schemas.tables import Column, TableColumns, TableFileRequest
from service.context import ServiceContext
from service.hashing import compute_digest
from service.operations.tables import list_row_numbers
from service.tables import Sheet, TableError, XlsxSheet, open_sheet
from service.tables.inference import select_features
from service.tables.sheet import normalize_name
from service.tables.table import read_features
from service.tables.target_inference import infer_target
from service.tables.xlsx_reader import list_worksheets


def run_table_columns(request: TableFileRequest, context: ServiceContext) -> TableColumns:
    """List the columns of a table, and infer which one holds the labels or values."""
    sheet = open_sheet(request.file, request, is_upload=True)
    features, excluded = select_features(sheet, request)
    keys = _make_column_keys(sheet.names)
    target, kind = infer_target(sheet, features, excluded)
    numeric = [column for column in features if sheet.kinds[column] == "numbers"]
    value_column = target if kind == "values" else max(numeric, default=None)
    used = _list_used_columns(sheet, request, features, target, keys)
    response = TableColumns(
        id=compute_digest(np.frombuffer(request.file, np.uint8)),
        rows=sheet.row_count,
        row_numbers=list_row_numbers(sheet),
        columns=[
            Column(
                name=name or str(i + 1),
                key=keys[i],
                is_numeric=sheet.kinds[i] == "numbers",
                is_feature=i in used,
            )
            for i, name in enumerate(sheet.names)
        ],
        kind=kind,
        label_column=keys[target] if target is not None and kind == "labels" else None,
        value_column=None if value_column is None else keys[value_column],
    )
    if isinstance(sheet, XlsxSheet):
        response.sheet = sheet.worksheet_name
        response.sheets = list_worksheets(request.file, context.settings.max_text_bytes)
    return response


def _make_column_keys(names: list[str]) -> list[str]:
    """Return each unique name, or else the column's number, zero-padded until it is no name."""
    name_counts, normalized = Counter(map(str.strip, names)), set(map(normalize_name, names))

    def make_number_key(number: int) -> str:
        return next(key for width in count(1) if (key := f"{number:0{width}}") not in normalized)

    return [
        name if name.strip() and name_counts[name.strip()] == 1 else make_number_key(number)
        for number, name in enumerate(names, 1)
    ]


def _list_used_columns(
    sheet: Sheet,
    request: TableFileRequest,
    candidates: list[int],
    target: int | None,
    keys: list[str],
) -> set[int]:
    """Return the features, and `target` if it is numeric. Reading reports an invalid cell later."""
    numeric = {column for column in candidates if sheet.kinds[column] == "numbers"}
    if len(numeric) == len(set(candidates) - ({target} - numeric)):
        return numeric
    try:
        table = read_features(sheet, request, [] if target is None else [keys[target]])
    except TableError:
        return numeric
    return {*table.indices, *(numeric & {target})}
