"""Approximation of λ^−s by a Laurent polynomial: a polynomial in 1/λ plus one in λ.

For fractional s, a polynomial in 1/λ alone needs hundreds of terms, each a solve, nearly all of
them to resolve the large eigenvalues. The polynomial in λ resolves those with sparse products.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import linalg

from solver.spectrum.chebyshev import ChebyshevSeries, Interval, approximate_power_relative

PRODUCTS_PER_SOLVE = 16  # so that both polynomials take about equally long to apply
MIN_SOLVE_REDUCTION = 3  # the factor by which the solves must decrease to pay for the products
MAX_COEFFICIENT_SUM = 10  # larger coefficients cancel, which amplifies rounding errors


@lru_cache(maxsize=256)
def fit_laurent_series(
    inverses: Interval, s: float, rtol: float, atol: float
) -> tuple[ChebyshevSeries, ChebyshevSeries]:
    """Fit λ^−s, scaled to a maximum of 1, to within rtol · value + atol by weighted least squares.

    Args:
        inverses: The range of 1/λ.
        s: The positive exponent.
        rtol, atol: The error tolerance of the sum of both series.

    Returns:
        The series in 1/λ and the series in λ. The second is zero if it saves too few solves.
    """
    low, high = 1 / inverses.high, 1 / inverses.low
    direct, inverse_only = Interval(0, high), approximate_power_relative(inverses, s, rtol, atol)
    for solve_count in (3, 4, 6, 8, 10, 12, 16, 24, 32):
        if MIN_SOLVE_REDUCTION * solve_count > inverse_only.degree:
            break
        product_count = PRODUCTS_PER_SOLVE * solve_count
        direct_nodes = Interval(low, high).make_nodes(2 * product_count)
        inverse_nodes = 1 / inverses.make_nodes(4 * solve_count)
        x = np.concatenate([direct_nodes, inverse_nodes, np.geomspace(low, high, 200)])
        values = (x / low) ** -s
        tolerances = rtol * values + atol
        inverse_basis = chebvander(inverses.to_unit(1 / x), solve_count)
        basis = np.hstack([inverse_basis, chebvander(direct.to_unit(x), product_count)])
        matrix, target = basis / tolerances[:, None], values / tolerances
        coefficients = linalg.lstsq(matrix, target, cond=1e-13, lapack_driver="gelsy")[0]
        is_accurate = (np.abs(basis @ coefficients - values) <= tolerances).all()
        if is_accurate and np.abs(coefficients).sum() < MAX_COEFFICIENT_SUM:
            inverse_part, direct_part = np.split(coefficients, [solve_count + 1])
            inverse_series = ChebyshevSeries(inverses, inverse_part, atol, rtol)
            return inverse_series, ChebyshevSeries(direct, direct_part, atol, rtol)
    return inverse_only, ChebyshevSeries(direct, np.zeros(1), 0.0)
