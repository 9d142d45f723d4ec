"""The interface of the dense, the Nyström and the local linear smoother.

Each sample is multiplied by its row weight, which is proportional to 1/σ, so that all have equal
noise. `values`, residuals and the weights w of an estimate refer to these weighted samples.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from solver.common.arrays import TINY
from solver.common.parallel import CORE_COUNT, make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.coordinates import compute_quadrature
from solver.kernel_regression.functionals import RowArrays
from solver.kernel_regression.hilbert_space import Estimands, HilbertSpace, Representers
from solver.kernel_regression.marginal_likelihood import SpectralLikelihood
from solver.kernel_regression.noise_field import NoiseField

POWER_FUNCTION_RTOL = 1e-14  # rounding allowance, relative to the magnitudes of the terms of P²
BATCH_ENTRIES = 1_000_000  # of the weight matrix of one batch of estimands
MIN_BALANCED_WORK = 2e7  # operations, above which the batches are divided evenly among the cores


@dataclass(frozen=True)
class OutputGroup:
    """Outputs that share λ, and so their gains, and the space in which their bias is measured."""

    columns: list[int]
    gains: np.ndarray
    regularization: float
    error_space: HilbertSpace


@dataclass(frozen=True)
class EstimateTerms(RowArrays):
    """The terms of estimates w·y of functionals L, each of shape (functionals, outputs)."""

    estimates: np.ndarray  # of the centered values
    power_function: np.ndarray  # |L - Σ w_i φ_i|: the worst bias at norm 1
    weight_norms: np.ndarray  # |w|₂: the standard deviation under unit noise
    residual_ratios: np.ndarray  # the w²-weighted leave-one-out residual, relative to its mean
    noise_ratios: np.ndarray  # the local noise level, relative to its root mean square
    masses: np.ndarray  # L 1, in a single column

    @classmethod
    def allocate(cls, count: int, output_count: int) -> Self:
        return cls(*np.ones((5, count, output_count)), *np.empty((1, count, 1)))

    def sum_rows(self, weights: np.ndarray) -> EstimateTerms:
        """Return the terms of a weighted sum of the rows, bounded by the triangle inequality."""
        signed, absolute = weights[None], np.abs(weights)[None]
        fractions = absolute / max(absolute.sum(), TINY)
        return EstimateTerms(
            signed @ self.estimates,
            absolute @ self.power_function,
            absolute @ self.weight_norms,
            fractions @ self.residual_ratios,
            fractions @ self.noise_ratios,
            signed @ self.masses,
        )


def compute_power_function(
    weights: np.ndarray, representers: Representers, quadratic: np.ndarray, norms: np.ndarray
) -> np.ndarray:
    """Return P for each row w of `weights`, given `quadratic` = wᵀGw and `norms` = |φ_i|."""
    squared = representers.squared_norms - 2 * np.vecdot(weights, representers.sections)
    magnitudes = representers.magnitudes + np.abs(weights) @ norms
    return np.sqrt(np.maximum(squared + quadratic, 0) + POWER_FUNCTION_RTOL * np.square(magnitudes))


type BatchEvaluator = Callable[[Estimands, EstimateTerms], None]


class Smoother(ABC):
    """The spectrum of the Gram matrix of `space`, and the values in its eigenbasis."""

    space: HilbertSpace
    likelihood: SpectralLikelihood
    points: np.ndarray
    values: np.ndarray
    rank: int | None = None
    patch_size: int | None = None

    @abstractmethod
    def compute_terms(self, estimands: Estimands, groups: list[OutputGroup]) -> EstimateTerms:
        """Return the estimates and the terms of their bounds, in batches of bounded memory."""

    @abstractmethod
    def compute_residuals(self, group: OutputGroup, rows: np.ndarray) -> np.ndarray:
        """Return the values minus the fit at `rows`, with one column per output of `group`."""

    @abstractmethod
    def compute_reading_quantile(self, column: int, confidence: float) -> float:
        """Return the multiple of the local noise level that contains a new reading."""

    def get_checked_rows(self) -> np.ndarray:
        """Return representative rows whose residuals are cheap to compute."""
        return np.arange(len(self.points))

    def replace_values(self, values: np.ndarray) -> Self:
        """Return a smoother whose estimates apply the same weights to other centered values."""
        other = copy(self)
        other.values = values
        return other

    def compute_effective_dimension(self, group: OutputGroup) -> float:
        return float(self.likelihood.eigenvalues @ group.gains)

    def compute_coefficients(self, groups: list[OutputGroup]) -> np.ndarray:
        """Return the (n, outputs) coefficients c of f = offset + Σ c_i φ_i."""
        raise NotImplementedError

    def compute_loo_rmse(self, group: OutputGroup) -> np.ndarray:
        """Return the root mean square leave-one-out error of each column; NaN where undefined."""
        return np.full(len(group.columns), np.nan)

    def compute_min_norm(self, noise: np.ndarray) -> np.ndarray:
        """Return a lower bound on the norm of any f that fits each output to within `noise`."""
        return np.zeros(len(noise))


class GlobalSmoother(Smoother):
    """One spectrum serves every estimand. `noise_fields` has one per output, or is empty."""

    noise_fields: tuple[NoiseField, ...] = ()

    @abstractmethod
    def _make_evaluator(self, groups: list[OutputGroup], count: int) -> BatchEvaluator:
        """Return a function that fills in the terms of one batch out of `count` estimands."""

    def compute_reading_quantile(self, column: int, confidence: float) -> float:
        return self.noise_fields[column].compute_quantile(confidence)

    def _compute_noise_ratios(self, field: NoiseField, estimands: Estimands) -> np.ndarray:
        if isinstance(estimands, np.ndarray):
            return field.compute_ratios(estimands)
        rules = [(nodes, np.abs(w) + TINY) for nodes, w in map(compute_quadrature, estimands)]
        return np.sqrt([np.average(field.compute_ratios(x) ** 2, weights=w) for x, w in rules])

    def compute_terms(self, estimands: Estimands, groups: list[OutputGroup]) -> EstimateTerms:
        count, (size, output_count) = len(estimands), self.likelihood.coordinates.shape
        out = EstimateTerms.allocate(count, output_count)
        if not count:
            return out
        for column, field in enumerate(self.noise_fields):
            out.noise_ratios[:, column] = self._compute_noise_ratios(field, estimands)
        fill_terms = self._make_evaluator(groups, count)
        batch_count = -(-count * size // BATCH_ENTRIES)
        if count * size * size > MIN_BALANCED_WORK:
            batch_count += -batch_count % CORE_COUNT

        def run_batch(rows: slice) -> None:
            report_progress("bounds", rows.start / count)
            fill_terms(estimands[rows], out[rows])

        map_parallel(run_batch, make_slices(count, -(-count // batch_count)))
        return out
