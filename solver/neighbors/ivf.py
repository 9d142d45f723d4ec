"""An inverted file (IVF) index: k-means cells, each scanned with a matrix product."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solver.common.arrays import sample_rows
from solver.common.jit import lazy_jit
from solver.common.parallel import CORE_COUNT, make_slices, map_parallel
from solver.common.progress import report_progress

NO_GROUPS = np.empty(0, np.int32)
QUERY_TILE, MEMBER_TILE = 256, 512  # the shape of one matrix product, which fits the CPU cache
CELL_COUNT_EXPONENT = 0.57  # about √n cells balance the scans of centroids and of members
MAX_COMPARISONS = 5e9  # caps the probe count, unless that leaves fewer than MIN_SCANNED_POINTS
MIN_SCANNED_POINTS = 20_000  # per query


@lazy_jit
def _scan_cells(
    queries: np.ndarray,
    query_indices: np.ndarray,
    query_bounds: np.ndarray,
    query_groups: np.ndarray,
    centroids: np.ndarray,
    residuals: np.ndarray,
    half_squares: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> None:
    """Compare each cell's queries with its members, and insertion-sort the nearest into `found`.

    Cell c is probed by query_indices[query_bounds[c]:query_bounds[c + 1]]. `found` holds positions
    in `residuals`, and `best` half the squared distances to them.
    """
    dimension, last = queries.shape[1], best.shape[1] - 1
    centered = np.empty((QUERY_TILE, dimension), queries.dtype)
    query_half_squares = np.zeros(QUERY_TILE, queries.dtype)
    for cell in range(len(centroids)):
        if query_bounds[cell] == query_bounds[cell + 1]:
            continue
        centroid = centroids[cell]
        for first in range(query_bounds[cell], query_bounds[cell + 1], QUERY_TILE):
            row_count = min(QUERY_TILE, query_bounds[cell + 1] - first)
            for row in range(row_count):
                source, target = queries[query_indices[first + row]], centered[row]
                for axis in range(dimension):
                    target[axis] = source[axis] - centroid[axis]
                query_half_squares[row] = np.dot(target, target) / 2
            for start in range(bounds[cell], bounds[cell + 1], MEMBER_TILE):
                stop = min(start + MEMBER_TILE, bounds[cell + 1])
                products = np.dot(centered[:row_count], residuals[start:stop].T)
                squares = half_squares[start:stop]
                for row in range(row_count):
                    query, dots = query_indices[first + row], products[row]
                    limit = best[query, last] - query_half_squares[row]
                    closer_count = 0
                    for member in range(len(dots)):
                        closer_count += squares[member] - dots[member] < limit
                    if closer_count == 0:
                        continue
                    for member in range(len(dots)):
                        if not squares[member] - dots[member] < limit:
                            continue
                        if len(groups) and groups[start + member] == query_groups[query]:
                            continue
                        value = squares[member] - dots[member] + query_half_squares[row]
                        rank = last
                        while rank > 0 and best[query, rank - 1] > value:
                            best[query, rank] = best[query, rank - 1]
                            found[query, rank] = found[query, rank - 1]
                            rank -= 1
                        best[query, rank], found[query, rank] = value, start + member
                        limit = best[query, last] - query_half_squares[row]


@dataclass(frozen=True)
class IVFIndex:
    """Points grouped by their nearest centroid."""

    centroids: np.ndarray
    members: np.ndarray
    """Point indices, sorted by cell. Cell c holds members[bounds[c]:bounds[c + 1]]."""
    bounds: np.ndarray
    residuals: np.ndarray
    """Each member minus its centroid, which limits the cancellation in inner products."""
    half_squares: np.ndarray
    """Half the squared norm of each residual."""

    @property
    def cell_count(self) -> int:
        return len(self.centroids)

    @cached_property
    def _centroid_index(self) -> IVFIndex:
        return build_flat_index(self.centroids)

    def search(
        self,
        queries: np.ndarray,
        count: int,
        probe_count: int | None = None,
        order: np.ndarray | None = None,
        groups: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return the (m, count) nearest points, padded with −1 if the probed cells have too few.

        Args:
            queries: Shape (m, d).
            count: The number of neighbors per query.
            probe_count: The number of nearest cells to scan per query. By default, all.
            order: A permutation that makes nearby queries consecutive, which is faster.
            groups: Group ids of the queries and of the points. A query skips its own group.
        """
        probe_count = probe_count or self.cell_count
        rows = np.arange(len(queries)) if order is None else order
        result = np.empty((len(queries), count), np.int32)
        scanned = len(self.members) * probe_count // self.cell_count
        member_groups = NO_GROUPS if groups is None else groups[1][self.members]
        cells = (self.centroids, self.residuals, self.half_squares, self.bounds, member_groups)

        def search_batch(span: slice) -> None:
            report_progress("neighbors", span.start / len(queries))
            batch, work = queries[rows[span]], len(queries) * scanned
            best = np.full((len(batch), count), np.inf, batch.dtype)
            found = np.full((len(batch), count), -1, np.int32)
            batch_groups = NO_GROUPS if groups is None else groups[0][rows[span]]
            for indices, bounds in self._iterate_probes(batch, probe_count):
                _scan_cells(batch, indices, bounds, batch_groups, *cells, best, found, work=work)
            result[rows[span]] = np.where(found < 0, -1, self.members[found])

        size = min(max(-(-len(queries) // CORE_COUNT), 128), max(int(4e7 / scanned), 256), 8192)
        map_parallel(search_batch, make_slices(len(queries), size))
        return result

    def _iterate_probes(
        self, queries: np.ndarray, probe_count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the `query_indices` and `query_bounds` of each pass of `_scan_cells`."""
        m, cell_count = len(queries), self.cell_count
        if probe_count >= cell_count:
            yield np.tile(np.arange(m), cell_count), np.arange(cell_count + 1) * m
            return
        nearest = self._centroid_index.search(queries, probe_count).astype(np.uint16)
        # The two nearest cells are scanned first, so that few later points need an insertion.
        for cells in np.split(nearest, [2], axis=1):
            if cells.size:
                order, bounds = _sort_by_cell(cells.ravel(), cell_count)
                yield order // cells.shape[1], bounds

    def tune_probe_count(self, queries: np.ndarray, expected: np.ndarray, recall: float) -> int:
        """Return the probe count that reaches `recall`, capped by MAX_COMPARISONS.

        Args:
            queries: A calibration sample of shape (m, d).
            expected: Its (m, k) true neighbors.
            recall: The fraction of `expected` that the probed cells should contain.
        """
        n = len(self.members)
        cell_of_point = np.empty(n, np.int64)
        cell_of_point[self.members] = np.repeat(np.arange(self.cell_count), np.diff(self.bounds))
        centroids = self.centroids.astype(np.float64)
        similarity = queries @ centroids.T - (centroids**2).sum(axis=1) / 2
        rank = np.argsort(np.argsort(-similarity, axis=1), axis=1)
        needed = np.quantile(np.take_along_axis(rank, cell_of_point[expected], axis=1), recall) + 1
        limit = max(MIN_SCANNED_POINTS, MAX_COMPARISONS / n) / n * self.cell_count
        probe_count = int(np.ceil(min(needed, limit)))
        return self.cell_count if probe_count > self.cell_count / 2 else probe_count


def _sort_by_cell(cells: np.ndarray, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable sort order of `cells`, and the bounds of each cell in that order."""
    sizes = np.bincount(cells, minlength=cell_count)
    return np.argsort(cells, kind="stable"), np.cumulative_sum(sizes, include_initial=True)


def _make_index(points: np.ndarray, centroids: np.ndarray, cells: np.ndarray) -> IVFIndex:
    members, bounds = _sort_by_cell(cells.astype(np.uint16), len(centroids))
    residuals = points[members]
    for cell, centroid in enumerate(centroids):
        residuals[bounds[cell] : bounds[cell + 1]] -= centroid
    half_squares = np.einsum("ij,ij->i", residuals, residuals) / 2
    return IVFIndex(centroids, members, bounds, residuals, half_squares)


def build_flat_index(points: np.ndarray) -> IVFIndex:
    """Index (n, d) `points` in a single cell, for exhaustive search."""
    return _make_index(points, np.zeros_like(points[:1]), np.zeros(len(points), np.uint16))


def build_ivf_index(points: np.ndarray) -> IVFIndex:
    """Index (n, d) `points` in cells from four iterations of Lloyd's k-means on a sample."""
    cell_count = round(len(points) ** CELL_COUNT_EXPONENT)
    sample = points[sample_rows(len(points), 32 * cell_count)]
    centroids = sample[sample_rows(len(sample), cell_count, seed=1)]
    for _ in range(4):
        cells = build_flat_index(centroids).search(sample, 1)[:, 0]
        sizes = np.unique(cells, return_counts=True)[1]
        sums = np.add.reduceat(sample[np.argsort(cells, kind="stable")], np.cumsum(sizes) - sizes)
        centroids = (sums / sizes[:, None]).astype(points.dtype)
    return _make_index(points, centroids, build_flat_index(centroids).search(points, 1)[:, 0])
