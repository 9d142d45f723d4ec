"""Triangular algebra built on numpy's matrix products, which unlike scipy's release the GIL."""

import numpy as np

from solver.common.parallel import make_slices

MAX_DIRECT_SIZE = 32  # the base case of the recursive inversion


def invert_lower(factor: np.ndarray) -> np.ndarray:
    """Return the inverse of a lower triangular matrix, by recursive block inversion."""
    out = np.zeros_like(factor)

    def invert_block(start: int, stop: int) -> None:
        if stop - start <= MAX_DIRECT_SIZE:
            # The transpose needs no row exchange, so its inverse is exactly triangular.
            out[start:stop, start:stop] = np.linalg.inv(factor[start:stop, start:stop].T).T
            return
        top, bottom = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
        invert_block(top.start, top.stop)
        invert_block(bottom.start, bottom.stop)
        out[bottom, top] = -(out[bottom, bottom] @ factor[bottom, top]) @ out[top, top]

    invert_block(0, len(factor))
    return out


def multiply_lower_transposed(rows: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Return rows @ lower.T, skipping most of the zeros of `lower`."""
    out = np.empty_like(rows)
    for band in make_slices(len(lower), 128):
        np.matmul(rows[:, : band.stop], lower[band, : band.stop].T, out=out[:, band])
    return out
