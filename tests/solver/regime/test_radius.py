"""`epsilon: "auto"`."""

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons, make_swiss_roll

from examples import transition
from service.context import create_memory_context
from service.settings import Settings
from tests.support.datasets import (
    label_first_rows,
    label_first_rows_per_class,
    make_labels,
    make_torus_request,
)
from tests.support.reference import compute_torus_error
from tests.support.requests import get_warning_codes, propagate, record_stages


def get_epsilon(response):
    return response.diagnostics.graph.epsilon


def test_auto_epsilon_is_near_optimal_on_torus():
    request = make_torus_request(1000)
    response = propagate(**request, epsilon="auto")
    assert get_warning_codes(response) == []
    assert (
        compute_torus_error(request, response)
        < 1.5 * transition.compute_errors(request["points"]).min()
    )


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize(
    "dataset",
    [
        make_moons(300, noise=0.08, random_state=21),
        make_circles(300, noise=0.05, factor=0.5, random_state=21),
    ],
    ids=["moons", "rings"],
)
def test_auto_epsilon_separates_shapes_and_reaches_every_point(dataset, count):
    points, classes = dataset
    response = propagate(
        points=points, labels=label_first_rows_per_class(classes, count), epsilon="auto"
    )
    assert get_warning_codes(response) == []
    assert np.mean(response.predictions == classes) > 0.98


@pytest.mark.parametrize("count", [4, 20])
def test_auto_epsilon_does_not_connect_swiss_roll_layers(count):
    points, position = make_swiss_roll(600, random_state=21)
    rows = np.argsort(position)[np.linspace(0, 599, count).astype(int)]
    response = propagate(points=points, values=make_labels(rows, position), epsilon="auto")
    assert get_epsilon(response) < 2 * np.pi
    assert np.std(response.predictions - position) < 0.2 * position.std()


@pytest.mark.parametrize(("outlier_count", "distance"), [(1, 2.0), (1, 1e6), (11, 50), (200, 50)])
def test_outliers_do_not_determine_epsilon(outlier_count, distance):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.random((200, 2)), rng.random((outlier_count, 2)) + distance])
    response = propagate(
        points=points, labels=label_first_rows_per_class(points[:200, 0] > 0.5, 2), epsilon="auto"
    )
    assert get_epsilon(response) < 0.5
    assert [prediction is None for prediction in response.predictions] == [False] * 200 + [
        True
    ] * outlier_count


@pytest.mark.parametrize(
    ("points", "labels", "expected"),
    [
        ([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]], {"0": "a", "3": "b"}, "aaabbb"),
        ([0, 1, 3], {"0": "a", "2": "b"}, "aab"),
        ([5], {"0": "a"}, "a"),
        ([5, 5, 5], {"0": "a"}, "aaa"),
        ([0] * 30 + [1] * 30 + [7] * 30 + [8] * 30, {"0": "a", "60": "b"}, "a" * 60 + "b" * 60),
    ],
)
def test_auto_epsilon_handles_tiny_and_duplicate_inputs(points, labels, expected):
    assert propagate(points=points, labels=labels, epsilon="auto").predictions == list(expected)


@pytest.mark.parametrize(("seed", "exponent", "count"), [(0, -100, 2), (1, 4, 2), (2, 100, 12)])
def test_auto_epsilon_is_scale_equivariant_and_reproducible(seed, exponent, count):
    points = np.random.default_rng(seed).random((100, 2))
    values, scale = label_first_rows(points[:, 0], count), 10.0**exponent
    unscaled, scaled = (
        propagate(points=points * c, values=values, epsilon="auto") for c in (1, scale)
    )
    assert get_epsilon(scaled) == pytest.approx(get_epsilon(unscaled) * scale, rel=1e-9, abs=0)
    explicit = propagate(points=points, values=values, epsilon=get_epsilon(unscaled))
    np.testing.assert_array_equal(explicit.predictions, unscaled.predictions)


def test_auto_epsilon_respects_max_edges():
    response = propagate(
        create_memory_context(Settings(max_edges=6000)), **make_torus_request(300), epsilon="auto"
    )
    assert response.diagnostics.graph.edges <= 6000


def test_repeated_request_builds_no_graph(context):
    first_stages, second_stages = [], []
    with record_stages(first_stages):
        first = propagate(context, **make_torus_request(150), epsilon="auto")
    with record_stages(second_stages):
        second = propagate(context, **make_torus_request(150), epsilon="auto")
    assert first_stages.count("graph") > 1
    assert second_stages == []
    assert get_epsilon(second) == get_epsilon(first)
