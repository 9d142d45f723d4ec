"""Certificates: which predictions may be accepted unchecked, at a stated precision."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from solver.api.propagate import PropagationResult, propagate_labels
from solver.certification.certificate import Certificate, CertificatePlan, CertifyOptions
from solver.certification.sampling import draw_sample
from solver.common.cache import Cache
from solver.common.errors import InvalidInputError
from solver.graph.source import GraphSource
from solver.propagation.options import DEFAULT_OPTIONS, SolveOptions
from solver.propagation.targets import LabeledData

_DEFAULT_CERTIFY_OPTIONS = CertifyOptions()


@dataclass(frozen=True)
class CertificationResult:
    """Without verified classes, only `sample` is set, and nothing is solved."""

    sample: np.ndarray
    """The rows to verify, ascending."""
    propagation: PropagationResult | None = None
    certificate: Certificate | None = None


def certify_predictions(
    source: GraphSource,
    labels: LabeledData,
    options: SolveOptions = DEFAULT_OPTIONS,
    certify_options: CertifyOptions = _DEFAULT_CERTIFY_OPTIONS,
    *,
    verified: Mapping[int, int] | None = None,
    class_priors: np.ndarray | None = None,
    auto_epsilon: bool = False,
    cache: Cache | None = None,
) -> CertificationResult:
    """Draw a sample of the unlabeled rows and, given its true classes, certify the predictions.

    With probability `confidence_level` over the sample, at least `precision` of the accepted rows
    outside the sample are right. The accepted rows inside it are all right.

    Args:
        verified: The true class index of each row of the sample, −1 for a class without a label.
            It does not enter the fit. The other arguments are those of `propagate_labels`.

    Raises:
        InvalidInputError: The sample exceeds the unlabeled rows, or `verified` is not the sample.
    """
    if labels.class_count is None:
        raise ValueError("labels must be classes, not real values")
    unlabeled_rows = np.delete(np.arange(source.size), labels.indices)
    sample = draw_sample(unlabeled_rows, certify_options.sample_size, certify_options.seed)
    if verified is None:
        return CertificationResult(sample)
    classes = _get_sample_classes(verified, sample.tolist())
    result = propagate_labels(
        source,
        labels,
        options,
        class_priors=class_priors,
        auto_epsilon=auto_epsilon,
        with_scores=False,
        cache=cache,
    )
    assert result.confidence is not None
    plan = CertificatePlan(result.predictions, result.confidence, unlabeled_rows, certify_options)
    return CertificationResult(sample, result, plan.certify(sample, classes))


def _get_sample_classes(verified: Mapping[int, int], sample: list[int]) -> np.ndarray:
    if extra := verified.keys() - sample:
        rows, reason = extra, t"The row is not in the sample ({len(extra):,} such rows)."
        hint = (
            t"Keep the labels, {'sample_size':option} and {'seed':option} as they were when the "
            t"sample was drawn."
        )
    elif missing := sample - verified.keys():
        rows, reason = missing, t"The sampled row has no class ({len(missing):,} such rows)."
        hint = t"Verify all {len(sample):,} rows: skipping any would bias the certificate."
    else:
        return np.array([verified[row] for row in sample])
    raise InvalidInputError("sample_mismatch", reason, "verified", row=min(rows), hint=hint)
