"""The method tables, and the independence of the statistical model from the cost model."""

from dataclasses import replace

import numpy as np
import pytest

from solver import LabeledData, NullCache, build_graph, propagate_labels
from solver.methods.planner import CG, DIRECT, KRIGING, SPECTRAL, ProblemProfile, plan_methods
from solver.methods.types import CovarianceModel
from solver.propagation.candidates import is_low_dimensional
from solver.spectrum import cost_model
from solver.spectrum.provider import get_spectrum_provider
from tests.support.datasets import make_blobs, make_model_graph

SERIES = ["default", "float64", "precise"]


def make_plan(model, node_count, label_count=10, **changes):
    profile = ProblemProfile(
        model,
        exponents=(model.s,),
        node_count=node_count,
        label_count=label_count,
        has_many_labels=label_count > 600,
        prefers_dense=node_count <= 1200,
        many_solves=False,
    )
    return plan_methods(replace(profile, **changes))


@pytest.mark.parametrize(
    ("model", "node_count", "many_solves", "expected"),
    [
        (CovarianceModel(2), 1000, False, ["full"]),
        (CovarianceModel(2), 1000, True, ["full"]),
        (CovarianceModel(2), 5000, False, [*SERIES, "full"]),
        (CovarianceModel(2), 5001, False, [*SERIES, "extended", "full"]),
        (CovarianceModel(2), 8001, False, [*SERIES, "extended"]),
        (CovarianceModel(2), 10**6, False, SERIES),
        (CovarianceModel(2), 7000, True, SERIES),
        (CovarianceModel(65), 8000, False, ["full"]),
        (CovarianceModel(65), 8001, False, []),
        (CovarianceModel(2, truncate=40), 1000, False, ["truncated"]),
        (CovarianceModel(2, truncate=40), 7000, False, ["truncated"]),
    ],
)
def test_stages_follow_graph_size_and_model(model, node_count, many_solves, expected):
    assert [m.stage for m in make_plan(model, node_count, many_solves=many_solves)] == expected


@pytest.mark.parametrize(
    ("model", "node_count", "label_count", "expected"),
    [
        (CovarianceModel(2), 1000, 200, (SPECTRAL,)),
        (CovarianceModel(2), 1000, 201, (KRIGING, SPECTRAL)),
        (CovarianceModel(2, blend=1), 1000, 10, (KRIGING,)),
        (CovarianceModel(2, nugget=1), 1000, 10, (KRIGING,)),
        (CovarianceModel(2), 50_000, 600, (KRIGING,)),
        (CovarianceModel(2), 50_000, 601, (KRIGING, DIRECT, CG)),
        (CovarianceModel(1.5), 50_000, 601, (KRIGING, CG)),
        (CovarianceModel(9), 50_000, 601, (KRIGING,)),
        (CovarianceModel(2), 50_000, 12_001, (DIRECT, CG)),
    ],
)
def test_solvers_follow_label_count_and_model(model, node_count, label_count, expected):
    assert make_plan(model, node_count, label_count)[0].solvers == expected


def test_detrending_depends_on_sizes_and_not_on_the_stage():
    model = CovarianceModel(1, blend=1)
    assert [method.detrend for method in make_plan(model, 4000, 700)] == [True] * 4
    assert not any(method.detrend for method in make_plan(model, 3000, 700))
    assert not any(method.detrend for method in make_plan(model, 4000, 600))


@pytest.mark.parametrize(("name", "expected"), [("plane", True), ("ring", True), ("blobs", False)])
def test_curves_and_surfaces_are_low_dimensional(name, expected):
    graph = make_model_graph(name, 7000, "random_walk")
    assert (
        is_low_dimensional(graph, get_spectrum_provider(graph, 0, NullCache()).laplacian)
        == expected
    )


@pytest.mark.parametrize(
    ("node_count", "options", "estimator", "factor"),
    [
        (3200, {}, "estimate_inverse_spectrum_seconds", 1e6),
        (1300, {"epsilon": 0.8}, "estimate_dense_spectrum_seconds", 1e-6),
    ],
)
def test_scaling_cost_model_changes_method_but_not_model(
    monkeypatch, node_count, options, estimator, factor
):
    points, _ = make_blobs(node_count, 1, 2, seed=0)
    graph, labels = build_graph(points, **options), LabeledData(np.arange(30), points[:30, :1])
    before = propagate_labels(graph, labels).solver
    original = getattr(cost_model, estimator)
    monkeypatch.setattr(cost_model, estimator, lambda laplacian: factor * original(laplacian))
    after = propagate_labels(graph, labels).solver
    assert after.method != before.method
    assert (after.s, after.blend) == (before.s, before.blend)
