import itertools

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from examples.continuum import solve_on_torus
from examples.transition import LABELED_POINTS, VALUES
from solver import IllConditionedError, InvalidInputError


def test_published_problem_matches_reference_values():
    actual = solve_on_torus(
        np.array([[0, 0], [0.25, 0.25], [0.75, 0.75]]), LABELED_POINTS, VALUES, 16
    )
    np.testing.assert_allclose(actual, [0.5, -0.35063382, 1.35063382], atol=1e-8)


def test_s_2_on_circle_is_periodic_cubic_spline():
    knots, values = np.array([0.05, 0.2, 0.5, 0.85]), np.array([1, -2, 0.5, 3])
    spline = CubicSpline([*knots, knots[0] + 1], [*values, values[0]], bc_type="periodic")
    x = np.linspace(0, 1, 50)
    actual = solve_on_torus(x[:, None], knots[:, None], values, 2, tolerance=1e-8)
    np.testing.assert_allclose(actual, spline(x), atol=1e-8 * np.ptp(values))


def test_large_s_matches_60_digit_green_function():
    rng = np.random.default_rng(0)
    labeled_points, values, points = rng.random((14, 2)), rng.normal(size=14), rng.random((3, 2))
    frequencies = [k for k in itertools.product(range(-7, 8), repeat=2) if k > (0, 0)]
    with mp.workdps(60):

        def compute_system_row(x):
            gaps = [[mp.mpf(a) - b for a, b in zip(x, y, strict=True)] for y in labeled_points]
            green = [
                mp.fsum(
                    mp.cospi(2 * (k * u + m * v)) / (k * k + m * m) ** 24 for k, m in frequencies
                )
                for u, v in gaps
            ]
            return [*green, 1]

        system = mp.matrix([*map(compute_system_row, labeled_points), [1] * 14 + [0]])
        coefficients = mp.lu_solve(system, [*values, 0])
        expected = [float(mp.fdot(compute_system_row(x), coefficients)) for x in points]
    np.testing.assert_allclose(
        solve_on_torus(points, labeled_points, values, 24), expected, atol=1e-6
    )


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 3), st.floats(8, 30))
def test_solution_interpolates_and_is_translation_equivariant(seed, dimension, s):
    rng = np.random.default_rng(seed)
    points, values = rng.random((8, dimension)), rng.normal(size=3)
    shifted = points + rng.random(dimension)
    actual = solve_on_torus(points, points[:3], values, s)
    np.testing.assert_allclose(actual[:3], values, atol=1e-8)
    np.testing.assert_allclose(
        solve_on_torus(shifted, shifted[:3], 2 * values + 1, s), 2 * actual + 1, atol=1e-4
    )


@pytest.mark.parametrize(
    ("labeled_points", "s", "error_type", "code"),
    [
        (LABELED_POINTS, 1, InvalidInputError, "ill_posed"),
        (np.array([[0.0, 0.5], [1.0, 0.5]]), 4, InvalidInputError, "conflicting_duplicates"),
        (LABELED_POINTS, 1.1, IllConditionedError, "ill_conditioned"),
    ],
)
def test_unsolvable_problem_is_rejected(labeled_points, s, error_type, code):
    with pytest.raises(error_type) as error:
        solve_on_torus(np.full((1, 2), 0.3), labeled_points, VALUES, s)
    assert error.value.code == code
