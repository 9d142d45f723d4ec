"""The number of eigenvectors that a truncated model keeps."""

import math

import numpy as np
from scipy import linalg

from solver.common.errors import InvalidInputError
from solver.graph.intrinsic_dimension import resolve_dimension
from solver.propagation.component import Component
from solver.propagation.problem import PropagationProblem

MODES_PER_LABEL = 4
MIN_MODE_COUNT = 32  # where the graph has no radius to derive a count from
MIN_SINGULAR_VALUE = 0.1  # of the label contrasts, relative to the norm of a row of modes
MAX_INCREASES = 5
REPEATED_EIGENVALUE_RTOL = 1e-9


def select_truncation(problem: PropagationProblem) -> int | None:
    """Return 4 ε^(−d/2) + 1 at unit volume, or a multiple of the label count if that is larger.

    The count is increased to the next spectral gap, and further until the eigenvectors separate
    the labeled points.
    """
    if not problem.components:
        return None
    count = MODES_PER_LABEL * max(len(part.nodes) for part, _ in problem.components)
    geometry, config = problem.graph.geometry, problem.graph.config
    if geometry and geometry.domain_size and config.epsilon:
        d = resolve_dimension(config, geometry.estimated_dimension, geometry.embedding.dimension)
        log_count = (
            -d / 2 * math.log(config.epsilon / (geometry.domain_size * geometry.embedding.unit))
        )
        count = max(count, math.ceil(4 * math.exp(min(log_count, math.log(64))) + 1))
    else:
        count = max(count, MIN_MODE_COUNT)
    largest = problem.components[0][1]
    for _ in range(MAX_INCREASES):
        limit = count + max(count // 4, 4)
        if limit >= largest.provider.laplacian.size:
            return problem.graph.node_count
        spectrum = largest.provider.get_at_least(limit, "truncate", precise=True)
        values = spectrum.values[count - 2 : limit]
        selected = count + int(np.argmax(np.diff(values) / values[1:]))
        if _is_well_conditioned(spectrum.vectors[largest.nodes, : selected - 1]):
            break
        count = limit
    return selected


def _is_well_conditioned(modes: np.ndarray) -> bool:
    """Whether any targets on these rows can be interpolated with moderate amplitudes."""
    smallest = np.linalg.svdvals(linalg.helmert(len(modes)) @ modes)[-1]
    return bool(smallest >= MIN_SINGULAR_VALUE * np.sqrt(np.mean(modes**2) * modes.shape[1]))


def adjust_truncation(count: int | None, component: Component) -> int | None:
    """Increase `count` so that it splits no eigenspace. Return None if nothing is truncated."""
    if count is None:
        return None
    if count < (label_count := len(component.nodes)):
        reason = t"{'truncate':option} is {count}, but one component has {label_count} labels."
        hint = "Keep at least one eigenvector per label, and several for a stable solution."
        raise InvalidInputError("truncation_too_small", reason, "truncate", hint=hint)
    while count < component.provider.laplacian.size:
        values = component.provider.get_at_least(count, "truncate", precise=True).values
        if values[count - 1] - values[count - 2] > REPEATED_EIGENVALUE_RTOL * values[count - 1]:
            return count
        count += 1
    return None
