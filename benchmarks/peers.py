"""The libraries that fraclap's speed is measured against, each job in a fresh process."""

import os
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits
lazy from graphlearning import ssl, weightmatrix
lazy from sklearn.semi_supervised import LabelSpreading
lazy from sknetwork.classification import DiffusionClassifier

MAX_EXACT_SEARCH_WORK = 2e11  # points² × columns; scikit-learn's search takes minutes past it


@dataclass(frozen=True)
class Measurement:
    name: str
    seconds: float
    accuracy: float


def time_call(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def compute_accuracy(predictions, truth, labeled_rows):
    """Return the percentage of unlabeled points that are correct. A null prediction is wrong."""
    return 100 * np.delete(np.asarray(predictions) == truth, labeled_rows).mean()


def _run_on_all_cores(function, *arguments):
    with threadpool_limits(len(os.sched_getaffinity(0))), warnings.catch_warnings(action="ignore"):
        return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def run_in_subprocess(function, *arguments):
    """Return the result of `function` and the peak memory of its process, in bytes."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_run_on_all_cores, function, *arguments).result()


def _mask_labels(truth, rows):
    labels = np.full(len(truth), -1)
    labels[rows] = truth[rows]
    return labels


def run_label_spreading(points, truth, rows, **graph):
    model = LabelSpreading(alpha=0.9, max_iter=200, **graph)
    return model.fit(points, _mask_labels(truth, rows)).transduction_


def make_graph_solvers(weights):
    """Return, by name, functions from the true classes and the labeled rows to predictions."""
    classifier_type = DiffusionClassifier  # Resolves the lazy import before any timing.
    adjacency, placeholder_points = ((weights > 0) * 1.0).tocsr(), np.zeros((weights.shape[0], 1))
    return {
        "Poisson": lambda truth, rows: ssl.poisson(weights, solver="gradient_descent").fit_predict(
            rows, truth[rows]
        ),
        "Laplace": lambda truth, rows: ssl.laplace(weights).fit_predict(rows, truth[rows]),
        "LabelSpreading": partial(
            run_label_spreading, placeholder_points, kernel=lambda *_: adjacency
        ),
        "scikit-network": lambda truth, rows: classifier_type().fit_predict(
            weights.tocsr(), _mask_labels(truth, rows)
        ),
    }


def measure_from_points(points, tasks, names=None):
    """Return end-to-end measurements of the first task, then those of each on the built graph.

    A task is the true classes and the labeled rows. `names` selects among the graph solvers.
    """
    search_seconds, weights = time_call(partial(weightmatrix.knn, points, 10))
    solvers = make_graph_solvers(weights)

    def measure_solver(name, solve, truth, rows):
        seconds, predictions = time_call(lambda: solve(truth, rows))
        return Measurement(name, seconds, compute_accuracy(predictions, truth, rows))

    on_graph = [
        [measure_solver(name, solvers[name], *task) for name in names or solvers] for task in tasks
    ]
    end_to_end = [replace(peer, seconds=search_seconds + peer.seconds) for peer in on_graph[0]]
    is_affordable = points.shape[1] < 10 or len(points) * points.size < MAX_EXACT_SEARCH_WORK
    if is_affordable and not names:
        solve = partial(run_label_spreading, points, kernel="knn", n_neighbors=10, n_jobs=-1)
        end_to_end.append(measure_solver("LabelSpreading, own search", solve, *tasks[0]))
    return [end_to_end, *on_graph]
