"""Degenerate and ill-conditioned inputs, with the expected result of each."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solver import IllConditionedError
from tests.support.datasets import label_first_rows, make_blobs, make_moons
from tests.support.reference import DenseProblem
from tests.support.requests import get_warning_codes
from tests.support.requests import propagate_as_json as propagate


@pytest.mark.parametrize("dimension", [2, 60])
@pytest.mark.parametrize("distant_count", [1, 5, 11, 500])
@pytest.mark.parametrize("s", [2, "auto"])
def test_distant_cluster_without_labels_is_null(distant_count, dimension, s):
    points = np.random.default_rng(distant_count).standard_normal((200 + distant_count, dimension))
    points[200:, 0] += 300
    response = propagate(points=points, labels={"0": "a", "1": "b"}, s=s)
    assert set(response["predictions"][:200]) == {"a", "b"}
    assert response["predictions"][200:] == response["confidence"][200:] == [None] * distant_count
    assert "unreached_points" in get_warning_codes(response)


def test_distant_clusters_smaller_than_neighbor_count_stay_separate():
    points = np.random.default_rng(0).random((10, 2)) + np.repeat([0, 1000], 5)[:, None]
    assert propagate(points=points, labels={"0": 7})["predictions"] == [7] * 5 + [None] * 5


@pytest.mark.parametrize("dimension", [2, 60])
def test_near_duplicate_cluster_stays_connected(dimension):
    generator = np.random.default_rng(1)
    inliers = generator.standard_normal((300, dimension))
    edge = inliers[np.argmax(inliers[:, 0])] * 1.4
    points = np.vstack([inliers, edge + 1e-7 * generator.standard_normal((40, dimension))])
    response = propagate(points=points, labels={"0": "a", "1": "b"})
    assert response["diagnostics"]["graph"]["components"] == 1
    assert len(set(response["predictions"][300:])) == 1


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.8}])
def test_distant_query_is_null(options):
    points = np.linspace(0, 3, 30)
    queries = propagate(
        points=points, labels={"0": "a", "29": "b"}, queries=[0.2, 1e6, 2.9, -1e150], **options
    )["queries"]
    assert queries["predictions"] == ["a", None, "b", None]
    assert queries["confidence"][1] is None


@pytest.mark.parametrize(
    ("s", "scale"), [(0.5, 1e4), (1, 1e-4), (2, 1), (8, 1), ("auto", 1e-4), ("auto", 1e4)]
)
def test_line_is_split_at_its_midpoint(s, scale):
    response = propagate(
        points=scale * np.linspace(0, 1, 2000), labels={"0": "left", "1999": "right"}, s=s
    )
    assert response["predictions"] == ["left"] * 1000 + ["right"] * 1000


@pytest.mark.parametrize("dimension", [2, 30])
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e4, 0), (1e-4, 0), (1e140, 0), (1e-140, 0), (1, 1e8)]
)
def test_predictions_are_invariant_to_scale_and_offset(dimension, scale, offset):
    points, truth = make_blobs(300, 3, dimension, seed=2)
    plain, moved = (
        propagate(points=p, labels=label_first_rows(truth, 9))
        for p in (points, points * scale + offset)
    )
    assert moved["predictions"] == plain["predictions"]


@pytest.mark.parametrize("pair", [("cat", "dog"), (-1, 1), (False, True), ("1", "true")])
def test_classes_keep_their_type(pair):
    response = propagate(points=[0, 1, 2, 3], labels=[pair[0], None, None, pair[1]])
    assert repr(response["classes"]) == repr(list(pair))
    assert repr(response["predictions"]) == repr([pair[0], pair[0], pair[1], pair[1]])


def test_whole_floats_are_integer_classes():
    assert repr(propagate(points=[0, 1, 2], labels=[1.0, None, 2])["classes"]) == "[1, 2]"


def test_unlabeled_marker_is_equivalent_to_null():
    points, truth = make_moons(100, 0)
    marked = propagate(points=points, labels=np.where(np.arange(100) < 6, truth, -1), unlabeled=-1)
    assert (
        marked["predictions"]
        == propagate(points=points, labels=label_first_rows(truth, 6))["predictions"]
    )


@pytest.mark.parametrize("s", [2, 24])
def test_twins_with_different_values_differ_only_from_each_other(s):
    # Points 0 and 1 have the same neighbors, so their difference is an eigenvector.
    points = [0, 0.01, *np.arange(1, 30) * 0.4]
    different, equal = (
        propagate(points=points, epsilon=1, s=s, values={"0": a, "1": b, "30": 2})
        for a, b in ((0, 1), (0.5, 0.5))
    )
    assert different["predictions"][:2] == [0, 1]
    assert different["predictions"][2:] == pytest.approx(equal["predictions"][2:], abs=1e-9)
    assert 0.4 < min(different["predictions"][2:]) < max(different["predictions"]) < 2.1


def test_ill_conditioned_error_suggests_working_exponent():
    request = {
        "points": np.linspace(0, 1, 200),
        "epsilon": 0.011,
        "values": {str(i): i % 2 for i in range(24)},
    }
    with pytest.raises(IllConditionedError) as raised:
        propagate(**request, s=32)
    options = dict(reference.value for reference in raised.value.hint.interpolations)
    assert options.keys() == {"s"}
    assert propagate(**request, **options)["diagnostics"]["solver"]["error_estimate"] <= 1e-3


@pytest.mark.parametrize("s", [1, 2, "auto"])
def test_contradicted_label_keeps_its_class(s):
    labels = ["a"] * 20 + [None] * 20
    labels[10] = "odd"
    response = propagate(points=np.arange(40), labels=labels, s=s, scores=True)
    assert response["predictions"][:20] == labels[:20]
    assert response["classes"] == ["a", "odd"]
    assert response["scores"][10] == [0, 1]


def test_edges_are_symmetric_without_self_loops():
    response = propagate(
        points=[0, 1, 2, 3, 10], neighbors=2, labels={"0": "a", "4": "b"}, s=1, scores=True
    )
    # 0–1, 0–2, 1–2, 1–3, 2–3, and from 10 to 2 and 3, which do not point back.
    assert response["diagnostics"]["graph"]["edges"] == 7
    assert 0 < response["scores"][1][1] < response["scores"][3][1] < 1


def test_duplicate_points_share_one_node():
    points, truth = make_moons(100, 1, noise=0.15)
    response = propagate(
        points=np.vstack([points, np.tile(points[50], (40, 1))]),
        labels=label_first_rows(truth, 8),
        scores=True,
    )
    assert response["scores"][100:] == [response["scores"][50]] * 40
    assert np.isfinite(np.array(response["scores"], float)).all()
    assert response["diagnostics"]["graph"]["nodes"] == 100


def test_conflicting_duplicates_keep_their_labels_and_propagate_their_mean():
    response = propagate(points=[0.0, -0.0, 0, 1, 2], values=[1, 3, None, None, 10], s=1)
    assert response["predictions"][:3] == pytest.approx([1, 3, 2])
    assert "conflicting_duplicates" in get_warning_codes(response)


@pytest.mark.parametrize(
    "options", [{}, {"s": 2}, {"epsilon": 5}, {"epsilon": "auto"}, {"standardize": True}]
)
@pytest.mark.parametrize(
    ("points", "labels", "expected"),
    [
        ([0, 1, 3], ["a", None, "b"], ["a", "a", "b"]),
        ([[4, 2]], ["a"], ["a"]),
        ([[1] * 20] * 30, {"3": "a"}, ["a"] * 30),
        ([0, 1, 2], ["a", "b", "a"], ["a", "b", "a"]),
        ([0, 1, 2, 3], [None, "a", "a", None], ["a"] * 4),
    ],
)
def test_degenerate_inputs_have_predictions(points, labels, expected, options):
    predictions = propagate(points=points, labels=labels, **options)["predictions"]
    if "epsilon" in options and expected == ["a", "a", "b"]:
        assert predictions[::2] == [
            "a",
            "b",
        ]  # a complete graph does not determine the middle point
    else:
        assert predictions == expected


def test_opposite_vectors_get_no_negative_weight():
    points = [[1, 0], [2, 0.1], [5, -0.4], [-1, 0], [-3, 0.2], [-2, -0.1]]
    response = propagate(
        points=points,
        metric="cosine",
        epsilon=2,
        weight="gaussian",
        labels={"0": "a", "3": "b"},
        s=1,
        scores=True,
    )
    assert response["predictions"] == [*"aaabbb"]
    assert np.min(response["scores"]) >= 0


@pytest.mark.parametrize("laplacian", ["combinatorial", "random_walk"])
def test_duplicate_edges_self_loops_and_zero_weights_are_normalized(laplacian):
    edges = [[0, 1, 1e8], [1, 0, 3e8], [1, 2, 1e8], [2, 2, 5e8], [2, 3, 4e8], [3, 0, 0]]
    response = propagate(edges=edges, nodes=5, values={"0": 0, "3": 1}, s=1.5, laplacian=laplacian)
    weights = np.diag([2.0, 1, 4], 1)
    reference = DenseProblem(weights + weights.T, laplacian == "random_walk")
    assert response["predictions"][:4] == pytest.approx(
        reference.compute_minimizer([0, 3], np.array([[0.0], [1]]), 1.5)[:, 0]
    )
    assert response["predictions"][4] is None


def test_high_dimensional_epsilon_graph_does_not_overflow():
    points, truth = make_blobs(120, 2, 784, seed=3, spread=12)
    response = propagate(
        points=points * 1e-3, epsilon=0.045, labels=label_first_rows(truth, 6), s=2
    )
    assert np.mean(np.array(response["predictions"]) == truth) > 0.95
    assert response["diagnostics"]["solver"]["energy"] is None


@pytest.mark.parametrize("options", [{}, {"neighbors": 2}, {"epsilon": 1.0}, {"period": 3.0}])
@settings(max_examples=15)
@given(data=st.data())
def test_small_inputs_keep_their_labels_in_any_row_order(options, data):
    n, d = data.draw(st.integers(1, 30)), data.draw(st.sampled_from([1, 2, 12]))
    generator = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    points = generator.standard_normal((n, d))[generator.integers(n, size=n)]
    values = generator.standard_normal(n).tolist()
    values[1:] = [v if generator.random() < 0.3 else None for v in values[1:]]
    predictions = propagate(points=points, values=values, s=1.5, **options)["predictions"]
    assert all(
        p == value for p, value in zip(predictions, values, strict=True) if value is not None
    )
    backward = propagate(points=points[::-1], values=values[::-1], s=1.5, **options)["predictions"]
    # A nearest-neighbor graph is built from float32 coordinates.
    tolerance = 1e-8 if "epsilon" in options else 1e-4
    assert np.array(backward[::-1], float) == pytest.approx(
        np.array(predictions, float), abs=tolerance, nan_ok=True
    )
