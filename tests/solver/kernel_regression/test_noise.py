"""Noise per row, noise that varies with location, and prediction intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from tests.solver.kernel_regression.helpers import (
    compute_coverage,
    compute_gram,
    compute_rmse,
    fit_request,
    make_kernel,
    make_noisy_request,
)


def is_inside(response, readings):
    lower, upper = response.prediction_intervals.T
    return (lower <= readings) & (readings <= upper)


@pytest.mark.parametrize(("count", "tolerance"), [(80, 1e-7), (4100, 2e-3)])
def test_per_row_noise_gives_the_weighted_posterior_mean(count, tolerance):
    x, y, queries = make_noisy_request(count, 1)[0].values()
    noise = np.random.default_rng(1).uniform(0.02, 0.4, count)
    options = {"kernel": make_kernel("matern52", 0.4), "center": False, "norm_bound": 3}
    response = fit_request(points=x, values=y, queries=queries, noise=noise, **options)
    gram, sections = (compute_gram("matern52", left, x, 0.4) for left in (x, queries))
    w = np.linalg.solve(gram + np.diag(noise**2 / 9), sections.T).T
    bias = 3 * np.sqrt(1 + np.vecdot(w, w @ gram - 2 * sections))

    assert response.bound.kind == "certified"
    assert response.bound.noise == pytest.approx(compute_rmse(noise))
    assert_allclose(response.predictions, w @ y, atol=tolerance)
    expected = norm.ppf(0.975) * np.linalg.norm(w * noise, axis=1)
    assert_allclose(response.noise_bounds, expected, atol=tolerance)
    assert (response.bias_bounds >= bias - 1e-7).all()
    assert_allclose(response.bias_bounds, bias, atol=10 * tolerance)


def test_per_row_noise_improves_an_estimated_fit():
    data, expected = make_noisy_request(200, 1, noise=0)
    noise = np.resize([0.01, 1.0, 1e6, 0.01], 200)
    data["values"] += np.random.default_rng(1).normal(0, noise)
    response = fit_request(**data, noise=noise)
    assert compute_rmse(response.predictions - expected) < 0.006
    assert compute_coverage(response, expected) >= 0.95
    at_rows = fit_request(**data | {"queries": None}, noise=noise)
    assert_allclose(np.diff(at_rows.prediction_intervals)[1::4], 2 * 1.96, rtol=0.01)


def test_rows_without_noise_are_interpolated():
    x, y, _ = make_noisy_request(60, 1)[0].values()
    response = fit_request(points=x, values=y, noise=np.where(np.arange(60) < 3, 0, 0.05))
    assert_allclose(response.predictions[:3], y[:3], atol=1e-4)


def test_per_row_noise_weights_an_inverse_problem():
    x, noise = np.linspace(0.02, 1, 50), np.resize([1e-3, 10], 50)
    values = 2 * x + np.random.default_rng(0).normal(0, noise)
    response = fit_request(points=x, values=values, noise=noise, operator={"name": "integration"})
    assert_allclose(response.predictions, 2, atol=0.05)
    assert response.prediction_intervals is None


def test_certified_interval_adds_the_noise_of_a_reading():
    data, _ = make_noisy_request(50)
    response = fit_request(**data, kernel=make_kernel("matern52", 0.4), noise=0.05, norm_bound=3)
    half = response.bias_bounds + np.hypot(response.noise_bounds, norm.ppf(0.975) * 0.05)
    expected = response.predictions[:, None] + np.outer(half, [-1, 1])
    assert_allclose(response.prediction_intervals, expected)


@pytest.mark.parametrize(("count", "frequency"), [(300, 9), (4200, 9), (8000, 2500)])
def test_intervals_follow_the_noise(count, frequency):
    generator = np.random.default_rng(count)
    x = generator.random(count + 1500)
    y = np.sin(frequency * x) + generator.normal(0, np.where(x < 0.35, 0.03, 0.3))
    response = fit_request(points=x[:count], values=y[:count], queries=x[count:])
    inside, widths = is_inside(response, y[count:]), np.diff(response.prediction_intervals)
    is_quiet, is_noisy = x[count:] < 0.3, x[count:] > 0.4
    assert 0.93 <= inside.mean() <= 0.985
    assert inside[is_noisy].mean() >= 0.92
    assert widths[is_quiet].mean() < widths[is_noisy].mean() / 3


@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_intervals_are_calibrated_for_heavy_tails(confidence):
    generator = np.random.default_rng(0)
    x = generator.random(2400)
    y = np.sin(6 * x) + generator.laplace(0, 0.2, 2400)
    response = fit_request(points=x[:400], values=y[:400], queries=x[400:], confidence=confidence)
    tolerance = 4 * np.sqrt(confidence * (1 - confidence) / 400)
    assert is_inside(response, y[400:]).mean() == pytest.approx(confidence, abs=tolerance)
