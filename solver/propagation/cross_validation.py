"""Predictions of held-out labels, for calibration and for comparing solutions."""

from dataclasses import dataclass

import numpy as np

from solver.common.arrays import sample_rows
from solver.methods.types import COARSE_TOLERANCE
from solver.propagation.component_solver import predict_held_out_rows
from solver.propagation.graph_solution import GraphSolution
from solver.propagation.problem import PropagationProblem

MAX_HELD_OUT_LABELS = 1000  # per component with many labels


@dataclass(frozen=True)
class HeldOutPredictions:
    """Two arrays of shape (held_out_count, output_count)."""

    actual: np.ndarray
    predicted: np.ndarray


def predict_held_out(problem: PropagationProblem, solution: GraphSolution) -> HeldOutPredictions:
    """Use exact leave-one-out, or for many labels one coarse solve without a sample of them.

    The discriminant is left out, because it has seen every label.
    """
    actual, predicted, model = [], [], solution.model
    for (part, component), solved in zip(problem.components, solution.components, strict=True):
        if component.has_many_labels:
            count = len(part.nodes)
            rows = sample_rows(count, min(MAX_HELD_OUT_LABELS, count // 5), seed=2)
            values = predict_held_out_rows(component, model, part.targets, rows, COARSE_TOLERANCE)
        else:
            rows = component.pilot_rows
            values = component.get_pilot(model.s).fit(model).predict_leave_one_out(part.targets)
        actual.append(solution.targets.restore_scale(part, part.targets[rows]))
        predicted.append(solution.targets.restore_scale(part, values + solved.correction.shift))
    empty = [solution.values[:0]]
    return HeldOutPredictions(np.concatenate(actual or empty), np.concatenate(predicted or empty))
