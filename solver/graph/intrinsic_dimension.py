"""Estimates of intrinsic dimension and domain size from nearest-neighbor distances."""

import math

import numpy as np

from solver.common.arrays import sample_rows
from solver.graph.types import GraphConfig
from solver.neighbors.index import NeighborIndex

MIN_LOG_RATIO = 1e-6  # below it, all neighbors are equidistant and the estimate is undefined


def sample_neighbor_distances(
    coordinates: np.ndarray, box: np.ndarray | None, count: int
) -> np.ndarray:
    """Return the distances from up to 500 of (n, d) `coordinates` to their `count` neighbors."""
    n, index = len(coordinates), NeighborIndex(coordinates, box)
    return index.search(coordinates[sample_rows(n, 500)], min(count + 1, n)).distances[:, 1:]


def estimate_dimension(distances: np.ndarray) -> float | None:
    """Return the Levina-Bickel maximum likelihood estimate, or None if it is undefined.

    Args:
        distances: The (n, k) distances to each point's neighbors, ascending. Needs k ≥ 3.
    """
    rows = distances[sample_rows(len(distances), 2000), :10]
    if rows.shape[1] <= 2 or not len(rows := rows[rows[:, 0] > 0]):
        return None
    log_ratios = np.sort(np.log(rows[:, -1:] / rows[:, :-1]).mean(axis=1))
    trim = len(rows) // 20  # near-duplicates and outliers are in the tails
    mean = float(log_ratios[trim : len(rows) - trim].mean())
    return 1 / mean if mean > MIN_LOG_RATIO else None


def resolve_dimension(config: GraphConfig, estimate: float | None, column_count: int) -> int:
    """Return `config.intrinsic_dimension`, or else `estimate` rounded into 1 to `column_count`."""
    return config.intrinsic_dimension or min(max(round(estimate or column_count), 1), column_count)


def estimate_domain_size(
    distances: np.ndarray, n: int, d: int, box: np.ndarray | None
) -> float | None:
    """Return the d-th root of the volume that n points occupy at their median kNN density.

    Args:
        distances: The (m, k) neighbor distances of a sample. If they are zero, returns None.
        n: The number of points.
        d: The intrinsic dimension.
        box: The side lengths of a periodic domain. If there are d, they give the exact volume.
    """
    if box is not None and len(box) == d:
        return float(np.exp(np.log(box).mean()))
    if not distances.size or not (radius := float(np.median(distances[:, -1]))):
        return None
    log_ball_volume = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
    return radius * math.exp((log_ball_volume + math.log(n / distances.shape[1])) / d)
