"""Columns of a covariance matrix at the labeled nodes, kept from one request to the next.

With them a solve is a dense product, and one more label costs one more column. A column depends on
its node alone, so a result never depends on which earlier requests computed the others.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solver.common.cache import Cache, CacheKind, KeyPart
from solver.common.parallel import make_slices, map_parallel

MAX_COLUMN_ENTRIES = 2e7  # nodes × labels: 80 MB in single precision
MAX_UNUSED_RATIO = 0.25  # of the columns of removed labels to the others
MAX_SMALL_CHUNK = 64  # columns; a smaller last chunk is copied to append to it
TILE_ROWS = 1024


@dataclass(frozen=True)
class ColumnChunk:
    nodes: np.ndarray
    columns: np.ndarray
    """Shape (node_count, len(nodes))."""


class LabelColumns:
    """The (node_count, len(nodes)) matrix whose columns `compute` returns for any of `nodes`."""

    def __init__(
        self,
        nodes: np.ndarray,
        compute: Callable[[np.ndarray], np.ndarray],
        cache: Cache,
        key: KeyPart,
    ) -> None:
        """`nodes` must be ascending. `key` identifies the function `compute`."""
        chunks = _remove_unused(cache.peek_local(CacheKind.LABELS, key) or (), nodes)
        known = np.concatenate([nodes[:0], *(chunk.nodes for chunk in chunks)])
        if len(new := np.setdiff1d(nodes, known, assume_unique=True)):
            chunks.append(ColumnChunk(new, compute(new)))
            if len(chunks) > 1 and len(chunks[-2].nodes) + len(new) <= MAX_SMALL_CHUNK:
                chunks[-2:] = [_join_chunks(chunks[-2:])]
            cache.put_local(CacheKind.LABELS, key, tuple(chunks))
        self._nodes, self._chunks = nodes, chunks
        stored = np.concatenate([chunk.nodes for chunk in chunks])
        order = np.argsort(stored)
        self._positions = order[np.searchsorted(stored, nodes, sorter=order)]
        self._bounds = np.cumsum([len(chunk.nodes) for chunk in chunks])

    def get_labeled_rows(self) -> np.ndarray:
        """Return the square block at the labeled nodes, in double precision."""
        rows = np.hstack([chunk.columns[self._nodes] for chunk in self._chunks])
        return rows.take(self._positions, axis=1).astype(np.float64)

    def multiply(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the product with (len(nodes), k) `coefficients`."""
        first, *others = (chunk.columns for chunk in self._chunks)
        padded = np.zeros((self._bounds[-1], coefficients.shape[1]), first.dtype)
        padded[self._positions] = coefficients
        first_factor, *factors = np.split(padded, self._bounds[:-1])
        product = np.empty((len(first), padded.shape[1]), first.dtype)

        def fill_tile(rows: slice) -> None:
            np.matmul(first[rows], first_factor, out=product[rows])
            for columns, factor in zip(others, factors, strict=True):
                product[rows] += np.dot(columns[rows], factor)

        tile_rows = max(TILE_ROWS, 2_000_000 // padded.size)
        map_parallel(fill_tile, make_slices(len(first), tile_rows))
        return product


def _remove_unused(chunks: tuple[ColumnChunk, ...], nodes: np.ndarray) -> list[ColumnChunk]:
    masks = [np.isin(chunk.nodes, nodes) for chunk in chunks]
    if sum(int((~mask).sum()) for mask in masks) <= MAX_UNUSED_RATIO * len(nodes):
        return list(chunks)
    return [
        ColumnChunk(chunk.nodes[mask], chunk.columns.compress(mask, axis=1))
        for chunk, mask in zip(chunks, masks, strict=True)
        if mask.any()
    ]


def _join_chunks(chunks: list[ColumnChunk]) -> ColumnChunk:
    nodes = np.concatenate([chunk.nodes for chunk in chunks])
    return ColumnChunk(nodes, np.hstack([chunk.columns for chunk in chunks]))
