"""Rough running times in seconds. Only their ratios are used, to choose between methods."""

import numpy as np

from solver.spectrum.laplacian import Laplacian

MAX_FACTOR_ENTRIES = 1.5e8  # of a triangular factor: 1.8 GB with its indices
MAX_DENSE_NODES = 8000  # a dense matrix of this size takes 0.5 GB, and LAPACK needs several

PRODUCT_CALL_SECONDS = 1e-5  # dispatch from Python, which dominates on small graphs
FLOAT32_ENTRY_SECONDS = 9e-10  # per matrix entry, which loads one cache line of the block
FLOAT64_ENTRY_SECONDS = 1.6e-9  # two cache lines
FACTOR_ENTRY_SECONDS = 1e-7  # ordering, allocating and copying, which scale with the fill
FACTOR_FLOP_SECONDS = 3e-10  # elimination, which dominates where the bandwidth is large
SUBSTITUTION_CALL_SECONDS = 3e-5  # dispatch from Python, and allocation
SUBSTITUTION_ENTRY_SECONDS = 2e-9  # each entry of the factor is read in both directions
SUBSTITUTION_ROW_SECONDS = 1.5e-7  # the dense passes that permute and deflate a block
DENSE_SECONDS = 1e-10  # per n³, for LAPACK's divide-and-conquer eigensolver
INVERSE_SOLVE_COUNT = 40  # per spectrum; nearly constant, as inversion separates low eigenvalues
MIN_FLOAT32_CUTOFF = 1e-3  # below it, float32 cannot reach the residual tolerance


def estimate_product_seconds(laplacian: Laplacian, use_float32: bool) -> float:
    """Estimate one sparse product with a lane block."""
    entry_seconds = FLOAT32_ENTRY_SECONDS if use_float32 else FLOAT64_ENTRY_SECONDS
    return PRODUCT_CALL_SECONDS + (laplacian.matrix.nnz + 4 * laplacian.size) * entry_seconds


def _estimate_fill(laplacian: Laplacian) -> float:
    """Estimate a factor's entries: the lesser of a banded and a fill-reducing ordering."""
    core, entry_count = laplacian.core, laplacian.matrix.nnz
    banded = core.size * core.bandwidth + 2 * (laplacian.size - core.size)
    return min(banded, 3 * core.bandwidth**2 + 4 * entry_count)


def estimate_factorization_seconds(laplacian: Laplacian, power: float = 1) -> float:
    """Estimate the LDLᵀ factorization of an integer `power`. Infinite if the factor is too big."""
    fill, core = _estimate_fill(laplacian) * power**2, laplacian.core
    if power > 1:  # a power links all the neighbors of a node
        fill = max(fill, float((np.diff(laplacian.matrix.indptr) ** 2.0).sum()) / 8)
    if fill > MAX_FACTOR_ENTRIES:
        return np.inf
    row_seconds = FACTOR_FLOP_SECONDS * power**3 * core.bandwidth**2
    return FACTOR_ENTRY_SECONDS * fill + row_seconds * min(core.size, 2 * core.bandwidth)


def estimate_substitution_seconds(laplacian: Laplacian) -> float:
    """Estimate one forward and back substitution with a lane block."""
    entry_seconds = SUBSTITUTION_ENTRY_SECONDS * _estimate_fill(laplacian)
    return SUBSTITUTION_CALL_SECONDS + entry_seconds + SUBSTITUTION_ROW_SECONDS * laplacian.size


def estimate_dense_spectrum_seconds(laplacian: Laplacian) -> float:
    """Estimate the full eigendecomposition. Infinite above MAX_DENSE_NODES."""
    return DENSE_SECONDS * laplacian.size**3 if laplacian.size <= MAX_DENSE_NODES else np.inf


def estimate_filtered_spectrum_seconds(laplacian: Laplacian, precise: bool) -> float:
    """Estimate subspace iteration on the Laplacian: 6 lane blocks, of degree ∝ 1 / √cutoff.

    The cutoff eigenvalue is predicted from bandwidth / size, which is small for an elongated graph.
    """
    # The higher the degree, the larger the part of the bandwidth that a typical edge spans.
    density = min(max(laplacian.matrix.nnz / laplacian.size / 12, 1), 30)
    elongation = density * (laplacian.bandwidth / laplacian.size) ** 2
    # A tree that is attached to the core by one edge has an eigenvalue near 1 / its size.
    cutoff = min(0.05, elongation, (laplacian.core.size + 10) / laplacian.size / 10) + 1e-12
    seconds = estimate_product_seconds(laplacian, not precise and cutoff > MIN_FLOAT32_CUTOFF)
    return 6 * (35 if precise else 14) / np.sqrt(cutoff) * seconds


def estimate_inverse_spectrum_seconds(laplacian: Laplacian) -> float:
    """Estimate subspace iteration on the inverse, including the factorization."""
    solve_seconds = INVERSE_SOLVE_COUNT * estimate_substitution_seconds(laplacian)
    return estimate_factorization_seconds(laplacian) + solve_seconds
