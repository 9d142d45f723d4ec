"""Fill and separation distances, and the haversine metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import haversine_distances

from tests.solver.kernel_regression.helpers import (
    compute_coverage,
    compute_rmse,
    fit_request,
    make_kernel,
    make_noisy_request,
    make_point_sum,
)

RADIUS = 6371.0088


def test_grid_has_known_fill_and_separation_distances():
    x = np.indices((5, 5)).reshape(2, -1).T
    actual = fit_request(points=x, values=x.sum(axis=1)).diagnostics
    assert actual.separation_distance == 0.5
    assert 0.95 * 0.5**0.5 < actual.fill_distance <= 0.5**0.5
    assert actual.rate_order == 3.5
    wider = fit_request(points=x, values=x.sum(axis=1), domain={"lower": [0, 0], "upper": [7, 8]})
    assert wider.diagnostics.fill_distance == pytest.approx(5)


@pytest.mark.parametrize("dimension", [1, 3, 30])
def test_separation_is_half_the_closest_pair(dimension):
    data, _ = make_noisy_request(150, dimension)
    actual = fit_request(
        **data, kernel=make_kernel("matern12", 1), noise=1, norm_bound=1
    ).diagnostics
    assert actual.separation_distance == pytest.approx(pdist(data["points"]).min() / 2)


def test_haversine_wraps_at_the_antimeridian():
    def evaluate_truth(degrees):
        return np.sin(np.radians(18 * degrees[:, 1])) + degrees[:, 0] / 10

    generator = np.random.default_rng(0)
    x, queries = generator.uniform([50, 170], [70, 190], (2, 150, 2))
    x[x[:, 1] > 180, 1] -= 360
    response = fit_request(
        points=x,
        values=evaluate_truth(x) + generator.normal(0, 0.02, 150),
        queries=queries,
        metric="haversine",
        functionals=[make_point_sum(queries[:2], [1, -1])],
    )
    assert compute_rmse(response.predictions - evaluate_truth(queries)) < 0.03
    assert compute_coverage(response, evaluate_truth(queries)) >= 0.95
    assert response.functionals[0].estimate == pytest.approx(-np.diff(response.predictions[:2])[0])
    arcs = RADIUS * haversine_distances(np.radians(x))
    assert response.diagnostics.separation_distance == pytest.approx(arcs[arcs > 0].min() / 2)
    assert 100 < response.diagnostics.fill_distance < 400


def test_haversine_length_scale_is_in_km():
    response = fit_request(
        points=[[90, 0]],
        values=[1],
        queries=[[90, 77], [89, -120]],
        metric="haversine",
        kernel=make_kernel("matern12", 100),
        center=False,
        noise=0,
        norm_bound=1,
    )
    assert_allclose(response.predictions, [1, np.exp(-RADIUS * np.pi / 180 / 100)], rtol=1e-4)
