"""Statistics that predict the accuracy of class scores without holding out a label."""

from collections.abc import Callable

import numpy as np

from solver.common.arrays import TINY, compute_row_norms, make_generator, sample_rows
from solver.propagation.class_scores import compute_sharpness
from solver.propagation.graph_solution import GraphSolution

SAMPLE_SIZE = 800
REFIT_COUNT = 8

type ScoreAdjustment = Callable[[np.ndarray], np.ndarray]


def measure_quality(solution: GraphSolution, adjust: ScoreAdjustment) -> np.ndarray:
    """Return the regressors of the calibration's intercept, from the largest solved component."""
    part, modes = solution.components[0].part, solution.components[0].result.engine.modes
    nodes = sample_rows(len(modes), SAMPLE_SIZE)
    nodes = unlabeled if len(unlabeled := np.setdiff1d(nodes, part.nodes)) else nodes
    scores = solution.values[part.span][nodes]
    class_count = len(part.varying)
    scarcity = min(class_count / len(part.nodes), 1)
    instability = _measure_instability(solution, nodes, adjust(scores).argmax(axis=1))
    # With one label per class, sharp scores often mean small clusters and not separate classes.
    sharpness = scarcity * compute_sharpness(scores)
    logs = np.log([class_count, instability + 0.02])
    return np.array([1, *logs, sharpness, scarcity])


def _measure_instability(solution: GraphSolution, nodes: np.ndarray, classes: np.ndarray) -> float:
    """Return how often a refit on the lowest modes changes a prediction, relative to chance.

    A refit has one label per class, drawn at random from the nodes predicted to have that class.
    """
    component, rng = solution.components[0], make_generator()
    engine = component.result.engine
    shift = engine.eigenvalues[: len(component.part.varying)][-1]
    embedding = engine.modes[nodes] * (engine.eigenvalues + shift) ** -0.75
    embedding /= np.maximum(compute_row_norms(embedding), TINY)[:, None]
    changes = []
    for _ in range(REFIT_COUNT):
        order = rng.permutation(len(nodes))
        present, first = np.unique(classes[order], return_index=True)
        refitted = present[(embedding @ embedding[order[first]].T).argmax(axis=1)]
        changes.append(np.mean(refitted != classes))
    chance = 1 - ((np.bincount(classes) / len(classes)) ** 2).sum()
    return float(min((np.mean(changes) + 0.01) / (chance + 0.01), 1))
