"""Embedding of points in coordinates where the chosen metric is Euclidean."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist, squareform

from solver.common import geodesy
from solver.common.arrays import TINY, compute_row_norms, make_row_blocks, sample_rows
from solver.common.errors import InvalidInputError
from solver.common.parallel import map_parallel

MAX_FLOAT64_ENTRIES = 1_000_000  # of the points; for more, float32 saves noticeable time
MAX_FLOAT32_SCALE = 1e30  # a scale factor and its reciprocal must fit float32
MAX_FLOAT32_NORM_RATIO = 50  # to the sample's neighbor distance; above it, float32 blurs neighbors
MAX_COORDINATE = 1e15  # its square must fit float32


@dataclass(frozen=True)
class Embedding:
    """x ↦ (lift(x) − center) · scale, or with a period (x mod period) · scale.

    `lift` maps rows to the unit sphere for "cosine", and to the globe for "haversine".
    """

    metric: str
    dimension: int
    """The number of input columns."""
    center: np.ndarray
    scale: np.ndarray
    unit: float
    """The length, in the data's unit, of 1 in coordinates."""
    period: np.ndarray | None
    use_float32: bool = False
    axes: np.ndarray | None = None
    """The linear map into the learned metric, if there is one."""
    orthonormalizer: np.ndarray | None = None
    """With `axes`: the matrix R for which `axes` @ R has orthonormal columns."""
    outlier_norm: float = 0.0
    """With `axes`: the norm above which a point is an outlier."""

    @property
    def box(self) -> np.ndarray | None:
        """The side lengths of the periodic domain, in coordinates."""
        return None if self.period is None else self.period * self.scale

    def normalize(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates of (n, dimension) `points` before the learned metric."""
        lifted = _lift_points(points, self.metric)
        if self.period is not None:
            return np.mod(np.mod(lifted, self.period) * self.scale, self.period * self.scale)
        if self.use_float32 and np.can_cast(lifted.dtype, np.float32):
            # `center` consists of input values, so it is exact in float32.
            centered = np.subtract(lifted, self.center.astype(np.float32), dtype=np.float32)
        else:
            centered = lifted - self.center
        with np.errstate(over="ignore"):
            centered *= self.scale.astype(centered.dtype)
        np.clip(centered, -MAX_COORDINATE, MAX_COORDINATE, out=centered)
        return centered.astype(np.float32 if self.use_float32 else np.float64, copy=False)

    def project(self, normalized: np.ndarray) -> np.ndarray:
        """Apply the learned metric, if there is one, to the output of `normalize`."""
        if self.axes is None:
            return normalized
        # The last coordinate keeps an outlier distant even if it is orthogonal to the axes.
        excess = np.maximum(compute_row_norms(normalized) - self.outlier_norm, 0)
        return np.column_stack([normalized @ self.axes, excess])

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Return the coordinates in which the neighbors of (n, dimension) `points` are searched."""
        blocks = [points[rows] for rows in make_row_blocks(points.shape)]
        return np.concatenate(map_parallel(lambda rows: self.project(self.normalize(rows)), blocks))

    def to_length(self, distance: np.ndarray | float) -> np.ndarray:
        """Convert a distance between coordinates to the data's unit."""
        length = np.multiply(distance, self.unit)
        return geodesy.to_arc_length(length) if self.metric == "haversine" else length

    def to_distance(self, length: float) -> float:
        """Convert a length in the data's unit to a distance between coordinates."""
        chord = geodesy.to_chord_length(length) if self.metric == "haversine" else length
        return min(float(chord) / self.unit, 1e100)


def _lift_points(points: np.ndarray, metric: str) -> np.ndarray:
    if metric == "cosine":
        rows = points.astype(np.float64)
        rows /= np.abs(rows).max(axis=1, keepdims=True)
        return rows / compute_row_norms(rows)[:, None]
    return geodesy.to_cartesian(points) if metric == "haversine" else points


def embed_torus(coordinates: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    """Map each periodic axis to a circle, (n, d) to (n, 2d), nearly preserving short distances."""
    if box is None:
        return coordinates
    radius = box / (2 * np.pi)
    return np.hstack([radius * np.cos(coordinates / radius), radius * np.sin(coordinates / radius)])


def check_points(
    points: np.ndarray, metric: str, field: str, period: tuple[float, ...] | None = None
) -> None:
    """Raise InvalidInputError if `metric` or `period` is undefined on `points`, from `field`."""
    if period is not None and len(period) not in (1, d := points.shape[1]):
        reason = t"{'period':option} has {len(period)} sides, but the points have {d} columns."
        raise InvalidInputError("wrong_dimension", reason, "period")
    if metric == "haversine":
        geodesy.check_coordinates(points, field)
    if metric == "cosine" and not (nonzero := points.any(axis=1)).all():
        reason = t"The point is a zero vector, which has no direction."
        hint = t"Remove it, or set {('metric', 'euclidean'):option}."
        raise InvalidInputError("zero_vector", reason, field, row=int(nonzero.argmin()), hint=hint)


def _compute_deviations(points: np.ndarray, metric: str) -> np.ndarray:
    """Return the standard deviation of each lifted column, without a copy of `points`."""
    origin = _lift_points(points[:1], metric).astype(np.float64)
    blocks = [points[rows] for rows in make_row_blocks(points.shape)]
    mean = sum((_lift_points(rows, metric) - origin).sum(axis=0) for rows in blocks) / len(points)
    norms = [np.hypot.reduce(_lift_points(rows, metric) - origin - mean, axis=0) for rows in blocks]
    return np.abs(np.hypot.reduce(norms, axis=0)) / np.sqrt(len(points))


def fit_embedding(
    points: np.ndarray,
    metric: str,
    period: tuple[float, ...] | None,
    standardize: bool,
    allow_float32: bool,
) -> Embedding:
    """Validate `points`, and fit an embedding that centers them and scales them to about 1.

    Args:
        points: Shape (n, d).
        metric: "auto", "euclidean", "cosine" or "haversine".
        period: The side lengths of a periodic domain: one for all axes, or d.
        standardize: Whether to scale each column to unit variance.
        allow_float32: Whether large inputs may use float32, if it resolves their neighbors.
    """
    check_points(points, metric, "points", period)
    n, d = points.shape
    sample = _lift_points(points[sample_rows(n, 255)], metric).astype(np.float64)
    center = np.sort(sample, axis=0)[len(sample) // 2]  # medians are robust to outliers
    scale = np.ones(sample.shape[1])
    if standardize:
        deviations = _compute_deviations(points, metric)
        scale /= np.where(deviations > TINY, deviations, 1)
    centered = (sample - center) * scale
    norms = np.abs(centered).max(axis=1)
    median_norm = np.median(norms[norms > 0]) if norms.any() else 1.0
    unit = 2.0 ** max(round(np.log2(median_norm)), -900)  # a power of two scales without rounding
    sides = None if period is None else np.broadcast_to(period, d).astype(np.float64)
    embedding = Embedding(metric, d, center, scale / unit, unit, sides)
    if allow_float32 and sides is None and points.size > MAX_FLOAT64_ENTRIES:
        return replace(embedding, use_float32=_can_use_float32(centered / unit, embedding.scale))
    return embedding


def _can_use_float32(sample: np.ndarray, scale: np.ndarray) -> bool:
    if not 1 / MAX_FLOAT32_SCALE < scale.min() <= scale.max() < MAX_FLOAT32_SCALE:
        return False
    distances = squareform(pdist(sample))
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    return bool(compute_row_norms(sample).max() < MAX_FLOAT32_NORM_RATIO * np.median(nearest))
