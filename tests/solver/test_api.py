"""The public solver functions, called with arrays and without the service."""

import gc
import subprocess
import sys
import weakref
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from service.context import create_memory_context
from solver import (
    GraphSource,
    InvalidInputError,
    LabeledData,
    SolveOptions,
    audit_labels,
    build_graph,
    compute_spectrum,
    is_graph_ready,
    project_points,
    propagate_labels,
    suggest_points,
    sweep_parameters,
)
from tests.support.datasets import label_first_rows, make_moons
from tests.support.requests import propagate

POINTS, CLASSES = make_moons(300, seed=0, noise=0.05)
LABELS = LabeledData(np.arange(20), CLASSES[:20], class_count=2)
VALUES = LabeledData(np.arange(20), POINTS[:20])
PATH = np.array([[index, index + 1, 1.0] for index in range(4)])


@pytest.fixture(scope="module")
def graph():
    return build_graph(POINTS)


def test_default_propagation_equals_service_response(graph):
    result = propagate_labels(graph, LABELS, queries=POINTS[:4] + 0.01)
    response = propagate(points=POINTS, labels=label_first_rows(CLASSES, 20))
    np.testing.assert_array_equal(result.predictions, CLASSES)
    np.testing.assert_array_equal(result.queries.predictions, CLASSES[:4])
    np.testing.assert_allclose(result.confidence, response.confidence, rtol=1e-6)
    assert (result.scores.shape, result.std, result.warnings) == ((300, 2), None, ())
    assert result.graph == graph.graph
    with pytest.raises(FrozenInstanceError):
        result.predictions = None


def test_real_values_have_standard_deviations(graph):
    result = propagate_labels(graph, VALUES, SolveOptions(noise=0))
    assert np.abs(result.predictions - POINTS).mean() < 0.05
    assert (result.std[:20] == 0).all()
    assert (result.std[20:] > 0).all()
    assert result.confidence is None


def test_path_graph_is_interpolated_linearly():
    source = GraphSource.from_edges(PATH, 6)
    labels = LabeledData(np.array([0, 4]), np.array([[0.0], [4.0]]))
    result = propagate_labels(source, labels, SolveOptions(s=1))
    np.testing.assert_allclose(result.predictions[:, 0], [0, 1, 2, 3, 4, np.nan], atol=1e-12)
    assert [warning.code for warning in result.warnings] == ["unreached_points"]


def test_attempts_list_every_method_and_best_one_gives_result():
    graph = build_graph(np.random.default_rng(0).random((1300, 2)))
    labels = LabeledData(np.arange(60), np.arange(60) % 2, class_count=2)
    solver = propagate_labels(graph, labels, SolveOptions(s=8)).solver
    first, second = solver.attempts
    assert (first.stage, first.outcome, second.stage) == ("default", "inaccurate", "full")
    best = min(solver.attempts, key=lambda attempt: attempt.error_estimate)
    assert (best.engine, best.error_estimate) == (
        solver.method,
        pytest.approx(solver.error_estimate),
    )


def test_auto_epsilon_replaces_nearest_neighbor_graph(graph):
    result = propagate_labels(graph, LABELS, auto_epsilon=True)
    explicit = propagate_labels(build_graph(POINTS, epsilon=result.graph.epsilon), LABELS)
    np.testing.assert_array_equal(result.scores, explicit.scores)
    assert result.graph.laplacian == "combinatorial"


def test_suggestions_are_distinct_unlabeled_points(graph):
    assert len(set(suggest_points(graph, LABELS, count=5).indices) - set(LABELS.indices)) == 5
    empty = LabeledData(np.arange(0), np.arange(0), class_count=2)
    assert set(CLASSES[suggest_points(graph, empty, count=4).indices]) == {0, 1}


def test_audit_finds_flipped_label(graph):
    targets = CLASSES[:100].copy()
    targets[7] ^= 1
    result = audit_labels(graph, LabeledData(np.arange(100), targets, 2), count=1)
    assert (*result.indices, *result.given, *result.suggested) == (7, targets[7], CLASSES[7])
    assert result.accuracy > 0.95


def test_sweep_keeps_grid_order_and_avoids_collapse(graph):
    result = sweep_parameters(graph, LABELS, [2, 1], [0.25, 5.0])
    assert [(t.epsilon, t.s) for t in result.trials] == [(0.25, 2), (0.25, 1), (5, 2), (5, 1)]
    assert result.recommended.epsilon == 0.25


def test_spectrum_of_path_graph_matches_closed_form():
    source = GraphSource.from_edges(PATH, 5, laplacian="combinatorial")
    result = compute_spectrum(source, 3, with_vectors=True)
    np.testing.assert_allclose(result.eigenvalues, 2 - 2 * np.cos(np.arange(3) * np.pi / 5))
    assert result.eigenvectors.shape == (3, 5)


def test_projection_keeps_planar_points(graph):
    result = project_points(graph)
    assert result.method == "as_given"
    assert np.corrcoef(result.coordinates[:, 0], POINTS[:, 0])[0, 1] == pytest.approx(1)


def test_invalid_labels_are_rejected(graph):
    with pytest.raises(ValueError, match="shape"):
        LabeledData(np.arange(3), np.zeros(3))
    with pytest.raises(InvalidInputError) as raised:
        propagate_labels(graph, LabeledData(np.arange(0), np.arange(0), 2))
    assert raised.value.code == "no_labels"


def test_arrays_are_read_only_on_cache_miss():
    cache, reads = create_memory_context().open_cache(), []

    def read_arrays():
        reads.append("points")
        return {"points": POINTS}

    source = replace(GraphSource.from_points(POINTS), load_arrays=read_arrays)
    assert not is_graph_ready(source, cache)
    build_graph(source, precompute_spectra=True, cache=cache)
    assert is_graph_ready(source, cache)
    propagate_labels(source, LABELS, cache=cache)
    assert reads == ["points"]


@pytest.mark.parametrize("labels", [LABELS, VALUES])
def test_cached_solution_does_not_retain_request_cache(graph, labels):
    context = create_memory_context()
    reference = weakref.ref(cache := context.open_cache())
    propagate_labels(graph, labels, cache=cache)
    del cache
    gc.collect()
    assert reference() is None
    propagate_labels(graph, labels, cache=(cache := context.open_cache()))
    assert cache.get_status("solution") == "hit"


IMPORT_SCRIPT = """
import importlib, pkgutil, numpy, scipy.linalg, threadpoolctl
threadpoolctl.threadpool_limits(2, "blas")
def get_thread_counts():
    return {p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"}
assert get_thread_counts() == {2}
for package in map(importlib.import_module, ["solver", "service"]):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
assert get_thread_counts() == {2}, "after the imports"
importlib.import_module("solver").build_graph(numpy.eye(5))
assert get_thread_counts() == {2}, "after a call"
"""


def test_imports_and_calls_leave_blas_threads_unchanged():
    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT], check=True)
