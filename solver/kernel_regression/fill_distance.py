"""Fill distance and separation distance of the points, in Euclidean space and on the sphere."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from solver.common.arrays import make_generator
from solver.common.geodesy import to_arc_length, to_cartesian
from solver.kernel_regression.functionals import Boxes

PROBE_COUNT = 4096
MAX_FINE_DIMENSION = 3  # above it, queries are slower, and a sixteenth of the probes is used
MAX_LATTICE_DIMENSION = 10  # above it, a box has too many corners, and the probes are random
MAX_TREE_DIMENSION = 10  # above it, a k-d tree degrades to comparing all pairs
MAX_SEARCH_OPERATIONS = 4e9


@dataclass(frozen=True)
class PointSpacing:
    fill_distance: float | None = None
    separation_distance: float | None = None


def _make_probes(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return a low-discrepancy (Kronecker) sequence in a box, followed by its corners."""
    dimension = len(lower)
    count = PROBE_COUNT if dimension <= MAX_FINE_DIMENSION else PROBE_COUNT // 16
    if dimension > MAX_LATTICE_DIMENSION:
        return lower + make_generator().random((count, dimension)) * (upper - lower)
    ratio = 2.0
    for _ in range(40):  # converges to the generalized golden ratio
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    sequence = (np.outer(np.arange(count), ratio ** -np.arange(1.0, dimension + 1)) + 0.5) % 1
    corners = np.indices((2,) * dimension).reshape(dimension, -1).T
    return lower + np.vstack([sequence, corners]) * (upper - lower)


def _find_longitude_range(degrees: np.ndarray) -> tuple[float, float]:
    """Return the shortest interval that contains all longitudes. It may cross the antimeridian."""
    ordered = np.sort(degrees % 360)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    east = ordered[gaps.argmax()]
    return east - (360 - gaps.max()), east


def measure_spacing(points: np.ndarray, domain: Boxes | None, haversine: bool) -> PointSpacing:
    """Measure (n, d) distinct `points`. The fill distance is a lower bound, and exact for d = 1."""
    count, dimension = points.shape
    lower, upper = points.min(axis=0), points.max(axis=0)
    if domain is not None:
        lower, upper = domain.lower[0], domain.upper[0]
    elif haversine:
        lower[1], upper[1] = _find_longitude_range(points[:, 1])
    max_queries = int(MAX_SEARCH_OPERATIONS / points.size)
    if dimension == 1:
        line = np.sort(points[:, 0])
        probes = np.clip(np.r_[lower, (line[1:] + line[:-1]) / 2, upper], lower, upper)[:, None]
    else:
        probes = _make_probes(lower, upper)
        if dimension > MAX_TREE_DIMENSION:
            probes = probes[:: max(len(probes) * 100 // max(max_queries, 400), 1)]
    if haversine:
        points, probes = to_cartesian(points), to_cartesian(probes)

    def to_distance(chord: float) -> float:
        return float(to_arc_length(chord) if haversine else chord)

    tree = cKDTree(points, balanced_tree=False)
    fill_distance = to_distance(tree.query(probes)[0].max())
    if count < 2 or (dimension > MAX_TREE_DIMENSION and count > max_queries):
        return PointSpacing(fill_distance)
    # The nearest neighbors of a sample bound the radius of the full search.
    radius = tree.query(points[:64], k=2)[0][:, 1].min()
    nearest = tree.query(points[tree.indices], k=2, distance_upper_bound=radius)[0][:, 1].min()
    return PointSpacing(fill_distance, to_distance(min(nearest, radius)) / 2)
