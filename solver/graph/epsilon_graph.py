"""The ε-graph: w_ij = η(|x_i − x_j| / ε). The factor ε^−d is applied only to reported values."""

import math

import numpy as np
from scipy import sparse, special
from scipy.spatial import cKDTree

from solver.common.arrays import make_generator
from solver.common.errors import TooLargeError
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.graph.connectivity import Edges, find_connecting_edges, merge_components
from solver.graph.edge_list import make_symmetric_matrix
from solver.graph.preprocessing import Embedding
from solver.neighbors.index import compute_distances, uses_tree

RADIUS_RTOL = 1e-9  # a distance this close to ε equals it, so that rounding cannot split a grid
MIN_SAMPLED_EDGES = 5  # an edge count estimated from fewer is too noisy to reject a request


def compute_weights(profile: str, t: np.ndarray) -> np.ndarray:
    """Return η(t) for t in [0, 1]. `profile` is "indicator", "tent" or "gaussian"."""
    if profile == "tent":
        return np.where(t < 1 - RADIUS_RTOL, 1 - t, 0.0)
    return np.exp(-4 * t**2) if profile == "gaussian" else np.ones_like(t)


def compute_log_continuum_scale(profile: str, epsilon: float, n: int, d: int) -> float:
    """Return log(2 / (σ n ε^(d+2))) for n points, with σ = (1/d) ∫ η(|h|) |h|² dh over R^d."""
    radial_integral = {  # ∫ η(r) r^(d+1) dr over [0, 1]
        "indicator": 1 / (d + 2),
        "tent": 1 / ((d + 2) * (d + 3)),
        "gaussian": special.hyp1f1(d / 2 + 1, d / 2 + 2, -4) / (d + 2),
    }[profile]
    log_sphere_area = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    log_sigma = log_sphere_area + math.log(radial_integral / d)
    return math.log(2 / n) - log_sigma - (d + 2) * math.log(epsilon)


