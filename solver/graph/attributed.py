"""Combines the caller's edges with the nearest-neighbor graph of the nodes' features."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from solver.common.arrays import TINY
from solver.graph.edge_list import make_symmetric_matrix
from solver.graph.pca import to_kernel_features
from solver.graph.types import PointGeometry

KNN_WEIGHT = 0.2  # the total weight of the nearest-neighbor edges, relative to the caller's
SMOOTHING_STEPS = 2


def _smooth_rows(weights: sparse.csr_array, rows: np.ndarray, step_count: int) -> np.ndarray:
    """Return `rows` after steps of a lazy random walk, which stays in place a third of the time."""
    degrees = weights.sum(axis=1)
    scale = (2 / 3 / np.maximum(degrees, TINY) * (degrees > 0))[:, None]
    stay = np.where(degrees > 0, 1 / 3, 1).astype(rows.dtype)[:, None]
    for _ in range(step_count):
        rows = stay * rows + (scale * (weights @ rows)).astype(rows.dtype)
    return rows


def combine_graphs(
    edges: sparse.csr_array,
    knn: sparse.csr_array,
    geometry: PointGeometry,
    rows: np.ndarray,
    group_of_point: np.ndarray,
) -> tuple[sparse.csr_array, PointGeometry]:
    """Return the weights and the geometry with one node per point, identical or not.

    Args:
        edges: The caller's (n, n) weights.
        knn, geometry: The nearest-neighbor graph of the distinct points.
        rows: The first point of each group of identical points.
        group_of_point: The index into `rows` of each point.
    """
    n, entries = len(group_of_point), knn.tocoo()
    copies = np.flatnonzero(rows[group_of_point] != np.arange(n))
    groups = group_of_point[copies]
    # The first point of a group holds its edges, and each copy is linked to that point.
    knn = make_symmetric_matrix(
        np.concatenate([rows[entries.row], copies]),
        np.concatenate([rows[entries.col], rows[groups]]),
        np.concatenate([entries.data / 2, knn.sum(axis=1)[groups] if knn.nnz else 1 + 0 * groups]),
        n,
    )
    weights = edges + knn * (KNN_WEIGHT * (edges.sum() or 1) / (knn.sum() or 1))

    assert geometry.features is not None
    assert geometry.max_distances is not None
    features = _smooth_rows(weights, geometry.features[group_of_point, :-2], SMOOTHING_STEPS)
    features -= features.mean(axis=0)
    features /= np.sqrt(features.var(axis=0).sum()) or 1
    return weights, replace(
        geometry,
        coordinates=geometry.coordinates[group_of_point],
        residuals=None if geometry.residuals is None else geometry.residuals[group_of_point],
        max_distances=geometry.max_distances[group_of_point],
        features=to_kernel_features(features),
        has_smoothed_features=True,
    )
