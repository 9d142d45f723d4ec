"""The default model for classes: the constrained minimizer around a discriminant's probabilities.

    u = w · Q + minimizer(y − w · Q) + shift

Both corrections fade where the plain minimizer needs neither: as its rows approach one-hot vectors,
and as it becomes smooth around the labels, which it does on curves and surfaces.
"""

from dataclasses import dataclass, replace

import numpy as np

from solver.common.cache import CacheKind
from solver.graph.types import Graph
from solver.methods.types import COARSE_TOLERANCE, CovarianceModel
from solver.propagation.class_scores import compute_sharpness
from solver.propagation.component import Component
from solver.propagation.component_solver import SolveResult, solve_approximately, solve_component
from solver.propagation.discriminant import LinearDiscriminant, predict_trend
from solver.propagation.statistics import compute_statistics
from solver.propagation.targets import ComponentTargets

MAX_TREND_WEIGHT = 0.4
MAX_BALANCE = 0.6
NUGGET_PER_CLASS = 2.0  # without features, divided by the labels per class
FULL_SPIKINESS = 0.2  # below it, the corrections fade


@dataclass(frozen=True)
class ClassCorrection:
    trend_weight: float
    shift: np.ndarray
    """Per class, the shift of the plain minimizer, with which held-out labels are predicted."""


def solve_classes(
    graph: Graph, part: ComponentTargets, component: Component, model: CovarianceModel
) -> tuple[SolveResult, ClassCorrection]:
    """Solve for the one-hot targets of one component."""
    nodes, targets, laplacian = part.nodes, part.targets, component.provider.laplacian
    initial = solve_approximately(component, model, nodes, targets, COARSE_TOLERANCE)
    spikiness = compute_statistics(graph, part, initial).spikiness
    need = (1 - compute_sharpness(initial)) * min(spikiness / FULL_SPIKINESS, 1) ** 2
    if component.kernel is None and not component.has_many_labels:
        # A hard label at a node of low degree reaches few others. A soft one weighs like any other.
        model = replace(model, nugget=NUGGET_PER_CLASS * need * targets.shape[1] / len(nodes))
        initial = solve_approximately(component, model, nodes, targets, COARSE_TOLERANCE)
    # The labels' frequencies are a noisy estimate, so they are averaged with equal ones.
    priors = (targets.mean(axis=0) + 1 / targets.shape[1]) / 2
    degrees = laplacian.null_vector**2

    def compute_shift(scores: np.ndarray) -> np.ndarray:
        """With few labels a column's mean is arbitrary: one label in a dense region raises it."""
        return (need * (priors - degrees.astype(scores.dtype) @ scores)).astype(scores.dtype)

    discriminant, balance = _get_discriminant(component), MAX_BALANCE * need
    initial += (shift := compute_shift(initial))
    trend = predict_trend(laplacian, discriminant, initial, (nodes, targets), priors, balance)
    trend *= (trend_weight := MAX_TREND_WEIGHT * need**0.5)
    result = solve_component(component, model, targets - trend[nodes])
    values = result.solution.values
    values += trend
    values += compute_shift(values)
    return result, ClassCorrection(trend_weight, shift)


def _get_discriminant(component: Component) -> LinearDiscriminant | None:
    if (kernel := component.kernel) is None:
        return None
    key, cache = component.provider.laplacian.key, component.provider.cache
    return cache.get_local(
        CacheKind.DISCRIMINANT, key, lambda: LinearDiscriminant(kernel.features[:, :-2])
    )
