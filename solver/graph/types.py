"""A graph, its geometry, and the options that it was built with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from solver.common.errors import SolverWarning
from solver.graph.pca import FeatureMap
from solver.graph.preprocessing import Embedding
from solver.neighbors.index import Neighbors


@dataclass(frozen=True)
class GraphConfig:
    """The graph options, with every default resolved. `epsilon` selects the ε-graph over kNN."""

    epsilon: float | None = None
    neighbors: int = 10
    weight: str = "indicator"
    laplacian: str = "random_walk"
    metric: str = "auto"
    period: tuple[float, ...] | None = None
    standardize: bool | None = None
    """None standardizes columns of mixed units, if `allows_automatic_scaling`."""
    intrinsic_dimension: int | None = None

    @property
    def allows_automatic_scaling(self) -> bool:
        """Whether no option refers to the units of the points."""
        return self.metric == "auto" and self.epsilon is None and self.period is None


@dataclass(frozen=True)
class PointGeometry:
    """The points of a graph. Arrays have a row per node, and lengths are in `embedding.unit`."""

    embedding: Embedding
    coordinates: np.ndarray
    estimated_dimension: float | None
    feature_map: FeatureMap | None = None
    """kNN graphs only, as are the next five."""
    features: np.ndarray | None = None
    max_distances: np.ndarray | None = None
    """For each node, the largest distance at which a point can be its neighbor."""
    recall: float | None = None
    residuals: np.ndarray | None = None
    """Each node's distance from the subspace of the learned metric. Zero without that metric."""
    neighbors: Neighbors | None = None
    """The nearest nodes of each node. Only a graph that may be extended keeps them."""
    has_smoothed_features: bool = False
    """Whether `features` are averaged over the caller's edges, which a query does not have."""
    connectivity_radius: float | None = None
    """The smallest radius that connects the points. ε-graphs only, as is `domain_size`."""
    domain_size: float | None = None
    """The side of a cube with the volume that the points occupy, in their intrinsic dimension."""


@dataclass(frozen=True)
class BaseGraph:
    """The smaller graph that a graph extends, whose eigenvectors are a good initial guess."""

    key: str
    nodes: np.ndarray
    """For each node, the same node of the smaller graph, or else the nearest one."""


@dataclass(frozen=True)
class Graph:
    """A symmetric weight matrix, in which the nodes of each connected component are consecutive."""

    key: str
    """Identifies the graph in cache keys."""
    config: GraphConfig
    weights: sparse.csr_array
    node_of_point: np.ndarray
    """The node of each point. Identical points may share one."""
    component_bounds: np.ndarray
    """Component c has the nodes from bounds[c] up to bounds[c + 1]. The largest comes first."""
    bandwidths: np.ndarray
    """For each component, the mean row bandwidth in the reverse Cuthill-McKee ordering."""
    log_scale: float
    """The logarithm of the factor from the eigenvalues of `weights` to the reported ones."""
    geometry: PointGeometry | None
    """None for a graph built from edges."""
    warnings: tuple[SolverWarning, ...] = ()
    base: BaseGraph | None = None

    @property
    def point_count(self) -> int:
        return len(self.node_of_point)

    @property
    def node_count(self) -> int:
        return self.weights.shape[0]

    @property
    def component_count(self) -> int:
        return len(self.component_bounds) - 1

    @cached_property
    def point_of_node(self) -> np.ndarray:
        """The first point of each node."""
        return np.unique(self.node_of_point, return_index=True)[1]

    def get_slice(self, component: int) -> slice:
        """Return the nodes of `component`."""
        bounds = self.component_bounds
        return slice(int(bounds[component]), int(bounds[component + 1]))

    def find_components(self, nodes: np.ndarray) -> np.ndarray:
        """Return the component of each of `nodes`."""
        return np.searchsorted(self.component_bounds, nodes, side="right") - 1
