"""Graph construction and neighbor search, against brute-force references."""

import numpy as np
import pytest
from scipy import integrate, special
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from solver.common.cache import NullCache, PinnedCache
from solver.common.errors import InvalidInputError, TooLargeError
from solver.common.unique_rows import find_unique_rows
from solver.graph.build import build_graph_from_edges, build_graph_from_points
from solver.graph.out_of_sample import get_query_index
from solver.graph.types import GraphConfig
from solver.neighbors.index import NeighborIndex
from solver.neighbors.pca_rerank import search_with_pca_rerank
from solver.spectrum.provider import get_spectrum_provider
from tests.support.datasets import label_first_rows, make_blobs
from tests.support.reference import DenseProblem
from tests.support.requests import propagate_as_json

POINT_COUNT = 150
GEOMETRIES = ["plane", "high_dimensional", "periodic", "standardized", "cosine", "haversine"]
PROFILES = {
    "indicator": lambda t: 1.0 + 0 * t,
    "tent": lambda t: 1 - t,
    "gaussian": lambda t: np.exp(-4 * t**2),
}


def build_graph(points, max_edges=10**8, **options):
    return build_graph_from_points("", points, GraphConfig(**options), max_edges)


def compute_weights(points, **options):
    """Return the dense weight matrix, in the order of `points`."""
    graph = build_graph(points, **options)
    return graph.weights.toarray()[np.ix_(graph.node_of_point, graph.node_of_point)]


def make_geometry(name):
    """Return points, graph options, and the distance matrix under those options."""
    generator = np.random.default_rng(0)
    points = generator.uniform(-1, 2, (POINT_COUNT, 30 if name == "high_dimensional" else 2))
    if name == "periodic":
        offsets = np.abs(points[:, None] - points) % [1, 2]
        distances = np.linalg.norm(np.minimum(offsets, [1, 2] - offsets), axis=2)
        return points, {"period": (1.0, 2.0)}, distances
    if name == "cosine":
        return points, {"metric": "cosine"}, np.sqrt(2 * cdist(points, points, "cosine").clip(0))
    if name == "haversine":
        points = generator.uniform([-90, -180], [90, 180], (POINT_COUNT, 2))
        return points, {"metric": "haversine"}, 6371.0088 * haversine_distances(np.radians(points))
    if name == "standardized":
        points *= [1, 2000]
        distances = cdist(points, points, "seuclidean", V=points.var(axis=0))
        return points, {"standardize": True}, distances
    return points, {"metric": "euclidean"}, cdist(points, points)


def measure_recall(points, indices):
    """Return the fraction of the first 500 points' 10 nearest neighbors that are in `indices`."""
    expected = np.argsort(cdist(points[:500], points), axis=1)[:, 1:11]
    return np.mean(list(map(np.isin, expected, indices[:500], strict=True)))


@pytest.mark.parametrize("weight", PROFILES)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_epsilon_graph_matches_definition(geometry, weight):
    points, options, distances = make_geometry(geometry)
    epsilon = float(np.quantile(distances, 0.1)) * 1.0001
    expected = np.where(distances <= epsilon, PROFILES[weight](distances / epsilon), 0)
    np.fill_diagonal(expected, 0)
    actual = compute_weights(points, epsilon=epsilon, weight=weight, **options)
    assert actual == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("quantile", [0.01, 0.03, 0.5])
@pytest.mark.parametrize("geometry", ["plane", "high_dimensional", "haversine"])
def test_connectivity_radius_is_longest_spanning_tree_edge(geometry, quantile):
    points, options, distances = make_geometry(geometry)
    epsilon = float(np.quantile(distances, quantile))
    response = propagate_as_json(points=points, epsilon=epsilon, labels={"0": 1}, **options)
    expected = csgraph.minimum_spanning_tree(distances).max()
    assert response["diagnostics"]["regime"]["connectivity_radius"] == pytest.approx(expected)


@pytest.mark.parametrize("geometry", ["plane", "high_dimensional", "periodic", "standardized"])
def test_knn_graph_matches_definition(geometry):
    points, options, distances = make_geometry(geometry)
    order, directed = np.argsort(distances, axis=1), np.zeros_like(distances)
    for i in range(POINT_COUNT):
        bandwidth = distances[i, order[i, 7]]
        for j in order[i, 1:8]:
            overlap = len(set(order[i, :20]) & set(order[j, :20])) / 20
            directed[i, j] = np.exp(-4 * (distances[i, j] / bandwidth) ** 2) * overlap**2
    expected = (directed + directed.T) / 2
    assert compute_weights(points, neighbors=7, **options) == pytest.approx(expected)


def test_equivalent_geographic_coordinates_are_at_distance_zero():
    points = np.array([[90, 0], [90, 135], [10, -170], [10, 190], [-40, 20]], float)
    weights = compute_weights(points, metric="haversine", epsilon=1e-15)
    assert np.argwhere(np.triu(weights)).tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("laplacian", ["combinatorial", "random_walk"])
