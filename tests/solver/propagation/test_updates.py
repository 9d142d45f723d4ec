"""Results that reuse earlier work must agree with fresh ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from service.context import create_memory_context
from solver import (
    Extension,
    GraphSource,
    LabeledData,
    NullCache,
    SolveOptions,
    build_graph,
    fit_model,
    propagate_labels,
    select_base,
)
from tests.support.datasets import make_blobs

POINTS, CLASSES = make_blobs(3600, 6, 12, seed=0, spread=0.8)
POINTS = POINTS.astype(np.float32)


def make_class_labels(rows):
    return LabeledData(rows := np.sort(rows), CLASSES[rows], 6)


@pytest.fixture(scope="module")
def graph():
    return build_graph(POINTS)


def test_result_is_independent_of_earlier_labels(graph):
    context, rng = create_memory_context(), np.random.default_rng(0)
    rows = np.arange(30)
    for added_count, removed_count in [(0, 0), (1, 0), (1, 1), (70, 0), (2, 40), (1, 0)]:
        unlabeled = np.setdiff1d(np.arange(len(POINTS)), rows)
        kept = np.delete(rows, rng.choice(len(rows), removed_count, replace=False))
        rows = np.append(kept, rng.choice(unlabeled, added_count, replace=False))
        updated = propagate_labels(graph, make_class_labels(rows), cache=context.open_cache())
        fresh = propagate_labels(graph, make_class_labels(rows))
        assert updated.solver.blend == fresh.solver.blend
        assert np.abs(updated.scores - fresh.scores).max() <= updated.solver.error_estimate < 1e-3


def test_stored_columns_give_the_harmonic_function_within_the_estimate(graph):
    cache, options = create_memory_context().open_cache(), SolveOptions(s=1)
    propagate_labels(graph, make_class_labels(np.arange(29)), options, cache=cache)
    result = propagate_labels(graph, make_class_labels(np.arange(30)), options, cache=cache)
    built = graph.get_graph(cache)
    weights = built.weights[built.node_of_point][:, built.node_of_point]
    laplacian = (sparse.diags_array(weights.sum(axis=1)) - weights).tocsc()
    expected = spsolve(laplacian[30:, 30:], -laplacian[30:, :30] @ np.eye(6)[CLASSES[:30]])
    assert np.abs(result.scores[30:] - expected).max() <= result.solver.error_estimate < 1e-3


@pytest.mark.parametrize("has_classes", [True, False])
def test_fitted_model_predicts_each_query_as_a_batch_does(graph, has_classes):
    values = LabeledData(np.arange(40), POINTS[:40, :1].astype(float))
    labels, top_k = (make_class_labels(np.arange(40)), 3) if has_classes else (values, None)
    queries, cache = POINTS[100:110] + 0.05, create_memory_context().open_cache()
    batch = propagate_labels(graph, labels, queries=queries, top_k=top_k, cache=cache).queries
    model = fit_model(graph, labels, cache=cache)
    for row, query in enumerate(queries):
        for name, value in vars(model.predict(query[None], top_k)).items():
            if value is not None:
                np.testing.assert_allclose(value[0], getattr(batch, name)[row], atol=1e-3)


def make_extended_source(points, base_count, **options):
    base = replace(GraphSource.from_points(points[:base_count], **options), is_extensible=True)
    extension = Extension(base, lambda: points[base_count:])
    return replace(GraphSource.from_points(points, **options), extension=extension)


@pytest.mark.parametrize("added_count", [1, 300])
def test_extended_graph_has_the_weights_of_a_rebuilt_one(added_count):
    points = np.random.default_rng(1).random((3100 + added_count, 3))
    matrices = []
    for source in make_extended_source(points, 3100), GraphSource.from_points(points):
        graph = source.get_graph(NullCache())
        matrices.append(graph.weights[graph.node_of_point][:, graph.node_of_point])
        assert (graph.base is None) == (source.extension is None)
    assert abs(matrices[0] - matrices[1]).sum() < 1e-4 * matrices[1].sum()


def test_appended_copies_share_a_node_and_predictions_match_a_rebuild():
    points = np.vstack([POINTS, POINTS[[5, 3500]]])
    source, labels = make_extended_source(points, 3200), make_class_labels(np.arange(60))
    cache = create_memory_context().open_cache()
    propagate_labels(source.extension.base, labels, cache=cache)
    extended = propagate_labels(source, labels, cache=cache)
    nodes = source.get_graph(cache).node_of_point
    assert nodes[-2:].tolist() == nodes[[5, 3500]].tolist()
    assert extended.graph.nodes == len(POINTS)
    rebuilt = propagate_labels(GraphSource.from_points(points), labels)
    assert (extended.predictions == rebuilt.predictions).mean() > 0.97
    cold = propagate_labels(source, labels)
    assert np.abs(extended.scores - cold.scores).max() <= 2 * extended.solver.error_estimate


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([100, 110], 1), ([4000, 4400, 5000], 0), ([4000, 4400, 5001, 5002], 2), ([9, 3000, 3001], 1)],
)
def test_base_is_rebuilt_after_growth_by_a_quarter(sizes, expected):
    assert select_base(sizes) == expected
