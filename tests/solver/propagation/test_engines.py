"""Every engine and solver against an independent reference, within its own error estimate."""

import functools
from collections import Counter

import numpy as np
import pytest

from service.context import create_memory_context
from solver.common.cache import NullCache
from solver.common.errors import IllConditionedError
from solver.graph.build import build_graph_from_edges
from solver.graph.types import GraphConfig
from solver.methods.conjugate_gradient import ConjugateGradientSolver
from solver.methods.covariance import DenseEngine
from solver.methods.engine_factory import create_factorization_engine, create_polynomial_engine
from solver.methods.feature_kernel import FeatureKernel
from solver.methods.kriging import KrigingSolver
from solver.methods.types import CovarianceModel
from solver.propagation.component import Component
from solver.propagation.component_solver import MAX_ERROR, solve_component
from solver.spectrum.chebyshev import Interval
from solver.spectrum.laurent import fit_laurent_series
from solver.spectrum.provider import get_spectrum_provider
from tests.support.datasets import make_model_graph
from tests.support.reference import (
    DenseProblem,
    compute_gaussian_posterior,
    compute_precise_minimizer,
)

LAPLACIANS = ["combinatorial", "random_walk"]
SMALL, MEDIUM = 36, 700
CACHE = create_memory_context().open_cache()


def make_component(graph, nodes, cache=CACHE):
    features = graph.geometry.features if graph.geometry else None
    kernel = None if features is None else FeatureKernel(features)
    return Component(get_spectrum_provider(graph, 0, cache), nodes, kernel)


def label_random_nodes(graph, count, seed, columns=1):
    generator = np.random.default_rng(seed)
    nodes = np.sort(generator.choice(graph.node_count, count, replace=False))
    targets = generator.random((count, columns))
    return make_component(graph, nodes), (targets - targets.min()) / np.ptp(targets)


def make_engine(name, component, count):
    provider = component.provider
    if name == "dense":
        return DenseEngine(provider.laplacian, provider.get_full())
    spectrum = provider.get_lowest(count, precise=name != "float32")
    if name == "factorization":
        return create_factorization_engine(provider, spectrum)
    return create_polynomial_engine(provider, spectrum, use_float32=name == "float32")


def solve_by_kriging(component, engine, model, targets, tolerance):
    rtol = max(tolerance, 1e-9) * 20
    covariance = component.get_covariance(engine, component.nodes, model.s, rtol)
    return KrigingSolver(covariance, model).solve(targets, tolerance)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("name", ["indicator", "gaussian", "plane", "ring", "chords"])
def test_small_graphs_match_high_precision_reference(name, laplacian):
    graph, success_counts = make_model_graph(name, SMALL, laplacian), Counter()
    for s, count in [(s, count) for s in (0.5, 1, 1.5, 2, 4, 8, 16, 32) for count in (2, 7, 30)]:
        component, targets = label_random_nodes(graph, count, seed=count)
        expected = compute_precise_minimizer(
            name, SMALL, laplacian, component.nodes, targets[:, 0], s
        )
        size = max(1, np.abs(expected).max())
        try:
            solution = solve_component(component, CovarianceModel(s), targets).solution
        except IllConditionedError:
            assert size > 1e4, f"s = {s} with {count} labels is rejected, but its solution is small"
        else:
            error = np.abs(solution.values[:, 0] - expected).max()
            assert error <= min(solution.error, 1e-8 * size), (s, count)
            assert solution.error <= MAX_ERROR

        for engine in ("dense", "float64", "factorization"):
            try:
                with np.errstate(all="ignore"):
                    instance = make_engine(engine, component, 10)
                    solution = solve_by_kriging(
                        component, instance, CovarianceModel(s), targets, 1e-11
                    )
            except np.linalg.LinAlgError:
                assert s > 2, (engine, s, count)
                continue
            error = np.abs(solution.values[:, 0] - expected).max()
            if solution.error <= MAX_ERROR:
                assert error <= solution.error, (engine, s, count)
                success_counts[engine] += s > 2
            assert s > 2 or error <= 1e-8 * size, (engine, s, count)
    # Each engine must solve at least half of the 12 cases with s > 2.
    assert len(success_counts) == 3
    assert min(success_counts.values()) >= 6, success_counts


