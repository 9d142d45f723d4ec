"""Encodes a request's queries with the encoding of its points or of its stored graph."""

from functools import partial
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from api_schemas.base import WarningDetail, make_warning
from api_schemas.features import Cells, ColumnTable, SparseRows, parse_time
from service.context import ServiceContext
from service.errors import ConflictError, InvalidRequestError
from service.operations.features import (
    TEXTS_NAME,
    Encoding,
    find_cell_warnings,
    get_features,
    require_complete_numbers,
    to_csr,
)
from service.operations.text_embedding import embed_texts
from service.tables import quote_name
from service.tables.cell_parsing import CellError, parse_column
from solver import ColumnEncoder, FeatureColumn, SparseProjection, encode_columns, is_homogeneous

_FIELD = "queries"


def encode_queries(request: Any, context: ServiceContext) -> np.ndarray | None:
    """Return the queries as points, and add what is noticed to `request._warnings`."""
    if (queries := request.queries) is None:
        return None
    if features := get_features(request, context):
        encoding, width, load_arrays = features.encoding, features.shape[1], features.load_arrays
    elif (graph_id := getattr(request, "graph_id", None)) is not None:
        stored = context.graphs.load(graph_id)
        encoding = msgspec.json.decode(stored.encoding, type=Encoding | None)
        width = stored.diagnostics.graph.dimension or 0
        load_arrays = partial(context.graphs.load_arrays, graph_id)
    else:
        encoding, width = None, 0
    encoding = encoding or Encoding()
    if not encoding.sparse_width:
        return encode_rows(queries, encoding, width, context, request._warnings)
    is_sparse = isinstance(queries, SparseRows)
    matrix = to_csr(queries) if is_sparse else to_matrix(queries, _FIELD, request._warnings)
    check_width(matrix.shape[1], encoding.sparse_width, _FIELD)
    arrays = load_arrays()
    projection = SparseProjection(arrays["columns"], arrays["axes"])
    return projection.project(sparse.csr_array(matrix, dtype=np.float64))


def encode_rows(
    queries: Any,
    encoding: Encoding,
    width: int,
    context: ServiceContext,
    warnings: list[WarningDetail],
) -> np.ndarray:
    """Encode `queries` like dense points of `width`, and add what is noticed to `warnings`."""
    if isinstance(queries, SparseRows):
        check_width(queries.shape[1], width, _FIELD)
        queries = to_csr(queries).toarray()
    if not (encoders := encoding.columns):
        return to_matrix(queries, _FIELD, warnings)
    check_text_model(encoding, context)
    if isinstance(queries, np.ndarray) and is_homogeneous(encoders) and not encoding.text_model:
        return queries
    columns = match_columns(queries, encoders, _FIELD)[1]
    for encoder, column in zip(encoders, columns, strict=True):
        warnings += _find_unknown_categories(encoder, column)
    if encoding.requires_numbers:
        require_complete_numbers(columns, _FIELD)
    warnings += find_cell_warnings(columns, _FIELD)
    return encode_columns(encoders, columns, partial(embed_texts, context=context))


def check_width(actual: int, expected: int, field: str, column: str | None = None) -> None:
    if actual != expected:
        subject = t"" if column is None else t"Column {quote_name(column)} of "
        reason = t"{subject}{field:option} has {actual:,} numbers in a row, "
        reason += t"but the {'points' if field == _FIELD else 'stored rows'} have {expected:,}."
        raise InvalidRequestError("wrong_dimension", reason, field)


def check_text_model(encoding: Encoding, context: ServiceContext) -> None:
    if encoding.text_model not in (None, context.settings.text_model):
        reason = "The stored texts were embedded with another model than FRACLAP_TEXT_MODEL."
        hint = "Restore that setting, or store them again."
        raise ConflictError("text_model_changed", reason, "graph_id", hint=hint)


def _parse_cells(name: str, cells: Cells, kind: Any, field: str) -> FeatureColumn:
    try:
        return parse_column(name, cells, kind)
    except CellError as error:
        reason = f"Column {quote_name(name)} {error.predicate}."
        raise InvalidRequestError("invalid_cell", reason, field, row=error.row) from None


def to_matrix(rows: Any, field: str, warnings: list[WarningDetail]) -> np.ndarray:
    """Convert the request's `field` for points that are plain numbers, by column position."""
    if isinstance(rows, list):
        row = next((row for row, cell in enumerate(rows) if parse_time(cell) is None), 0)
        reason = "The entry is text, but the points are numbers."
        raise InvalidRequestError("invalid_array", reason, field, row=row)
    if not isinstance(rows, ColumnTable):
        return rows
    columns = [_parse_cells(name, cells, None, field) for name, cells in rows.columns.items()]
    if textual := [column.name for column in columns if column.values.ndim == 1]:
        reason = f"Column {quote_name(textual[0])} is text, but the points are numbers."
        raise InvalidRequestError("invalid_array", reason, field)
    require_complete_numbers(columns, field)
    if len(columns) > 1:
        message = t"The points have no column names, so {field:option} is paired by position."
        warnings.append(make_warning("paired_by_position", message))
    return np.hstack([column.values for column in columns])


def match_columns(
    rows: Any, encoders: tuple[ColumnEncoder, ...], field: str
) -> tuple[list[Cells], list[FeatureColumn]]:
    """Return the cells of the request's `field` for each encoder, as given and as parsed."""
    all_cells, columns = _select_cells(rows, encoders, field), []
    for encoder, cells in zip(encoders, all_cells, strict=True):
        columns.append(column := _parse_cells(encoder.name, cells, encoder.kind, field))
        if column.values.ndim == 2 and not np.isnan(column.values).all():
            check_width(column.values.shape[1], len(encoder.fill), field, column.name)
    return all_cells, columns


def _select_cells(rows: Any, encoders: tuple[ColumnEncoder, ...], field: str) -> list[Cells]:
    """Pair by name, or by position if `rows` has no names."""
    if isinstance(rows, ColumnTable):
        if [encoder.name for encoder in encoders] == [TEXTS_NAME] and len(rows.columns) == 1:
            return list(rows.columns.values())
        if absent := [encoder.name for encoder in encoders if encoder.name not in rows.columns]:
            reason = t"{field:option} lacks the column {quote_name(absent[0])} of the points."
            raise InvalidRequestError("no_such_column", reason, field)
        return [rows.columns[encoder.name] for encoder in encoders]
    if isinstance(rows, list) and len(encoders) == 1:
        return [rows]
    if isinstance(rows, np.ndarray) and all(e.fill and not e.categories for e in encoders):
        bounds = np.cumsum([len(encoder.fill) for encoder in encoders])
        check_width(rows.shape[1], int(bounds[-1]), field)
        return list(np.hsplit(rows, bounds[:-1]))
    reason = t"The points have text or categories, so {field:option} needs the same form."
    hint = "Send strings for texts, and named columns for a table."
    raise InvalidRequestError("invalid_array", reason, field, hint=hint)


def _find_unknown_categories(encoder: ColumnEncoder, column: FeatureColumn) -> list[WarningDetail]:
    if not encoder.categories:
        return []
    is_unknown = np.array([*(level not in encoder.categories for level in column.levels), False])
    if not (count := int(is_unknown[column.values].sum())):
        return []
    message = (
        t"Rows of {_FIELD:option} whose {quote_name(column.name)} is not among the categories of "
        t"the points: {count:,}. They are equally far from every known category."
    )
    return [make_warning("unknown_categories", message)]
