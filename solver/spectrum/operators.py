"""The linear operators that recurrences run on: the Laplacian and its deflated inverse."""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from solver.common.jit import as_writable_view
from solver.common.parallel import map_parallel, split_by_core
from solver.spectrum.laplacian import Laplacian
from solver.spectrum.ldl import LDLFactor
from solver.spectrum.simd_blocks import allocate_lane_block
lazy from solver.spectrum.simd_kernels import apply_recurrence  # small graphs never load numba

type Factors = tuple[float, float, float]


class Operator(Protocol):
    """A symmetric matrix M with the Laplacian's eigenvectors, acting on lane blocks."""

    size: int
    dtype: np.dtype
    power: int
    """M's eigenvalues are the Laplacian's to this power, except on deflated vectors."""

    def step(
        self, current: np.ndarray, previous: np.ndarray, factors: Factors, parallel: bool
    ) -> None:
        """Compute one step of a three-term recurrence, in place.

        Args:
            current: A lane block of `size` rows and this `dtype`.
            previous: Likewise. It is overwritten with a · M current + b · current + c · previous.
            factors: (a, b, c).
            parallel: Whether to use every core. False if the caller already does.
        """


class LaplacianOperator:
    """The `Operator` whose M is the Laplacian, in float32 or float64."""

    power = 1

    def __init__(self, laplacian: Laplacian, dtype: DTypeLike) -> None:
        self.size, matrix = laplacian.size, laplacian.matrix
        self.dtype: np.dtype = np.dtype(dtype)
        data = laplacian.float32_data if self.dtype == np.float32 else matrix.data
        structure = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
        self._csr = tuple(map(as_writable_view, (*structure, data)))
        self._spans = split_by_core(self.size, 10 * matrix.nnz)

    def step(
        self, current: np.ndarray, previous: np.ndarray, factors: Factors, parallel: bool
    ) -> None:
        lanes = (0,) * current.shape[1]
        inputs = (lanes, current, *self._csr, previous, np.array(factors, self.dtype))
        if parallel and len(self._spans) > 1:
            map_parallel(lambda rows: apply_recurrence(*inputs, rows.start, rows.stop), self._spans)
        else:
            apply_recurrence(*inputs, 0, self.size)

    def apply(self, block: np.ndarray, parallel: bool = False) -> np.ndarray:
        """Return M block as a new lane block."""
        result = allocate_lane_block(block.shape, self.dtype)
        self.step(block, result, (1, 0, 0), parallel)
        return result


class InverseOperator:
    """The `Operator` whose M is zero on `deflated`, and the Laplacian's inverse on its complement.

    Args:
        factor: The grounded factorization of the Laplacian.
        deflated: (n, k) orthonormal eigenvectors, including the null vector.
    """

    power = -1
    dtype = np.dtype(np.float64)

    def __init__(self, factor: LDLFactor, deflated: np.ndarray) -> None:
        self.size, self._factor, self._deflated = len(deflated), factor, deflated

    def _deflate(self, block: np.ndarray) -> np.ndarray:
        projection = self._deflated @ (self._deflated.T @ block)
        return np.subtract(block, projection, out=projection)

    def step(
        self, current: np.ndarray, previous: np.ndarray, factors: Factors, parallel: bool
    ) -> None:
        solution = self._deflate(self._factor.solve(self._deflate(current)))
        solution *= factors[0]
        previous *= factors[2]
        previous += solution
        previous += np.multiply(current, factors[1], out=solution)
