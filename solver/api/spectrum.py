"""The spectrum of a graph."""

from dataclasses import dataclass

import numpy as np

from solver.api.graph import GraphResult, resolve_cache, summarize_graph
from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache
from solver.graph.source import GraphSource
from solver.spectrum.graph_spectrum import compute_graph_spectrum


@dataclass(frozen=True, kw_only=True)
class SpectrumResult(GraphResult):
    eigenvalues: np.ndarray
    """(count,) ascending, with one zero per component."""
    sup_norms: np.ndarray
    """(count,) largest magnitudes of the eigenvectors."""
    eigenvectors: np.ndarray | None
    """(count, n), of norm 1 in the graph's inner product."""


@limit_blas_threads()
def compute_spectrum(
    source: GraphSource, count: int = 10, *, with_vectors: bool = False, cache: Cache | None = None
) -> SpectrumResult:
    """Compute the lowest eigenpairs of the Laplacian, densely or by filtered subspace iteration.

    Args:
        source, cache: As for `propagate_labels`.
        count: The number of eigenpairs. A graph with fewer nodes returns all that it has.
        with_vectors: Whether to return `eigenvectors`.
    """
    graph = source.get_graph(cache := resolve_cache(cache))
    spectrum = compute_graph_spectrum(graph, count, with_vectors, cache)
    return SpectrumResult(
        eigenvalues=spectrum.values,
        sup_norms=spectrum.sup_norms,
        eigenvectors=spectrum.vectors,
        graph=summarize_graph(graph),
        warnings=graph.warnings,
    )
