"""Means of a one-dimensional, piecewise polynomial kernel over boxes and windows.

The Gauss–Legendre rule is split at every breakpoint of the integrand, so it is exact on each piece
of a box, and accurate to rounding error on each piece of a window.
"""

from collections.abc import Callable

import numpy as np

from solver.kernel_regression.functionals import Boxes, Measures, Windows

type Integrand = Callable[[np.ndarray], np.ndarray]

_WINDOW_EDGES = np.linspace(-9, 9, 13)  # in standard deviations
_KERNEL_BREAKPOINTS = np.array([-1.0, 0.0, 1.0])
_BOX_RULE = np.polynomial.legendre.leggauss(4)
_WINDOW_RULE = np.polynomial.legendre.leggauss(12)


def _partition_support(measure: Measures, scale: float) -> tuple[float, np.ndarray]:
    """Return an origin, and the edges of the pieces relative to it in units of `scale`."""
    if isinstance(measure, Boxes):
        return measure.lower.item(), np.array([0, (measure.upper - measure.lower).item() / scale])
    return measure.center.item(), _WINDOW_EDGES * measure.width.item() / scale


def _average_piecewise(
    measure: Measures, edges: np.ndarray, breakpoints: np.ndarray, f: Integrand, rule: tuple
) -> np.ndarray:
    """Return the mean of `f` under `measure`, once per row of `breakpoints`."""
    inside = np.clip(breakpoints, edges[0], edges[-1])
    ends = np.sort(np.hstack([np.tile(edges, (len(inside), 1)), inside]), axis=1)[:, :, None]
    half_widths = np.diff(ends, axis=1) / 2
    nodes, weights = ends[:, :-1] + half_widths * (1 + rule[0]), half_widths * rule[1]
    if isinstance(measure, Windows):
        weights = weights * np.exp(-np.square(nodes / edges[-1] * _WINDOW_EDGES[-1]) / 2)
    return (weights * f(nodes)).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))


def average_compact_kernel(
    profile: Integrand, scale: float, measure: Measures, others: Measures
) -> np.ndarray:
    """Return E profile(((x - y)/scale)²) for x from one `measure` and y from each of `others`."""
    origin, edges = _partition_support(measure, scale)
    rule = _BOX_RULE if isinstance(measure, Boxes) else _WINDOW_RULE

    def evaluate_section(offsets: np.ndarray) -> np.ndarray:
        y = np.clip(offsets, edges[0] - 2, edges[-1] + 2).reshape(-1, 1)
        return _average_piecewise(
            measure, edges, y + _KERNEL_BREAKPOINTS, lambda x: profile((x - y[:, None]) ** 2), rule
        ).reshape(offsets.shape)

    def average_section(other: Measures) -> float:
        other_origin, other_edges = _partition_support(other, scale)
        shift = (other_origin - origin) / scale
        breakpoints = (edges[:, None] + _KERNEL_BREAKPOINTS - shift).reshape(1, -1)
        return _average_piecewise(
            other, other_edges, breakpoints, lambda y: evaluate_section(y + shift), _WINDOW_RULE
        ).item()

    if isinstance(others, Windows) and not others.width.any():
        return evaluate_section((others.center[:, 0] - origin) / scale)
    return np.array([average_section(others[row : row + 1]) for row in range(len(others))])
