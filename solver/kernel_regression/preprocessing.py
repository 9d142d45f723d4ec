"""Centers, weights and standardizes the values, and removes duplicate rows."""

from dataclasses import dataclass

import numpy as np

from solver.common.arrays import make_generator
from solver.common.errors import InvalidInputError, SolverWarning
from solver.common.geodesy import to_cartesian
from solver.common.unique_rows import find_unique_rows
from solver.kernel_regression.problem import MAX_DENSE_SAMPLES, RegressionProblem

MIN_ESTIMATION_ROWS = 3  # offset, amplitude and noise are all unknown
MIN_RELIABLE_ROWS = 20  # estimated bounds undercover with fewer distinct points
MIN_DUPLICATE_FRACTION = 0.8  # of repeated points with equal values; noisy ones rarely agree
MAX_COLLISION_RATE = 0.01  # the probability that two distinct points have equal continuous values
MAX_CHANCE_AGREEMENT = 1e-3  # the probability that independent readings agree as the repeats do
MIN_RELATIVE_NOISE = 1e-5  # of a row, to the norm bound or the spread; keeps its weight finite

_CERTIFY = t"set {'noise':option}, {'norm_bound':option} and {'kernel.length_scale':option}"


@dataclass(frozen=True)
class Samples:
    """The caller's values times `row_weights` are offsets · constant + scales · values."""

    points: np.ndarray
    values: np.ndarray
    row_weights: np.ndarray  # reference_noise over each row's σ, with a mean square of 1
    reference_noise: float  # the caller's σ at a row weight of 1, or 0
    offsets: np.ndarray
    scales: np.ndarray
    constant: np.ndarray | None  # the samples of f = 1, if the offset is fitted
    noise: np.ndarray | None  # `reference_noise` over `scales`, if the caller gives σ
    resolution: np.ndarray  # the rounding error of one of the caller's values
    original_rows: np.ndarray | slice  # the rows of `points` that are not duplicates
    multiplicity: float  # the mean number of occurrences of a row
    warnings: tuple[SolverWarning, ...]


def _are_duplicates(values: np.ndarray, agrees: np.ndarray) -> bool:
    """Whether repeated points agree too often to be independent readings.

    `values` has one row per distinct point, and `agrees` one entry per repeated point. Discrete
    values agree by chance, so they are duplicates only if no repeated point contradicts that.
    """
    counts = np.bincount(find_unique_rows(values)[1])
    collision_rate = counts @ (counts - 1) / (len(values) * (len(values) - 1))
    min_fraction = MIN_DUPLICATE_FRACTION if collision_rate < MAX_COLLISION_RATE else 1
    return agrees.mean() >= min_fraction and collision_rate ** agrees.sum() < MAX_CHANCE_AGREEMENT


def _compute_row_weights(problem: RegressionProblem) -> tuple[np.ndarray, float]:
    """Return the fields `row_weights` and `reference_noise` of `Samples`."""
    if not isinstance(problem.noise, np.ndarray):
        return np.ones(len(problem.points)), problem.noise or 0.0
    deviations = np.abs(problem.values - np.median(problem.values, axis=0))
    spread = problem.norm_bound or np.median(deviations, axis=0).min() or problem.noise.max()
    noise = np.maximum(problem.noise, max(MIN_RELATIVE_NOISE * spread, 1e-150))
    weights = np.maximum(noise.min() / noise, 1e-50)
    norm = np.sqrt(np.square(weights).mean())
    return weights / norm, float(noise.min() / norm)


