"""The certificate's theorem, by enumeration and by seeded simulation."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from solver import CertifyOptions
from solver.certification.certificate import CertificatePlan
from solver.certification.envelope import (
    ErrorEnvelope,
    compute_crossing_probability,
    compute_envelope,
)
from solver.certification.hypergeometric import compute_interval
from solver.certification.sampling import draw_sample

ROW_COUNT = 2000
RANKS = np.arange(ROW_COUNT)


def make_plan(is_wrong, options, confidence=None):
    """Every true class is 0, and the rows are in rank order."""
    rows = np.arange(len(is_wrong))
    confidence = 1 - rows / len(rows) if confidence is None else confidence
    return CertificatePlan(is_wrong.astype(np.int64), confidence, rows, options)


def certify_sample(plan, sample):
    return plan.certify(np.asarray(sample), np.zeros(len(sample), np.int64))


def is_broken(certificate, sample, is_wrong, precision):
    unchecked = np.setdiff1d(certificate.accepted, sample, assume_unique=True)
    return (~is_wrong[unchecked]).sum() < precision * len(unchecked) - 1e-9


def spread_errors(rates):
    return np.diff(np.floor(np.cumsum(rates)), prepend=0) > 0


def test_crossing_probability_equals_enumeration():
    envelope = ErrorEnvelope(np.array([0, 1, 3]), np.array([4, 6, 8]))
    unsampled_before = np.array(list(combinations(range(15), 5))) - np.arange(5)
    expected = (unsampled_before[:, envelope.sampled] > envelope.unsampled).any(axis=1).mean()
    assert compute_crossing_probability(envelope, 15, 5) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("row_count", "sample_size"), [(12_000, 500), (1_000_000, 2000)])
def test_envelope_spends_its_level(row_count, sample_size):
    envelope, rng = (
        compute_envelope(row_count, sample_size, row_count // 20, 0.05),
        np.random.default_rng(0),
    )
    ranks = np.sort([rng.choice(row_count, sample_size, replace=False) for _ in range(4000)])
    is_crossed = (ranks[:, envelope.sampled] - envelope.sampled > envelope.unsampled).any(axis=1)
    assert is_crossed.mean() == pytest.approx(0.05, abs=0.011)


@pytest.mark.parametrize("errors", [(0, 1, 2), (2, 5, 8, 11), (9, 10, 11, 12, 13), (0, 6, 7, 13)])
def test_guarantee_holds_over_all_samples(errors):
    is_wrong, options = np.isin(np.arange(14), errors), CertifyOptions(0.7, 0.7, 4)
    plan, samples = make_plan(is_wrong, options), list(combinations(range(14), 4))
    certificates = [certify_sample(plan, sample) for sample in samples]
    assert any(len(certificate.accepted) for certificate in certificates)
    broken = [is_broken(*pair, is_wrong, 0.7) for pair in zip(certificates, samples, strict=True)]
    assert np.mean(broken) <= 0.3


@pytest.mark.parametrize(
    "is_wrong",
    [
        pytest.param(spread_errors(np.full(ROW_COUNT, 0.101)), id="just over in every prefix"),
        pytest.param(spread_errors(np.full(ROW_COUNT, 0.095)), id="just under in every prefix"),
        pytest.param(RANKS >= 600, id="all wrong past a rank"),
        pytest.param(RANKS < 200, id="the most confident are wrong"),
        pytest.param(spread_errors(RANKS / ROW_COUNT / 3), id="calibrated"),
    ],
)
def test_guarantee_holds_in_worst_cases(is_wrong):
    plan, trial_count = make_plan(is_wrong, CertifyOptions(0.9, 0.9, 500)), 400
    samples = [draw_sample(RANKS, 500, seed) for seed in range(trial_count)]
    broken_count = sum(is_broken(certify_sample(plan, x), x, is_wrong, 0.9) for x in samples)
    assert broken_count <= stats.binom.ppf(0.99, trial_count, 0.1)


def test_errors_among_most_confident_rows_do_not_prevent_acceptance():
    certificate = certify_sample(make_plan(RANKS < 20, CertifyOptions()), RANKS[::4])
    np.testing.assert_array_equal(certificate.accepted, np.delete(RANKS, [0, 4, 8, 12, 16]))


def test_threshold_does_not_split_equal_confidences():
    confidence = np.where(RANKS < 900, 0.9, 0.6)
    certificate = certify_sample(make_plan(RANKS >= 1500, CertifyOptions(), confidence), RANKS[::4])
    np.testing.assert_array_equal(certificate.accepted, RANKS[:900])
    assert certificate.threshold == 0.9


def test_rows_without_prediction_are_wrong_and_never_accepted():
    predictions, confidence = np.where(RANKS < 1990, 0, -1), np.where(RANKS < 1990, 0.9, np.nan)
    plan, sample = CertificatePlan(predictions, confidence, RANKS, CertifyOptions()), RANKS[::4]
    certificate = plan.certify(sample, predictions[sample])  # an unseen class is also −1
    np.testing.assert_array_equal(certificate.accepted, RANKS[:1990])
    assert certificate.accuracy.estimate == 498 / 500


def test_sample_of_every_row_gives_exact_result():
    is_wrong = np.arange(30) % 3 == 0
    certificate = certify_sample(make_plan(is_wrong, CertifyOptions(sample_size=30)), range(30))
    np.testing.assert_array_equal(certificate.accepted, np.flatnonzero(~is_wrong))
    assert vars(certificate.accuracy) == dict.fromkeys(("estimate", "lower", "upper"), 2 / 3)


@pytest.mark.parametrize("hit_count", [0, 1, 17, 39, 40])
def test_accuracy_interval_inverts_hypergeometric_test(hit_count):
    distribution = stats.hypergeom(300, np.arange(301), 40)
    is_plausible = np.minimum(distribution.cdf(hit_count), distribution.sf(hit_count - 1)) > 0.025
    assert compute_interval(hit_count, 300, 40, 0.05) == tuple(
        np.flatnonzero(is_plausible)[[0, -1]]
    )


def test_sample_is_uniform_nested_and_redrawn_for_other_rows():
    counts = np.bincount(np.ravel([draw_sample(RANKS[:50], 10, seed) for seed in range(2000)]))
    assert stats.chisquare(counts).pvalue > 0.01
    sample = draw_sample(RANKS, 200, 0)
    assert np.isin(sample, draw_sample(RANKS, 300, 0)).all()
    assert np.isin(sample, draw_sample(RANKS[:-1], 200, 0)).mean() < 0.2