def _compute_pair_distances(
    a: np.ndarray, b: np.ndarray, rows: np.ndarray, columns: np.ndarray, box: np.ndarray | None
) -> np.ndarray:
    def compute_batch(batch: slice) -> np.ndarray:
        return compute_distances(a.take(rows[batch], axis=0), b.take(columns[batch], axis=0), box)

    batches = make_slices(len(rows), max(200_000 // a.shape[1], 1))
    return np.concatenate([np.empty(0), *map_parallel(compute_batch, batches)])


def find_pairs_within(
    points: np.ndarray, box: np.ndarray | None, radius: float, queries: np.ndarray | None = None
) -> Edges:
    """Return all pairs at a distance of at most `radius`: an exact fixed-radius search.

    Args:
        points: Shape (n, d).
        box: The side lengths of a periodic domain, or None.
        radius: In the unit of `points`.
        queries: Shape (m, d). If given, pairs are (query, point); otherwise points i < j.
    """
    radius *= 1 + RADIUS_RTOL
    sources = points if queries is None else queries
    if uses_tree(points, box):
        tree = cKDTree(points, boxsize=box, balanced_tree=False)
        if queries is None:
            rows, columns = tree.query_pairs(radius, output_type="ndarray").astype(np.int32).T
        else:
            query_tree = cKDTree(queries, boxsize=box)
            pairs = query_tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
            rows, columns = pairs["i"], pairs["j"]
    else:
        rows, columns = _find_candidate_pairs(sources, points, radius, upper_only=queries is None)
    distances = _compute_pair_distances(sources, points, rows, columns, box)
    kept = distances <= radius
    return rows[kept], columns[kept], distances[kept]


def _find_candidate_pairs(
    sources: np.ndarray, targets: np.ndarray, radius: float, upper_only: bool
) -> np.ndarray:
    """Return (2, m) pairs by tiled matrix products, with a margin so that rounding loses none."""
    source_terms, target_terms = (
        (1 - 1e-12) * np.einsum("ij,ij->i", x, x) / 2 for x in (sources, targets)
    )

    def scan_rows(rows: slice) -> np.ndarray:
        report_progress("neighbors", rows.start / len(sources))
        found = [np.empty((2, 0), np.int32)]
        for start in range(rows.start if upper_only else 0, len(targets), 2048):
            tile = slice(start, start + 2048)
            similarity = sources[rows] @ targets[tile].T
            similarity -= target_terms[tile]
            i, j = np.nonzero(similarity >= (source_terms[rows] - radius**2 / 2)[:, None])
            pairs = np.array([i + rows.start, j + start], np.int32)
            found.append(pairs[:, pairs[0] < pairs[1]] if upper_only else pairs)
        return np.hstack(found)

    return np.hstack(map_parallel(scan_rows, make_slices(len(sources), 256)))


def sample_pair_distances(coordinates: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    """Return the ascending distances of a seeded sample of pairs of (n, d) `coordinates`.

    The fraction of them below a radius estimates the edge density of that ε-graph.
    """
    n, d = coordinates.shape
    size = min(n * n, 2_000_000, max(100_000_000 // d, 50_000))
    rows, shifts = make_generator().integers([[0], [1]], max(n, 2), size=(2, size))
    columns = (rows + shifts) % n
    return np.sort(_compute_pair_distances(coordinates, coordinates, rows % n, columns, box))


def _check_edge_count(
    coordinates: np.ndarray, embedding: Embedding, radius: float, max_edges: int
) -> None:
    if (pair_count := math.comb(len(coordinates), 2)) <= max_edges:
        return
    sample = sample_pair_distances(coordinates, embedding.box)
    hit_count = int(np.searchsorted(sample, radius * (1 + RADIUS_RTOL), side="right"))
    edge_count = pair_count * hit_count // len(sample)
    if edge_count <= max_edges or hit_count < MIN_SAMPLED_EDGES:
        return
    reason = f"The graph would have about {edge_count:,} edges, and the limit is {max_edges:,}."
    hint = t"Omit {'epsilon':option} to build a nearest-neighbor graph"
    smaller = float(embedding.to_length(sample[int(0.7 * max_edges / pair_count * len(sample))]))
    hint += t", or reduce it: an epsilon of {smaller:.3g} fits." if smaller > 0 else t"."
    raise TooLargeError("too_many_edges", reason, "epsilon", hint=hint)


def build_epsilon_graph(
    coordinates: np.ndarray, embedding: Embedding, epsilon: float, profile: str, max_edges: int
) -> tuple[sparse.csr_array, Edges]:
    """Return the (n, n) weight matrix of the ε-graph, and its edges with their lengths.

    Args:
        coordinates: The (n, d) output of `embedding`.
        embedding: Converts distances between `coordinates` to the data's unit.
        epsilon: The radius, in the data's unit.
        profile: The name of η.
        max_edges: TooLargeError is raised if a sample of pairs predicts more.
    """
    radius = embedding.to_distance(epsilon)
    _check_edge_count(coordinates, embedding, radius, max_edges)
    rows, columns, distances = edges = find_pairs_within(coordinates, embedding.box, radius)
    values = compute_weights(profile, embedding.to_length(distances) / epsilon)
    return make_symmetric_matrix(rows, columns, values, len(coordinates)), edges


def compute_connectivity_radius(points: np.ndarray, box: np.ndarray | None, edges: Edges) -> float:
    """Return the longest edge of the Euclidean minimum spanning tree, by Borůvka's algorithm.

    Args:
        points: Shape (n, d).
        box: The side lengths of a periodic domain, or None.
        edges: All pairs within some radius. Any longer edges that are needed are searched.
    """
    (rows, columns, lengths), radius = edges, 0.0
    components = np.arange(len(points), dtype=np.int32)
    while len(lengths):
        shortest = np.full(len(points), np.inf)
        for endpoints in (rows, columns):
            np.minimum.at(shortest, components[endpoints], lengths)
        # No smaller radius connects the points, so all edges up to it can be contracted.
        radius = max(radius, shortest[np.isfinite(shortest)].max())
        short = lengths <= radius
        components = merge_components(components, rows[short], columns[short])
        if not components.any():
            break
        crossing = components[rows] != components[columns]
        rows, columns, lengths = rows[crossing], columns[crossing], lengths[crossing]
    return float(find_connecting_edges(points, box, components)[2].max(initial=radius))
