"""Eigenpairs of a component's Laplacian: all of them by LAPACK, or the lowest by iteration."""

from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solver.common.arrays import make_generator
from solver.common.blas import acquire_blas_threads
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.spectrum import chebyshev
from solver.spectrum.chebyshev import Interval
from solver.spectrum.laplacian import MAX_EIGENVALUE, Laplacian
from solver.spectrum.ldl import LDLFactor
from solver.spectrum.operators import InverseOperator, LaplacianOperator, Operator
from solver.spectrum.simd_blocks import LANES, allocate_lane_block, summarize_columns, to_lane_block

EPS = float(np.finfo(np.float64).eps)
MAX_SERIAL_NODES = 500  # for so few, BLAS threads do not speed up LAPACK
MAX_ITERATIONS = 60
MAX_TOTAL_DEGREE = 40_000  # of the filters of all iterations
MAX_REQUIRED_EIGENVALUE = 0.35  # higher pairs converge slowly, and barely accelerate a solve
SENSITIVE_CUTOFF = 0.008  # below it, nearly isolated clusters amplify the errors of the vectors
MAX_ROUNDING_RESIDUAL = 1e-10  # a smaller one may be the rounding error of a factorization
MAX_INVERTED_CUTOFF = 0.5  # above it, residual / cutoff is already a tight error bound

type Blocks = list[np.ndarray]
"""A tall matrix, stored as consecutive lane blocks."""


@dataclass(frozen=True)
class Spectrum:
    """The k lowest eigenpairs after the null vector, ascending."""

    values: np.ndarray
    vectors: np.ndarray
    """(n, k) functions on the nodes, orthonormal when multiplied by `Laplacian.sqrt_degree`."""
    next_eigenvalue: float
    """A lower bound on the omitted eigenvalues. Infinite if none is omitted."""
    max_errors: np.ndarray
    """For each vector, an estimate of the largest error of an entry."""
    rms_errors: np.ndarray
    """For each vector, an estimate of the RMS error of an entry at a node of mean degree."""

    @cached_property
    def sup_norms(self) -> np.ndarray:
        return _compute_sup_norms(self.vectors)


def compute_dense_spectrum(laplacian: Laplacian) -> Spectrum:
    """Return all n − 1 eigenpairs, by LAPACK's divide-and-conquer eigensolver."""
    report_progress("spectrum")
    n, null_vector = laplacian.size, laplacian.null_vector
    # Hotelling deflation moves the null vector to the top, where no small eigenvalue mixes with it.
    matrix = laplacian.matrix.toarray()
    matrix += np.outer(1.25 * MAX_EIGENVALUE * null_vector, null_vector)
    with acquire_blas_threads() if n > MAX_SERIAL_NODES else nullcontext():
        values, vectors = np.linalg.eigh(matrix.T)
    del matrix
    vectors = np.divide(vectors[:, :-1], laplacian.sqrt_degree[:, None], order="C")
    errors = np.full(n - 1, 4 * EPS / laplacian.min_sqrt_degree), np.full(n - 1, 2 * EPS)
    return Spectrum(np.maximum(values[:-1], EPS), vectors, np.inf, *errors)


def compute_subspace_size(count: int) -> int:
    """Return `count` plus the guard vectors that accelerate convergence, in whole lane blocks."""
    return LANES * int(np.ceil(1.5 * count / LANES))


