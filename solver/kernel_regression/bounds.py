"""Converts the terms of a linear smoother to estimates, error bounds and prediction intervals."""

from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from solver.common.arrays import TINY
from solver.common.parallel import make_slices
from solver.kernel_regression.coordinates import compute_quadrature, measure_extents
from solver.kernel_regression.hilbert_space import Estimands
from solver.kernel_regression.planner import DENSE_MARGIN, FitPlan, compute_normal_quantile
from solver.kernel_regression.preprocessing import Samples
from solver.kernel_regression.problem import RegressionProblem
from solver.kernel_regression.result import Estimates
from solver.kernel_regression.smoother import EstimateTerms
from solver.kernel_regression.trend import DataBox, fit_trend

MISFIT_NEIGHBORS = 16
MISFIT_SIGNIFICANCE = 3.0  # standard errors
MISFIT_MARGIN = 1.25  # allows for the variation of the misfit between the samples
NOISE_NEIGHBORS = 4  # whose given σ is averaged for a new reading
MAX_INTERPOLATION_VARIANCE = 0.5  # the part of the squared bias bound, over (zσ)², that follows σ
QUERY_BATCH_ROWS = 100_000


class BoundCalculator:
    """Evaluates the outputs of one plan. Private methods work in standardized units."""

    def __init__(self, problem: RegressionProblem, samples: Samples, plan: FitPlan) -> None:
        self.problem, self.samples, self.plan = problem, samples, plan
        self.quantile = compute_normal_quantile(problem.confidence)

    def fill_estimates(self, estimands: Estimands, out: Estimates, outputs: np.ndarray) -> None:
        """Write the plan's results to the columns `outputs` of `out`, in the caller's units."""
        if not len(estimands):
            return
        problem, samples, plan = self.problem, self.samples, self.plan
        terms = plan.smoother.compute_terms(estimands, plan.groups)
        # A global R and σ cannot describe a discontinuity or heteroscedastic noise, so whichever of
        # them was estimated is inflated where the leave-one-out residuals exceed their mean.
        inflation = np.maximum(terms.residual_ratios, 1)
        bias = plan.norms * terms.power_function * (inflation if problem.norm_bound is None else 1)
        noise = self.quantile * plan.noises * terms.weight_norms
        noise *= inflation if problem.noise is None else 1
        if problem.has_trend:
            self._extrapolate_trends(estimands, terms, bias)
        columns, scales = plan.columns, samples.scales[plan.columns]
        if isinstance(estimands, np.ndarray):
            if not problem.is_certified:
                bias = np.maximum(bias, self._measure_misfit(estimands) - noise)
            out.reading_bounds[:, outputs] = scales * self._bound_readings(estimands, terms, bias)
        rounding = np.sqrt(len(samples.points)) * terms.weight_norms * samples.resolution[columns]
        out.values[:, outputs] = terms.masses * samples.offsets[columns] + scales * terms.estimates
        out.bias_bounds[:, outputs] = scales * bias + rounding
        out.noise_bounds[:, outputs] = scales * noise

    @cached_property
    def _data_box(self) -> DataBox:
        return DataBox.from_points(self.samples.points)

    def _extrapolate_trends(
        self, estimands: Estimands, terms: EstimateTerms, bias: np.ndarray
    ) -> None:
        """Add each output's trend to `terms.estimates` beyond the data, and widen `bias`."""
        samples, plan, box = self.samples, self.plan, self._data_box
        if isinstance(estimands, np.ndarray):
            activation = box.compute_activation(estimands)
            rows = np.flatnonzero(activation)
            selected: Estimands = estimands[rows]
            nodes, weights, starts = estimands[rows], np.ones(len(rows)), np.arange(len(rows))
        else:
            rules = list(map(compute_quadrature, estimands))
            activation = np.array([box.compute_activation(rule[0]).max() for rule in rules])
            rows = np.flatnonzero(activation)
            selected = [estimands[row] for row in rows.tolist()]
            if selected:
                nodes, weights = (np.concatenate([rules[r][i] for r in rows]) for i in (0, 1))
                starts = np.cumsum([0, *(len(rules[row][1]) for row in rows[:-1])])
        if not len(rows):
            return
        a, values = samples.row_weights, samples.values[:, plan.columns]
        trends = {i: fit_trend(box, samples.points, y / a, a) for i, y in enumerate(values.T)}
        if not any(trends.values()):
            return
        magnitudes = np.maximum(np.add.reduceat(np.abs(weights), starts), TINY)
        at_samples, expected = np.zeros_like(values), np.zeros((len(rows), len(plan.columns)))
        for index, trend in trends.items():
            if trend:
                # The trend is unknown at an outlying coordinate, which gets a residual of 0.
                level = np.where(
                    box.is_inlier, trend.evaluate(samples.points) * a, values[:, index]
                )
                offset = level @ a / (a @ a)
                at_samples[:, index] = level - offset * a
                at_nodes = trend.evaluate(nodes) - offset
                expected[:, index] = np.add.reduceat(weights * at_nodes, starts)
                uncertainty = np.abs(weights)[:, None] * trend.compute_uncertainty(nodes)
                linear, bending = np.add.reduceat(uncertainty, starts).T
                # The power function is the fraction of the prior that the data leave undetermined.
                undetermined = terms.power_function[rows, index] / magnitudes
                growth = linear * np.minimum(2 * undetermined, 1) + bending
                bias[rows, index] += activation[rows] * growth
        smoothed = plan.smoother.replace_values(at_samples).compute_terms(selected, plan.groups)
        terms.estimates[rows] += activation[rows, None] * (expected - smoothed.estimates)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self._standardize_points(self.samples.points))

    def _standardize_points(self, points: np.ndarray) -> np.ndarray:
        return measure_extents(self.samples.points).standardize(points)

    def _find_neighbors(self, queries: np.ndarray, count: int) -> np.ndarray:
        ranks = np.arange(min(count, len(self.samples.points))) + 1
        return self._tree.query(self._standardize_points(queries), ranks)[1]

    def _measure_misfit(self, queries: np.ndarray) -> np.ndarray:
        """Return the error that the residuals near each query prove, if they exceed the noise."""
        plan, out = self.plan, np.zeros((len(queries), len(self.plan.columns)))
        checked = plan.smoother.get_checked_rows()
        tolerance = 1 + MISFIT_SIGNIFICANCE * np.sqrt(2 / len(checked))
        for group in plan.groups:
            variances = np.square(plan.smoother.compute_residuals(group, checked)).mean(axis=0)
            failed = np.flatnonzero(variances > tolerance * np.square(plan.noises[group.columns]))
            for batch in make_slices(len(queries) if len(failed) else 0, QUERY_BATCH_ROWS):
                neighbors = self._find_neighbors(queries[batch], MISFIT_NEIGHBORS)
                rows, inverse = np.unique(neighbors, return_inverse=True)
                residuals, a = (
                    plan.smoother.compute_residuals(group, rows),
                    self.samples.row_weights,
                )
                precisions = np.square(a[neighbors]).cumsum(axis=1)
                for index in failed:
                    column = group.columns[index]
                    sums = (residuals[inverse, index] * a[neighbors]).cumsum(axis=1)
                    means, errors = np.abs(sums / precisions), plan.noises[column] / precisions**0.5
                    is_significant = means > MISFIT_SIGNIFICANCE * errors
                    misfit = (MISFIT_MARGIN * means + self.quantile * errors) * is_significant
                    out[batch, column] = misfit.max(axis=1)
        return out

    def _get_given_noise_ratios(self, queries: np.ndarray) -> np.ndarray:
        """Return the caller's σ at each query over the reference σ, as a column."""
        problem = self.problem
        if not isinstance(problem.noise, np.ndarray):
            return np.ones((len(queries), 1))
        if problem.query_noise is not None:
            return problem.query_noise[:, None] / self.samples.reference_noise
        variances = self.samples.row_weights[self._find_neighbors(queries, NOISE_NEIGHBORS)] ** -2.0
        return np.sqrt(variances.mean(axis=1, keepdims=True))

    def _bound_readings(
        self, queries: np.ndarray, terms: EstimateTerms, bias: np.ndarray
    ) -> np.ndarray:
        """Return the half-width of the prediction interval at each query."""
        problem, plan = self.problem, self.plan
        if problem.noise is not None:
            ratios = np.hypot(self._get_given_noise_ratios(queries), terms.weight_norms)
            noise = self.quantile * plan.noises * ratios
            return bias + noise if problem.is_certified else np.hypot(bias, noise)
        columns, ratios = range(len(plan.columns)), terms.noise_ratios
        quantiles = [plan.smoother.compute_reading_quantile(c, problem.confidence) for c in columns]
        deviations = np.hypot(self.samples.multiplicity**-0.5, terms.weight_norms) * plan.noises
        # Among the samples, the held-out residuals measure the bias too, so it needs no margin
        # and shrinks with them.
        limit = MAX_INTERPOLATION_VARIANCE * np.square(
            self.quantile * plan.noises * np.maximum(ratios, 1)
        )
        retained = np.square(np.minimum(ratios, 1) / DENSE_MARGIN)
        reduction = np.minimum(np.square(bias), limit) * (1 - retained)
        return np.sqrt(np.square(quantiles * ratios * deviations) + np.square(bias) - reduction)
