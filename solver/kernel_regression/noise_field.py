"""The noise level as a function of location, from standardized leave-one-out residuals.

The variance at a point is a tapered mean of the squared residuals of its nearest rows. Their number
maximizes the held-out likelihood, and is all rows unless the noise varies significantly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import ndtr, stdtrit

from solver.common.arrays import TINY, sample_rows
from solver.common.parallel import make_slices, map_parallel
from solver.kernel_regression.coordinates import measure_extents
from solver.kernel_regression.kernels import Kernel

MAX_AXES = 6  # in more dimensions, neighbors are neither near nor quick to find
MAX_SCORED_ROWS = 2000
NEIGHBOR_COUNTS = (12, 24)  # of bins; consecutive bin sizes differ by BIN_GROWTH
BIN_GROWTH = 4
MIN_DEVIANCE_GAIN = 12.0  # over a constant noise level
MIN_VARIANCE = 1e-3  # relative to the mean
QUERY_BATCH_ROWS = 20_000


def _make_taper(count: int) -> np.ndarray:
    taper = 1 - np.square(np.arange(count) / count)
    return taper / taper.sum()


def calibrate_quantile(squares: np.ndarray, degrees_of_freedom: float, confidence: float) -> float:
    """Return the multiple of a noise estimate that contains a new residual at `confidence`.

    This is Student's quantile, limited to the sampling range of the empirical quantile of the
    held-out residuals, whose `squares` are relative to their own noise estimates.
    """
    quantile, count = -stdtrit(degrees_of_freedom, (1 - confidence) / 2), len(squares)
    margin = 1.5 * np.sqrt(confidence * (1 - confidence) / count)
    lower, upper = np.sqrt(np.quantile(squares, np.clip(confidence + np.r_[-margin, margin], 0, 1)))
    # The residuals say nothing about a level beyond their largest.
    is_resolved = ndtr(-quantile) * count > 1 and confidence + margin < 1
    return float(np.clip(quantile, lower, upper if is_resolved else np.inf))


@dataclass(frozen=True)
class _BinnedResiduals:
    """Centroids and mean squares of bins of rows that are consecutive in a k-d tree."""

    tree: cKDTree
    squares: np.ndarray
    neighbor_count: int

    def average_neighbors(self, points: np.ndarray) -> np.ndarray:
        neighbors = self.tree.query(points, self.neighbor_count)[1]
        return self.squares[neighbors] @ _make_taper(self.neighbor_count) + MIN_VARIANCE


class NoiseField:
    """Fitted to the squared residuals at `points`. `kernel` ranks the axes by relevance."""

    def __init__(self, points: np.ndarray, squares: np.ndarray, kernel: Kernel) -> None:
        self._extents = measure_extents(points)
        self._axes = np.argsort(-self._extents.widths / kernel.scales)[:MAX_AXES]
        self._bins: _BinnedResiduals | None = None
        squares = squares / max(squares.mean(), TINY)
        scored = sample_rows(len(points), MAX_SCORED_ROWS)
        self._held_out, self._degrees_of_freedom = squares[scored], float(len(points))
        if len(points) > 2 * NEIGHBOR_COUNTS[0] and squares.any():
            self._select_bins(self._project_points(points), squares, scored)

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        return self._extents.standardize(points)[:, self._axes]

    def _select_bins(self, points: np.ndarray, squares: np.ndarray, scored: np.ndarray) -> None:
        tree = cKDTree(points, leafsize=4)
        order, count, bin_size = tree.indices, len(points), 1
        positions = np.empty(count, dtype=np.intp)
        positions[order] = np.arange(count)
        best_deviance = squares[scored].sum() - MIN_DEVIANCE_GAIN
        while count > 2 * bin_size * NEIGHBOR_COUNTS[0]:
            starts = np.arange(0, count, bin_size)
            sizes = np.diff(starts, append=count)
            means = np.add.reduceat(squares[order], starts) / sizes
            if bin_size == 1:
                means = squares
                own_bins = scored
            else:
                tree = cKDTree(np.add.reduceat(points[order], starts) / sizes[:, None])
                own_bins = positions[scored] // bin_size
            neighbors = tree.query(points[scored], NEIGHBOR_COUNTS[-1] + 1)[1]
            is_own = neighbors == own_bins[:, None]
            is_own[:, -1] |= ~is_own.any(axis=1)
            others = means[neighbors[~is_own].reshape(len(scored), -1)]
            for neighbor_count in NEIGHBOR_COUNTS:
                taper = _make_taper(neighbor_count)
                variances = others[:, :neighbor_count] @ taper + MIN_VARIANCE
                held_out = squares[scored] / variances
                if (deviance := np.sum(held_out + np.log(variances))) < best_deviance:
                    best_deviance, self._held_out = deviance, held_out
                    self._bins = _BinnedResiduals(tree, means, neighbor_count)
                    self._degrees_of_freedom = bin_size / (taper @ taper)
            bin_size *= BIN_GROWTH

    def compute_ratios(self, points: np.ndarray) -> np.ndarray:
        """Return the noise level at `points`, relative to its root mean square."""
        if self._bins is None:
            return np.ones(len(points))
        batches = (
            self._project_points(points[b]) for b in make_slices(len(points), QUERY_BATCH_ROWS)
        )
        return np.sqrt(np.concatenate(map_parallel(self._bins.average_neighbors, batches)))

    def compute_quantile(self, confidence: float) -> float:
        return calibrate_quantile(self._held_out, self._degrees_of_freedom, confidence)
