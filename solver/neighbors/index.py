"""Nearest-neighbor search: a k-d tree in low dimensions, and an IVF index in high dimensions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from solver.common.arrays import sample_rows
from solver.common.jit import lazy_jit
from solver.common.parallel import CORE_COUNT, make_slices, map_parallel
from solver.common.progress import report_progress
from solver.neighbors.ivf import IVFIndex, build_flat_index, build_ivf_index

MAX_TREE_DIMENSION = 9  # above it, a k-d tree prunes too little to beat matrix products
LARGE_POINT_COUNT = 50_000  # above it, IVF is faster already above MAX_LARGE_TREE_DIMENSION
MAX_LARGE_TREE_DIMENSION = 5
MIN_APPROXIMATE_POINTS = 6000  # for fewer, an exhaustive search is as fast
MAX_EXACT_QUERIES = 1024  # calibrating IVF would itself search half as many exhaustively
MAX_SERIAL_QUERIES = 1000  # for so few, starting the tree's threads costs more than it saves
MAX_EXHAUSTIVE_POINTS = 20_000  # among more, even one query scans only the nearest cells
TARGET_RECALL, QUERY_RECALL = 0.985, 0.995


@dataclass(frozen=True)
class Neighbors:
    """Search results of shape (query_count, neighbor_count), nearest first."""

    indices: np.ndarray
    distances: np.ndarray
    recall: float | None = None
    """The fraction of true neighbors found, measured on a sample. None if the search was exact."""

    def drop_self_matches(self) -> Neighbors:
        """For queries that are the indexed points: drop each row's own index, or else its last."""
        drop = self.indices == np.arange(len(self.indices))[:, None]
        drop[~drop.any(axis=1), -1] = True
        kept, shape = ~drop, (len(drop), -1)
        indices, distances = self.indices[kept].reshape(shape), self.distances[kept].reshape(shape)
        return Neighbors(indices, distances, self.recall)


