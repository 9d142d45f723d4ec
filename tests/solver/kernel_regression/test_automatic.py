"""Automatic scales, estimated bounds and degenerate data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from solver.kernel_regression.block_likelihood import BlockLikelihood
from tests.solver.kernel_regression.helpers import (
    FILTERS,
    PROFILES,
    compute_coverage,
    compute_gram,
    compute_rmse,
    evaluate_hills,
    fit_request,
    get_warning_codes,
    make_box,
    make_kernel,
    make_noisy_request,
)


@pytest.mark.parametrize("noise", [None, 0.1])
@pytest.mark.parametrize("name", PROFILES)
def test_block_likelihood_matches_density_and_finite_differences(name, noise):
    x, y, _ = make_noisy_request(70)[0].values()
    likelihood = BlockLikelihood(name, [(x[:40], y[:40]), (x[40:], y[40:])], noise)
    start = np.log([0.5, 0.8, 0.02])

    def evaluate_score(position):
        return likelihood.evaluate(np.exp(position[:2]), np.exp(position[2:]))[0]

    score = likelihood.score(np.exp(start[:2]), 0.02, tied=False)
    differences = [
        (evaluate_score(start + h) - evaluate_score(start - h)) / 2e-5 for h in 1e-5 * np.eye(3)
    ]
    assert_allclose(score.gradient, differences, rtol=1e-5, atol=1e-6)
    tied = likelihood.score(np.exp(start[:2]), 0.02, tied=True)
    assert_allclose(tied.gradient, [sum(differences[:2]), differences[2]], rtol=1e-5, atol=1e-6)

    variance = score.variance if noise is None else noise**2 / 0.02
    # Differences between rows are all that a block with a free mean observes.
    contrasts, density = (np.eye(40), np.diff(np.eye(30), axis=0)), 0
    for contrast, (p, v) in zip(contrasts, likelihood.blocks, strict=True):
        covariance = variance * (
            compute_gram(name, p, p, np.exp(start[:2])) + 0.02 * np.eye(len(p))
        )
        density += multivariate_normal.logpdf(contrast @ v, cov=contrast @ covariance @ contrast.T)
    assert score.value == pytest.approx(-2 * density - 69 * np.log(2 * np.pi) - np.log(variance))


def test_recovers_the_scales_and_noise_of_a_gaussian_process():
    generator = np.random.default_rng(0)
    x = generator.random((900, 2))
    covariance = compute_gram("matern52", x, x, np.array([0.1, 0.6])) + 0.01 * np.eye(900)
    response = fit_request(
        points=x, values=np.linalg.cholesky(covariance) @ generator.normal(size=900), queries=x[:1]
    )
    assert_allclose(response.diagnostics.length_scale, [0.1, 0.6], rtol=0.35)
    assert response.bound.noise == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("name", PROFILES)
def test_every_kernel_is_accurate_with_valid_bounds(name):
    data, expected = make_noisy_request(200)
    response = fit_request(**data, kernel={"name": name})
    assert compute_rmse(response.predictions - expected) < 0.05
    assert compute_coverage(response, expected) >= 0.97
    assert np.median(response.error_bounds) < 0.25


def test_high_frequency_signal_is_not_attributed_to_noise():
    data, expected = make_noisy_request(1200, 1, lambda x: np.sin(900 * x[:, 0]))
    response = fit_request(**data)
    assert compute_rmse(response.predictions - expected) < 0.25  # 0.7 if attributed to noise
    assert compute_coverage(response, expected) >= 0.95


def test_irrelevant_columns_keep_error_low():
    def evaluate_truth(x):
        return evaluate_hills(x[:, :2])

    data, expected = make_noisy_request(200, 8, evaluate_truth)
    assert compute_rmse(fit_request(**data).predictions - expected) < 0.035


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": make_kernel("gaussian", 5.0)},
        {"kernel": make_kernel("matern52", 0.002)},
        {"filter": {"lambda": 1.0}},
        {"filter": {"name": "interpolation"}},
    ],
)
def test_poor_hyperparameters_widen_the_bound(options):
    data, expected = make_noisy_request(150, 1, lambda x: np.sin(25 * x[:, 0]))
    response = fit_request(**data, **options)
    assert compute_rmse(response.predictions - expected) > 0.05
    assert compute_coverage(response, expected) >= 0.95


def test_bounds_widen_where_the_noise_is_larger():
    generator = np.random.default_rng(0)
    x = np.linspace(0, 1, 400)
    values = np.sin(6 * x) + generator.normal(0, np.where(x > 0.85, 0.5, 0.02))
    response = fit_request(points=x, values=values, queries=[0.5, 0.93])
    assert response.error_bounds[1] > 2 * response.error_bounds[0]


def test_bounds_cover_a_step():
    cases = [
        make_noisy_request(150, 1, lambda x: 1.0 * (x[:, 0] > 0.4), seed=seed) for seed in range(6)
    ]
    assert (
        np.mean([compute_coverage(fit_request(**data), expected) for data, expected in cases])
        >= 0.95
    )


def test_nu_method_warns_at_its_iteration_limit():
    data, expected = make_noisy_request(100, noise=0)
    response = fit_request(**data, filter={"name": "nu_method"})
    assert get_warning_codes(response) == ["iteration_limit"]
    assert compute_coverage(response, expected) >= 0.95


def test_bounds_cover_zero_for_pure_noise():
    noise = np.random.default_rng(0).normal(size=(30, 20))
    assert compute_coverage(fit_request(points=np.linspace(0, 1, 30), values=noise), 0) >= 0.95


def test_only_omitted_assumptions_are_estimated():
    data, _ = make_noisy_request(100)
    response = fit_request(**data, noise=0.07)
    assert (response.bound.kind, response.bound.noise) == ("estimated", 0.07)
    response = fit_request(**data, norm_bound=4, kernel=make_kernel("gaussian", 0.3))
    assert (response.bound.kind, response.bound.norm_bound) == ("estimated", 4)
    assert response.bound.kernel.model_dump() == make_kernel("gaussian", 0.3)
    assert response.bound.noise == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("factor", [2000, 1e-9])
def test_mixed_units_fit_as_well_as_equal_ones(factor):
    data, expected = make_noisy_request(200)
    mixed = data | {name: data[name] * [1, factor] for name in ("points", "queries")}
    assert compute_rmse(fit_request(**mixed).predictions - expected) < 1.1 * compute_rmse(
        fit_request(**data).predictions - expected
    )


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e6), (1000, 0), (1e-200, 0), (1e140, 0)])
def test_results_are_equivariant_to_affine_maps_of_values(factor, shift):
    data, _ = make_noisy_request(120)
    original, transformed = (
        fit_request(**data),
        fit_request(**data | {"values": factor * data["values"] + shift}),
    )
    assert_allclose((transformed.predictions - shift) / factor, original.predictions, atol=1e-8)
    assert_allclose(transformed.error_bounds / factor, original.error_bounds, atol=1e-7)


@pytest.mark.parametrize(("factor", "shift"), [(1e4, 0), (1e-100, 0), (1e100, 0), (1, 1.7e9)])
def test_results_are_invariant_to_affine_maps_of_points(factor, shift):
    data, _ = make_noisy_request(120)
    transformed = data | {name: factor * data[name] + shift for name in ("points", "queries")}
    assert_allclose(
        fit_request(**transformed).predictions, fit_request(**data).predictions, atol=1e-5
    )


def test_constant_values_have_zero_bounds():
    data, _ = make_noisy_request(100)
    response = fit_request(**data | {"values": np.full(100, 0.1)})
    assert_allclose(response.predictions, 0.1, rtol=1e-15)
    assert not response.error_bounds.any()


def test_constant_column_keeps_error_low():
    data, expected = make_noisy_request(100)
    padded = data | {name: np.insert(data[name], 1, 3, axis=1) for name in ("points", "queries")}
    assert compute_rmse(fit_request(**padded).predictions - expected) < 1.1 * compute_rmse(
        fit_request(**data).predictions - expected
    )


def test_repeated_point_is_interpolated_at_its_mean():
    data = {"points": [0, 1, 1, 2, 3], "values": [0, 1, 2, 1, 0], "queries": [1]}
    assert 0.8 < fit_request(**data).predictions[0] < 2
    response = fit_request(**data, filter={"name": "interpolation"})
    assert response.predictions[0] == pytest.approx(1.5)
    assert "conflicting_values" in get_warning_codes(response)


def test_rounded_replicates_are_not_duplicates():
    x = np.repeat(np.arange(8.0), 30)
    response = fit_request(
        points=x, values=np.rint(x + np.random.default_rng(0).normal(0, 0.5, len(x)))
    )
    assert get_warning_codes(response) == ["few_points"]
    assert response.bound.noise == pytest.approx(np.hypot(0.5, 12**-0.5), rel=0.15)


def test_duplicate_rows_do_not_reduce_estimated_noise():
    data, _ = make_noisy_request(60)
    tripled = data | {name: np.concatenate([data[name]] * 3) for name in ("points", "values")}
    original, response = fit_request(**data), fit_request(**tripled)
    assert get_warning_codes(response) == ["duplicate_rows"]
    assert_allclose(response.error_bounds, original.error_bounds)
    fixed = fit_request(**tripled, filter={"lambda": original.diagnostics.lambda_})
    assert_allclose(fixed.predictions, original.predictions, atol=1e-8)
    assert np.median(fixed.error_bounds / original.error_bounds) == pytest.approx(1, abs=0.2)
    assert fixed.bound.noise == pytest.approx(original.bound.noise * 3**0.5)
    tripled["values"][-1] += 0.01
    assert fit_request(**tripled).bound.noise == pytest.approx(original.bound.noise, rel=0.5)


@pytest.mark.parametrize(
    "options", [{}, {"kernel": make_kernel("matern32", 0.4), "filter": {"name": "cutoff"}}]
)
def test_outputs_are_fitted_independently(options):
    data, _ = make_noisy_request(80)
    columns = np.column_stack([data["values"], 1e3 * data["points"][:, 0] ** 2, np.ones(80)])
    options = options | {"functionals": [make_box([0, 0], [0.5, 1])]}
    joint = fit_request(**data | {"values": columns}, **options)
    for index, column in enumerate(columns.T):
        separate = fit_request(**data | {"values": column}, **options)
        assert_allclose(joint.predictions[:, index], separate.predictions, atol=1e-5)
        assert_allclose(joint.error_bounds[:, index], separate.error_bounds, rtol=1e-3)
        assert joint.functionals[0].estimate[index] == pytest.approx(
            separate.functionals[0].estimate
        )
        assert joint.diagnostics.length_scale[index] == separate.diagnostics.length_scale


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    count=st.integers(3, 25),
    dimension=st.integers(1, 4),
    levels=st.sampled_from([1, 2, 5, 10**9]),
    size=st.sampled_from([1e-140, 1, 1e140]),
    name=st.sampled_from(list(PROFILES)),
    filter_name=st.sampled_from(FILTERS),
    noise=st.sampled_from([None, 0, 1e-9, 1, 1e9]),
    center=st.booleans(),
)
def test_degenerate_data_give_finite_results(
    seed, count, dimension, levels, size, name, filter_name, noise, center
):
    generator = np.random.default_rng(seed)
    response = fit_request(
        points=size * generator.integers(levels, size=(count, dimension)),
        values=generator.integers(generator.choice([1, 2, 100]), size=count),
        queries=generator.normal(size=(3, dimension)),
        kernel={"name": name},
        filter={"name": filter_name},
        noise=noise,
        center=center,
    )
    assert np.isfinite([response.predictions, response.error_bounds]).all()
    assert (response.error_bounds >= 0).all()
