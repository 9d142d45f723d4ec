"""Fits the feature encoding of a request's points or texts, whatever their form."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from api_schemas.base import WarningDetail, make_warning
from api_schemas.features import CachedPoints, ColumnTable, ColumnUse, SparseRows
from api_schemas.kernel_regression import KernelRegressionRequest
from service.context import ServiceContext
from service.errors import InvalidRequestError
from service.hashing import compute_digest
from service.operations.cached_points import load_cached_points
from service.operations.limits import check_points_shape
from service.operations.text_embedding import MAX_TEXT_LENGTH, embed_texts
from service.tables import quote_name, read_columns
from service.tables.cell_parsing import parse_column
from service.tables.inference import is_geometry_fixed, order_coordinates
from service.tables.sheet import format_names, make_default_names
from solver import (
    SPARSE_RANK,
    ColumnEncoder,
    FeatureColumn,
    KeyPart,
    encode_columns,
    fit_encoders,
    fit_sparse_projection,
    is_homogeneous,
)

TEXTS_NAME = "texts"
_MAX_EMBEDDING_WIDTH = 1024  # assumed until the model is loaded
_MAX_LISTED_COLUMNS = 8
_BYTES_PER_ENCODED_ENTRY = 24  # the blocks, and two copies while they are joined
_MODEL_BYTES = 2**30


@dataclass(frozen=True)
class Encoding:
    """What encodes queries like the points. Its field names are part of the storage format."""

    columns: tuple[ColumnEncoder, ...] = ()
    text_model: str | None = None
    sparse_width: int | None = None
    """The column count of a sparse matrix whose projection is stored with the points."""
    requires_numbers: bool = False
    """Whether a missing number is an error, and is not imputed."""


@dataclass(frozen=True)
class FittedFeatures:
    shape: tuple[int, int]
    """Of the encoded points. With free text, the width is an upper bound."""
    load_arrays: Callable[[], dict[str, np.ndarray]]
    """Returns the encoded `points` and, for a sparse matrix, its projection."""
    encoding: Encoding | None = None
    data_id: str | None = None
    """Identifies the data without encoding it. None if the points are the numbers as given."""
    is_scaled: bool = False
    """Whether the encoding has weighted the columns, which the graph must then leave alone."""
    is_slow: bool = False
    """Whether `load_arrays` runs a text model or an SVD."""
    work_bytes: int = 0
    """The memory that `load_arrays` needs beyond its result."""
    uses: list[ColumnUse] | None = None
    warnings: list[WarningDetail] = field(default_factory=list)


def get_features(request: Any, context: ServiceContext) -> FittedFeatures | None:
    """Fit the encoding on first use, within the size limits. None without points or texts."""
    if request._features is None and (features := _fit_features(request, context)):
        check_points_shape(features.shape, context.settings)
        request._features = features
    return request._features


def with_feature_report(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Add to the diagnostics of `handler`'s response how the request's columns were used."""

    @wraps(handler)
    def run_handler(request: Any, context: ServiceContext) -> Any:
        response, features = handler(request, context), get_features(request, context)
        if diagnostics := getattr(response, "diagnostics", None):
            noticed = [*(features.warnings if features else ()), *request._warnings]
            diagnostics.warnings = [*diagnostics.warnings, *noticed]
            if features and "columns" in type(diagnostics).model_fields:
                diagnostics.columns = features.uses
        return response

    return run_handler


def _fit_features(request: Any, context: ServiceContext) -> FittedFeatures | None:
    points, texts = request.points, getattr(request, "texts", None)
    if texts is not None:
        check_points_shape((len(texts),), context.settings)
        return fit_columns([parse_column(TEXTS_NAME, texts, "text")], context)
    if points is None:
        return None
    options = dict(request)
    if isinstance(points, ColumnTable):
        check_points_shape((len(points), len(points.columns)), context.settings)
        table = request._table or read_columns(points, is_geometry_fixed(options))
        features = fit_columns(
            table.columns,
            context,
            options,
            table.list_unused(),
            is_regression=isinstance(request, KernelRegressionRequest),
        )
        if request._table or points.select:
            features.warnings[:0] = table.warnings
        return features
    if isinstance(points, SparseRows):
        return _fit_sparse(points, options)
    if isinstance(points, CachedPoints):
        cached = load_cached_points(points, context)
        return FittedFeatures(cached.shape, lambda: {"points": cached}, data_id=points.id)
    return FittedFeatures(points.shape, lambda: {"points": points})


