"""Measurements of a solution that are comparable across graphs and values of s."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from solver.common.arrays import sample_rows
from solver.common.cache import CacheKind
from solver.common.errors import IllConditionedError
from solver.graph.types import Graph
from solver.neighbors.index import NeighborIndex
from solver.propagation.cross_validation import predict_held_out
from solver.propagation.diagnostics import Regime, measure_regime
from solver.propagation.graph_solution import GraphSolution, solve_graph
from solver.propagation.model_selection import select_model
from solver.propagation.problem import PropagationProblem

MIN_LABELS = 10  # with fewer, held-out errors cannot rank trials
MIN_LABELS_PER_CLASS = 3


@dataclass(frozen=True)
class Trial:
    """The solution at one pair of epsilon and s."""

    epsilon: float | None
    s: float
    regime: Regime | None
    """None if the problem is too ill-conditioned to solve."""
    reached: float = 0.0
    """The fraction of the points that have a prediction."""
    roughness: float = math.inf
    """The typical difference between nearby points, divided by 1 − spikiness."""
    loo_error: float | None = None
    """The error rate of held-out classes, or the root mean square error of held-out values."""
    has_enough_labels: bool = False
    """Whether `loo_error` is reliable enough to rank by."""
    isolated: float = 0.0
    """The fraction of the labels that are in components of at most two nodes."""
    path_length: float = 0.0
    """The mean shortest-path length in an ε-graph, with ε as the length of each edge."""

    @property
    def is_stable(self) -> bool:
        return self.regime is not None and self.regime.is_stable

    @property
    def spikiness(self) -> float:
        return (self.regime and self.regime.spikiness) or 0.0

    @property
    def instability(self) -> float:
        return self.regime.instability if self.regime else math.inf


def run_trial(problem: PropagationProblem, pairs: np.ndarray) -> Trial:
    """Solve `problem` and measure its solution. `pairs` is from `sample_neighbor_pairs`."""
    graph = problem.graph
    try:
        solution = solve_graph(problem, select_model(problem))
        loo_error, has_enough_labels = _compute_held_out_error(problem, solution)
    except IllConditionedError:
        return Trial(graph.config.epsilon, problem.constraints.s or math.nan, None)
    regime, sizes = measure_regime(solution), np.diff(graph.component_bounds)
    labeled_components = graph.find_components(graph.node_of_point[problem.labels.indices])
    length = problem.cache.get_local(CacheKind.EXTENT, graph.key, lambda: _measure_paths(graph))
    return Trial(
        graph.config.epsilon,
        solution.model.s,
        regime,
        reached=float(solution.reached[graph.node_of_point].mean()),
        roughness=_measure_roughness(solution, pairs, regime),
        loo_error=loo_error,
        has_enough_labels=has_enough_labels,
        isolated=float(np.mean(sizes[labeled_components] <= 2)),
        path_length=float(length),
    )


def sample_neighbor_pairs(graph: Graph) -> np.ndarray:
    """Return (2, m) row indices of nearby points, which do not depend on the graph's radius."""
    nodes = graph.node_of_point[sample_rows(graph.point_count, 5000)]
    if (geometry := graph.geometry) is None:
        rows, neighbors = graph.weights[nodes].nonzero()
        return graph.point_of_node[np.array([nodes[rows], neighbors])]
    index = NeighborIndex(geometry.coordinates, geometry.embedding.box)
    neighbors = index.search(geometry.coordinates[nodes], min(6, graph.node_count)).indices
    return graph.point_of_node[np.array([np.repeat(nodes, neighbors.shape[1]), neighbors.ravel()])]


def compute_rms(values: np.ndarray) -> float:
    """Return the root mean square, without overflow."""
    return float(np.hypot.reduce(values.ravel(), initial=0)) / math.sqrt(values.size)


def _measure_paths(graph: Graph) -> np.float64:
    if graph.config.epsilon is None:
        return np.float64(0)
    starts = graph.node_of_point[sample_rows(graph.point_count, 4)]
    hops = csgraph.dijkstra(graph.weights, indices=starts, unweighted=True)
    return graph.config.epsilon * hops[np.isfinite(hops)].mean()


def _measure_roughness(solution: GraphSolution, pairs: np.ndarray, regime: Regime) -> float:
    """Return the mean total variation of class scores over `pairs`, or the RMS change of values.

    A collapsed solution is smooth too, so the result is divided by 1 − spikiness.
    """
    nodes = solution.graph.node_of_point[pairs]
    nodes = nodes[:, solution.reached[nodes].all(axis=0)]
    changes = np.abs(solution.values[nodes[0]] - solution.values[nodes[1]])
    if not changes.any():
        return 0.0
    size = changes.sum(axis=1).mean() / 2 if solution.targets.has_classes else compute_rms(changes)
    return float(size) / max(1 - (regime.spikiness or 0), 0.01)


def _compute_held_out_error(
    problem: PropagationProblem, solution: GraphSolution
) -> tuple[float | None, bool]:
    """Return the error, and whether it is based on enough labels."""
    targets = solution.targets
    # Held-out predictions are those of the full model, not of a truncated one.
    is_truncated = bool(solution.components) and solution.components[0].truncate is not None
    if is_truncated or sum(len(part.nodes) for part in targets.parts) < 2:
        return None, False
    try:
        held_out = predict_held_out(problem, solution)
    except np.linalg.LinAlgError:
        return None, False
    blocks = [(held_out.actual, held_out.predicted)]
    labels = np.vstack([targets.restore_scale(part, part.targets) for part in targets.parts])
    for part in targets.parts:
        if not len(part.varying):
            constant = np.tile(part.offset, (len(part.nodes), 1))
            # The only label of a component is predicted by the mean of all other labels.
            other_mean = (labels.sum(axis=0) - constant) / (len(labels) - 1)
            blocks.append((constant, constant if len(constant) > 1 else other_mean))
    actual, predicted = (np.vstack(column) for column in zip(*blocks, strict=True))
    if not np.isfinite(predicted).all():
        return None, False
    if targets.has_classes:
        error_rate = float((actual.argmax(axis=1) != predicted.argmax(axis=1)).mean())
        return error_rate, len(labels) >= max(MIN_LABELS, MIN_LABELS_PER_CLASS * labels.shape[1])
    return compute_rms(actual - predicted), len(labels) >= MIN_LABELS
