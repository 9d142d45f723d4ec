"""Principal component analysis (PCA), for the learned metric and the blended kernel."""

from dataclasses import dataclass, replace

import numpy as np

from solver.common.arrays import compute_row_norms, make_row_blocks, sample_rows
from solver.common.parallel import map_parallel, split_by_core
from solver.graph.metric_learning import MAX_INPUT_AXES, learn_metric
from solver.graph.preprocessing import Embedding, embed_torus

WIDE_COLUMN_COUNT = 1500  # above it, a smaller sample bounds the cost of the eigendecomposition
OUTLIER_RATIO = 10  # to the 90th percentile of norms; such a point would take a leading axis
MAX_RAW_DIMENSION = 10  # up to it, the metric "auto" is Euclidean
MAX_FEATURE_ENTRIES = 8_000_000  # above it, only the leading axes are kept as features
MIN_FEATURE_AXES = 126  # with the two extra columns, they fill whole SIMD registers
MAX_FEATURE_NORM = 30  # beyond it the kernel is zero, and its exponent would lose all precision


@dataclass(frozen=True)
class FeatureMap:
    """Maps to features x of mean squared norm 1, followed by the two columns −|x|² / 2 and 1."""

    axes: np.ndarray | None
    """None if the features are the coordinates in the learned metric."""
    origin: np.ndarray
    scale: float = 1.0


@dataclass(frozen=True)
class PrincipalAxes:
    axes: np.ndarray
    """Shape (d, rank), by descending variance."""
    deviations: np.ndarray
    """The standard deviation along each axis."""
    mean: np.ndarray
    radius: float
    """The largest norm of a sampled point that is not an outlier."""
    sample: np.ndarray
    """The centered points that the axes were fitted to."""

    def make_feature_map(self, node_count: int) -> FeatureMap:
        """Return the map onto as many leading axes as fit in memory for `node_count` rows."""
        axes = self.axes[:, : max(MIN_FEATURE_AXES, MAX_FEATURE_ENTRIES // node_count)]
        axes = axes / np.linalg.norm(self.deviations)
        return FeatureMap(axes, self.mean @ axes)


def fit_principal_axes(points: np.ndarray, rows: np.ndarray, embedding: Embedding) -> PrincipalAxes:
    """Fit PCA to a sample without outliers, from the smaller of its scatter and Gram matrices.

    Args:
        points: Shape (n, d).
        rows: The indices of the points to sample from.
        embedding: Normalizes the points first.
    """
    size = 10_000 if points.shape[1] <= WIDE_COLUMN_COUNT else 2500
    sample = embedding.normalize(points[rows[sample_rows(len(rows), size)]])
    sample = embed_torus(sample, embedding.box)
    norms = compute_row_norms(sample)
    inliers = norms <= OUTLIER_RATIO * np.quantile(norms, 0.9)
    sample = sample[inliers]
    mean = sample.mean(axis=0)
    sample -= mean
    tall = sample if len(sample) >= sample.shape[1] else sample.T
    blocks = split_by_core(len(tall), tall.size * tall.shape[1])
    scatter = sum(map_parallel(lambda block: tall[block].T @ tall[block], blocks))
    values, vectors = np.linalg.eigh(scatter)
    kept = np.flatnonzero(values > values[-1] * 10 * np.finfo(sample.dtype).eps)[::-1]
    if not len(kept):
        first_axis = np.eye(sample.shape[1], 1, dtype=sample.dtype)
        return PrincipalAxes(first_axis, np.ones(1, sample.dtype), mean, 0.0, sample)
    values, axes = values[kept], vectors[:, kept]
    if tall is not sample:
        axes = tall @ axes / np.sqrt(values)
    deviations, radius = np.sqrt(values / len(sample)), float(norms[inliers].max())
    return PrincipalAxes(axes, deviations, mean, radius, sample)


def fit_feature_map(
    points: np.ndarray, rows: np.ndarray, embedding: Embedding
) -> tuple[Embedding, FeatureMap]:
    """Return `embedding`, with a learned metric where that applies, and the kernel's features."""
    principal = fit_principal_axes(points, rows, embedding)
    is_eligible = embedding.metric == "auto" and embedding.period is None and principal.radius > 0
    if not is_eligible or embedding.dimension <= MAX_RAW_DIMENSION:
        return embedding, principal.make_feature_map(len(rows))
    leading = principal.axes[:, :MAX_INPUT_AXES]
    metric = learn_metric(principal.sample @ leading)
    axes = (leading @ metric).astype(leading.dtype)
    embedding = replace(
        embedding,
        axes=axes,
        orthonormalizer=np.linalg.inv(np.linalg.qr(metric, mode="r")).astype(axes.dtype),
        outlier_norm=1.5 * principal.radius,
    )
    deviation = np.linalg.norm(principal.deviations[:MAX_INPUT_AXES, None] * metric)
    return embedding, FeatureMap(None, principal.mean @ axes, float(1 / deviation))


def to_kernel_features(x: np.ndarray) -> np.ndarray:
    """Append the two columns −|x|² / 2 and 1, after limiting the norms of the rows."""
    x = x * (MAX_FEATURE_NORM / np.maximum(compute_row_norms(x), MAX_FEATURE_NORM))[:, None]
    return np.column_stack([x, -(compute_row_norms(x) ** 2) / 2, np.ones(len(x), x.dtype)])


def transform_rows(
    points: np.ndarray, rows: np.ndarray, embedding: Embedding, feature_map: FeatureMap
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coordinates, the features and the residuals of points[rows], in one pass.

    A residual is the distance of a point from the subspace that the coordinates span.
    """
    axes, origin = feature_map.axes, feature_map.origin
    width = len(origin) + 1 if axes is None else embedding.normalize(points[:1]).size
    coordinates, residuals = np.empty((len(rows), width), origin.dtype), np.zeros(len(rows))
    features = np.empty((len(rows), len(origin) + 2), origin.dtype)

    def transform_block(block: slice) -> None:
        normalized = embedding.normalize(points[rows[block]])
        coordinates[block] = embedding.project(normalized)
        if axes is None:
            x = coordinates[block, :-1]
            inside = compute_row_norms(x @ embedding.orthonormalizer) ** 2
            residuals[block] = np.sqrt(np.maximum(compute_row_norms(normalized) ** 2 - inside, 0))
        else:
            x = embed_torus(normalized, embedding.box) @ axes
        features[block] = to_kernel_features((x - origin) * feature_map.scale)

    map_parallel(transform_block, make_row_blocks((len(rows), points.shape[1])))
    return coordinates, features, residuals
