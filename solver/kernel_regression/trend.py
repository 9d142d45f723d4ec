"""A trend for extrapolation: one polynomial per axis, continued along its tangent.

A stationary kernel reverts to the mean beyond the data. There, the estimate w·y of a functional L
becomes L(T) + w·(y - T) for the trend T, as in universal kriging. An axis has a trend only if it
predicts held-out ends of the data.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from solver.common.arrays import sample_rows
from solver.kernel_regression.coordinates import measure_extents, scale_points

BIN_COUNT = 12  # the backtest uses bin means, in which noise and fine detail cancel
HELD_OUT_BINS = 3
MIN_ROWS_PER_AXIS = 12
MAX_FITTED_ROWS = 20_000
MAX_ERROR_RATIO = 0.3  # of the held-out squared error of a degree to that of the lower degrees


@dataclass(frozen=True)
class DataBox:
    """The bounding box of the inliers, which `to_unit` maps to [-1, 1]."""

    centers: np.ndarray
    radii: np.ndarray  # infinite for a constant column
    is_inlier: np.ndarray
    outliers: np.ndarray  # in unit coordinates

    @classmethod
    def from_points(cls, points: np.ndarray) -> DataBox:
        is_inlier = measure_extents(points).find_inliers(points)
        is_inlier |= not is_inlier.any()
        lower, upper = points[is_inlier].min(axis=0), points[is_inlier].max(axis=0)
        centers, radii = (lower + upper) / 2, np.where(upper > lower, (upper - lower) / 2, np.inf)
        return cls(centers, radii, is_inlier, scale_points(points[~is_inlier], centers, radii))

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        return scale_points(points, self.centers, self.radii)

    def compute_activation(self, points: np.ndarray) -> np.ndarray:
        """Return 0 inside the box or nearer to an outlier, rising to 1 over one sample spacing."""
        unit = self.to_unit(points)
        distances = np.linalg.norm(np.maximum(np.abs(unit) - 1 - 1e-9, 0), axis=1)
        if len(self.outliers) and len(rows := np.flatnonzero(distances)):
            distances[rows] *= distances[rows] < cKDTree(self.outliers).query(unit[rows])[0]
        return np.minimum(distances * len(self.is_inlier) / 2, 1)


@dataclass(frozen=True)
class Trend:
    """intercept + Σ slopes·u + curvatures·u² in the unit coordinates u of `box`."""

    box: DataBox
    intercept: float
    slopes: np.ndarray
    curvatures: np.ndarray

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        unit = self.box.to_unit(points)
        return self.intercept + unit @ self.slopes + _continue_square(unit, -1, 1) @ self.curvatures

    def compute_uncertainty(self, points: np.ndarray) -> np.ndarray:
        """Return two columns: the error of T if its slope ends or doubles, and if it bends on."""
        distances = np.maximum(np.abs(self.box.to_unit(points)) - 1, 0)
        bending = (distances * (2 + distances)) @ np.abs(self.curvatures)
        return np.column_stack([distances @ np.abs(self.slopes), bending])


def _continue_square(x: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """Return x² on [lower, upper], and its tangents outside."""
    clipped = np.clip(x, lower, upper)
    return clipped * (2 * x - clipped)


def _select_degree(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> int:
    """Return the degree, up to 2, that best predicts the outer bins of `x` from the others."""
    bins = np.array_split(np.argsort(x, kind="stable"), BIN_COUNT)
    table = np.array([np.average([x[b], y[b]], axis=1, weights=weights[b]) for b in bins])
    errors = np.zeros(3)
    for ordered in (table, table[::-1]):
        (positions, means), split = ordered.T, BIN_COUNT - HELD_OUT_BINS
        square = _continue_square(positions, positions[:split].min(), positions[:split].max())
        basis = np.column_stack([np.ones(BIN_COUNT), positions, square])
        for degree in range(3):
            columns = basis[:, : degree + 1]
            coefficients = np.linalg.lstsq(columns[:split], means[:split])[0]
            errors[degree] += np.square(columns[split:] @ coefficients - means[split:]).sum()
    errors += 1e-12
    if errors[2] < MAX_ERROR_RATIO * errors[0] and errors[2] < errors[1] / 2:
        return 2
    return int(errors[1] < MAX_ERROR_RATIO * errors[0])


def fit_trend(
    box: DataBox, points: np.ndarray, values: np.ndarray, row_weights: np.ndarray
) -> Trend | None:
    """Fit the inliers by least squares, with `row_weights` = 1/σ. None if no axis has a trend."""
    rows = np.flatnonzero(box.is_inlier)
    rows, dimension = rows[sample_rows(len(rows), MAX_FITTED_ROWS)], points.shape[1]
    if len(rows) < MIN_ROWS_PER_AXIS * dimension:
        return None
    x, y, weights = box.to_unit(points[rows]), values[rows], row_weights[rows]
    basis = np.column_stack([x, x * x, np.ones(len(x))])

    def solve_least_squares(degrees: np.ndarray) -> np.ndarray:
        is_used = np.r_[degrees > 0, degrees > 1, True]
        return np.linalg.lstsq(basis * is_used * weights[:, None], y * weights, rcond=1e-8)[0]

    # On two levels, x² is collinear with x and the constant.
    max_degrees = np.array([min(len(np.unique(column)) - 1, 2) for column in x.T])
    coefficients = solve_least_squares(max_degrees)
    terms = x * coefficients[:dimension] + x * x * coefficients[dimension:-1]
    partial_residuals = (y - basis @ coefficients)[:, None] + terms
    precisions = np.maximum(np.square(weights), 1e-200)
    pairs = zip(x.T, partial_residuals.T, strict=True)
    degrees = np.minimum([_select_degree(*pair, precisions) for pair in pairs], max_degrees)
    if not degrees.any():
        return None
    coefficients = solve_least_squares(degrees)
    slopes, curvatures = coefficients[:-1].reshape(2, -1)
    return Trend(box, coefficients[-1], slopes * (degrees > 0), curvatures * (degrees > 1))
