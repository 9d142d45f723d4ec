"""Probabilities, novelty, repeats and outliers: inputs on which confidence is easily wrong."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fraclap import FraclapWarning, InvalidInputError, LocalClient
from tests.support.datasets import label_first_rows, make_blobs, make_labels

CLIENT = LocalClient()
pytestmark = pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")


def compute_rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@hypothesis_settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.integers(1, 6),
    st.sampled_from([1, 2, 14]),
    st.booleans(),
    st.sampled_from([{}, {"s": 2}, {"class_priors": "balanced"}]),
)
def test_probabilities_are_consistent(seed, class_count, dimension, is_discrete, options):
    points, truth = make_blobs(60, class_count, dimension, seed)
    points, count = points.round() if is_discrete else points, class_count + seed % 20
    labels = label_first_rows(truth, count)
    result = CLIENT.propagate(points, labels, top_k=9, queries=points + 0.1, scores=True, **options)
    for part in (result, result.queries):
        reached, probabilities = part.reached, part.top_probabilities[part.reached]
        assert part.top_classes.shape == (60, class_count)
        assert part.top_classes[:, 0].tolist() == part.predictions.tolist()
        assert probabilities[:, 0].tolist() == part.confidence[reached].tolist()
        assert (np.diff(probabilities) <= 1e-6).all()
        assert (probabilities >= 0).all()
        assert class_count == 1 or np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        if "class_priors" not in options:
            chosen = part.scores[reached][
                np.arange(reached.sum()), part.predictions[reached].astype(int)
            ]
            assert np.allclose(chosen, part.scores[reached].max(axis=1))
    assert np.flatnonzero(result.confidence == 1).tolist() == list(range(count))
    assert not (result.queries.confidence == 1).any()


@pytest.mark.parametrize(("spread", "max_gap"), [(0.01, 0.2), (1.5, 0.15), (6, 0.15)])
def test_confidence_tracks_accuracy_at_one_label_per_class(spread, max_gap):
    gaps = []
    for seed in range(4):
        points, truth = make_blobs(800, 8, 30, seed, spread)
        result = CLIENT.propagate(points, label_first_rows(truth, 8))
        gaps.append(np.nan_to_num(result.confidence[8:]) - (result.predictions == truth)[8:])
    assert abs(np.mean(gaps)) < max_gap


def test_copies_of_noisy_labels_match_jittered_rows():
    rng = np.random.default_rng(0)
    points = rng.integers(1, 6, (5000, 3)).astype(float)
    truth = (points.sum(axis=1) + rng.normal(0, 1.5, 5000) > 9).astype(int)
    copies, jittered = (
        CLIENT.propagate(
            points + jitter * rng.normal(size=points.shape), label_first_rows(truth, 200)
        )
        for jitter in (0, 0.001)
    )
    accuracy = np.mean(copies.predictions[200:] == truth[200:])
    assert copies.confidence[200:].max() < 1
    assert copies.confidence[200:].mean() == pytest.approx(accuracy, abs=0.06)
    assert accuracy > np.mean(jittered.predictions[200:] == truth[200:]) - 0.01


def test_confidence_in_separate_cluster_grows_with_its_labels():
    points = np.random.default_rng(1).random((300, 2)) + 1000 * (np.arange(300) % 2)[:, None]
    confidences = [
        CLIENT.propagate(
            points, {0: "a", 2: "b"} | dict.fromkeys(range(1, 2 * count, 2), "a")
        ).confidence[-1]
        for count in (1, 30)
    ]
    assert confidences[0] < 0.7 < 0.9 < confidences[1] < 1


@pytest.mark.parametrize("options", [{}, {"s": 1}])
def test_star_graph_has_chance_confidence(options):
    edges = [[0, leaf] for leaf in range(1, 500)]
    labels = {leaf: leaf % 2 for leaf in range(1, 8)}
    result = CLIENT.propagate(None, labels, edges=edges, nodes=500, **options)
    assert result.confidence[8:].max() < 0.6


def test_distant_queries_are_null():
    rng, truth = np.random.default_rng(2), np.arange(900) % 3
    points = 10 * np.eye(30)[truth] + rng.normal(size=(900, 30))
    queries = np.vstack([10 * np.eye(30)[truth], [28 * np.eye(30)[3]] * 100])
    result = CLIENT.propagate(
        points, label_first_rows(truth, 15), queries=queries + rng.normal(size=queries.shape)
    ).queries
    assert result.reached.tolist() == [True] * 900 + [False] * 100
    assert (result.novelty[900:] == 1).all()
    # For queries from the points' own distribution, novelty is uniform.
    assert np.quantile(result.novelty[:900], [0.25, 0.75]) == pytest.approx([0.25, 0.75], abs=0.07)


def test_novelty_sees_directions_that_the_metric_drops():
    rng, truth = np.random.default_rng(3), np.arange(1000) % 5
    scales = np.where(np.arange(400) < 150, 1, 0.1)
    points = 15 * np.eye(400)[truth] + scales * rng.normal(size=(1000, 400))
    off_topic = points[800:] + 1.2 * (scales < 1) * rng.normal(size=(200, 400))
    queries = np.vstack([points[800:], off_topic])
    result = CLIENT.propagate(points[:800], label_first_rows(truth, 25), queries=queries).queries
    assert roc_auc_score(np.arange(400) >= 200, result.novelty) > 0.98
    assert np.mean(result.confidence[:200] > 0.8) > 0.9
    assert np.mean(np.nan_to_num(result.confidence[200:]) < 0.5) > 0.9


def test_correct_suggested_labels_are_rarely_suspect():
    (points, truth), rows = make_blobs(1500, 12, 20, seed=4, spread=2.5), []
    for _ in range(5):
        rows += CLIENT.suggest(points, make_labels(rows, truth), count=30).indices.tolist()
    assert len(CLIENT.audit(points, make_labels(rows, truth)).suspects) <= 7


def test_excluded_rows_are_not_suggested():
    points = np.repeat(np.arange(20), 2)
    indices = CLIENT.suggest(points, {0: "a"}, count=30, exclude=np.arange(3, 30, 2)).indices
    assert sorted(points[indices]) == [15, 16, 17, 18, 19]
    with pytest.raises(InvalidInputError) as caught:
        CLIENT.suggest(points, exclude=[1, 40])
    assert (caught.value.code, caught.value.field, caught.value.row) == (
        "invalid_row",
        "exclude",
        1,
    )


@pytest.mark.parametrize("level_count", [1, 3, 12, 90])
def test_differing_repeats_prove_noise(level_count):
    rng = np.random.default_rng(5)
    x = rng.integers(level_count, size=500) / level_count
    readings, is_known = 50 * np.sin(6 * x) + rng.normal(0, 20, 500), np.arange(500) % 5 > 0
    result = CLIENT.propagate(x, values=np.where(is_known, readings, np.nan))
    assert result.diagnostics.solver.noise == pytest.approx(20, rel=0.2)
    assert np.mean((np.abs(result.predictions - readings) <= 2 * result.std)[~is_known]) >= 0.9
    assert result.std.max() < 35


def test_absurd_value_is_named_and_ignored():
    points = np.random.default_rng(6).random((1000, 2))
    truth = np.sin(5 * points[:, 0]) * np.cos(3 * points[:, 1])
    with pytest.warns(FraclapWarning, match="row 17"):
        result = CLIENT.propagate(points, values=label_first_rows(truth, 100) | {"17": -9999})
    assert compute_rmse(result.predictions - truth) < 0.02
    exact = CLIENT.propagate(points, values=label_first_rows(truth, 100) | {"17": -9999}, noise=0)
    assert exact.predictions[17] == -9999


def test_heavy_tailed_values_are_not_outliers():
    points = np.random.default_rng(7).normal(size=400)
    result = CLIENT.propagate(points, values=label_first_rows(np.exp(2 * points), 100))
    assert "outlying_values" not in [warning.code for warning in result.diagnostics.warnings]


@pytest.mark.parametrize("noise", [0, 0.5])
def test_values_have_no_step_at_the_label_threshold(noise):
    rng = np.random.default_rng(8)
    points = rng.random((6000, 2))
    truth = np.sin(5 * points[:, 0]) * np.cos(3 * points[:, 1])
    readings = truth + noise * rng.normal(size=6000)
    below, above = (
        CLIENT.propagate(points, values=label_first_rows(readings, m)) for m in (599, 601)
    )
    assert above.diagnostics.solver.noise == pytest.approx(noise, abs=0.05)
    assert below.diagnostics.solver.noise == pytest.approx(noise, abs=0.05)
    assert compute_rmse(above.predictions - truth) < 1.3 * compute_rmse(below.predictions - truth)


def test_values_have_no_step_at_the_node_threshold():
    points = np.random.default_rng(9).random((3001, 2))
    truth = np.sin(5 * points[:, 0]) * np.cos(3 * points[:, 1])
    below, above = (
        compute_rmse(
            CLIENT.propagate(points[:n], values=label_first_rows(truth, 100)).predictions
            - truth[:n]
        )
        for n in (3000, 3001)
    )
    assert above < 1.5 * below < 0.01


@pytest.mark.parametrize(
    ("sizes", "counts"), [((3000, 3001), (100, 100)), ((5000, 5000), (600, 601))]
)
def test_classes_have_no_step_at_a_threshold(sizes, counts):
    points, truth = make_blobs(5000, 10, 40, seed=10, spread=1.8)
    below, above = (
        np.mean(
            (CLIENT.propagate(points[:n], label_first_rows(truth, m)).predictions == truth[:n])[
                601:
            ]
        )
        for n, m in zip(sizes, counts, strict=True)
    )
    assert 0.5 < below < 0.99
    assert -0.005 < above - below < 0.03
