"""Selects the method, the Hilbert space, λ and the assumptions of the bounds for each output.

| Samples                | Bound     | Method  | Source of R and σ                          |
|------------------------|-----------|---------|--------------------------------------------|
| ≤ MAX_DENSE_SAMPLES    | certified | dense   | the caller                                 |
| ≤ MAX_DENSE_SAMPLES    | estimated | dense   | a PILOT_KERNEL pilot, or the operator      |
| > MAX_DENSE_SAMPLES    | certified | Nyström | the caller                                 |
| > MAX_DENSE_SAMPLES    | estimated | Nyström | a Matérn pilot, also by the Nyström method |

The local method replaces the Nyström method where a low rank cannot resolve what the data do.

The pilot is a Gaussian process that is tuned to the data independently of the requested kernel,
length scale and filter. A poor choice of those therefore widens the bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from solver.common.cache import Cache, CacheKind
from solver.kernel_regression.block_likelihood import select_blocks
from solver.kernel_regression.dense import DenseSmoother
from solver.kernel_regression.hilbert_space import HilbertSpace
from solver.kernel_regression.hyperparameter_search import (
    Hyperparameters,
    HyperparameterSearch,
    compute_min_amplitude,
)
from solver.kernel_regression.kernels import MATERN_ORDERS, Kernel
from solver.kernel_regression.local import LocalSmoother
from solver.kernel_regression.method_selection import LOW_RANK, MethodSelector
from solver.kernel_regression.nystrom import NystromSmoother
from solver.kernel_regression.pivoted_cholesky import Landmarks
from solver.kernel_regression.pooled_likelihood import PooledLikelihood, pool_blocks
from solver.kernel_regression.preprocessing import Samples
from solver.kernel_regression.problem import MAX_DENSE_SAMPLES, RegressionProblem
from solver.kernel_regression.smoother import OutputGroup, Smoother

REFERENCE_KERNEL = "matern52"
PILOT_KERNEL = "matern32"  # rougher than most data, so its bounds are conservative in gaps

# R is the pilot's amplitude times the normal quantile times one of these margins, which are
# calibrated by benchmarks.regression_coverage. A less conservative pilot needs a larger margin.
DENSE_MARGIN = 1.3
NYSTROM_MARGIN = 1.75
OPERATOR_MARGIN = 2.5
LOCAL_MARGIN = 1.3
MIN_QUANTILE = 2.0  # R does not shrink for a confidence below about 95%
REGULARIZATION_SLACK = 3  # the rank is kept unless λ falls this far below what it was chosen for
MAX_LOCAL_TUNING_SIZE = 256  # larger patches average more rows than a neighborhood contains
NEIGHBORHOODS = (24, 160)  # their number, and the rows of each
LOCAL_SCALE_FACTORS = (2, 4)  # sparse blocks bias the search toward short length scales
MAX_LOO_RATIO = 0.995  # a longer scale must reduce the squared leave-one-out error to this fraction


@dataclass(frozen=True)
class FitPlan:
    """The output `columns` that share one spectrum. `groups` index into `columns`."""

    columns: list[int]
    smoother: Smoother
    groups: list[OutputGroup]
    norms: np.ndarray  # R of each column, in standardized units
    noises: np.ndarray  # σ, likewise


def compute_normal_quantile(confidence: float) -> float:
    """Return z such that a standard normal variable lies in ±z with probability `confidence`."""
    return float(-ndtri((1 - confidence) / 2))


class RegressionPlanner:
    def __init__(self, problem: RegressionProblem, samples: Samples, cache: Cache) -> None:
        self.problem, self.samples, self.cache = problem, samples, cache
        self.is_dense = len(samples.points) <= MAX_DENSE_SAMPLES
        self.quantile = max(compute_normal_quantile(problem.confidence), MIN_QUANTILE)
        self._tuned: dict[tuple[CacheKind, int, str], Hyperparameters] = {}
        self._pooled: dict[tuple[Kernel, tuple[int, ...], bool], PooledLikelihood] = {}
        self._selector = MethodSelector(samples.points, cache)

    def plan_fits(self) -> Iterator[FitPlan]:
        """Yield one plan at a time, so that only one spectrum is in memory."""
        columns = list(range(self.samples.values.shape[1]))
        if self.is_dense:
            by_space: dict[HilbertSpace, list[int]] = {}
            for column in columns:
                space = self.problem.operator or self._select_kernel(column)
                by_space.setdefault(space, []).append(column)
            yield from map(self._plan_dense, by_space, by_space.values(), strict=True)
        elif (regularization := self._get_certified_regularization()) is not None:
            kernel = self._select_kernel(0)
            smoother: Smoother
            if size := self._selector.select_patch_size(kernel, regularization):
                smoother = self._build_local(kernel, columns, regularization, size)
            else:
                landmarks = self._selector.get_landmarks(kernel, regularization)
                values = self.samples.values
                smoother = self._build_nystrom(kernel, landmarks, values, CacheKind.SPECTRUM)
            yield self._make_plan(columns, smoother)
        else:
            yield from map(self._plan_large, columns)

    def _plan_dense(self, space: HilbertSpace, columns: list[int]) -> FitPlan:
        points, values = self.samples.points, self.samples.values[:, columns]
        weights = self.samples.row_weights
        smoother = DenseSmoother(space, points, values, weights, self.samples.constant, self.cache)
        if self.problem.is_certified:
            return self._make_plan(columns, smoother)
        noise = self._get_noise(columns)
        if operator := self.problem.operator:
            # The pilot is the operator's own Gram matrix, which models f as white noise.
            pilot, rows = smoother, self.samples.original_rows
            if self.samples.multiplicity > 1:
                pilot = DenseSmoother(
                    space, points[rows], values[rows], weights[rows], None, self.cache
                )
            factor = max(OPERATOR_MARGIN * self.quantile, operator.get_min_norm_factor(points))
            norms = factor * pilot.likelihood.estimate_levels(noise)[0]
            noises = pilot.likelihood.estimate_inverse_noise() if noise is None else noise
            return self._make_plan(columns, smoother, None, norms, noises)
        smoother.measure_residuals(noise)
        pilots = [self._tune(CacheKind.PILOT, column, PILOT_KERNEL) for column in columns]
        amplitudes, noises = np.array([(pilot.amplitude, pilot.noise) for pilot in pilots]).T
        norms = DENSE_MARGIN * self.quantile * amplitudes
        return self._make_plan(columns, smoother, [p.kernel for p in pilots], norms, noises)

    def _plan_large(self, column: int) -> FitPlan:
        """A Matérn kernel with a tuned length scale is its own pilot, which saves a pass."""
        problem, kernel = self.problem, self._select_kernel(column)
        is_pilot = problem.length_scale is None and kernel.name in MATERN_ORDERS
        tuned = self._tune(CacheKind.PILOT, column, kernel.name if is_pilot else REFERENCE_KERNEL)
        regularization = tuned.nugget / len(self.samples.points)
        for candidate in dict.fromkeys([tuned.kernel, kernel]):
            if size := self._selector.select_patch_size(candidate, regularization):
                return self._plan_local(column, kernel, tuned, size)
        return self._plan_nystrom(column, kernel, tuned)

    def _plan_local(
        self, column: int, kernel: Kernel, tuned: Hyperparameters, size: int
    ) -> FitPlan:
        count, pilot = len(self.samples.points), tuned
        if self.samples.multiplicity == 1:  # only the search excludes duplicate rows
            pilot_kernel = self._tune_locally(tuned.kernel, column, size)
            if self.problem.length_scale is None:
                kernel = self._tune_locally(kernel, column, size)
            # At the fit's own λ, the pilot shares the factorization of each patch.
            likelihood = self._pool_blocks(pilot_kernel, [column], size)
            levels = likelihood.estimate_process(self._get_noise([column]), count)
            pilot = Hyperparameters(pilot_kernel, *levels)
        smoother = self._build_local(kernel, [column], pilot.nugget / count, size, pilot.kernel)
        if pilot.kernel != tuned.kernel:
            patch = self._selector.get_patch_size(pilot.kernel, pilot.nugget / count)
            smoother.patch_size = max(size, min(patch.row_count, 2 * size))
        smoother.pilot = pilot
        norm, noise = np.array([[LOCAL_MARGIN * self.quantile * pilot.amplitude], [pilot.noise]])
        return self._make_plan([column], smoother, [pilot.kernel], norm, noise)

    def _plan_nystrom(self, column: int, kernel: Kernel, tuned: Hyperparameters) -> FitPlan:
        problem = self.problem
        smoother = pilot = self._search_rank(kernel, column, tuned.nugget, CacheKind.SPECTRUM)
        if tuned.kernel != kernel:
            pilot = self._search_rank(tuned.kernel, column, tuned.nugget, CacheKind.PILOT)
            smoother.pilot = pilot if problem.norm_bound is None else None
        amplitude, noise = pilot.likelihood.estimate_levels(self._get_noise([column]))
        if self.samples.multiplicity > 1:  # only the search excludes duplicate rows
            amplitude, noise = np.array([[tuned.amplitude], [tuned.noise]])
        smoother.noise_fields = (pilot.fit_noise_field(self._get_noise([column])),)
        amplitude = np.maximum(amplitude, compute_min_amplitude(noise, len(self.samples.points)))
        norm = NYSTROM_MARGIN * self.quantile * amplitude
        return self._make_plan([column], smoother, [pilot.space], norm, noise)

    def _make_plan(
        self,
        columns: list[int],
        smoother: Smoother,
        error_spaces: list[HilbertSpace] | None = None,
        norms: np.ndarray | None = None,
        noises: np.ndarray | None = None,
    ) -> FitPlan:
        """Select λ for each output, and group the outputs with equal λ and error space.

        The caller's R and σ override the pilot's `error_spaces`, `norms` and `noises`.
        """
        problem, likelihood, noise = self.problem, smoother.likelihood, self._get_noise(columns)
        if problem.norm_bound is not None:
            error_spaces, norms = None, problem.norm_bound / self.samples.scales[columns]
        noises = (noises if noise is None else noise) * np.sqrt(self.samples.multiplicity)
        assert norms is not None
        fixed = problem.filter.get_fixed_regularization(likelihood.kappa)
        fixed = self._get_certified_regularization() if fixed is None else fixed
        if fixed is None:
            lambdas, gains = likelihood.tune_filter(problem.filter, noise, bool(problem.operator))
        else:
            t, kappa = likelihood.eigenvalues, likelihood.kappa
            lambdas, gains = problem.filter.compute_gains(t, kappa, np.array([fixed]))
        groups: dict[tuple[float, HilbertSpace], OutputGroup] = {}
        for index, space in enumerate(error_spaces or [smoother.space] * len(columns)):
            row = index if fixed is None else 0
            key = float(lambdas[row]), space
            groups.setdefault(key, OutputGroup([], gains[row], *key)).columns.append(index)
        return FitPlan(columns, smoother, list(groups.values()), norms, noises)

    def _get_certified_regularization(self) -> float | None:
        """Return λ = σ²/(nR²), at which Tikhonov minimizes R²P² + σ²|w|² for every functional."""
        if self.problem.noise is None or self.problem.norm_bound is None:
            return None
        ratio = min(self.samples.reference_noise / self.problem.norm_bound, 1e150)
        return ratio**2 / len(self.problem.points)

    def _get_noise(self, columns: list[int]) -> np.ndarray | None:
        return None if self.samples.noise is None else self.samples.noise[columns]

    def _select_kernel(self, column: int) -> Kernel:
        name, length_scale = self.problem.kernel, self.problem.length_scale
        if length_scale is None:
            return self._tune(CacheKind.LENGTH_SCALE, column, name).kernel
        scales = np.full(self.samples.points.shape[1], length_scale, dtype=np.float64)
        return Kernel(name, tuple(scales.tolist()))

    def _tune_locally(self, kernel: Kernel, column: int, size: int) -> Kernel:
        """Lengthen the scales of `kernel` while that reduces the error on neighborhoods."""
        best, errors = kernel, self._pool_blocks(kernel, [column], size).loo_errors
        for factor in LOCAL_SCALE_FACTORS if errors is not None else ():
            longer = Kernel(kernel.name, tuple(factor * scale for scale in kernel.scales))
            trial = self._pool_blocks(longer, [column], size).loo_errors
            assert trial is not None
            assert errors is not None
            if trial.min() >= MAX_LOO_RATIO * errors.min():
                break
            best, errors = longer, trial
        return best

    def _tune(self, kind: CacheKind, column: int, name: str) -> Hyperparameters:
        """Return the hyperparameters of kernel `name` for one output, cached under `kind`."""
        samples, rows, isotropic = self.samples, self.samples.original_rows, self.problem.haversine
        points, weights = samples.points[rows], samples.row_weights[rows]
        noise = None if samples.noise is None else float(samples.noise[column])
        arguments = (points, samples.values[rows, column] / weights, weights, noise, isotropic)
        search, key = HyperparameterSearch(*arguments), (*arguments, len(samples.points))

        def run_search() -> Hyperparameters:
            if kind == CacheKind.SEARCH:
                return search.run(name)
            if kind == CacheKind.PILOT and self.is_dense:
                return search.refine(name, self._tune(CacheKind.SEARCH, column, REFERENCE_KERNEL))
            return self._tune(CacheKind.SEARCH, column, name)

        if (kind, column, name) not in self._tuned:
            self._tuned[kind, column, name] = self.cache.get(
                kind, (name, key), Hyperparameters, run_search
            )
        return self._tuned[kind, column, name]

    def _build_nystrom(
        self, kernel: Kernel, landmarks: Landmarks, values: np.ndarray, kind: CacheKind
    ) -> NystromSmoother:
        points, weights = self.samples.points, self.samples.row_weights
        center, strict = self.samples.constant is not None, self.problem.norm_bound is not None
        return NystromSmoother(
            kernel, landmarks, points, values, weights, center, strict, self.cache, kind
        )

    def _pool_blocks(self, kernel: Kernel, columns: list[int], size: int) -> PooledLikelihood:
        """Pool neighborhoods for small patches, and blocks of several densities for large ones."""
        samples = self.samples
        is_local = size <= MAX_LOCAL_TUNING_SIZE and not self.problem.is_certified

        def compute_likelihood() -> PooledLikelihood:
            layout = self._selector.get_layout(kernel)
            if is_local:
                blocks = layout.select_neighborhoods(*NEIGHBORHOODS)
            else:
                blocks = select_blocks(layout.scaled_points)
            return pool_blocks(
                kernel, samples, columns, blocks, is_local and samples.multiplicity == 1
            )

        if (name := (kernel, tuple(columns), is_local)) not in self._pooled:
            arrays = (samples.points, samples.values[:, columns], samples.row_weights)
            key = ("pooled", kernel.key, arrays, self.problem.center, is_local)
            self._pooled[name] = self.cache.get(
                CacheKind.SPECTRUM, key, PooledLikelihood, compute_likelihood
            )
        return self._pooled[name]

    def _build_local(
        self,
        kernel: Kernel,
        columns: list[int],
        regularization: float,
        size: int,
        pilot_kernel: Kernel | None = None,
    ) -> LocalSmoother:
        def build_low_rank(space: Kernel, values: np.ndarray) -> NystromSmoother:
            landmarks = self._selector.get_landmarks(space, regularization, LOW_RANK)
            return self._build_nystrom(space, landmarks, values, CacheKind.SPECTRUM)

        def build_global(values: np.ndarray) -> NystromSmoother:
            smoother = build_low_rank(kernel, values)
            if pilot_kernel and pilot_kernel != kernel and self.problem.norm_bound is None:
                smoother.pilot = build_low_rank(pilot_kernel, values)
            return smoother

        return LocalSmoother(
            space=kernel,
            layout=self._selector.get_layout(kernel),
            patch_size=size,
            values=self.samples.values[:, columns],
            row_weights=self.samples.row_weights,
            center=self.samples.constant is not None,
            filter=self.problem.filter,
            likelihood=self._pool_blocks(kernel, columns, size),
            build_global=build_global,
        )

    def _search_rank(
        self, kernel: Kernel, column: int, nugget: float, kind: CacheKind
    ) -> NystromSmoother:
        """Start at λ = nugget/n, and raise the rank while the full likelihood prefers a lower λ."""
        regularization, noise = nugget / len(self.samples.points), self._get_noise([column])
        while True:
            landmarks = self._selector.get_landmarks(kernel, regularization)
            smoother = self._build_nystrom(
                kernel, landmarks, self.samples.values[:, [column]], kind
            )
            regularization = smoother.likelihood.select_regularization(noise).item()
            if not smoother.landmarks.needs_higher_rank(REGULARIZATION_SLACK * regularization):
                return smoother
