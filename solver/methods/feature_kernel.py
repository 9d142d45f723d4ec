"""The Gaussian kernel K(x, x′) = exp(−|x − x′|² / 2) that a model blends with the graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solver.common.arrays import make_generator
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress


@dataclass(frozen=True)
class FeatureKernel:
    features: np.ndarray
    """A row per node. The last two columns are −|x|² / 2 and 1, so a product gives the exponent."""

    @property
    def eps(self) -> float:
        return float(np.finfo(self.features.dtype).eps)

    def get_right_factor(self, nodes: np.ndarray) -> np.ndarray:
        """Return the transposed features of `nodes`, with the last two swapped."""
        rows = self.features[nodes]
        rows[:, -2:] = rows[:, :-3:-1].copy()
        return np.ascontiguousarray(rows.T)

    def compute_block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return K[rows][:, columns] in double precision."""
        return _to_kernel(self.features[rows].astype(np.float64) @ self.get_right_factor(columns))

    def compute_columns(self, nodes: np.ndarray) -> np.ndarray:
        """Return K[:, nodes], in the precision of the features."""
        right = self.get_right_factor(nodes)
        result = np.empty((len(self.features), len(nodes)), right.dtype)

        def fill_block(rows: slice) -> None:
            result[rows] = _to_kernel(self.features[rows] @ right)

        map_parallel(fill_block, make_slices(len(result), max(200_000 // (len(nodes) + 8), 256)))
        return result

    def sample_prior(self, count: int) -> np.ndarray:
        """Return `count` random Fourier features F, so that F Fᵀ = K in expectation."""
        points = self.features[:, :-2]
        frequencies = make_generator(1).standard_normal((points.shape[1], count // 2))
        phases = points @ frequencies.astype(points.dtype)
        return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(count // 2)


@dataclass(frozen=True)
class KernelExpansion:
    """The function x ↦ Σ_j K(x, nodes_j) · coefficients_j."""

    kernel: FeatureKernel
    nodes: np.ndarray
    coefficients: np.ndarray

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        right = self.kernel.get_right_factor(self.nodes)
        return right, self.coefficients.astype(right.dtype)

    def evaluate(self, features: np.ndarray | None = None) -> np.ndarray:
        """Evaluate at the rows of `features`, or by default at every node."""
        left = self.kernel.features if features is None else features
        right, coefficients = self._factors
        result = np.empty((len(left), coefficients.shape[1]), left.dtype)

        def fill_block(rows: slice) -> None:
            report_progress("solve", rows.start / len(result))
            np.matmul(_to_kernel(left[rows] @ right), coefficients, out=result[rows])

        map_parallel(fill_block, make_slices(len(result), max(200_000 // len(self.nodes), 256)))
        return result


def _to_kernel(exponent: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent)
