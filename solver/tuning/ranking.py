"""Selects the best of several trials."""

import math

from solver.propagation.targets import LabeledData
from solver.tuning.trials import Trial, compute_rms

COLLAPSE_ONSET = 0.25  # the spikiness at which a collapse begins
ROUGHNESS_TOLERANCE = 2.0  # the ratio of roughness that sampling noise can explain
SHORTCUT_RATIO = 0.6  # paths that shrink by this ratio cross a gap between folds of the manifold
MAX_UNREACHED_FRACTION = 0.02  # of the points, beyond those that the best trial does not reach
UNREACHED_WEIGHT = 3  # a point without a prediction counts as this many errors
ISOLATED_WEIGHT = 0.05  # isolating every label counts as not reaching this fraction of the points


def select_best_trial(trials: list[Trial], labels: LabeledData, point_count: int) -> Trial | None:
    """Return the stable trial with the lowest held-out error, or None if none is stable.

    With too few labels for that, return the largest radius whose solution is about as smooth as
    any, and whose spikiness is at most COLLAPSE_ONSET.
    """
    if not (candidates := _filter_trials(trials, point_count)):
        return None
    max_reached = max(trial.reached for trial in candidates)
    std = compute_rms(labels.targets - labels.targets.mean(axis=0))

    def add_penalty(error: float, trial: Trial) -> float:
        """Count an unreached point as misclassified, or as predicted by the mean value."""
        lost = UNREACHED_WEIGHT * (max_reached - trial.reached + ISOLATED_WEIGHT * trial.isolated)
        return error + lost if labels.class_count else math.hypot(error, math.sqrt(lost) * std)

    def get_roughness(trial: Trial) -> float:
        return add_penalty(trial.roughness, trial)

    def get_risk(trial: Trial) -> tuple[float, bool]:
        smaller = (other for other in trials if (other.epsilon or 0) < (trial.epsilon or 0))
        has_shortcut = any(trial.path_length < SHORTCUT_RATIO * t.path_length for t in smaller)
        return trial.instability, has_shortcut

    if all(trial.has_enough_labels for trial in candidates):
        return min(
            candidates,
            key=lambda t: (add_penalty(t.loo_error or 0, t), get_risk(t), get_roughness(t)),
        )
    best = min(candidates, key=lambda trial: (get_risk(trial), get_roughness(trial)))
    # A larger radius averages over more points, so its solution has less variance.
    ties = [
        trial
        for trial in candidates
        if get_risk(trial) == get_risk(best)
        and get_roughness(trial) < ROUGHNESS_TOLERANCE * get_roughness(best)
        and trial.spikiness <= COLLAPSE_ONSET
    ]
    return min([best, *ties], key=lambda trial: (-(trial.epsilon or 0), get_roughness(trial)))


def _filter_trials(trials: list[Trial], point_count: int) -> list[Trial]:
    """Return the stable trials that reach about as many points as any."""
    # On a graph so sparse that the labels reach few points, stability means nothing.
    min_reached = max(trial.reached for trial in trials) / 2
    stable = [trial for trial in trials if trial.is_stable and trial.reached >= min_reached]
    max_reached = max((trial.reached for trial in stable), default=0)
    tolerance = max(MAX_UNREACHED_FRACTION, 1.5 / point_count)
    return [trial for trial in stable if max_reached - trial.reached <= tolerance]
