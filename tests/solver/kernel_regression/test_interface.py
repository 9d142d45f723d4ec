"""`fit_kernel_regression` called directly, without a request."""

from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

from api_schemas.kernel_regression import FilterName
from solver import InvalidInputError
from solver.kernel_regression import (
    SPECTRAL_FILTERS,
    BoxTerm,
    Integration,
    PointTerm,
    RegressionOptions,
    SumTerm,
    fit_kernel_regression,
)

POINTS = np.linspace(0, 1, 40)[:, None]


def test_defaults_estimate_point_values_and_functionals():
    average, end = BoxTerm(np.zeros(1), np.ones(1)), PointTerm(POINTS[-1:], np.ones(1))
    difference = SumTerm([end, average], np.array([1, -1]))
    result = fit_kernel_regression(POINTS, POINTS[:, 0] ** 2, functionals=[average, difference])
    assert_allclose(result.queries.values, POINTS**2, atol=1e-4)
    errors = np.abs(result.functionals.values - [[1 / 3], [2 / 3]])
    assert (errors < result.functionals.error_bounds).all()
    assert result.functionals.error_bounds.max() < 0.01


def test_point_values_have_nan_bounds_with_an_operator():
    result = fit_kernel_regression(
        POINTS, 2 * POINTS, options=RegressionOptions(operator=Integration())
    )
    assert_allclose(result.queries.values, 2)
    assert np.isnan(result.queries.error_bounds).all()


def test_error_carries_the_path_and_row():
    options = RegressionOptions(operator=Integration())
    term = PointTerm(np.array([[1], [-1]]), np.ones(2), target="g")
    with pytest.raises(InvalidInputError) as raised:
        fit_kernel_regression(POINTS, POINTS, functionals=[term], options=options)
    assert (raised.value.field, raised.value.row) == ("functionals.0.points", 1)


def test_every_filter_of_the_schema_is_implemented():
    assert set(SPECTRAL_FILTERS) == set(get_args(FilterName))
