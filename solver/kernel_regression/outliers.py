"""Detects gross errors in the values, such as a missing-value code, before any model is fitted.

A row's score is its distance from the median of its neighbors, in robust standard deviations. A
high score is not sufficient: a narrow peak has one, and so has the tail of skewed noise.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import cKDTree

from solver.kernel_regression.coordinates import measure_extents

MIN_ROWS = 10
MEDIAN_NEIGHBORS = 8
SCALE_NEIGHBORS = 24
SUPPORT_NEIGHBORS = 3
MIN_SCORE = 8.0
MIN_SCORE_GAP = 2.0  # the ratio of the lowest outlier's score to the next
MIN_SIGN_FRACTION = 0.25  # with this fraction on each side, removing the tails adds no bias
MIN_SUPPORT = 0.02  # the fraction of a row's deviation that a neighbor on the same peak shares
MIN_EXPECTED_CLUSTERS = 0.05
MAX_REMOTENESS = 1000.0
MAX_OUTLIER_FRACTION = 0.2
MAX_PEERS = 4  # neighbors at a row's own level; more indicate that it lies beside a step
MIN_CODE_DISTANCE = 5  # of a missing-value code from all other values, relative to their range
MAX_SEARCH_OPERATIONS = 2e8


class OutlierDetector:
    """Finds outliers in any column of values at the (n, d) `points`."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(measure_extents(self.points).standardize(self.points), leafsize=4)

    def find_outliers(self, values: np.ndarray) -> np.ndarray:
        """Return the indices of the outliers among the (n,) `values`, ascending."""
        if len(values) < MIN_ROWS or not np.ptp(values):
            return np.empty(0, dtype=np.intp)
        if len(codes := _find_codes(values)):
            others = np.delete(np.arange(len(values)), codes)
            remaining = OutlierDetector(self.points[others]).find_outliers(values[others])
            return np.union1d(codes, others[remaining])
        residuals = self._compute_window_residuals(values)
        # Zeros are excluded, so that the rarer level of discrete values is not an outlier.
        scale = 1.5 * np.median(residuals[residuals > 0]) if residuals.any() else np.inf
        rows = self._select_candidates(residuals / scale)
        if not len(rows):
            return rows
        neighbors, remoteness = self._find_neighbors(rows)
        around, own = values[neighbors], values[rows, None]
        nearest = np.sort(around[:, :MEDIAN_NEIGHBORS], axis=1)
        spreads = np.maximum(np.quantile(residuals[neighbors], 0.7, axis=1), scale)
        # The function's own variation: the wider range is the smaller if outliers cluster.
        ranges = np.minimum(
            nearest[:, -3] - nearest[:, 2],
            np.ptp(np.quantile(around, [0.25, 0.75], axis=1), axis=0),
        )
        spreads = np.maximum(spreads, ranges / 2)[:, None]
        centers = np.median(nearest, axis=1, keepdims=True)
        scores = (own - centers) / spreads
        # Equal values are no evidence for each other: they may be the same code.
        shared = np.sign(scores) * (around - centers) / spreads * (around != own)
        is_supporting = shared[:, :SUPPORT_NEIGHBORS] > np.maximum(MIN_SUPPORT * np.abs(scores), 3)
        peer_counts = (np.abs(shared - np.abs(scores)) < np.abs(scores) / 10).sum(axis=1)
        scores = scores[:, 0] / remoteness * (peer_counts <= MAX_PEERS)
        outliers = np.empty(0, dtype=np.intp)
        for max_support in range(SUPPORT_NEIGHBORS):
            is_supported = (is_supporting.sum(axis=1) > max_support) & (np.abs(scores) > MIN_SCORE)
            outliers = np.union1d(
                outliers, rows[_select_outliers(scores * ~is_supported, len(values))]
            )
            # Frequent outliers are adjacent by chance, and then support each other.
            adjacency = SUPPORT_NEIGHBORS * max(len(outliers) - 1, 0) / len(values)
            if len(outliers) * adjacency ** (max_support + 1) < MIN_EXPECTED_CLUSTERS:
                break
        return outliers

    def _compute_window_residuals(self, values: np.ndarray) -> np.ndarray:
        """Return each value's distance from the median of the rows around it in tree order."""
        order, half = self._tree.indices, MEDIAN_NEIGHBORS // 2
        windows = sliding_window_view(np.pad(values[order], half, "reflect"), 2 * half + 1)
        others = np.sort(np.delete(windows, half, axis=1), axis=1)
        residuals = np.empty(len(values))
        residuals[order] = np.abs(values[order] - (others[:, half - 1] + others[:, half]) / 2)
        return residuals

    def _select_candidates(self, screening: np.ndarray) -> np.ndarray:
        """Return the rows that may matter, as many as a neighbor search can afford."""
        count, dimension = self.points.shape
        operations = min(count, 50 * 2 ** min(dimension, 30)) * dimension
        rows = np.flatnonzero(screening > MIN_SCORE / MIN_SCORE_GAP / 2)
        return rows[np.argsort(-screening[rows])[: int(MAX_SEARCH_OPERATIONS / operations) + 20]]

    def _find_neighbors(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's neighbors, and its distance from them relative to their extent."""
        tree = self._tree
        distances, neighbors = tree.query(tree.data[rows], min(SCALE_NEIGHBORS + 1, tree.n))
        is_self = neighbors == rows[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)
        neighbors = neighbors[~is_self].reshape(len(rows), -1)
        offsets = tree.data[neighbors[:, 1:MEDIAN_NEIGHBORS]] - tree.data[neighbors[:, :1]]
        extents = np.linalg.norm(offsets, axis=2).max(axis=1)
        remoteness = np.clip(distances[:, 1] / np.maximum(extents, 1e-200), 1, MAX_REMOTENESS)
        return neighbors, remoteness


def _find_codes(values: np.ndarray) -> np.ndarray:
    """Return the rows of a repeated extreme value, whose runs may fill whole neighborhoods."""
    for code in (values.min(), values.max()):
        rows, others = np.flatnonzero(values == code), values[values != code]
        is_remote = np.abs(others - code).min() / MIN_CODE_DISTANCE > np.ptp(others) > 0
        if is_remote and 1 < len(rows) <= MAX_OUTLIER_FRACTION * len(values):
            return rows
    return np.empty(0, dtype=np.intp)


def _select_outliers(scores: np.ndarray, row_count: int) -> np.ndarray:
    """Return the high scores if they have both signs, and otherwise those above a gap."""
    order = np.argsort(-np.abs(scores))
    magnitudes = np.append(np.abs(scores[order]), 0)
    count = int(np.sum(magnitudes > MIN_SCORE))
    if not count or abs(np.sign(scores[order[:count]]).mean()) > 1 - 2 * MIN_SIGN_FRACTION:
        gaps = np.flatnonzero(magnitudes[:count] > MIN_SCORE_GAP * magnitudes[1 : count + 1])
        count = gaps[-1] + 1 if len(gaps) else 0
    return order[: count if count <= MAX_OUTLIER_FRACTION * row_count else 0]
