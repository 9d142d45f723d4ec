"""Selects a batch of points to label, by greedy weighted facility location.

A label covers the nodes around it, by a Gaussian kernel on the lowest eigenvectors and the
coordinates. Each selection adds the most coverage of uncertain nodes. Without labels that finds the
centers of clusters, and later the dense parts of class borders. The kernel narrows as
labels accumulate.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from solver.common.arrays import compute_row_norms, sample_rows
from solver.common.cache import Cache
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.graph.types import Graph
from solver.propagation.class_scores import compute_margins, compute_median_margin
from solver.propagation.graph_solution import GraphSolution
from solver.spectrum.provider import SpectrumProvider, get_spectrum_provider

CANDIDATE_COUNT = 3000  # per component, unless the batch needs more
COMPONENT_COUNT = 50  # the components that compete for a selection, unless the batch needs more
MIN_PRIORITY_FRACTION = 0.002  # of the nodes; a smaller component without labels has no priority
MAX_EMBEDDING_MODES = 64
EMBEDDING_EXPONENT = 1.5
UNCERTAINTY_DECAY = 1.5  # per median margin
MIN_UNCERTAINTY = 0.01
LABELS_PER_BANDWIDTH = 6  # the typical number within the kernel's bandwidth of a point
SPECTRAL_WEIGHT = 0.6  # of the eigenvectors in the distance, relative to the coordinates


def compute_uncertainty(solution: GraphSolution) -> np.ndarray:
    """Return a weight per node: 1 where the two best classes tie, and near 0 at a large margin."""
    margins = compute_margins(solution.values)[1]
    median = compute_median_margin(solution.values[solution.reached])
    return np.nan_to_num(np.exp(-UNCERTAINTY_DECAY * margins / median), nan=1.0) + MIN_UNCERTAINTY


def select_batch(
    graph: Graph,
    labeled_points: np.ndarray,
    excluded_points: np.ndarray,
    uncertainty: np.ndarray,
    count: int,
    cache: Cache,
) -> np.ndarray:
    """Return up to `count` points that are neither labeled nor excluded, best first."""
    labeled, starts = np.zeros(graph.node_count, bool), graph.component_bounds[:-1]
    labeled[graph.node_of_point[labeled_points]] = True
    available = ~labeled
    available[graph.node_of_point[excluded_points]] = False
    has_candidates = np.add.reduceat(available, starts) > 0
    is_large = np.diff(graph.component_bounds) >= MIN_PRIORITY_FRACTION * graph.node_count
    has_priority = has_candidates & is_large & (np.add.reduceat(labeled, starts) == 0)
    first = np.flatnonzero(has_priority)[:count].tolist()
    others = np.flatnonzero(has_candidates & ~has_priority)
    others = others[: 0 if len(first) == count else max(count, COMPONENT_COUNT)]
    streams = [
        _select_greedily(graph, index, labeled, available, uncertainty, count, cache)
        for index in (*first, *others.tolist())
    ]
    nodes = [next(stream)[1] for stream in streams[: len(first)]]
    # A component's gains only fall, so merging the streams selects the best of all at each step.
    merged = heapq.merge(*streams, reverse=True)
    while len(nodes) < count and (selection := next(merged, None)):
        report_progress("suggestions", len(nodes) / count)
        nodes.append(selection[1])
    return graph.point_of_node[np.array(nodes, np.int64)]


def _select_greedily(
    graph: Graph,
    component: int,
    labeled: np.ndarray,
    available: np.ndarray,
    uncertainty: np.ndarray,
    count: int,
    cache: Cache,
) -> Iterator[tuple[float, int]]:
    """Yield the gain and the node of each selection in one component, by lazy evaluation."""
    span, seed = graph.get_slice(component), int(labeled.sum())
    pool, known = np.flatnonzero(available[span]), np.flatnonzero(labeled[span])
    candidates = pool[sample_rows(len(pool), max(CANDIDATE_COUNT, 2 * count), seed)]
    nodes = np.concatenate([candidates, known])
    views = [_embed_nodes(get_spectrum_provider(graph, component, cache, is_coarse=True), nodes)]
    if graph.geometry and graph.geometry.features is not None:
        views.append(graph.geometry.features[span][nodes, :-2])
    elif graph.geometry and graph.geometry.embedding.box is None:
        views.append(graph.geometry.coordinates[span][nodes])
    targets = sample_rows(len(candidates), CANDIDATE_COUNT)
    share = (span.stop - span.start) / graph.node_count
    quantile = min(LABELS_PER_BANDWIDTH / (len(known) + count * share), 0.5)
    kernel = _compute_kernel(views, targets, quantile)
    kernel *= uncertainty[span][candidates[targets]].astype(np.float32) * len(pool) / len(targets)
    coverage = kernel[len(candidates) :].max(axis=0, initial=0)
    gains = np.maximum(kernel[: len(candidates)] - coverage, 0).sum(axis=1)
    heapq.heapify(heap := list(zip((-gains).tolist(), range(len(gains)), strict=True)))
    while heap:
        row = heapq.heappop(heap)[1]
        gain = float(np.maximum(kernel[row] - coverage, 0).sum())
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, row))
        else:
            np.maximum(coverage, kernel[row], out=coverage)
            yield gain, span.start + int(candidates[row])


def _embed_nodes(provider: SpectrumProvider, nodes: np.ndarray) -> np.ndarray:
    """Return a spectral embedding. Unit rows keep weakly attached clusters from dominating."""
    if provider.laplacian.size == 1:
        return np.ones((len(nodes), 1))
    spectrum = provider.get_default()
    values = spectrum.values[:MAX_EMBEDDING_MODES]
    shift = values[min(len(values) - 1, 8)]
    weights = (shift / (values + shift)) ** (EMBEDDING_EXPONENT / 2)
    rows = spectrum.vectors[nodes, :MAX_EMBEDDING_MODES] * weights
    rows = np.column_stack([rows, np.full(len(nodes), provider.laplacian.size**-0.5)])
    return rows / compute_row_norms(rows)[:, None]


def _compute_kernel(views: list[np.ndarray], targets: np.ndarray, quantile: float) -> np.ndarray:
    """Return the kernel between all rows and `targets`. Its bandwidth is a distance quantile."""
    scaled = []
    for view in views:
        view = view - np.median(view[targets[:256]], axis=0)
        rows, columns = view[targets[sample_rows(len(targets), 128)]], view[targets]
        squares = _compute_squared_distances(rows, columns)
        rank = min(max(int(quantile * len(targets)), 1), len(targets) - 1)
        bandwidth = np.median(np.partition(squares, rank, axis=1)[:, rank])
        scaled.append(view / np.sqrt(len(views) * max(bandwidth, 1e-9 * squares.max(), 1e-30)))
    scaled[0] *= SPECTRAL_WEIGHT
    points = np.hstack(scaled)
    kernel, columns = np.empty((len(points), len(targets)), np.float32), points[targets]

    def fill_block(rows: slice) -> None:
        kernel[rows] = _compute_squared_distances(points[rows], columns)
        np.exp(np.maximum(-kernel[rows], -60), out=kernel[rows])

    map_parallel(fill_block, make_slices(len(points), 256))
    return kernel


def _compute_squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    squares = rows @ (-2 * columns.T)
    squares += compute_row_norms(rows)[:, None] ** 2
    squares += compute_row_norms(columns) ** 2
    return np.maximum(squares, 0, out=squares)
