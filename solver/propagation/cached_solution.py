"""Model selection, the solve and the stability check as one cached step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass

from solver.common.cache import CacheKind, KeyPart
from solver.common.errors import IllConditionedError
from solver.methods.types import CovarianceModel
from solver.propagation.diagnostics import Regime, find_stable_solution, measure_regime
from solver.propagation.graph_solution import GraphSolution, solve_graph
from solver.propagation.model_selection import select_model
from solver.propagation.problem import PropagationProblem


@dataclass(frozen=True)
class CheckedSolution:
    solution: GraphSolution
    regime: Regime
    stable_exponent: float | None = None
    """If the caller's s is unstable: an s that is stable, if one was found."""


def get_or_compute[T](problem: PropagationProblem, name: KeyPart, compute: Callable[[], T]) -> T:
    """Cache the result `name` of `problem` in this process. It must not refer to `problem`."""
    key = (name, problem.graph.key, problem.labels.key, astuple(problem.options))
    return problem.cache.get_local(CacheKind.SOLUTION, key, compute)


def _solve_with_fallback(problem: PropagationProblem, model: CovarianceModel) -> GraphSolution:
    """Lower an automatic s until the solve is accurate."""
    if problem.constraints.s is None and problem.components:
        lower = [s for s in problem.components[0][1].exponents if s < model.s]
        for s in reversed(lower):
            with suppress(IllConditionedError):
                return solve_graph(problem, model)
            model = select_model(problem, max_exponent=s)
    return solve_graph(problem, model)


def get_solution(problem: PropagationProblem) -> CheckedSolution:
    """Solve with the selected model. An automatic s is replaced if its solution is unstable."""

    def compute_solution() -> CheckedSolution:
        solution = _solve_with_fallback(problem, select_model(problem))
        regime = measure_regime(solution)
        if regime.is_stable or (stable := find_stable_solution(problem, solution, regime)) is None:
            return CheckedSolution(solution, regime)
        if problem.constraints.s is None:
            return CheckedSolution(stable, measure_regime(stable))
        return CheckedSolution(solution, regime, stable.model.s)

    return get_or_compute(problem, "solution", compute_solution)
