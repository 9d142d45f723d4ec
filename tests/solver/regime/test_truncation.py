import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solver import InvalidInputError
from tests.support.datasets import (
    label_first_rows,
    make_labels,
    make_torus_request,
)
from tests.support.reference import compute_laplacian, compute_torus_error
from tests.support.requests import get_warning_codes, propagate


@settings(max_examples=12)
@given(st.integers(0, 1000), st.integers(8, 16), st.floats(0.5, 20))
def test_truncated_solution_matches_80_digit_lagrange_system(seed, count, s):
    rng = np.random.default_rng(seed)
    points, y = rng.random((150, 2)), rng.normal(size=4)
    response = propagate(
        points=points, values=label_first_rows(y, 4), epsilon=0.25, s=s, truncate=count
    )
    values, vectors = np.linalg.eigh(compute_laplacian(points, 0.25) * 8 / (np.pi * 150 * 0.25**4))
    modes = vectors[:, :count] * np.sqrt(150)
    with mp.workdps(80):
        energies = [0, *(mp.mpf(value) ** s for value in values[1:count])]
        system = mp.diag([*energies, 0, 0, 0, 0])
        system[count:, :count] = mp.matrix(modes[:4])
        system[:count, count:] = mp.matrix(modes[:4].T)
        amplitudes = np.array(list(mp.lu_solve(system, [0] * count + list(y)))[:count], float)
    solver = response.diagnostics.solver
    relative_error = np.abs(response.predictions - modes @ amplitudes).max() / np.ptp(y)
    assert relative_error < max(solver.error_estimate, 1e-8)
    assert solver.energy == pytest.approx(np.array(energies, float) @ amplitudes**2, rel=1e-5)
    assert solver.truncate == count


def test_auto_truncation_fixes_collapse(context):
    request = {**make_torus_request(1000), "epsilon": 0.5}
    full, truncated = (propagate(context, **request, truncate=count) for count in (None, "auto"))
    assert (get_warning_codes(full), get_warning_codes(truncated)) == (["collapsed"], [])
    assert compute_torus_error(request, truncated) < 0.6 * compute_torus_error(request, full)
    assert truncated.diagnostics.solver.truncate == 9  # the constant, and |k|² = 1 and 2


def test_auto_truncation_resolves_close_labels():
    points = np.random.default_rng(0).random((400, 2))
    response = propagate(points=points, values=label_first_rows(points[:, 0], 25), truncate="auto")
    assert 100 <= response.diagnostics.solver.truncate < 400
    assert np.abs(response.predictions - points[:, 0]).mean() < 0.05


def test_repeated_eigenvalue_is_not_split():
    ring = {"edges": [[i, (i + 1) % 20] for i in range(20)], "nodes": 20}
    assert propagate(**ring, values={"0": 0, "7": 1}, truncate=4).diagnostics.solver.truncate == 5


def test_fewer_eigenvectors_than_labels_are_rejected():
    with pytest.raises(InvalidInputError) as error:
        propagate(
            points=np.arange(30.0), values=make_labels([0, 9, 19, 29], np.arange(30)), truncate=3
        )
    assert (error.value.code, error.value.field) == ("truncation_too_small", "truncate")
