"""Accuracy on a graph with node features, beside Poisson learning.

./dev --group benchmarks python -m benchmarks.own_graphs FILE.npz

The file holds features `X`, classes `y` and `edges`.
"""

import sys
import warnings

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from benchmarks.datasets import sample_balanced_rows
from benchmarks.harness import print_table
from benchmarks.peers import compute_accuracy, make_graph_solvers
from fraclap import LocalClient
from tests.support.datasets import make_labels

BUDGETS, SPLIT_COUNT = (1, 3, 5, 20), 20


def measure_method(name, predict, truth):
    draws = [[sample_balanced_rows(truth, b, seed) for seed in range(SPLIT_COUNT)] for b in BUDGETS]
    scores = [[compute_accuracy(predict(truth, rows), truth, rows) for rows in x] for x in draws]
    return name, *(f"{value:.1f}" for value in np.mean(scores, axis=1))


def generate_rows(points, truth, edges):
    client, count = LocalClient(), len(truth)
    weights = sparse.csr_array((np.ones(len(edges)), edges.T), (count, count))
    components = csgraph.connected_components(weights := weights + weights.T)[1]
    largest = np.flatnonzero(components == np.bincount(components).argmax())

    def make_predictor(data, **options):
        graph = client.create_graph(data, **options)
        return lambda truth, rows: client.propagate(graph, make_labels(rows, truth)).predictions

    connected = weights[largest][:, largest]
    poisson = make_graph_solvers(sparse.csr_matrix(connected))["Poisson"]
    yield measure_method("Largest component, Poisson learning", poisson, truth[largest])
    yield measure_method("Largest component, `edges`", make_predictor(connected), truth[largest])
    yield measure_method("`edges`", make_predictor(weights), truth)
    yield measure_method("`points`", make_predictor(points), truth)
    yield measure_method("`points` and `edges`", make_predictor(points, edges=edges), truth)


def main():
    warnings.simplefilter("ignore")
    file = np.load(sys.argv[1])
    rows = generate_rows(file["X"].astype(np.float32), file["y"].astype(int), file["edges"])
    print_table(["Labels per class", *map(str, BUDGETS)], rows)


if __name__ == "__main__":
    main()
