"""Sparse features, such as TF-IDF."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fraclap import InvalidInputError
from solver import SPARSE_RANK, fit_sparse_projection

pytestmark = pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")


def make_documents(count, seed, width=2**24):
    """Return word counts over a huge vocabulary, in which each of three topics favors 60 words."""
    rng, topics = np.random.default_rng(seed), np.arange(count) % 3
    words = np.hstack(
        [
            rng.integers(60, size=(count, 12)) + 60 * topics[:, None],
            rng.integers(900, size=(count, 12)),
        ]
    )
    rows = np.repeat(np.arange(count), words.shape[1])
    return sparse.coo_array(
        (np.ones(words.size), (rows, words.ravel() * 9973)), (count, width)
    ), topics


def test_wide_matrix_is_features_and_stays_sparse(client):
    (documents, topics), (queries, query_topics) = make_documents(300, 0), make_documents(30, 1)
    tracemalloc.start()
    graph = client.create_graph(documents)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * documents.shape[1]  # the size of one dense row
    for points in (graph, documents):
        result = client.propagate(points, dict(enumerate(topics[:6])), queries=queries)
        assert np.mean(result.predictions == topics) > 0.97
        assert np.mean(result.queries.predictions == query_topics) > 0.9
    with pytest.raises(InvalidInputError, match="16,777,216"):
        client.propagate(graph, {0: 0}, queries=sparse.eye(2, 9))


def test_projection_preserves_distances_of_low_rank_matrix():
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(
        sparse.random_array((200, 40), density=0.2, rng=rng)
        @ sparse.random_array((40, 500), density=0.05, rng=rng)
    )
    points = fit_sparse_projection(matrix).project(matrix)
    assert points.shape == (200, SPARSE_RANK)
    np.testing.assert_allclose(points @ points.T, (matrix @ matrix.T).toarray(), atol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [{"indices": [0, 3]}, {"indptr": [0, 2, 1]}, {"data": [1]}, {"shape": [3, 3]}, {"shape": None}],
)
def test_inconsistent_matrix_is_refused(local_client, changes):
    matrix = {"shape": [2, 3], "indptr": [0, 1, 2], "indices": [0, 2], "data": [1, 1]}
    assert local_client.create_graph(matrix).diagnostics.graph.dimension == 3
    with pytest.raises(InvalidInputError) as caught:
        local_client.create_graph(matrix | changes)
    assert (caught.value.code, caught.value.field) == ("invalid_array", "points")
