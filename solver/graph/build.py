"""The entry points of graph construction."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy import sparse

from solver.common.errors import InvalidInputError, SolverWarning, TooLargeError
from solver.common.progress import report_progress
from solver.common.scaling import has_mixed_units
from solver.common.unique_rows import find_unique_rows
from solver.graph import epsilon_graph, intrinsic_dimension, pca
from solver.graph.attributed import combine_graphs
from solver.graph.edge_list import build_edge_weights
from solver.graph.knn_graph import build_knn_graph, find_neighbors, get_weight_function
from solver.graph.ordering import reorder_nodes
from solver.graph.preprocessing import Embedding, fit_embedding
from solver.graph.types import Graph, GraphConfig, PointGeometry
from solver.neighbors.index import Neighbors

CANDIDATE_SEARCH_AXES = 64  # of a learned metric; the others only rerank the candidates
MIN_RECALL = 0.9  # below it, the graph gets a warning


def build_graph_from_edges(key: str, edges: np.ndarray, nodes: int, config: GraphConfig) -> Graph:
    """Build an undirected graph from an edge list.

    Args:
        key: Identifies the graph in cache keys.
        edges: (m, 3) rows [i, j, weight].
        nodes: The number of nodes.
        config: Only `laplacian` has an effect.
    """
    weights, scale = build_edge_weights(edges, nodes)
    return assemble_graph(key, config, weights, np.arange(nodes), math.log(scale), None)


def build_graph_from_points(
    key: str,
    points: np.ndarray,
    config: GraphConfig,
    max_edges: int,
    edges: np.ndarray | None = None,
    is_extensible: bool = False,
) -> Graph:
    """Build the k-nearest-neighbor graph of `points`, or the ε-graph if `config.epsilon` is set.

    Args:
        key: Identifies the graph in cache keys.
        points: Shape (n, d). In a kNN graph, identical rows share one node.
        config: The graph options.
        max_edges: TooLargeError is raised if the graph would have more.
        edges: (m, 3) rows [i, j, weight] between the points, which are added to the kNN graph.
        is_extensible: Whether to keep what `extend_graph` needs.
    """
    report_progress("neighbors")
    embedding = fit_config_embedding(points, config)
    if config.epsilon is None:
        weights = None if edges is None else build_edge_weights(edges, len(points))[0]
        graph = _build_knn(key, points, config, embedding, max_edges, weights, is_extensible)
    elif edges is None:
        graph = _build_epsilon(key, points, config, embedding, max_edges)
    else:
        reason = t"{'epsilon':option} has no effect on a graph with {'edges':option}."
        raise InvalidInputError("no_effect", reason, "epsilon", hint="Remove it.")
    warnings = [_check_column_scales(points, config), _check_recall(graph)]
    return replace(graph, warnings=tuple(filter(None, warnings)))


def fit_config_embedding(points: np.ndarray, config: GraphConfig) -> Embedding:
    """Fit the embedding that `config` specifies. An ε-graph always uses float64."""
    allow_float32 = config.epsilon is None
    standardize = config.standardize
    if standardize is None:
        standardize = config.allows_automatic_scaling and has_mixed_units(points)
    return fit_embedding(points, config.metric, config.period, standardize, allow_float32)


def _check_column_scales(points: np.ndarray, config: GraphConfig) -> SolverWarning | None:
    is_unset = config.standardize is None and config.period is None
    if not (is_unset and config.metric in ("auto", "euclidean") and has_mixed_units(points)):
        return None
    if config.allows_automatic_scaling:
        message = (
            t"The ranges of the columns differ widely, so each is scaled to unit variance. "
            t"Set {('standardize', False):option} to keep the units."
        )
        return SolverWarning("standardized", message)
    message = (
        t"The widest columns determine most distances, because others have much smaller ranges. "
        t"If the columns differ in unit, set {('standardize', True):option}."
    )
    return SolverWarning("dominant_column", message)


def _check_recall(graph: Graph) -> SolverWarning | None:
    if not graph.geometry or (recall := graph.geometry.recall) is None or recall >= MIN_RECALL:
        return None
    message = (
        f"The approximate search found {recall:.0%} of the true nearest neighbors, because the "
        "points have little structure for their number. Use fewer, more informative columns."
    )
    return SolverWarning("low_recall", message)


def count_graph_neighbors(config: GraphConfig, embedding: Embedding, n: int, max_edges: int) -> int:
    """Return the number of edges from each of `n` nodes. Raise TooLargeError past `max_edges`."""
    function = get_weight_function(embedding)
    if n * (k := min(function.count_neighbors(config.neighbors), n - 1)) > max_edges:
        reason = f"The graph would have up to {n * k:,} edges, and the limit is {max_edges:,}."
        limit = int(max_edges // n / function.neighbor_factor)
        hint = t"Set {'neighbors':option} to at most {limit:,}."
        raise TooLargeError("too_many_edges", reason, "neighbors", hint=hint)
    return k


def _build_knn(
    key: str,
    points: np.ndarray,
    config: GraphConfig,
    embedding: Embedding,
    max_edges: int,
    edges: sparse.csr_array | None,
    is_extensible: bool,
) -> Graph:
    rows, node_of_point = find_unique_rows(points)
    embedding, feature_map = pca.fit_feature_map(points, rows, embedding)
    n = len(rows)
    k = count_graph_neighbors(config, embedding, n, max_edges)
    coordinates, features, residuals = pca.transform_rows(points, rows, embedding, feature_map)
    reduced = features[:, :-2][:, : pca.MIN_FEATURE_AXES]
    if embedding.axes is not None:
        reduced = coordinates[:, :CANDIDATE_SEARCH_AXES]
    found = find_neighbors(coordinates, embedding.box, k, reduced)
    kept = deepcopy(found) if is_extensible else None
    weights, max_distances, dimension = build_knn_graph(coordinates, embedding, k, found)
    geometry = PointGeometry(
        embedding,
        coordinates,
        dimension,
        feature_map,
        features,
        max_distances,
        found.recall,
        residuals,
        kept,
    )
    if edges is not None:
        weights, geometry = combine_graphs(edges, weights, geometry, rows, node_of_point)
        node_of_point = np.arange(len(points))
    config = replace(config, neighbors=min(config.neighbors, n - 1))
    return assemble_graph(key, config, weights, node_of_point, 0.0, geometry)


def _build_epsilon(
    key: str, points: np.ndarray, config: GraphConfig, embedding: Embedding, max_edges: int
) -> Graph:
    assert config.epsilon is not None
    (n, column_count), coordinates, box = points.shape, embedding.transform(points), embedding.box
    weights, pairs = epsilon_graph.build_epsilon_graph(
        coordinates, embedding, config.epsilon, config.weight, max_edges
    )
    radius = epsilon_graph.compute_connectivity_radius(coordinates, box, pairs)
    distances = intrinsic_dimension.sample_neighbor_distances(coordinates, box, 10)
    estimate = intrinsic_dimension.estimate_dimension(distances)
    dimension = intrinsic_dimension.resolve_dimension(config, estimate, column_count)
    size = intrinsic_dimension.estimate_domain_size(distances, n, dimension, box)
    geometry = PointGeometry(
        embedding, coordinates, estimate, connectivity_radius=radius, domain_size=size
    )
    d = config.intrinsic_dimension or column_count
    log_scale = epsilon_graph.compute_log_continuum_scale(config.weight, config.epsilon, n, d)
    return assemble_graph(key, config, weights, np.arange(n), log_scale, geometry)


def assemble_graph(
    key: str,
    config: GraphConfig,
    weights: sparse.csr_array,
    node_of_point: np.ndarray,
    log_scale: float,
    geometry: PointGeometry | None,
) -> Graph:
    """Order the nodes. `node_of_point` and the rows of `geometry` follow `weights`."""
    report_progress("graph")
    weights.eliminate_zeros()
    ordering = reorder_nodes(weights)
    for name in ("coordinates", "features", "max_distances", "residuals"):
        if geometry and (rows := getattr(geometry, name)) is not None:
            geometry = replace(geometry, **{name: rows[ordering.order]})
    if geometry and (found := geometry.neighbors):
        indices, distances = found.indices[ordering.order], found.distances[ordering.order]
        geometry = replace(geometry, neighbors=Neighbors(ordering.position[indices], distances))
    return Graph(
        key=key,
        config=config,
        weights=ordering.weights,
        node_of_point=ordering.position[node_of_point],
        component_bounds=ordering.component_bounds,
        bandwidths=ordering.bandwidths,
        log_scale=log_scale if config.laplacian == "combinatorial" else 0.0,
        geometry=geometry,
    )
