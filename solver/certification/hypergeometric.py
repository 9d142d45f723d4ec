"""Exact probabilities for a sample that is drawn without replacement."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln


def compute_log_binomial(total: ArrayLike, chosen: ArrayLike) -> np.ndarray:
    """Return log C(total, chosen), which is −inf unless 0 ≤ chosen ≤ total."""
    total, chosen = np.asarray(total), np.asarray(chosen)
    return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)


def compute_cdf(
    hit_counts: np.ndarray, marked_counts: np.ndarray, row_count: int, sample_size: int
) -> np.ndarray:
    """Return P(the sample has at most `hit_counts` of `marked_counts` marked rows), elementwise."""
    hits, marked = np.arange(hit_counts.max() + 1), marked_counts[:, None]
    log_pmf = (
        compute_log_binomial(marked, hits)
        + compute_log_binomial(row_count - marked, sample_size - hits)
        - compute_log_binomial(row_count, sample_size)
    )
    return np.exp(log_pmf).sum(axis=1, where=hits <= hit_counts[:, None])


def compute_upper_bounds(
    hit_counts: np.ndarray, level: float, row_count: int, sample_size: int
) -> np.ndarray:
    """Return the largest marked counts whose `compute_cdf` at `hit_counts` exceeds `level`."""
    lower, upper = hit_counts, hit_counts + row_count - sample_size
    while (lower < upper).any():
        middle = (lower + upper + 1) // 2
        is_plausible = compute_cdf(hit_counts, middle, row_count, sample_size) > level
        lower = np.where(is_plausible, middle, lower)
        upper = np.where(is_plausible, upper, np.maximum(middle - 1, lower))
    return lower


def compute_interval(
    hit_count: int, row_count: int, sample_size: int, level: float
) -> tuple[int, int]:
    """Return bounds on the marked count, each of which fails with probability ≤ `level` / 2."""
    counts = np.array([hit_count, sample_size - hit_count])
    max_marked, max_unmarked = compute_upper_bounds(counts, level / 2, row_count, sample_size)
    return row_count - int(max_unmarked), int(max_marked)
