"""A certified bound is attained, never exceeded, and converges at the theoretical rate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.solver.kernel_regression.helpers import (
    FILTERS,
    PROFILES,
    compute_gram,
    fit_request,
    get_warning_codes,
    make_box,
    make_kernel,
    make_noisy_request,
    make_point_sum,
)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("filter_name", FILTERS)
@pytest.mark.parametrize("name", PROFILES)
def test_worst_case_function_attains_the_bias_bound(name, filter_name, center):
    generator = np.random.default_rng(1)
    x, z, alpha = generator.random((12, 2)), generator.random((3, 2)), np.array([1, -2, 0.5])
    options = {
        "points": x,
        "kernel": make_kernel(name, 0.5),
        "filter": {"name": filter_name},
        "center": center,
        "noise": 0.3,
        "norm_bound": 2,
        "functionals": [make_point_sum(z, alpha)],
    }
    weights = np.array(fit_request(values=np.eye(12), **options).functionals[0].estimate)
    nodes, coefficients = np.vstack([z, x]), np.append(alpha, -weights)
    worst = compute_gram(name, nodes, nodes, 0.5) @ coefficients
    worst = 2 * worst / np.sqrt(coefficients @ worst) + 7 * center

    response = fit_request(values=worst[3:], **options).functionals[0]
    assert alpha @ worst[:3] - response.estimate == pytest.approx(response.bias_bound, rel=1e-7)
    assert response.noise_bound == pytest.approx(1.959963985 * 0.3 * np.linalg.norm(weights))


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from(list(PROFILES)),
    filter_name=st.sampled_from(FILTERS),
    scale=st.sampled_from([0.03, 0.3, 3.0, 300.0]),
    count=st.integers(1, 60),
    dimension=st.integers(1, 3),
    cluster_radius=st.sampled_from([1, 1e-4, 1e-9, 0]),
    center=st.booleans(),
)
def test_no_function_of_the_stated_norm_exceeds_the_bound(
    seed, name, filter_name, scale, count, dimension, cluster_radius, center
):
    generator = np.random.default_rng(seed)
    x, queries = generator.random((count, dimension)), generator.uniform(-0.5, 1.5, (20, dimension))
    x[count // 2 :] = x[0] + cluster_radius * (x[count // 2 :] - x[0])
    nodes, c = queries[:4], generator.normal(size=4)
    c /= np.sqrt(c @ compute_gram(name, nodes, nodes, scale) @ c)
    response = fit_request(
        points=x,
        values=compute_gram(name, x, nodes, scale) @ c + 1e3 * center,
        queries=queries,
        kernel=make_kernel(name, scale),
        filter={"name": filter_name},
        center=center,
        noise=0,
        norm_bound=1,
    )
    expected = compute_gram(name, queries, nodes, scale) @ c + 1e3 * center
    assert response.bound.kind == "certified"
    assert np.all(np.abs(response.predictions - expected) <= response.error_bounds)
    assert "norm_bound_contradicted" not in get_warning_codes(response)


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_noise_bound_holds_as_often_as_stated(confidence):
    noise = np.random.default_rng(0).normal(0, 0.2, (20, 1000))
    response = fit_request(
        points=np.linspace(0, 1, 20),
        values=noise,
        queries=[0.1, 0.5, 0.9],
        kernel=make_kernel("matern32", 0.2),
        noise=0.2,
        norm_bound=1,
        confidence=confidence,
    )
    coverage = np.mean(np.abs(response.predictions) <= response.noise_bounds)
    assert coverage == pytest.approx(confidence, abs=0.1 * (1 - confidence) + 0.004)


def test_point_sum_bound_is_below_the_sum_of_point_bounds():
    data, _ = make_noisy_request(40)
    weights = np.random.default_rng(0).normal(size=200)
    response = fit_request(
        **data,
        kernel=make_kernel("matern32", 0.4),
        noise=0.05,
        norm_bound=5,
        functionals=[make_point_sum(data["queries"], weights)],
    )
    assert response.functionals[0].estimate == pytest.approx(weights @ response.predictions)
    assert response.functionals[0].error_bound < np.abs(weights) @ response.error_bounds


def test_contradicted_norm_bound_gives_a_warning():
    data, _ = make_noisy_request(80)
    options = {"kernel": make_kernel("matern52", 0.5), "noise": 0.05}
    assert get_warning_codes(fit_request(**data, **options, norm_bound=0.5)) == [
        "norm_bound_contradicted"
    ]
    assert get_warning_codes(fit_request(**data, **options, norm_bound=5)) == []


def compute_grid_bounds(count, queries, **options):
    x = np.linspace(0, 1, count)
    response = fit_request(
        points=x,
        values=0 * x,
        queries=queries,
        center=False,
        norm_bound=1,
        functionals=[make_box(0.2, 0.7)],
        **options,
    )
    largest = np.nan if response.error_bounds is None else response.error_bounds.max()
    return largest, response.functionals[0].error_bound


def fit_log_slope(sizes, bounds):
    return np.polyfit(np.log(sizes), np.log(bounds), 1)[0]


@pytest.mark.parametrize(
    ("name", "exact", "with_noise"),
    [
        ("matern12", [0.50, 1.00], [-0.20, -0.58]),
        ("matern32", [1.48, 2.05], [-0.38, -0.50]),
        ("matern52", [2.41, 3.12], [-0.42, -0.50]),
    ],
)
def test_convergence_rates_match_theory(name, exact, with_noise):
    options, counts = {"kernel": make_kernel(name, 0.5)}, np.array([11, 21, 41, 81])
    dense = np.linspace(0, 1, 1001)
    interpolate = {"noise": 0, "filter": {"name": "interpolation"}}
    bounds = [compute_grid_bounds(n, dense, **options, **interpolate) for n in counts]
    assert_allclose(fit_log_slope(1 / (counts - 1), bounds), exact, atol=0.1)
    counts = [101, 201, 401, 801]
    bounds = [compute_grid_bounds(n, [0.5], **options, noise=0.1) for n in counts]
    assert_allclose(fit_log_slope(counts, bounds), with_noise, atol=0.1)


@pytest.mark.parametrize(
    ("operator", "slope"),
    [({"name": "integration"}, -0.24), ({"name": "gaussian_blur", "width": 0.05}, -0.04)],
)
def test_convergence_rates_of_inverse_problems_match_theory(operator, slope):
    counts = [101, 201, 401, 801]
    bounds = [compute_grid_bounds(n, [0.5], operator=operator, noise=0.1)[1] for n in counts]
    assert fit_log_slope(counts, bounds) == pytest.approx(slope, abs=0.1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("gaussian", [1.3e-1, 7.9e-3, 2.1e-5]), ("inverse_multiquadric", [2.4e-1, 5.8e-2, 6.0e-3])],
)
def test_analytic_kernels_converge_faster_than_any_power(name, expected):
    options = {"kernel": make_kernel(name, 0.5), "noise": 0, "filter": {"name": "interpolation"}}
    bounds = [compute_grid_bounds(n, np.linspace(0, 1, 1001), **options)[0] for n in (3, 5, 9)]
    assert_allclose(bounds, expected, rtol=0.05)
