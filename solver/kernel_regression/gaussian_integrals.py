"""Means of the Gaussian exp(-(x - y)²/q²) over boxes and windows, to full precision.

A bound is a difference of such means that nearly cancel, so Monte Carlo sampling is too coarse. The
closed forms also cancel for a box much narrower than q, where Gauss–Legendre quadrature is exact.
"""

import numpy as np
from scipy.special import erf, erfc

from solver.kernel_regression.functionals import Boxes, Measures, Windows

SQRT_PI = np.sqrt(np.pi)
MAX_QUADRATURE_LENGTH = 0.25  # of a box over q, below which six nodes reach rounding error
MAX_ARGUMENT = 26.0  # exp(-x²) is subnormal, and so slow, beyond it

_nodes, _weights = np.polynomial.legendre.leggauss(6)
_RULE = list(zip((_nodes + 1) / 2, _weights / 2, strict=True))


def _evaluate_gaussian(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(np.minimum(np.abs(x), MAX_ARGUMENT)))


def _average_interval(start: np.ndarray, end: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Return the mean of exp(-x²) over [start, end]. `length` is the unrounded end - start."""
    start, end, length = np.broadcast_arrays(start, end, length)
    mean, narrow = np.empty(start.shape), length < MAX_QUADRATURE_LENGTH
    wide = ~narrow
    mean[wide] = (erf(end[wide]) - erf(start[wide])) * (SQRT_PI / 2) / length[wide]
    start, length = start[narrow], length[narrow]
    mean[narrow] = sum(weight * _evaluate_gaussian(start + node * length) for node, weight in _RULE)
    return mean


def _evaluate_tail(x: np.ndarray) -> np.ndarray:
    """Return the second antiderivative of 2 exp(-x²), minus its asymptote √π |x|."""
    x = np.minimum(np.abs(x), MAX_ARGUMENT)
    return _evaluate_gaussian(x) - SQRT_PI * x * erfc(x)


def _average_box_pair(a: Boxes, b: Boxes, axis: int, q: np.ndarray) -> np.ndarray:
    ends = np.broadcast_arrays(*(x[:, axis] for x in (a.lower, a.upper, b.lower, b.upper)))
    a_is_shorter = ends[1] - ends[0] <= ends[3] - ends[2]
    low, high, long_low, long_high = np.where(a_is_shorter, ends, ends[2:] + ends[:2])
    short, long = (high - low) / q, (long_high - long_low) / q
    start, end = (long_low - low) / q, (long_high - low) / q
    overlap = np.maximum(np.minimum(high, long_high) - np.maximum(low, long_low), 0) / q
    narrow, means = short < MAX_QUADRATURE_LENGTH, np.empty(short.shape)

    first, last, step, length = start[narrow], end[narrow], short[narrow], long[narrow]
    means[narrow] = sum(
        weight * _average_interval(first - node * step, last - node * step, length)
        for node, weight in _RULE
    )
    offsets = np.array([end, (long_low - high) / q, start, (long_high - high) / q])[:, ~narrow]
    integral = SQRT_PI * overlap[~narrow] + np.array([1, 1, -1, -1]) @ _evaluate_tail(offsets) / 2
    means[~narrow] = integral / short[~narrow] / long[~narrow]
    return means


def _average_density(a: Measures, b: Measures, axis: int, q: np.ndarray) -> np.ndarray:
    """Return the mean of exp(-(x - y)²/q²)/(√π q) along one axis, for x from `a` and y from `b`."""
    if isinstance(a, Windows):
        a, b = b, a
    if isinstance(b, Boxes):
        assert isinstance(a, Boxes)
        return _average_box_pair(a, b, axis, q) / (SQRT_PI * q)
    center, width = b.center[:, axis], b.width[:, axis]
    if width.any():
        q = np.hypot(q, np.sqrt(2) * width)
    if isinstance(a, Windows):
        if a.width[:, axis].any():
            q = np.hypot(q, np.sqrt(2) * a.width[:, axis])
        return _evaluate_gaussian((a.center[:, axis] - center) / q) / (SQRT_PI * q)
    low, high = a.lower[:, axis], a.upper[:, axis]
    mean = _average_interval((low - center) / q, (high - center) / q, (high - low) / q)
    return mean / (SQRT_PI * q)


def average_gaussians(measure: Measures, others: Measures, q: np.ndarray) -> np.ndarray:
    """Return E exp(-|(x - y)/q|²) for x from one `measure` and y from each of `others`.

    `q` has shape (Gaussians, d), and the result has shape (Gaussians, len(others)).
    """
    means = np.ones((len(q), len(others)))
    for axis in range(q.shape[1]):
        widths = q[:, axis, None]
        means *= _average_density(measure, others, axis, widths) * (SQRT_PI * widths)
    return means


def integrate_density_products(measure: Measures, others: Measures) -> np.ndarray:
    """Return the L² inner product of the density of one `measure` with that of each of `others`."""
    if isinstance(measure, Boxes) and isinstance(others, Boxes):
        overlap = np.minimum(measure.upper, others.upper) - np.maximum(measure.lower, others.lower)
        fractions = np.maximum(overlap, 0) / (measure.upper - measure.lower)
        return (fractions / (others.upper - others.lower)).prod(axis=1)
    axes = range((measure.lower if isinstance(measure, Boxes) else measure.center).shape[1])
    return np.prod([_average_density(measure, others, axis, np.zeros(1)) for axis in axes], 0)
