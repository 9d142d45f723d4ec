"""Converts a request's features to the stored fields of rows, and those back to columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from api_schemas.base import WarningDetail
from api_schemas.features import Cells, ColumnTable, SparseRows, format_scalar
from service.context import ServiceContext
from service.datasets.records import Schema, StoredColumn
from service.datasets.segments import Rows
from service.errors import InvalidRequestError
from service.operations.features import (
    TEXTS_NAME,
    Encoding,
    find_cell_warnings,
    fit_columns,
    to_csr,
)
from service.operations.graph_source import to_narrowest_dtype
from service.operations.limits import check_points_shape
from service.operations.queries import check_text_model, check_width, match_columns, to_matrix
from service.operations.text_embedding import embed_texts
from service.tables import Table, read_columns
from service.tables.cell_parsing import parse_column
from service.tables.inference import is_geometry_fixed
from solver import SPARSE_RANK, ColumnEncoder, FeatureColumn, GraphSource, check_points

type Features = np.ndarray | ColumnTable | list[str]

_MATRIX_NAME = "points"


def densify_points(points: Features | SparseRows) -> Features:
    if not isinstance(points, SparseRows):
        return points
    if points.shape[1] > SPARSE_RANK:
        reason = f"A dataset takes sparse rows of at most {SPARSE_RANK} columns."
        hint = "Reduce them to dense vectors, for example by a truncated SVD, or send the texts."
        raise InvalidRequestError("invalid_array", reason, "points", hint=hint)
    return to_csr(points).toarray()


def infer_schema(
    features: Features,
    table: Table | None,
    options: dict[str, Any],
    context: ServiceContext,
    warnings: list[WarningDetail],
) -> tuple[Schema, Features]:
    """Return the schema that a dataset's first rows fix, and `features` as it reads them."""
    if isinstance(features, np.ndarray):
        return Schema((StoredColumn(_MATRIX_NAME, "vector", features.shape[1]),), True), features
    if isinstance(features, list):
        columns = (StoredColumn(TEXTS_NAME, "text", 0),)
    else:
        table = table or read_columns(features, is_geometry_fixed(options))
        warnings += table.warnings if features.select else []
        features = ColumnTable(table.to_cells())
        widths = (c.values.shape[1] if c.values.ndim == 2 else 0 for c in table.columns)
        columns = tuple(  # type: ignore[assignment]
            StoredColumn(c.name, c.kind, w) for c, w in zip(table.columns, widths, strict=True)
        )
    has_text = any(column.kind == "text" for column in columns)
    return Schema(columns, text_model=context.settings.text_model if has_text else None), features


def parse_features(
    features: Features,
    schema: Schema,
    options: dict[str, Any],
    context: ServiceContext,
    warnings: list[WarningDetail],
) -> Rows:
    """Pair `features` with the columns of `schema`, and return their numbers and strings."""
    field = "texts" if isinstance(features, list) else "points"
    if schema.is_matrix:
        matrix = to_matrix(features, field, warnings)
        check_width(matrix.shape[1], schema.columns[0].width, field)
        check_points_shape(matrix.shape, context.settings)
        _check_geometry(matrix, options)
        return {"numbers": to_narrowest_dtype(matrix)}
    check_text_model(Encoding(text_model=schema.text_model), context)
    unfitted = tuple(ColumnEncoder(c.name, c.kind, (0.0,) * c.width) for c in schema.columns)
    cells, columns = match_columns(features, unfitted, field)
    # This raises for the missing coordinates that `options` do not allow.
    fitted = fit_columns(columns, context, options)
    check_points_shape(fitted.shape, context.settings)
    is_complete = not any(c.values.ndim == 1 or c.is_missing.any() for c in columns)
    if is_complete and options.keys() & {"metric", "period"}:
        _check_geometry(fitted.load_arrays()["points"], options)
    warnings += find_cell_warnings(columns, field)
    pairs = zip(schema.columns, columns, strict=True)
    # A column of missing vectors is parsed as one number.
    numbers = [np.broadcast_to(c.values, (len(features), s.width)) for s, c in pairs if s.width]
    strings = [_to_strings(x) for s, x in zip(schema.columns, cells, strict=True) if not s.width]
    rows = {"numbers": to_narrowest_dtype(np.hstack(numbers))} if numbers else {}
    return rows | ({"strings": np.array(strings, object).T} if strings else {})


def _check_geometry(points: np.ndarray, options: dict[str, Any]) -> None:
    """Reject now the rows that would make every later computation on the dataset fail."""
    config = GraphSource("", len(points), True, dict, options).config
    check_points(points, config.metric, "points", config.period)


def _to_strings(cells: Cells) -> list[str]:
    return cells if isinstance(cells, list) else list(map(format_scalar, cells.tolist()))


def locate_texts(schema: Schema) -> list[int]:
    """Return the index of each text column within the field `strings`."""
    kinds = [column.kind for column in schema.columns if not column.width]
    return [index for index, kind in enumerate(kinds) if kind == "text"]


def embed_rows(
    strings: np.ndarray, schema: Schema, context: ServiceContext, known: dict[str, np.ndarray]
) -> np.ndarray:
    """Return the field `embeddings`. Only texts that are not yet in `known` are embedded."""
    # The dataset holds the embeddings. A copy in the text cache would outlive their deletion.
    context = replace(
        context, settings=context.settings.model_copy(update={"text_cache_dir": None})
    )
    blocks = []
    for index in locate_texts(schema):
        column = parse_column(TEXTS_NAME, strings[:, index].tolist(), "text")
        texts = np.array([*column.levels, ""], object)[column.values]
        if new_texts := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new_texts, embed_texts(new_texts, context), strict=True))
        blocks.append(np.array([known[text] for text in texts]))
    return np.hstack(blocks)


def to_columns(rows: Rows, schema: Schema) -> list[FeatureColumn]:
    """Return the columns of stored `rows`, as the feature encoder takes them."""
    columns, number_index, string_index = [], 0, 0
    for name, kind, width in ((c.name, c.kind, c.width) for c in schema.columns):
        cells: Cells
        if width:
            cells = rows["numbers"][:, number_index : number_index + width]
        else:
            cells = rows["strings"][:, string_index].tolist()
        columns.append(parse_column(name, cells, kind))
        number_index, string_index = number_index + width, string_index + (not width)
    return columns


def index_embeddings(rows: Rows, columns: Sequence[FeatureColumn]) -> dict[str, np.ndarray]:
    """Return the stored embedding of each distinct text of `columns`, which are those of `rows`."""
    texts = [column for column in columns if column.kind == "text"]
    blocks = np.hsplit(rows["embeddings"], len(texts)) if texts else []
    embeddings: dict[str, np.ndarray] = {}
    for column, block in zip(texts, blocks, strict=True):
        levels = [*column.levels, ""]
        codes, first_rows = np.unique(column.values, return_index=True)
        embeddings |= {levels[c]: block[row] for c, row in zip(codes, first_rows, strict=True)}
    return embeddings
