"""Chebyshev approximations of x^p, and the recurrences that apply them to an operator M."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft, linalg

from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.spectrum.operators import Factors, Operator
from solver.spectrum.simd_blocks import LANES, allocate_lane_block, to_lane_block

MAX_DEGREE = 2**16
REFITTED_DEGREES = range(9, 500)  # for others, a least-squares fit costs more than it saves


@dataclass(frozen=True)
class Interval:
    """The domain of a Chebyshev series."""

    low: float
    high: float

    def to_unit(self, x: np.ndarray | float) -> np.ndarray:
        """Map the interval affinely onto [−1, 1]."""
        return (2 * np.asarray(x) - self.high - self.low) / (self.high - self.low)

    def compute_step_factors(self, first: bool) -> Factors:
        """Express T_{k+1} = 2 to_unit(M) T_k − T_{k−1}, or T_1 = to_unit(M) T_0, as a step."""
        gain = (1 if first else 2) / (self.high - self.low)
        return 2 * gain, -(self.high + self.low) * gain, 0 if first else -1

    def make_nodes(self, count: int) -> np.ndarray:
        """Return Chebyshev nodes. The squared cosine avoids cancellation near `low`."""
        half_angles = np.pi * (np.arange(count) + 0.5) / (2 * count)
        return self.low + (self.high - self.low) * np.cos(half_angles) ** 2


@dataclass(frozen=True)
class ChebyshevSeries:
    """Σ coefficients[k] · T_k(interval.to_unit(x)), within rtol · f + atol of its function f."""

    interval: Interval
    coefficients: np.ndarray
    atol: float
    rtol: float = 0.0

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return chebyshev.chebval(self.interval.to_unit(x), self.coefficients)


def _evaluate_power(interval: Interval, exponent: float, x: np.ndarray) -> np.ndarray:
    return (x / (interval.low if exponent < 0 else interval.high)) ** exponent


@lru_cache(maxsize=256)
def _expand_power(interval: Interval, exponent: float) -> np.ndarray:
    """Return Chebyshev coefficients by DCT, doubling the nodes until they decay to rounding."""
    count, rounding = 64, 4e-16 * max(1, abs(exponent) / 4)
    while True:
        values = _evaluate_power(interval, exponent, interval.make_nodes(count))
        coefficients = fft.dct(values) / count
        coefficients[0] /= 2
        if np.abs(coefficients[count // 2 :]).max() < rounding or count >= 4 * MAX_DEGREE:
            significant = np.flatnonzero(np.abs(coefficients) > rounding / 4)
            return coefficients[: min(significant.max(initial=0) + 1, 3 * count // 4)]
        count *= 2


def approximate_power(interval: Interval, exponent: float, tolerance: float) -> ChebyshevSeries:
    """Return the truncated Chebyshev series of x^exponent, scaled to a maximum of 1 on `interval`.

    `tolerance` is absolute. The result's `atol` exceeds it if MAX_DEGREE or rounding prevents it.
    """
    coefficients = _expand_power(interval, exponent)
    tail_sums = np.append(np.cumsum(np.abs(coefficients[::-1]))[::-1][1:], 0) + 1e-15
    degree = min(int(np.argmax(tail_sums <= max(tolerance, 1e-15))), MAX_DEGREE)
    return ChebyshevSeries(interval, coefficients[: degree + 1], float(tail_sums[degree]))


@lru_cache(maxsize=256)
def approximate_power_relative(
    interval: Interval, exponent: float, rtol: float, atol: float
) -> ChebyshevSeries:
    """Like `approximate_power`, to within rtol · value + atol.

    A weighted least-squares fit reaches that with about half the degree of the truncated series.
    """
    min_value = (interval.low / interval.high) ** abs(exponent)
    truncated = approximate_power(interval, exponent, rtol * min_value + atol)
    if truncated.degree not in REFITTED_DEGREES:
        return truncated
    x = interval.make_nodes(2 * truncated.degree)
    values = _evaluate_power(interval, exponent, x)
    weights = 1 / (rtol * values + atol)
    basis, target = chebyshev.chebvander(interval.to_unit(x), truncated.degree), values * weights
    q, r = linalg.qr(basis * weights[:, None], mode="economic")
    projection = q.T @ target
    is_accurate = np.abs(np.cumsum(q * projection, axis=1) - target[:, None]).max(axis=0) <= 1
    if not is_accurate.any():
        return truncated
    count = int(np.argmax(is_accurate)) + 1
    coefficients = linalg.solve_triangular(r[:count, :count], projection[:count])
    return ChebyshevSeries(interval, coefficients, atol, rtol)


def iterate_polynomials(
    operator: Operator, domain: Interval, block: np.ndarray, degree: int, stage: str, parallel: bool
) -> Iterator[np.ndarray]:
    """Yield T_k(M) block for k = 0 to `degree`, by the three-term recurrence on `domain`.

    Overwrites the lane block `block`. Each result is valid until the next is requested. `stage`
    names the progress reports, and `parallel` is passed to `Operator.step`.
    """
    current, previous = block, allocate_lane_block(block.shape, block.dtype)
    yield current
    for k in range(degree):
        if k % 16 == 0:
            report_progress(stage, k / degree)
        operator.step(current, previous, domain.compute_step_factors(first=k == 0), parallel)
        current, previous = previous, current
        yield current


def apply_to_lanes(
    operator: Operator,
    series: ChebyshevSeries,
    rows: np.ndarray | slice,
    values: np.ndarray,
    parallel: bool,
) -> np.ndarray:
    """Like `apply_series`, for `values` of one lane block. `parallel` is as in `Operator.step`."""
    shape, dtype = (operator.size, values.shape[1]), operator.dtype
    current, previous = allocate_lane_block(shape, dtype), allocate_lane_block(shape, dtype)
    coefficients = series.coefficients.astype(dtype)
    current[rows] = coefficients[-1] * values
    for k in reversed(range(series.degree)):
        if k % 16 == 0:
            report_progress("solve", 1 - k / series.degree)
        scale, shift, _ = series.interval.compute_step_factors(first=k == 0)
        operator.step(current, previous, (scale, shift, -1), parallel)
        previous[rows] += coefficients[k] * values
        current, previous = previous, current
    return current


def apply_series(
    operator: Operator, series: ChebyshevSeries, rows: np.ndarray | slice, values: np.ndarray
) -> np.ndarray:
    """Return series(M) B, of shape (operator.size, k), by Clenshaw's recurrence.

    Args:
        operator: The matrix M.
        series: The polynomial.
        rows: The m nonzero rows of B.
        values: Their (m, k) entries.
    """
    groups = make_slices(values.shape[1], LANES)
    result = np.empty((operator.size, values.shape[1]), operator.dtype)

    def apply_to_group(columns: slice) -> None:
        block = to_lane_block(values[:, columns], operator.dtype)
        product = apply_to_lanes(operator, series, rows, block, parallel=len(groups) == 1)
        result[:, columns] = product[:, : columns.stop - columns.start]

    map_parallel(apply_to_group, groups)
    return result


def compute_series_columns(
    operator: Operator, series: ChebyshevSeries, columns: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Return the given `columns` of D series(M) D, where D is the diagonal matrix of `scales`."""
    groups = make_slices(len(columns), LANES)
    result = np.empty((operator.size, len(columns)), operator.dtype)

    def compute_group(group: slice) -> None:
        rows = columns[group]
        block = to_lane_block(np.diag(scales[rows]), operator.dtype)
        product = apply_to_lanes(operator, series, rows, block, parallel=len(groups) == 1)
        np.multiply(product[:, : len(rows)], scales[:, None], out=result[:, group])

    map_parallel(compute_group, groups)
    return result


def compute_series_entries(
    operator: Operator, series: list[ChebyshevSeries], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return p(M)[rows][:, columns] for each p in `series`, from one three-term recurrence.

    All series must have the same interval. The shape is (len(series), len(rows), len(columns)).
    """
    degree, interval = max(p.degree for p in series), series[0].interval
    coefficients = np.array([np.pad(p.coefficients, (0, degree - p.degree)) for p in series])
    groups = make_slices(len(columns), LANES)
    result = np.zeros((len(series), len(rows), len(columns)))

    def compute_group(group: slice) -> None:
        count = group.stop - group.start
        block = allocate_lane_block((operator.size, count), operator.dtype)
        block[columns[group], np.arange(count)] = 1
        terms = iterate_polynomials(operator, interval, block, degree, "labels", len(groups) == 1)
        for first in range(0, degree + 1, 64):
            weights = coefficients[:, first : first + 64]
            moments = [next(terms).take(rows, axis=0) for _ in range(weights.shape[1])]
            result[:, :, group] += np.tensordot(weights, moments, axes=1)[:, :, :count]

    map_parallel(compute_group, groups)
    return result
