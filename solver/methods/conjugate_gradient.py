"""Minimizes the energy by preconditioned conjugate gradients (CG) on the unlabeled nodes.

This suits many labels: they improve the conditioning, and add nothing to the cost of a step.
It differs from textbook CG in two ways:

- A small residual does not imply a small error at weakly attached nodes. So one extra right-hand
  side has a manufactured solution. All columns share the step sizes, so its true error, times
  SAFETY_FACTOR, estimates the error of the others.
- In single precision, the updates are periodically added to a double-precision iterate, from which
  the residual is recomputed (residual replacement).
"""

from functools import partial

import numpy as np
from scipy import sparse

from solver.common.arrays import TINY, make_generator
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.methods.covariance import Engine, compute_max_abs
from solver.methods.types import COARSE_TOLERANCE, Solution
from solver.spectrum.chebyshev import Interval, apply_to_lanes, approximate_power
from solver.spectrum.laplacian import MAX_EIGENVALUE
from solver.spectrum.ldl import LDLFactor, factorize_ldl
from solver.spectrum.operators import LaplacianOperator
from solver.spectrum.simd_blocks import (
    LANES,
    accumulate_blocks,
    allocate_lane_block,
    compute_inner_product,
    to_lane_block,
)

SAFETY_FACTOR = 10
REPLACEMENT_RATIO = 1e-5  # the reduction of the squared residual that triggers its replacement
CHECK_INTERVAL = 4  # steps between error estimates


