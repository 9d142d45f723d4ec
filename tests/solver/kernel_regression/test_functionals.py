"""Boxes, windows and sums against quadrature."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm

from solver.kernel_regression.functionals import Boxes, Windows
from solver.kernel_regression.gaussian_integrals import average_gaussians
from solver.kernel_regression.kernels import Kernel
from tests.solver.kernel_regression.helpers import (
    PROFILES,
    fit_request,
    make_box,
    make_kernel,
    make_noisy_request,
    make_point_sum,
    make_sum,
    make_window,
)


def make_interval(lower, upper):
    return Boxes(np.array([[lower]]), np.array([[upper]]))


def make_normal(center, width):
    return Windows(np.array([[center]]), np.array([[width]]))


def evaluate_trapezoid(r):
    """The density of x - y for x uniform on [0.1, 0.6] and y uniform on [0.3, 1.1]."""
    return max(min(0.6, 1.1 + r) - max(0.1, 0.3 + r), 0) / 0.4


PAIRS = {
    "box, point": (make_interval(0.1, 0.6), make_normal(0.3, 0), lambda r: 2.0 * (-0.2 < r < 0.3)),
    "box, box": (make_interval(0.1, 0.6), make_interval(0.3, 1.1), evaluate_trapezoid),
    "window, point": (
        make_normal(0.5, 0.2),
        make_normal(0.3, 0),
        lambda r: np.exp(-12.5 * (r - 0.2) ** 2) * norm.pdf(0) / 0.2,
    ),
    "window, window": (
        make_normal(0.5, 0.12),
        make_normal(0.3, 0.16),
        lambda r: np.exp(-12.5 * (r - 0.2) ** 2) * norm.pdf(0) / 0.2,
    ),
    "window, box": (
        make_normal(0.5, 0.1),
        make_interval(0.1, 0.6),
        lambda r: 2 * (norm.cdf(r + 0.1, 0, 0.1) - norm.cdf(r - 0.4, 0, 0.1)),
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("name", PROFILES)
def test_integrals_match_quadrature_over_the_difference(name, pair):
    first, second, density = PAIRS[pair]
    breakpoints = [-1, -0.5, -0.35, -0.2, 0, 0.3, 0.35]
    expected = quad(
        lambda r: PROFILES[name](abs(r) / 0.35) * density(r), -3, 3, points=breakpoints
    )[0]
    assert Kernel(name, (0.35,)).compute_inner_products(first, second)[0] == pytest.approx(
        expected, abs=1e-12
    )
    if pair.endswith(("box", "window")):
        assert Kernel(name, (0.35,)).compute_inner_products(second, first)[0] == pytest.approx(
            expected, abs=1e-12
        )


@pytest.mark.parametrize("first", [1e-12, 1e-5, 0.24, 0.26, 3, 1e6])
@pytest.mark.parametrize("second", [1e-9, 0.2, 0.3, 1e4])
def test_boxes_of_any_size_keep_full_precision(first, second):
    def integrate_twice(x, y):
        u = mpmath.mpf(x) - mpmath.mpf(y)
        return (mpmath.sqrt(mpmath.pi) * u * mpmath.erf(u) + mpmath.exp(-u * u)) / 2

    a, b, c, d = 0.4, 0.4 + first, 0.0, second
    with mpmath.workdps(60):
        signed = [integrate_twice(*ends) for ends in ((b, c), (a, d), (a, c), (b, d))]
        expected = (sum(signed[:2]) - sum(signed[2:])) / (mpmath.mpf(b) - a) / d
    mean = average_gaussians(make_interval(a, b), make_interval(c, d), np.ones((1, 1)))
    assert mean.item() == pytest.approx(float(expected), abs=4e-15)


def get_fields(functional):
    return list(functional.model_dump().values())


@pytest.mark.parametrize("name", PROFILES)
def test_tiny_box_or_window_equals_a_point_value(name):
    data, _ = make_noisy_request(25, 1)
    functionals = [make_point_sum([0.3], [1]), make_box(0.3, 0.3 + 1e-12), make_window(0.3, 1e-12)]
    point, *averages = fit_request(
        **data, kernel=make_kernel(name, 0.4), noise=0.01, norm_bound=5, functionals=functionals
    ).functionals
    for average in averages:
        assert_allclose(get_fields(average), get_fields(point), rtol=1e-6)


def test_mixed_sum_in_two_dimensions_matches_quadrature():
    def make_tensor_rule(nodes, weights, center, half):
        axes = [c + h * nodes for c, h in zip(center, half, strict=True)]
        points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        return make_point_sum(points, np.outer(weights, weights).ravel() / weights.sum() ** 2)

    square = make_tensor_rule(*np.polynomial.legendre.leggauss(30), [0.4, 0.5], [0.2, 0.3])
    normal = make_tensor_rule(*np.polynomial.hermite_e.hermegauss(30), [0.6, 0.4], [0.05, 0.1])
    point, weights = make_point_sum([[0.9, 0.1]], [1]), [2, -1, 0.5]
    exact = make_sum(
        [make_box([0.2, 0.2], [0.6, 0.8]), make_window([0.6, 0.4], [0.05, 0.1]), point], weights
    )
    functionals = [exact, make_sum([square, normal, point], weights)]
    response = fit_request(
        **make_noisy_request(30)[0],
        kernel=make_kernel("matern52", [0.5, 0.8]),
        functionals=functionals,
        noise=0.05,
        norm_bound=5,
    )
    assert_allclose(*map(get_fields, response.functionals), rtol=1e-5)


@pytest.mark.parametrize("name", ["matern32", "wendland"])
def test_equivalent_sums_give_equal_results(name):
    whole, halves = (
        make_box(0.2, 0.8),
        make_sum([make_box(0.2, 0.5), make_box(0.5, 0.8)], [0.5, 0.5]),
    )
    deep = whole
    for level in range(60):
        deep = make_sum([deep], [2 if level % 2 else 0.5])
    functionals = [whole, halves, deep, make_sum([whole, halves], [1, -1])]
    response = fit_request(
        **make_noisy_request(20, 1)[0],
        kernel=make_kernel(name, 0.5),
        noise=0.05,
        norm_bound=5,
        functionals=functionals,
    )
    first, *same, zero = map(get_fields, response.functionals)
    assert_allclose(same, [first, first], rtol=1e-7)
    assert_allclose(zero, 0, atol=2e-6)
