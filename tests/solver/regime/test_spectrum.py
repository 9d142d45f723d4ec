from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference import compute_laplacian
from tests.support.requests import run_operation

PROFILES = ["indicator", "tent", "gaussian"]
SQUARED_FREQUENCIES = {  # The lowest nonzero |k|² by dimension, with multiplicity.
    1: np.repeat([1, 4, 9], 2),
    2: np.repeat([1, 2, 4], 4),
    3: np.repeat([1, 2], [6, 12]),
}

compute_spectrum = partial(run_operation, "spectrum")


def compare_with_continuum(dimension, **request):
    """Return the largest relative eigenvalue error, and the nonzero eigenvalues over 4π²."""
    squares = SQUARED_FREQUENCIES[dimension]
    values = compute_spectrum(**request, count=len(squares) + 2).eigenvalues / (4 * np.pi**2)
    assert values[0] == 0
    return np.abs(values[1:-1] / squares - 1).max(), values[1:]


@pytest.mark.parametrize("weight", PROFILES)
def test_random_torus_eigenvalues_converge_to_continuum(weight):
    points = np.random.default_rng(0).random((3200, 2))
    coarse, _ = compare_with_continuum(
        2, points=points[:300], epsilon=0.25, period=1, weight=weight
    )
    fine, values = compare_with_continuum(2, points=points, epsilon=0.12, period=1, weight=weight)
    assert fine < 0.65 * coarse
    assert values[:4].mean() == pytest.approx(1, abs=0.1)
    assert sorted(np.argsort(np.diff(values[:9]))[-2:] + 1) == [4, 8]


@pytest.mark.parametrize("weight", PROFILES)
@pytest.mark.parametrize(
    ("dimension", "side", "epsilon", "tolerance"), [(2, 48, 0.098, 0.08), (3, 14, 0.203, 0.2)]
)
def test_grid_has_exact_multiplicities(dimension, side, epsilon, tolerance, weight):
    grid = np.indices((side,) * dimension).reshape(dimension, -1).T / side
    error, values = compare_with_continuum(
        dimension, points=grid, epsilon=epsilon, period=1, weight=weight
    )
    assert error < tolerance
    steps = np.diff([*SQUARED_FREQUENCIES[dimension], 99]) > 0
    assert list(np.diff(values) > 1e-6) == list(steps)


def test_eigenvalues_converge_to_continuum_in_three_dimensions():
    points = np.random.default_rng(0).random((2500, 3))
    coarse, _ = compare_with_continuum(3, points=points[:300], epsilon=0.4, period=1)
    fine, values = compare_with_continuum(3, points=points, epsilon=0.22, period=1)
    assert fine < 0.65 * coarse
    assert values[:6].mean() == pytest.approx(1, abs=0.15)
    assert sorted(np.argsort(np.diff(values))[-2:] + 1) == [6, 18]


@pytest.mark.parametrize("weight", PROFILES)
def test_circle_is_scaled_by_intrinsic_dimension(weight):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 1000)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.pi)
    request = {"weight": weight, "intrinsic_dimension": 1}
    assert compare_with_continuum(1, points=circle, epsilon=0.05, **request)[0] < 0.15


@pytest.mark.parametrize("options", [{}, {"epsilon": 2.0}])
def test_six_clusters_have_six_zero_eigenvalues(options):
    points = np.random.default_rng(0).random((6, 30, 2)) + 100 * np.arange(6)[:, None, None]
    values = compute_spectrum(points=points.reshape(-1, 2), count=10, **options).eigenvalues
    assert list(values == 0) == [True] * 6 + [False] * 4


def test_count_is_capped_at_node_count():
    path = {"edges": [[i, i + 1] for i in range(4)], "nodes": 5, "laplacian": "combinatorial"}
    expected = 2 - 2 * np.cos(np.pi * np.arange(5) / 5)
    np.testing.assert_allclose(
        compute_spectrum(**path, count=10**6).eigenvalues, expected, atol=1e-12
    )


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0.05, 0.8))
def test_epsilon_graph_eigenpairs_are_orthonormal(seed, n, epsilon):
    points = np.random.default_rng(seed).random((n, 2))
    response = compute_spectrum(points=points, epsilon=epsilon, count=25, vectors=True)
    matrix = compute_laplacian(points, epsilon) * 8 / (np.pi * n * epsilon**4)
    vectors, values = response.eigenvectors, response.eigenvalues
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[:25], atol=1e-7)
    np.testing.assert_allclose(vectors @ matrix, values[:, None] * vectors, atol=1e-7)
    np.testing.assert_allclose(vectors @ vectors.T / n, np.eye(len(values)), atol=1e-10)
    np.testing.assert_allclose(response.sup_norms, np.abs(vectors).max(axis=1))


def test_random_walk_eigenvectors_are_degree_orthonormal():
    points = np.random.default_rng(0).random((60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    response = compute_spectrum(points=points, epsilon=0.45, laplacian="random_walk", vectors=True)
    matrix, vectors = compute_laplacian(points, 0.45), response.eigenvectors
    weighted = vectors * np.diag(matrix)
    np.testing.assert_allclose(
        vectors @ matrix, response.eigenvalues[:, None] * weighted, atol=1e-10
    )
    np.testing.assert_allclose(weighted @ vectors.T / np.trace(matrix), np.eye(10), atol=1e-10)


def test_overflowing_eigenvalue_is_null(http):
    points = np.random.default_rng(0).normal(size=(12, 784)) * 1e-4
    body = {"points": points.tolist(), "epsilon": 0.005, "count": 2}
    assert http.post("/v1/spectrum", json=body).json()["eigenvalues"] == [0, None]
