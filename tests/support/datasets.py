"""Seeded point clouds, labels and model graphs."""

from functools import cache

import numpy as np

from examples.experiment import generate_uniform_points
from examples.transition import S, add_labeled_points
from solver.graph.build import build_graph_from_edges, build_graph_from_points
from solver.graph.types import GraphConfig

MAX_EDGES = 10**8


def make_blobs(n, classes, dimension, seed, spread=3.0):
    """Return Gaussian clusters and the class of each point."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % classes
    centers = spread * rng.standard_normal((classes, dimension)) / np.sqrt(dimension / 2)
    return centers[truth] + rng.standard_normal((n, dimension)), truth


def make_moons(n, seed, noise=0.08):
    """Return two interleaved half circles and the class of each point."""
    rng = np.random.default_rng(seed)
    truth, angle = np.arange(n) % 2, rng.uniform(0, np.pi, n)
    arcs = np.column_stack([np.cos(angle), np.sin(angle)])
    points = np.where(truth[:, None], [1, 0.5] - arcs, arcs)
    return points + noise * rng.standard_normal((n, 2)), truth


def make_swiss_roll(n, seed):
    """Return a Swiss roll and the angle of each point along it."""
    rng = np.random.default_rng(seed)
    angle, height = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n), rng.uniform(0, 21, n)
    return np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)]), angle


def make_torus_request(n):
    """Return the request of the transition experiment, without `epsilon`."""
    points = add_labeled_points(generate_uniform_points(n, 0))
    return {"points": points, "values": {"0": 0, "1": 1}, "period": 1, "s": S}


def make_labels(rows, targets):
    """Return the `labels` or `values` field that gives `targets` at `rows`."""
    return {str(row): targets[row].item() for row in rows}


def label_first_rows(targets, count):
    return make_labels(range(count), targets)


def label_first_rows_per_class(classes, count):
    rows = [np.flatnonzero(classes == label)[:count] for label in np.unique(classes)]
    return make_labels(np.concatenate(rows), classes)


def sample_rows_per_class(classes, count, seed):
    """Return `count` random rows of each class."""
    rng = np.random.default_rng(seed)
    members = (np.flatnonzero(classes == label) for label in np.unique(classes))
    return np.concatenate([rng.choice(rows, count, replace=False) for rows in members])


def make_default_weights(points):
    """Return the dense weight matrix of the default graph, in the order of `points`."""
    graph = build_graph_from_points("", points, GraphConfig(), MAX_EDGES)
    return graph.weights.toarray()[np.ix_(graph.node_of_point, graph.node_of_point)]


@cache
def make_model_graph(name, n, laplacian):
    """`name` is a weight profile (an ε-graph on the torus), plane, blobs, ring or chords."""
    rng, key = np.random.default_rng(n), f"{name} {n} {laplacian}"
    config = GraphConfig(laplacian=laplacian)
    if name in ("indicator", "tent", "gaussian"):
        epsilon = 1.25 * float(np.sqrt(np.log(n) / n))
        config = GraphConfig(epsilon=epsilon, weight=name, laplacian=laplacian, period=(1.0,))
        return build_graph_from_points(key, rng.random((n, 2)), config, MAX_EDGES)
    if name in ("plane", "blobs"):
        points = rng.random((n, 2)) if name == "plane" else make_blobs(n, 5, 20, n, spread=2.0)[0]
        return build_graph_from_points(key, points, config, MAX_EDGES)
    edges = np.column_stack([np.arange(n), (np.arange(n) + 1) % n, np.ones(n)])
    if name == "chords":  # Nonuniform weights; the plain ring has every eigenvalue twice.
        chords = np.column_stack([rng.integers(n, size=(n, 2)), 10 ** rng.uniform(-2, 1, n)])
        edges = np.vstack([edges, chords])
    return build_graph_from_edges(key, edges, n, config)
