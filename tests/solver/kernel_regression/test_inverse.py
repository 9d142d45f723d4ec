"""Inverse problems, each checked against a plain matrix formula or a fine discretization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from tests.solver.kernel_regression.helpers import (
    compute_rmse,
    fit_request,
    get_warning_codes,
    make_box,
    make_point_sum,
    make_sum,
    make_window,
)

STEP = 1e-3
CELLS = np.arange(0, 3000) * STEP + STEP / 2
X = np.linspace(1, 2, 21)
OPERATORS = {
    "integration": ({"name": "integration"}, lambda x: 1.0 * (x[:, None] > CELLS)),
    "blur": ({"name": "gaussian_blur", "width": 0.08}, lambda x: norm.pdf(CELLS, x[:, None], 0.08)),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_match_their_discretization(name):
    operator, discretize = OPERATORS[name]
    phi, values = discretize(X), np.sin(4 * X)
    psi = (
        (np.abs(CELLS - 1.4) < 0.2) / 0.4
        - 2 * norm.pdf(CELLS, 1.5, 0.1)
        + 3 * discretize(X[4:5] + 0.01)[0]
    )
    inverse = np.linalg.inv(STEP * phi @ phi.T + len(X) * 1e-3 * np.eye(len(X)))
    weights = inverse @ phi @ psi * STEP

    terms = [
        make_box(1.2, 1.6),
        make_window(1.5, 0.1),
        make_point_sum(X[4:5] + 0.01, [1], target="g"),
    ]
    response = fit_request(
        points=X,
        values=values,
        queries=CELLS,
        operator=operator,
        center=False,
        filter={"lambda": 1e-3},
        noise=0.1,
        norm_bound=2,
        functionals=[make_sum(terms, [1, -2, 3])],
    )
    assert_allclose(response.predictions, values @ inverse @ phi, atol=1e-8)
    assert response.error_bounds is None
    assert response.functionals[0].estimate == pytest.approx(weights @ values, rel=1e-4)
    power = np.sqrt(STEP) * np.linalg.norm(psi - weights @ phi)
    assert response.functionals[0].bias_bound == pytest.approx(2 * power, rel=1e-4)


@pytest.mark.parametrize("name", OPERATORS)
def test_automatic_inversion_recovers_the_function_and_covers_its_averages(name):
    operator, discretize = OPERATORS[name]
    x, f = np.linspace(0.4, 2.6, 120), 2 + np.sin(5 * CELLS)
    values = STEP * discretize(x) @ f + np.random.default_rng(0).normal(0, 0.003, len(x))
    request = {
        "points": x,
        "operator": operator,
        "queries": CELLS[1000:2000],
        "functionals": [make_box(1.2, 1.6)],
    }
    response = fit_request(**request, values=values)
    assert compute_rmse(response.predictions - f[1000:2000]) < 0.1
    assert response.bound.noise == pytest.approx(0.003, rel=0.25)
    average = response.functionals[0]
    assert abs(average.estimate - f[1200:1600].mean()) < average.error_bound < 1

    shifted = fit_request(**request, values=values + 1e6 * (x if name == "integration" else 1))
    assert_allclose(shifted.predictions - 1e6, response.predictions, atol=1e-5)
    assert shifted.functionals[0].error_bound == pytest.approx(average.error_bound, abs=1e-6)


def test_worst_case_vector_attains_the_matrix_bound():
    matrix = np.random.default_rng(0).normal(size=(6, 10))
    density = norm.pdf(np.arange(10), 4.5, 2)
    psi = (
        np.isin(np.arange(10), [2, 3, 4]) / 3 + density / density.sum() - np.eye(10)[7] + matrix[1]
    )
    terms = [
        make_box(2, 4),
        make_window(4.5, 2),
        make_point_sum([7], [-1]),
        make_point_sum([1], [1], target="g"),
    ]
    options = {
        "operator": {"name": "matrix", "matrix": matrix},
        "noise": 0.1,
        "norm_bound": 3,
        "functionals": [make_sum(terms, [1, 1, 1, 1])],
    }
    residual = (
        psi - np.array(fit_request(values=np.eye(6), **options).functionals[0].estimate) @ matrix
    )
    worst = 3 * residual / np.linalg.norm(residual) + 5
    response = fit_request(values=matrix @ worst, **options)
    actual = response.functionals[0]
    assert psi @ worst - actual.estimate == pytest.approx(actual.bias_bound)
    assert psi @ response.predictions == pytest.approx(actual.estimate)


def test_matrix_with_zero_row_sums_fits_no_offset():
    differences = np.diff(np.eye(6), axis=0)
    f = np.array([1, -2, 0, 3, -1, -1])
    response = fit_request(
        values=differences @ f,
        operator={"name": "matrix", "matrix": differences},
        noise=0,
        norm_bound=10,
    )
    assert get_warning_codes(response) == ["offset_unobservable"]
    assert_allclose(response.predictions, f, atol=1e-9)
