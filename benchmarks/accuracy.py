"""Accuracy and calibration with few labels, beside scikit-learn and GraphLearning.

./dev --group benchmarks python -m benchmarks.accuracy [--embeddings DIRECTORY] [SET ...]
"""

import argparse
import warnings

import graphlearning
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from benchmarks.datasets import (
    HELD_OUT_SETS,
    load_embedding_sets,
    load_image_and_table_sets,
    sample_labeled_rows,
)
from benchmarks.harness import print_table
from benchmarks.peers import compute_accuracy, make_graph_solvers
from fraclap import LocalClient
from tests.support.datasets import make_labels

BUDGETS = (1, 3, 5, 20, "uneven")
CONFIDENT = 0.95


def parse_arguments(description):
    """Return the selected embedding sets, the other selected sets, and the arguments."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", nargs="*", help="by default, all")
    parser.add_argument("--embeddings", help="a directory of .npz files with arrays X and y")
    parser.add_argument("--splits", type=int, default=10, help="for ten classes; more get fewer")
    arguments = parser.parse_args()
    groups = load_embedding_sets(arguments.embeddings), load_image_and_table_sets()
    selected = (
        {name: data for name, data in group.items() if name in (arguments.sets or group)}
        for group in groups
    )
    return *selected, arguments


def get_seeds(truth, splits):
    return range(min(max(round(10 * splits / (truth.max() + 1)), 2), splits))


def measure_calibration(response, truth, rows):
    """Return the mean confidence less the accuracy, the expected calibration error over ten bins of
    equal width, and the counts of correct and of all confident rows.
    """
    is_correct = np.delete(response.predictions == truth, rows)
    confidence = np.nan_to_num(np.delete(response.confidence, rows))
    sums = np.bincount(np.minimum((confidence * 10).astype(int), 9), confidence - is_correct)
    confident = is_correct[confidence >= CONFIDENT]
    gap, error = sums.sum() / len(confidence), np.abs(sums).sum() / len(confidence)
    return 100 * gap, error, confident.sum(), len(confident)


def measure_peers(points, truth, seeds):
    """Return the accuracy of the set's best peer at each budget."""
    distances, neighbors = NearestNeighbors(n_neighbors=11).fit(points).kneighbors(points)
    weights = graphlearning.weightmatrix.knn(None, 10, knn_data=(neighbors, distances + 1e-12))
    solvers = make_graph_solvers(weights)
    scaled = (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).mean())

    def score_peers(rows):
        predictions = (
            LogisticRegression(max_iter=300).fit(scaled[rows], truth[rows]).predict(scaled),
            *(solvers[name](truth, rows) for name in ("LabelSpreading", "Laplace", "Poisson")),
        )
        return [compute_accuracy(predicted, truth, rows) for predicted in predictions]

    draws = [[sample_labeled_rows(truth, budget, seed) for seed in seeds] for budget in BUDGETS]
    return np.mean([[score_peers(rows) for rows in each] for each in draws], axis=1).max(axis=1)


def measure_fraclap(points, truth, seeds):
    """Return a row per budget: the accuracy, then the figures of `measure_calibration`."""
    client = LocalClient()
    graph = client.create_graph(points)

    def score_split(rows):
        response = client.propagate(graph, make_labels(rows, truth))
        accuracy = compute_accuracy(response.predictions, truth, rows)
        return accuracy, *measure_calibration(response, truth, rows)

    draws = [[sample_labeled_rows(truth, budget, seed) for seed in seeds] for budget in BUDGETS]
    return np.mean([[score_split(rows) for rows in each] for each in draws], axis=1)


def measure_group(title, sets, splits):
    """Yield a row per set, and one of means."""
    summaries = []
    for name, (points, truth) in sets.items():
        seeds = get_seeds(truth, splits)
        accuracy, gap, error, correct, confident = measure_fraclap(points, truth, seeds).T
        leads = accuracy - measure_peers(points, truth, seeds)
        summaries.append([*leads, abs(gap[0]), error[2:].mean()])
        precision = f"{correct[1:].sum() / total:.1%}" if (total := confident[1:].sum()) else "none"
        cells = (f"{own:.1f} ({lead:+.1f})" for own, lead in zip(accuracy, leads, strict=True))
        yield name, *cells, f"{gap[0]:+.0f}", f"{error[2:].mean():.3f}", precision
    if summaries:
        *leads, gap, error = np.mean(summaries, axis=0)
        yield f"**{title}**", *(f"**{x:+.1f}**" for x in leads), f"{gap:.0f}", f"{error:.3f}", ""


def main():
    warnings.simplefilter("ignore")
    embeddings, tables, arguments = parse_arguments(__doc__)
    everything = embeddings | tables
    groups = {
        "Embeddings": [name for name in embeddings if name not in HELD_OUT_SETS],
        "Pixels and tables": [name for name in tables if name not in HELD_OUT_SETS],
        "Held-out sets": [name for name in everything if name in HELD_OUT_SETS],
    }
    rows = (
        row
        for title, names in groups.items()
        for row in measure_group(title, {x: everything[x] for x in names}, arguments.splits)
    )
    header = ["Labels per class", *map(str, BUDGETS), "Gap at 1", "ECE from 5", "Confident, from 3"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
