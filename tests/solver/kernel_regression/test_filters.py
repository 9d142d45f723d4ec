"""Each filter against its own definition, and against scikit-learn where the problems coincide."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.special import eval_jacobi
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.kernel_ridge import KernelRidge

from solver.kernel_regression.filters import NuMethod
from tests.solver.kernel_regression.helpers import (
    FILTERS,
    PROFILES,
    compute_coverage,
    compute_gram,
    compute_rmse,
    fit_request,
    make_kernel,
    make_noisy_request,
)

N = 30
DATA, _ = make_noisy_request(N)
X, Y, QUERIES = DATA.values()
A = compute_gram("matern32", X, X, 0.4) / N


def assert_coefficients(coefficients, **options):
    response = fit_request(
        **DATA, kernel=make_kernel("matern32", 0.4), center=False, filter=options
    )
    assert_allclose(
        response.predictions,
        compute_gram("matern32", QUERIES, X, 0.4) @ coefficients / N,
        atol=1e-9,
    )


def test_landweber_is_gradient_descent():
    c = np.zeros(N)
    for _ in range(200):
        c += Y - A @ c
    assert_coefficients(c, name="landweber", iterations=200)
    assert_coefficients(c, name="landweber", **{"lambda": 1 / 200.3})


def test_iterated_tikhonov_refits_its_residual():
    c = np.zeros(N)
    for _ in range(4):
        c += np.linalg.solve(A + 0.01 * np.eye(N), Y - A @ c)
    assert_coefficients(c, name="iterated_tikhonov", order=4, **{"lambda": 0.01})


@pytest.mark.parametrize("nu", [0.5, 1, 2.5])
def test_nu_method_is_its_two_step_iteration(nu):
    previous, c = np.zeros(N), (4 * nu + 2) / (4 * nu + 1) * Y
    for k in range(2, 41):
        common = (k + 2 * nu - 1) * (2 * k + 4 * nu - 1)
        momentum = (k - 1) * (2 * k - 3) * (2 * k + 2 * nu - 1) / common / (2 * k + 2 * nu - 3)
        rate = 4 * (2 * k + 2 * nu - 1) * (k + nu - 1) / common
        previous, c = c, c + momentum * (c - previous) + rate * (Y - A @ c)
    assert_coefficients(c, name="nu_method", iterations=40, nu=nu)


def test_nu_method_residual_is_a_jacobi_polynomial():
    t, steps = np.geomspace(1e-9, 1, 50), np.array([3000, 1, 17])
    _, gains = NuMethod(nu=1.5).compute_gains(t, 1.0, 1.0 / steps**2)
    jacobi = eval_jacobi(steps[:, None], 2.5, -0.5, 1 - 2 * np.append(0, t))
    assert_allclose(1 - t * gains, jacobi[:, 1:] / jacobi[:, :1], atol=1e-8)


def test_showalter_is_the_gradient_flow():
    flow = np.block([[-A, Y[:, None]], [np.zeros(N + 1)]])
    assert_coefficients(expm(100 * flow)[:-1, -1], name="showalter", **{"lambda": 0.01})


def test_cutoff_and_interpolation_are_pseudo_inverses():
    truncated_inverse = np.linalg.pinv(A, rcond=0.01 / np.linalg.norm(A, 2))
    assert_coefficients(truncated_inverse @ Y, name="cutoff", **{"lambda": 0.01})
    assert_coefficients(np.linalg.solve(A, Y), name="interpolation")


@pytest.mark.parametrize("name", PROFILES)
def test_agrees_with_kernel_ridge(name):
    scales = np.array([0.4, 0.9])
    reference = KernelRidge(alpha=N * 1e-3, kernel="precomputed").fit(
        compute_gram(name, X, X, scales), Y
    )
    response = fit_request(
        **DATA, kernel=make_kernel(name, list(scales)), center=False, filter={"lambda": 1e-3}
    )
    assert_allclose(
        response.predictions, reference.predict(compute_gram(name, QUERIES, X, scales)), atol=1e-10
    )


@pytest.mark.parametrize(
    ("name", "prior"),
    [("matern12", Matern(0.4, nu=0.5)), ("matern52", Matern(0.4, nu=2.5)), ("gaussian", RBF(0.4))],
)
def test_bias_and_noise_sum_to_gaussian_process_variance(name, prior):
    reference = GaussianProcessRegressor(4 * prior, alpha=0.01, optimizer=None).fit(X, Y)
    mean, deviation = reference.predict(QUERIES, return_std=True)
    response = fit_request(
        **DATA, kernel=make_kernel(name, 0.4), center=False, noise=0.1, norm_bound=2
    )
    assert_allclose(response.predictions, mean, atol=1e-10)
    assert_allclose(
        np.hypot(response.bias_bounds, response.noise_bounds / 1.959963985), deviation, 1e-7
    )


@pytest.mark.parametrize("center", [True, False])
def test_leave_one_out_error_matches_refitting(center):
    options = {
        "kernel": make_kernel("matern52", 0.4),
        "center": center,
        "noise": 0.1,
        "norm_bound": 2,
    }
    errors = [
        fit_request(
            points=np.delete(X, i, 0), values=np.delete(Y, i), queries=X[[i]], **options
        ).predictions
        - Y[i]
        for i in range(N)
    ]
    assert fit_request(**DATA, **options).diagnostics.loo_rmse == pytest.approx(
        compute_rmse(errors), rel=1e-9
    )


@pytest.mark.parametrize("name", FILTERS[1:-1])
def test_automatic_lambda_is_nearly_as_accurate_as_tikhonov(name):
    data, expected = make_noisy_request(150)
    response = fit_request(**data, filter={"name": name})
    assert compute_rmse(response.predictions - expected) < 1.3 * compute_rmse(
        fit_request(**data).predictions - expected
    )
    assert compute_coverage(response, expected) >= 0.95
    refit = fit_request(**data, filter={"name": name, "lambda": response.diagnostics.lambda_})
    assert_allclose(refit.predictions, response.predictions, atol=1e-9)
