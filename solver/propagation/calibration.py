"""The probability that a prediction is correct, as a logistic function of its margin.

The prior of the curve follows from statistics of the whole solution, which need no held-out label.
Held-out labels then update it. They enter with their own margins, so labels near class borders do
not lower the confidence elsewhere. `benchmarks/fit_calibration.py` fits the constants.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from solver.propagation.class_scores import compute_margins
from solver.propagation.cross_validation import HeldOutPredictions
from solver.propagation.graph_solution import GraphSolution
from solver.propagation.solution_quality import ScoreAdjustment, measure_quality

# The prior intercept is linear in the statistics of `measure_quality`.
INTERCEPT_WEIGHTS = np.array([-0.41, -0.4, -1.46, -2.25, -0.05])
PRIOR_SLOPE = 3.2
PRIOR_PRECISION = np.array([13.5, 1.7])
# The log-odds of held-out labels differ by a constant, and by a multiple of the last statistic.
HELD_OUT_OFFSET = np.array([-0.04, -0.19])
MIN_SLOPE = 0.1  # so that confidence never falls with the margin
NEWTON_TOLERANCE = 1e-4


@dataclass(frozen=True)
class CalibrationData:
    statistics: np.ndarray
    features: np.ndarray
    """Of the margin of each held-out label."""
    is_correct: np.ndarray


def compute_features(margins: np.ndarray) -> np.ndarray:
    """Return the design matrix of the curve. Scores that overshoot are no further evidence."""
    return np.column_stack([np.ones(len(margins)), np.minimum(margins, 1)])


def collect_calibration_data(
    solution: GraphSolution, held_out: HeldOutPredictions, adjust: ScoreAdjustment
) -> CalibrationData:
    # The only label of a class is never predicted, which says nothing about other points.
    informative = (held_out.actual @ (held_out.actual.sum(axis=0) > 1.5)) > 0.99
    best, margins = compute_margins(adjust(held_out.predicted[informative]))
    is_correct = held_out.actual[informative][np.arange(len(best)), best]
    return CalibrationData(measure_quality(solution, adjust), compute_features(margins), is_correct)


def fit_calibration(
    solution: GraphSolution, held_out: HeldOutPredictions, adjust: ScoreAdjustment, collapsed: bool
) -> np.ndarray:
    """Return the intercept and the slope. `adjust` applies any class priors to scores."""
    if not solution.components:
        return np.zeros(2)
    data = collect_calibration_data(solution, held_out, adjust)
    mean = np.array([INTERCEPT_WEIGHTS @ data.statistics, PRIOR_SLOPE])
    if collapsed:
        mean = np.array([logit(1 / solution.values.shape[1]), MIN_SLOPE])
    return update_prior(data, mean, PRIOR_PRECISION, HELD_OUT_OFFSET)


def update_prior(
    data: CalibrationData, mean: np.ndarray, precision: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """Return the MAP coefficients under a Gaussian prior, by projected Newton steps."""
    x, lower = data.features, np.array([-np.inf, MIN_SLOPE])
    coefficients, bias = np.maximum(mean, lower), offset @ data.statistics[[0, -1]]
    for _ in range(25):
        p = expit(x @ coefficients + bias)
        gradient = x.T @ (p - data.is_correct) + precision * (coefficients - mean)
        hessian = x.T * (p * (1 - p)) @ x + np.diag(precision)
        free = (coefficients > lower) | (gradient < 0)
        step = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        coefficients[free] -= step / max(1.0, np.abs(step).max())
        coefficients = np.maximum(coefficients, lower)
        if np.abs(step).max() < NEWTON_TOLERANCE:
            break
    return coefficients
