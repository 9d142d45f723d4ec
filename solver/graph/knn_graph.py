"""The k-nearest-neighbor (kNN) graph, with self-tuning Gaussian and shared-neighbor weights.

For the k nearest j of i, w_ij = exp(−4 d_ij² / d_ik²) · J_ij², where J_ij is the fraction of their
neighborhoods that i and j have in common. Then W ← (W + Wᵀ) / 2. In a learned metric, where
distances concentrate, the kernel is wider: 1.5k neighbors, with exp(−7 d_ij² / d_i,1.5k²) · J_ij
plus 5% of the mean weight of i and 20% of that of all points, so that no tight cluster is nearly
disconnected.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from solver.common.arrays import TINY
from solver.common.jit import lazy_jit
from solver.common.parallel import map_parallel, split_by_core
from solver.graph.connectivity import find_connecting_edges
from solver.graph.edge_list import make_symmetric_matrix
from solver.graph.intrinsic_dimension import estimate_dimension
from solver.graph.preprocessing import Embedding
from solver.neighbors.index import NeighborIndex, Neighbors
from solver.neighbors.pca_rerank import search_with_pca_rerank

NEIGHBORHOOD_SIZE = 20  # of the sets that J compares, including the point itself
TIE_RTOL = 1e-7  # distances this close are equal, so that rounding and row order select no edge
MIN_SCALE_NEIGHBORS = 10  # fewer give no reliable estimate of the neighbor distance
MAX_CONNECTION_RATIO = 3  # components are connected across this many neighbor distances


@dataclass(frozen=True)
class WeightFunction:
    neighbor_factor: float
    decay: float
    overlap_exponent: int
    floor: float

    def count_neighbors(self, neighbors: int) -> int:
        return int(self.neighbor_factor * neighbors)

    def compute_weights(self, distances: np.ndarray, bandwidths: np.ndarray) -> np.ndarray:
        """Return exp(−decay · d² / bandwidth²) for (n, k) `distances` and (n,) `bandwidths`."""
        widths = np.maximum(bandwidths, TINY)[:, None]
        return np.exp(-self.decay * (np.minimum(distances, 2 * widths) / widths) ** 2)


def get_weight_function(embedding: Embedding) -> WeightFunction:
    return WeightFunction(1, 4, 2, 0) if embedding.axes is None else WeightFunction(1.5, 7, 1, 0.2)


@lazy_jit
def _count_shared_neighbors(
    indices: np.ndarray,
    sizes: np.ndarray,
    degrees: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Set out[i, e] = |N(i) ∩ N(indices[i, e])|, where N(i) is i and indices[i, :sizes[i]]."""
    marked = np.zeros(len(indices), np.uint8)
    for i in range(start, stop):
        marked[i] = 1
        for rank in range(sizes[i]):
            marked[indices[i, rank]] = 1
        for edge in range(degrees[i]):
            j = indices[i, edge]
            total = int(marked[j])
            for rank in range(sizes[j]):
                total += int(marked[indices[j, rank]])
            out[i, edge] = total
        marked[i] = 0
        for rank in range(sizes[i]):
            marked[indices[i, rank]] = 0


def find_neighbors(
    points: np.ndarray, box: np.ndarray | None, k: int, reduced: np.ndarray
) -> Neighbors:
    """Return the other points that `build_knn_graph` needs for each of the (n, d) `points`.

    `reduced` holds their (n, r) leading principal components, which may accelerate the search.
    """
    count = min(max(NEIGHBORHOOD_SIZE, k + 4), len(points) - 1) + 1
    found = search_with_pca_rerank(points, reduced, count) if box is None else None
    return (found or NeighborIndex(points, box).search(points, count)).drop_self_matches()


