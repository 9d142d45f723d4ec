"""Solves every component of a graph, and assembles one solution."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solver.common.arrays import TINY
from solver.graph.types import Graph
from solver.methods.types import CovarianceModel
from solver.propagation.class_model import ClassCorrection, solve_classes
from solver.propagation.component import Component
from solver.propagation.component_solver import SolveResult, solve_component
from solver.propagation.problem import PropagationProblem
from solver.propagation.statistics import SolutionStatistics, compute_statistics
from solver.propagation.targets import ComponentTargets, GraphTargets
from solver.propagation.truncation import adjust_truncation
from solver.spectrum.eigenpairs import EPS

MAX_LOG_ENERGY = 700  # the exponential of a larger magnitude does not fit a float64


@dataclass(frozen=True)
class ComponentSolution:
    part: ComponentTargets
    result: SolveResult
    truncate: int | None
    statistics: SolutionStatistics
    correction: ClassCorrection


@dataclass(frozen=True)
class GraphSolution:
    """The minimizer on a whole graph. It refers to no cache, so requests can share it."""

    graph: Graph
    targets: GraphTargets
    model: CovarianceModel
    components: list[ComponentSolution]
    """In the order of `PropagationProblem.components`."""
    values: np.ndarray
    """Shape (node_count, output_count). NaN in components without a label."""

    @cached_property
    def reached(self) -> np.ndarray:
        """Per node, whether its component has a label."""
        return ~np.isnan(self.values[:, 0])

    def estimate_error(self) -> float:
        """Return the largest error relative to the labels' range, including the final rounding."""
        scale = np.maximum(self.targets.scale, TINY)
        errors = (
            c.result.solution.error + EPS * np.abs(c.part.offset / scale)[c.part.varying].max()
            for c in self.components
        )
        return float(max(errors, default=EPS))

    def compute_energy(self) -> float | None:
        """Return Σ λ_k^s ⟨u, ψ_k⟩² in the reported scaling, or None if it does not fit a float."""
        if not self.components:
            return 0.0
        logs = []
        for component in self.components:
            engine, scale = component.result.engine, self.targets.scale[component.part.varying]
            log_cutoff = math.log(engine.cutoff * engine.laplacian.scale) + self.graph.log_scale
            with np.errstate(divide="ignore"):
                columns = np.log(component.result.solution.energies) + 2 * np.log(scale)
            log_energy = np.logaddexp.reduce(columns) + self.model.s * log_cutoff
            logs.append(log_energy + math.log(engine.laplacian.node_mass))
        total = np.logaddexp.reduce(logs)
        return math.exp(total) if abs(total) < MAX_LOG_ENERGY else None


def solve_graph(problem: PropagationProblem, model: CovarianceModel) -> GraphSolution:
    """Solve each component for `model`. Raise IllConditionedError if one is inaccurate."""
    graph, targets = problem.graph, problem.targets
    components = [_solve_part(problem, model, *pair) for pair in problem.components]
    blocks = [targets.restore_scale(c.part, c.result.solution.values) for c in components]
    if blocks and len(blocks[0]) == graph.node_count:
        return GraphSolution(graph, targets, model, components, blocks[0])
    values = np.full((graph.node_count, len(targets.scale)), np.nan)
    for part in targets.parts:
        values[part.span] = part.offset
    for component, block in zip(components, blocks, strict=True):
        values[component.part.span] = block
    return GraphSolution(graph, targets, model, components, values)


def _solve_part(
    problem: PropagationProblem,
    model: CovarianceModel,
    part: ComponentTargets,
    component: Component,
) -> ComponentSolution:
    graph, truncate = problem.graph, adjust_truncation(model.truncate, component)
    # Without a kernel to blend, the caller's own graph still gets the model for classes.
    is_automatic = problem.constraints.s is None and graph.geometry is None and not model.truncate
    if problem.targets.has_classes and (model.blend or is_automatic):
        result, correction = solve_classes(graph, part, component, model)
    else:
        result = solve_component(component, replace(model, truncate=truncate), part.targets)
        correction = ClassCorrection(0.0, np.zeros(len(part.varying)))
    values = result.solution.values
    if not model.nugget:
        values[part.nodes] = part.targets
    statistics = compute_statistics(graph, part, values)
    return ComponentSolution(part, result, truncate, statistics, correction)
