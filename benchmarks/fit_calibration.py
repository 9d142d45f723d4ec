"""Fit the constants of solver/propagation/calibration.py. The held-out sets are not used.

./dev --group benchmarks python -m benchmarks.fit_calibration --embeddings DIRECTORY
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import datasets
from service.context import create_memory_context
from solver import GraphSource, LabeledData, SolveOptions, limit_blas_threads, suggest_points
from solver.propagation import calibration
from solver.propagation.cached_solution import get_solution
from solver.propagation.class_scores import compute_margins
from solver.propagation.cross_validation import predict_held_out
from solver.propagation.problem import PropagationProblem
from tests.support.datasets import make_blobs, make_moons

BUDGETS = (1, 1, 1, 1, 2, 3, 3, 5, 5, 20, "uneven", "uneven")
RIDGE = 0.0003


@dataclass
class Case:
    """One solve: what calibration can see, and a sample of its unlabeled rows."""

    name: str
    data: calibration.CalibrationData
    features: np.ndarray
    is_correct: np.ndarray


def make_labeled_data(rows, truth):
    classes, targets = np.unique(truth[np.sort(rows)], return_inverse=True)
    return LabeledData(np.sort(rows), targets, max(len(classes), 1)), classes


def collect_cases(name, points, truth):
    """Yield cases with random labels, and with labels from four rounds of suggestions."""
    source, cache = GraphSource.from_points(points), create_memory_context().open_cache()
    graph, rows = source.get_graph(cache), np.empty(0, int)
    draws = [datasets.sample_labeled_rows(truth, each, 100 + i) for i, each in enumerate(BUDGETS)]
    for factor in (2, 1, 2, 3):
        labels, count = make_labeled_data(rows, truth)[0], factor * int(truth.max() + 1)
        rows = np.append(rows, suggest_points(source, labels, count=count, cache=cache).indices)
        draws.append(rows)
    for rows in draws:
        labels, classes = make_labeled_data(rows, truth)
        problem = PropagationProblem(graph, labels, SolveOptions(), cache)
        if not (solution := get_solution(problem).solution).components:
            continue
        held_out = predict_held_out(problem, solution)
        data = calibration.collect_calibration_data(solution, held_out, np.asarray)
        others = np.delete(np.arange(len(truth)), rows)[:600]
        others = others[solution.reached[graph.node_of_point[others]]]
        best, margins = compute_margins(solution.values[graph.node_of_point[others]])
        features = calibration.compute_features(margins)
        yield Case(name, data, features, classes[best] == truth[others])


def fit_prior(cases):
    """Return the intercept's weights and the slope, by logistic regression."""
    x = np.vstack(
        [
            np.hstack([case.features[:, :1] * case.data.statistics, case.features[:, 1:]])
            for case in cases
        ]
    )
    y, coefficients = np.concatenate([case.is_correct for case in cases]), np.zeros(x.shape[1])
    for _ in range(8):
        p = expit(x @ coefficients)
        hessian = x.T * (p * (1 - p)) @ x / len(y) + RIDGE * np.eye(x.shape[1])
        coefficients -= np.linalg.solve(hessian, x.T @ (p - y) / len(y) + RIDGE * coefficients)
    return coefficients[:-1], coefficients[-1]


def predict_log_odds(case, prior, parameters):
    mean = np.append(prior[0] @ case.data.statistics, prior[1])
    update = np.exp(parameters[:2]), parameters[2:]
    return case.features @ calibration.update_prior(case.data, mean, *update)


def fit_update(cases):
    """Fit the parameters of the update, with each set's prior fitted on the other sets."""
    names = {case.name for case in cases}
    priors = {name: fit_prior([case for case in cases if case.name != name]) for name in names}

    def compute_loss(parameters):
        odds = (predict_log_odds(case, priors[case.name], parameters) for case in cases)
        pairs = zip(odds, cases, strict=True)
        return sum(np.logaddexp(0, x * (1 - 2 * case.is_correct)).mean() for x, case in pairs)

    options = {"eps": 1e-2, "maxiter": 25}
    return minimize(compute_loss, [1, 0, 0, 0], method="L-BFGS-B", options=options).x


def load_sets(directory):
    sets = datasets.load_image_and_table_sets()
    for name, (points, truth) in datasets.load_embedding_sets(directory).items():
        sets[name] = datasets.select_rows(points[truth < 40], truth[truth < 40], 3500)
    sets |= {f"moons {noise}": make_moons(1500, 0, noise) for noise in (0.05, 0.12, 0.25)}
    sets |= {f"blobs {size}": make_blobs(1500, 5, 20, 0, size) for size in (1.2, 2.5, 4)}
    return {name: data for name, data in sets.items() if name not in datasets.HELD_OUT_SETS}


@limit_blas_threads()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", help="a directory of .npz files with arrays X and y")
    sets = load_sets(parser.parse_args().embeddings)
    cases = [case for name, data in sets.items() for case in collect_cases(name, *data)]
    (weights, slope), parameters = fit_prior(cases), fit_update(cases)
    print("INTERCEPT_WEIGHTS =", weights.round(2).tolist(), "\nPRIOR_SLOPE =", slope.round(2))
    print("PRIOR_PRECISION =", np.exp(parameters[:2]).round(1).tolist())
    print("HELD_OUT_OFFSET =", parameters[2:].round(2).tolist())


if __name__ == "__main__":
    main()
