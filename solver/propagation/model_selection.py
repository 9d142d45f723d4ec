"""Selects s, blend and noise from the labels. For real values, by coordinate descent on a grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from solver.common.arrays import TINY
from solver.methods.types import CovarianceModel
from solver.propagation.class_selection import compute_class_loss, select_class_model
from solver.propagation.component import Component
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import ComponentTargets, GraphTargets
from solver.propagation.truncation import select_truncation

NUGGETS = tuple(10.0 ** (k / 2) for k in range(-16, 7))
INITIAL_NUGGET = NUGGETS[12]
DEFAULT_EXPONENT = 2.0
NOISE_PENALTY = 5.0  # the gain in log-likelihood that a noisy model needs over an exact one
BLENDS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
MIN_VALUE_COUNT = 6  # fewer real values carry no information on smoothness
MAX_VALIDATION_COMPONENTS = 8  # those with the most labels

type Loss = Callable[[CovarianceModel], float]


def select_model(problem: PropagationProblem, max_exponent: float = np.inf) -> CovarianceModel:
    """Return the model of least loss among those that `problem.constraints` allow."""
    fixed, targets, components = problem.constraints, problem.targets, problem.components
    truncate = problem.options.truncate
    if truncate == "auto":
        truncate = select_truncation(problem)
    exponents = components[0][1].exponents if components else (fixed.s or DEFAULT_EXPONENT,)
    exponents = tuple(s for s in exponents if s <= max_exponent)
    s = min(exponents, key=lambda exponent: (abs(exponent - DEFAULT_EXPONENT), -exponent))
    model = CovarianceModel(s, fixed.blend or 0.0, INITIAL_NUGGET if fixed.noise else 0.0, truncate)
    if not components:
        return model
    by_label_count = sorted(components, key=lambda pair: -len(pair[0].nodes))
    validation = by_label_count[:MAX_VALIDATION_COMPONENTS]

    @cache
    def compute_loss(candidate: CovarianceModel) -> float:
        try:
            with np.errstate(all="ignore"):
                total = sum(_compute_loss(problem, candidate, *pair) for pair in validation)
        except np.linalg.LinAlgError:
            return np.inf
        return total if np.isfinite(total) else np.inf

    if targets.has_classes:
        labels_per_class = len(validation[0][0].nodes) / len(validation[0][0].varying)
        has_many_labels = validation[0][1].has_many_labels  # the blend then hardly matters
        return select_class_model(
            model,
            exponents,
            labels_per_class if fixed.blend is None else None,
            compute_loss if _can_cross_validate(targets) and not has_many_labels else None,
        )
    blends = BLENDS if fixed.blend is None else (fixed.blend,)
    is_noisy = fixed.noise or (fixed.noise is None and targets.pure_variance.any())
    if not _can_cross_validate(targets):
        if not is_noisy:
            return model
        exponents, blends = (model.s,), (model.blend,)
    search_line = partial(_search_line, compute_loss)

    def search_grid(model: CovarianceModel, nuggets: tuple[float, ...]) -> CovarianceModel:
        if len(nuggets) == len(blends) == len(exponents) == 1:
            return model
        optima = []
        for s in exponents:
            model = replace(model, s=s)
            for _ in range(2 if len(nuggets) > 1 else 1):
                model = search_line(model, [replace(model, nugget=x) for x in nuggets])
                model = search_line(model, [replace(model, blend=x) for x in blends])
            optima.append(model)
        return min(optima, key=compute_loss)

    if is_noisy:
        return search_grid(replace(model, nugget=INITIAL_NUGGET), NUGGETS)
    exact = search_grid(model, (0.0,))
    if fixed.noise == 0:
        return exact
    noisy = search_grid(replace(exact, nugget=INITIAL_NUGGET), NUGGETS)
    return noisy if compute_loss(noisy) + NOISE_PENALTY < compute_loss(exact) else exact


def _can_cross_validate(targets: GraphTargets) -> bool:
    """Whether enough labels remain to predict one that is held out."""
    parts = targets.varying_parts
    if targets.has_classes:
        return sum(int(np.sum((part.targets > 0).sum(axis=0) > 1)) for part in parts) >= 2
    return sum(len(part.nodes) - 1 for part in parts) >= MIN_VALUE_COUNT - 1


def _search_line(
    loss: Loss, start: CovarianceModel, line: list[CovarianceModel]
) -> CovarianceModel:
    """Move along `line` from `start` while a model within two steps has a lower loss."""
    current = line.index(start)
    while len(line) > 1:
        window = range(max(current - 2, 0), min(current + 3, len(line)))
        best = min(window, key=lambda index: (loss(line[index]), index != current))
        if best == current:
            break
        current = best
    return line[current]


def _compute_loss(
    problem: PropagationProblem,
    model: CovarianceModel,
    part: ComponentTargets,
    component: Component,
) -> float:
    """Return the class loss, or for real values the negative log marginal likelihood."""
    if problem.targets.has_classes:
        return compute_class_loss(model, part, component)
    pilot = component.get_pilot(model.s)
    objectives, degrees_of_freedom = compute_pilot_objectives(model, part, component)
    log_determinant, (_, nugget) = pilot.fit(model).log_determinant, pilot.scale_weights(model)
    if nugget:
        log_determinant += (degrees_of_freedom + 1 - len(pilot.nodes)) * np.log(nugget)
    if noise := problem.constraints.noise:
        variances = (noise / problem.targets.scale[part.varying]) ** 2 / nugget
    else:
        variances = np.maximum(objectives / degrees_of_freedom, TINY)
    terms = objectives / variances + degrees_of_freedom * np.log(variances) + log_determinant
    return float(terms.sum() / 2)


def compute_pilot_objectives(
    model: CovarianceModel, part: ComponentTargets, component: Component
) -> tuple[np.ndarray, int]:
    """Return the pilot labels' minimum per output, and its degrees of freedom.

    With noise, both include the scatter of repeated readings about their means.
    """
    pilot, rows = component.get_pilot(model.s), component.pilot_rows
    objectives = pilot.fit(model).compute_objectives(part.targets[rows])
    if not (nugget := pilot.scale_weights(model)[1]):
        return objectives, len(rows) - 1
    return objectives + part.pure_errors[rows].sum(axis=0) / nugget, part.counts[rows].sum() - 1
