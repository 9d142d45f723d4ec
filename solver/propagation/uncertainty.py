"""The posterior standard deviation of real-valued predictions, under the Gaussian process."""

import numpy as np

from solver.common.arrays import TINY, make_generator
from solver.common.cache import CacheKind
from solver.methods.covariance import Engine
from solver.methods.types import CovarianceModel
from solver.propagation.component import Component
from solver.propagation.component_solver import SolveResult
from solver.propagation.graph_solution import GraphSolution
from solver.propagation.model_selection import compute_pilot_objectives
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import ComponentTargets

MIN_CALIBRATION_LABELS = 5
COVERED_FRACTION = 0.95  # of the leave-one-out errors, by two standard deviations


def estimate_noise(problem: PropagationProblem, solution: GraphSolution) -> float:
    """Return the standard deviation of the labels that the model implies, over all outputs."""
    model, targets = solution.model, solution.targets
    if not model.nugget or not problem.components:
        return 0.0 if problem.constraints.noise == 0 else float(targets.pure_variance.mean() ** 0.5)
    part, component = max(problem.components, key=lambda pair: len(pair[0].nodes))
    nugget = component.get_pilot(model.s).scale_weights(model)[1]
    return float(np.sqrt(nugget * _estimate_signal(problem, model, part, component).mean()))


def compute_std(problem: PropagationProblem, solution: GraphSolution) -> np.ndarray:
    """Return an array shaped like `solution.values`: NaN in components with under two labels.

    Noise that was estimated, and not given, is included: the labels cannot tell measurement error
    from real variation that the features do not explain.
    """
    model, std = solution.model, np.full(solution.values.shape, np.nan)
    is_noise_estimated = problem.constraints.noise is None
    for part in solution.targets.parts:
        if part.counts.sum() > 1:
            std[part.span] = np.sqrt(solution.targets.pure_variance) * is_noise_estimated
    for (part, component), solved in zip(problem.components, solution.components, strict=True):
        with np.errstate(all="ignore"):
            samples = _sample_posterior(component, model, solved.result)
            variances = np.einsum("ij,ij->i", samples, samples, dtype=np.float64)
            variances /= component.to_engine_units(1, model.s, solved.result.engine)
            variances += model.nugget * is_noise_estimated
            signal = _estimate_signal(problem, model, part, component)
            unit = component.get_pilot(model.s).get_median_variance(model.s)
            block = np.sqrt(np.outer(variances * unit, signal))
            if problem.constraints.s is None:
                block *= _compute_inflation(problem, model, part, component, signal)
        std[part.span, part.varying] = np.where(np.isfinite(block), block, np.nan)
    if not model.nugget:
        for part in solution.targets.parts:
            nodes = part.span.start + part.nodes
            std[nodes] = np.sqrt(solution.targets.pure_variance)
    return std


def _estimate_signal(
    problem: PropagationProblem,
    model: CovarianceModel,
    part: ComponentTargets,
    component: Component,
) -> np.ndarray:
    """Return, per varying output, the variance that 1 in the pilot covariance represents."""
    if noise := problem.constraints.noise:
        nugget = component.get_pilot(model.s).scale_weights(model)[1]
        return np.full(len(part.varying), noise**2 / nugget)
    objectives, degrees_of_freedom = compute_pilot_objectives(model, part, component)
    return objectives / degrees_of_freedom * problem.targets.scale[part.varying] ** 2


def _compute_inflation(
    problem: PropagationProblem,
    model: CovarianceModel,
    part: ComponentTargets,
    component: Component,
    signal: np.ndarray,
) -> np.ndarray:
    """Return the factor, per output, by which a selected model understates its errors.

    It makes two standard deviations cover the leave-one-out errors. Since the model was selected on
    the same labels, it also grows as they get fewer.
    """
    fit, targets = component.get_pilot(model.s).fit(model), part.targets[component.pilot_rows]
    factors = np.ones(len(part.varying))
    if len(targets) >= MIN_CALIBRATION_LABELS:
        errors = (targets - fit.predict_leave_one_out(targets)) * problem.targets.scale[
            part.varying
        ]
        z = np.abs(errors) * np.sqrt(fit.held_out_precisions[:, None] / signal)
        factors = np.maximum(np.quantile(z, COVERED_FRACTION, axis=0) / 2, 1)
    return factors * (1 + min(12 / part.counts.sum(), 1))


def _sample_graph_prior(component: Component, model: CovarianceModel, engine: Engine) -> np.ndarray:
    if model.truncate is not None:
        spectrum, kept = engine.spectrum, slice(model.truncate - 1)
        return spectrum.vectors[:, kept] * (engine.cutoff / spectrum.values[kept]) ** (model.s / 2)
    key, cache = (*engine.key, model.s), component.provider.cache
    return cache.get_local(CacheKind.PRIOR, key, lambda: engine.sample_prior(model.s))


def _sample_posterior(
    component: Component, model: CovarianceModel, result: SolveResult
) -> np.ndarray:
    """Return F with F Fᵀ ≈ the posterior covariance: prior samples minus their fit (Matheron)."""
    engine = result.engine
    factors = [_sample_graph_prior(component, model, engine)]
    if model.blend and component.kernel:
        weight = np.sqrt(component.to_engine_units(model.blend, model.s, engine))
        factors.append(weight * component.kernel.sample_prior(16 if engine.operator else 128))
    samples = np.hstack(factors)
    observed, count = samples[component.nodes].astype(np.float64), samples.shape[1]
    if model.nugget:
        noise = make_generator(2).choice([-1.0, 1.0], observed.shape) / np.sqrt(count)
        nugget = component.to_engine_units(model.nugget, model.s, engine)
        observed += np.sqrt(nugget * component.get_noise_factors(component.nodes)) * noise
    scale = max(float(np.ptp(observed)), TINY)
    # The smooth part of the samples cancels, so the fit must be accurate relative to the rest.
    precision = component.get_pilot(model.s).fit(model).held_out_precisions.mean()
    tolerance = float(np.clip(0.5 / np.sqrt(precision * count) / scale, 1e-10, 0.05))
    return samples - result.solver.solve(observed / scale, tolerance).values * scale