@functools.cache
def get_dense_problem(name, laplacian):
    weights = make_model_graph(name, MEDIUM, laplacian).weights.toarray()
    return DenseProblem(weights, laplacian == "random_walk")


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("name", ["tent", "plane", "blobs", "chords"])
def test_iterative_engines_match_dense_solve(name, laplacian):
    graph = make_model_graph(name, MEDIUM, laplacian)
    for s, count, columns in [(0.5, 5, 1), (1, 30, 3), (1.5, 2, 1), (2, 20, 18), (3, 30, 2)]:
        component, targets = label_random_nodes(graph, count, count, columns)
        expected = get_dense_problem(name, laplacian).compute_minimizer(component.nodes, targets, s)
        for engine, tolerance in [
            ("float32", 5e-4),
            ("float64", 5e-4),
            ("float64", 1e-7),
            ("factorization", 1e-6),
        ]:
            if engine == "float32" and s > 2:
                continue
            solution = solve_by_kriging(
                component,
                make_engine(engine, component, 32),
                CovarianceModel(s),
                targets,
                tolerance,
            )
            assert np.abs(solution.values - expected).max() <= solution.error + 2e-8, (engine, s)
            assert solution.error <= (10 if engine == "float32" else 1) * MAX_ERROR, (engine, s)


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize("name", ["plane", "blobs", "chords"])
@pytest.mark.parametrize(
    ("s", "direct"), [(1, False), (1.5, False), (2, False), (2, True), (3, True)]
)
def test_conjugate_gradient_matches_dense_solve(name, laplacian, s, direct):
    component, targets = label_random_nodes(
        make_model_graph(name, MEDIUM, laplacian), 200, 1, columns=16
    )
    expected = get_dense_problem(name, laplacian).compute_minimizer(component.nodes, targets, s)
    engine = make_engine("float32" if s == 1 else "float64", component, 32)
    solution = ConjugateGradientSolver(engine, component.nodes, s, 0.0, direct, 20_000).solve(
        targets, 5e-4
    )
    assert np.abs(solution.values - expected).max() <= solution.error + 1e-9
    assert solution.error <= MAX_ERROR


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_float32_conjugate_gradient_converges_on_weakly_attached_cluster(laplacian):
    generator = np.random.default_rng(0)
    body = make_model_graph("blobs", MEDIUM, laplacian).weights.tocoo()
    cluster = MEDIUM + np.column_stack(np.triu_indices(12, 1))
    edges = np.vstack(
        [
            np.column_stack([body.row, body.col, body.data]),
            np.column_stack([cluster, generator.uniform(0.1, 1, len(cluster))]),
            [0, MEDIUM, 1e-3],
        ]
    )
    graph = build_graph_from_edges(
        f"weak {laplacian}", edges, MEDIUM + 12, GraphConfig(laplacian=laplacian)
    )
    nodes = np.sort(graph.node_of_point[generator.choice(MEDIUM, 200, replace=False)])
    targets = generator.random((200, 3))
    dense = DenseProblem(graph.weights.toarray(), laplacian == "random_walk")
    engine = make_engine("float32", make_component(graph, nodes), 32)
    solution = ConjugateGradientSolver(engine, nodes, 1, 0.0, False, 20_000).solve(targets, 5e-4)
    assert solution.values.dtype == np.float32
    error = np.abs(solution.values - dense.compute_minimizer(nodes, targets, 1)).max()
    assert error <= solution.error <= MAX_ERROR


