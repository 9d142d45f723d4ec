"""The exact method: one eigendecomposition of the Gram matrix serves every filter and output."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from solver.common.arrays import TINY
from solver.common.blas import acquire_blas_threads
from solver.common.cache import Cache, CacheKind
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.hilbert_space import Estimands, HilbertSpace
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.marginal_likelihood import SpectralLikelihood
from solver.kernel_regression.noise_field import NoiseField
from solver.kernel_regression.smoother import (
    BatchEvaluator,
    EstimateTerms,
    GlobalSmoother,
    OutputGroup,
    compute_power_function,
)

MIN_LOO_DENOMINATOR = 1e-10  # below it, a leave-one-out residual is rounding error
BAND_ROWS = 256
MAX_SMALL_SAMPLES = 500  # up to here, BLAS threads and cached projections cost more than they save
MAX_CACHED_PROJECTION_ENTRIES = 4_000_000  # 32 MB
MAX_CACHED_GRAM_ENTRIES = 40_000_000  # at most 320 MB


@dataclass(frozen=True)
class GramSpectrum:
    """G/n = vectors · diag(values) · vectorsᵀ."""

    values: np.ndarray
    vectors: np.ndarray


class LowerGram:
    """The lower block triangle of a Gram matrix, as bands of rows."""

    def __init__(self, space: HilbertSpace, points: np.ndarray) -> None:
        self.bands = make_slices(len(points), BAND_ROWS)[::-1]  # longest first, to balance load
        self.blocks = map_parallel(
            lambda band: space.compute_gram(points[band], points[: band.stop]), self.bands
        )

    def to_array(self) -> np.ndarray:
        """Return a square matrix of which only the lower triangle is valid."""
        out = np.zeros((self.bands[0].stop, self.bands[0].stop))
        for band, block in zip(self.bands, self.blocks, strict=True):
            out[band, : band.stop] = block
        return out

    def compute_quadratic_form(self, weights: np.ndarray) -> np.ndarray:
        """Return wᵀGw for each row w of `weights`."""
        total = np.zeros(len(weights))
        for band, block in zip(self.bands, self.blocks, strict=True):
            product = weights[:, band] @ block[:, band]
            product += 2 * (weights[:, : band.start] @ block[:, : band.start].T)
            total += np.vecdot(product, weights[:, band])
        return total


@dataclass
class DenseSmoother(GlobalSmoother):
    """`values` are centered. `constant` holds the samples of f = 1 if the offset is fitted."""

    space: HilbertSpace
    points: np.ndarray
    values: np.ndarray
    row_weights: np.ndarray
    constant: np.ndarray | None
    cache: Cache

    def __post_init__(self) -> None:
        self.key = ("gram", self.space.key, self.points, self.row_weights)
        spectrum = self.cache.get(CacheKind.SPECTRUM, self.key, GramSpectrum, self._decompose_gram)
        self.vectors = spectrum.vectors
        self.squared_residuals: np.ndarray | None = None
        self.constant_coordinates = None if self.constant is None else self.constant @ self.vectors
        kappa = float(np.mean(self.space.compute_diagonal(self.points) * self.row_weights**2))
        (n, output_count), coordinates = self.values.shape, self.vectors.T @ self.values
        outside = np.zeros(output_count)
        self.likelihood = SpectralLikelihood(n, kappa, spectrum.values, coordinates, outside)

    def _decompose_gram(self) -> GramSpectrum:
        report_progress("spectrum")
        gram = LowerGram(self.space, self.points).to_array()
        gram *= self.row_weights
        gram *= self.row_weights[:, None]
        with acquire_blas_threads() if len(gram) > MAX_SMALL_SAMPLES else nullcontext():
            values, vectors = np.linalg.eigh(gram)
        return GramSpectrum(np.maximum(values, 0) / len(gram), vectors)

    def compute_coefficients(self, groups: list[OutputGroup]) -> np.ndarray:
        out = np.empty_like(self.values)
        for group in groups:
            coordinates = self.likelihood.coordinates[:, group.columns]
            out[:, group.columns] = self.vectors @ (group.gains[:, None] / len(out) * coordinates)
        return out * self.row_weights[:, None]

    def compute_residuals(self, group: OutputGroup, rows: np.ndarray) -> np.ndarray:
        factors = 1 - self.likelihood.eigenvalues * group.gains
        coordinates = self.likelihood.coordinates[:, group.columns]
        return (self.vectors @ (factors[:, None] * coordinates))[rows]

    def compute_min_norm(self, noise: np.ndarray) -> np.ndarray:
        return self.likelihood.compute_min_norm(noise, self.constant_coordinates)

    def _compute_diagonal(self, eigenvalues: np.ndarray) -> np.ndarray:
        """Return the diagonal of V diag(e) Vᵀ, for `eigenvalues` e or for each of its columns."""
        bands = make_slices(len(eigenvalues), 32)
        return np.concatenate([np.square(self.vectors[band]) @ eigenvalues for band in bands])

    def measure_residuals(self, noise: np.ndarray | None) -> None:
        """Store each row's squared standardized leave-one-out residual, relative to their mean."""
        likelihood = self.likelihood
        inverse = 1 / (likelihood.eigenvalues[:, None] + likelihood.select_regularization(noise))
        residuals = self.vectors @ (inverse * likelihood.coordinates)
        squares = np.square(residuals) / self._compute_diagonal(inverse)
        self.squared_residuals = squares / np.maximum(squares.mean(axis=0), TINY)
        if noise is None and isinstance(self.space, Kernel):
            fields = (NoiseField(self.points, column, self.space) for column in squares.T)
            self.noise_fields = tuple(fields)

    def compute_loo_rmse(self, group: OutputGroup) -> np.ndarray:
        """Exact for Tikhonov, with nλ held fixed and the offset refitted."""
        factors = 1 - self.likelihood.eigenvalues * group.gains
        diagonal = self._compute_diagonal(factors)
        if diagonal.min() <= MIN_LOO_DENOMINATOR:
            return super().compute_loo_rmse(group)
        errors = self.vectors @ (factors[:, None] * self.likelihood.coordinates[:, group.columns])
        if (a := self.constant) is not None:
            denominators = a @ a - a * a
            if denominators.min() <= MIN_LOO_DENOMINATOR * (a @ a):
                return super().compute_loo_rmse(group)
            shift = self.vectors @ (factors * self.constant_coordinates) * a / denominators
            errors += shift[:, None] * self.values[:, group.columns]
        return np.sqrt(np.square(errors / (diagonal * self.row_weights)[:, None]).mean(axis=0))

    def _project_queries(self, queries: np.ndarray) -> np.ndarray:
        return self.space.compute_gram(queries, self.points) * self.row_weights @ self.vectors

    def _make_evaluator(self, groups: list[OutputGroup], count: int) -> BatchEvaluator:
        points, n, row_weights = self.points, len(self.points), self.row_weights
        use_cache = n > MAX_SMALL_SAMPLES and count * n <= MAX_CACHED_PROJECTION_ENTRIES
        # Each output may measure its bias in a different space. Gram matrices beyond
        # MAX_CACHED_GRAM_ENTRIES are recomputed for each batch.
        spaces = list(dict.fromkeys(group.error_space for group in groups))
        grams = {s: LowerGram(s, points) for s in spaces[: MAX_CACHED_GRAM_ENTRIES // n**2]}

        def fill_terms(estimands: Estimands, out: EstimateTerms) -> None:
            fit_representers = None
            if use_cache and isinstance(estimands, np.ndarray):
                key, project = (self.key, estimands), partial(self._project_queries, estimands)
                projected = self.cache.get_local(CacheKind.QUERY_PROJECTION, key, project)
            else:
                fit_representers = self.space.compute_representers(estimands, points).scale(
                    row_weights
                )
                projected = fit_representers.sections @ self.vectors
            for space in spaces:
                gram = grams.get(space) or LowerGram(space, points)
                reusable = fit_representers if space == self.space else None
                representers = reusable or space.compute_representers(estimands, points).scale(
                    row_weights
                )
                out.masses[:, 0] = representers.masses
                norms = np.sqrt(space.compute_diagonal(points)) * row_weights
                for group in (group for group in groups if group.error_space == space):
                    report_progress("bounds")
                    # The estimate and the bound use the same computed w, so the bound holds
                    # regardless of the rounding error in w.
                    w = (projected * (group.gains / n)) @ self.vectors.T
                    if (a := self.constant) is not None:
                        w += np.outer((representers.masses - w @ a) / (a @ a), a)
                    quadratic = gram.compute_quadratic_form(w * row_weights)
                    power = compute_power_function(w, representers, quadratic, norms)
                    out.estimates[:, group.columns] = w @ self.values[:, group.columns]
                    out.power_function[:, group.columns] = power[:, None]
                    variance = np.vecdot(w, w)[:, None]
                    out.weight_norms[:, group.columns] = np.sqrt(variance)
                    if self.squared_residuals is not None:
                        local = np.square(w, out=w) @ self.squared_residuals[:, group.columns]
                        out.residual_ratios[:, group.columns] = np.sqrt(local / (variance + TINY))

        return fill_terms
