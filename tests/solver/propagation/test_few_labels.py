"""Model selection, confidence, priors, queries, suggestions and the audit."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from service.context import create_memory_context
from tests.support.datasets import (
    label_first_rows,
    make_blobs,
    make_default_weights,
    make_labels,
    make_moons,
    make_swiss_roll,
    sample_rows_per_class,
)
from tests.support.reference import DenseProblem, compute_gaussian_posterior
from tests.support.requests import get_warning_codes, propagate_as_json, run_operation_as_json

DIGITS, DIGIT_CLASSES = load_digits(return_X_y=True)
SHARED_CONTEXT = create_memory_context()


def compute_accuracy(response, truth):
    return np.mean(np.array(response["predictions"]) == truth)


def test_reported_options_reproduce_scores():
    request = {
        "points": DIGITS,
        "labels": make_labels(sample_rows_per_class(DIGIT_CLASSES, 3, 0), DIGIT_CLASSES),
        "scores": True,
    }
    automatic = propagate_as_json(SHARED_CONTEXT, **request)
    selected = {name: automatic["diagnostics"]["solver"][name] for name in ("s", "blend")}
    assert np.array(
        propagate_as_json(SHARED_CONTEXT, **request, **selected)["scores"]
    ) == pytest.approx(
        np.array(automatic["scores"]), abs=automatic["diagnostics"]["solver"]["error_estimate"]
    )
    assert np.argmax(automatic["scores"], axis=1).tolist() == automatic["predictions"]
    assert (
        propagate_as_json(SHARED_CONTEXT, **request, s=selected["s"])["diagnostics"]["solver"][
            "blend"
        ]
        == 0
    )
    assert compute_accuracy(automatic, DIGIT_CLASSES) > 0.88


@pytest.mark.parametrize(("n", "count"), [(900, 150), (4000, 150), (4000, 900)])
def test_blend_improves_labels_independent_of_clusters(n, count):
    rng = np.random.default_rng(0)
    points = make_blobs(n, 8, 100, seed=0, spread=4)[0]
    truth = ((points - points.mean(axis=0)) @ rng.standard_normal(100) > 0).astype(int)
    queries = rng.choice(n, 200, replace=False)
    request = {"points": points, "labels": label_first_rows(truth, count)}
    context = create_memory_context()
    automatic = propagate_as_json(context, **request, queries=points[queries] + 0.01)
    assert (
        compute_accuracy(automatic, truth)
        > compute_accuracy(propagate_as_json(context, **request, s=2), truth) + 0.02
    )
    in_sample = np.array(automatic["predictions"])[queries]
    assert np.mean(in_sample == automatic["queries"]["predictions"]) > 0.93


def test_confidence_ranks_errors_and_is_calibrated():
    correct_by_seed, confidences = [], []
    for seed in range(6):  # 200 labels estimate one data set's accuracy only to about ±3%.
        points, truth = make_blobs(1000, 5, 20, seed=seed, spread=2.0)
        response = propagate_as_json(points=points, labels=label_first_rows(truth, 200))
        correct_by_seed.append((np.array(response["predictions"]) == truth)[200:])
        confidences.append(response["confidence"][200:])
    is_correct, confidence = np.concatenate(correct_by_seed), np.concatenate(confidences)
    assert 0.6 < is_correct.mean() < 0.97
    assert roc_auc_score(is_correct, confidence) > 0.75
    assert confidence.mean() == pytest.approx(is_correct.mean(), abs=0.03)


def test_confidence_is_calibrated_on_holdout_with_many_labels():
    points, truth = make_blobs(5000, 4, 12, seed=2, spread=1.2)
    response = propagate_as_json(points=points, labels=label_first_rows(truth, 2000))
    assert response["confidence"][:2000] == [1] * 2000
    is_correct = (np.array(response["predictions"]) == truth)[2000:]
    assert np.mean(response["confidence"][2000:]) == pytest.approx(is_correct.mean(), abs=0.05)


def test_priors_set_class_fractions_without_changing_scores():
    request = {
        "points": np.linspace(0, 1, 400),
        "labels": {"0": True, "399": False},
        "s": 1,
        "scores": True,
    }
    unweighted, weighted = (
        propagate_as_json(**request),
        propagate_as_json(**request, class_priors={"true": 3, "false": 1}),
    )
    assert weighted["scores"] == unweighted["scores"]
    assert np.mean(weighted["predictions"]) == pytest.approx(0.75, abs=0.02)
    assert weighted["predictions"][399] is False


def test_priors_do_not_move_class_across_components():
    response = propagate_as_json(
        points=[0, 1, 2, 50, 51, 52],
        epsilon=1.5,
        labels={"0": "a", "3": "b"},
        class_priors={"a": 0.99, "b": 0.01},
    )
    assert response["predictions"] == [*"aaabbb"]


def test_epsilon_graph_queries_are_weighted_means():
    points, query = np.random.default_rng(3).random((200, 2)), [0.4, 0.6]
    response = propagate_as_json(
        points=points, epsilon=0.2, weight="tent", values={"0": 0, "1": 5}, s=2, queries=[query]
    )
    weights = np.maximum(1 - np.linalg.norm(points - query, axis=1) / 0.2, 0)
    assert response["queries"]["predictions"] == pytest.approx(
        [np.average(response["predictions"], weights=weights)]
    )


def test_query_at_data_point_gets_its_scores():
    points, truth = make_moons(200, 4, noise=0.2)
    response = propagate_as_json(
        points=points, labels=label_first_rows(truth, 30), queries=points, scores=True
    )
    assert np.array(response["queries"]["scores"]) == pytest.approx(
        np.array(response["scores"]), abs=1e-9
    )


def test_swiss_roll_angle_is_recovered():
    points, angle = make_swiss_roll(2000, 0)
    response = propagate_as_json(points=points, values=label_first_rows(angle, 20))
    assert np.sqrt(np.mean((response["predictions"] - angle) ** 2)) < 0.1 * angle.std()
    assert response["predictions"][:20] == angle[:20].tolist()
    assert get_warning_codes(response) == []


@pytest.mark.parametrize(
    ("n", "count", "noise"), [(1000, 400, None), (1000, 400, 0.3), (6000, 1500, None)]
)
def test_noise_is_estimated_and_smoothed(n, count, noise):
    rng = np.random.default_rng(5)
    points = rng.random((n, 2))
    truth = np.sin(5 * points[:, 0]) + points[:, 1]
    response = propagate_as_json(
        points=points,
        values=label_first_rows(truth + 0.3 * rng.standard_normal(n), count),
        noise=noise,
    )
    errors = np.abs(response["predictions"] - truth)
    assert response["diagnostics"]["solver"]["noise"] == pytest.approx(0.3, rel=0.2)
    assert np.sqrt(np.mean(errors**2)) < 0.1
    assert np.mean(errors < 2 * np.array(response["std"])) > 0.85
    # Estimated noise is part of `std`, and given noise is not.
    low, high = (0, 0.2) if noise else (0.25, 0.4)
    assert low < np.mean(response["std"]) < high


@pytest.mark.parametrize(("n", "tolerance"), [(300, 1e-6), (1400, 0.15)])
def test_std_is_posterior_standard_deviation(n, tolerance):
    points, angle = make_swiss_roll(n, 6)
    response = propagate_as_json(points=points, values=label_first_rows(angle, 25), s=2)
    prior = DenseProblem(make_default_weights(points), random_walk=True)
    mean, variance = compute_gaussian_posterior(
        prior.compute_covariance(2), np.arange(25), angle[:25, None]
    )
    expected = np.sqrt(prior.compute_energy(mean, 2) / 24 * variance[25:])
    assert np.median(np.abs(response["std"][25:] / expected - 1)) < tolerance
    assert response["std"][:25] == [0] * 25


def test_suggestions_beat_twice_as_many_random_labels():
    rows = []
    for _ in range(5):
        labels = make_labels(rows, DIGIT_CLASSES)
        rows += run_operation_as_json(
            "suggest", SHARED_CONTEXT, points=DIGITS, labels=labels, count=10
        )["indices"]
    assert len(set(rows)) == 50

    def compute_accuracy_with_labels(labeled_rows):
        return compute_accuracy(
            propagate_as_json(
                SHARED_CONTEXT, points=DIGITS, labels=make_labels(labeled_rows, DIGIT_CLASSES)
            ),
            DIGIT_CLASSES,
        )

    assert compute_accuracy_with_labels(rows) >= np.mean(
        [
            compute_accuracy_with_labels(sample_rows_per_class(DIGIT_CLASSES, 10, seed))
            for seed in range(3)
        ]
    )


@pytest.mark.parametrize("targets", [{}, {"labels": {"0": "a"}}, {"values": {"0": 1.5, "5": 2}}])
def test_unreached_components_are_suggested_first(targets):
    points = np.random.default_rng(7).random((100, 2)) + 1000 * (np.arange(100) % 5)[:, None]
    indices = run_operation_as_json("suggest", points=points, count=5, **targets)["indices"]
    assert {index % 5 for index in indices[: 4 if targets else 5]} >= {1, 2, 3, 4}


def test_value_suggestions_are_spread_out():
    request = {"points": np.arange(1000), "values": {"0": 0.0, "999": 1.0}, "count": 6}
    indices = run_operation_as_json("suggest", **request)["indices"]
    assert np.diff(np.sort([0, *indices, 999])).min() > 40


def test_suggestions_stop_when_no_candidate_remains():
    response = run_operation_as_json(
        "suggest", points=[0, 0, 1, 2, 3], labels=["a", None, None, "b", None], count=10
    )
    assert sorted(response["indices"]) == [2, 4]


def test_audit_ranks_flipped_labels_first():
    rng = np.random.default_rng(8)
    rows, noisy_classes = rng.choice(len(DIGITS), 500, replace=False), DIGIT_CLASSES.copy()
    noisy_classes[rows[:25]] = (noisy_classes[rows[:25]] + rng.integers(1, 10, 25)) % 10
    suspects = run_operation_as_json(
        "audit", SHARED_CONTEXT, points=DIGITS, labels=make_labels(rows, noisy_classes)
    )["suspects"]
    detected = [suspect for suspect in suspects[:25] if suspect["index"] in rows[:25]]
    assert len(detected) >= 22
    assert all(s["given"] == noisy_classes[s["index"]] for s in suspects)
    assert np.mean([s["suggested"] == DIGIT_CLASSES[s["index"]] for s in detected]) > 0.9


@pytest.mark.parametrize("n", [150, 3500])
def test_audit_matches_leave_one_out_refits(n):
    points, angle = make_swiss_roll(n, 9)
    values, context = label_first_rows(angle, 12), create_memory_context()
    for suspect in run_operation_as_json(
        "audit", context, points=points, values=values, s=2, count=3
    )["suspects"]:
        others = {row: value for row, value in values.items() if row != str(suspect["index"])}
        refit = propagate_as_json(context, points=points, values=others, s=2)["predictions"][
            suspect["index"]
        ]
        assert suspect["suggested"] == pytest.approx(refit, abs=1e-8 if n < 1000 else 0.01)


def test_audit_ranks_outlier_value_first():
    points, angle = make_swiss_roll(800, 10)
    response = run_operation_as_json(
        "audit", points=points, values={**label_first_rows(angle, 80), "17": angle[17] + 6}
    )
    assert response["suspects"][0]["index"] == 17
    assert response["suspects"][0]["suggested"] == pytest.approx(angle[17], abs=1)


def test_large_fully_labeled_set_is_cross_validated():
    points, truth = make_moons(4500, 11)  # Above the 4,000 labels of exact leave-one-out.
    truth[[5, 900]] ^= 1
    response = run_operation_as_json("audit", points=points, labels=truth)
    assert response["method"] == "cross_validation"
    assert {5, 900} <= {suspect["index"] for suspect in response["suspects"][:5]}
    assert response["loo_accuracy"] > 0.99


def test_collapsed_solution_has_low_confidence():
    points = np.random.default_rng(0).random((600, 2))
    response = propagate_as_json(
        points=points, labels={"0": "a", "1": "b"}, epsilon=0.65, period=1, s=16
    )
    assert get_warning_codes(response) == ["collapsed"]
    assert min(response["confidence"]) >= 0.5
    assert np.median(response["confidence"]) < 0.55


@pytest.mark.parametrize("count", [3, 4, 7])
def test_tiny_input_is_not_reported_as_collapsed(count):
    response = propagate_as_json(points=np.arange(count), labels={"0": "a", str(count - 1): "b"})
    assert get_warning_codes(response) == []
