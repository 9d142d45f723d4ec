"""Kriging with iterative refinement: u = c + Ψβ + (T + blend · K)[:, S] a, for labeled nodes S.

The factorized covariance of S is approximate. Each pass applies the accurate covariance to the
coefficients found so far and solves again for the residual, which also measures the error.
"""

from typing import Any

import numpy as np

from solver.common.arrays import TINY
from solver.common.parallel import multiply_parallel
from solver.methods.covariance import MIN_RELATIVE_ERROR, compute_max_abs
from solver.methods.feature_kernel import KernelExpansion
from solver.methods.generalized_least_squares import GeneralizedLeastSquares
from solver.methods.labeled_covariance import LabeledCovariance
from solver.methods.types import COARSE_TOLERANCE, CovarianceModel, Solution

MAX_PASSES = 12
MAX_COEFFICIENT = 1e30  # larger ones would overflow single precision
STAGNATION_RATIO = 0.7  # of successive residual norms
NEGLIGIBLE_SENSITIVITY = 1e-5  # a smaller bound is not worth a product with all the modes


class KrigingSolver:
    def __init__(self, covariance: LabeledCovariance, model: CovarianceModel) -> None:
        self._covariance, self._s = covariance, model.s
        self._fit = covariance.fit(model)
        self._blend, nugget = covariance.scale_weights(model)
        self._nugget = nugget * covariance.noise_factors

    def solve(self, targets: np.ndarray, tolerance: float) -> Solution:
        covariance = self._covariance
        engine, nodes, kernel = covariance.engine, covariance.nodes, covariance.kernel
        values: Any = None
        totals: list[Any] = [0.0, 0.0, 0.0]
        residual, residual_norm = targets, max(compute_max_abs(targets), TINY)
        # `gain` is the ratio of a correction to its values at the labels. Errors grow as much.
        gain, engine_error, is_coarse = 1.0, 0.0, tolerance >= COARSE_TOLERANCE
        for count in range(1, MAX_PASSES + 1):
            amplitudes, constant, coefficients = increments = self._fit.solve(residual)
            if not np.isfinite(amplitudes).all() or compute_max_abs(coefficients) > MAX_COEFFICIENT:
                raise np.linalg.LinAlgError("the kriging coefficients overflow")
            if count == 1:
                smooth = engine.modes[:: max(len(engine.modes) // 4096, 1)] @ amplitudes
                gain = max(gain, 1.5 * compute_max_abs(smooth + constant) / residual_norm)
            magnitude, atol = gain * residual_norm, tolerance / 2**count / gain
            arguments = self._s, amplitudes, nodes, coefficients, magnitude, atol
            step, error = covariance.evaluate(*arguments)
            step += constant.astype(step.dtype)
            kernel_step = self._apply_kernel(coefficients)
            # K has a unit diagonal, so the kernel term is bounded by its RKHS norm.
            bound = np.sqrt(self._blend * np.abs(coefficients * kernel_step).sum(axis=0).max())
            kernel_size = min(float(bound), 3 * compute_max_abs(kernel_step))
            gain = max(gain, (compute_max_abs(step) + kernel_size) / residual_norm)
            residual = residual - step[nodes] - kernel_step - self._nugget * coefficients
            values = step if values is None else np.add(values, step, out=values)
            totals = [total + more for total, more in zip(totals, increments, strict=True)]
            engine_error += error
            previous_norm, residual_norm = residual_norm, compute_max_abs(residual)
            threshold = max(1.5 * tolerance - gain * engine_error, gain * engine_error / 5)
            converged = 3 * gain * residual_norm < threshold
            stagnated = residual_norm > STAGNATION_RATIO * previous_norm
            may_stop = count > 1 or is_coarse or covariance.keeps_columns
            if residual_norm == 0 or (may_stop and (converged or stagnated)):
                break
        amplitudes, constant, coefficients = totals
        error = 3 * residual_norm + engine_error + MIN_RELATIVE_ERROR * compute_max_abs(targets)
        error = gain * error + (0 if is_coarse else self._estimate_sensitivity(targets))
        remainder = values[nodes] - covariance.modes @ amplitudes - constant
        energies = self._fit.precisions @ amplitudes**2
        energies += np.abs((coefficients * remainder).sum(axis=0))
        other_terms = self._apply_kernel(coefficients) + self._nugget * coefficients
        objectives = energies + (coefficients * other_terms).sum(axis=0)
        kernel_term = None
        if self._blend and kernel:
            kernel_term = KernelExpansion(kernel, nodes, self._blend * coefficients)
            values += covariance.evaluate_kernel(kernel_term)
            error += 8 * kernel.eps * self._blend * np.linalg.norm(coefficients, axis=0).max()
        return Solution(values, error, energies, objectives, kernel_term)

    def _apply_kernel(self, block: np.ndarray) -> np.ndarray:
        return self._blend * (self._covariance.kernel_block @ block) if self._blend else 0 * block

    def _estimate_sensitivity(self, targets: np.ndarray) -> float:
        """Return the change of the solution when the modes are perturbed by their own errors."""
        engine, fit = self._covariance.engine, self._fit
        modes = engine.perturb_modes(self._covariance.nodes)
        perturbed = GeneralizedLeastSquares(fit.factor, modes, fit.precisions)
        change = perturbed.solve(targets)[0] - fit.solve(targets)[0]
        bound = float((engine.spectrum.sup_norms[: len(change)] @ np.abs(change)).max())
        if bound < NEGLIGIBLE_SENSITIVITY:
            return bound
        change = change.astype(engine.modes.dtype)
        return 3 * compute_max_abs(multiply_parallel(engine.modes, change))