@pytest.mark.parametrize("engine", ["dense", "float64", "factorization"])
@pytest.mark.parametrize(("blend", "nugget"), [(0.3, 0.0), (0.0, 0.1), (3.0, 0.01)])
def test_blend_and_noise_match_gaussian_process(engine, blend, nugget):
    graph, s = make_model_graph("blobs", MEDIUM, "random_walk"), 1.5
    component, targets = label_random_nodes(graph, 25, 3, columns=2)
    nodes, features = component.nodes, graph.geometry.features[:, :-2]
    kernel = np.exp(-((features[:, None] - features) ** 2).sum(axis=2) / 2)
    prior = get_dense_problem("blobs", "random_walk").compute_covariance(s)
    prior = prior / np.median(np.diag(prior)[nodes]) + blend * kernel

    instance, model = make_engine(engine, component, 32), CovarianceModel(s, blend, nugget)
    solution = solve_by_kriging(component, instance, model, targets, 1e-9)
    assert solution.values == pytest.approx(
        compute_gaussian_posterior(prior, nodes, targets, nugget)[0], abs=1e-7
    )

    refits = [
        compute_gaussian_posterior(
            prior, np.delete(nodes, index), np.delete(targets, index, axis=0), nugget
        )[0][node]
        for index, node in enumerate(nodes)
    ]
    fit = component.get_covariance(instance, nodes, s, 1e-8).fit(model)
    assert fit.predict_leave_one_out(targets) == pytest.approx(np.array(refits), abs=1e-6)


@pytest.mark.parametrize("direct", [False, True])
def test_conjugate_gradient_with_noise_matches_kriging(direct):
    component, targets = label_random_nodes(
        make_model_graph("plane", MEDIUM, "random_walk"), 150, 4
    )
    engine, model = make_engine("float64", component, 32), CovarianceModel(2, nugget=0.01)
    expected = solve_by_kriging(component, engine, model, targets, 1e-9)
    nugget = component.to_engine_units(model.nugget, 2, engine)
    solution = ConjugateGradientSolver(engine, component.nodes, 2, nugget, direct, 20_000).solve(
        targets, 1e-6
    )
    assert solution.values == pytest.approx(expected.values, abs=1e-5)
    assert solution.objectives == pytest.approx(expected.objectives, rel=1e-4)


@pytest.mark.parametrize("name", ["plane", "blobs"])
def test_large_graphs_solve_moderate_exponents_without_full_spectrum(name):
    graph = make_model_graph(name, 7000, "random_walk")
    for s in (1, 1.5, 2, 3, 4):
        component, targets = label_random_nodes(graph, 20, 5)
        result = solve_component(component, CovarianceModel(s), targets)
        reference = solve_by_kriging(
            component, make_engine("float64", component, 64), CovarianceModel(s), targets, 1e-8
        )
        assert result.engine.name != "dense"
        assert (
            np.abs(result.solution.values - reference.values).max()
            <= result.solution.error + reference.error
        )


def test_engine_is_selected_by_cost():
    def get_engine_name(name, n):
        component, targets = label_random_nodes(make_model_graph(name, n, "random_walk"), 5, 0)
        return solve_component(component, CovarianceModel(2), targets).engine.name

    assert get_engine_name("blobs", MEDIUM) == "dense"
    assert get_engine_name("blobs", 7000) == "polynomial"
    assert get_engine_name("ring", 20_000) == "factorization"


def test_solve_is_deterministic():
    graph = make_model_graph("blobs", 7000, "random_walk")
    nodes, targets = np.arange(0, 7000, 500), np.eye(2)[np.arange(14) % 2]
    first, second = (
        solve_component(make_component(graph, nodes, NullCache()), CovarianceModel(2), targets)
        for _ in range(2)
    )
    assert (first.solution.values == second.solution.values).all()


@pytest.mark.parametrize("s", [0.5, 1.5, 2.7])
def test_laurent_series_needs_few_solves_at_small_cutoff(s):
    cutoff, eigenvalues = 2e-5, np.geomspace(2e-5, 2, 20_001)
    of_inverse, of_laplacian = fit_laurent_series(Interval(0.5, 1 / cutoff), s, 1e-4, 1e-9)
    power = (eigenvalues / cutoff) ** -s
    error = np.abs(of_inverse(1 / eigenvalues) + of_laplacian(eigenvalues) - power)
    assert (error <= 1.2 * (1e-4 * power + 1e-9)).all()
    assert of_inverse.degree <= 30
