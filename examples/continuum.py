"""The limit of the graph problem, for uniform points on the unit torus.

The minimizer is u = c + Σ_j a_j G(x − x_j), with G(x) = Σ_{k≠0} (4π²|k|²)^−s cos(2π k·x). At large
s the matrix of G among the labels is numerically singular, so u is computed in the Fourier basis.
"""

import numpy as np
from scipy import linalg

from solver import IllConditionedError, InvalidInputError

MAX_MODES = 300_000
MAX_BLOCK_ENTRIES = 2_000_000


def list_frequencies(dimension: int, max_frequency: int) -> np.ndarray:
    """Return one of each pair ±k in Z^dimension with 0 < |k| ≤ max_frequency, shortest first."""
    box = np.indices((2 * max_frequency + 1,) * dimension).reshape(dimension, -1).T - max_frequency
    half = box[len(box) // 2 + 1 :]
    squares = (half**2).sum(axis=1)
    return half[np.argsort(squares, kind="stable")[: np.sum(squares <= max_frequency**2)]]


def _evaluate_modes(points: np.ndarray, frequencies: np.ndarray, s: float) -> np.ndarray:
    """Return a row per point: each cosine and sine, times |k|^−s."""
    modes = (
        np.exp(2j * np.pi * (points @ frequencies.T)) * np.linalg.norm(frequencies, axis=1) ** -s
    )
    return modes.view(np.float64)


def _solve_band_limited(
    points: np.ndarray,
    labeled_points: np.ndarray,
    values: np.ndarray,
    s: float,
    frequencies: np.ndarray,
) -> np.ndarray:
    labeled_modes = _evaluate_modes(labeled_points, frequencies, s)
    # Pivoted QR is row-wise stable for rows of rapidly decreasing norm.
    q, r, order = linalg.qr(
        (labeled_modes[1:] - labeled_modes[0]).T, mode="economic", pivoting=True
    )
    if not np.diag(r).all():
        return np.full(len(points), np.nan)
    amplitudes = q @ linalg.solve_triangular(r, (values[1:] - values[0])[order], trans="T")
    block_size = max(MAX_BLOCK_ENTRIES // len(frequencies), 1)
    blocks = np.split(points, range(block_size, len(points), block_size))
    field = np.concatenate(
        [_evaluate_modes(block, frequencies, s) @ amplitudes for block in blocks]
    )
    return field + values[0] - labeled_modes[0] @ amplitudes


def solve_on_torus(
    points: np.ndarray,
    labeled_points: np.ndarray,
    values: np.ndarray,
    s: float,
    tolerance: float = 1e-6,
) -> np.ndarray:
    """Evaluate at `points` the minimum-energy interpolant of `values` at `labeled_points`.

    The highest frequency is doubled until the rest of the series is estimated to move no entry by
    more than `tolerance` times the range of the values.
    """
    dimension = labeled_points.shape[1]
    if s <= dimension / 2:
        message = f"In {dimension} dimensions there is a minimizer only for s > {dimension / 2:g}."
        raise InvalidInputError("ill_posed", message, "s")
    if len(np.unique(labeled_points % 1, axis=0)) < len(labeled_points):
        message = "Two labeled points coincide on the torus."
        raise InvalidInputError(
            "conflicting_duplicates", message, "labeled_points", hint="Remove one."
        )
    if not (value_range := np.ptp(values)):
        return np.full(len(points), float(values[0]))
    # The tail of the series shrinks by this factor at each doubling.
    decay = 2.0 ** (dimension - 2 * s)
    max_frequency, previous = 2, np.full(len(points), np.nan)
    while (2 * max_frequency + 1) ** dimension <= MAX_MODES:
        if len(frequencies := list_frequencies(dimension, max_frequency)) >= len(labeled_points):
            solution = _solve_band_limited(points, labeled_points, values, s, frequencies)
            if np.abs(solution - previous).max() <= tolerance * value_range * (1 - decay):
                return solution
            previous = solution
        max_frequency *= 2
    message = f"The Fourier series does not reach tolerance {tolerance:g} at s = {s:g}."
    raise IllConditionedError(
        "ill_conditioned", message, "tolerance", hint="Increase the tolerance."
    )
