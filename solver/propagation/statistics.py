"""Measures the range of one component's solution, and its spikes at the labels."""

from dataclasses import dataclass

import numpy as np

from solver.common.arrays import sample_rows
from solver.graph.types import Graph
from solver.neighbors.index import compute_distances
from solver.propagation.targets import ComponentTargets
from solver.spectrum.simd_blocks import summarize_columns

NEIGHBOR_COUNT = 3  # the unlabeled neighbors that a label is compared with
MAX_SAMPLED_LABELS = 300  # per component
MAX_SAMPLED_COORDINATES = 20_000_000  # of their neighbors; a denser graph gets a smaller sample


@dataclass(frozen=True)
class SolutionStatistics:
    means: np.ndarray
    max_range: float
    """The largest range of a column."""
    local_squares: float
    """The labels' sum of squares about the means of their nearest unlabeled neighbors."""
    total_squares: float
    """The labels' sum of squares about `means`."""

    @property
    def spikiness(self) -> float:
        return (self.local_squares / self.total_squares) ** 0.5 if self.total_squares else 0.0


def compute_statistics(
    graph: Graph, part: ComponentTargets, values: np.ndarray
) -> SolutionStatistics:
    means, low, high = summarize_columns(values)
    dimension = graph.geometry.coordinates.shape[1] if graph.geometry else 1
    coordinates_per_label = dimension * graph.weights.nnz / graph.node_count
    count = int(np.clip(MAX_SAMPLED_COORDINATES / coordinates_per_label, 10, MAX_SAMPLED_LABELS))
    nodes = part.nodes[sample_rows(len(part.nodes), count)]
    rows, neighbors = _find_unlabeled_neighbors(graph, part, nodes)
    rows, starts, counts = np.unique(rows, return_index=True, return_counts=True)
    local_squares = total_squares = 0.0
    # With few unlabeled nodes, all of them are neighbors, and any solution would appear spiky.
    if len(rows) and len(values) - len(part.nodes) > 2 * NEIGHBOR_COUNT:
        labels, sums = values[nodes[rows]], np.add.reduceat(values[neighbors], starts)
        local_squares = float(((labels - sums / counts[:, None]) ** 2).sum())
        total_squares = float(((labels - means) ** 2).sum())
    return SolutionStatistics(means, float((high - low).max()), local_squares, total_squares)


def _find_unlabeled_neighbors(
    graph: Graph, part: ComponentTargets, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of an index into `nodes`, ascending, and a nearest unlabeled neighbor."""
    start = part.span.start
    edges = graph.weights[start + nodes]
    rows = np.repeat(np.arange(len(nodes)), np.diff(edges.indptr))
    unlabeled = ~np.isin(edges.indices - start, part.nodes, kind="table")
    rows, neighbors = rows[unlabeled], edges.indices[unlabeled]
    if graph.geometry is None:
        distances = -edges.data[unlabeled]
    else:
        points, box = graph.geometry.coordinates, graph.geometry.embedding.box
        distances = compute_distances(points[start + nodes[rows]], points[neighbors], box)
    order = np.lexsort((distances, rows))
    nearest = order[np.arange(len(order)) - np.searchsorted(rows, rows) < NEIGHBOR_COUNT]
    return rows[nearest], neighbors[nearest] - start
