"""The entry point: selects the usable rows of each output, fits them, and collects the results."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache, CacheKind, NullCache
from solver.common.errors import IllConditionedError, SolverWarning
from solver.common.geodesy import to_cartesian
from solver.common.unique_rows import find_unique_rows
from solver.kernel_regression.bounds import BoundCalculator
from solver.kernel_regression.fill_distance import PointSpacing, measure_spacing
from solver.kernel_regression.filters import MAX_NU_ITERATIONS
from solver.kernel_regression.kernels import get_rate_order
from solver.kernel_regression.limits import check_size
from solver.kernel_regression.outliers import OutlierDetector
from solver.kernel_regression.planner import FitPlan, RegressionPlanner
from solver.kernel_regression.preprocessing import Samples, prepare_samples
from solver.kernel_regression.problem import RegressionOptions, RegressionProblem
from solver.kernel_regression.result import Estimates, OutputFit, RegressionResult
from solver.kernel_regression.terms import BoxTerm, Term
from solver.kernel_regression.validation import build_problem

MAX_NAMED_ROWS = 5


def fit_kernel_regression(
    points: np.ndarray,
    values: np.ndarray,
    queries: np.ndarray | None = None,
    functionals: Sequence[Term] = (),
    *,
    domain: BoxTerm | None = None,
    options: RegressionOptions = RegressionOptions(),  # noqa: B008 (it is frozen)
    cache: Cache = NullCache(),  # noqa: B008 (it has no state)
) -> RegressionResult:
    """Estimate point values and linear functionals of a sampled function, with error bounds.

    The method is spectral regularization in a reproducing kernel Hilbert space; the default
    Tikhonov filter gives kernel ridge regression. Above MAX_DENSE_SAMPLES points, a Nyström
    approximation or local patches replace the Gram matrix. Each estimate is a weighted sum w·y of
    the values. Its bound is R·P + z·σ·|w|₂, where P is the power function (the worst bias at norm
    1) and z the normal quantile for `options.confidence`.

    Args:
        points: (n, d) finite sample locations, or the matrix of a `MatrixProduct` operator.
        values: (n,) or (n, outputs) samples, NaN if missing. Each column is an independent problem.
        queries: (q, d) locations at which to predict, by default the points. With a matrix,
            (q, 1) indices of f, by default all.
        functionals: Averages and weighted sums to estimate.
        domain: The region of the fill distance, by default the bounding box of the points.
        options: The kernel or operator, the filter, and what is known of R and σ.
        cache: Stores spectra and hyperparameters between calls.

    Returns:
        Estimates and bounds with one column per output, and the parameters that were used.

    Raises:
        InvalidInputError: The arguments are inconsistent.
        TooLargeError: The problem exceeds a limit of `limits.py`.
        IllConditionedError: An intermediate result overflows.
    """
    with limit_blas_threads(), np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        problem = build_problem(points, values, queries, functionals, domain, options)
        check_size(problem)
        result = _solve_problem(problem, cache)
        at_queries, at_functionals = result.queries, result.functionals
        checked = [at_queries.values + (0 if options.operator else at_queries.error_bounds)]
        checked.append(at_functionals.values + at_functionals.error_bounds)
        checked += [np.array([f.regularization, f.norm_bound, f.noise]) for f in result.outputs]
        if all(np.isfinite(array).all() for array in checked):
            return result
    reason = "The magnitudes of the points, values, widths and weights exceed double precision."
    raise IllConditionedError("out_of_range", reason, hint="Express them in units closer to 1.")


def _solve_problem(problem: RegressionProblem, cache: Cache) -> RegressionResult:
    operator, output_count = problem.operator, problem.values.shape[1]
    queries, functionals = problem.queries, problem.functionals
    if problem.haversine:
        queries = to_cartesian(queries)
        functionals = tuple(replace(item, atoms=to_cartesian(item.atoms)) for item in functionals)
    at_queries = Estimates.allocate(len(queries), output_count)
    at_functionals = Estimates.allocate(len(functionals), output_count)
    fits: dict[int, OutputFit] = {}
    is_used, warnings = _select_rows(problem)

    for rows, columns in _group_outputs(is_used):
        part = problem.select_samples(rows, columns)
        samples = prepare_samples(part, rows)
        warnings += samples.warnings
        for plan in RegressionPlanner(part, samples, cache).plan_fits():
            calculator, outputs = (
                BoundCalculator(part, samples, plan),
                np.take(columns, plan.columns),
            )
            if operator:
                coefficients = plan.smoother.compute_coefficients(plan.groups)
                centered = operator.evaluate_expansion(queries, samples.points, coefficients)
                at_queries.values[:, outputs] = samples.offsets + samples.scales * centered
            else:
                calculator.fill_estimates(queries, at_queries, outputs)
            calculator.fill_estimates(functionals, at_functionals, outputs)
            fits |= {columns[index]: fit for index, fit in _describe_outputs(part, samples, plan)}
            warnings += _check_fit(part, samples, plan)

    spacing, dimension = PointSpacing(), problem.points.shape[1]
    if not (operator and operator.is_discrete):
        points, domain = problem.points[is_used.any(axis=1)], problem.domain
        points = points[find_unique_rows(points)[0]]
        key = (points, (domain.lower, domain.upper) if domain else None, problem.haversine)
        measure = partial(measure_spacing, points, domain, problem.haversine)
        spacing = cache.get(CacheKind.COVERAGE, key, PointSpacing, measure)
    order = operator.rate_order if operator else get_rate_order(problem.kernel, dimension)
    unique = tuple({warning.code: warning for warning in warnings}.values())
    ordered = tuple(fits[column] for column in range(output_count))
    return RegressionResult(at_queries, at_functionals, ordered, spacing, order, unique)


def _group_outputs(is_used: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yield the rows and the columns of each set of outputs that use the same rows."""
    groups: dict[bytes, list[int]] = {}
    for column, mask in enumerate(is_used.T):
        groups.setdefault(np.packbits(mask).tobytes(), []).append(column)
    for columns in groups.values():
        yield np.flatnonzero(is_used[:, columns[0]]), columns


