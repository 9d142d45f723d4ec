"""Scores each label by how strongly the other labels contradict it."""

from dataclasses import dataclass, replace

import numpy as np

from solver.active_learning.label_noise import compute_error_log_odds
from solver.common.arrays import TINY, make_generator
from solver.common.errors import IllConditionedError
from solver.methods.types import CovarianceModel
from solver.propagation.component import Component
from solver.propagation.component_solver import predict_held_out_rows
from solver.propagation.problem import PropagationProblem

MAX_LEAVE_ONE_OUT_LABELS = (
    4000  # per component; with more, k-fold cross-validation replaces leave-one-out
)
FOLD_COUNT = 8
MIN_AUDIT_BLEND, AUDIT_NUGGET = 5.0, 2.0
FOLD_TOLERANCE = 0.02
OUTLIER_THRESHOLD = 3.5  # in robust standard deviations
MAD_TO_STD = 1.4826  # for a normal distribution


@dataclass(frozen=True)
class LabelScores:
    """Arrays with a row per label, in the caller's order. NaN where no other label predicts it."""

    predicted: np.ndarray
    suggested: np.ndarray
    """The best other class, or the predicted values."""
    scores: np.ndarray
    is_suspect: np.ndarray
    is_exact: bool
    """Whether every prediction is by leave-one-out."""


def score_labels(problem: PropagationProblem, model: CovarianceModel) -> LabelScores:
    graph, labels, targets = problem.graph, problem.labels, problem.targets
    nodes, node_of_label = np.unique(graph.node_of_point[labels.indices], return_inverse=True)
    predicted, std = np.full((len(nodes), labels.output_count), np.nan), np.ones(len(nodes))
    for part in targets.parts:
        if len(part.nodes) > 1:
            predicted[np.searchsorted(nodes, part.span.start + part.nodes)] = part.offset
    for part, component in problem.components:
        rows = np.searchsorted(nodes, part.span.start + part.nodes)
        values, deviations = _predict_labels(component, model, part.targets)
        predicted[rows] = targets.restore_scale(part, values)
        std[rows] = deviations / np.median(deviations)
    predicted, std = predicted[node_of_label], std[node_of_label]
    is_exact = all(len(part.nodes) <= MAX_LEAVE_ONE_OUT_LABELS for part in targets.varying_parts)

    if not targets.has_classes:
        errors = np.abs(predicted - labels.targets) / std[:, None] / np.maximum(targets.scale, TINY)
        finite = errors[~np.isnan(errors[:, 0])]
        robust_std = MAD_TO_STD * np.median(finite, axis=0) if len(finite) else 1.0
        scores = (errors / np.maximum(robust_std, 1e-3)).max(axis=1)
        return LabelScores(predicted, predicted, scores, scores > OUTLIER_THRESHOLD, is_exact)
    # The only label of a class cannot be predicted, which is no evidence of an error.
    is_testable = (np.bincount(labels.targets)[labels.targets] > 1) & ~np.isnan(predicted[:, 0])
    scores, others = np.full(len(predicted), np.nan), predicted.copy()
    if is_testable.any() and labels.output_count > 1:
        scores[is_testable] = compute_error_log_odds(
            predicted[is_testable], labels.targets[is_testable]
        )
    others[np.arange(len(others)), labels.targets] = -np.inf
    return LabelScores(predicted, others.argmax(axis=1), scores, scores > 0, is_exact)


def make_audit_model(problem: PropagationProblem, model: CovarianceModel) -> CovarianceModel:
    """Soften an automatic model for classes, so that a wrong label implicates no neighbor."""
    if not problem.targets.has_classes or problem.constraints.s is not None:
        return model
    blend = (
        model.blend if problem.constraints.blend is not None else max(model.blend, MIN_AUDIT_BLEND)
    )
    return replace(model, blend=blend, nugget=AUDIT_NUGGET)


def _predict_labels(
    component: Component, model: CovarianceModel, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out predictions, and their standard deviations up to a common factor."""
    if len(targets) > MAX_LEAVE_ONE_OUT_LABELS:
        predicted = np.empty_like(targets)
        for fold in np.array_split(make_generator().permutation(len(targets)), FOLD_COUNT):
            predicted[fold] = predict_held_out_rows(component, model, targets, fold, FOLD_TOLERANCE)
        return predicted, np.ones(len(targets))
    engine = component.get_pilot(model.s).engine
    rtol = 1e-9 if component.provider.is_small else 1e-4
    try:
        fit = component.get_covariance(engine, component.nodes, model.s, rtol).fit(model)
        return fit.predict_leave_one_out(targets), fit.held_out_precisions**-0.5
    except np.linalg.LinAlgError:
        reason = t"With {('s', model.s):option}, held-out predictions are lost to rounding errors."
        raise IllConditionedError("ill_conditioned", reason, "s", hint="Use 2 or less.") from None
