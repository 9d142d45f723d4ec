"""Compares the s and ε of an ε-graph with the asymptotic results, whose constants are unknown."""

import math
from dataclasses import dataclass

from solver.graph.intrinsic_dimension import resolve_dimension
from solver.graph.types import Graph


@dataclass(frozen=True)
class Thresholds:
    """Radii in the data's units."""

    too_sparse_below: float
    ill_posed_above: float
    supported_below: float
    proven_above: float | None
    proven_below: float | None


def classify_regime(graph: Graph, s: float) -> tuple[str | None, Thresholds | None]:
    """Return the first regime that applies. Both results are None unless `graph` is an ε-graph."""
    geometry, epsilon, n = graph.geometry, graph.config.epsilon, graph.point_count
    if geometry is None or epsilon is None or geometry.domain_size is None or n < 2:
        return None, None
    d = resolve_dimension(graph.config, geometry.estimated_dimension, geometry.embedding.dimension)
    size, log_n = geometry.domain_size * geometry.embedding.unit, math.log(n)
    provable = s > max(2 * d + 9, 5 * d / 2 + 4)
    limits = Thresholds(
        too_sparse_below=size * (log_n**0.75 / math.sqrt(n) if d == 2 else (log_n / n) ** (1 / d)),
        ill_posed_above=size * math.exp(-log_n / (2 * s)),
        supported_below=size * math.exp(-log_n / s),
        proven_above=size * (log_n / n) ** (1 / (d + 4)) if provable else None,
        proven_below=size * n ** (-2 / (s - 1)) if provable else None,
    )
    if epsilon < limits.too_sparse_below:
        return "too_sparse", limits
    if s <= d / 2 or epsilon > limits.ill_posed_above:
        return "ill_posed", limits
    if (limits.proven_above or math.inf) <= epsilon <= (limits.proven_below or 0):
        return "proven", limits
    return "supported" if epsilon < limits.supported_below else "open", limits
