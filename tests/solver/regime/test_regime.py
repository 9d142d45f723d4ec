import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.datasets import load_digits, make_moons, make_swiss_roll

from tests.support.datasets import (
    label_first_rows,
    label_first_rows_per_class,
    make_torus_request,
)
from tests.support.reference import compute_distances, compute_torus_error
from tests.support.requests import get_warning_codes, propagate


def get_suggested_options(response):
    """Return the numeric option values that the last warning suggests."""
    message = response.diagnostics.warnings[-1].message
    matches = re.findall(r"\b(s|epsilon)`? = (\d[\d.e+-]*\d|\d)", message)
    return {name: float(value) for name, value in matches}


def test_suggested_option_fixes_collapse_on_torus():
    request = make_torus_request(1000)
    stable, collapsed = (propagate(**request, epsilon=epsilon) for epsilon in (0.3, 0.6))
    assert (stable.diagnostics.regime.collapsed, get_warning_codes(stable)) == (False, [])
    assert (collapsed.diagnostics.regime.collapsed, get_warning_codes(collapsed)) == (
        True,
        ["collapsed"],
    )
    assert (
        get_warning_codes(
            propagate(**{**request, "epsilon": 0.6, **get_suggested_options(collapsed)})
        )
        == []
    )


@pytest.mark.parametrize("s", ["auto", 1, 16])
@pytest.mark.parametrize("epsilon", [3.5, 1e6])
def test_suggested_epsilon_fixes_collapse_on_complete_graph(epsilon, s):
    points, classes = make_moons(200, noise=0.06, random_state=0)
    request = {"points": points, "labels": label_first_rows_per_class(classes, 2), "s": s}
    collapsed = propagate(**request, epsilon=epsilon)
    assert get_warning_codes(collapsed) == ["collapsed"]
    corrected = propagate(**request, epsilon=get_suggested_options(collapsed)["epsilon"])
    assert get_warning_codes(corrected) == []
    assert corrected.diagnostics.regime.spikiness <= 0.5


@pytest.mark.parametrize("graph", [{}, {"epsilon": 0.15}])
def test_suggested_s_fixes_overshoot(graph):
    rng = np.random.default_rng(0)
    values = label_first_rows(rng.uniform(-1, 1, 40), 40)
    request = {"points": rng.random((400, 2)), "values": values, **graph}
    unstable = propagate(**request, s=16)
    assert get_warning_codes(unstable) == ["overshoot"]
    assert np.ptp(propagate(**request, **get_suggested_options(unstable)).predictions) < 3 * 2


def test_warning_suggests_nothing_when_no_option_helps():
    edges = [[i, j] for i in range(20) for j in range(i)]
    response = propagate(edges=edges, nodes=20, values={"0": 0, "1": 1})
    assert get_warning_codes(response) == ["collapsed"]
    assert get_suggested_options(response) == {}


@pytest.mark.parametrize("count", [1, 5, 40])
def test_default_options_give_no_warning(count):
    roll, position = make_swiss_roll(600, random_state=0)
    moons, digits = make_moons(400, noise=0.12, random_state=0), load_digits(return_X_y=True)
    assert (
        get_warning_codes(propagate(points=roll, values=label_first_rows(position, 3 * count)))
        == []
    )
    for points, classes in (moons, digits):
        assert (
            get_warning_codes(
                propagate(
                    points=points[:600], labels=label_first_rows_per_class(classes[:600], count)
                )
            )
            == []
        )


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 8), st.floats(0.45, 1.2), st.floats(0.5, 4))
def test_measurements_match_their_definitions(seed, count, epsilon, s):
    rng = np.random.default_rng(seed)
    points, y = rng.random((90, 2)), 50 * rng.normal(size=count) + 7
    response = propagate(points=points, values=label_first_rows(y, count), epsilon=epsilon, s=s)
    u, regime, distance_matrix = (
        response.predictions,
        response.diagnostics.regime,
        compute_distances(points),
    )
    neighbor_means = u[count + np.argsort(distance_matrix[:count, count:], axis=1)[:, :3]].mean(
        axis=1
    )
    assert regime.spikiness == pytest.approx(
        np.linalg.norm(y - neighbor_means) / np.linalg.norm(y - u.mean())
    )
    assert regime.overshoot == pytest.approx(np.ptp(u) / np.ptp(y))
    assert regime.connectivity_radius == pytest.approx(minimum_spanning_tree(distance_matrix).max())


def test_collapsed_flag_marks_solutions_far_from_continuum_limit():
    request = make_torus_request(1000)
    responses = [
        propagate(**request, epsilon=epsilon) for epsilon in (0.3, 0.35, 0.4, 0.55, 0.6, 0.65)
    ]
    flags = [response.diagnostics.regime.collapsed for response in responses]
    assert flags == [False] * 3 + [True] * 3
    errors = [compute_torus_error(request, response) for response in responses]
    assert 1.5 * max(errors[:3]) < min(errors[3:])


def test_undefined_measurements_are_null():
    regime = propagate(points=[0, 1, 2, 3], values={"0": 5}).diagnostics.regime
    assert (regime.spikiness, regime.overshoot, regime.theory) == (None, None, None)
    assert not regime.collapsed


@pytest.mark.parametrize("graph", [{}, {"epsilon": 0.1}])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_intrinsic_dimension_ignores_ambient_dimension(dimension, graph):
    rng = np.random.default_rng(dimension)
    points = rng.random((800, dimension)) @ np.linalg.qr(rng.normal(size=(8, 8)))[0][:dimension]
    regime = propagate(points=points, values={"0": 1}, **graph).diagnostics.regime
    assert regime.intrinsic_dimension == pytest.approx(dimension, rel=0.15)


@pytest.mark.parametrize(
    ("epsilon", "s", "expected"),
    [
        (0.15, 16, "too_sparse"),  # below 0.192
        (0.3, 1, "ill_posed"),
        (0.3, 2, "ill_posed"),  # above 0.224
        (0.21, 2, "open"),  # above 0.05
        (0.3, 16, "supported"),  # below 0.688
        (0.55, 40, "proven"),  # from 0.497 to 0.735
    ],
)
def test_theory_regime_follows_epsilon_and_s(epsilon, s, expected):
    request = {"points": 7 * make_torus_request(400)["points"], "values": {"0": 1}, "period": 7}
    regime = propagate(**request, epsilon=7 * epsilon, s=s).diagnostics.regime
    assert regime.theory == expected
    assert regime.thresholds.supported_below == pytest.approx(7 * 400 ** (-1 / s))


def test_thresholds_scale_with_extent_without_period():
    square = 300 * np.random.default_rng(0).random((1000, 2))
    thresholds = propagate(
        points=square, values={"0": 1}, epsilon=9, s=4
    ).diagnostics.regime.thresholds
    assert thresholds.ill_posed_above == pytest.approx(300 * 1000**-0.125, rel=0.05)
