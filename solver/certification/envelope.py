"""Bounds the errors outside a random sample, in every prefix of a ranking at once.

List the wrong rows in rank order. Whatever their number and ranks, which of them are sampled is
distributed as the first draws from an urn of `sample_size` sampled and `row_count − sample_size`
unsampled rows. The envelope bounds the unsampled draws before sampled draw j + 1, for all j.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from solver.certification.hypergeometric import compute_log_binomial, compute_upper_bounds
from solver.common.progress import report_progress

_MAX_STEPS = 64
_BISECTION_ITERATIONS = 10


@dataclass(frozen=True)
class ErrorEnvelope:
    """A prefix with at most `sampled[i]` sampled errors has at most `unsampled[i]` others."""

    sampled: np.ndarray
    unsampled: np.ndarray

    def get_bounds(self, sampled_errors: np.ndarray) -> np.ndarray:
        """Return the bound for each count of sampled errors, or inf beyond the last step."""
        return np.append(self.unsampled, np.inf)[np.searchsorted(self.sampled, sampled_errors)]


@lru_cache(maxsize=64)
def compute_envelope(
    row_count: int, sample_size: int, max_errors: int, level: float
) -> ErrorEnvelope:
    """Return an envelope that is exceeded anywhere with probability at most `level`.

    Every step has the same pointwise level, the largest that bisection finds valid. No step exceeds
    `max_errors` unsampled errors, so none of `level` is spent on bounds too large to use.
    """
    if sample_size == row_count:
        return ErrorEnvelope(np.array([sample_size]), np.array([0]))
    # Beyond this count, even the expected number of unsampled errors exceeds `max_errors`.
    last = min(sample_size - 1, (max_errors + 1) * (sample_size + 1) // (row_count - sample_size))
    steps = np.unique(np.rint(last * np.linspace(0, 1, _MAX_STEPS) ** 1.5).astype(np.int64))

    def make_envelope(pointwise_level: float) -> ErrorEnvelope:
        bounds = compute_upper_bounds(steps, pointwise_level, row_count, sample_size) - steps
        return ErrorEnvelope(steps[bounds <= max_errors], bounds[bounds <= max_errors])

    lower, upper = level / len(steps), level  # the union bound proves that `lower` is valid
    for iteration in range(_BISECTION_ITERATIONS):
        report_progress("certifying", iteration / _BISECTION_ITERATIONS)
        middle = np.sqrt(lower * upper)
        if compute_crossing_probability(make_envelope(middle), row_count, sample_size) <= level:
            lower = middle
        else:
            upper = middle
    return make_envelope(lower)


def compute_crossing_probability(
    envelope: ErrorEnvelope, row_count: int, sample_size: int
) -> float:
    """Return the exact probability that the urn's draws exceed `envelope` at any step.

    Step (j, b) is exceeded if the first j + b + 1 draws include at most j sampled rows. The draws
    are independent Bernoulli trials conditioned on their total, so the distribution of the count
    advances from step to step by a convolution.
    """
    rate = sample_size / row_count

    def compute_pmf(trial_count: int, hits: np.ndarray) -> np.ndarray:
        log_weight = hits * np.log(rate) + (trial_count - hits) * np.log1p(-rate)
        return np.exp(compute_log_binomial(trial_count, hits) + log_weight)

    counts = np.arange(envelope.sampled.max(initial=0) + 1)
    mass, draw_count, crossed = (counts == 0).astype(np.float64), 0, 0.0
    for sampled, unsampled in zip(envelope.sampled, envelope.unsampled, strict=True):
        increment = sampled + unsampled + 1 - draw_count
        mass = np.convolve(mass, compute_pmf(increment, counts[: increment + 1]))[: len(counts)]
        draw_count += increment
        remaining = compute_pmf(row_count - draw_count, sample_size - counts[: sampled + 1])
        crossed += mass[: sampled + 1] @ remaining
        mass[: sampled + 1] = 0
    return float(crossed / compute_pmf(row_count, np.array(sample_size)))
