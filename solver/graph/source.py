"""The data and options that a graph is built from, at its own radius or at any other."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from solver.common.cache import Cache, CacheKind
from solver.common.errors import InvalidInputError
from solver.graph.build import build_graph_from_edges, build_graph_from_points
from solver.graph.extension import can_extend_graph, extend_graph
from solver.graph.types import Graph, GraphConfig

DEFAULT_MAX_EDGES = 100_000_000


@dataclass(frozen=True)
class Extension:
    """Describes points as those of an extensible `base`, followed by a few more."""

    base: GraphSource
    load_points: Callable[[], np.ndarray]
    """Returns the further points."""


@dataclass(frozen=True)
class GraphSource:
    """A graph that is built on first use, so that its data is read only on a cache miss.

    Attributes:
        data_id: A hash of the data, which keys the cache.
        size: The number of points, or of nodes.
        has_points: Whether the data includes points.
        load_arrays: Returns {"points": (size, d) array} or {"edges": (m, 3) rows [i, j, weight]},
            or both.
        options: The fields of GraphConfig that the caller set.
        max_edges: A graph with more edges raises TooLargeError.
        is_extensible: Whether the graph keeps what it needs to be the base of an `extension`.
        extension: A cheaper way to nearly the same graph.
    """

    data_id: str
    size: int
    has_points: bool
    load_arrays: Callable[[], dict[str, np.ndarray]]
    options: Mapping[str, Any]
    max_edges: int = DEFAULT_MAX_EDGES
    is_extensible: bool = False
    extension: Extension | None = None

    @classmethod
    def from_points(
        cls, points: np.ndarray, edges: np.ndarray | None = None, **options: Any
    ) -> Self:
        """Describe the graph of (n, d) `points` and any (m, 3) `edges`, with GraphConfig fields."""
        arrays = {"points": points} | ({} if edges is None else {"edges": edges})
        data_id = " ".join(map(_hash_array, arrays.values()))
        return cls(data_id, len(points), True, lambda: arrays, options)

    @classmethod
    def from_edges(cls, edges: np.ndarray, node_count: int, **options: Any) -> Self:
        """Describe the undirected graph with (m, 3) `edges`, each [i, j, weight]."""
        return cls(_hash_array(edges), node_count, False, lambda: {"edges": edges}, options)

    @property
    def config(self) -> GraphConfig:
        options = dict(self.options)
        if "epsilon" in options:
            options.setdefault("laplacian", "combinatorial")
        if "period" in options:
            options["period"] = tuple(np.atleast_1d(options["period"]).astype(float).tolist())
        return GraphConfig(**options)

    @property
    def key(self) -> str:
        return f"{self.data_id} {self.size} {self.config}"

    def with_options(self, options: Mapping[str, Any]) -> GraphSource:
        """Return the source of another graph of the same data."""
        data = self.data_id, self.size, self.has_points, self.load_arrays
        extras = (self.is_extensible, self.extension) if options == self.options else ()
        return GraphSource(*data, options, self.max_edges, *extras)

    def with_epsilon(self, epsilon: float) -> GraphSource:
        """Return the source of the ε-graph of the same points."""
        if not self.has_points:
            reason = t"{'epsilon':option} has no effect on a graph given as edges."
            raise InvalidInputError("no_effect", reason, "epsilon", hint="Remove it.")
        options = {name: value for name, value in self.options.items() if name != "neighbors"}
        return self.with_options({**options, "epsilon": float(epsilon)})

    def get_graph(self, cache: Cache) -> Graph:
        key, config = self.key, self.config

        def compute_graph() -> Graph:
            if self.extension and can_extend_graph(base := self.extension.base.get_graph(cache)):
                return extend_graph(key, base, self.extension.load_points(), self.max_edges)
            arrays = self.load_arrays()
            if not self.has_points:
                return build_graph_from_edges(key, arrays["edges"], self.size, config)
            edges = arrays.get("edges")
            return build_graph_from_points(
                key, arrays["points"], config, self.max_edges, edges, self.is_extensible
            )

        return cache.get(CacheKind.GRAPH, key, Graph, compute_graph)


def _hash_array(array: np.ndarray) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return f"{array.dtype} {array.shape} {digest}"
