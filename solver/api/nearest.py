"""The points of a graph that are nearest to one of them."""

import numpy as np

from solver.api.graph import resolve_cache
from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache
from solver.graph.source import GraphSource
from solver.neighbors.index import compute_distances


@limit_blas_threads()
def find_nearest_points(
    source: GraphSource, row: int, candidates: np.ndarray, count: int, *, cache: Cache | None = None
) -> np.ndarray:
    """Return the `count` of the rows `candidates` that are nearest to `row`, nearest first.

    Distances are in the metric of the graph, which must have points. Ties go to the lower row.
    """
    graph = source.get_graph(resolve_cache(cache))
    if (geometry := graph.geometry) is None:
        raise ValueError("source must have points")
    points = geometry.coordinates[graph.node_of_point[[row, *candidates]]].astype(np.float64)
    distances = compute_distances(points[1:], points[0], geometry.embedding.box)
    return candidates[np.lexsort((candidates, distances))[:count]]
