import sys

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.special import erf

from examples import eigenvector_size, transition
from examples.experiment import generate_uniform_points
from tests.support.datasets import (
    make_torus_request,
)
from tests.support.reference import compute_distances, compute_laplacian, compute_torus_error
from tests.support.requests import propagate


@pytest.fixture(scope="module")
def mean_errors():
    repeats_by_size = {250: 50, 500: 50, 1000: 40, 2000: 12}
    return {
        n: np.mean(
            [transition.compute_errors(generate_uniform_points(n, r)) for r in range(repeats)],
            axis=0,
        )
        for n, repeats in repeats_by_size.items()
    }


def test_transition_is_within_7_percent_of_published_fits(mean_errors):
    for n, errors in mean_errors.items():
        published = [0.6541 * n**-0.05, 0.7312 * n**-0.06]
        np.testing.assert_allclose(transition.find_transition(errors), published, rtol=0.07)


def test_error_decreases_with_n_in_well_posed_range(mean_errors):
    well_posed = [errors[transition.RADII <= 0.38].mean() for errors in mean_errors.values()]
    assert np.all(np.diff(well_posed) < 0)
    assert well_posed[-1] < well_posed[0] / 2


@pytest.mark.parametrize("epsilon", [0.25, 0.45, 0.6])
def test_experiment_solver_matches_service(epsilon):
    request = make_torus_request(400)
    expected = compute_torus_error(request, propagate(**request, epsilon=epsilon))
    assert transition.compute_errors(request["points"], [epsilon])[0] == pytest.approx(
        expected, rel=1e-3
    )


def test_transition_of_error_function_curve():
    actual = transition.find_transition(erf((transition.RADII - 0.443) / 0.03 / np.sqrt(2)))
    np.testing.assert_allclose(actual, [0.443, 0.443 + np.hypot(0.03, 0.01)], atol=1e-3)


def test_largest_eigenvectors_match_dense_decomposition():
    points = generate_uniform_points(150, 0)
    epsilon = eigenvector_size.build_minimal_connected_graph(points).config.epsilon * (1 + 1e-12)
    shorter = compute_distances(points, 1)[
        compute_distances(points, 1) < epsilon * (1 - 1e-9)
    ].max()
    assert np.linalg.eigvalsh(compute_laplacian(points, shorter, 1))[1] < 1e-10
    values, vectors = np.linalg.eigh(compute_laplacian(points, epsilon, 1))
    assert values[1] > 1e-6
    sup_norms = np.abs(vectors).max(axis=0) * np.sqrt(150)
    largest = [np.argmax(sup_norms[: int(4 / epsilon**power)]) for power in (0.5, 1)]
    expected = np.column_stack([values * 8 / (np.pi * 150 * epsilon**4), sup_norms])[largest]
    np.testing.assert_allclose(
        eigenvector_size.find_largest_eigenvectors(points)[:2], expected, 1e-6
    )


@pytest.mark.parametrize("example", [transition, eigenvector_size])
def test_command_draws_figure_and_resumes_from_saved_samples(
    example, tmp_path, monkeypatch, capsys
):
    options = ["--sizes", "100", "200", "--repeats", "3", "--keep", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["example", *options, "--output", str(tmp_path / "f.png")])
    example.main()
    table = capsys.readouterr().out
    assert "published" in table
    assert imread(tmp_path / "f.png").std() > 0
    monkeypatch.setattr("examples.experiment.generate_uniform_points", None)
    example.main()
    assert capsys.readouterr().out == table
