"""Symmetric weight matrices from edge lists."""

import numpy as np
from scipy import sparse

from solver.common.errors import InvalidInputError, Message


def make_symmetric_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, n: int
) -> sparse.csr_array:
    """Return M + Mᵀ for the (n, n) matrix M with these COO entries."""
    half = sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), (n, n))
    return half + half.T


def _reject_edges(invalid: np.ndarray | np.bool_, reason: str, hint: Message | None = None) -> None:
    if invalid.any():
        row = int(np.argmax(invalid))
        raise InvalidInputError("invalid_edge", reason, "edges", row=row, hint=hint)


def build_edge_weights(edges: np.ndarray, node_count: int) -> tuple[sparse.csr_array, float]:
    """Return the weight matrix divided by its largest entry, and that entry.

    Args:
        edges: (m, 3) rows [i, j, weight]. Repeated edges are averaged, and self-loops dropped.
        node_count: The size of the matrix.
    """
    endpoints, weights = edges[:, :2], edges[:, 2]
    _reject_edges((endpoints != np.floor(endpoints)).any(axis=1), "A node is not an integer.")
    _reject_edges(
        ((endpoints < 0) | (endpoints >= node_count)).any(axis=1),
        f"A node is outside the range 0 to {node_count - 1}.",
        t"Number the nodes from 0, below {'nodes':option} or the number of {'points':option}.",
    )
    _reject_edges(weights < 0, "The weight is negative.", "Give similarities, 0 or greater.")
    kept = endpoints[:, 0] != endpoints[:, 1]
    low, high = np.sort(endpoints[kept].astype(np.int64), axis=1).T
    pairs, pair_of_edge = np.unique(low * node_count + high, return_inverse=True)
    means = np.bincount(pair_of_edge, weights[kept]) / np.bincount(pair_of_edge)
    scale = float(means.max(initial=0.0)) or 1.0
    return make_symmetric_matrix(*np.divmod(pairs, node_count), means / scale, node_count), scale
