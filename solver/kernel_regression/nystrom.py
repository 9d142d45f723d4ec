"""The Nyström method: filters act on low-rank features, which are streamed and never stored.

Weights have the form w = Φu, where Φ holds the features and the row weights. In the error space,
with features H and remainder E = G - HHᵀ, a functional L with features h has

    P² ≤ |h - Hᵀw|² + (√(|L|² - |h|²) + √(wᵀEw))².

By Cauchy–Schwarz, wᵀEw ≤ B Σ w_bᵀE_b w_b over B blocks of rows. For random blocks this is nearly an
equality, and it is a quadratic form in u that is accumulated once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from solver.common.blas import acquire_blas_threads
from solver.common.cache import Cache, CacheKind
from solver.common.parallel import CORE_COUNT, make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.filters import Tikhonov
from solver.kernel_regression.hilbert_space import Estimands, Representers
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.marginal_likelihood import SpectralLikelihood
from solver.kernel_regression.noise_field import NoiseField
from solver.kernel_regression.pivoted_cholesky import Landmarks
from solver.kernel_regression.smoother import (
    BatchEvaluator,
    EstimateTerms,
    GlobalSmoother,
    OutputGroup,
)

REMAINDER_RTOL = 1e-13  # rounding allowance, relative to the magnitudes of the terms of P²
FEATURE_BLOCK_ROWS = 2048
REMAINDER_BLOCK_ROWS = 512
MAX_THREADS = 6  # each holds about 100 MB at the highest ranks
SAMPLED_BLOCK_COUNT = 4  # enough to estimate the remainder where R is an estimate too


@dataclass(frozen=True)
class FeatureSpectrum:
    """FᵀF/n = vectors · diag(values) · vectorsᵀ, and the column sums of the features F."""

    values: np.ndarray
    vectors: np.ndarray
    column_sums: np.ndarray


@dataclass(frozen=True)
class BlockSum:
    """A matrix accumulated over blocks of rows, as a cache record."""

    total: np.ndarray


def _sum_blocks(
    stage: str, blocks: Sequence[slice], compute_term: Callable[[slice], np.ndarray]
) -> BlockSum:
    """Return the sum of `compute_term` over `blocks`, with one accumulator per thread."""

    def sum_chunk(chunk: Sequence[slice]) -> np.ndarray:
        total = compute_term(chunk[0])
        for index, rows in enumerate(chunk[1:], 1):
            report_progress(stage, index / len(chunk))
            total += compute_term(rows)
        return total

    thread_count = min(CORE_COUNT, MAX_THREADS, len(blocks))
    totals = map_parallel(sum_chunk, [blocks[i::thread_count] for i in range(thread_count)])
    return BlockSum(sum(totals[1:], totals[0]))


@dataclass
class NystromSmoother(GlobalSmoother):
    """`points` are shuffled, and `values` are centered if `center` is set.

    With `strict`, the remainder is summed over every block. The spectrum is cached under `kind`.
    """

    space: Kernel
    landmarks: Landmarks
    points: np.ndarray
    values: np.ndarray
    row_weights: np.ndarray  # with a mean square of 1
    center: bool
    strict: bool
    cache: Cache
    kind: CacheKind
    pilot: NystromSmoother | None = None  # of the error space, if that is another kernel

    def __post_init__(self) -> None:
        points, cache = self.points, self.cache
        self.rank = len(self.landmarks.points)
        self.key = ("features", self.space.key, points, self.row_weights, self.landmarks.points)
        self._blocks = make_slices(len(points), FEATURE_BLOCK_ROWS)
        self._moments: BlockSum | None = None  # Fᵀy, a by-product of computing the spectrum
        self.spectrum = cache.get(self.kind, self.key, FeatureSpectrum, self._compute_spectrum)
        self._project_values()

    def _project_values(self) -> None:
        values, n, t = self.values, len(self.points), self.spectrum.values
        moments = self.cache.get(
            CacheKind.MOMENTS, (self.key, values), BlockSum, self._compute_moments
        )
        self._residuals: dict[bytes, np.ndarray] = {}
        self.moments = self.spectrum.vectors.T @ moments.total
        coordinates = self.moments / np.sqrt(n * np.maximum(t, 1e-15))[:, None]
        energy = np.square(values).sum(axis=0)
        residual_energy = np.maximum(energy - np.square(coordinates).sum(axis=0), 1e-14 * energy)
        self.likelihood = SpectralLikelihood(n, 1.0, t, coordinates, residual_energy)

    def replace_values(self, values: np.ndarray) -> Self:
        other = super().replace_values(values)
        other._moments = None
        other._project_values()
        return other

    def compute_residuals(self, group: OutputGroup, rows: np.ndarray) -> np.ndarray:
        return self._get_residuals(group.gains)[rows][:, group.columns]

    def _get_residuals(self, gains: np.ndarray) -> np.ndarray:
        """Return the residuals of every row and output, from the fit's landmark coefficients."""
        features = self.spectrum.vectors @ (gains[:, None] / len(self.points) * self.moments)
        coefficients = self.landmarks.inverse_factor.T @ features

        def evaluate_block(rows: slice) -> np.ndarray:
            report_progress("residuals", rows.start / len(self.points))
            return self.space.compute_gram(self.points[rows], self.landmarks.points) @ coefficients

        def evaluate_fit() -> BlockSum:
            return BlockSum(np.concatenate(map_parallel(evaluate_block, self._blocks)))

        if (name := gains.tobytes()) not in self._residuals:
            key = (self.key, "fit", coefficients)
            fit = self.cache.get(CacheKind.MOMENTS, key, BlockSum, evaluate_fit).total
            self._residuals[name] = self.values - fit * self.row_weights[:, None]
        return self._residuals[name]

    def fit_noise_field(self, noise: np.ndarray | None) -> NoiseField:
        """Fit the residuals of the posterior mean of a single output."""
        likelihood = self.likelihood
        lambdas = likelihood.select_regularization(noise)
        gains = Tikhonov().compute_gains(likelihood.eigenvalues, likelihood.kappa, lambdas)[1][0]
        return NoiseField(self.points, np.square(self._get_residuals(gains)[:, 0]), self.space)

    def _compute_features(self, rows: slice) -> np.ndarray:
        sections = self.space.compute_gram(self.points[rows], self.landmarks.points)
        sections *= self.row_weights[rows, None]
        return self.landmarks.to_features(sections)

    def _compute_basis(self, rows: slice) -> np.ndarray:
        return np.column_stack([self._compute_features(rows), self.row_weights[rows]])

    def _compute_spectrum(self) -> FeatureSpectrum:
        def compute_term(rows: slice) -> np.ndarray:
            f = self._compute_features(rows)
            return np.column_stack([f.T @ f, self.row_weights[rows] @ f, f.T @ self.values[rows]])

        total = _sum_blocks("spectrum", self._blocks, compute_term).total
        rank = len(total)
        self._moments = BlockSum(total[:, rank + 1 :].copy())
        with acquire_blas_threads():
            values, vectors = np.linalg.eigh(total[:, :rank] / len(self.points))
        return FeatureSpectrum(np.maximum(values, 0), vectors, total[:, rank].copy())

    def _compute_moments(self) -> BlockSum:
        return self._moments or _sum_blocks(
            "fit", self._blocks, lambda rows: self._compute_features(rows).T @ self.values[rows]
        )

    def _compute_cross_product(self, pilot: NystromSmoother) -> BlockSum:
        """Return ΦᵀH."""

        def compute_term(rows: slice) -> np.ndarray:
            return self._compute_basis(rows).T @ pilot._compute_features(rows)

        return _sum_blocks("bounds", self._blocks, compute_term)

    def _compute_remainder(self, pilot: NystromSmoother) -> BlockSum:
        """Return M with wᵀEw ≤ uᵀMu. A block's weight is n over its number of rows."""
        n, block_count = len(self.points), None if self.strict else SAMPLED_BLOCK_COUNT
        blocks = make_slices(n, REMAINDER_BLOCK_ROWS)[:block_count]
        weight = n**2 / blocks[-1].stop

        def compute_term(rows: slice) -> np.ndarray:
            basis, points = self._compute_basis(rows), self.points[rows]
            h = basis[:, :-1] if pilot is self else pilot._compute_features(rows)
            gram = pilot.space.compute_gram(points, points) * np.outer(basis[:, -1], basis[:, -1])
            remainder = (gram - h @ h.T) / len(points)
            return basis.T @ (remainder @ basis)

        return BlockSum(_sum_blocks("bounds", blocks, compute_term).total * weight)

    def _embed_estimands(self, estimands: Estimands) -> tuple[Representers, np.ndarray]:
        representers = self.space.compute_representers(estimands, self.landmarks.points)
        return representers, self.landmarks.to_features(representers.sections)

    def _make_evaluator(self, groups: list[OutputGroup], count: int) -> BatchEvaluator:
        n, t, vectors = len(self.points), self.spectrum.values, self.spectrum.vectors
        sums, pilot = self.spectrum.column_sums @ vectors, self.pilot or self

        def get_form(kind: CacheKind, compute: Callable[[NystromSmoother], BlockSum]) -> np.ndarray:
            key = (self.key, pilot.key, self.strict)
            return self.cache.get(kind, key, BlockSum, lambda: compute(pilot)).total

        cross = get_form(CacheKind.CROSSING, self._compute_cross_product) if self.pilot else None
        remainder = get_form(CacheKind.REMAINDER, self._compute_remainder)

        def fill_terms(estimands: Estimands, out: EstimateTerms) -> None:
            representers, h = self._embed_estimands(estimands)
            projected, masses = h @ vectors, representers.masses
            out.masses[:, 0], out.residual_ratios[:] = masses, out.noise_ratios
            if self.pilot:
                representers, h = self.pilot._embed_estimands(estimands)
            for group in groups:
                filtered = projected * (group.gains / n)
                total = filtered @ sums
                offset = (masses - total) / n if self.center else np.zeros(len(total))
                u = np.column_stack([filtered @ vectors.T, offset])
                energy = np.square(filtered) @ (n * (t + 1e-15)) + offset * (2 * total + n * offset)
                norm = np.sqrt(np.maximum(energy, 0))
                if cross is None:
                    residual = projected - filtered * (n * t) - np.outer(offset, sums)
                else:
                    residual = h - u @ cross
                slack = REMAINDER_RTOL * np.square(representers.magnitudes + np.sqrt(n) * norm)
                tail = np.sqrt(np.maximum(representers.squared_norms - np.vecdot(h, h), 0) + slack)
                tail += np.sqrt(np.maximum(np.vecdot(u @ remainder, u), 0) + slack)
                squared = np.vecdot(residual, residual) + np.square(tail)
                out.estimates[:, group.columns] = filtered @ self.moments[:, group.columns]
                out.power_function[:, group.columns] = np.sqrt(squared)[:, None]
                out.weight_norms[:, group.columns] = norm[:, None]

        return fill_terms
