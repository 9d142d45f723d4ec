"""The metric "auto" in high dimensions: a Mahalanobis metric, learned without labels.

No single metric suits all data, so three are added, each scaled to the same mean squared distance
between neighbors:

- The Euclidean metric, which keeps fine distinctions between many classes.
- The leading principal components, partly whitened, which removes pixel noise.
- Slow feature analysis: the directions in which neighbors differ little, relative to all points.
"""

import numpy as np
from scipy import linalg

from solver.common.arrays import TINY, sample_rows
from solver.neighbors.index import NeighborIndex

MAX_INPUT_AXES = 256
MAX_OUTPUT_AXES = 127  # with the one that `Embedding.project` adds, they fill whole SIMD registers
SAMPLE_SIZE = 2500
NEIGHBOR_COUNT = 10
DENOISED_AXES = 31
EUCLIDEAN_WEIGHT = 2  # relative to each of the other two metrics
SHRINKAGE = 0.3  # of the neighbor covariance, toward a multiple of the identity
MIN_CORRELATION = 0.02  # between neighbors; a direction of pure noise keeps this weight


def learn_metric(components: np.ndarray) -> np.ndarray:
    """Return the (d, r) linear map into the learned metric, with columns by descending variance.

    Args:
        components: (n, d) principal components of at least two points, by descending variance.
    """
    total = (components.T @ components).astype(np.float64) / len(components)
    local = _estimate_neighbor_covariance(components[sample_rows(len(components), SAMPLE_SIZE)])
    identity, local_variance = np.eye(len(total)), max(np.trace(local), TINY)

    denoising = np.diag(np.diag(total) ** -0.25 * (np.arange(len(total)) < DENOISED_AXES))
    shrunk = (1 - SHRINKAGE) * local / local_variance + SHRINKAGE * identity / len(total)
    variances, axes = linalg.eigh(total, shrunk, check_finite=False)
    correlations = 1 - np.einsum("ij,ij->j", axes, local @ axes) / np.maximum(variances, TINY)
    slow = axes * np.clip(correlations, MIN_CORRELATION, 1)

    terms = (EUCLIDEAN_WEIGHT, identity), (1, denoising), (1, slow @ slow.T)
    metric = sum(weight * term / max(np.vdot(term, local), TINY) for weight, term in terms)
    factor = np.linalg.cholesky(metric / np.trace(metric) * len(total))
    factor *= np.sqrt(local_variance / max(np.vdot(factor, local @ factor), TINY))
    rotation = np.linalg.eigh(factor.T @ total @ factor)[1]
    return factor @ rotation[:, : -MAX_OUTPUT_AXES - 1 : -1]


def _estimate_neighbor_covariance(points: np.ndarray) -> np.ndarray:
    """Return half the covariance of the differences between neighbors."""
    count = min(NEIGHBOR_COUNT, max(len(points) // 4, 1)) + 1
    found = NeighborIndex(points, None).search(points, count).drop_self_matches()
    # Long differences are shortened, so that a few isolated points do not determine the result.
    limit = max(2 * float(np.median(found.distances)), TINY)
    scales = (limit / np.maximum(found.distances, limit)).astype(points.dtype)
    covariance = np.zeros((points.shape[1],) * 2)
    for neighbors, scale in zip(found.indices.T, scales.T, strict=True):
        differences = (points - points[neighbors]) * scale[:, None]
        covariance += differences.T @ differences
    return covariance / (2 * found.indices.size)
