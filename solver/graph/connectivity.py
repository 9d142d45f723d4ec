"""The shortest edges between connected components, by Borůvka's algorithm."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from solver.common.arrays import make_generator
from solver.graph.preprocessing import embed_torus
from solver.neighbors.index import compute_distances
from solver.neighbors.ivf import IVFIndex, build_flat_index

MAX_COMPARISONS = 2e8  # per round; if every point fits, the edges are exact, and otherwise sampled

type Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The sources, targets and lengths of m edges, each of shape (m,)."""


def merge_components(components: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the component of each point, after adding edges from points `rows` to `columns`."""
    shape, endpoints = (components.max() + 1,) * 2, (components[rows], components[columns])
    adjacency = sparse.csr_array((np.ones(len(rows), bool), endpoints), shape)
    return csgraph.connected_components(adjacency, directed=False)[1][components]


def find_connecting_edges(
    coordinates: np.ndarray,
    box: np.ndarray | None,
    components: np.ndarray,
    accept: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Edges:
    """Connect each component to its nearest other one, in rounds of Borůvka's algorithm.

    Args:
        coordinates: Shape (n, d).
        box: The side lengths of a periodic domain, or None.
        components: The (n,) component of each point, numbered consecutively from 0.
        accept: Maps `Edges` to a mask. A component whose edge is rejected stops searching.
    """
    rounds: list[Edges] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    finished, index = np.zeros(len(coordinates), bool), None
    # The largest component never searches: the others find their edges to it.
    while (is_active := ~finished & (components != np.bincount(components).argmax())).any():
        index = index or build_flat_index(embed_torus(coordinates, box))
        edges = _find_shortest_edges(coordinates, box, index, components, np.flatnonzero(is_active))
        sources, targets, lengths = edges
        kept = np.ones(len(lengths), bool) if accept is None else accept(*edges)
        finished |= np.isin(components, components[sources[~kept]])
        rounds.append((sources[kept], targets[kept], lengths[kept]))
        components = merge_components(components, sources[kept], targets[kept])
    sources, targets, lengths = map(np.concatenate, zip(*rounds, strict=True))
    # Two components may both have chosen the edge between them.
    keys = np.minimum(sources, targets) * len(coordinates) + np.maximum(sources, targets)
    unique = np.unique(keys, return_index=True)[1]
    return sources[unique], targets[unique], lengths[unique]


def _select_lowest(groups: np.ndarray, scores: np.ndarray, count: int = 1) -> np.ndarray:
    """Return the indices of the `count` lowest scores in each group, sorted by group."""
    order = np.lexsort((scores, groups))
    sorted_groups = groups[order]
    return order[np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups) < count]


def _find_shortest_edges(
    coordinates: np.ndarray,
    box: np.ndarray | None,
    index: IVFIndex,
    components: np.ndarray,
    active: np.ndarray,
) -> Edges:
    """Return the shortest outgoing edge of each component of the points `active`."""
    groups, sample_size = components[active], len(active)
    if sample_size > (max_queries := MAX_COMPARISONS / len(coordinates)):
        sample_size = max(int(max_queries / len(np.unique(groups)) / 3), 1)
    scores = make_generator().random(len(active))
    # The first sample is random. Each later one is the points nearest to the best target so far.
    for _ in range(3):
        sample = active[_select_lowest(groups, scores, sample_size)]
        queries = embed_torus(coordinates[sample], box)
        nearest = index.search(queries, 1, groups=(components[sample], components))[:, 0]
        distances = compute_distances(coordinates[sample], coordinates[nearest], box)
        best = _select_lowest(components[sample], distances)
        sources, targets = sample[best], nearest[best]
        if len(sample) == len(active):
            break
        target_of_point = targets[np.searchsorted(components[sources], groups)]
        scores = compute_distances(coordinates[active], coordinates[target_of_point], box)
    return sources, targets.astype(np.int64), distances[best]
