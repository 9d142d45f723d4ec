"""Node ordering by connected component and for memory locality."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


@dataclass(frozen=True)
class NodeOrdering:
    """A reordered weight matrix. The other fields are those of `Graph`, except for these two."""

    order: np.ndarray
    """The old index of each new node."""
    position: np.ndarray
    """The new index of each old node."""
    weights: sparse.csr_array
    component_bounds: np.ndarray
    bandwidths: np.ndarray


def reorder_nodes(weights: sparse.csr_array) -> NodeOrdering:
    """Order symmetric (n, n) `weights` by descending component size, then reverse Cuthill-McKee."""
    n = weights.shape[0]
    _, component = csgraph.connected_components(weights, connection="strong")
    sizes = np.bincount(component)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    banded = csgraph.reverse_cuthill_mckee(weights, symmetric_mode=True)
    # Sorting each block of 512 rows by length saves a branch misprediction per row of a product.
    row_lengths = np.diff(weights.indptr)[banded]
    order = banded[np.lexsort((row_lengths, np.arange(n) // 512, rank[component[banded]]))]
    position, rows = _invert_permutation(order), weights[order]
    permuted = sparse.csr_array((rows.data, position[rows.indices], rows.indptr), (n, n))
    bounds = np.cumulative_sum(np.sort(sizes)[::-1], include_initial=True)
    totals = np.bincount(rank[component], _compute_row_bandwidths(weights, banded))
    # The matrix is symmetric, and transposing sorts each row's indices in linear time.
    return NodeOrdering(order, position, permuted.T.tocsr(), bounds, totals / np.diff(bounds))


def compute_mean_bandwidth(weights: sparse.csr_array) -> float:
    """Return the mean row bandwidth of symmetric `weights`, in reverse Cuthill-McKee order."""
    order = csgraph.reverse_cuthill_mckee(weights, symmetric_mode=True)
    return float(_compute_row_bandwidths(weights, order).mean())


def _invert_permutation(order: np.ndarray) -> np.ndarray:
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    return position


def _compute_row_bandwidths(weights: sparse.csr_array, order: np.ndarray) -> np.ndarray:
    """Return the distance from the diagonal to each row's first entry, after applying `order`."""
    position = _invert_permutation(order)
    first, nonempty = position.copy(), np.diff(weights.indptr) > 0
    first[nonempty] = np.minimum.reduceat(position[weights.indices], weights.indptr[:-1][nonempty])
    return np.maximum(position - first, 0)
