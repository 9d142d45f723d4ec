"""Maximizes the marginal likelihood over the nugget and the length scale, shared or per axis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from scipy.special import expit

from solver.common.parallel import map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.block_likelihood import (
    BLOCK_ROWS,
    MIN_NUGGET,
    BlockLikelihood,
    Score,
    select_blocks,
)
from solver.kernel_regression.coordinates import AxisExtents, measure_extents, scale_points
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.marginal_likelihood import compute_nugget_penalty

MAX_FREE_AXES = 100  # with a length scale each
MIN_ROWS_PER_AXIS = 5  # with fewer, separate length scales overfit
MIN_ANISOTROPY = 1.2  # of the columns' standard deviations; below it, standardizing changes little
AXIS_PRIOR_VARIANCE = 4.0  # of an axis's log scale about the mean
LOG_NUGGET_RANGE = np.log([MIN_NUGGET, 1e4])
NEGLIGIBLE_NOISE = 1e-4  # relative to the values; the nugget cannot express less
LOG_SCALE_STEP = np.log(2) / 8  # quantizes scales, so that rounding in the values cannot move them
SCALE_RANGE = (1e-150, 1e150)
MAX_NEWTON_STEPS = 30
MAX_WEAK_SIGNAL = 0.25  # the variance of the function over the points, relative to the noise's
MAX_WEAK_SCALE = 0.4  # of the diameter; a longer scale would deny any undetected variation
MIN_AMPLITUDE_ERRORS = 4.0  # standard errors of the mean; a smaller amplitude is undetectable
MIN_BLOCK_DEVIANCE = 12.0  # by which the blocks must prefer their own optimum to that of the means


def compute_min_amplitude[T: (float, np.ndarray)](noise: T, row_count: int) -> T:
    """Return the amplitude that `row_count` samples with this `noise` cannot rule out."""
    return noise * MIN_AMPLITUDE_ERRORS / row_count**0.5


@dataclass(frozen=True)
class Hyperparameters:
    """A Gaussian process fitted to one output."""

    kernel: Kernel
    amplitude: float
    nugget: float  # noise²/amplitude²

    @property
    def noise(self) -> float:
        return self.amplitude * self.nugget**0.5


@dataclass(frozen=True)
class _Iterate:
    """The scales are `base` times exp(position[:-1]), and the nugget is exp(position[-1])."""

    base: np.ndarray
    position: np.ndarray
    score: Score

    def to_hyperparameters(self, name: str) -> Hyperparameters:
        factors = np.exp(np.rint(self.position[:-1] / LOG_SCALE_STEP) * LOG_SCALE_STEP)
        kernel = Kernel(name, tuple(np.clip(self.base * factors, *SCALE_RANGE).tolist()))
        amplitude, nugget = np.sqrt(self.score.variance), np.exp(self.position[-1])
        return Hyperparameters(kernel, float(amplitude), float(nugget))


def _score_step(likelihood: BlockLikelihood, base: np.ndarray, position: np.ndarray) -> _Iterate:
    """Evaluate the likelihood, and add the priors on the scales and on the nugget."""
    report_progress("length scale")
    scale_count, log_nugget = len(position) - 1, position[-1]
    score = likelihood.score(base * np.exp(position[:-1]), np.exp(log_nugget), scale_count == 1)
    prior = np.zeros((scale_count + 1, scale_count + 1))
    prior[:-1, :-1] = (np.eye(scale_count) - 1 / scale_count) / AXIS_PRIOR_VARIANCE
    value = score.value + position @ prior @ position + float(compute_nugget_penalty(log_nugget))
    gradient, hessian = score.gradient + 2 * prior @ position, score.hessian + 2 * prior
    noise_fraction = expit(log_nugget)
    gradient[-1] += noise_fraction - 1
    hessian[-1, -1] += noise_fraction * (1 - noise_fraction)
    return _Iterate(base, position, Score(value, gradient, hessian, score.variance))


class HyperparameterSearch:
    """The search for (n, d) `points` and (n,) standardized `values`.

    The noise of each row is that of the result divided by its entry of `row_weights`.
    """

    def __init__(
        self,
        points: np.ndarray,
        values: np.ndarray,
        row_weights: np.ndarray,
        noise: float | None,
        isotropic: bool,
    ) -> None:
        self.row_weights = row_weights
        self.points, self.values, self.isotropic = points, values, isotropic
        self.is_noise_free = noise is not None and noise < NEGLIGIBLE_NOISE
        self.noise = None if self.is_noise_free else noise
        self.nugget_range = LOG_NUGGET_RANGE[[0, 0]] if self.is_noise_free else LOG_NUGGET_RANGE

    def run(self, name: str) -> Hyperparameters:
        """Tune kernel `name`. Per-axis scales are kept only if they improve Akaike's criterion."""
        if not self.values.any():
            return Hyperparameters(Kernel(name, tuple(self._base_scales[0].tolist())), 0.0, 1.0)
        return self._retune_weak_signal(self._maximize_likelihood(name))

    def _maximize_likelihood(self, name: str) -> Hyperparameters:
        best = self._minimize(name, *self._search_grid(name))
        count, dimension = self.points.shape
        if 1 < dimension <= min(MAX_FREE_AXES, count / MIN_ROWS_PER_AXIS) and not self.isotropic:
            start = np.append(np.full(dimension, best.position[0]), best.position[1])
            per_axis = self._minimize(name, best.base, start)
            if per_axis.score.value < best.score.value - 2 * dimension:
                best = per_axis
        return best.to_hyperparameters(name)

    def refine(self, name: str, reference: Hyperparameters) -> Hyperparameters:
        """Tune another Matérn kernel, keeping the ratios of the scales of `reference`."""
        if not self.values.any():
            return replace(reference, kernel=Kernel(name, reference.kernel.scales))
        base, start = np.array(reference.kernel.scales), np.array([0.4, np.log(reference.nugget)])
        return self._retune_weak_signal(self._minimize(name, base, start).to_hyperparameters(name))

    def _retune_weak_signal(self, tuned: Hyperparameters) -> Hyperparameters:
        """Tune again on the means of cells of rows if the noise hides the function in a block."""
        name, sample = tuned.kernel.name, self.points[self._blocks[0][:100]]
        variation = 1 - tuned.kernel.compute_gram(sample, sample).mean()
        if variation > MAX_WEAK_SIGNAL * tuned.nugget or self.is_noise_free:
            return tuned
        noise, base, count = tuned.noise, self._base_scales[-1], len(self.points)
        order = cKDTree(scale_points(self.points, self._extents.centers, base), leafsize=4).indices
        starts = np.unique(np.arange(BLOCK_ROWS) * count // BLOCK_ROWS)
        precisions = np.square(self.row_weights[order])
        totals = np.add.reduceat(precisions, starts)
        table = np.column_stack([self.points, self.values])[order] * precisions[:, None]
        means = np.add.reduceat(table, starts) / totals[:, None]
        search = HyperparameterSearch(
            means[:, :-1], means[:, -1], np.sqrt(totals), noise, self.isotropic
        )
        scales = np.minimum(search._maximize_likelihood(name).kernel.scales, MAX_WEAK_SCALE * base)
        max_nugget = compute_min_amplitude(1.0, count) ** -2
        nuggets = max_nugget * np.geomspace(1, min(1 / max_nugget, 1), 25)
        nugget = nuggets[
            search._make_likelihood(name, search._blocks).evaluate(scales, nuggets).argmin()
        ]
        likelihood = self._make_likelihood(name, self._blocks)
        original = likelihood.evaluate(np.array(tuned.kernel.scales), np.array([tuned.nugget]))
        if likelihood.evaluate(scales, np.array([nugget])) > original + MIN_BLOCK_DEVIANCE:
            return tuned
        return Hyperparameters(
            Kernel(name, tuple(scales.tolist())), float(noise / nugget**0.5), float(nugget)
        )

    def _make_likelihood(self, name: str, blocks: list[np.ndarray]) -> BlockLikelihood:
        samples = [(self.points[rows], self.values[rows]) for rows in blocks]
        return BlockLikelihood(
            name, samples, self.noise, [self.row_weights[r] ** -2.0 for r in blocks]
        )

    @cached_property
    def _extents(self) -> AxisExtents:
        return measure_extents(self.points)

    @cached_property
    def _base_scales(self) -> list[np.ndarray]:
        """Scales equal to the diameter of the points, in raw and in standardized coordinates."""
        widths = self._extents.widths
        if not (varies := widths > 0).any():
            return [np.ones(len(widths))]
        shared = np.full(len(widths), np.hypot.reduce(widths))
        if self.isotropic or widths[varies].max() < MIN_ANISOTROPY * widths[varies].min():
            return [shared]
        return [shared, np.where(varies, widths * np.sqrt(varies.sum()), shared)]

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        return select_blocks(
            scale_points(self.points, self._extents.centers, self._base_scales[-1])
        )

    def _search_grid(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the best base and position on a coarse grid: the likelihood may be multimodal."""
        blocks, nuggets = self._blocks, np.array([1e-7, 1e-4, 3e-3, 0.03, 0.3, 3])
        if len(blocks) > 1:
            subset = (blocks[0], *blocks[1:][-1:-6:-4])
            blocks, nuggets = [rows[:200] for rows in subset], np.array([1e-4, 1e-2, 1])
        if self.is_noise_free:
            nuggets = np.exp(self.nugget_range[:1])
        likelihood, grid = self._make_likelihood(name, blocks), []
        for base in self._base_scales:
            distances = pdist(scale_points(self.points[blocks[-1]], self._extents.centers, base))
            distances = distances[distances > 1e-13]
            finest = np.quantile(distances, 1 / len(blocks[-1])) / 2 if len(distances) else 1
            grid += [(base, step) for step in np.arange(1.0, np.log(min(finest, 1)), -0.8)]
        values = map_parallel(lambda g: likelihood.evaluate(g[0] * np.exp(g[1]), nuggets), grid)
        scores = np.array(values) + compute_nugget_penalty(np.log(nuggets))
        row, column = np.unravel_index(scores.argmin(), scores.shape)
        return grid[row][0], np.array([grid[row][1], np.log(nuggets[column])])

    def _minimize(self, name: str, base: np.ndarray, start: np.ndarray) -> _Iterate:
        """Run a damped, projected Newton method until the predicted decrease is insignificant."""
        likelihood, scale_count = (
            self._make_likelihood(name, self._blocks),
            len(start) - 1,
        )
        lower = np.append(np.full(scale_count, -32.0), self.nugget_range[0])
        upper = np.append(np.full(scale_count, 3 if scale_count == 1 else 6), self.nugget_range[1])
        max_step = np.append(np.full(scale_count, 1.5), 5.0)
        best, backoff = _score_step(likelihood, base, np.clip(start, lower, upper)), 1.0
        for _ in range(MAX_NEWTON_STEPS):
            position, gradient = best.position, best.score.gradient
            free = np.where(gradient > 0, position > lower, position < upper)
            # Without the Hessian, this damping would keep the step of the order of `max_step`.
            damping = np.diag((np.abs(gradient) / max_step)[free] * backoff / 2 + 1e-3)
            hessian, step = best.score.hessian[np.ix_(free, free)], np.zeros(len(position))
            step[free] = -np.linalg.solve(hessian + damping, gradient[free])
            step /= max(1, np.abs(step / max_step).max()) * backoff
            if -gradient @ step < 0.05 + 2e-4 * likelihood.degrees_of_freedom:
                break
            trial = _score_step(likelihood, base, np.clip(position + step, lower, upper))
            if trial.score.value < best.score.value:
                best, backoff = trial, max(backoff / 2, 1)
            else:
                backoff *= 3
        return best
