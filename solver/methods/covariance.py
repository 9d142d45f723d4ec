"""Engines that represent G = L^−s as a few low modes plus a well-scaled remainder.

    G = Ψ diag(variances) Ψᵀ + T,  in units where the remainder T has eigenvalues of at most 1.

The variances may exceed T by hundreds of orders of magnitude, so the two terms are never added.
"""

from abc import ABC, abstractmethod
from functools import reduce

import numpy as np

from solver.common.arrays import TINY, make_generator
from solver.common.parallel import multiply_parallel
from solver.methods.label_columns import LabelColumns
from solver.spectrum.chebyshev import (
    ChebyshevSeries,
    Interval,
    apply_series,
    approximate_power_relative,
    compute_series_columns,
    compute_series_entries,
)
from solver.spectrum.eigenpairs import EPS, Spectrum
from solver.spectrum.laplacian import MAX_EIGENVALUE, Laplacian
from solver.spectrum.laurent import fit_laurent_series
from solver.spectrum.operators import LaplacianOperator, Operator

MODE_REMAINDER = 0.5  # the eigenvalue of T on the modes, which keeps T positive definite
MIN_RELATIVE_ERROR = 3e-13  # the floor of an error estimate, relative to the solution
MAX_CUTOFF = 0.9 * MAX_EIGENVALUE  # leaves the series an interval of positive length
DENSE_MODE_COUNT = 64
POINTWISE_GAIN = 5  # from a relative error of the eigenvalues to the error at one node
MAX_EXACT_PRIOR_RANK = 400  # a prior factor of higher rank is replaced by a random sketch
PRIOR_SAMPLE_COUNT = 32
COLUMN_RTOL, COLUMN_ATOL = 2.0**-16, 2.0**-27  # of the series behind stored columns

type SeriesTerms = list[tuple[Operator, ChebyshevSeries]]


def compute_max_abs(values: np.ndarray) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def get_series_interval(cutoff: float, power: int) -> Interval:
    """Return the range of the eigenvalues above `cutoff`, raised to `power` (1 or −1)."""
    if power == 1:
        return Interval(cutoff, MAX_EIGENVALUE)
    return Interval(1 / MAX_EIGENVALUE, 1 / cutoff)


class Engine(ABC):
    """Computes entries of G and products with it, for any s, on one component."""

    name: str
    """The label in diagnostics and cache keys."""
    dtype: np.dtype
    operator: Operator | None = None
    """The matrix that T is a polynomial in, or None if T is exact."""

    def __init__(self, laplacian: Laplacian, spectrum: Spectrum, count: int, cutoff: float) -> None:
        self.laplacian, self.spectrum = laplacian, spectrum
        self.modes = spectrum.vectors[:, :count]
        self.eigenvalues, self.max_errors = spectrum.values[:count], spectrum.max_errors[:count]
        self.cutoff = cutoff
        """The eigenvalue of L at which G is 1."""

    @property
    def key(self) -> tuple[str | int | float, ...]:
        """Differs between any two engines whose results could differ."""
        return *self.laplacian.key, self.name, self.dtype.name, self.cutoff, len(self.eigenvalues)

    def compute_precisions(self, s: float) -> np.ndarray:
        """Return the reciprocals of the modes' variances, which cannot overflow."""
        inverse = (self.eigenvalues / self.cutoff) ** s
        return inverse / (1 - MODE_REMAINDER * inverse)

    def perturb_modes(self, nodes: np.ndarray) -> np.ndarray:
        """Return the modes at `nodes`, plus random noise of the size of their estimated errors."""
        errors = 2 * self.spectrum.rms_errors[: len(self.eigenvalues)]
        if self.operator and self.operator.power == 1:
            # Near the cutoff the polynomial alone is accurate, so a mode's error cancels.
            errors = errors * np.maximum((1 - (self.eigenvalues / self.cutoff) ** 2) ** 6, 0.003)
        scale = errors / self.laplacian.sqrt_degree[nodes, None]
        return self.modes[nodes] + scale * make_generator().uniform(-1, 1, scale.shape)

    @abstractmethod
    def compute_remainders(
        self, exponents: tuple[float, ...], rows: np.ndarray, columns: np.ndarray, rtol: float
    ) -> np.ndarray:
        """Return T[rows][:, columns] for each exponent, with eigenvalues accurate to `rtol`."""

    @abstractmethod
    def evaluate(
        self,
        s: float,
        amplitudes: np.ndarray,
        nodes: np.ndarray,
        coefficients: np.ndarray,
        magnitude: float,
        atol: float,
    ) -> tuple[np.ndarray, float]:
        """Return Ψ amplitudes + T[:, nodes] coefficients, and an estimate of its largest error.

        `magnitude` is the expected size of the result, and `atol` the requested error.
        """

    @abstractmethod
    def sample_prior(self, s: float) -> np.ndarray:
        """Return F with F Fᵀ = G, exactly or in expectation."""


