"""The Nyström method, against exact formulas."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from solver.common.cache import CacheKind, NullCache
from solver.kernel_regression.filters import SPECTRAL_FILTERS
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.nystrom import NystromSmoother
from solver.kernel_regression.pivoted_cholesky import select_landmarks
from solver.kernel_regression.smoother import OutputGroup
from tests.solver.kernel_regression.helpers import (
    FILTERS,
    compute_coverage,
    compute_gram,
    compute_rmse,
    fit_request,
    make_box,
    make_kernel,
    make_noisy_request,
)

COUNT = 4200


@pytest.mark.parametrize(
    ("name", "pilot_name", "dimension", "filter_name", "center", "regularization"),
    [
        ("matern52", None, 2, "tikhonov", True, 1e-5),
        ("matern12", None, 1, "cutoff", False, 1e-3),
        ("matern32", None, 5, "showalter", True, 1e-2),
        ("gaussian", None, 1, "interpolation", True, 1e-13),
        ("gaussian", "matern52", 2, "landweber", True, 1e-4),
    ],
)
def test_power_function_is_a_tight_upper_bound(
    name, pilot_name, dimension, filter_name, center, regularization
):
    x, _, queries = make_noisy_request(1100, dimension)[0].values()

    def build_smoother(name, values):
        space = Kernel(name, (0.5,) * dimension)
        landmarks = select_landmarks(space, x, regularization)
        cache, kind = NullCache(), CacheKind.SPECTRUM
        return NystromSmoother(
            space, landmarks, x, values, np.ones(len(x)), center, True, cache, kind
        )

    # The estimates for unit vectors are the weights.
    smoother = build_smoother(name, np.eye(len(x)) - center / len(x))
    smoother.pilot = pilot_name and build_smoother(pilot_name, x)
    eigenvalues, lambdas = smoother.likelihood.eigenvalues, np.array([regularization])
    gains = SPECTRAL_FILTERS[filter_name]().compute_gains(eigenvalues, 1, lambdas)[1][0]
    group = OutputGroup(list(range(len(x))), gains, regularization, smoother.space)
    actual = smoother.compute_terms(queries, [group])
    w, error_kernel = actual.estimates + center / len(x), pilot_name or name
    gram, sections = (compute_gram(error_kernel, left, x, 0.5) for left in (x, queries))
    squared = 1 + np.vecdot(w, w @ gram - 2 * sections)

    assert np.all(actual.power_function[:, 0] ** 2 >= squared)
    assert np.median(actual.power_function[:, 0]) < 2 * np.median(np.sqrt(np.abs(squared))) + 1e-5
    assert_allclose(actual.weight_norms[:, 0], np.linalg.norm(w, axis=1), rtol=1e-2)


def test_agrees_with_the_exact_solution():
    data, _ = make_noisy_request(COUNT)
    x, y, queries = data.values()
    c = np.linalg.solve(compute_gram("matern52", x, x, 0.5) + 0.05**2 / 9 * np.eye(COUNT), y)
    response = fit_request(
        **data, kernel=make_kernel("matern52", 0.5), center=False, noise=0.05, norm_bound=3
    )
    assert response.bound.kind == "certified"
    assert response.diagnostics.rank < 1000
    assert response.diagnostics.loo_rmse is None
    assert (
        compute_rmse(response.predictions - compute_gram("matern52", queries, x, 0.5) @ c) < 0.003
    )


def test_all_filters_share_one_spectrum(context):
    data, expected = make_noisy_request(COUNT)
    average = (1 - np.cos(5)) / 5 * np.sin(3) / 3
    for index, name in enumerate(FILTERS):
        response = fit_request(
            context, **data, filter={"name": name}, functionals=[make_box([0, 0], [1, 1])]
        )
        assert set(response.diagnostics.cache.values()) == {"hit" if index else "miss"}
        assert compute_rmse(response.predictions - expected) < 0.015
        assert compute_coverage(response, expected) >= 0.97
        assert np.median(response.error_bounds) < 0.06
        assert abs(response.functionals[0].estimate - average) < response.functionals[0].error_bound


def test_new_values_reuse_a_certified_spectrum(context):
    data, _ = make_noisy_request(COUNT, 1)
    options = {"kernel": make_kernel("matern52", 0.5), "noise": 0.05, "norm_bound": 3}
    first = fit_request(context, **data, **options)
    columns = np.column_stack([2 * data["values"], data["values"] + 1e6])
    second = fit_request(context, **data | {"values": columns}, **options)
    assert second.diagnostics.cache["spectrum"] == "hit"
    assert_allclose(
        (second.predictions - [0, 1e6]).T, np.outer([2, 1], first.predictions), atol=1e-6
    )


def test_rank_grows_with_signal_frequency():
    smooth, _ = make_noisy_request(COUNT, 1)
    fine, expected = make_noisy_request(COUNT, 1, lambda x: np.sin(120 * x[:, 0]))
    response = fit_request(**fine)
    assert response.diagnostics.rank > 1.4 * fit_request(**smooth).diagnostics.rank
    assert compute_rmse(response.predictions - expected) < 0.025


def test_excessive_length_scale_widens_the_bound():
    data, expected = make_noisy_request(COUNT, 1, lambda x: np.sin(40 * x[:, 0]))
    response = fit_request(**data, kernel=make_kernel("gaussian", 2.0))
    assert compute_rmse(response.predictions - expected) > 0.3
    assert compute_coverage(response, expected) >= 0.95


@pytest.mark.parametrize("levels", [1, 7])
def test_few_distinct_points_are_fitted_accurately(levels):
    x = np.arange(COUNT) % levels
    values = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, COUNT)
    response = fit_request(points=x, values=values, queries=np.arange(levels))
    assert_allclose(response.predictions, np.sin(np.arange(levels)), atol=0.02)
    assert 0 < response.error_bounds.max() < 0.05


def test_constant_values_have_zero_bounds():
    response = fit_request(**make_noisy_request(COUNT, 1)[0] | {"values": np.full(COUNT, 3.3)})
    assert_allclose(response.predictions, 3.3)
    assert_allclose(response.error_bounds, 0, atol=1e-12)


def test_memory_does_not_grow_with_rows_times_rank():
    peaks = []
    for count in (70_000, 140_000):
        data, _ = make_noisy_request(count, 1)
        tracemalloc.start()
        response = fit_request(**data, kernel=make_kernel("matern52", 0.5), noise=1, norm_bound=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    added_feature_bytes = 70_000 * response.diagnostics.rank * 8
    assert peaks[1] - peaks[0] < added_feature_bytes / 2
