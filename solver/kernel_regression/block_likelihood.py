"""A composite marginal likelihood over small blocks of rows, whose cost is independent of n.

A random sample alone would attribute fine detail to noise, and nearest neighbors alone would miss
the trend. The blocks are therefore neighborhoods at several densities, and one random sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from solver.common.arrays import make_generator
from solver.common.parallel import map_parallel
from solver.kernel_regression.coordinates import scale_points
from solver.kernel_regression.kernels import evaluate_profile, evaluate_slope
from solver.kernel_regression.triangular import invert_lower

MAX_EXACT_ROWS = 400  # up to this many rows form one block, and the likelihood is exact
BLOCK_ROWS = 256
MIN_NUGGET = 2e-11  # keeps a block positive definite
SUBSAMPLING_FACTOR = 8  # between consecutive densities
MAX_FULL_BLOCKS = 16  # up to this many, all rows take part, so that no narrow peak is missed


def select_blocks(points: np.ndarray) -> list[np.ndarray]:
    """Return row indices: first a random sample, last the neighborhoods at full density."""
    if len(points) <= MAX_EXACT_ROWS:
        return [np.arange(len(points))]
    rows = shuffled = make_generator().permutation(len(points))
    blocks: list[np.ndarray] = []
    max_count = MAX_FULL_BLOCKS if len(points) <= MAX_FULL_BLOCKS * BLOCK_ROWS else 8
    while len(rows) > MAX_EXACT_ROWS:
        ordered = rows[cKDTree(points[rows], leafsize=BLOCK_ROWS // 2).indices]
        leaf_count = 2 ** int(np.ceil(np.log2(len(rows) / BLOCK_ROWS)))
        # With an even stride, every selected leaf would lie in the same corner of its subtree.
        selected = np.arange(min(max_count, leaf_count)) * (leaf_count // max_count | 1)
        leaves = np.array_split(ordered, leaf_count)
        blocks = [leaves[index % leaf_count] for index in selected] + blocks
        rows, max_count = rows[: len(rows) // SUBSAMPLING_FACTOR], 4
    return [shuffled[:MAX_EXACT_ROWS], *blocks]


@dataclass(frozen=True)
class Score:
    """-2 log likelihood, with its derivatives in the free log scales and the log nugget."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray  # approximated by the average information matrix
    variance: float  # of the signal