class DenseEngine(Engine):
    """Computes T exactly, from the full eigendecomposition."""

    name = "dense"
    dtype = np.dtype(np.float64)

    def __init__(self, laplacian: Laplacian, spectrum: Spectrum) -> None:
        count = min(DENSE_MODE_COUNT, len(spectrum.values))
        super().__init__(laplacian, spectrum, count, float(spectrum.values[count - 1]))

    def _compute_gains(self, s: float) -> np.ndarray:
        """Return the eigenvalues of T."""
        gains = np.minimum(self.cutoff / self.spectrum.values, 1) ** s
        gains[: len(self.eigenvalues)] = MODE_REMAINDER
        return gains

    def compute_remainders(
        self, exponents: tuple[float, ...], rows: np.ndarray, columns: np.ndarray, rtol: float
    ) -> np.ndarray:
        left, right = self.spectrum.vectors[rows], self.spectrum.vectors[columns]
        constant = MODE_REMAINDER / self.laplacian.size
        return np.array([left * self._compute_gains(s) @ right.T + constant for s in exponents])

    def evaluate(
        self,
        s: float,
        amplitudes: np.ndarray,
        nodes: np.ndarray,
        coefficients: np.ndarray,
        magnitude: float,
        atol: float,
    ) -> tuple[np.ndarray, float]:
        vectors, laplacian = self.spectrum.vectors, self.laplacian
        spectral = self._compute_gains(s)[:, None] * (vectors[nodes].T @ coefficients)
        spectral[: len(amplitudes)] += amplitudes
        constant = MODE_REMAINDER / laplacian.size * coefficients.sum(axis=0)
        values = multiply_parallel(vectors, spectral) + constant
        norm = np.linalg.norm(coefficients / laplacian.sqrt_degree[nodes, None], axis=0).max()
        sensitivity = s * MAX_EIGENVALUE / self.cutoff * compute_max_abs(values)
        return values, EPS * (norm / laplacian.min_sqrt_degree + sensitivity)

    def sample_prior(self, s: float) -> np.ndarray:
        factor = self.spectrum.vectors * (self.cutoff / self.spectrum.values) ** (s / 2)
        if factor.shape[1] <= MAX_EXACT_PRIOR_RANK:
            return factor
        return factor @ (make_generator().standard_normal((factor.shape[1], 256)) / 16)