def fit_columns(
    columns: Sequence[FeatureColumn],
    context: ServiceContext,
    options: Mapping[str, Any] = frozendict(),
    unused: Sequence[ColumnUse] = (),
    *,
    is_regression: bool = False,
) -> FittedFeatures:
    """Fit encoders to `columns`. `options` are the fields of a request for a graph or a fit."""
    if options.get("metric") == "haversine":
        columns = [columns[i] for i in order_coordinates([column.name for column in columns])]
    requires_numbers = is_regression or options.get("metric") == "haversine"
    if requires_numbers := requires_numbers or options.get("period") is not None:
        require_complete_numbers(columns, "points")
    keeps_units = is_regression or is_geometry_fixed(options)
    keeps_units |= options.get("metric") not in (None, "auto")
    standardize = options.get("standardize")
    encoders = fit_encoders(columns, False if keeps_units and not standardize else standardize)
    has_text = any(column.kind == "text" for column in columns)
    text_model = context.settings.text_model if has_text else None
    encoding = Encoding(tuple(encoders), text_model, requires_numbers=requires_numbers)
    uses = [
        ColumnUse(name=column.name, kind=column.kind, missing=int(column.is_missing.sum()) or None)
        for column in columns
    ]
    is_verbatim = is_homogeneous(columns) and all(
        use.kind in ("number", "vector") and not use.missing for use in uses
    )
    names = [column.name for column in columns]
    shape = len(columns[0].values), sum(len(e.fill) or _MAX_EMBEDDING_WIDTH for e in encoders)
    data_id = None
    if not is_verbatim:
        data_id = compute_digest(_to_bytes(encoding), *map(_make_column_key, columns))
    embed = partial(embed_texts, context=context, owner=data_id)
    return FittedFeatures(
        shape,
        cache(lambda: {"points": encode_columns(encoders, columns, embed)}),
        None if is_verbatim and names == make_default_names(len(names)) else encoding,
        data_id,
        is_scaled=not is_homogeneous(columns) or has_text,
        is_slow=has_text,
        work_bytes=0
        if is_verbatim
        else _BYTES_PER_ENCODED_ENTRY * math.prod(shape) + _MODEL_BYTES * has_text,
        uses=[*uses, *unused],
        warnings=find_cell_warnings(columns, "points"),
    )


def _to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(msgspec.msgpack.encode(value), np.uint8)


def _make_column_key(column: FeatureColumn) -> KeyPart:
    return column.values.astype(np.float64, copy=False), _to_bytes(column.levels)


def require_complete_numbers(columns: Sequence[FeatureColumn], field: str) -> None:
    """Raise for a missing number, where a mean in its place would give a wrong result."""
    for column in columns:
        if column.values.ndim == 2 and len(rows := np.flatnonzero(column.is_missing)):
            reason = f"Column {quote_name(column.name)} is missing here, and in {len(rows):,} "
            reason += f"row{'s' * (len(rows) > 1)} in all. A coordinate cannot be imputed."
            hint = "Enter the numbers, or remove the rows or the column."
            raise InvalidRequestError("invalid_cell", reason, field, row=int(rows[0]), hint=hint)


def find_cell_warnings(columns: Sequence[FeatureColumn], field: str) -> list[WarningDetail]:
    """Count the missing cells and the truncated texts of `columns`."""
    warnings = []
    counts = {c.name: count for c in columns if (count := int(c.is_missing.sum()))}
    if counts:
        listed = list(counts.items())[:_MAX_LISTED_COLUMNS]
        details = ", ".join(f"{count:,} in {quote_name(name)}" for name, count in listed)
        message = (
            t"Missing cells in {field:option}: {sum(counts.values()):,} ({details}"
            t"{', ...' * (len(counts) > len(listed))}). Each is replaced by its column's mean."
        )
        warnings.append(make_warning("missing_cells", message))
    for column in (column for column in columns if column.kind == "text"):
        is_long = np.array([*(len(text) > MAX_TEXT_LENGTH for text in column.levels), False])
        if count := int(is_long[column.values].sum()):
            message = t"Texts in {format_names([column.name])} that are cut to their first "
            message += t"{MAX_TEXT_LENGTH:,} characters: {count:,}."
            warnings.append(make_warning("texts_truncated", message))
    return warnings


def to_csr(rows: SparseRows) -> sparse.csr_array:
    arrays = (
        rows.data.astype(np.float64),
        rows.indices.astype(np.int64),
        rows.indptr.astype(np.int64),
    )
    matrix = sparse.csr_array(arrays, rows.shape)
    matrix.sum_duplicates()
    return matrix


def _fit_sparse(rows: SparseRows, options: dict[str, Any]) -> FittedFeatures:
    matrix = to_csr(rows)
    if rows.shape[1] <= SPARSE_RANK:  # no larger than its projection would be
        return FittedFeatures(rows.shape, cache(lambda: {"points": matrix.toarray()}))
    if is_geometry_fixed(options) or options.get("standardize"):
        reason = t"Sparse {'points':option} with over {SPARSE_RANK} columns are projected, so "
        reason += t"options that refer to their columns or exact distances do not apply."
        raise InvalidRequestError("no_effect", reason, "points", hint="Remove those options.")
    if not matrix.data.any():
        raise InvalidRequestError("invalid_array", "The sparse matrix is all zeros.", "points")

    def project_matrix() -> dict[str, np.ndarray]:
        projection = fit_sparse_projection(matrix)
        return {"points": projection.project(matrix), **vars(projection)}

    return FittedFeatures(
        (len(rows), SPARSE_RANK),
        cache(project_matrix),
        Encoding(sparse_width=rows.shape[1]),
        compute_digest(rows.shape, matrix.indptr, matrix.indices, matrix.data),
        is_scaled=True,
        is_slow=True,
        work_bytes=40 * SPARSE_RANK * min(rows.shape[1], matrix.nnz) + 64 * matrix.nnz,
    )
