"""Forward operators of inverse problems: the values sample g = A f, and f has the L² norm."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from solver.common.parallel import make_slices
from solver.common.progress import report_progress
from solver.kernel_regression.checks import require_input, require_rows
from solver.kernel_regression.functionals import Boxes, Measures, Windows
from solver.kernel_regression.gaussian_integrals import integrate_density_products
from solver.kernel_regression.hilbert_space import TILE_ENTRIES, HilbertSpace
from solver.kernel_regression.kernels import evaluate_profile

MIN_ROW_SUM = 1e-12  # relative to a matrix's largest entry; smaller sums are rounding error


class ForwardOperator(HilbertSpace):
    """A space whose φ_x are functions in L²."""

    rate_order: ClassVar[float | None] = None
    is_discrete = False  # whether f is a vector, so that locations are indices

    @abstractmethod
    def evaluate_basis(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return φ_x(query), with one row per query and one column per x in `points`."""

    def check_points(self, points: np.ndarray) -> None:
        """Raise InvalidInputError if samples at `points` cannot determine anything about f."""

    def check_locations(self, rows: np.ndarray, path: str) -> None:
        """Raise InvalidInputError if one of `rows` lies outside the domain of f."""

    def is_constant_unobservable(self, points: np.ndarray) -> bool:
        return False

    def get_min_norm_factor(self, points: np.ndarray) -> float:
        """Return a lower bound on the norm of white noise of amplitude 1."""
        return 0.0

    def compute_inner_products(self, measure: Measures, others: Measures) -> np.ndarray:
        return integrate_density_products(measure, others)

    def evaluate_expansion(
        self, queries: np.ndarray, points: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return Σ coefficients[i] φ_points[i] at each query. It has no error bound in L²."""
        out = np.empty((len(queries), coefficients.shape[1]))
        for rows in make_slices(len(queries), max(TILE_ENTRIES // len(points), 32)):
            report_progress("predictions", rows.start / len(queries))
            out[rows] = self.evaluate_basis(queries[rows], points) @ coefficients
        return out


@dataclass(frozen=True)
class Integration(ForwardOperator):
    """g(x) is the integral of f from `origin` to x."""

    origin: float = 0.0
    rate_order = 1.0

    def check_points(self, points: np.ndarray) -> None:
        reason = t"Integration needs {'points':option} with one axis."
        require_input(points.shape[1] == 1, "points", reason)
        reason = t"No point lies above {'operator.origin':option}."
        require_input(points.max() > self.origin, "points", reason)

    def check_locations(self, rows: np.ndarray, path: str) -> None:
        reason = t"The location lies below {'operator.origin':option}."
        require_rows(rows[:, 0] >= self.origin, path, reason)

    def compute_tile(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.minimum(left, right.T) - self.origin

    def compute_diagonal(self, points: np.ndarray) -> np.ndarray:
        return points[:, 0] - self.origin

    sample_constant = compute_diagonal

    def compute_section(self, measure: Measures, points: np.ndarray) -> np.ndarray:
        if isinstance(measure, Boxes):
            overlap = np.clip(points, measure.lower, measure.upper) - measure.lower
            return (overlap / (measure.upper - measure.lower))[:, 0]
        below_origin = ndtr((self.origin - measure.center) / measure.width)
        return (ndtr((points - measure.center) / measure.width) - below_origin)[:, 0]

    def evaluate_basis(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        return ((queries <= points.T) & (self.compute_diagonal(points) > 0)).astype(np.float64)


def _evaluate_normal_density(left: np.ndarray, right: np.ndarray, sigma: float) -> np.ndarray:
    squared, d = cdist(left, right, "sqeuclidean") / sigma**2, left.shape[1]
    return evaluate_profile("gaussian", squared, d) * (np.sqrt(2 * np.pi) * sigma) ** -d


@dataclass(frozen=True)
class GaussianBlur(ForwardOperator):
    """g is f convolved with a normal density of standard deviation `width`."""

    width: float

    def compute_tile(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return _evaluate_normal_density(left, right, np.sqrt(2) * self.width)

    def compute_diagonal(self, points: np.ndarray) -> np.ndarray:
        return np.full(len(points), (2 * np.sqrt(np.pi) * self.width) ** -points.shape[1])

    def compute_section(self, measure: Measures, points: np.ndarray) -> np.ndarray:
        return integrate_density_products(measure, Windows.from_points(points, self.width))

    def evaluate_basis(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _evaluate_normal_density(queries, points, self.width)


@dataclass(frozen=True)
class MatrixProduct(ForwardOperator):
    """g = A f for a vector f. The points are the rows of A, and a functional is one more row."""

    is_discrete = True

    def check_points(self, points: np.ndarray) -> None:
        require_input(points.any(), "operator.matrix", "Must have a nonzero entry.")

    def is_constant_unobservable(self, points: np.ndarray) -> bool:
        return np.abs(self.sample_constant(points)).max() <= MIN_ROW_SUM * np.abs(points).max()

    def get_min_norm_factor(self, points: np.ndarray) -> float:
        return np.sqrt(points.shape[1])

    def compute_tile(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left @ right.T

    compute_gram = compute_tile

    def compute_diagonal(self, points: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", points, points)

    def sample_constant(self, points: np.ndarray) -> np.ndarray:
        return points.sum(axis=1)

    def evaluate_basis(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        return points[:, queries[:, 0]].T