class SeriesEngine(Engine):
    """Approximates T by a Chebyshev series in the Laplacian, or in it and its inverse."""

    operator: Operator

    def __init__(self, laplacian: Laplacian, spectrum: Spectrum, operator: Operator) -> None:
        cutoff = min(spectrum.next_eigenvalue, MAX_CUTOFF)
        super().__init__(laplacian, spectrum, int(np.sum(spectrum.values <= cutoff)), cutoff)
        self.operator, self.dtype = operator, operator.dtype
        self.name = "polynomial" if operator.power == 1 else "factorization"
        self._interval = get_series_interval(cutoff, operator.power)
        self._eps = float(np.finfo(self.dtype).eps)

    def _fit_terms(self, s: float, rtol: float, atol: float) -> SeriesTerms:
        """Return the series whose sum approximates T. The first records the sum's accuracy."""
        if self.operator.power == 1:
            return [(self.operator, approximate_power_relative(self._interval, -s, rtol, atol))]
        operators = (self.operator, LaplacianOperator(self.laplacian, self.dtype))
        return list(zip(operators, fit_laurent_series(self._interval, s, rtol, atol), strict=True))

    def _compute_excess(self, terms: SeriesTerms) -> np.ndarray:
        """Return the sum of `terms` minus T, on the constant and on each mode."""
        x = np.append(0, self.eigenvalues)
        sums = [series(x if operator.power == 1 else 0 * x) for operator, series in terms]
        return np.sum(sums, axis=0) - MODE_REMAINDER

    def _subtract_excess(
        self, entries: np.ndarray, terms: SeriesTerms, rows: np.ndarray, columns: np.ndarray
    ) -> None:
        """Convert the `entries` of the sum of `terms` to those of T, in place."""
        left, right = self.modes[rows].astype(np.float64), self.modes[columns].astype(np.float64)
        excess = self._compute_excess(terms)
        entries -= left * excess[1:] @ right.T + excess[0] / self.laplacian.size

    def compute_remainders(
        self, exponents: tuple[float, ...], rows: np.ndarray, columns: np.ndarray, rtol: float
    ) -> np.ndarray:
        all_terms = [self._fit_terms(s, rtol, self._eps) for s in exponents]
        sqrt_degree = self.laplacian.sqrt_degree
        entries = np.zeros((len(exponents), len(rows), len(columns)))
        for group in zip(*all_terms, strict=True):
            entries += compute_series_entries(group[0][0], [t[1] for t in group], rows, columns)
        entries /= np.outer(sqrt_degree[rows], sqrt_degree[columns])
        for block, terms in zip(entries, all_terms, strict=True):
            self._subtract_excess(block, terms, rows, columns)
        return entries

    def _apply_terms(
        self, terms: SeriesTerms, nodes: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        sqrt_degree = self.laplacian.sqrt_degree
        scaled = coefficients / sqrt_degree[nodes, None]
        values = reduce(np.add, (apply_series(*term, nodes, scaled) for term in terms))
        values *= (1 / sqrt_degree).astype(self.dtype)[:, None]
        return values

    def compute_columns(self, s: float, nodes: np.ndarray) -> np.ndarray:
        """Return the columns of the series at `nodes`, for the next two methods."""
        ((operator, series),) = self._fit_terms(s, COLUMN_RTOL, COLUMN_ATOL)
        scales = (1 / self.laplacian.sqrt_degree).astype(self.dtype)
        return compute_series_columns(operator, series, nodes, scales)

    def read_remainder(self, s: float, nodes: np.ndarray, columns: LabelColumns) -> np.ndarray:
        """Return T among `nodes`, from their stored `columns`."""
        entries = columns.get_labeled_rows()
        self._subtract_excess(entries, self._fit_terms(s, COLUMN_RTOL, COLUMN_ATOL), nodes, nodes)
        return entries

    def evaluate(
        self,
        s: float,
        amplitudes: np.ndarray,
        nodes: np.ndarray,
        coefficients: np.ndarray,
        magnitude: float,
        atol: float,
        columns: LabelColumns | None = None,
    ) -> tuple[np.ndarray, float]:
        """The stored `columns` of `nodes` replace the recurrence, if they are accurate enough."""
        sqrt_degree = self.laplacian.sqrt_degree
        scaled = coefficients / sqrt_degree[nodes, None] ** 2
        norm = max(np.linalg.norm(scaled, axis=0).max(), TINY)
        if columns and POINTWISE_GAIN * COLUMN_RTOL * magnitude + COLUMN_ATOL * norm < 3 * atol:
            terms = self._fit_terms(s, COLUMN_RTOL, COLUMN_ATOL)
            values = columns.multiply(coefficients)
        else:
            # The relative and the absolute error of the series get half of `atol` each.
            series_rtol = _round_tolerance(min(atol / (2 * POINTWISE_GAIN * magnitude), 0.05))
            series_atol = _round_tolerance(min(max(atol / (2 * norm), self._eps / 100), 0.01))
            terms = self._fit_terms(s, series_rtol, series_atol)
            values = self._apply_terms(terms, nodes, coefficients)
        series, rounding = terms[0][1], self._eps * (1 + s * MAX_EIGENVALUE / self.cutoff) / 2
        relative_error = POINTWISE_GAIN * series.rtol + rounding
        error = relative_error * compute_max_abs(values) + series.atol * norm
        excess = self._compute_excess(terms)
        spectral = amplitudes - excess[1:, None] * (self.modes[nodes].T @ coefficients)
        dtype = np.result_type(self.modes, self.dtype)  # float32 modes may need a float64 sum
        smooth = multiply_parallel(self.modes, spectral.astype(dtype))
        smooth += values
        smooth -= (excess[0] / len(sqrt_degree) * coefficients.sum(axis=0)).astype(dtype)
        return smooth, error + np.linalg.norm(self.max_errors[:, None] * spectral, axis=0).max()

    def sample_prior(self, s: float) -> np.ndarray:
        n, sqrt_degree = self.laplacian.size, self.laplacian.sqrt_degree[:, None]
        signs = make_generator().choice([-1.0, 1.0], (n, PRIOR_SAMPLE_COUNT)) * sqrt_degree
        amplitudes = (self.modes.T @ signs) / self.compute_precisions(s / 2)[:, None]
        samples, _ = self.evaluate(s / 2, amplitudes, np.arange(n), signs, 1.0, atol=0.02)
        return samples / np.sqrt(PRIOR_SAMPLE_COUNT)


def _round_tolerance(tolerance: float) -> float:
    """Round down to a power of two, so that later requests reuse the fitted series."""
    return float(2.0 ** np.floor(np.log2(max(tolerance, TINY))))
