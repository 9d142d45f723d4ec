"""The labels, and their partition by connected component."""

from dataclasses import dataclass

import numpy as np

from solver.common.cache import KeyPart
from solver.common.errors import InvalidInputError, SolverWarning
from solver.graph.types import Graph


@dataclass(frozen=True)
class LabeledData:
    """The known targets of m points.

    Attributes:
        indices: (m,) distinct row indices of the labeled points.
        targets: (m,) class indices in range(class_count), or (m, output_count) real values.
        class_count: The number of classes, or None for real values.
    """

    indices: np.ndarray
    targets: np.ndarray
    class_count: int | None = None

    def __post_init__(self) -> None:
        expected_ndim = 1 if self.class_count else 2
        if len(self.targets) != len(self.indices) or self.targets.ndim != expected_ndim:
            raise ValueError("targets must have shape (m,) with class_count, or (m, k) without")

    @property
    def output_count(self) -> int:
        return self.class_count or self.targets.shape[1]

    @property
    def key(self) -> KeyPart:
        return self.indices, self.targets, self.class_count

    def to_matrix(self) -> np.ndarray:
        """Return the targets with shape (m, output_count). Classes are one-hot encoded."""
        if self.class_count is None:
            return self.targets
        return (self.targets[:, None] == np.arange(self.class_count)).astype(np.float64)


@dataclass(frozen=True)
class ComponentTargets:
    """The labels of one component, normalized for the linear solvers."""

    component: int
    span: slice
    """The component's nodes within the graph."""
    nodes: np.ndarray
    """The labeled nodes, ascending and relative to `span.start`."""
    targets: np.ndarray
    """A row per labeled node and a column per varying output, each with a range of at most 1."""
    varying: np.ndarray
    """The indices of the outputs that are not constant in this component."""
    offset: np.ndarray
    """The value of each output that a target of 0 represents."""
    counts: np.ndarray
    """Per labeled node, the number of labels that its target averages."""
    pure_errors: np.ndarray
    """Per labeled node and varying output, their sum of squares about that mean, in its scale."""


@dataclass(frozen=True)
class GraphTargets:
    parts: list[ComponentTargets]
    """One per component that has a label, largest component first."""
    scale: np.ndarray
    """The range of each output's labels."""
    has_classes: bool
    conflicts: tuple[SolverWarning, ...]
    """A warning, if identical points have different labels."""
    pure_variance: np.ndarray
    """Per output, the variance of repeated labels about their means."""

    @property
    def varying_parts(self) -> list[ComponentTargets]:
        """The parts whose solution is not a constant."""
        return [part for part in self.parts if len(part.varying)]

    def restore_scale(self, part: ComponentTargets, values: np.ndarray) -> np.ndarray:
        """Convert `values` from the scale and columns of `part.targets` to those of the labels."""
        if self.has_classes and len(part.varying) == len(part.offset):
            return values
        dtype = values.dtype if self.has_classes else np.float64
        rows = np.tile(part.offset.astype(dtype), (len(values), 1))
        rows[:, part.varying] += values * self.scale[part.varying].astype(dtype)
        return rows


def partition_targets(graph: Graph, labels: LabeledData) -> GraphTargets:
    """Average the labels of points that share a node, and group the nodes by component."""
    if not len(labels.indices):
        raise InvalidInputError("no_labels", "No point is labeled.", "labels")
    nodes, first, node_of_label, counts = np.unique(
        graph.node_of_point[labels.indices],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    rows = labels.to_matrix()
    # Averaging differences from one duplicate keeps the value of equal labels exact.
    means = rows[first].astype(np.float64, copy=False)
    differences = rows - means[node_of_label]
    warnings = []
    if len(conflicts := np.flatnonzero(differences.any(axis=1))):
        groups = node_of_label[conflicts]
        np.add.at(means, groups, differences[conflicts] / counts[groups, None])
        row, other_row = labels.indices[[first[groups[0]], conflicts[0]]].tolist()
        message = (
            t"Identical points have different labels, first at {row:row} and {other_row:row}. "
            t"Each keeps its own label, and their mean is propagated."
        )
        warnings.append(SolverWarning("conflicting_duplicates", message))
    has_classes = labels.class_count is not None
    squares = np.zeros_like(means)
    if len(conflicts):
        np.add.at(squares, node_of_label, (rows - means[node_of_label]) ** 2)
    elif not has_classes:
        counts[:] = 1  # repeats that all agree are copies, and no evidence against noise
    scale = np.ones(labels.output_count) if has_classes else np.ptp(rows, axis=0)
    parts = []
    components, starts = np.unique(graph.find_components(nodes), return_index=True)
    for index, start, stop in zip(components, starts, [*starts[1:], len(nodes)], strict=True):
        span, targets = graph.get_slice(index), means[start:stop]
        varying = np.flatnonzero((targets != targets[0]).any(axis=0))
        offset = targets[0].copy()
        offset[varying] = 0 if has_classes else targets[:, varying].mean(axis=0)
        scaled = (targets - offset)[:, varying] / scale[varying]
        local_nodes = nodes[start:stop] - span.start
        repeats = counts[start:stop], squares[start:stop, varying] / scale[varying] ** 2
        parts.append(
            ComponentTargets(int(index), span, local_nodes, scaled, varying, offset, *repeats)
        )
    pure_variance = squares.sum(axis=0) / max(int((counts - 1).sum()), 1)
    return GraphTargets(parts, scale, has_classes, tuple(warnings), pure_variance)