def build_knn_graph(
    points: np.ndarray, embedding: Embedding, k: int, found: Neighbors
) -> tuple[sparse.csr_array, np.ndarray, float | None]:
    """Build the kNN graph without edges to distant clusters, and connect adjacent components.

    Args:
        points: Shape (n, d).
        embedding: The embedding that `points` are coordinates in.
        k: The number of neighbors, less than n. Up to four more are added for ties.
        found: The result of `find_neighbors`, which is overwritten.

    Returns:
        The (n, n) weights, then `max_distances` and `estimated_dimension` as in `PointGeometry`.
    """
    if (n := len(points)) == 1:
        return sparse.csr_array((1, 1)), np.zeros(1), None
    box, function = embedding.box, get_weight_function(embedding)
    distances, dimension = found.distances, estimate_dimension(found.distances)
    median_distance, max_distances = _estimate_scales(distances, k, dimension)
    counts = _discard_distant_neighbors(found, max_distances)

    bandwidths = np.where(counts > 0, distances[np.arange(n), np.clip(counts, 1, k) - 1], 0)
    degrees = np.minimum(counts, (distances <= bandwidths[:, None] * (1 + TIE_RTOL)).sum(axis=1))
    overlap = _compute_overlap(found, counts, degrees)
    width = overlap.shape[1]
    values = function.compute_weights(distances[:, :width], bandwidths)
    values *= overlap**function.overlap_exponent
    values += function.floor * (values.mean(axis=1, keepdims=True) / 4 + values.mean())
    rows, is_edge = np.repeat(np.arange(n), degrees), np.arange(width) < degrees[:, None]
    weights = make_symmetric_matrix(rows, found.indices[:, :width][is_edge], values[is_edge] / 2, n)
    weights = _connect_components(weights, points, box, bandwidths, median_distance, k)
    return weights, max_distances, dimension


def _estimate_scales(
    distances: np.ndarray, k: int, dimension: float | None
) -> tuple[float, np.ndarray]:
    """Return the median neighbor distance, and each point's maximum edge length."""
    # Among very few points, the k-th neighbor may already be in another cluster.
    rank = min(max(k, MIN_SCALE_NEIGHBORS), max(len(distances) // 4, 1), distances.shape[1])
    median = float(np.median(distances[:, rank - 1]))
    # Distances concentrate in high dimensions, so a smaller ratio already marks an outlier.
    ratio = max(4.0, 10.0 ** min(1.0, 2 / (dimension or 1))) if rank >= MIN_SCALE_NEIGHBORS else 10
    return median, ratio * np.maximum(median, distances[:, min(rank, 3) - 1])


def _discard_distant_neighbors(found: Neighbors, max_distances: np.ndarray) -> np.ndarray:
    """Move neighbors beyond either endpoint's limit to the end of their row, at distance inf.

    Modifies `found` in place, and returns the number of remaining neighbors of each point.
    """
    indices, distances = found.indices, found.distances
    rows = np.flatnonzero(distances[:, -1] > max_distances.min())
    distant = distances[rows] > np.minimum(max_distances[rows, None], max_distances[indices[rows]])
    order = np.argsort(distant, axis=1, kind="stable")
    indices[rows] = np.take_along_axis(indices[rows], order, axis=1)
    distances[rows] = np.take_along_axis(np.where(distant, np.inf, distances[rows]), order, axis=1)
    return np.isfinite(distances).sum(axis=1)


def _compute_overlap(found: Neighbors, counts: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Return J, of shape (n, max degree). Point i has counts[i] neighbors and degrees[i] edges."""
    indices, n, width = found.indices, len(degrees), max(int(degrees.max()), 1)
    if indices.shape[1] >= NEIGHBORHOOD_SIZE:
        inside = found.distances < found.distances[:, NEIGHBORHOOD_SIZE - 1, None] * (1 - TIE_RTOL)
        counts = np.maximum(inside.sum(axis=1), np.minimum(degrees, NEIGHBORHOOD_SIZE - 1))
    shared, work = np.zeros((n, width), np.int32), n * width * NEIGHBORHOOD_SIZE

    def count_rows(rows: slice) -> None:
        _count_shared_neighbors(indices, counts, degrees, rows.start, rows.stop, shared, work=work)

    map_parallel(count_rows, split_by_core(n, work))
    sizes = counts + 1.0
    return np.maximum(shared, 1) / np.maximum(sizes[:, None], sizes[indices[:, :width]])


def _connect_components(
    weights: sparse.csr_array,
    points: np.ndarray,
    box: np.ndarray | None,
    bandwidths: np.ndarray,
    median_distance: float,
    k: int,
) -> sparse.csr_array:
    """Add an edge of median weight between components that are about as close as neighbors."""
    component_count, components = csgraph.connected_components(weights, connection="strong")
    if component_count == 1:
        return weights
    # The bandwidths of a few outliers do not measure the local neighbor distance.
    is_large = np.bincount(components)[components] > max(k, MIN_SCALE_NEIGHBORS)
    limits = MAX_CONNECTION_RATIO * np.maximum(np.where(is_large, bandwidths, 0), median_distance)
    rows, columns, _ = find_connecting_edges(
        points, box, components, lambda i, j, lengths: lengths <= np.maximum(limits[i], limits[j])
    )
    values = np.full(len(rows), np.median(weights.data) if weights.nnz else 1.0)
    return weights + make_symmetric_matrix(rows, columns, values, len(points))
