"""Paths, rings and trees, whose lowest eigenvalues are tiny and whose factors are sparse."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from solver import GraphSource, LabeledData, NullCache, SolveOptions, propagate_labels
from solver.spectrum.laplacian import get_laplacian
from tests.support.graph_shapes import make_edges


@pytest.mark.parametrize(("shape", "n"), [("path", 100_000), ("ring", 100_000), ("tree", 30_000)])
def test_first_method_gives_the_harmonic_function(shape, n):
    edges, rng = make_edges(shape, n), np.random.default_rng(0)
    rows, values = np.sort(rng.choice(n, 20, replace=False)), rng.random((20, 1))
    source = GraphSource.from_edges(edges, n)
    result = propagate_labels(source, LabeledData(rows, values), SolveOptions(s=1))
    assert [attempt.engine for attempt in result.solver.attempts] == ["factorization"]
    half = sparse.coo_array((edges[:, 2], edges[:, :2].T.astype(int)), (n, n))
    laplacian = sparse.csgraph.laplacian(half + half.T).tocsr()
    others = np.delete(np.arange(n), rows)
    expected = spsolve(laplacian[others][:, others], -laplacian[others][:, rows] @ values)
    assert np.abs(result.predictions[others, 0] - expected).max() < 1e-5


@pytest.mark.parametrize(("shape", "low", "high"), [("tree", 1, 8), ("grid", 2500, 2500)])
def test_core_excludes_trees_only(shape, low, high):
    graph = GraphSource.from_edges(make_edges(shape, 2500), 2500).get_graph(NullCache())
    assert low <= get_laplacian(graph, 0, NullCache()).core.size <= high
