"""Edge weights from query points to an existing graph, which is not modified."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from solver.common.cache import Cache, CacheKind
from solver.common.errors import InvalidInputError, TooLargeError
from solver.graph import epsilon_graph, knn_graph
from solver.graph.novelty import Novelty, NoveltyScale
from solver.graph.pca import transform_rows
from solver.graph.preprocessing import check_points
from solver.graph.types import Graph, PointGeometry
from solver.neighbors.index import NeighborIndex

COINCIDENCE_RTOL = 1e-4  # of the bandwidth; a query this close to a node links only to that node


@dataclass(frozen=True)
class Edges:
    """Weighted edges from some rows to a few of the nodes. Work on them ignores all other nodes."""

    nodes: np.ndarray
    weights: sparse.csr_array
    """Shape (row_count, len(nodes))."""

    @classmethod
    def from_rows(cls, counts: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> Self:
        """Take the number of edges of each row, then the node and the weight of each edge."""
        distinct, columns = np.unique(nodes, return_inverse=True)
        bounds = np.cumulative_sum(counts, include_initial=True)
        return cls(
            distinct, sparse.csr_array((values, columns, bounds), (len(counts), len(distinct)))
        )

    def average_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return weighted means of `rows`, one per node, without NaN rows. NaN if none remains."""
        is_known = ~np.isnan(rows[:, :1])
        sums = self.weights @ np.hstack([np.where(is_known, rows, 0), is_known])
        with np.errstate(invalid="ignore"):
            return sums[:, :-1] / sums[:, -1:]


@dataclass(frozen=True)
class QueryWeights:
    edges: Edges
    """A query that is far from all nodes has none."""
    features: np.ndarray | None
    """The queries under the graph's `FeatureMap`. None if the graph has no comparable features."""
    novelty: Novelty


class QueryIndex:
    """Weights each query's edges to its neighbors, with the kernel of the graph's own edges."""

    def __init__(self, graph: Graph, geometry: PointGeometry) -> None:
        self._graph, self._geometry = graph, geometry
        self._function = knn_graph.get_weight_function(geometry.embedding)
        self._count = max(
            min(self._function.count_neighbors(graph.config.neighbors), graph.node_count), 1
        )
        self._index = NeighborIndex(geometry.coordinates, geometry.embedding.box)
        self._novelty_scale = NoveltyScale(self._index, geometry.residuals)
        self._index.calibrate_probe_count(self._count)

    def compute_weights(self, queries: np.ndarray, max_edges: int) -> QueryWeights:
        """Link (m, d) `queries`, in the unit of the graph's points.

        Raises:
            TooLargeError: If m times the graph's mean degree exceeds `max_edges`.
        """
        self._check_queries(queries, max_edges)
        geometry, epsilon = self._geometry, self._graph.config.epsilon
        if epsilon is not None:
            return self._link_within_radius(queries, epsilon)
        assert geometry.feature_map is not None
        assert geometry.max_distances is not None
        embedded, features, residuals = transform_rows(
            queries, np.arange(len(queries)), geometry.embedding, geometry.feature_map
        )
        found = self._index.search(embedded, self._count)
        novelty = self._novelty_scale.measure_novelty(found.distances[:, 0], residuals)
        is_edge = found.distances <= geometry.max_distances[found.indices]
        is_edge &= novelty.is_near[:, None]
        bandwidths = (found.distances * is_edge).max(axis=1)
        coincides = found.distances <= COINCIDENCE_RTOL * bandwidths[:, None]
        is_edge &= coincides | ~coincides.any(axis=1, keepdims=True)
        values = self._function.compute_weights(found.distances, bandwidths)[is_edge]
        edges = Edges.from_rows(is_edge.sum(axis=1), found.indices[is_edge], values)
        return QueryWeights(edges, None if geometry.has_smoothed_features else features, novelty)

    def _link_within_radius(self, queries: np.ndarray, epsilon: float) -> QueryWeights:
        embedding, points = self._geometry.embedding, self._geometry.coordinates
        radius, embedded = embedding.to_distance(epsilon), embedding.transform(queries)
        rows, columns, distances = epsilon_graph.find_pairs_within(
            points, embedding.box, radius, embedded
        )
        relative_lengths = embedding.to_length(distances) / epsilon
        values = epsilon_graph.compute_weights(self._graph.config.weight, relative_lengths)
        order, counts = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=len(queries))
        nearest = self._index.search(embedded, 1).distances[:, 0]
        edges = Edges.from_rows(counts, columns[order], values[order])
        return QueryWeights(edges, None, self._novelty_scale.measure_novelty(nearest, 0.0))

    def _check_queries(self, queries: np.ndarray, max_edges: int) -> None:
        graph, embedding = self._graph, self._geometry.embedding
        if queries.shape[1] != embedding.dimension:
            reason = (
                t"Each row of {'queries':option} has {queries.shape[1]} numbers, "
                t"but each point has {embedding.dimension}."
            )
            hint = "Give a list of rows, even for one query."
            raise InvalidInputError("wrong_dimension", reason, "queries", hint=hint)
        check_points(queries, embedding.metric, "queries")
        if len(queries) > (limit := int(max_edges / max(graph.weights.nnz / graph.node_count, 1))):
            reason = t"{'queries':option} would exceed the limit of {max_edges:,} edges."
            hint = f"Send at most {limit:,} per request."
            raise TooLargeError("too_many_edges", reason, "queries", hint=hint)


def get_query_index(graph: Graph, cache: Cache) -> QueryIndex:
    """Return the index of a graph that was built from points."""
    if (geometry := graph.geometry) is None:
        reason = t"{'queries':option} needs a graph built from points, not from edges."
        raise InvalidInputError("no_effect", reason, "queries", hint="Omit it.")
    return cache.get_local(CacheKind.INDEX, graph.key, lambda: QueryIndex(graph, geometry))
