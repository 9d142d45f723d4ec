"""Outliers, discrete outcomes, missing values, extrapolation and fits that miss the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fraclap import LocalClient
from solver.kernel_regression.outliers import OutlierDetector
from tests.solver.kernel_regression.helpers import (
    compute_coverage,
    compute_rmse,
    fit_request,
    get_warning_codes,
    make_box,
    make_kernel,
    make_noisy_request,
    make_point_sum,
)


def evaluate_wave(x):
    return np.sin(6 * x[:, 0])


@pytest.mark.parametrize(
    ("count", "dimension", "coordinate"), [(50_000, 1, 999_999_999), (200, 2, -1e30)]
)
def test_outlying_coordinate_leaves_the_fit_unchanged(count, dimension, coordinate):
    data, expected = make_noisy_request(count, dimension, noise=0.1)
    clean_error = compute_rmse(fit_request(**data).predictions - expected)
    data["points"][0, 0] = coordinate
    response = fit_request(**data)
    assert compute_rmse(response.predictions - expected) < 1.15 * clean_error
    assert compute_coverage(response, expected) >= 0.95


@pytest.mark.parametrize("count", [150, 4200])
def test_outlying_value_is_named_and_excluded(count):
    data, _ = make_noisy_request(count, 1, evaluate_wave)
    clean = fit_request(**data | {k: np.delete(data[k], 17, 0) for k in ("points", "values")})
    data["values"][17] = -9999
    response = fit_request(**data)
    (warning,) = response.diagnostics.warnings
    assert (warning.code, "row 17." in warning.message) == ("outlying_values", True)
    assert_allclose(response.predictions, clean.predictions)
    assert_allclose(response.error_bounds, clean.error_bounds)


def test_outlying_value_is_kept_with_given_noise_and_in_other_outputs():
    data, expected = make_noisy_request(100, 1, evaluate_wave)
    clean, columns = fit_request(**data), np.column_stack([data["values"]] * 2)
    columns[17, 0] = -9999
    assert_allclose(fit_request(**data | {"values": columns}).predictions[:, 1], clean.predictions)
    response = fit_request(**data | {"values": columns[:, 0]}, noise=0.05)
    assert get_warning_codes(response) == ["outlying_values"]
    assert compute_rmse(response.predictions - expected) > 10


@pytest.mark.parametrize("seed", range(4))
def test_detector_finds_contamination_and_runs_of_a_code(seed):
    generator = np.random.default_rng(seed)
    x = np.sort(generator.random((600, 1)), axis=0)
    values, detector = evaluate_wave(x) + generator.normal(0, 0.1, 600), OutlierDetector(x)
    rows = np.sort(generator.choice(600, 24, replace=False))
    shifted, coded = values.copy(), values.copy()
    shifted[rows] += generator.uniform(4, 8, 24)
    coded[200:230] = -9999
    assert detector.find_outliers(shifted).tolist() == rows.tolist()
    assert detector.find_outliers(coded).tolist() == list(range(200, 230))


VALID_VALUES = {
    "rare events": lambda x, g: 1.0 * (g.random(len(x)) < 0.01),
    "counts": lambda x, g: g.poisson(0.3 + 5 * x[:, 0] ** 4),
    "narrow peak": lambda x, g: 50 / (1 + 1e4 * np.square(x[:, 0] - 0.5)) + g.normal(size=len(x)),
    "step": lambda x, g: (np.linalg.norm(x - 0.5, axis=1) < 0.3) + g.normal(0, 0.01, len(x)),
    "uneven noise": lambda x, g: g.normal(0, np.where(x[:, 0] > 0.8, 1, 0.01)),
    "exact growth": lambda x, g: np.exp(12 * x[:, 0]),
}


@pytest.mark.parametrize("name", VALID_VALUES)
def test_detector_accepts_valid_data(name):
    for seed in range(5):
        generator = np.random.default_rng(seed)
        x = generator.random((500, 1))
        assert not len(OutlierDetector(x).find_outliers(VALID_VALUES[name](x, generator)))


def test_repeated_binary_outcomes_are_unbiased():
    generator = np.random.default_rng(0)
    x = generator.integers(24, size=(1000, 2))
    values = 1.0 * (generator.random(1000) < 0.07)
    response = fit_request(points=x, values=values, queries=x[:200])
    assert get_warning_codes(response) == []
    assert response.predictions.mean() == pytest.approx(values.mean(), abs=0.005)
    assert compute_coverage(response, 0.07) >= 0.95


def test_signal_far_below_the_noise_is_covered():
    for seed in range(3):
        data, expected = make_noisy_request(600, 2, lambda x: 0.1 * evaluate_wave(x), 1.0, seed)
        assert compute_coverage(fit_request(**data), expected) >= 0.95


def test_seasonal_trend_continues_beyond_the_data():
    def evaluate_truth(years):
        return 315 + 0.8 * years + 0.012 * years**2 + 3 * np.sin(2 * np.pi * years)

    years, future = np.arange(0, 39, 1 / 12), np.linspace(39, 44, 100)
    values = evaluate_truth(years) + np.random.default_rng(0).normal(0, 0.3, len(years))
    functionals = [make_box(43, 44), make_point_sum([44], [2])]
    response = fit_request(points=years, values=values, queries=future, functionals=functionals)
    assert compute_rmse(response.predictions - evaluate_truth(future)) < 4
    assert compute_coverage(response, evaluate_truth(future)) == 1
    assert response.error_bounds[-1] > 5 * response.error_bounds[0]
    assert response.functionals[0].estimate == pytest.approx(evaluate_truth(43.5), abs=1)
    assert response.functionals[1].estimate == pytest.approx(2 * response.predictions[-1])


@pytest.mark.parametrize("count", [300, 4200])
def test_trend_follows_only_the_axis_that_has_one(count):
    def evaluate_truth(x):
        return 5 * x[:, 0] + 0.3 * np.sin(20 * x[:, 0]) + 0.3 * np.sin(20 * x[:, 1])

    data, _ = make_noisy_request(count, 2, evaluate_truth, noise=0.2)
    queries = np.array([[4, 0.5], [-3, 0.5], [0.5, 9]])
    response = fit_request(**data | {"queries": queries})
    assert_allclose(response.predictions, evaluate_truth(queries), atol=1.5)
    assert compute_coverage(response, evaluate_truth(queries)) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": make_kernel("gaussian", 2.0), "noise": 0},
        {"kernel": make_kernel("gaussian", 0.3), "filter": "interpolation"},
        {"kernel": "gaussian", "filter": {"name": "landweber", "iterations": 3}},
        {"kernel": "inverse_multiquadric", "filter": {"name": "cutoff", "lambda": 1e-3}},
        {"kernel": make_kernel("gaussian", 0.5), "norm_bound": 0.1, "filter": {"lambda": 1.0}},
    ],
)
def test_bound_covers_the_misfit_at_exact_samples(options):
    x = np.linspace(0, 1, 200)
    values = np.sin(8 * x) + (x > 0.4) + np.exp(-1e4 * np.square(x - 0.7))
    response = fit_request(points=x, values=values, **options)
    assert np.abs(response.predictions - values).max() > 0.2
    assert compute_coverage(response, values) >= (0.95 if "norm_bound" in options else 1)


def test_client_predicts_missing_values_and_takes_a_kernel_name():
    x, values, _ = make_noisy_request(60, 1, evaluate_wave)[0].values()
    expected = fit_request(points=x[5:], values=values[5:], queries=x, kernel={"name": "matern12"})
    values[:5] = np.nan
    response = LocalClient().kernel_regression(x, values, kernel="matern12")
    assert_allclose(response.predictions, expected.predictions)


def test_each_output_has_its_own_missing_rows():
    x, values, _ = make_noisy_request(60, 1, evaluate_wave)[0].values()
    rows = [[value, None if index % 2 else value] for index, value in enumerate(values.tolist())]
    response = fit_request(points=x, values=[*rows[:-1], None])
    separate = fit_request(points=x[::2], values=values[::2], queries=x)
    assert_allclose(response.predictions[:, 1], separate.predictions)
    assert response.prediction_intervals.shape == (60, 2, 2)
