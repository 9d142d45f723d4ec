from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_moons

from service.context import create_memory_context
from service.settings import Settings
from solver import TooLargeError
from tests.support.datasets import (
    label_first_rows,
    label_first_rows_per_class,
    make_labels,
    make_torus_request,
)
from tests.support.requests import get_warning_codes, propagate, record_stages, run_operation

POINTS = np.random.default_rng(0).random((120, 2))
HEIGHTS = np.sin(4 * POINTS[:, 0]) + POINTS[:, 1]

sweep = partial(run_operation, "sweep")


@pytest.mark.parametrize(("n", "radii"), [(300, [0.2, 0.3, 0.2, 0.5]), (5600, [0.03])])
def test_one_spectrum_per_radius_without_cache(n, radii):
    request = {**make_torus_request(n), "s": [1, 1.5, 2, 4, 16], "epsilon": radii}
    stages, single_s_stages = [], []
    with record_stages(stages):
        response = sweep(create_memory_context(Settings(memory_cache_bytes=1)), **request)
    with record_stages(single_s_stages):
        sweep(**{**request, "s": [1.5], "epsilon": sorted(set(radii))})
    # An iterative eigensolver reports many times, so compare with one cached solve per radius.
    assert stages.count("spectrum") == single_s_stages.count("spectrum") >= len(set(radii))
    pairs = [(result.epsilon, result.s) for result in response.results]
    assert pairs == [(epsilon, s) for epsilon in radii for s in request["s"]]


@pytest.mark.parametrize("kind", ["values", "labels"])
def test_each_result_matches_separate_solves(kind):
    targets = HEIGHTS if kind == "values" else np.digitize(HEIGHTS, [0.7, 1.3])
    request = {"points": POINTS, kind: label_first_rows(targets, 12)}
    for row in sweep(**request, s=[1, 3], epsilon=[0.25, 0.5]).results:
        pair, context = {"s": row.s, "epsilon": row.epsilon}, create_memory_context()
        regime = propagate(context, **request, **pair).diagnostics.regime
        assert (row.spikiness, row.overshoot) == pytest.approx((regime.spikiness, regime.overshoot))
        training_sets = [{kind: make_labels(np.delete(range(12), i), targets)} for i in range(12)]
        held_out = [
            propagate(context, points=POINTS, **pair, **training_set).predictions
            for training_set in training_sets
        ]
        residuals = np.diag(np.array(held_out)) - targets[:12]
        expected = np.sqrt(np.mean(residuals**2)) if kind == "values" else np.mean(residuals != 0)
        assert row.loo_error == pytest.approx(expected, rel=1e-6)


def test_recommendation_minimizes_loo_error_with_many_labels():
    request = {"points": POINTS, "values": label_first_rows(HEIGHTS, 25)}
    response = sweep(**request, s=[1, 2, 4, 16], epsilon=[0.2, 0.3, 0.5, 2])
    stable = [row for row in response.results if row.collapsed is False and row.overshoot <= 8]
    assert 1 < len(stable) < len(response.results)
    assert response.recommended == min(stable, key=lambda row: row.loo_error)


def test_recommendation_avoids_collapse_on_torus():
    best = sweep(
        **{**make_torus_request(600), "s": [1, 16]}, epsilon=[0.02, 0.1, 0.2, 0.4, 0.6]
    ).recommended
    assert (best.s, best.epsilon) == (16, 0.4)


def test_recommendation_is_accurate_on_moons_with_two_labels():
    points, classes = make_moons(300, noise=0.08, random_state=22)
    request = {"points": points, "labels": label_first_rows_per_class(classes, 1)}
    best = sweep(**request, epsilon=[0.03, 0.1, 0.25, 0.5, 1, 2]).recommended
    response = propagate(**request, s=best.s, epsilon=best.epsilon)
    assert get_warning_codes(response) == []
    assert np.mean(response.predictions == classes) > 0.97


def test_disconnected_graph_is_not_recommended():
    response = sweep(**make_torus_request(200), epsilon=[0.001, 0.7])
    assert (response.recommended, get_warning_codes(response)) == (None, ["no_sound_pair"])


def test_recommendation_with_unreached_points_warns():
    response = sweep(points=np.vstack([POINTS, [9, 9]]), values={"0": 0, "1": 1}, epsilon=0.25)
    assert get_warning_codes(response) == ["unreached_points"]
    assert response.recommended.reached == 120 / 121


def test_only_s_varies_without_epsilon():
    path = {"edges": [[i, i + 1] for i in range(29)], "nodes": 30}
    for data in (path, {"points": POINTS}):
        response = sweep(**data, values={"0": 0, "29": 1}, s=[1, 2])
        assert [(row.s, row.epsilon) for row in response.results] == [(1, None), (2, None)]
        assert response.recommended in response.results


@pytest.mark.parametrize(
    ("n", "radius_count", "s_count", "field"),
    [(50, 101, 1, "epsilon"), (50, 1, 2001, "s"), (5000, 40, 5, "epsilon"), (10**5, 1, 500, "s")],
)
def test_oversized_sweep_is_rejected_before_computing(n, radius_count, s_count, field):
    lists = {"epsilon": np.linspace(1, 2, radius_count), "s": np.linspace(1, 2, s_count)}
    stages = []
    with record_stages(stages), pytest.raises(TooLargeError) as error:
        sweep(points=np.arange(float(n)), values={"0": 0, "9": 1}, **lists)
    assert (error.value.code, error.value.field, stages) == ("sweep_too_large", field, [])


def test_edge_limit_is_checked_before_any_spectrum():
    stages = []
    with record_stages(stages), pytest.raises(TooLargeError) as error:
        sweep(
            create_memory_context(Settings(max_edges=5000)),
            **make_torus_request(300),
            epsilon=[0.1, 0.6],
        )
    assert error.value.code == "too_many_edges"
    assert "spectrum" not in stages


def test_sweep_of_stored_graph_over_http(http):
    graph = http.post("/v1/graphs", json={"points": POINTS.tolist()}).json()["id"]
    body = {"graph_id": graph, "values": {"0": 0, "1": 1}, "s": [2, 4], "epsilon": [0.25, 2]}
    assert http.post("/v1/sweep", json=body).json()["recommended"]["epsilon"] == 0.25
    response = http.post("/v1/sweep", json={**body, "epsilon": [0.3] * 101})
    assert (response.status_code, response.json()["error"]["code"]) == (413, "sweep_too_large")
    assert http.post("/v1/sweep", json={**body, "s": []}).status_code == 422