@dataclass(frozen=True)
class BlockLikelihood:
    """Each block of points and values has covariance C = variance · (K + nugget I).

    The variance is its maximum-likelihood estimate, or noise²/nugget if `noise` is known. Every
    block but the first has a free mean (restricted likelihood): the block means of a smooth
    function are not independent, and treating them so would bias the length scale downward.
    """

    kernel: str
    blocks: list[tuple[np.ndarray, np.ndarray]]
    noise: float | None
    variances: list[np.ndarray] | None = None  # of each row's noise, as multiples of the nugget

    def _get_nuggets(self, index: int, nugget: float) -> np.ndarray:
        factors = self.variances[index] if self.variances else np.ones(len(self.blocks[index][1]))
        return np.clip(nugget * factors, MIN_NUGGET, 1e100)

    @property
    def degrees_of_freedom(self) -> int:
        """The row count, minus one per free mean and one for the nugget penalty."""
        return sum(len(values) - 1 for _, values in self.blocks)

    def _compute_value(
        self, quadratic: float, log_determinant: float, nugget: float
    ) -> tuple[float, float]:
        """Return -2 log likelihood and the variance."""
        count = self.degrees_of_freedom
        variance = max(quadratic / count if self.noise is None else self.noise**2 / nugget, 1e-200)
        return quadratic / variance + log_determinant + count * np.log(variance), variance

    def _compute_gram(self, points: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the scaled points, their squared distances and K."""
        x = scale_points(points, np.median(points, axis=0), scales)
        squared = cdist(x, x, "sqeuclidean")
        return x, squared, evaluate_profile(self.kernel, squared, len(scales))

    def evaluate(self, scales: np.ndarray, nuggets: np.ndarray) -> np.ndarray:
        """Return -2 log likelihood for each of `nuggets`, without derivatives."""
        sums = np.zeros((2, len(nuggets)))
        for index, (points, values) in enumerate(self.blocks):
            gram = self._compute_gram(points, scales)[2]
            for total, nugget in zip(sums.T, nuggets, strict=True):
                np.fill_diagonal(gram, 1 + self._get_nuggets(index, nugget))
                factor = np.linalg.cholesky(gram)
                whitened = solve_triangular(factor, values, lower=True, check_finite=False)
                total += whitened @ whitened, 2 * np.log(np.diagonal(factor)).sum()
                if index:
                    ones = solve_triangular(factor, np.ones(len(values)), lower=True)
                    total += -((ones @ whitened) ** 2) / (ones @ ones), np.log(ones @ ones)
        return np.array([pair[0] for pair in map(self._compute_value, *sums, nuggets, strict=True)])

    def _compute_block_terms(
        self, index: int, scales: np.ndarray, nugget: float, tied: bool
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return log det C, each tr(C⁻¹ ∂C), and the C⁻¹ inner products of each ∂C C⁻¹y and y."""
        points, values = self.blocks[index]
        x, squared, gram = self._compute_gram(points, scales)
        slopes = evaluate_slope(self.kernel, squared, gram, len(scales)).copy()
        np.fill_diagonal(slopes, 0)
        nuggets = self._get_nuggets(index, nugget)
        np.fill_diagonal(gram, 1 + nuggets)
        whitening = invert_lower(np.linalg.cholesky(gram))
        log_determinant = -2 * np.log(np.diagonal(whitening)).sum()
        if index:
            ones = whitening.sum(axis=1)
            whitening -= np.outer(ones / (ones @ ones), ones @ whitening)
            log_determinant += np.log(ones @ ones)
        inverse, alpha = whitening.T @ whitening, whitening.T @ (whitening @ values)
        if tied:
            slopes *= squared
            derivatives, traces = slopes @ alpha, np.vdot(inverse, slopes)
        else:
            # Expanding (x_i - x_j)² replaces one n × n matrix per axis with n × d products.
            # An outlying coordinate is clipped, because its slopes are tiny but not 0.
            column, x = alpha[:, None], np.clip(x, -1e20, 1e20)
            derivatives = x * x * (slopes @ column) - 2 * x * (slopes @ (x * column))
            derivatives += slopes @ (x * x * column)
            slopes *= inverse
            traces = 2 * (slopes.sum(axis=1) @ (x * x) - (x * (slopes @ x)).sum(axis=0))
        whitened = whitening @ np.column_stack([derivatives, nuggets * alpha, values])
        return (
            log_determinant,
            np.append(traces, nuggets @ inverse.diagonal()),
            whitened.T @ whitened,
        )

    def score(self, scales: np.ndarray, nugget: float, tied: bool) -> Score:
        """With `tied`, the scales share one free factor."""
        terms = map_parallel(
            lambda i: self._compute_block_terms(i, scales, nugget, tied), range(len(self.blocks))
        )
        log_determinant, traces, products = (np.sum(part, 0) for part in zip(*terms, strict=True))
        quadratic, cross, count = products[-1, -1], products[-1, :-1], self.degrees_of_freedom
        value, variance = self._compute_value(quadratic, float(log_determinant), nugget)
        gradient = traces - cross / variance
        if self.noise is None:
            information = products[:-1, :-1] - np.outer(cross, cross / quadratic)
        else:
            gradient[-1] += quadratic / variance - count
            jacobian = np.eye(len(gradient), len(products))
            jacobian[-1, -1] = -1
            information = jacobian @ products @ jacobian.T
        return Score(value, gradient, information / variance, max(variance, quadratic / count))
