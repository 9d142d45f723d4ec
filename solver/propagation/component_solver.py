"""Runs the planned methods on one component until one is accurate enough."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solver.common.errors import IllConditionedError, Message
from solver.methods.conjugate_gradient import ConjugateGradientSolver
from solver.methods.covariance import Engine
from solver.methods.detrended import DetrendedSolver
from solver.methods.engine_factory import create_engine
from solver.methods.kriging import KrigingSolver
from solver.methods.planner import MethodSpec, SolverKind, Stage, plan_methods, rank_solvers
from solver.methods.spectral import SpectralSolver
from solver.methods.types import CovarianceModel, LinearSolver, Solution
from solver.propagation.component import ILL_CONDITIONED_GRAPH, Component

MAX_ERROR = 1e-3  # relative to the range of the labels; no less accurate solution is returned
FALLBACK_EXPONENTS = (16, 8, 4, 2, 1)  # tried for the hint of an IllConditionedError


@dataclass(frozen=True)
class Attempt:
    """One method that was tried. `engine` and `solver` are None if the eigensolver failed."""

    stage: Stage
    engine: str | None = None
    solver: SolverKind | None = None
    outcome: Literal["converged", "inaccurate", "failed"] = "failed"
    error_estimate: float | None = None


@dataclass(frozen=True)
class SolveResult:
    """The most accurate solution, what produced it, and every attempt in order."""

    solution: Solution
    engine: Engine
    solver: LinearSolver
    attempts: tuple[Attempt, ...]


def solve_component(
    component: Component, model: CovarianceModel, targets: np.ndarray
) -> SolveResult:
    """Solve for `targets` of shape (label_count, output_count), scaled to a range of at most 1.

    Raises:
        IllConditionedError: No method's error estimate is within MAX_ERROR.
    """
    result = _run_methods(component, model, component.nodes, targets)
    if result is None or not result.solution.error <= MAX_ERROR:
        raise _make_ill_conditioned_error(component, model, targets)
    return result


def solve_approximately(
    component: Component,
    model: CovarianceModel,
    nodes: np.ndarray,
    targets: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Return the solution for `targets` at some of the labeled `nodes`, at about `tolerance`."""
    if (result := _run_methods(component, model, nodes, targets, tolerance)) is None:
        reason = t"With {('s', model.s):option}, no method converges. {ILL_CONDITIONED_GRAPH}"
        raise IllConditionedError("ill_conditioned", reason, "s")
    return result.solution.values


def predict_held_out_rows(
    component: Component,
    model: CovarianceModel,
    targets: np.ndarray,
    rows: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Predict `targets[rows]` from the others, without truncation. `tolerance` may be missed."""
    nodes, targets = np.delete(component.nodes, rows), np.delete(targets, rows, axis=0)
    model = replace(model, truncate=None)
    return solve_approximately(component, model, nodes, targets, tolerance)[component.nodes[rows]]


def _get_tolerances(component: Component, model: CovarianceModel) -> tuple[float, float]:
    """Return the error to iterate toward, and the error at which no further method is tried."""
    if not component.provider.is_small:
        return MAX_ERROR / 2, MAX_ERROR
    if model.blend and component.kernel and component.kernel.features.dtype == np.float32:
        return 1e-6, MAX_ERROR / 10  # no method can undo the rounding of the features
    return 1e-10, 1e-7


def _run_methods(
    component: Component,
    model: CovarianceModel,
    nodes: np.ndarray,
    targets: np.ndarray,
    tolerance: float | None = None,
) -> SolveResult | None:
    """Return None if no method gives a finite error estimate."""
    defaults = _get_tolerances(component, model)
    tolerance, acceptable_error = defaults if tolerance is None else (tolerance, 10 * tolerance)
    attempts: list[Attempt] = []
    best: tuple[Solution, Engine, LinearSolver] | None = None
    for method, engine, kind, max_steps in _iterate_solvers(component, model, len(nodes), attempts):
        attempt = Attempt(method.stage, engine.name, kind)
        try:
            with np.errstate(all="ignore"):
                inner_model = replace(model, blend=0.0) if method.detrend else model
                solver = _create_solver(component, inner_model, nodes, engine, kind, max_steps)
                if method.detrend and component.kernel:
                    ridge = component.estimate_trend_ridge(model)
                    solver = DetrendedSolver(component.trend_basis, nodes, ridge, solver)
                solution = solver.solve(targets, tolerance)
        except np.linalg.LinAlgError:
            attempts.append(attempt)
            continue
        error = float(solution.error)
        if error < (best[0].error if best else np.inf):
            best = solution, engine, solver
        if error <= acceptable_error:
            attempts.append(replace(attempt, outcome="converged", error_estimate=error))
            break
        estimate = error if np.isfinite(error) else None
        attempts.append(replace(attempt, outcome="inaccurate", error_estimate=estimate))
    return SolveResult(*best, tuple(attempts)) if best else None


def _iterate_solvers(
    component: Component, model: CovarianceModel, label_count: int, attempts: list[Attempt]
) -> Iterator[tuple[MethodSpec, Engine, SolverKind, int]]:
    """Create each distinct engine once it is reached. Append those that fail to `attempts`."""
    profile, engine_keys = component.make_profile(model, label_count), set()
    for method in plan_methods(profile):
        try:
            engine = create_engine(method.stage, profile, component.provider)
        except np.linalg.LinAlgError:
            attempts.append(Attempt(method.stage))
            continue
        if engine.key not in engine_keys:
            engine_keys.add(engine.key)
            for kind, max_steps in rank_solvers(method, profile, engine):
                yield method, engine, kind, max_steps


def _create_solver(
    component: Component,
    model: CovarianceModel,
    nodes: np.ndarray,
    engine: Engine,
    kind: SolverKind,
    max_steps: int,
) -> LinearSolver:
    if kind is SolverKind.KRIGING:
        return KrigingSolver(component.get_covariance(engine, nodes, model.s), model)
    if kind is SolverKind.SPECTRAL:
        return SpectralSolver(engine, nodes, model.s, (model.truncate or engine.laplacian.size) - 1)
    nugget = model.nugget and component.to_engine_units(model.nugget, model.s, engine)
    direct = kind is SolverKind.DIRECT
    nuggets = nugget * component.get_noise_factors(nodes)
    return ConjugateGradientSolver(engine, nodes, model.s, nuggets, direct, max_steps)


def _make_ill_conditioned_error(
    component: Component, model: CovarianceModel, targets: np.ndarray
) -> IllConditionedError:
    reason = t"With {('s', model.s):option}, the error exceeds {MAX_ERROR:g} of the label range."
    field = "s"
    hint: Message = ILL_CONDITIONED_GRAPH
    for s in (exponent for exponent in FALLBACK_EXPONENTS if exponent < model.s):
        result = _run_methods(component, replace(model, s=float(s)), component.nodes, targets)
        if result and result.solution.error <= MAX_ERROR:
            hint = t"{('s', s):option} works for these labels."
            break
    else:
        if model.truncate is not None:
            field = "truncate"
            hint = t"Increase {field:option}: these eigenvectors do not separate the labels."
    return IllConditionedError("ill_conditioned", reason, field, hint=hint)
