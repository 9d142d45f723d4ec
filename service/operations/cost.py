"""Estimates of a request's memory and duration, from its sizes and before any computation.

The constants are upper bounds on measured peaks; `benchmarks/memory.py` compares the two.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from api_schemas.base import Request
from api_schemas.certification import CertifyRequest
from api_schemas.features import ColumnTable
from api_schemas.graph import CreateGraphRequest, OnGraph
from api_schemas.kernel_regression import KernelRegressionRequest
from api_schemas.propagation import PropagateRequest, WithLabels
from api_schemas.spectrum import SpectrumRequest
from service.context import ServiceContext
from service.operations.features import get_features
from service.operations.graph_source import is_graph_cached
from service.operations.limits import check_points_shape, check_size
from service.operations.parsing.targets import count_targets
from service.settings import MIB
from service.tables.formats import measure_file_size
from solver import (
    MAX_COLUMN_ENTRIES,
    MAX_DENSE_NODES,
    MAX_DENSE_SAMPLES,
    MAX_FACTOR_ENTRIES,
    MAX_KRIGING_LABELS,
    CacheKind,
)

_BASE_BYTES = 100 * MIB
_BYTES_PER_POINT = 2500
_BYTES_PER_COORDINATE = 10
_BYTES_PER_EDGE = 100
_BYTES_PER_SCORE = 60
_BYTES_PER_COLUMN_ENTRY = 12  # of the graph's covariance, and of the kernel's in double precision
_BYTES_PER_DENSE_ENTRY = 40
_BYTES_PER_TABLE_BYTE = 24
_FILL_PER_EDGE = 30
_DEFAULT_NEIGHBORS = 10

# A quick request takes at most about a second. Its graph is this small, or cached.
_SMALL_POINTS = 1000
_SMALL_COORDINATES = 1_000_000
_QUICK_PRODUCTS = 100_000_000  # edges × labels
_QUICK_LABELS = 1000
_QUICK_QUERIES = 10_000
_QUICK_FUNCTIONALS = 4


@dataclass(frozen=True)
class Cost:
    memory: int
    """The bytes to reserve while the request runs."""
    is_quick: bool
    cached_memory: int | None = None
    """The smaller reservation of a request that is quick because its graph is cached."""


def estimate_creation_cost(request: CreateGraphRequest, context: ServiceContext) -> Cost:
    return _estimate_graph_cost(request, context, None)


def estimate_projection_cost(request: OnGraph, context: ServiceContext) -> Cost:
    return _estimate_graph_cost(request, context, request.graph_id)


def estimate_neighbors_cost(request: OnGraph, context: ServiceContext) -> Cost:
    return _estimate_graph_cost(request, context, request.graph_id, uses_cache=True)


def estimate_spectrum_cost(request: SpectrumRequest, context: ServiceContext) -> Cost:
    return _estimate_graph_cost(request, context, request.graph_id, vector_count=request.count)


def estimate_solve_cost(
    request: WithLabels, context: ServiceContext, query_count: int = 0, uses_cache: bool = True
) -> Cost:
    targets = count_targets(request)
    return _estimate_graph_cost(
        request, context, request.graph_id, *targets, query_count, uses_cache
    )


def estimate_propagate_cost(request: PropagateRequest, context: ServiceContext) -> Cost:
    query_count = 0 if request.queries is None else len(request.queries)
    cost = estimate_solve_cost(request, context, query_count, request.truncate is None)
    return replace(cost, is_quick=cost.is_quick and request.epsilon != "auto")


def estimate_certify_cost(request: CertifyRequest, context: ServiceContext) -> Cost:
    cost = estimate_solve_cost(request, context, uses_cache=request.truncate is None)
    is_simple = request.epsilon != "auto" and request.sample_size <= _QUICK_LABELS
    return replace(cost, is_quick=cost.is_quick and is_simple)


def estimate_sweep_cost(request: WithLabels, context: ServiceContext) -> Cost:
    return Cost(estimate_solve_cost(request, context, uses_cache=False).memory, is_quick=False)


def _estimate_graph_cost(
    request: CreateGraphRequest,
    context: ServiceContext,
    graph_id: str | None,
    label_count: int = 0,
    output_count: int = 0,
    query_count: int = 0,
    uses_cache: bool = False,
    vector_count: int = 0,
) -> Cost:
    """With `uses_cache`, a request on a large graph is quick once that graph is cached."""
    settings = context.settings
    point_count, dimension, edge_count = _measure_graph(request, context, graph_id)
    column_count = output_count + min(vector_count, point_count)
    column_count = min(column_count, settings.max_scores // point_count + 1)
    row_bytes = (
        _BYTES_PER_POINT + _BYTES_PER_COORDINATE * dimension + _BYTES_PER_SCORE * column_count
    )
    base_bytes = (
        _BASE_BYTES
        + (point_count + query_count) * row_bytes
        + min(label_count, MAX_KRIGING_LABELS) ** 2 * _BYTES_PER_DENSE_ENTRY
        + min(label_count * point_count, int(MAX_COLUMN_ENTRIES)) * _BYTES_PER_COLUMN_ENTRY
    )
    # In the worst case an ε-graph is complete, and the solver needs a dense spectrum or a factor.
    pair_count = min(point_count**2 // 2, settings.max_edges)
    max_edges = edge_count if request.epsilon is None else pair_count
    factor_entries = min(int(MAX_FACTOR_ENTRIES), point_count**2, _FILL_PER_EDGE * max_edges)
    matrix_entries = max(min(point_count, MAX_DENSE_NODES) ** 2, factor_entries)
    worst_bytes = base_bytes + max_edges * _BYTES_PER_EDGE + matrix_entries * _BYTES_PER_DENSE_ENTRY
    # That case is rare, so its reservation never blocks all other work.
    worst_bytes = min(worst_bytes, settings.max_memory_bytes * 3 // 4)
    memory = max(base_bytes + edge_count * _BYTES_PER_EDGE, worst_bytes)
    features = get_features(request, context)
    memory += features.work_bytes if features else 0

    if (
        query_count > _QUICK_QUERIES
        or column_count > _QUICK_LABELS
        or _needs_model(request, context)
    ):
        return Cost(memory, is_quick=False)
    if point_count <= _SMALL_POINTS:
        return Cost(memory, point_count * dimension <= _SMALL_COORDINATES)
    is_quick = (
        uses_cache
        and label_count <= _QUICK_LABELS
        and edge_count * max(label_count, 10) <= _QUICK_PRODUCTS
        # Looking up inline points in the cache means hashing them.
        and (
            features is None
            or bool(features.data_id)
            or point_count * dimension <= _SMALL_COORDINATES
        )
        and is_graph_cached(request, context)
    )
    return Cost(memory, is_quick, cached_memory=base_bytes + edge_count * _BYTES_PER_EDGE)


def _needs_model(request: Any, context: ServiceContext) -> bool:
    """Whether encoding the points or the queries may run a text model or an SVD."""
    if features := get_features(request, context):
        return features.is_slow
    queries = getattr(request, "queries", None)
    columns = queries.columns.values() if isinstance(queries, ColumnTable) else [queries]
    return any(isinstance(cells, list) for cells in columns)


def _measure_graph(
    request: CreateGraphRequest, context: ServiceContext, graph_id: str | None
) -> tuple[int, int, int]:
    """Return the point count, the dimension and the likely edge count, and check their limits."""
    if graph_id is not None:
        # A summary never changes. The handler checks that the graph still exists.
        graph = context.open_cache().get_local(
            CacheKind.SHAPE, graph_id, lambda: context.graphs.load(graph_id).diagnostics.graph
        )
        check_points_shape((graph.points, graph.dimension or 0), context.settings)
        return graph.points, graph.dimension or 0, graph.edges
    edge_count = 0 if request.edges is None else len(request.edges)
    check_size(edge_count, "max_edges", context.settings, "edges")
    if (features := get_features(request, context)) is None:
        check_size(request.nodes or 0, "max_points", context.settings, "nodes")
        return request.nodes or 0, 0, edge_count
    count, dimension = features.shape
    edge_count += count * min(request.neighbors or _DEFAULT_NEIGHBORS, count // 2)
    return count, dimension, edge_count


def estimate_regression_cost(request: KernelRegressionRequest, context: ServiceContext) -> Cost:
    count, output_count = len(request.values), request.values[:1].size
    query_count = count if request.queries is None else len(request.queries)
    features = get_features(request, context)
    dimension = features.shape[1] if features else 0
    memory = (
        _BASE_BYTES
        + (features.work_bytes if features else 0)
        + min(count, MAX_DENSE_SAMPLES) ** 2 * 2 * _BYTES_PER_DENSE_ENTRY
        + (count + query_count) * (dimension + 4 * output_count) * _BYTES_PER_SCORE
    )
    is_small = count * output_count <= _SMALL_POINTS // 2 and count * dimension <= _QUICK_QUERIES
    is_simple = len(request.functionals) <= _QUICK_FUNCTIONALS and request.operator is None
    is_simple = is_simple and not _needs_model(request, context)
    return Cost(memory, is_small and is_simple and query_count <= _QUICK_QUERIES)


def estimate_table_cost(request: Request, context: ServiceContext) -> Cost:
    size = _count_bytes(dict(request))
    return Cost(_BASE_BYTES + size * _BYTES_PER_TABLE_BYTE, size <= MIB)


def _count_bytes(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_bytes, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str | bytes):
        return len(value) if isinstance(value, str) else measure_file_size(value)
    return value.nbytes if isinstance(value, np.ndarray) else 8
