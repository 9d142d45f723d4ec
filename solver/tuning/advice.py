"""Warnings about a solution. Every setting that they recommend has been tried."""

from collections.abc import Iterator

import numpy as np

from solver.common.errors import Message, SolverWarning
from solver.graph.source import GraphSource
from solver.propagation.cached_solution import CheckedSolution
from solver.propagation.problem import PropagationProblem
from solver.tuning.epsilon_search import find_stable_epsilon


def generate_warnings(
    source: GraphSource, problem: PropagationProblem, checked: CheckedSolution
) -> Iterator[SolverWarning]:
    graph, regime = problem.graph, checked.regime
    yield from graph.warnings
    if not checked.solution.model.nugget:  # otherwise repeats are readings, and expected to differ
        yield from checked.solution.targets.conflicts
    if len(unreached := np.flatnonzero(~checked.solution.reached[graph.node_of_point])):
        message = (
            t"No label reaches {len(unreached):,} of the points, first {int(unreached[0]):row}, "
            t"so their predictions are null. Label a point in each separate cluster"
        )
        if graph.geometry and graph.geometry.connectivity_radius:
            radius = float(graph.geometry.embedding.to_length(graph.geometry.connectivity_radius))
            epsilon = float(f"{radius * 1.006:.3g}")  # rounded up to three digits
            message += t", or set {('epsilon', epsilon):option} to connect them"
        yield SolverWarning("unreached_points", message + t".")
    if regime.overshoots:
        message = t"The solution overshoots, to {regime.overshoot:.3g} times the label range."
        yield SolverWarning("overshoot", t"{message} {_make_advice(source, problem, checked)}")
    elif regime.collapsed:
        message = (
            t"The solution has collapsed to a near constant with a spike at each label "
            t"(spikiness {regime.spikiness:.2f}). {_make_advice(source, problem, checked)}"
        )
        yield SolverWarning("collapsed", message)


def _make_advice(
    source: GraphSource, problem: PropagationProblem, checked: CheckedSolution
) -> Message:
    if checked.stable_exponent:
        return t"{('s', checked.stable_exponent):option} gives a stable solution."
    if epsilon := find_stable_epsilon(source, problem, checked):
        return t"{('epsilon', epsilon):option} gives a stable solution."
    check = t"run {'audit':operation}, or for noisy values set {('noise', 'auto'):option}"
    if problem.options.truncate is not None:
        hint = t"Change or remove {'truncate':option}."
    elif source.config.epsilon is not None:
        hint = t"Remove {'epsilon':option} for a nearest-neighbor graph. For bad labels, {check}."
    else:
        hint = t"The labels may not vary smoothly on the graph: {check}."
    return t"No other setting that was tried is stable either. {hint}"
