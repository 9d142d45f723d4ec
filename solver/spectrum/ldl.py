"""Sparse LDLᵀ factorization of positive definite matrices."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from solver.common.cache import Cache, CacheKind
from solver.common.jit import as_writable_view
from solver.common.progress import report_progress
from solver.spectrum.laplacian import Laplacian
from solver.spectrum.simd_blocks import allocate_lane_block
lazy from solver.spectrum.simd_kernels import solve_ldl


@dataclass(frozen=True)
class LDLFactor:
    """matrix[order][:, order] = (I + upperᵀ) diag(pivots) (I + upper)."""

    order: np.ndarray
    position: np.ndarray
    """The inverse permutation of `order`."""
    upper: sparse.csr_array
    pivots: np.ndarray

    def solve(self, block: np.ndarray) -> np.ndarray:
        """Return matrix⁻¹ block for a float64 lane block, by forward and back substitution."""
        permuted = allocate_lane_block(block.shape, np.float64)
        np.take(block, self.order, axis=0, out=permuted, mode="clip")
        arrays = (self.upper.indptr, self.upper.indices, self.upper.data, self.pivots)
        solve_ldl((0,) * permuted.shape[1], permuted, *map(as_writable_view, arrays))
        return permuted.take(self.position, axis=0)


def factorize_ldl(matrix: sparse.sparray) -> LDLFactor:
    """Factorize a symmetric (n, n) `matrix` by SuperLU, in minimum-degree order without pivoting.

    Raises:
        LinAlgError: If the matrix is not positive definite in float64.
    """
    report_progress("factorization")
    # Narrow, unpadded panels halve the time on graphs of points in the plane.
    options = {"SymmetricMode": True, "DiagPivotThresh": 0, "Relax": 1, "PanelSize": 8}
    try:
        lu = splu(matrix.tocsc(), "MMD_AT_PLUS_A", options=options)
    except RuntimeError as error:
        raise np.linalg.LinAlgError("the matrix is singular in float64") from error
    pivots = lu.U.diagonal()
    if not (pivots > 0).all() or (lu.perm_r != lu.perm_c).any():
        raise np.linalg.LinAlgError("the matrix is not positive definite in float64")
    upper, position = lu.L.T, lu.perm_c.astype(np.intp)
    upper.setdiag(0)
    return LDLFactor(np.argsort(position), position, sparse.csr_array(upper), pivots)


def factorize_grounded_laplacian(laplacian: Laplacian, cache: Cache) -> LDLFactor:
    """Factorize the Laplacian with 1 added to one diagonal entry, which makes it definite.

    The factor solves L x = b exactly for every b that is orthogonal to the null vector.
    """

    def compute_factor() -> LDLFactor:
        node = int(np.argmax(laplacian.matrix.diagonal() * laplacian.sqrt_degree))
        ground = sparse.csr_array(([1.0], ([node], [node])), laplacian.matrix.shape)
        return factorize_ldl(laplacian.matrix + ground)

    return cache.get(CacheKind.FACTOR, laplacian.key, LDLFactor, compute_factor)