def _find_originals(
    problem: RegressionProblem,
    row_numbers: np.ndarray,
    first: np.ndarray,
    group: np.ndarray,
    warnings: list[SolverWarning],
) -> np.ndarray:
    """Return for each row the row that it duplicates, or itself. Appends to `warnings`."""
    rows = np.arange(len(group))
    differs = (problem.values != problem.values[first[group]]).any(axis=1)
    if differs.any() and problem.is_exact:
        original, repeat = row_numbers[[first[group[differs.argmax()]], differs.argmax()]].tolist()
        cause = t"The point of {original:row} recurs in {repeat:row} with another value"
        hint = t"Use {('filter.name', 'tikhonov'):option} and omit {'noise':option}."
        message = t"{cause}, so the fit there is their mean. {hint}"
        warnings.append(SolverWarning("conflicting_values", message))
    is_repeated, agrees = np.bincount(group) > 1, np.bincount(group, differs) == 0
    if problem.noise is not None or len(first) < MIN_ESTIMATION_ROWS or not is_repeated.any():
        return rows
    if not _are_duplicates(problem.values[first], agrees[is_repeated]):
        return rows
    originals = np.where(agrees[group], first[group], rows)
    cause = t"{np.sum(originals != rows)} rows repeat the point and value of another row"
    message = t"{cause}, and count as duplicates. Set {'noise':option} if they are independent."
    warnings.append(SolverWarning("duplicate_rows", message))
    return originals


def prepare_samples(problem: RegressionProblem, row_numbers: np.ndarray) -> Samples:
    """Above MAX_DENSE_SAMPLES the rows are shuffled, so that every block is a random sample.

    `row_numbers` holds the caller's index of each row of `problem`, for messages.
    """
    # Kernels use the chord: as functions of the arc, the smooth ones are not positive definite.
    points = to_cartesian(problem.points) if problem.haversine else problem.points
    if len(points) < MIN_ESTIMATION_ROWS and not problem.is_certified:
        reason = f"Estimating noise and smoothness needs at least {MIN_ESTIMATION_ROWS} rows."
        hint = t"Add rows, or {_CERTIFY}."
        raise InvalidInputError("too_few_points", reason, "values", hint=hint)
    first, group = find_unique_rows(points)
    warnings: list[SolverWarning] = []
    originals = _find_originals(problem, row_numbers, first, group, warnings)
    # Duplicates drive the maximum-likelihood noise to zero. A fixed λ refers to all rows, so in
    # that case they are excluded from the pilot only.
    rows = np.arange(len(points))
    if problem.filter.regularization is None and problem.filter.iterations is None:
        rows = rows[originals == rows]
    if len(rows) > MAX_DENSE_SAMPLES:
        rows = make_generator().permutation(rows)
    row_weights, reference_noise = _compute_row_weights(problem)
    points, row_weights, originals = points[rows], row_weights[rows], originals[rows]
    values = problem.values[rows] * row_weights[:, None]
    multiplicity = float(np.bincount(originals)[originals].mean())

    operator, center = problem.operator, problem.center
    constant = row_weights * (operator.sample_constant(points) if operator else 1)
    if center and operator and operator.is_constant_unobservable(points):
        center = False
        message = t"Matrix rows sum to 0, so no offset is fitted. Set {('center', False):option}."
        warnings.append(SolverWarning("offset_unobservable", message))
    offsets, magnitudes = np.zeros(values.shape[1]), np.abs(values).max(axis=0)
    if center:
        dual = constant / (constant @ constant)
        for _ in range(2):  # the second pass removes the rounding error of the first
            step = dual @ values
            offsets, values = offsets + step, values - np.outer(constant, step)
    max_abs = np.abs(values).max(axis=0)
    varies = max_abs > np.maximum(1e-15 * magnitudes, 1e-290)
    values = values * varies
    scales = max_abs * np.sqrt(np.square(values / np.where(varies, max_abs, 1)).mean(axis=0))
    scales = np.maximum(scales, reference_noise)
    scales[scales == 0] = 1

    if len(first) < MIN_RELIABLE_ROWS and not problem.is_certified:
        cause = f"Bounds estimated from fewer than {MIN_RELIABLE_ROWS} points can be too narrow."
        message = t"{cause} Add distinct points, or {_CERTIFY}."
        warnings.append(SolverWarning("few_points", message))
    return Samples(
        points=points,
        values=values / scales,
        row_weights=row_weights,
        reference_noise=reference_noise,
        offsets=offsets,
        scales=scales,
        constant=constant if center else None,
        noise=None if problem.noise is None else reference_noise / scales,
        resolution=np.finfo(np.float64).eps * magnitudes * varies,
        original_rows=np.flatnonzero(originals == rows) if multiplicity > 1 else slice(None),
        multiplicity=multiplicity,
        warnings=tuple(warnings),
    )
