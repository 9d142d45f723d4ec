"""The lowest eigenpairs of a whole graph, merged from those of its components."""

from dataclasses import dataclass

import numpy as np

from solver.common.cache import Cache
from solver.common.errors import IllConditionedError
from solver.graph.types import Graph
from solver.spectrum.provider import get_spectrum_provider

MAX_LOG_VALUE = 700  # float64 overflows near exp(709)


@dataclass(frozen=True)
class GraphSpectrum:
    values: np.ndarray
    """Ascending, in the reported scaling. NaN where that is outside the range of float64."""
    sup_norms: np.ndarray
    vectors: np.ndarray | None
    """Shape (count, point_count). Each row has norm 1 in the graph's inner product, and its entry
    of largest magnitude is positive."""


def compute_graph_spectrum(
    graph: Graph, count: int, with_vectors: bool, cache: Cache
) -> GraphSpectrum:
    """Return the lowest eigenpairs of the graph Laplacian, including one zero per component.

    Args:
        graph: May be disconnected.
        count: The number of eigenpairs, capped at the number of nodes.
        with_vectors: Whether to return the eigenvectors.
        cache: Holds the components' Laplacians and spectra.
    """
    count = min(count, graph.node_count)
    zero_count = min(count, graph.component_count)
    pairs: list[tuple[float, np.ndarray, slice, float]] = []  # value, vector, nodes, vector scale
    for component in range(zero_count):
        provider = get_spectrum_provider(graph, component, cache)
        laplacian, nodes = provider.laplacian, graph.get_slice(component)
        scale = laplacian.node_mass**-0.5
        pairs.append((0.0, np.full(1, laplacian.size**-0.5), nodes, scale))
        if positive_count := min(count - zero_count, laplacian.size - 1):
            try:
                spectrum = provider.get_at_least(positive_count, "count")
            except np.linalg.LinAlgError:
                reason, hint = "The eigenvectors did not converge.", t"Reduce {'count':option}."
                raise IllConditionedError("ill_conditioned", reason, "count", hint=hint) from None
            values = spectrum.values[:positive_count] * laplacian.scale
            pairs += [(x, spectrum.vectors[:, k], nodes, scale) for k, x in enumerate(values)]
    pairs = sorted(pairs, key=lambda pair: pair[0])[:count]
    vectors = np.zeros((count, graph.node_count)) if with_vectors else None
    sup_norms = np.empty(count)
    for k, (_, vector, nodes, scale) in enumerate(pairs):
        extreme = np.float64(vector[np.argmax(np.abs(vector))])
        sup_norms[k] = abs(extreme) * scale
        if vectors is not None:
            vectors[k, nodes] = vector * (scale * np.sign(extreme))
    with np.errstate(divide="ignore"):
        logs = np.log([pair[0] for pair in pairs]) + graph.log_scale
    in_range = np.isinf(logs) | (np.abs(logs) < MAX_LOG_VALUE)
    values = np.where(in_range, np.exp(np.minimum(logs, MAX_LOG_VALUE)), np.nan)
    point_vectors = None if vectors is None else vectors.take(graph.node_of_point, axis=1)
    return GraphSpectrum(values, sup_norms, point_vectors)
