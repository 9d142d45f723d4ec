"""The compiled kernels against scipy, on this CPU and on a generic one without SIMD extensions."""

import os
import subprocess
import sys

import numpy as np
import pytest

from solver.common.cache import NullCache
from solver.spectrum.laplacian import get_laplacian
from solver.spectrum.ldl import factorize_grounded_laplacian
from solver.spectrum.operators import LaplacianOperator
from solver.spectrum.simd_blocks import to_lane_block
from tests.support.datasets import make_model_graph


@pytest.mark.parametrize("column_count", [3, 16])
def test_kernels_match_scipy(column_count):
    laplacian = get_laplacian(make_model_graph("plane", 300, "random_walk"), 0, NullCache())
    block = np.random.default_rng(0).standard_normal((laplacian.size, column_count))
    expected = laplacian.matrix @ block
    for dtype, tolerance in ((np.float32, 1e-5), (np.float64, 1e-13)):
        product = LaplacianOperator(laplacian, dtype).apply(to_lane_block(block, dtype))
        assert product[:, :column_count] == pytest.approx(expected, abs=tolerance)
    factor = factorize_grounded_laplacian(laplacian, NullCache())
    solution = factor.solve(to_lane_block(expected, np.float64))
    assert laplacian.matrix @ solution[:, :column_count] == pytest.approx(expected, abs=1e-9)


def test_kernels_compile_for_generic_cpu(tmp_path):
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTEST_ADDOPTS": "",
    }
    command = [sys.executable, "-m", "pytest", f"{__file__}::{test_kernels_match_scipy.__name__}"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert list(tmp_path.rglob("*apply_recurrence*"))
