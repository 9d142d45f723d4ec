"""The candidate values of s.

They determine the statistical model, so they depend only on the structure of the problem and never
on `cost_model`: recalibrating a running time must not change a prediction.
"""

from solver.graph.types import Graph
from solver.spectrum.laplacian import Laplacian

MAX_HIGH_EXPONENT_NODES = 1200  # up to this size, an ε-graph compares exponents up to 16
# The bandwidth grows like n^(1/2) on a surface, and like n^(2/3) in a volume with a factor above 1.
MAX_PLANAR_BANDWIDTH = 0.92  # in units of n^(2/3)
MAX_PLANAR_DIMENSION = 2.6


def is_low_dimensional(graph: Graph, laplacian: Laplacian) -> bool:
    """Whether the graph resembles a tree, a curve or a surface."""
    if graph.geometry and not graph.geometry.has_smoothed_features:
        dimension = graph.geometry.estimated_dimension or graph.geometry.embedding.dimension
        return dimension <= MAX_PLANAR_DIMENSION
    return laplacian.core.bandwidth <= MAX_PLANAR_BANDWIDTH * laplacian.core.size ** (2 / 3)


def is_effectively_dense(laplacian: Laplacian) -> bool:
    """Whether the graph is tiny, or small with nearly the bandwidth n/2 of a complete graph."""
    n = laplacian.size
    return n <= MAX_HIGH_EXPONENT_NODES or laplacian.bandwidth / n > 0.35 + n / 20_000


def get_candidate_exponents(
    graph: Graph, laplacian: Laplacian, has_many_labels: bool, has_classes: bool
) -> tuple[float, ...]:
    """Return the values of s to compare, given the largest component that needs a solve."""
    if graph.config.epsilon is not None and is_effectively_dense(laplacian):
        return (1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)
    is_planar = is_low_dimensional(graph, laplacian)
    if has_classes:
        # From 20 labels per class on, s = 1 is as accurate, and far cheaper.
        is_spatial = graph.geometry is None or graph.geometry.embedding.dimension <= 3
        return (1.0,) if has_many_labels else (2.0,) if is_planar and is_spatial else (1.5,)
    if is_planar:
        is_tiny = laplacian.size <= MAX_HIGH_EXPONENT_NODES  # else only integers are cheap
        return (1.0, 1.5, 2.0, 3.0, 4.0) if is_tiny else (1.0, 2.0, 3.0, 4.0)
    return (1.0, 2.0) if has_many_labels else (1.0, 1.5, 2.0)
