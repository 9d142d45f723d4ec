"""Detects a solution that collapses or overshoots, and finds an s at which it is stable."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from solver.common.errors import IllConditionedError
from solver.propagation.graph_solution import GraphSolution, solve_graph
from solver.propagation.problem import PropagationProblem
from solver.spectrum.provider import MAX_SMALL_NODES
from solver.spectrum.simd_blocks import summarize_columns

MAX_SPIKINESS, MAX_OVERSHOOT = 0.8, 8.0  # the limits of a stable solution
SAFE_SPIKINESS, SAFE_OVERSHOOT = 0.5, 3.0  # within these, no other setting is preferred
EXPONENT_GRID = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 16.0, 32.0)
LARGE_GRAPH_EXPONENT_GRID = (1.0, 2.0, 4.0, 8.0, 16.0)
MAX_LARGE_GRAPH_RETRIES = 3


@dataclass(frozen=True)
class Regime:
    spikiness: float | None
    """‖y − ū_near‖ / ‖y − ū‖ over the labels: 0 is smooth, and 1 is a constant with spikes."""
    overshoot: float | None
    """The range of the solution over the range of the labels."""

    @property
    def collapsed(self) -> bool:
        return (self.spikiness or 0) > MAX_SPIKINESS

    @property
    def overshoots(self) -> bool:
        return (self.overshoot or 0) > MAX_OVERSHOOT

    @property
    def is_stable(self) -> bool:
        return not self.collapsed and not self.overshoots

    @property
    def instability(self) -> float:
        """1 within the safe limits. It increases to the same value at both maximum limits."""
        spikiness, overshoot = self.spikiness or 0, self.overshoot or 0
        power = math.log(MAX_SPIKINESS / SAFE_SPIKINESS, MAX_OVERSHOOT / SAFE_OVERSHOOT)
        return max(1.0, spikiness / SAFE_SPIKINESS, (overshoot / SAFE_OVERSHOOT) ** power)


def measure_regime(solution: GraphSolution) -> Regime:
    statistics = [component.statistics for component in solution.components]
    local_squares = sum(each.local_squares for each in statistics)
    total_squares = sum(each.total_squares for each in statistics)
    parts, scale = solution.targets.parts, solution.targets.scale
    if not statistics:
        overshoot = 1.0 if np.ptp([part.offset for part in parts], axis=0).any() else None
    elif len(parts) == 1:
        overshoot = statistics[0].max_range
    else:
        _, low, high = summarize_columns(solution.values[solution.reached])
        overshoot = float(((high - low)[scale > 0] / scale[scale > 0]).max())
    spikiness = math.sqrt(local_squares / total_squares) if total_squares > 0 else None
    return Regime(spikiness, overshoot)


def find_stable_solution(
    problem: PropagationProblem, solution: GraphSolution, regime: Regime
) -> GraphSolution | None:
    """Return the solution at the nearest s within the safe limits, or else the most stable one."""
    is_small = problem.components[0][1].provider.laplacian.size <= MAX_SMALL_NODES
    s, grid = solution.model.s, EXPONENT_GRID if is_small else LARGE_GRAPH_EXPONENT_GRID
    lower, higher = [x for x in reversed(grid) if x < s], [x for x in grid if x > s]
    exponents = lower if regime.overshoots else higher
    best, best_instability = None, math.inf
    for exponent in exponents[: None if is_small else MAX_LARGE_GRAPH_RETRIES]:
        with suppress(IllConditionedError):
            candidate = solve_graph(problem, replace(solution.model, s=exponent))
            measured = measure_regime(candidate)
            if best and measured.instability >= best_instability:
                break
            if measured.is_stable:
                best, best_instability = candidate, measured.instability
            if measured.instability == 1 or (measured.overshoots and not regime.overshoots):
                break
    return best
