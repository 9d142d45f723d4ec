"""Selects the predictions that may be accepted, given the verified classes of a random sample."""

import math
from dataclasses import dataclass

import numpy as np

from solver.certification.envelope import compute_envelope
from solver.certification.hypergeometric import compute_interval
from solver.common.errors import SolverWarning


@dataclass(frozen=True)
class CertifyOptions:
    """With probability `confidence_level`, at least `precision` of the accepted rows are right."""

    precision: float = 0.95
    confidence_level: float = 0.95
    sample_size: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.precision < 1 and 0 < self.confidence_level < 1 and self.sample_size > 0):
            raise ValueError("precision and confidence_level must be in (0, 1), sample_size > 0")


@dataclass(frozen=True)
class AccuracyInterval:
    """The fraction of the unlabeled rows that are right. A row without a prediction is wrong."""

    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Certificate:
    accepted: np.ndarray
    """The unlabeled rows at or above `threshold`, ascending, but for those verified as wrong."""
    threshold: float | None
    """The lowest accepted confidence, or None if nothing is accepted."""
    accuracy: AccuracyInterval
    warnings: tuple[SolverWarning, ...]


class CertificatePlan:
    """The ranking and the error envelope, neither of which may depend on the sample.

    Args:
        predictions: (n,) class indices, −1 for a row without a prediction.
        confidence: (n,) scores that rank the rows. They need not be calibrated.
        unlabeled_rows: The ascending rows from which the sample is drawn.
    """

    def __init__(
        self,
        predictions: np.ndarray,
        confidence: np.ndarray,
        unlabeled_rows: np.ndarray,
        options: CertifyOptions,
    ) -> None:
        self._predictions, self._confidence, self._options = predictions, confidence, options
        self._row_count = len(unlabeled_rows)
        predicted = unlabeled_rows[predictions[unlabeled_rows] >= 0]
        self._ranking = predicted[np.argsort(-confidence[predicted], kind="stable")]
        # A prefix may end only where the confidence drops, so that a threshold describes it.
        self._is_boundary = np.diff(confidence[self._ranking], append=-np.inf) < 0
        max_unsampled = min(len(predicted), self._row_count - options.sample_size)
        max_errors = int((1 - options.precision) * max_unsampled)
        self._envelope = compute_envelope(
            self._row_count, options.sample_size, max_errors, 1 - options.confidence_level
        )

    def certify(self, sample: np.ndarray, classes: np.ndarray) -> Certificate:
        """Accept the longest prefix of the ranking whose unsampled rows meet the precision.

        `classes` are the true class indices of `sample`, −1 for a class that has no label.
        """
        is_right = (self._predictions[sample] == classes) & (classes >= 0)
        is_sampled = np.isin(self._ranking, sample)
        is_error = np.isin(self._ranking, sample[~is_right])
        bounds = self._envelope.get_bounds(np.cumsum(is_error))
        allowed = (1 - self._options.precision) * np.cumsum(~is_sampled)
        length = np.flatnonzero(self._is_boundary & (bounds <= allowed)).max(initial=-1) + 1
        accepted = np.sort(self._ranking[:length][~is_error[:length]])
        threshold = float(self._confidence[accepted].min()) if len(accepted) else None
        warnings = [] if len(accepted) else [self._explain_empty_result(is_error[is_sampled])]
        if len(unseen := sample[classes < 0]):
            message = (
                t"{len(unseen):,} of the verified rows have a class that no label has, first "
                t"{int(unseen[0]):row}. They count as wrong. Check the spelling, or label some "
                t"rows of that class and draw a new sample."
            )
            warnings.append(SolverWarning("unseen_class", message))
        return Certificate(accepted, threshold, self._estimate_accuracy(is_right), tuple(warnings))

    def _estimate_accuracy(self, is_right: np.ndarray) -> AccuracyInterval:
        level, row_count = 1 - self._options.confidence_level, self._row_count
        lower, upper = compute_interval(int(is_right.sum()), row_count, len(is_right), level)
        return AccuracyInterval(float(is_right.mean()), lower / row_count, upper / row_count)

    def _explain_empty_result(self, ranked_errors: np.ndarray) -> SolverWarning:
        """Say whether the sample is too small, or has too many errors in its confident half."""
        precision = self._options.precision
        confident = ranked_errors[: math.ceil(len(ranked_errors) / 2)]
        observed = t"{(~confident).sum():,} of the {len(confident):,} most confident sampled rows"
        larger_sample = t"raise {'sample_size':option}"
        remedy = t"add labels with {'suggest':operation}"
        if not len(self._envelope.sampled):
            cause, remedy = t"No sample of this size could prove it", larger_sample
        elif confident.sum() < (1 - precision) * len(confident):
            cause, remedy = t"{observed} are right, which is too little evidence", larger_sample
        else:
            cause = t"Only {observed} are right"
        message = (
            t"No row is accepted at {('precision', precision):option}. {cause}: {remedy}, or "
            t"lower {'precision':option}."
        )
        return SolverWarning("nothing_accepted", message)
