"""Reduces sparse features to dense points by a truncated SVD, without densifying them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import norm as compute_sparse_norm

from solver.common.arrays import TINY, compute_row_norms, make_generator
from solver.common.progress import report_progress

SPARSE_RANK = 128
OVERSAMPLING = 16
POWER_ITERATIONS = 4


@dataclass(frozen=True)
class SparseProjection:
    columns: np.ndarray
    """The ascending indices of the columns that had an entry in the fitted matrix."""
    axes: np.ndarray
    """The leading right singular vectors: (len(columns), rank)."""

    def project(self, matrix: sparse.csr_array) -> np.ndarray:
        """Project each row, and restore its norm, so that unit rows such as TF-IDF stay unit."""
        points = _select_columns(matrix, self.columns) @ self.axes
        ratios = compute_sparse_norm(matrix, axis=1) / np.maximum(compute_row_norms(points), TINY)
        return points * np.where(points.any(axis=1), ratios, 0)[:, None]


def fit_sparse_projection(matrix: sparse.csr_array) -> SparseProjection:
    """Find SPARSE_RANK singular vectors of a float64 `matrix` by randomized subspace iteration."""
    columns = np.unique(matrix.indices)
    matrix = _select_columns(matrix, columns) / max(np.abs(matrix.data).max(), TINY)
    width = min(SPARSE_RANK + OVERSAMPLING, *matrix.shape)
    basis = make_generator().standard_normal((len(columns), width))
    for iteration in range(POWER_ITERATIONS):
        report_progress("features", iteration / POWER_ITERATIONS)
        basis = linalg.qr(matrix.T @ (matrix @ basis), mode="economic", check_finite=False)[0]
    image = matrix @ basis
    rotation = linalg.eigh(image.T @ image, check_finite=False)[1][:, ::-1][:, :SPARSE_RANK]
    return SparseProjection(columns, (basis @ rotation).astype(np.float32))


def _select_columns(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """Return matrix[:, columns] in memory that does not depend on the width of `matrix`."""
    positions = np.minimum(np.searchsorted(columns, matrix.indices), len(columns) - 1)
    data = np.where(columns[positions] == matrix.indices, matrix.data, 0)
    return sparse.csr_array((data, positions, matrix.indptr), (matrix.shape[0], len(columns)))
