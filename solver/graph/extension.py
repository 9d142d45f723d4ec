"""Adds points to a kNN graph, in its own metric. Only the new points are searched for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solver.common.unique_rows import find_unique_rows
from solver.graph.build import assemble_graph, count_graph_neighbors
from solver.graph.knn_graph import build_knn_graph
from solver.graph.pca import transform_rows
from solver.graph.preprocessing import check_points
from solver.graph.types import BaseGraph, Graph
from solver.neighbors.index import NeighborIndex, Neighbors

MIN_BASE_NODES = 3000  # a smaller graph is rebuilt about as fast
MAX_GROWTH = 0.25  # of the points; with more, the metric is learned again
REVERSE_SEARCH_FACTOR = 3  # a new point may enter the lists of this many times its own neighbors
COPY_RTOL = 1e-4  # of the neighbor distance, which exceeds the rounding of the learned metric


def select_base(sizes: Sequence[int]) -> int:
    """Return the index of the point count, among ascending `sizes`, whose graph the last extends.

    That is the last index itself where the graph is built anew.
    """
    base = 0
    for index, size in enumerate(sizes):
        if sizes[base] < MIN_BASE_NODES or size > (1 + MAX_GROWTH) * sizes[base]:
            base = index
    return base


def can_extend_graph(base: Graph) -> bool:
    """Whether `base` has kept its neighbors, and is large enough to be worth extending."""
    return bool(base.geometry and base.geometry.neighbors) and base.node_count >= MIN_BASE_NODES


def extend_graph(key: str, base: Graph, points: np.ndarray, max_edges: int) -> Graph:
    """Return the graph of the points of `base`, followed by the (m, d) `points`."""
    old = base.geometry
    assert old is not None
    assert old.neighbors is not None
    assert old.feature_map is not None
    check_points(points, old.embedding.metric, "points")
    rows, group_of_point = find_unique_rows(points)
    added = transform_rows(points, rows, old.embedding, old.feature_map)
    box, count = old.embedding.box, old.neighbors.indices.shape[1]
    to_old = NeighborIndex(old.coordinates, box, len(rows)).search(
        added[0], min(REVERSE_SEARCH_FACTOR * count, base.node_count)
    )
    rtol = 0 if old.embedding.axes is None else COPY_RTOL
    is_new = to_old.distances[:, 0] > rtol * to_old.distances[:, count - 1]
    node_of_group = np.where(is_new, base.node_count + np.cumsum(is_new) - 1, to_old.indices[:, 0])
    coordinates, features, residuals = (
        np.concatenate([np.asarray(existing), new[is_new]])
        for existing, new in zip((old.coordinates, old.features, old.residuals), added, strict=True)
    )
    to_old = Neighbors(to_old.indices[is_new], to_old.distances[is_new])
    found = _merge_neighbors(old.neighbors, to_old, added[0][is_new], box)
    k = count_graph_neighbors(base.config, old.embedding, len(coordinates), max_edges)
    weights, max_distances, dimension = build_knn_graph(coordinates, old.embedding, k, found)
    geometry = replace(
        old,
        coordinates=coordinates,
        features=features,
        residuals=residuals,
        max_distances=max_distances,
        estimated_dimension=dimension,
        neighbors=None,
    )
    node_of_point = np.concatenate([base.node_of_point, node_of_group[group_of_point]])
    graph = assemble_graph(key, base.config, weights, node_of_point, 0.0, geometry)
    nearest = np.concatenate([np.arange(base.node_count), to_old.indices[:, 0]])
    origin = BaseGraph(base.key, nearest[node_of_point[graph.point_of_node]])
    return replace(graph, warnings=base.warnings, base=origin)


def _merge_neighbors(
    old: Neighbors, to_old: Neighbors, points: np.ndarray, box: np.ndarray | None
) -> Neighbors:
    """Return the neighbors of the old nodes, then of the new `points`, among them all."""
    (old_count, count), new_count = old.indices.shape, len(points)
    new_nodes = np.arange(old_count, old_count + new_count, dtype=np.int32)
    indices = np.vstack([old.indices, to_old.indices[:, :count]])
    distances = np.vstack([old.distances, to_old.distances[:, :count]])
    # A candidate is a node, a new node that may be among its neighbors, and their distance.
    candidates = [np.broadcast_arrays(to_old.indices, new_nodes[:, None], to_old.distances)]
    if new_count > 1:
        among = NeighborIndex(points, box).search(points, min(count + 1, new_count))
        among = among.drop_self_matches()
        candidates += [
            np.broadcast_arrays(new_nodes[:, None], new_nodes[among.indices], among.distances)
        ]
    rows, columns, lengths = (
        np.concatenate(each, axis=None) for each in zip(*candidates, strict=True)
    )
    is_closer = lengths < distances[rows, -1]
    changed = np.unique(rows[is_closer])
    rows = np.concatenate([np.repeat(changed, count), rows[is_closer]])
    columns = np.concatenate([indices[changed], columns[is_closer]], axis=None)
    lengths = np.concatenate([distances[changed], lengths[is_closer]], axis=None)
    order = np.lexsort((lengths, rows))
    nearest = order[np.searchsorted(rows[order], changed)[:, None] + np.arange(count)]
    indices[changed], distances[changed] = columns[nearest], lengths[nearest]
    return Neighbors(indices, distances)
