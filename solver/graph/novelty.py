"""How far a query lies from the graph's points, relative to their distances from each other."""

from dataclasses import dataclass

import numpy as np

from solver.common.arrays import TINY, sample_rows
from solver.neighbors.index import NeighborIndex

SAMPLE_SIZE = 1024
# A query is an outlier beyond the largest sampled distance by this many widths of the upper tail.
MAX_TAIL_WIDTHS = 4
MIN_OUTLIER_RATIO = 1.5  # to the largest sampled distance
MIN_TAIL_SAMPLES = 30  # fewer give no estimate of the tail
FULL_SUPPORT_QUANTILE = 0.95


@dataclass(frozen=True)
class Novelty:
    """Arrays with an entry per query."""

    quantile: np.ndarray
    """The fraction of the graph's points that are closer to their nearest neighbor."""
    support: np.ndarray
    """The factor on the confidence: 1 among the graph's points, and toward 0 away from them."""
    is_near: np.ndarray
    """False for an outlier, which gets no prediction."""


class NoveltyScale:
    """The distances of a sample of the nodes from their nearest other nodes."""

    def __init__(self, index: NeighborIndex, residuals: np.ndarray | None) -> None:
        rows = sample_rows(len(index.coordinates), SAMPLE_SIZE)
        found = index.search(index.coordinates[rows], min(2, len(index.coordinates)))
        reference = np.hypot(found.distances[:, -1], 0 if residuals is None else residuals[rows])
        self._reference = reference = np.sort(reference)
        self._median, self._start = np.quantile(reference, [0.5, FULL_SUPPORT_QUANTILE])
        width = max(self._start - self._median, 0.1 * self._start, TINY)
        limit = max(reference[-1] + MAX_TAIL_WIDTHS * width, MIN_OUTLIER_RATIO * reference[-1])
        if len(reference) < MIN_TAIL_SAMPLES or reference[0] > 0.9 * reference[-1]:
            width, limit = max(reference[-1], TINY), np.inf  # too few points, or a regular grid
        self._width, self._limit = width, limit

    def measure_novelty(self, distances: np.ndarray, residuals: np.ndarray | float) -> Novelty:
        """Compare queries with the sample.

        Args:
            distances: Each query's distance from its nearest node.
            residuals: Each query's distance from the subspace in which `distances` are measured.
        """
        # A copy of a node shares its residual, and so has a distance of zero.
        isolation = np.hypot(distances, residuals) * (distances > 1e-4 * self._median)
        quantile = np.searchsorted(self._reference, isolation) / len(self._reference)
        excess = np.minimum(np.maximum(isolation - self._start, 0), 30 * self._width) / self._width
        return Novelty(quantile, np.exp(-(excess**2)), isolation <= self._limit)
