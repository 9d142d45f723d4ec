"""Neighbor search on the leading principal components, reranked by the full distance."""

import numpy as np

from solver.common.arrays import compute_row_norms, sample_rows
from solver.common.parallel import multiply_parallel
from solver.neighbors.index import (
    MIN_APPROXIMATE_POINTS,
    NeighborIndex,
    Neighbors,
    rerank_by_exact_distance,
)

TARGET_CANDIDATE_RECALL = 0.99
MAX_CANDIDATES_PER_NEIGHBOR = 4  # with more, reranking costs what the projection saves


def search_with_pca_rerank(points: np.ndarray, reduced: np.ndarray, count: int) -> Neighbors | None:
    """Return each point's nearest points, itself included.

    Args:
        points: Shape (n, d).
        reduced: Their (n, r) leading principal components, in which candidates are searched.
        count: The number of neighbors per point.

    Returns:
        None if n or d / r is too small for a speedup, or the candidates miss the target recall.
    """
    (n, d), max_candidates = points.shape, MAX_CANDIDATES_PER_NEIGHBOR * count
    if n < max(MIN_APPROXIMATE_POINTS, 10 * max_candidates) or d < 2 * reduced.shape[1]:
        return None
    # The even rows of a sample calibrate the candidate count, and the odd rows measure the recall.
    sample, index = sample_rows(n, 256), NeighborIndex(np.ascontiguousarray(reduced), None)
    radii = _compute_kth_distances(points, points[sample], count)[:, None] * (1 + 1e-6)
    candidates = index.search(index.coordinates[sample[::2]], max_candidates).indices
    pairs = zip(sample[::2], candidates, strict=True)
    distances = np.array([compute_row_norms(points[rows] - points[query]) for query, rows in pairs])
    recalls = np.cumsum((distances <= radii[::2]).mean(axis=0)) / count
    if recalls[-1] < TARGET_CANDIDATE_RECALL:
        return None
    candidate_count = max(int(np.argmax(recalls >= TARGET_CANDIDATE_RECALL)) + 1, count)
    candidates = index.search(index.coordinates, candidate_count).indices
    found = rerank_by_exact_distance(points, points, candidates)
    recall = float((found.distances[sample[1::2], 1:count] <= radii[1::2]).mean())
    return Neighbors(found.indices[:, :count], found.distances[:, :count], recall)


def _compute_kth_distances(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Return the distance from each query to its k-th nearest point, by exhaustive search."""
    scores = compute_row_norms(points) ** 2 / 2 - multiply_parallel(points, queries.T).T
    nearest = np.array([np.argpartition(row, k)[:k] for row in scores], np.int32)
    return rerank_by_exact_distance(points, queries, nearest).distances[:, -1]
