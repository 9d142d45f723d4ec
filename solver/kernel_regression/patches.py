"""Overlapping patches of rows: a cell of a k-d tree, its neighbors, and sparser distant rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import hadamard
from scipy.spatial import cKDTree

from solver.common.parallel import map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.coordinates import scale_points
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.triangular import invert_lower

PATCH_SIZES = (64, 128, 256, 512, 768)
PATCH_TO_CELL_RATIO = 3
SUBSAMPLING_FACTOR = 8  # between the levels of distant rows
ROWS_PER_LEVEL = 8
PROBE_COUNT = 8
MAX_VARIANCE_RATIO = 1.03  # a size suffices if the next one reduces the variance by less
MAX_ANCHOR_NEIGHBORS = 200_000  # over all anchors of one patch
MIN_NUGGET = 1e-10  # keeps a patch positive definite


@dataclass(frozen=True)
class PatchSize:
    """The rows per patch, and the leave-one-out variance of the function that they achieve."""

    row_count: int
    variance: float
    is_converged: bool


def compute_whitening(gram: np.ndarray, nugget: float) -> np.ndarray:
    """Return the lower triangular W with WᵀW = (gram + nugget·I)⁻¹."""
    covariance = gram.copy()
    covariance.flat[:: len(gram) + 1] += max(nugget, MIN_NUGGET * gram.diagonal().max())
    return invert_lower(np.linalg.cholesky(covariance))


class PatchLayout:
    """Patches of the shuffled `points` with distances in units of the per-axis `scales`."""

    def __init__(self, scales: np.ndarray, points: np.ndarray) -> None:
        self.scales, self.points = scales, points
        self._origin = np.median(points[:1000], axis=0)
        scaled = self.scaled_points = self._scale_points(points)
        self._tree = cKDTree(scaled)
        self._positions = np.empty(len(points), dtype=np.intp)
        self._positions[self._tree.indices] = np.arange(len(points))
        self._levels = []
        while len(scaled := scaled[: len(scaled) // SUBSAMPLING_FACTOR]) >= ROWS_PER_LEVEL:
            self._levels.append(cKDTree(scaled))
        self._directions = np.resize(hadamard(4), (points.shape[1], 4))
        self._boundaries: dict[int, np.ndarray] = {}

    def _scale_points(self, points: np.ndarray) -> np.ndarray:
        return scale_points(points, self._origin, self.scales)

    def _get_boundaries(self, size: int) -> np.ndarray:
        """Return the positions in tree order at which the cells start, and the row count."""
        if size not in self._boundaries:
            max_rows = size if size >= len(self.points) else size // PATCH_TO_CELL_RATIO
            starts, nodes = [], [self._tree.tree]
            while nodes:
                node = nodes.pop()
                if node.children <= max_rows or node.split_dim < 0:
                    starts.append(node.start_idx)
                else:
                    nodes += [node.greater, node.lesser]
            self._boundaries[size] = np.array([*starts, len(self.points)])
        return self._boundaries[size]

    def find_cells(self, queries: np.ndarray, size: int) -> np.ndarray:
        """Return the cell of the row nearest to each query."""
        positions = self._positions[self._tree.query(self._scale_points(queries))[1]]
        return np.searchsorted(self._get_boundaries(size), positions, "right") - 1

    def get_cell_rows(self, cell: int, size: int) -> np.ndarray:
        start, stop = self._get_boundaries(size)[cell : cell + 2]
        return self._tree.indices[start : min(stop, start + size)]

    def select_cell_patch(self, cell: int, size: int) -> np.ndarray:
        """Return the rows of a cell, then the neighbors of its corners, then distant rows."""
        rows = self.get_cell_rows(cell, size)
        scaled = self._tree.data[rows]
        projections = scaled @ self._directions
        corners = np.unique(np.r_[projections.argmin(axis=0), projections.argmax(axis=0)])
        return self._grow_patch(rows, scaled[corners], size)

    def select_node_patch(self, nodes: np.ndarray, size: int) -> np.ndarray:
        """Return the rows nearest to any of `nodes`, then distant rows."""
        anchors = self._scale_points(nodes[:: -(-len(nodes) // size)])
        return self._grow_patch(np.empty(0, dtype=np.intp), anchors, size)

    def _grow_patch(self, rows: np.ndarray, anchors: np.ndarray, size: int) -> np.ndarray:
        if len(rows) < size:
            count = min(size, MAX_ANCHOR_NEIGHBORS // len(anchors), len(self.points))
            neighbors = self._tree.query(anchors, count)[1]
            rows = _remove_repeats(np.concatenate([rows, neighbors.T.ravel()]))[:size]
        center = anchors.mean(axis=0)
        distant = [level.query(center, ROWS_PER_LEVEL)[1] for level in self._levels]
        return _remove_repeats(np.concatenate([rows, *distant]))

    def select_neighborhoods(self, count: int, size: int) -> list[np.ndarray]:
        """Return the `size` nearest rows of `count` rows that are evenly spaced in tree order."""
        positions = (np.arange(count) + 0.5) * len(self.points) / count
        centers = self._tree.data[self._tree.indices[positions.astype(np.intp)]]
        return list(self._tree.query(centers, size)[1])

    def measure_variance(
        self, kernel: Kernel, size: int, nugget: float, probe_count: int = PROBE_COUNT
    ) -> float:
        """Return the mean leave-one-out variance of the function in a few small, random cells."""
        probes, nugget = self.points[:probe_count], max(nugget, MIN_NUGGET)

        def measure_cell(cells: tuple[int, int]) -> float:
            report_progress("patches")
            rows = self.select_cell_patch(cells[0], size)
            is_probed = np.isin(rows, self.get_cell_rows(cells[1], PATCH_SIZES[0]))
            gram = kernel.compute_gram(self.points[rows], self.points[rows])
            precisions = np.square(compute_whitening(gram, nugget)[:, is_probed]).sum(axis=0)
            return float(np.mean(1 / precisions) - nugget)

        pairs = zip(*(self.find_cells(probes, s) for s in (size, PATCH_SIZES[0])), strict=True)
        return float(np.mean(map_parallel(measure_cell, pairs)))

    def select_size(self, kernel: Kernel, nugget: float) -> PatchSize:
        """Return the smallest of PATCH_SIZES beyond which more rows add little accuracy."""
        best = PatchSize(
            PATCH_SIZES[0], self.measure_variance(kernel, PATCH_SIZES[0], nugget), False
        )
        for size in PATCH_SIZES[1:]:
            variance = self.measure_variance(kernel, size, nugget)
            if best.variance <= MAX_VARIANCE_RATIO * variance:
                return PatchSize(best.row_count, best.variance, True)
            best = PatchSize(size, variance, False)
        return best


def _remove_repeats(rows: np.ndarray) -> np.ndarray:
    """Keep the first occurrence of each row, in order."""
    return rows[np.sort(np.unique(rows, return_index=True)[1])]
