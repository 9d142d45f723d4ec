"""Building a graph."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache, CacheKind, NullCache, PinnedCache
from solver.common.errors import SolverWarning
from solver.graph.source import GraphSource
from solver.graph.types import Graph
from solver.spectrum.provider import MAX_CACHED_COMPONENTS, get_spectrum_provider


@dataclass(frozen=True)
class GraphSummary:
    points: int
    dimension: int | None
    edges: int
    components: int
    epsilon: float | None
    neighbors: int | None
    laplacian: str
    nodes: int
    """Fewer than `points` if identical points share a node."""
    recall: float | None
    """Of an approximate neighbor search."""


@dataclass(frozen=True, kw_only=True)
class GraphResult:
    """The fields of every result that is computed on one graph."""

    graph: GraphSummary
    warnings: tuple[SolverWarning, ...]


@dataclass(frozen=True, kw_only=True)
class BuiltGraph(GraphResult, GraphSource):
    """A source that holds its graph, so that operations reuse it without a cache."""

    _built: Graph

    def get_graph(self, cache: Cache) -> Graph:
        return self._built


@limit_blas_threads()
def build_graph(
    data: np.ndarray | GraphSource,
    *,
    precompute_spectra: bool = False,
    cache: Cache | None = None,
    **options: Any,
) -> BuiltGraph:
    """Build a k-nearest-neighbor graph, an ε-graph, or a graph from an edge list.

    Args:
        data: (n, d) finite points, or a source such as `GraphSource.from_edges(edges, n)`.
        precompute_spectra: Also store the spectra that a default solve needs in `cache`.
        cache: Stores the graph. By default nothing is stored.
        **options: Fields of GraphConfig, such as `neighbors`, `epsilon` or `metric`.

    Returns:
        The graph, as the first argument of the other operations.
    """
    source = data if isinstance(data, GraphSource) else GraphSource.from_points(data)
    source = source.with_options({**source.options, **options})
    graph = source.get_graph(cache := resolve_cache(cache))
    count = min(graph.component_count, MAX_CACHED_COMPONENTS) if precompute_spectra else 0
    for component in range(count):
        provider = get_spectrum_provider(graph, component, cache, is_coarse=True)
        if provider.laplacian.size > 1:
            with suppress(np.linalg.LinAlgError):  # a solve has fallbacks, and reports the failure
                provider.get_default()
    summary = summarize_graph(graph)
    return BuiltGraph(**vars(source), graph=summary, warnings=graph.warnings, _built=graph)


@limit_blas_threads()
def is_graph_ready(source: GraphSource, cache: Cache) -> bool:
    """Whether `cache` holds the graph, and the spectrum of its largest component."""
    if (graph := cache.peek(CacheKind.GRAPH, source.key, Graph)) is None:
        return False
    provider = get_spectrum_provider(graph, 0, cache, is_coarse=True)
    return provider.laplacian.size == 1 or provider.is_cached()


def resolve_cache(cache: Cache | None) -> Cache:
    """Return `cache`, or by default one that lasts for a single operation."""
    return PinnedCache(NullCache()) if cache is None else cache


def summarize_graph(graph: Graph) -> GraphSummary:
    geometry, config = graph.geometry, graph.config
    return GraphSummary(
        points=graph.point_count,
        dimension=geometry.embedding.dimension if geometry else None,
        edges=graph.weights.nnz // 2,
        components=graph.component_count,
        epsilon=config.epsilon,
        neighbors=config.neighbors if geometry and config.epsilon is None else None,
        laplacian=config.laplacian,
        nodes=graph.node_count,
        recall=geometry.recall if geometry else None,
    )
