"""Robust location and width of each coordinate, and quadrature nodes of a functional."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from solver.common.arrays import make_generator, sample_rows
from solver.kernel_regression.functionals import Boxes, Functional

FENCE_DEVIATIONS = 50  # a coordinate this many median deviations from the median is outlying
MIN_WIDTH = 1e-150
MAX_STANDARDIZED = 1e100  # keeps squared distances finite
MAX_MEASURED_ROWS = 20_000
NODES_PER_MEASURE = 64


@dataclass(frozen=True)
class AxisExtents:
    """Per-axis statistics of the points that outlying coordinates do not affect."""

    centers: np.ndarray
    widths: np.ndarray  # of a uniform distribution with the inliers' variance; 0 if constant
    fences: np.ndarray  # the maximum distance of an inlier from the center

    def standardize(self, points: np.ndarray) -> np.ndarray:
        return scale_points(points, self.centers, np.where(self.widths > 0, self.widths, np.inf))

    def find_inliers(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(points - self.centers) <= self.fences).all(axis=1)


def scale_points(points: np.ndarray, origin: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return (points - origin)/scales, clipped to a range that a k-d tree can search."""
    return np.clip((points - origin) / scales, -MAX_STANDARDIZED, MAX_STANDARDIZED)


def measure_extents(points: np.ndarray) -> AxisExtents:
    sample = points[sample_rows(len(points), MAX_MEASURED_ROWS)]
    centers = np.median(sample, axis=0)
    widths, fences = np.zeros(len(centers)), np.full(len(centers), np.inf)
    for axis, center in enumerate(centers):
        # A column that is constant in the sample may still vary in a few rows.
        offsets = (sample if np.ptp(sample[:, axis]) else points)[:, axis] - center
        deviations = np.abs(offsets)
        deviations = deviations[deviations > max(1e-14 * abs(center), MIN_WIDTH)]
        if len(deviations):
            fences[axis] = fence = FENCE_DEVIATIONS * np.quantile(deviations, 0.5, method="lower")
            widths[axis] = (offsets[np.abs(offsets) <= fence] / fence).std() * fence * np.sqrt(12)
    return AxisExtents(centers, widths, fences)


def compute_quadrature(functional: Functional) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights that are exact for a sum of quadratics in one coordinate each.

    Each box or window becomes a Latin hypercube with its mean and variance.
    """
    nodes, weights = [functional.atoms], [functional.atom_weights]
    levels = (np.arange(NODES_PER_MEASURE) + 0.5) / NODES_PER_MEASURE
    for measures, factors in functional.averages:
        if isinstance(measures, Boxes):
            centers, unit = (measures.lower + measures.upper) / 2, levels - 0.5
            deviations = (measures.upper - measures.lower) / np.sqrt(12)
        else:
            centers, deviations, unit = measures.center, measures.width, ndtri(levels)
        dimension = centers.shape[1]
        design = make_generator().permuted(np.tile(unit / unit.std(), (dimension, 1)), axis=1).T
        nodes.append((centers[:, None] + deviations[:, None] * design).reshape(-1, dimension))
        weights.append(np.repeat(factors / NODES_PER_MEASURE, NODES_PER_MEASURE))
    return np.concatenate(nodes), np.concatenate(weights)