def compute_lowest_spectrum(
    laplacian: Laplacian,
    count: int,
    precise: bool,
    factor: LDLFactor | None = None,
    require_convergence: bool = False,
    initial: Spectrum | None = None,
) -> Spectrum:
    """Return the lowest eigenpairs, by Chebyshev-filtered subspace iteration (Zhou and Saad).

    Args:
        laplacian: Of a connected component.
        count: The number of pairs to compute. Only the leading converged ones are returned.
        precise: Whether to iterate until the residuals reach float64 rounding. Otherwise their
            tolerance is at most 3e-3 of the highest required eigenvalue.
        factor: The grounded factorization. If given, the filter is a polynomial in the inverse.
        require_convergence: Whether to also converge pairs above MAX_REQUIRED_EIGENVALUE.
        initial: Approximate eigenpairs to start from.

    Raises:
        LinAlgError: If no pair converges.
    """
    shape, generator = (laplacian.size, LANES), make_generator()
    basis = [
        to_lane_block(generator.random(shape, np.float32) - np.float32(0.5), np.float32)
        for _ in range(compute_subspace_size(count) // LANES)
    ]
    residuals = [allocate_lane_block(shape, np.float64) for _ in basis]
    values, degree, total_degree = np.array([0.25]), 2 if factor else 16, 0
    operator: Operator = (
        InverseOperator(factor, laplacian.null_vector[:, None])
        if factor
        else LaplacianOperator(laplacian, np.float64 if precise else np.float32)
    )
    if initial:
        for block, columns in zip(basis, make_slices(len(initial.values), LANES), strict=False):
            scaled = initial.vectors[:, columns] * laplacian.sqrt_degree[:, None]
            # The noise keeps the vectors independent, even where the guess is constant.
            block[:, : scaled.shape[1]] *= 1e-3 / np.sqrt(laplacian.size)
            block[:, : scaled.shape[1]] += scaled
        values = np.array([initial.values[0], 1.5 * initial.next_eigenvalue])
        degree = _choose_degree(operator, values, np.array([1e6]))
    rounding_factor, previous_ratio = 6, np.inf
    for _ in range(MAX_ITERATIONS):
        basis = _filter_basis(operator, basis, _get_damped_interval(operator, values[-1]), degree)
        values, norms = _apply_rayleigh_ritz(laplacian, basis, residuals)
        if factor and not precise and norms[:count].max() < MAX_ROUNDING_RESIDUAL:
            norms = _damp_residuals(operator, residuals, values[count])
        total_degree += degree
        low_count = max(1, int(np.searchsorted(values[:count], MAX_REQUIRED_EIGENVALUE)))
        required_count = count if require_convergence else low_count
        tolerances, cutoff = np.full(count, 30 * EPS), values[required_count - 1]
        if not precise and (require_convergence or factor):
            tolerances += (1e-6 if factor else 2e-5) * cutoff
        elif not precise:
            # Near the cutoff, a solve's polynomial is accurate and depends less on the vectors.
            # That holds best for a high cutoff, where eigenvalues cluster and converge slowly.
            slack = np.clip(1500 * cutoff, 1, 300) ** np.minimum(values[:count] / cutoff, 1)
            tolerances += 1e-5 * np.clip(cutoff / SENSITIVE_CUTOFF, 0.4, 1) ** 4 * cutoff * slack
        rounding = rounding_factor * float(np.finfo(operator.dtype).eps)
        attainable = np.maximum(tolerances, rounding)
        ratios = (norms[:count] / attainable)[:required_count]
        converged = ratios.max() <= (1 if precise else 2.5)
        if total_degree > MAX_TOTAL_DEGREE or (converged and tolerances[0] * 20 >= rounding):
            break
        if operator.dtype == np.float32 and previous_ratio / 2 < ratios.max() < 10:
            rounding_factor *= 2  # a localized vector stagnates above the typical rounding error
        previous_ratio = ratios.max()
        degree = _choose_degree(operator, values, np.maximum(ratios, 1.5))
        if converged and operator.dtype == np.float32:  # its rounding is far above the tolerance
            operator = LaplacianOperator(laplacian, np.float64)
    kept_count = int(np.argmin(np.append(norms[:count] <= 3 * attainable, False)))
    if kept_count == 0:
        raise np.linalg.LinAlgError("the eigenvectors did not converge")
    # A Ritz value exceeds its eigenvalue by at most about its residual norm.
    cutoff = float(max(values[kept_count - 1], values[kept_count] - 2 * norms[kept_count]))
    return _make_spectrum(laplacian, values[:kept_count], basis, residuals, cutoff)


def _damp_residuals(inverse: Operator, residuals: Blocks, cutoff: float) -> np.ndarray:
    """Replace `residuals` by cutoff · L⁻¹ residuals, and return their norms.

    Rounding leaves residuals of high frequency, which hardly perturb an eigenvector. On a long
    path they still exceed the eigenvalues.
    """
    for block in residuals:
        inverse.step(block, block, (cutoff, 0, 0), parallel=False)
    return np.sqrt(np.concatenate([np.einsum("ij,ij->j", block, block) for block in residuals]))


def _get_damped_interval(operator: Operator, cutoff: float) -> Interval:
    """Return the range of the operator's eigenvalues where the Laplacian's exceed `cutoff`."""
    cutoff = min(cutoff, 0.95 * MAX_EIGENVALUE)
    return Interval(cutoff, MAX_EIGENVALUE) if operator.power == 1 else Interval(0, 1 / cutoff)


def _choose_degree(operator: Operator, values: np.ndarray, ratios: np.ndarray) -> int:
    """Return the filter degree that reduces the leading residuals by the factors `ratios`."""
    interval = _get_damped_interval(operator, values[-1])

    def compute_growth_rate(eigenvalue: np.ndarray | float) -> np.ndarray:
        x = interval.to_unit(np.power(eigenvalue, operator.power))
        return np.arccosh(np.maximum(np.abs(x), 1 + 1e-12))

    needed = (np.log(3 * ratios) / compute_growth_rate(values[: len(ratios)])).max()
    # If the lowest eigenvector grows more, the others are lost in its rounding error.
    max_log_growth = 10 if operator.dtype == np.float32 else 14
    limit = max_log_growth / compute_growth_rate(values[0] if operator.power == -1 else 0.0)
    return int(np.clip(np.ceil(min(needed, limit)), 1, 5000))


def _filter_basis(operator: Operator, basis: Blocks, damped: Interval, degree: int) -> Blocks:
    parallel = len(basis) == 1

    def filter_block(block: np.ndarray) -> np.ndarray:
        block = block if block.dtype == operator.dtype else to_lane_block(block, operator.dtype)
        terms = chebyshev.iterate_polynomials(operator, damped, block, degree, "spectrum", parallel)
        return deque(terms, maxlen=1)[0]

    return map_parallel(filter_block, basis)


def _gather_rows(blocks: Blocks, rows: slice) -> np.ndarray:
    return np.hstack([block[rows] for block in blocks], dtype=np.float64)


def _apply_rayleigh_ritz(
    laplacian: Laplacian, basis: Blocks, out: Blocks
) -> tuple[np.ndarray, np.ndarray]:
    """Rotate `basis` in place to Ritz vectors that are orthogonal to the null vector.

    Writes their residuals to `out`, and returns the Ritz values and the residual norms. It computes
    in float64, so that small eigenvalues have a small relative error.
    """
    operator, null_vector = LaplacianOperator(laplacian, np.float64), laplacian.null_vector
    tiles, size = make_slices(laplacian.size, 1024), LANES * len(basis)

    def multiply_block(i: int) -> None:
        operator.step(to_lane_block(basis[i], np.float64), out[i], (1, 0, 0), len(basis) == 1)

    def project_tile(rows: slice) -> np.ndarray:
        tile, product = _gather_rows(basis, rows), _gather_rows(out, rows)
        return np.vstack([tile.T @ tile, tile.T @ product, null_vector[rows] @ tile])

    map_parallel(multiply_block, range(len(basis)))
    gram, projected, null_parts = np.split(sum(map_parallel(project_tile, tiles)), [size, -1])
    gram -= null_parts.T @ null_parts
    norms = np.sqrt(np.diag(gram))
    gram_values, gram_vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    whitening = gram_vectors / np.sqrt(np.maximum(gram_values, 100 * EPS)) / norms[:, None]
    values, rotation = np.linalg.eigh(whitening.T @ (projected + projected.T) @ whitening / 2)
    transform = whitening @ rotation
    null_parts = null_parts @ transform

    def rotate_tile(rows: slice) -> np.ndarray:
        vectors = _gather_rows(basis, rows) @ transform - null_vector[rows, None] * null_parts
        residuals = _gather_rows(out, rows) @ transform - vectors * values
        for i, columns in enumerate(make_slices(size, LANES)):
            basis[i][rows], out[i][rows] = vectors[:, columns], residuals[:, columns]
        return np.einsum("ij,ij->j", residuals, residuals)

    return np.maximum(values, EPS), np.sqrt(sum(map_parallel(rotate_tile, tiles)))


def _make_spectrum(
    laplacian: Laplacian, values: np.ndarray, basis: Blocks, residuals: Blocks, cutoff: float
) -> Spectrum:
    """Convert the leading Ritz vectors to functions on the nodes, and estimate their errors."""
    n, dtype = laplacian.size, basis[0].dtype
    sqrt_degree, eps = laplacian.sqrt_degree[:, None].astype(dtype), np.finfo(dtype).eps
    vectors = np.empty((n, len(values)), dtype)
    max_errors, rms_errors = np.empty((2, len(values)))

    def convert_block(span: slice) -> None:
        index, used = span.start // LANES, slice(span.stop - span.start)
        vectors[:, span] = functions = basis[index][:, used] / sqrt_degree
        errors = _estimate_errors(laplacian, residuals[index], cutoff, dtype)[:, used]
        rms_errors[span] = np.sqrt((np.einsum("ij,ij->j", errors, errors) + eps**2) / n)
        rounding = eps * _compute_sup_norms(functions)
        max_errors[span] = _compute_sup_norms(errors / sqrt_degree) + rounding

    map_parallel(convert_block, make_slices(len(values), LANES))
    return Spectrum(values, vectors, cutoff, max_errors, rms_errors)


def _estimate_errors(
    laplacian: Laplacian, residuals: np.ndarray, cutoff: float, dtype: np.dtype
) -> np.ndarray:
    """Approximate L⁻¹ residuals on the eigenspaces above `cutoff`."""
    if dtype != np.float32 or cutoff > MAX_INVERTED_CUTOFF:
        return residuals / cutoff
    # A float32 residual is mostly of high frequency, which that bound overstates about 100 times.
    series = chebyshev.approximate_power(Interval(cutoff, MAX_EIGENVALUE), -1, 0.05)
    operator, block = LaplacianOperator(laplacian, dtype), to_lane_block(residuals, dtype)
    errors = chebyshev.apply_to_lanes(operator, series, slice(None), block, parallel=False)
    return errors * np.float32(2 / cutoff)


def _compute_sup_norms(columns: np.ndarray) -> np.ndarray:
    _, low, high = summarize_columns(columns)
    return np.maximum(high, -low)
