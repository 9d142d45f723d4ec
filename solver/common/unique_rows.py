"""Grouping of identical rows by hash."""

import numpy as np

from solver.common.arrays import make_generator, make_row_blocks
from solver.common.parallel import map_parallel


def _as_words(rows: np.ndarray) -> np.ndarray:
    """View rows as unsigned integers that are equal exactly where the rows are."""
    if rows.dtype.kind == "f":
        rows = rows + rows.dtype.type(0)  # turns −0 into 0
    rows = np.ascontiguousarray(rows)
    return rows.view(np.uint32 if rows[0].nbytes % 4 == 0 else np.uint8)


def find_unique_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each group of identical rows, ascending, and each row's group."""
    factors = make_generator().integers(2**63, size=_as_words(points[:1]).size, dtype=np.uint64)
    hashes = map_parallel(
        lambda rows: np.einsum("ij,j->i", _as_words(points[rows]), factors),
        make_row_blocks(points.shape),
    )
    _, first, group = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
    original = first[group]
    copies = np.flatnonzero(original != np.arange(len(points)))
    for rows in make_row_blocks((len(copies), points.shape[1])):
        candidates = copies[rows]
        collisions = candidates[(points[candidates] != points[original[candidates]]).any(axis=1)]
        original[collisions] = collisions
    return np.unique(original, return_inverse=True)
