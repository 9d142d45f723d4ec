"""The Laplacian of one connected component, in symmetric form with its spectrum in [0, 2]."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from solver.common.cache import Cache, CacheKind
from solver.graph.types import BaseGraph, Graph
from solver.spectrum.elimination import Core, find_core

MAX_EIGENVALUE = 2.0


@dataclass(frozen=True)
class Laplacian:
    """I − D^−½ W D^−½ for the random-walk Laplacian, and (D − W) / scale for the combinatorial.

    A function u on the nodes is represented as v = sqrt_degree · u, with energy vᵀ matrix^s v.
    """

    key: tuple[str, int]
    """The graph's key and the component."""
    matrix: sparse.csr_array
    sqrt_degree: np.ndarray
    """√(degree / mean degree) for the random-walk Laplacian, and ones for the combinatorial."""
    scale: float
    """The factor by which the eigenvalues were divided."""
    node_mass: float
    """The weight, in the whole graph's inner product, of a node whose `sqrt_degree` is 1."""
    bandwidth: float
    """The mean row bandwidth in a banded ordering, which is small for an elongated graph."""
    core: Core
    base: BaseGraph | None = None
    """Of the largest component of an extended graph."""

    @property
    def size(self) -> int:
        return len(self.sqrt_degree)

    @cached_property
    def null_vector(self) -> np.ndarray:
        return self.sqrt_degree / np.sqrt(self.size)

    @cached_property
    def float32_data(self) -> np.ndarray:
        return self.matrix.data.astype(np.float32)

    @cached_property
    def min_sqrt_degree(self) -> float:
        return float(self.sqrt_degree.min())


def get_laplacian(graph: Graph, component: int, cache: Cache) -> Laplacian:
    """Return the Laplacian of `component`, of the kind that `graph.config.laplacian` names."""
    key = (graph.key, component)
    return cache.get_local(CacheKind.LAPLACIAN, key, lambda: _build_laplacian(graph, component))


def _build_laplacian(graph: Graph, component: int) -> Laplacian:
    key, nodes = (graph.key, component), graph.get_slice(component)
    weights = graph.weights if graph.component_count == 1 else graph.weights[nodes, nodes]
    n, degree = weights.shape[0], weights.sum(axis=1)
    is_random_walk = graph.config.laplacian == "random_walk"
    mass = 1.0 if is_random_walk else 1 / graph.node_count
    if n == 1:
        return Laplacian(key, sparse.csr_array((1, 1)), np.ones(1), 1, mass, 0, Core(1, 0))
    if is_random_walk:
        sqrt_degree, scale, diagonal = np.sqrt(degree / degree.mean()), 1.0, np.ones(n)
        mass, inverse_sqrt = float(degree.mean() / graph.weights.data.sum()), degree**-0.5
        data = weights.data * np.repeat(inverse_sqrt, np.diff(weights.indptr))
        data *= inverse_sqrt[weights.indices]
    else:
        # Gershgorin's bound on the similar matrix D⁻¹ L D.
        relative = degree / degree.max()
        scale = float((degree + weights @ relative / relative).max()) / MAX_EIGENVALUE
        sqrt_degree, diagonal, data = np.ones(n), degree / scale, weights.data / scale
    adjacency = sparse.csr_array((data, weights.indices, weights.indptr), (n, n))
    matrix = sparse.diags_array(diagonal, format="csr") - adjacency
    bandwidth = float(graph.bandwidths[component])
    core = find_core(weights, bandwidth)
    return Laplacian(
        key, matrix, sqrt_degree, scale, mass, bandwidth, core, None if component else graph.base
    )
