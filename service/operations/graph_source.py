"""Resolves a request's points, edges or graph id to the source of its graph."""

import functools
from dataclasses import replace

import numpy as np

from api_schemas.graph import CreateGraphRequest
from service.context import ServiceContext
from service.hashing import compute_digest
from service.operations.features import get_features
from service.operations.limits import check_size
from solver import (
    GraphSource,
    KeyPart,
    has_mixed_units,
    is_graph_ready,
    make_row_blocks,
    map_parallel,
)

_ID_FIELDS = (
    "epsilon",
    "neighbors",
    "weight",
    "laplacian",
    "metric",
    "period",
    "standardize",
    "intrinsic_dimension",
)
"""The options that a graph id hashes, in order. Changing this changes the ids of stored graphs."""


def compute_graph_id(source: GraphSource) -> str:
    """`standardize` = false has the id of the default wherever it builds the same graph."""
    config = replace(source.config, standardize=bool(source.config.standardize))
    parts: list[KeyPart] = [source.data_id, tuple(getattr(config, name) for name in _ID_FIELDS)]
    is_raw = source.options.get("standardize") is False and config.allows_automatic_scaling
    if is_raw and source.has_points and has_mixed_units(source.load_arrays()["points"]):
        parts.append("unscaled")
    return compute_digest(*parts)


def resolve_graph_source(request: CreateGraphRequest, context: ServiceContext) -> GraphSource:
    """Ignore `epsilon` unless it is one number. Stored arrays are read only when first needed."""
    if request._source is not None:
        return request._source
    settings, max_edges = context.settings, context.settings.max_edges
    if (graph_id := getattr(request, "graph_id", None)) is not None:
        stored = context.graphs.load(graph_id)
        summary = stored.diagnostics.graph
        size, has_points = summary.points, summary.dimension is not None
        load = functools.cache(lambda: context.graphs.load_arrays(graph_id))
        return GraphSource(stored.data_id, size, has_points, load, stored.options, max_edges)
    options = request.get_explicit_options()
    if not isinstance(request.epsilon, float):
        options.pop("epsilon", None)
    features = get_features(request, context)
    size = features.shape[0] if features else request.nodes or 0
    edges = {} if request.edges is None else {"edges": request.edges}
    if request.edges is not None:
        check_size(size, "max_points", settings, "nodes")
        check_size(len(request.edges), "max_edges", settings, "edges")

    @functools.cache
    def load_arrays() -> dict[str, np.ndarray]:
        if features is None:
            return edges
        arrays = features.load_arrays()
        return {**arrays, "points": to_narrowest_dtype(arrays["points"]), **edges}

    if features and features.is_scaled:
        options["standardize"] = False
    if features and features.data_id:
        data_id = compute_digest(features.data_id, *edges.items()) if edges else features.data_id
    else:
        data_id = compute_digest(size, *load_arrays().items())
    return GraphSource(data_id, size, features is not None, load_arrays, options, max_edges)


def is_graph_cached(request: CreateGraphRequest, context: ServiceContext) -> bool:
    """Whether the request names one graph, which is cached together with its spectrum."""
    return isinstance(request.epsilon, float | None) and is_graph_ready(
        resolve_graph_source(request, context), context.open_cache()
    )


def to_narrowest_dtype(points: np.ndarray) -> np.ndarray:
    """Convert to the smallest dtype that is exact, so that equal numbers have equal ids."""
    blocks = make_row_blocks(points.shape)
    for dtype in (np.uint8, np.float32):
        if points.dtype == dtype:
            return points
        converted = np.empty(points.shape, dtype)

        def is_exact(rows: slice, converted: np.ndarray = converted) -> bool:
            with np.errstate(all="ignore"):
                converted[rows] = points[rows]
            return bool((converted[rows] == points[rows]).all())

        if is_exact(blocks[0]) and all(map_parallel(is_exact, blocks[1:])):
            return converted
    return points.astype(np.float64, copy=False)
