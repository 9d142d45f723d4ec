"""The caller's own edges, alone and together with features."""

import numpy as np
import pytest
from scipy import sparse

from fraclap import InvalidInputError, LocalClient
from tests.support.datasets import make_labels, sample_rows_per_class

COUNT, CLASS_COUNT = 900, 4
TRUTH = np.arange(COUNT) % CLASS_COUNT
LABELS = make_labels(ROWS := sample_rows_per_class(TRUTH, 3, 0), TRUTH)


def make_citations(seed=0, homophily=0.8):
    """Return edges with uneven degrees, and features. Each is only a weak signal of the class."""
    rng = np.random.default_rng(seed)
    popularity = rng.pareto(2, COUNT) + 1
    sources = np.repeat(np.arange(COUNT), 3)
    targets = rng.choice(COUNT, len(sources), p=popularity / popularity.sum())
    same_class = targets - targets % CLASS_COUNT + TRUTH[sources]
    targets = np.where(rng.random(len(sources)) < homophily - 0.1, same_class, targets)
    features = 0.3 * rng.normal(size=(CLASS_COUNT, 30))[TRUTH] + rng.normal(size=(COUNT, 30))
    return np.column_stack([sources, targets]), features


def compute_accuracy(result):
    return np.delete(result.predictions == TRUTH, ROWS).mean()


@pytest.mark.parametrize("seed", range(3))
def test_edges_without_features_match_poisson_learning(seed):
    edges, _ = make_citations(seed)
    weights = sparse.coo_array((np.ones(len(edges)), edges.T), (COUNT, COUNT)).toarray()
    weights = 1.0 * (weights + weights.T > 0) * (1 - np.eye(COUNT))
    degrees, sources = weights.sum(axis=1), np.zeros((COUNT, CLASS_COUNT))
    sources[ROWS] = np.eye(CLASS_COUNT)[TRUTH[ROWS]] - 1 / CLASS_COUNT
    poisson = np.linalg.solve(np.diag(degrees) - weights + np.outer(degrees, degrees), sources)
    expected = np.delete(poisson.argmax(axis=1) == TRUTH, ROWS).mean()
    result = LocalClient().propagate(labels=LABELS, edges=edges, nodes=COUNT)
    assert compute_accuracy(result) >= expected


def test_edges_with_features_beat_either_input():
    (edges, features), client = make_citations(homophily=0.65), LocalClient()
    single_inputs = (
        client.propagate(features, LABELS),
        client.propagate(None, LABELS, edges=edges, nodes=COUNT),
    )
    graph = client.create_graph(features, edges=edges)
    both = client.propagate(graph, LABELS, queries=features[:50] + 0.01)
    assert compute_accuracy(both) > max(map(compute_accuracy, single_inputs)) + 0.05
    assert np.mean(both.queries.predictions == both.predictions[:50]) > 0.9
    assert graph.id != client.create_graph(features).id


def test_nodes_without_edges_are_predicted_from_features():
    edges, features = make_citations()
    features += 5 * np.eye(30)[TRUTH]
    result = LocalClient().propagate(features, LABELS, edges=edges[(edges < 800).all(axis=1)])
    assert np.mean(result.predictions[800:] == TRUTH[800:]) > 0.95


@pytest.mark.parametrize("points", [np.zeros(8), [0, 1] * 4], ids=["constant", "two values"])
def test_identical_features_stay_separate_nodes(points):
    edges = [[i, j] for i in range(8) for j in range(i) if i // 4 == j // 4]
    result = LocalClient().propagate(points, {0: "a", 7: "b"}, edges=edges)
    assert result.predictions.tolist() == [*"aaaabbbb"]
    assert result.diagnostics.graph.nodes == 8


@pytest.mark.parametrize(
    ("options", "code", "field", "row"),
    [
        ({"edges": [[0, 1], [1, 3]]}, "invalid_edge", "edges", 1),
        ({"edges": [[0, 1]], "nodes": 4}, "wrong_length", "points", None),
        ({"edges": [[0, 1]], "epsilon": 1.0}, "no_effect", "epsilon", None),
    ],
)
def test_inconsistent_edges_are_rejected(options, code, field, row):
    with pytest.raises(InvalidInputError) as caught:
        LocalClient().propagate([0, 1, 2], {0: "a", 2: "b"}, **options)
    error = caught.value
    assert (error.status, error.code, error.field, error.row) == (422, code, field, row)
