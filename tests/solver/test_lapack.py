"""The LAPACK routines that are called through ctypes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solver.common.lapack import factorize_pivoted_qr, invert_lower_triangular, solve_triangular

SIZES = st.integers(0, 40)


@given(
    SIZES, st.sampled_from([(), (0,), (3,)]), st.booleans(), st.booleans(), st.sampled_from("CF")
)
def test_triangular_solve_and_inverse_have_no_residual(size, columns, lower, transpose, order):
    rng = np.random.default_rng(size)
    factor = np.tril(rng.random((size, size))) + size * np.eye(size)
    matrix, right = (
        np.array(factor if lower else factor.T, order=order),
        rng.random((size, *columns)),
    )
    solution = solve_triangular(matrix, right, lower=lower, transpose=transpose)
    np.testing.assert_allclose((matrix.T if transpose else matrix) @ solution, right, atol=1e-12)
    np.testing.assert_allclose(invert_lower_triangular(factor) @ factor, np.eye(size), atol=1e-12)


def test_singular_triangular_matrix_is_rejected():
    with pytest.raises(np.linalg.LinAlgError):
        solve_triangular(np.zeros((2, 2)), np.ones(2))


@given(SIZES, SIZES)
def test_pivoted_qr_is_orthonormal_and_ordered(row_count, column_count):
    matrix = np.random.default_rng(row_count).normal(size=(row_count, column_count))
    q, r, order = factorize_pivoted_qr(matrix)
    np.testing.assert_allclose(q @ r, matrix[:, order], atol=1e-12)
    np.testing.assert_allclose(q.T @ q, np.eye(min(matrix.shape)), atol=1e-12)
    assert sorted(order) == list(range(column_count))
    assert (np.diff(np.abs(np.diag(r))) <= 1e-12).all()
