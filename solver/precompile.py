"""Compilation of the numba kernels before a request needs them."""

import numpy as np

from solver.common.arrays import make_generator
from solver.common.cache import NullCache
from solver.graph.build import build_graph_from_points
from solver.graph.types import GraphConfig
from solver.neighbors.index import NeighborIndex
from solver.spectrum.operators import LaplacianOperator
from solver.spectrum.provider import get_spectrum_provider
from solver.spectrum.simd_blocks import FEW_LANES, LANES, accumulate_blocks, allocate_lane_block


def precompile_kernels() -> None:
    """Compile each kernel, or load it from numba's cache, in the order of a large request."""
    points = make_generator().random((400, 12))
    float32_points = points.astype(np.float32)
    NeighborIndex(float32_points, None).search(float32_points, 21)
    graph = build_graph_from_points("", points, GraphConfig(), max_edges=10**6)
    provider = get_spectrum_provider(graph, 0, NullCache())
    for lane_count in (LANES, FEW_LANES):
        for dtype in (np.float32, np.float64):
            block = allocate_lane_block((provider.laplacian.size, lane_count), dtype)
            product = LaplacianOperator(provider.laplacian, dtype).apply(block)
            accumulate_blocks((product, 1, block, 1))
        provider.get_factor().solve(block)
