"""Predicts the fill of a sparse factorization, from the first steps of an elimination ordering.

Eliminating a node with at most two neighbors adds no entry. That removes all trees and chains,
whose bandwidth says nothing about their fill. The fill of the remaining core follows its bandwidth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from solver.common.arrays import make_generator
from solver.graph.ordering import compute_mean_bandwidth

MIN_ELIMINATED_FRACTION = 0.15  # of the nodes; fewer candidates end the elimination
MIN_BANDWIDTH = 8  # below it, a banded factor is as sparse as any


@dataclass(frozen=True)
class Core:
    """What remains of a component after the eliminations that cause no fill."""

    size: int
    bandwidth: float


def find_core(weights: sparse.csr_array, bandwidth: float) -> Core:
    """Return the core of connected `weights`, whose own mean bandwidth is `bandwidth`."""
    pattern = weights
    while bandwidth > MIN_BANDWIDTH and pattern.shape[0] > MIN_BANDWIDTH:
        degrees = np.diff(pattern.indptr)
        if (degrees <= 2).mean() < MIN_ELIMINATED_FRACTION:
            break
        pattern = _eliminate_independent_set(pattern, degrees)
    if pattern is not weights:
        bandwidth = compute_mean_bandwidth(pattern)
    return Core(pattern.shape[0], bandwidth)


def _eliminate_independent_set(pattern: sparse.csr_array, degrees: np.ndarray) -> sparse.csr_array:
    """Eliminate each node of degree 1 or 2 that precedes its neighbors in a random order."""
    ranks = degrees + make_generator().random(len(degrees))
    lowest = np.minimum.reduceat(ranks[pattern.indices], pattern.indptr[:-1])
    is_eliminated = (degrees <= 2) & (ranks < lowest)
    kept, links = ~is_eliminated, pattern[is_eliminated & (degrees == 2)].indices.reshape(-1, 2)
    first, second = (np.cumsum(kept, dtype=np.int32) - 1)[links].T
    remaining = pattern[kept][:, kept]
    added = sparse.csr_array((np.ones(len(first)), (first, second)), remaining.shape)
    return remaining + added + added.T
