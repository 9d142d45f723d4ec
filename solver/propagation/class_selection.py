"""Selects the model for classes, by leave-one-out cross-validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from solver.common.arrays import TINY
from solver.methods.types import CovarianceModel
from solver.propagation.component import Component
from solver.propagation.targets import ComponentTargets

BLENDS = np.array([0.1, 0.5, 2.5, 12.5, 60.0])
# The log-normal prior of the blend. Its median grows as a power of the labels per class.
PRIOR_BLEND, PRIOR_BLEND_EXPONENT, PRIOR_LOG_VARIANCE = 0.25, 0.75, 1.5
MAX_PRIOR_BLEND = 8.0
MAX_VALIDATION_LABELS, MIN_VALIDATION_CLASSES = 400, 12
EXPONENT_PENALTY = 0.1  # in held-out errors, per doubling of s


def select_class_model(
    model: CovarianceModel,
    exponents: tuple[float, ...],
    labels_per_class: float | None,
    compute_loss: Callable[[CovarianceModel], float] | None,
) -> CovarianceModel:
    """Return `model` with the s of least loss, and the posterior mean of the log blend.

    The mean varies continuously with the labels, where a best blend would jump between candidates.

    Args:
        labels_per_class: Sets the prior of the blend. None keeps the blend of `model`.
        compute_loss: None if no label can be held out.
    """
    if compute_loss and len(exponents) > 1:
        losses = [
            compute_loss(replace(model, s=s)) + EXPONENT_PENALTY * abs(np.log2(s / model.s))
            for s in exponents
        ]
        model = replace(model, s=exponents[np.argmin(losses)])
    if labels_per_class is None:
        return model
    blend = min(PRIOR_BLEND * labels_per_class**PRIOR_BLEND_EXPONENT, MAX_PRIOR_BLEND)
    if compute_loss:
        penalties = np.log(BLENDS / blend) ** 2 / (2 * PRIOR_LOG_VARIANCE)
        penalties += [compute_loss(replace(model, blend=float(value))) for value in BLENDS]
        if np.isfinite(penalties).any():
            blend = np.exp(softmax(-penalties) @ np.log(BLENDS))
    return replace(model, blend=float(f"{blend:.3g}"))


def _select_validation_rows(part: ComponentTargets) -> np.ndarray:
    """Return all labels of some classes. The order of the nodes keeps adjacent classes together."""
    classes = part.targets.argmax(axis=1)
    counts = np.bincount(classes)
    order = np.argsort(np.bincount(classes, part.nodes) / np.maximum(counts, 1), kind="stable")
    count = np.searchsorted(np.cumsum(counts[order]), MAX_VALIDATION_LABELS, side="right")
    return np.flatnonzero(np.isin(classes, order[: max(count, MIN_VALIDATION_CLASSES)]))


def compute_class_loss(
    model: CovarianceModel, part: ComponentTargets, component: Component
) -> float:
    """Return a smoothed count of the leave-one-out errors. The pilot must cover every label."""
    pilot, rows = component.get_pilot(model.s), _select_validation_rows(part)
    targets = part.targets[rows]
    targets = targets[:, targets.any(axis=0)]
    fit = pilot.fit(model) if len(rows) == len(part.nodes) else pilot.fit_subset(model, rows)
    predicted = fit.predict_leave_one_out(targets)
    rows, classes = np.arange(len(targets)), targets.argmax(axis=1)
    margins = predicted[rows, classes]
    predicted[rows, classes] = -np.inf
    # The only label of a class is never predicted, whatever the model.
    margins = (margins - predicted.max(axis=1))[np.bincount(classes)[classes] > 1]
    if not len(margins):
        return 0.0
    return float(expit(-3 * margins / max(np.median(np.abs(margins)), TINY)).sum())