def compute_distances(a: np.ndarray, b: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    """Return Euclidean distances along the last axis; minimum-image ones in a periodic `box`."""
    difference = a - b
    if box is not None:
        difference -= box * np.round(difference / box)
    return np.sqrt(np.einsum("...i,...i->...", difference, difference))


def uses_tree(coordinates: np.ndarray, box: np.ndarray | None) -> bool:
    """Return whether a k-d tree suits (n, d) `coordinates`. Only the tree supports a `box`."""
    return box is not None or coordinates.shape[1] <= MAX_TREE_DIMENSION


class NeighborIndex:
    """A k-nearest-neighbor index, approximate only for many points in high dimensions.

    Args:
        coordinates: The (n, d) points to index.
        box: The (d,) side lengths of a periodic domain, or None.
        query_count: The number of queries that the index will ever get.
    """

    def __init__(
        self, coordinates: np.ndarray, box: np.ndarray | None, query_count: float = np.inf
    ) -> None:
        self.coordinates, self._probe_count = coordinates, 0
        n, d = coordinates.shape
        is_tree_slow = box is None and d > MAX_LARGE_TREE_DIMENSION and n > LARGE_POINT_COUNT
        if uses_tree(coordinates, box) and not is_tree_slow:
            self._backend = cKDTree(coordinates, boxsize=box, balanced_tree=False)
        else:
            is_flat = n < MIN_APPROXIMATE_POINTS or query_count <= 2 * MAX_EXACT_QUERIES
            self._backend = (
                build_flat_index(coordinates) if is_flat else build_ivf_index(coordinates)
            )

    def calibrate_probe_count(self, count: int) -> None:
        """Make all later searches of a large index approximate alike, whatever their size."""
        ivf, points = self._backend, self.coordinates
        if isinstance(ivf, IVFIndex) and len(points) > MAX_EXHAUSTIVE_POINTS:
            sample = points[sample_rows(len(points), 256)]
            expected = self.search(sample, count + 1).indices
            self._probe_count = ivf.tune_probe_count(sample, expected, QUERY_RECALL)

    def search(self, queries: np.ndarray, count: int) -> Neighbors:
        """Return the `count` nearest indexed points of each row of the (m, d) `queries`."""
        if isinstance(self._backend, IVFIndex):
            return self._search_ivf(self._backend, queries, count)
        indices = np.empty((len(queries), count), np.int32)
        distances = np.empty((len(queries), count))
        # In the tree's order, consecutive queries access the same memory.
        order = self._backend.indices if queries is self.coordinates else np.arange(len(queries))
        for batch in make_slices(len(queries), 100_000):
            report_progress("neighbors", batch.start / len(queries))
            rows = order[batch]
            workers = CORE_COUNT if len(rows) > MAX_SERIAL_QUERIES else 1
            result = self._backend.query(queries[rows], range(1, count + 1), workers=workers)
            distances[rows], indices[rows] = result
        return Neighbors(indices, distances)

    def _search_ivf(self, ivf: IVFIndex, queries: np.ndarray, count: int) -> Neighbors:
        points, is_self_search = self.coordinates, queries is self.coordinates
        if self._probe_count:
            return self._probe_cells(ivf, queries, count, self._probe_count)
        if ivf.cell_count == 1 or len(queries) <= MAX_EXACT_QUERIES:
            return rerank_by_exact_distance(points, queries, ivf.search(queries, count))
        # The even rows of a sample calibrate the probe count, and the odd rows measure the recall.
        sample = sample_rows(len(queries), 512)
        exact = self._search_ivf(ivf, queries[sample], count)
        probe_count = ivf.tune_probe_count(queries[sample[::2]], exact.indices[::2], TARGET_RECALL)
        found = self._probe_cells(ivf, queries, count, probe_count)
        first_rank = 1 if is_self_search and count > 1 else 0
        hits = found.distances[sample[1::2], first_rank:] <= exact.distances[1::2, -1:] * (1 + 1e-6)
        return Neighbors(found.indices, found.distances, float(hits.mean()))

    def _probe_cells(
        self, ivf: IVFIndex, queries: np.ndarray, count: int, probe_count: int
    ) -> Neighbors:
        order = ivf.members if queries is self.coordinates else None
        indices = ivf.search(queries, count, probe_count, order)
        if len(incomplete := np.flatnonzero(indices[:, -1] < 0)):
            indices[incomplete] = ivf.search(queries[incomplete], count)
        return rerank_by_exact_distance(self.coordinates, queries, indices)


@lazy_jit
def _compute_squared_distances(
    points: np.ndarray, queries: np.ndarray, indices: np.ndarray, out: np.ndarray
) -> None:
    difference = np.empty(points.shape[1], points.dtype)
    for row in range(len(queries)):
        for rank in range(indices.shape[1]):
            np.subtract(points[indices[row, rank]], queries[row], difference)
            out[row, rank] = np.dot(difference, difference)


def rerank_by_exact_distance(
    points: np.ndarray, queries: np.ndarray, indices: np.ndarray
) -> Neighbors:
    """Sort candidates by distances from differences, avoiding the cancellation of inner products.

    Args:
        points: Shape (n, d).
        queries: Shape (m, d).
        indices: The (m, k) candidate rows of `points`. Sorted in place.
    """
    distances, work = np.empty(indices.shape), 5 * indices.size

    def rerank_rows(rows: slice) -> None:
        _compute_squared_distances(points, queries[rows], indices[rows], distances[rows], work=work)
        order = np.argsort(distances[rows], axis=1, kind="stable")
        distances[rows] = np.sqrt(np.take_along_axis(distances[rows], order, axis=1))
        indices[rows] = np.take_along_axis(indices[rows], order, axis=1)

    map_parallel(rerank_rows, make_slices(len(queries), 2048))
    return Neighbors(indices, distances)
