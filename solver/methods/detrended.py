"""Blends the feature kernel with the graph where labels are too many for a joint solve."""

from dataclasses import replace

import numpy as np

from solver.common.arrays import make_generator, sample_rows
from solver.common.cache import Cache, KeyPart
from solver.common.parallel import map_parallel, split_by_core
from solver.methods.feature_kernel import FeatureKernel, KernelExpansion
from solver.methods.label_columns import MAX_COLUMN_ENTRIES, LabelColumns
from solver.methods.types import LinearSolver, Solution

LANDMARK_COUNT = 512
MAX_FIT_LABELS = 20_000  # the trend is fitted to a sample of any more


class TrendBasis:
    """Nyström features of the labeled `nodes`. `key` identifies `kernel` in `cache`."""

    def __init__(
        self, kernel: FeatureKernel, nodes: np.ndarray, cache: Cache, key: KeyPart
    ) -> None:
        self.kernel, self.nodes = kernel, nodes[sample_rows(len(nodes), MAX_FIT_LABELS)]
        # A fixed priority per node keeps the landmarks, and so their columns, as labels are added.
        priorities = make_generator().random(len(kernel.features))[nodes]
        self.landmarks = landmarks = np.sort(nodes[np.argsort(priorities)[:LANDMARK_COUNT]])
        self._columns = None
        if len(kernel.features) * len(landmarks) <= 2 * MAX_COLUMN_ENTRIES:
            self._columns = LabelColumns(landmarks, kernel.compute_columns, cache, (key, "trend"))
        # Whitened features keep the normal equations well conditioned at any ridge.
        values, vectors = np.linalg.eigh(kernel.compute_block(landmarks, landmarks))
        kept = values > values[-1] * max(kernel.eps, 1e-14)
        self.whitening = vectors[:, kept] / np.sqrt(values[kept])
        expansion = KernelExpansion(kernel, landmarks, self.whitening)
        self.design = expansion.evaluate(kernel.features[self.nodes])

    def evaluate(self, trend: KernelExpansion) -> np.ndarray:
        """Return `trend`, an expansion at the landmarks, at every node."""
        return self._columns.multiply(trend.coefficients) if self._columns else trend.evaluate()


class DetrendedSolver:
    """Fits a trend by kernel ridge regression on `basis`, and the residual by `inner`."""

    def __init__(
        self, basis: TrendBasis, nodes: np.ndarray, ridge: float, inner: LinearSolver
    ) -> None:
        self._basis, self._nodes, self._inner = basis, nodes, inner
        _, self._rows, used = np.intersect1d(nodes, basis.nodes, True, return_indices=True)
        self._design = design = basis.design[used]
        design -= design.mean(axis=0)
        spans = split_by_core(len(design), design.size * design.shape[1])
        normal = sum(map_parallel(lambda rows: design[rows].T @ design[rows], spans))
        ridge = max(
            ridge * min(len(basis.nodes) / len(nodes), 1), 10 * basis.kernel.eps * len(used)
        )
        self._normal = normal + ridge * np.eye(design.shape[1])

    def solve(self, targets: np.ndarray, tolerance: float) -> Solution:
        basis, centered = self._basis, targets[self._rows] - targets[self._rows].mean(axis=0)
        right = self._design.T @ centered.astype(self._design.dtype)
        coefficients = basis.whitening @ np.linalg.solve(self._normal, right)
        trend = KernelExpansion(basis.kernel, basis.landmarks, coefficients)
        fitted = basis.evaluate(trend)
        solution = self._inner.solve(targets - fitted[self._nodes], tolerance)
        return replace(solution, values=solution.values + fitted, kernel_term=trend)
