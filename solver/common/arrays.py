"""Row-wise array helpers."""

import numpy as np

from solver.common.parallel import make_slices

SEED = 0
TINY = 1e-300  # a floor for denominators and logarithms


def make_generator(stream: int = 0) -> np.random.Generator:
    """Return a seeded generator, so that equal requests get equal results."""
    return np.random.default_rng(SEED + stream)


def compute_row_norms(rows: np.ndarray) -> np.ndarray:
    """Return the Euclidean norm of each row of a matrix."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def make_row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Split the rows of a matrix of this shape into blocks that fit the CPU cache."""
    return make_slices(shape[0], max(256, 400_000 // shape[1]))


def sample_rows(count: int, size: int, seed: int = 0) -> np.ndarray:
    """Return a reproducible, ascending sample of at most `size` indices from range(count)."""
    if count <= size:
        return np.arange(count)
    return np.sort(make_generator(seed).choice(count, size, replace=False))
