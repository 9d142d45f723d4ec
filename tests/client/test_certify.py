"""`certify` through a server and in process."""

import numpy as np
import pytest

from fraclap import FraclapWarning, InvalidInputError

TRUTH = np.arange(400) % 2
POINTS = np.random.default_rng(0).normal(size=(400, 2)) + 3 * TRUTH[:, None]
LABELS = dict(enumerate(TRUTH[:20]))


def verify_sample(client, **options):
    return {row: TRUTH[row] for row in client.certify(POINTS, LABELS, **options).sample}


def test_certificate_describes_predictions_of_propagate(client):
    options = {"sample_size": 150, "precision": 0.9}
    verified = verify_sample(client, **options)
    result = client.certify(POINTS, LABELS, verified=verified, **options)
    propagation = client.propagate(POINTS, LABELS)
    np.testing.assert_array_equal(result.predictions, propagation.predictions, strict=True)
    assert len(verified) == 150
    assert not verified.keys() & LABELS.keys()
    is_right = result.predictions == TRUTH
    is_expected = propagation.confidence >= result.threshold
    is_expected[[*LABELS, *(row for row in verified if not is_right[row])]] = False
    np.testing.assert_array_equal(result.accepted, np.flatnonzero(is_expected))
    assert len(result.accepted) > 300
    assert result.accuracy.estimate == is_right[result.sample].mean()
    assert result.accuracy.lower < is_right[20:].mean() < result.accuracy.upper


def test_sample_depends_only_on_unlabeled_rows_size_and_seed(local_client):
    expected = local_client.certify(POINTS, LABELS, sample_size=9).sample.tolist()
    other = local_client.certify(-POINTS, dict.fromkeys(LABELS, "a"), sample_size=9, precision=0.5)
    assert other.sample.tolist() == expected
    assert local_client.certify(POINTS, LABELS, sample_size=9, seed=1).sample.tolist() != expected


@pytest.mark.parametrize(
    ("options", "code", "field"),
    [
        *(({"precision": x}, "invalid_value", "precision") for x in (0, 1, 95, -0.5)),
        ({"confidence_level": 1}, "invalid_value", "confidence_level"),
        ({"sample_size": 381}, "sample_too_large", "sample_size"),
        ({"labels": None, "values": {0: 0.5}}, "invalid_value", "values"),
    ],
)
def test_invalid_options_are_rejected(local_client, options, code, field):
    with pytest.raises(InvalidInputError) as caught:
        local_client.certify(POINTS, **{"labels": LABELS, **options})
    assert (caught.value.code, caught.value.field) == (code, field)


def test_verified_must_be_the_whole_sample(local_client):
    verified = verify_sample(local_client, sample_size=9)
    first = min(verified)
    for changes, code, row in [
        ({first: None}, "sample_mismatch", first),
        ({3: 1}, "sample_mismatch", 3),
        ({first: "1"}, "mixed_labels", first),
        ({first: 0.5}, "invalid_label", first),
    ]:
        with pytest.raises(InvalidInputError) as caught:
            local_client.certify(POINTS, LABELS, sample_size=9, verified=verified | changes)
        assert (caught.value.code, caught.value.field, caught.value.row) == (code, "verified", row)


def test_unseen_class_counts_as_wrong(local_client):
    options = {"sample_size": 150, "precision": 0.8}
    verified = verify_sample(local_client, **options)
    verified[first := min(verified)] = 7
    with pytest.warns(FraclapWarning, match=f"no label has, first row {first}"):
        result = local_client.certify(POINTS, LABELS, verified=verified, **options)
    assert first not in result.accepted


@pytest.mark.parametrize(
    ("sample_size", "is_flipped", "remedy"),
    [(10, False, "raise `sample_size`"), (150, True, "add labels with `suggest`")],
)
def test_empty_certificate_says_what_would_help(local_client, sample_size, is_flipped, remedy):
    verified = verify_sample(local_client, sample_size=sample_size)
    verified = {row: label ^ is_flipped for row, label in verified.items()}
    with pytest.warns(FraclapWarning, match=remedy):
        result = local_client.certify(POINTS, LABELS, sample_size=sample_size, verified=verified)
    assert (result.accepted.tolist(), result.threshold) == ([], None)
