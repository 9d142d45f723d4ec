"""Lane blocks: aligned (n, LANES) or (n, FEW_LANES) arrays in which a row is one SIMD vector."""

import numpy as np
from numpy.typing import DTypeLike

from solver.common.jit import lazy_jit
from solver.common.parallel import map_parallel, split_by_core

LANES = 16
FEW_LANES = 4
CACHE_LINE_BYTES = 64


def allocate_lane_block(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return a cache-aligned lane block of zeros, with the columns of `shape` rounded up."""
    row_count, lane_count = shape[0], FEW_LANES if shape[1] <= FEW_LANES else LANES
    size = row_count * lane_count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(row_count, lane_count)


def to_lane_block(columns: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Copy an (n, k) array with k ≤ LANES into a zero-padded lane block."""
    block = allocate_lane_block(columns.shape, dtype)
    block[:, : columns.shape[1]] = columns
    return block


def summarize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, minimum and maximum of each column of (n, k) `values`.

    Every 64 rows are reshaped into one, so that numpy vectorizes the reduction of a narrow array.
    """
    width, split = values.shape[1], len(values) // 64 * 64
    wide, tail = values[:split].reshape(-1, 64 * width), values[split:]

    def reduce_rows(operation: np.ufunc) -> np.ndarray:
        head = operation.reduce(wide).reshape(64, width) if split else tail[:0]
        return operation.reduce(np.vstack([head, tail]))

    return reduce_rows(np.add) / len(values), reduce_rows(np.minimum), reduce_rows(np.maximum)


def compute_inner_product(left: np.ndarray, right: np.ndarray) -> float:
    """Return the Frobenius inner product of two blocks of equal shape."""
    spans = split_by_core(len(left), 8 * left.size)
    return float(sum(map_parallel(lambda rows: np.vdot(left[rows], right[rows]), spans)))


@lazy_jit
def _apply_axpby(target: np.ndarray, source: np.ndarray, factors: np.ndarray) -> None:
    beta, alpha = factors[0], factors[1]
    for index in range(len(target)):
        target[index] = beta * target[index] + alpha * source[index]


def accumulate_blocks(*updates: tuple[np.ndarray, float, np.ndarray, float]) -> None:
    """Set target ← beta · target + alpha · source, for each (target, beta, source, alpha)."""

    def update_rows(rows: slice) -> None:
        for target, beta, source, alpha in updates:
            factors = np.array([beta, alpha], target.dtype)
            _apply_axpby(target[rows].ravel(), source[rows].ravel(), factors, work=np.inf)

    block = updates[0][0]
    map_parallel(update_rows, split_by_core(len(block), 8 * block.size))