class ConjugateGradientSolver:
    """With `direct`, an LDLᵀ factorization preconditions.

    `nugget` is in the engine's units: a number, or a column with a row per labeled node.
    """

    def __init__(
        self,
        engine: Engine,
        nodes: np.ndarray,
        s: float,
        nugget: np.ndarray | float,
        direct: bool,
        max_steps: int,
    ) -> None:
        self._engine, self._nodes, self._s, self._max_steps = engine, nodes, s, max_steps
        laplacian = engine.laplacian
        self._sqrt_degree = laplacian.sqrt_degree[:, None]
        self._condition = condition = (MAX_EIGENVALUE / engine.cutoff) ** s
        is_noisy = bool(np.any(nugget))
        use_float32 = engine.dtype == np.float32 and s == 1 and not direct and not is_noisy
        self._dtype: np.dtype = np.dtype(np.float32 if use_float32 else np.float64)
        dtypes = {self._dtype, np.dtype(np.float64)}
        self._operators = {dtype: LaplacianOperator(laplacian, dtype) for dtype in dtypes}
        # Exact labels are constraints. Noisy ones are quadratic penalties with these weights.
        variances = nugget * condition * self._sqrt_degree[nodes] ** 2
        self._penalty = 1 / variances if is_noisy else None
        self._operator_error = float(np.finfo(self._dtype).eps) * min(condition, 1e3)
        self._series = None
        if s != int(s):
            interval = Interval(engine.cutoff, MAX_EIGENVALUE)
            self._series = approximate_power(interval, s, 1e-7 / condition)
            mode_error = compute_max_abs(engine.max_errors) * np.sqrt(laplacian.size)
            self._operator_error += 100 * self._series.atol * condition + mode_error
        diagonal = (laplacian.matrix.diagonal()[:, None] / MAX_EIGENVALUE) ** s
        if self._penalty is not None:
            diagonal[nodes] += self._penalty
        self._factor = self._factorize_system() if direct else None
        self._jacobi = None if np.ptp(diagonal) == 0 else (1 / diagonal).astype(self._dtype)

    def _factorize_system(self) -> LDLFactor:
        matrix = self._engine.laplacian.matrix / MAX_EIGENVALUE
        matrix = sparse.linalg.matrix_power(matrix, int(self._s))
        diagonal = np.zeros(matrix.shape[0])
        diagonal[self._nodes] = 1 if self._penalty is None else self._penalty[:, 0]
        if self._penalty is None:
            unlabeled = sparse.diags_array(1 - diagonal)
            matrix = unlabeled @ matrix @ unlabeled
        return factorize_ldl(matrix + sparse.diags_array(diagonal))

    def _apply_power(self, block: np.ndarray, work: list[np.ndarray], parallel: bool) -> np.ndarray:
        """Return (L / MAX_EIGENVALUE)^s block, possibly in one of the two `work` arrays."""
        operator, series, engine = self._operators[block.dtype], self._series, self._engine
        if series is None:
            for k in range(int(self._s)):
                operator.step(block, work[k % 2], (1 / MAX_EIGENVALUE, 0, 0), parallel)
                block = work[k % 2]
            return block
        result = apply_to_lanes(operator, series, slice(None), block, parallel)
        # The series is inaccurate below the cutoff: correct it on the modes and the null vector.
        deficit = (engine.eigenvalues / MAX_EIGENVALUE) ** self._s - series(engine.eigenvalues)
        amplitudes = deficit[:, None] * (engine.modes.T @ (self._sqrt_degree * block))
        null = engine.laplacian.null_vector[:, None]
        null_amplitudes = series(np.zeros(1)) * (null.T @ block)
        result += self._sqrt_degree * (engine.modes @ amplitudes) - null * null_amplitudes
        return result

    def _multiply(self, block: np.ndarray, work: list[np.ndarray], parallel: bool) -> np.ndarray:
        """Return the product of the system matrix and `block`."""
        image, nodes, penalty = self._apply_power(block, work, parallel), self._nodes, self._penalty
        image[nodes] = 0 if penalty is None else image[nodes] + penalty * block[nodes]
        return image

    def solve(self, targets: np.ndarray, tolerance: float) -> Solution:
        groups = [targets[:, columns] for columns in make_slices(targets.shape[1], LANES - 1)]
        solve_block = partial(self._solve_block, tolerance=tolerance, parallel=len(groups) == 1)
        blocks, errors, block_energies = zip(*map_parallel(solve_block, groups), strict=True)
        values, energies = np.hstack(blocks), np.concatenate(block_energies) * self._condition
        nodes, penalty = self._nodes, self._penalty
        weights = 0.0 if penalty is None else penalty * self._sqrt_degree[nodes] ** 2
        noise_terms = (weights * (values[nodes] - targets) ** 2).sum(axis=0) * self._condition
        return Solution(values, max(errors), energies, energies + noise_terms)

    def _make_manufactured_solution(self) -> np.ndarray:
        """Return a vector with low and high frequencies, and entries of order 1."""
        generator, modes = make_generator(), self._engine.modes
        smooth = modes @ np.asarray(generator.standard_normal(modes.shape[1]), modes.dtype)
        solution = 1 + generator.uniform(-1, 1, len(modes)) + np.tanh(smooth / smooth.std())
        if self._penalty is None:
            solution[self._nodes] = 0
        return solution

    def _solve_block(
        self, targets: np.ndarray, tolerance: float, parallel: bool
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """Return the values, their error estimate and their energies, for under LANES outputs."""
        sqrt_degree, count, dtype = self._sqrt_degree, targets.shape[1], self._dtype
        center: np.ndarray = targets.mean(axis=0)
        scale = max(compute_max_abs(targets - center), TINY)
        # The iterate is base + update. Its last column is the error of the manufactured solution.
        base = allocate_lane_block((len(sqrt_degree), count + 1), np.float64)
        update, direction, *work = (allocate_lane_block(base.shape, dtype) for _ in range(4))
        base[:, count] = -self._make_manufactured_solution() * sqrt_degree[:, 0]
        boundary = (targets - center) / scale * sqrt_degree[self._nodes]
        if self._penalty is None:
            base[self._nodes, :count] = boundary
        residual = self._compute_residual(base, boundary, parallel)

        def get_iterate(columns: slice) -> np.ndarray:
            return (base[:, columns] + update[:, columns]) / sqrt_degree

        # A coarse solution may stay inaccurate at the few nodes that converge last.
        norm = compute_max_abs if tolerance < COARSE_TOLERANCE else _compute_mean_abs
        rho, error, min_rho, replacement_rho = np.inf, np.inf, 0.0, 0.0
        for step in range(self._max_steps):
            if rho < replacement_rho:
                base += update
                update[:] = 0
                residual = self._compute_residual(base, boundary, parallel)
                replacement_rho = REPLACEMENT_RATIO * rho
            preconditioned = self._precondition(residual)
            rho, previous_rho = compute_inner_product(residual, preconditioned), rho
            if step == 0:
                min_rho = rho * (1e-3 * float(np.finfo(dtype).eps)) ** 2
                replacement_rho = REPLACEMENT_RATIO * rho if dtype == np.float32 else 0.0
            stagnated = not rho > min_rho
            if step % CHECK_INTERVAL == 0 or self._factor or stagnated:
                error = SAFETY_FACTOR * scale * norm(get_iterate(slice(count, count + 1)))
                fraction = np.log(max(error, 1e-99)) / np.log(min(tolerance, 0.5))
                report_progress("solve", float(np.clip(fraction, 0, 1)))
                gain = _estimate_gain(get_iterate(slice(count))) if error <= tolerance else 1
                if stagnated or error * gain <= tolerance:
                    break
            accumulate_blocks((direction, rho / previous_rho, preconditioned, 1))
            image = self._multiply(direction, work, parallel)
            curvature = compute_inner_product(direction, image)
            if not curvature > 0:
                break
            alpha = rho / curvature
            accumulate_blocks((update, 1, direction, alpha), (residual, 1, image, -alpha))
        solution = np.add(update, base, out=update)
        image = self._apply_power(solution, work, parallel)
        energies = np.einsum("ij,ij->j", solution, image, dtype=np.float64)
        values = solution[:, :count] / sqrt_degree.astype(dtype)
        error = (error + scale * self._operator_error) * _estimate_gain(values)
        return values * scale + center.astype(dtype), error, np.abs(energies[:count]) * scale**2

    def _compute_residual(self, x: np.ndarray, boundary: np.ndarray, parallel: bool) -> np.ndarray:
        work = [allocate_lane_block(x.shape, x.dtype) for _ in range(2)]
        residual = -self._multiply(x, work, parallel)
        if self._penalty is not None:
            residual[self._nodes, : boundary.shape[1]] += self._penalty * boundary
        return to_lane_block(residual, self._dtype)

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        if self._factor is not None:
            return self._factor.solve(residual)
        return residual if self._jacobi is None else residual * self._jacobi


def _estimate_gain(values: np.ndarray) -> float:
    """Return the factor by which `values`, and so their errors, exceed the manufactured ones."""
    return max(1.0, compute_max_abs(values) / 2)


def _compute_mean_abs(values: np.ndarray) -> float:
    return float(np.abs(values).mean())
