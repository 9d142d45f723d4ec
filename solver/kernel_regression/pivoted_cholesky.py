"""Selection of Nyström landmarks by blocked, randomly pivoted Cholesky factorization."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf

from solver.common.arrays import make_generator
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.triangular import invert_lower, multiply_lower_transposed

RANKS = (96, 144, 216, 320, 480, 704, 1024, 1440, 2048)
MAX_FEATURE_WORK = 4.5e11  # rows times rank²
MIN_PIVOT = 1e-11  # smaller pivots are rounding error
# Noise leaves a variance of up to λ in each feature. Truncation may add this fraction of it.
TRUNCATION_FRACTION = 0.4


@dataclass(frozen=True)
class Landmarks:
    """Features F(x) = inverse_factor · k(points, x), with F(x)·F(y) ≈ k(x, y)."""

    points: np.ndarray
    inverse_factor: np.ndarray
    residual: float  # the mean of k(x, x) - |F(x)|²
    is_max_rank: bool

    def to_features(self, sections: np.ndarray) -> np.ndarray:
        """Convert (m, rank) kernel values at the landmarks to (m, rank) features."""
        return multiply_lower_transposed(sections, self.inverse_factor)

    def is_sufficient(self, regularization: float) -> bool:
        """Whether the truncation error is small relative to the noise, or is rounding error."""
        tolerance = TRUNCATION_FRACTION * len(self.points) * regularization
        return self.residual <= max(tolerance, 2 * MIN_PIVOT)

    def needs_higher_rank(self, regularization: float) -> bool:
        return not self.is_max_rank and not self.is_sufficient(regularization)


def list_feasible_ranks(sample_count: int) -> list[int]:
    return [rank for rank in RANKS if sample_count * rank**2 <= MAX_FEATURE_WORK]


def select_landmarks(
    kernel: Kernel, points: np.ndarray, regularization: float, max_rank: int = RANKS[-1]
) -> Landmarks:
    """Return landmarks of the lowest rank that suffices at this λ, from shuffled (n, d) `points`.

    Pivots are sampled in proportion to their squared residuals. In more than two or three
    dimensions, greedy pivoting would select mostly points on the boundary.
    """
    pool = points[: max(4096, min(len(points) // 8, 8192))]
    ranks = [rank for rank in list_feasible_ranks(len(points)) if rank <= max_rank]
    generator = make_generator()
    factor, residuals = np.empty((ranks[-1], len(pool))), np.ones(len(pool))
    pivots = np.empty(0, dtype=np.intp)

    def add_pivots(max_count: int) -> np.ndarray:
        start = len(pivots)
        priorities = np.square(residuals) / generator.exponential(size=len(pool))
        candidates = np.union1d(np.argsort(-priorities)[: 2 * max_count], residuals.argmax())
        columns = factor[:start, candidates]
        schur = kernel.compute_gram(pool[candidates], pool[candidates]) - columns.T @ columns
        # A pivot far below the largest residual would amplify rounding error in the other rows.
        block, order, count, _ = dpstrf(schur, tol=max(MIN_PIVOT, 1e-3 * residuals.max()), lower=1)
        count = min(count, max_count)
        accepted = order[:count] - 1
        inverse = invert_lower(np.tril(block[:count, :count]))

        def update_factor(rows: slice) -> None:
            update = kernel.compute_gram(pool[candidates[accepted]], pool[rows])
            update = inverse @ (update - columns[:, accepted].T @ factor[:start, rows])
            factor[start : start + count, rows] = update
            residuals[rows] = np.maximum(residuals[rows] - np.square(update).sum(axis=0), 0)

        map_parallel(update_factor, make_slices(len(pool), 1024))
        return np.append(pivots, candidates[accepted])

    for rank in ranks:
        while len(pivots) < rank and residuals.max() > 2 * MIN_PIVOT:
            report_progress("landmarks", len(pivots) / ranks[-1])
            pivots = add_pivots(min(rank - len(pivots), max(24, len(pivots) // 4), 128))
        residual = float(residuals.sum() / (len(pool) - len(pivots)))
        if len(pivots) < rank or residual <= TRUNCATION_FRACTION * rank * regularization:
            break
    inverse = invert_lower(np.tril(factor[: len(pivots), pivots].T))
    return Landmarks(pool[pivots], inverse, residual, len(pivots) < rank or rank == ranks[-1])
