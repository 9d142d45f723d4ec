"""The local method, against exact formulas and on detail that no low rank resolves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from solver.kernel_regression.filters import SPECTRAL_FILTERS
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.local import LocalSmoother
from solver.kernel_regression.patches import PatchLayout
from solver.kernel_regression.smoother import OutputGroup
from tests.solver.kernel_regression.helpers import (
    compute_coverage,
    compute_gram,
    compute_rmse,
    fit_request,
    make_box,
    make_kernel,
    make_noisy_request,
    make_point_sum,
)

FREQUENCY = 2 * np.pi / 12


def make_series(count):
    """Return a request for a sine of period 12 at the integers, and its values at the queries."""
    generator = np.random.default_rng(count)
    x, queries = np.arange(count), generator.uniform(0, count - 1, 300)
    values = np.sin(FREQUENCY * x) + generator.normal(0, 0.1, count)
    return {"points": x, "values": values, "queries": queries}, np.sin(FREQUENCY * queries)


@pytest.mark.parametrize(
    ("filter_name", "error_name", "center"),
    [
        ("tikhonov", "matern52", False),
        ("tikhonov", "matern32", True),
        ("showalter", "matern52", True),
    ],
)
def test_terms_are_exact_for_the_weights(filter_name, error_name, center):
    x, _, queries = make_noisy_request(600)[0].values()
    row_weights = np.random.default_rng(1).uniform(0.5, 1.5, len(x))
    kernel, layout = Kernel("matern52", (0.05, 0.05)), PatchLayout(np.ones(2), x)
    spectral_filter = SPECTRAL_FILTERS[filter_name]()
    # The estimates for unit vectors are the weights.
    values = np.eye(len(x))
    smoother = LocalSmoother(
        kernel, layout, 64, values, row_weights, center, spectral_filter, None, None
    )
    group = OutputGroup([], np.empty(0), 1e-4, Kernel(error_name, kernel.scales))
    terms = smoother.compute_terms(queries, [group])
    w = terms.estimates * row_weights
    gram, sections = (compute_gram(error_name, left, x, 0.05) for left in (x, queries))

    squared = 1 + np.vecdot(w, w @ gram - 2 * sections)
    assert_allclose(terms.power_function[:, 0] ** 2, squared, atol=1e-9)
    assert_allclose(terms.weight_norms[:, 0], np.linalg.norm(terms.estimates, axis=1))
    assert np.count_nonzero(w, axis=1).max() < 100
    if center:
        assert_allclose(w.sum(axis=1), 1)
    else:
        exact = np.linalg.solve(gram + np.diag(0.06 / row_weights**2), sections.T).T
        assert np.median(np.linalg.norm(w - exact, axis=1)) < 0.02


@pytest.mark.parametrize("count", [4001, 20_000])
def test_long_series_keeps_its_signal(count):
    data, expected = make_series(count)
    response = fit_request(**data)
    assert response.diagnostics.patch_size
    assert response.diagnostics.rank is None
    assert compute_rmse(response.predictions - expected) < 0.065
    assert compute_coverage(response, expected) >= 0.95
    assert response.bound.noise == pytest.approx(0.1, rel=0.15)
    assert count / 6 < response.diagnostics.effective_dimension < count / 2


def test_fine_detail_in_two_dimensions_is_resolved():
    def evaluate_truth(x):
        return np.sin(150 * x[:, 0] + 9 * x[:, 1]) * np.cos(130 * x[:, 1])

    data, expected = make_noisy_request(50_000, 2, evaluate_truth, noise=0.1)
    response = fit_request(**data)
    assert compute_rmse(response.predictions - expected) < 0.056
    assert compute_coverage(response, expected) >= 0.95


def test_filters_functionals_and_query_subsets_agree(context):
    data, expected = make_series(6000)
    boxes = [(100, 105), (1000, 5003)]
    functionals = [make_box(*box) for box in boxes] + [make_point_sum(data["queries"], expected)]
    response = fit_request(context, **data, functionals=functionals)
    averages = [np.diff(-np.cos(FREQUENCY * np.array(b))) / np.diff(b) / FREQUENCY for b in boxes]
    truths = [*np.concatenate(averages), expected @ expected]
    for functional, truth, limit in zip(response.functionals, truths, [0.2, 0.3, 60], strict=True):
        assert abs(functional.estimate - truth) < functional.error_bound < limit

    subset = fit_request(context, **data | {"queries": data["queries"][:3]})
    assert_allclose(subset.predictions, response.predictions[:3], atol=1e-9)
    filtered = fit_request(context, **data, filter="showalter")
    assert set(filtered.diagnostics.cache.values()) == {"hit"}
    assert compute_rmse(filtered.predictions - expected) < 0.07
    oversmoothed = fit_request(context, **data, filter={"lambda": 1e-2})
    assert compute_rmse(oversmoothed.predictions - expected) > 0.3
    assert compute_coverage(oversmoothed, expected) >= 0.95


def test_certificate_holds_for_a_function_of_known_norm():
    generator = np.random.default_rng(0)
    x, centers = np.arange(6000.0)[:, None], generator.uniform(0, 6000, (40, 1))
    coefficients, queries = generator.normal(size=40), centers + 0.7
    norm = np.sqrt(coefficients @ compute_gram("matern32", centers, centers, 3) @ coefficients)
    values, expected = (
        compute_gram("matern32", p, centers, 3) @ coefficients for p in (x, queries)
    )
    response = fit_request(
        points=x,
        values=values,
        queries=queries,
        kernel=make_kernel("matern32", 3.0),
        noise=0,
        norm_bound=norm,
    )
    assert (response.bound.kind, bool(response.diagnostics.patch_size)) == ("certified", True)
    assert compute_coverage(response, expected) == 1
    assert np.median(response.error_bounds) < 0.1 * norm
