"""Smoothing of many functions at once, by a lazy random walk on one component."""

import numpy as np

from solver.common.jit import MIN_COMPILED_WORK
from solver.common.parallel import make_slices, map_parallel
from solver.spectrum.laplacian import Laplacian
from solver.spectrum.operators import LaplacianOperator
from solver.spectrum.simd_blocks import LANES, allocate_lane_block

STEP_PROBABILITY = 2 / 3


def apply_lazy_walk(laplacian: Laplacian, values: np.ndarray, step_count: int) -> None:
    """Apply (I − STEP_PROBABILITY · L)^step_count to the (n, k) `values`, in place."""
    sqrt_degree = laplacian.sqrt_degree.astype(values.dtype)[:, None]
    if laplacian.matrix.nnz * values.shape[1] < MIN_COMPILED_WORK:
        for _ in range(step_count):
            values -= STEP_PROBABILITY * (laplacian.matrix @ (sqrt_degree * values)) / sqrt_degree
        return
    operator = LaplacianOperator(laplacian, values.dtype)
    groups = make_slices(values.shape[1], LANES)

    def smooth_group(columns: slice) -> None:
        shape = values[:, columns].shape
        current, other = (allocate_lane_block(shape, values.dtype) for _ in range(2))
        np.multiply(values[:, columns], sqrt_degree, out=current[:, : shape[1]])
        for _ in range(step_count):
            operator.step(current, other, (-STEP_PROBABILITY, 1, 0), parallel=len(groups) == 1)
            current, other = other, current
        np.divide(current[:, : shape[1]], sqrt_degree, out=values[:, columns])

    map_parallel(smooth_group, groups)