def _select_rows(problem: RegressionProblem) -> tuple[np.ndarray, list[SolverWarning]]:
    """Return which entries of the values to fit. Outliers are kept if the caller gives σ."""
    is_present = ~np.isnan(problem.values)
    is_outlier = np.zeros_like(is_present)
    # An operator's samples need not be smooth, and per-row noise may explain any value.
    if not problem.operator and not isinstance(problem.noise, np.ndarray):
        points = to_cartesian(problem.points) if problem.haversine else problem.points
        for rows, columns in _group_outputs(is_present):
            detector = OutlierDetector(points[rows])
            for column in columns:
                is_outlier[rows[detector.find_outliers(problem.values[rows, column])], column] = (
                    True
                )
    outliers = np.flatnonzero(is_outlier.any(axis=1)).tolist()
    if not outliers:
        return is_present, []
    names = t"{outliers[0]:row}"
    for row in outliers[1:MAX_NAMED_ROWS]:
        names += t", {row:row}"
    if len(outliers) > MAX_NAMED_ROWS:
        names += t" and {len(outliers) - MAX_NAMED_ROWS} more"
    is_kept = problem.noise is not None or problem.is_exact
    if is_kept:
        action = t"They are fitted as given. Remove them if they are errors."
    else:
        action = t"They are excluded from the fit. Set {'noise':option} to include them."
    message = t"Values lie far from those of their neighbors: {names}. {action}"
    return is_present & (is_kept | ~is_outlier), [SolverWarning("outlying_values", message)]


def _describe_outputs(
    problem: RegressionProblem, samples: Samples, plan: FitPlan
) -> Iterator[tuple[int, OutputFit]]:
    smoother, scales = plan.smoother, samples.scales[plan.columns]
    kernel = smoother.space.kernel_parameters
    norms, noises = (plan.norms * scales).tolist(), (plan.noises * scales).tolist()
    for group in plan.groups:
        for index, loo_rmse in zip(group.columns, smoother.compute_loo_rmse(group), strict=True):
            fit = OutputFit(
                length_scale=kernel.length_scale if kernel else None,
                bound_kernel=group.error_space.kernel_parameters,
                regularization=group.regularization,
                norm_bound=problem.norm_bound or norms[index],
                noise=noises[index] if problem.noise is None else _compute_rms(problem.noise),
                effective_dimension=smoother.compute_effective_dimension(group),
                loo_rmse=float(loo_rmse * scales[index]) if np.isfinite(loo_rmse) else None,
                rank=smoother.rank,
                patch_size=smoother.patch_size,
            )
            yield plan.columns[index], fit


def _compute_rms(noise: float | np.ndarray) -> float:
    return float(np.hypot.reduce(np.atleast_1d(noise)) / np.sqrt(np.size(noise)))


def _check_fit(
    problem: RegressionProblem, samples: Samples, plan: FitPlan
) -> Iterator[SolverWarning]:
    """Warn if the data contradict the caller's R and σ, or if the filter ran out of iterations."""
    if problem.norm_bound is not None:
        norm = (plan.smoother.compute_min_norm(plan.noises) * samples.scales[plan.columns]).max()
        if norm > problem.norm_bound:
            yield SolverWarning(
                "norm_bound_contradicted",
                t"Fitting the values at this noise level needs a norm of at least {norm:.3g}, so "
                t"the bounds fail. Increase or omit {'norm_bound':option} or {'noise':option}.",
            )
    regularization = min(group.regularization for group in plan.groups)
    if problem.filter.is_at_iteration_limit(regularization, plan.smoother.likelihood.kappa):
        yield SolverWarning(
            "iteration_limit",
            t"The filter reached its limit of {MAX_NU_ITERATIONS} iterations and may oversmooth. "
            t"Use {('filter.name', 'showalter'):option} or a lower {'kernel.length_scale':option}.",
        )
