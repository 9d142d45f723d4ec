"""Cached access to a component's spectra and factorization, each by its cheapest method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from solver.common.cache import Cache, CacheKind, NullCache
from solver.common.errors import TooLargeError
from solver.graph.types import Graph
from solver.spectrum import cost_model
from solver.spectrum.eigenpairs import (
    Spectrum,
    compute_dense_spectrum,
    compute_lowest_spectrum,
    compute_subspace_size,
)
from solver.spectrum.laplacian import Laplacian, get_laplacian
from solver.spectrum.ldl import LDLFactor, factorize_grounded_laplacian

MAX_ALWAYS_DENSE_NODES = 1200  # the dense eigensolver then takes a fraction of a second
MAX_DENSE_NODES_FOR_MANY_SOLVES = 5500  # nodes; a full spectrum then pays off over many values of s
MAX_SMALL_NODES = 3000  # float64 accuracy is then cheap enough to be the default
MAX_BASIS_ENTRIES = 3e8  # entries of the subspace of an iteration: 2.4 GB in float64
DENSE_NODES_PER_PAIR = 12  # with fewer nodes per requested pair, the dense eigensolver is faster
MIN_NODES_PER_PAIR = 4  # the subspace, with its guard vectors, must be well below the matrix size
POLYNOMIAL_PAIR_COUNT = 64  # each deflated pair lowers the degree of a polynomial in the Laplacian
MANY_CLASSES = 48  # with more, twice as many pairs are deflated
INVERSE_PAIR_COUNT = 10  # a polynomial in the inverse needs few; these fill one lane block
MAX_CACHED_COMPONENTS = 8  # the largest components, which are cached at any size
MIN_CACHED_NODES = 40  # of the others; caching many tiny ones costs more than recomputing them


@dataclass(frozen=True)
class SpectrumProvider:
    """Chooses between the dense eigensolver and iteration on the Laplacian or on its inverse."""

    laplacian: Laplacian
    cache: Cache
    many_solves: bool = False
    """Whether one spectrum serves many values of s, which justifies a precise or a full one."""
    is_coarse: bool = False
    """Whether a small component also settles for single precision, as a large one does."""
    class_count: int = 0

    @property
    def is_small(self) -> bool:
        return self.laplacian.size <= (
            MAX_ALWAYS_DENSE_NODES if self.is_coarse else MAX_SMALL_NODES
        )

    def _estimate_iteration_seconds(self) -> tuple[float, float]:
        """Return the estimates for iterating on the inverse and on the Laplacian."""
        inverse = cost_model.estimate_inverse_spectrum_seconds(self.laplacian)
        return inverse, cost_model.estimate_filtered_spectrum_seconds(self.laplacian, self.is_small)

    @property
    def prefers_factor(self) -> bool:
        inverse_seconds, filtered_seconds = self._estimate_iteration_seconds()
        return inverse_seconds < filtered_seconds

    @property
    def prefers_dense(self) -> bool:
        limit = MAX_DENSE_NODES_FOR_MANY_SOLVES if self.many_solves else MAX_ALWAYS_DENSE_NODES
        seconds = cost_model.estimate_dense_spectrum_seconds(self.laplacian)
        return self.laplacian.size <= limit or seconds < min(self._estimate_iteration_seconds())

    @property
    def default_count(self) -> int:
        if self.prefers_factor and not self.is_small:
            return INVERSE_PAIR_COUNT
        # Each class that forms a cluster adds a low eigenvalue.
        fits = 3 * POLYNOMIAL_PAIR_COUNT * self.laplacian.size <= MAX_BASIS_ENTRIES / 10
        return POLYNOMIAL_PAIR_COUNT * (2 if fits and self.class_count > MANY_CLASSES else 1)

    def get_factor(self) -> LDLFactor:
        """Return the LDLᵀ factorization of the grounded Laplacian."""
        return factorize_grounded_laplacian(self.laplacian, self.cache)

    def get_full(self) -> Spectrum:
        """Return all eigenpairs, from the dense eigensolver."""
        key, laplacian = self.laplacian.key, self.laplacian
        return self.cache.get(
            CacheKind.SPECTRUM, key, Spectrum, lambda: compute_dense_spectrum(laplacian)
        )

    def get_lowest(self, count: int, precise: bool, require_convergence: bool = False) -> Spectrum:
        """Return up to `count` eigenpairs. The arguments are those of `compute_lowest_spectrum`."""

        def compute_spectrum() -> Spectrum:
            factor = self.get_factor() if self.prefers_factor else None
            initial = self._get_base_spectrum(options)
            return compute_lowest_spectrum(
                self.laplacian, count, precise, factor, require_convergence, initial
            )

        key = (*self.laplacian.key, *(options := (count, precise, require_convergence)))
        return self.cache.get(CacheKind.SPECTRUM, key, Spectrum, compute_spectrum)

    def _get_base_spectrum(self, options: tuple[int, bool, bool]) -> Spectrum | None:
        """Return the cached spectrum of the graph that this one extends, on this one's nodes."""
        if (base := self.laplacian.base) is None:
            return None
        if (
            cached := self.cache.peek(CacheKind.SPECTRUM, (base.key, 0, *options), Spectrum)
        ) is None:
            return None
        nodes = base.nodes[: self.laplacian.size]
        return replace(cached, vectors=cached.vectors.take(nodes, axis=0, mode="clip"))

    def get_default(self) -> Spectrum:
        """Return the spectrum that a solve starts from."""
        if self.prefers_dense:
            return self.get_full()
        return self.get_lowest(self.default_count, self.is_small or self.many_solves)

    def is_cached(self) -> bool:
        """Return whether the cache holds the default spectrum of a single solve."""
        partial_key = (*self.laplacian.key, self.default_count, self.is_small, False)
        key = self.laplacian.key if self.prefers_dense else partial_key
        return self.cache.peek(CacheKind.SPECTRUM, key, Spectrum) is not None

    def get_at_least(self, count: int, field: str, precise: bool = False) -> Spectrum:
        """Return at least `count` eigenpairs after the null vector, or all that exist.

        Args:
            count: The number of eigenpairs.
            field: The request field that TooLargeError names if they do not fit in memory.
            precise: Whether a large component also needs float64 accuracy.

        Raises:
            LinAlgError: If too few converge, and the dense eigensolver does not fit in memory.
        """
        n = self.laplacian.size
        fits_dense = n <= cost_model.MAX_DENSE_NODES
        if self.prefers_dense or (count > n / DENSE_NODES_PER_PAIR and fits_dense):
            return self.get_full()
        tries_default = count <= self.default_count and self.is_small
        if tries_default and len((spectrum := self.get_default()).values) >= count:
            return spectrum
        if compute_subspace_size(count) * n > MAX_BASIS_ENTRIES or count > n / MIN_NODES_PER_PAIR:
            limit = int(min(MAX_BASIS_ENTRIES / n / 1.6, n / MIN_NODES_PER_PAIR))
            reason = t"{field:option} requests too many eigenvectors for {n:,} nodes."
            hint = f"Request at most {limit:,}."
            raise TooLargeError("too_many_eigenvectors", reason, field, hint=hint)
        padded_count = 16 * int(np.ceil(count / 16))  # so that similar counts share a cache entry
        spectrum = self.get_lowest(padded_count, precise or self.is_small, require_convergence=True)
        if len(spectrum.values) >= count:
            return spectrum
        if not fits_dense:
            raise np.linalg.LinAlgError("the eigenvectors did not converge")
        return self.get_full()


def get_spectrum_provider(
    graph: Graph, component: int, cache: Cache, **options: Any
) -> SpectrumProvider:
    """Return the provider of `component`, with `options` as its other fields.

    Its `cache` is a NullCache if caching does not pay.
    """
    nodes = graph.get_slice(component)
    if component >= MAX_CACHED_COMPONENTS and nodes.stop - nodes.start < MIN_CACHED_NODES:
        cache = NullCache()
    return SpectrumProvider(get_laplacian(graph, component, cache), cache, **options)
