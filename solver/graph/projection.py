"""Two-dimensional projections of points, for plots."""

from dataclasses import dataclass

import numpy as np

from solver.common.arrays import make_generator, make_row_blocks, sample_rows
from solver.common.progress import report_progress
from solver.graph.pca import fit_principal_axes
from solver.graph.preprocessing import Embedding
from solver.graph.types import Graph

EPOCH_COUNT = 400
NEGATIVE_SAMPLE_COUNT = 3  # random nodes that repel each node, per epoch
REPULSION = 1.5
EARLY_FRACTION = 0.25  # of the epochs, in which weak repulsion lets clusters form


@dataclass(frozen=True)
class Projection:
    coordinates: np.ndarray
    """Shape (point_count, 2)."""
    explained: float | None = None
    """The explained variance ratio of a linear projection."""


def project_identity(points: np.ndarray, embedding: Embedding) -> Projection:
    """Normalize (n, 2) `points` by `embedding`. Points of shape (n, 1) get vertical jitter."""
    coordinates = embedding.normalize(points)
    if coordinates.shape[1] == 1:
        jitter = make_generator().random(coordinates.shape) * np.ptp(coordinates) / 4
        coordinates = np.hstack([coordinates, jitter])
    return Projection(coordinates, 1.0)


def project_on_principal_axes(points: np.ndarray, embedding: Embedding) -> Projection:
    """Project (n, d) `points`, normalized by `embedding`, onto two principal components."""
    leading = fit_principal_axes(points, np.arange(len(points)), embedding).axes[:, :2]
    axes = np.zeros((len(leading), 2))
    axes[:, : leading.shape[1]] = leading / np.linalg.norm(leading, axis=0)
    blocks = [embedding.normalize(points[rows]) @ axes for rows in make_row_blocks(points.shape)]
    sample = embedding.normalize(points[sample_rows(len(points), 10_000)]).astype(np.float64)
    total = sample.var(axis=0).sum()
    explained = float((sample @ axes).var(axis=0).sum() / total) if total else 1.0
    return Projection(np.vstack(blocks), explained)


def project_by_neighbors(graph: Graph, start: np.ndarray) -> Projection:
    """Lay out `graph` by stochastic gradient descent with negative sampling, as UMAP does.

    With q = 1 / (1 + distance²), the loss is −log q on edges and −log(1 − q) on random pairs.
    Positions are complex numbers, so that an epoch is a few vectorized operations.

    Args:
        graph: Its edges attract their endpoints, regardless of weight.
        start: The (point_count, 2) initial positions.
    """
    generator, n, weights = make_generator(), graph.node_count, graph.weights
    centered = start - np.median(start, axis=0)
    size = np.quantile(np.abs(centered), 0.95) or 1
    positions = np.empty(n, np.complex64)
    positions[graph.node_of_point] = np.clip(8 * centered / size, -12, 12) @ [1, 1j]
    positions += generator.normal(0, 1e-3, (n, 2)) @ [1, 1j]  # equal positions have no gradient
    nodes = np.flatnonzero(np.diff(weights.indptr))
    first_edges, degrees = weights.indptr[nodes], np.diff(weights.indptr)[nodes]
    for fraction in np.arange(EPOCH_COUNT) / EPOCH_COUNT:
        report_progress("projection", fraction)
        learning_rate = np.float32(1 - fraction)
        edges = first_edges + (generator.random(len(nodes)) * degrees).astype(first_edges.dtype)
        offsets = positions[weights.indices[edges]] - positions[nodes]
        positions[nodes] += offsets * (learning_rate / (1 + _compute_squared_norms(offsets) / 4))
        step = learning_rate * np.float32(REPULSION if fraction > EARLY_FRACTION else REPULSION / 4)
        for _ in range(NEGATIVE_SAMPLE_COUNT):
            offsets = positions - positions[generator.integers(n, size=n)]
            squares = _compute_squared_norms(offsets)
            positions += offsets * (step / ((0.05 + squares) * (1 + squares)))
    return Projection(np.column_stack([positions.real, positions.imag])[graph.node_of_point])


def _compute_squared_norms(offsets: np.ndarray) -> np.ndarray:
    return offsets.real**2 + offsets.imag**2