@pytest.mark.parametrize("weight", PROFILES)
def test_minimizer_and_energy_use_continuum_scaling(weight, laplacian):
    points, epsilon, s = np.random.default_rng(1).random((80, 3)), 0.5, 2.5
    values = {"3": [1, 5], "7": [0, -5], "50": [2, 0]}
    response = propagate_as_json(
        points=points, epsilon=epsilon, weight=weight, laplacian=laplacian, values=values, s=s
    )
    t = cdist(points, points) / epsilon
    weights = np.where((t > 0) & (t <= 1), PROFILES[weight](t), 0) / epsilon**3
    sphere_area = 2 * np.pi**1.5 / special.gamma(1.5)
    sigma = sphere_area / 3 * integrate.quad(lambda r: PROFILES[weight](r) * r**4, 0, 1)[0]
    problem = DenseProblem(2 / (sigma * 80 * epsilon**2) * weights, laplacian == "random_walk")
    expected = problem.compute_minimizer([3, 7, 50], np.array(list(values.values()), float), s)
    assert np.array(response["predictions"]) == pytest.approx(expected, abs=1e-9)
    assert response["diagnostics"]["solver"]["energy"] == pytest.approx(
        problem.compute_energy(expected, s)
    )


def test_iterative_solve_reports_energy_of_its_scores():
    points, classes = make_blobs(1300, 3, 12, seed=0, spread=1.5)
    response = propagate_as_json(
        points=points, labels=label_first_rows(classes, 12), s=1.5, scores=True
    )
    problem = DenseProblem(compute_weights(points), random_walk=True)
    diagnostics = response["diagnostics"]["solver"]
    assert diagnostics["method"] != "dense"
    assert diagnostics["energy"] == pytest.approx(
        problem.compute_energy(np.array(response["scores"]), 1.5)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ivf_search_reports_its_recall(dtype):
    points = make_blobs(8000, 40, 16, seed=4, spread=8)[0].astype(dtype)
    found = NeighborIndex(points, None).search(points, 11).drop_self_matches()
    recall = measure_recall(points, found.indices)
    assert recall > 0.96
    assert found.recall == pytest.approx(recall, abs=0.015)


def test_pca_rerank_reaches_target_recall_or_returns_none():
    points = np.random.default_rng(6).standard_normal((6500, 40)) * 0.7 ** np.arange(40)
    found = search_with_pca_rerank(points, points[:, :8], 11)
    recall = measure_recall(points, found.indices)
    assert recall > 0.96
    assert found.recall == pytest.approx(recall, abs=0.02)
    assert search_with_pca_rerank(points, points[:, 8:16], 11) is None


def test_distant_clusters_keep_their_neighbors_in_large_input():
    points, classes = make_blobs(8000, 2, 130, seed=5, spread=3)
    points[4000:] += 1e7
    labels = {str(row): int(classes[row]) for row in (*range(10), *range(4000, 4010))}
    response = propagate_as_json(points=points, labels=labels)
    assert response["diagnostics"]["graph"]["components"] == 2
    assert np.mean(np.array(response["predictions"]) == classes) > 0.9


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_identical_rows_are_grouped(dtype):
    points = np.random.default_rng(0).integers(3, size=(500, 5)).astype(dtype)
    unique_rows, groups = find_unique_rows(points)
    assert len(unique_rows) == len(np.unique(points, axis=0))
    assert (points[unique_rows][groups] == points).all()


@pytest.mark.parametrize(
    ("metric", "invalid_row", "code", "column"),
    [("cosine", [0, 0], "zero_vector", None), ("haversine", [0, 400], "off_the_map", 1)],
)
def test_invalid_point_is_located(metric, invalid_row, code, column):
    valid, invalid = np.array([[1.0, 0], [0, 1]]), np.array([[1.0, 0], [0, 1], invalid_row])
    with pytest.raises(InvalidInputError) as in_points:
        build_graph(invalid, metric=metric)
    with pytest.raises(InvalidInputError) as in_queries:
        get_query_index(build_graph(valid, metric=metric), NullCache()).compute_weights(
            invalid, 100
        )
    for error, field in ((in_points.value, "points"), (in_queries.value, "queries")):
        assert (error.code, error.field, error.row, error.column) == (code, field, 2, column)


@pytest.mark.parametrize("edge", [[0, 1.5, 1], [0, 3, 1], [-1, 0, 1], [0, 2, -1]])
def test_invalid_edge_is_located(edge):
    with pytest.raises(InvalidInputError) as raised:
        build_graph_from_edges("", np.array([[0, 1, 1], edge], float), 3, GraphConfig())
    assert (raised.value.code, raised.value.field, raised.value.row) == ("invalid_edge", "edges", 1)


@pytest.mark.parametrize(("field", "value"), [("neighbors", 7), ("epsilon", 1.0)])
def test_edge_limit_names_option_to_reduce(field, value):
    with pytest.raises(TooLargeError) as raised:
        build_graph(make_geometry("plane")[0], max_edges=1000, **{field: value})
    assert (raised.value.code, raised.value.field) == ("too_many_edges", field)


@pytest.mark.parametrize(
    ("sizes", "cached_count"), [([2] * 12, 8), ([40] * 10 + [39] * 2, 10)], ids=["tiny", "mixed"]
)
def test_only_leading_or_large_components_are_cached(sizes, cached_count):
    sources = np.delete(np.arange(sum(sizes)), np.cumsum(sizes) - 1)  # one path per component
    edges = np.column_stack([sources, sources + 1, np.ones(len(sources))])
    graph = build_graph_from_edges("", edges, sum(sizes), GraphConfig())
    cache = PinnedCache(NullCache())

    def get_spectrum(component):
        return get_spectrum_provider(graph, component, cache).get_default()

    cached = [index for index in range(len(sizes)) if get_spectrum(index) is get_spectrum(index)]
    assert cached == list(range(cached_count))
