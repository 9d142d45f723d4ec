"""Checks that the arguments of a regression are consistent, and flattens its functionals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from solver.common.errors import InvalidInputError
from solver.common.geodesy import check_coordinates
from solver.common.unique_rows import find_unique_rows
from solver.kernel_regression.checks import require_input, require_rows
from solver.kernel_regression.functionals import Boxes, Functional, Measures, Windows
from solver.kernel_regression.limits import MAX_MATRIX_FUNCTIONAL_ENTRIES, check_count
from solver.kernel_regression.problem import RegressionOptions, RegressionProblem
from solver.kernel_regression.terms import BoxTerm, PointTerm, SumTerm, Term, WindowTerm

type Leaf = tuple[PointTerm | BoxTerm | WindowTerm, float, str]
"""A term that is not a sum, the product of the weights of the sums around it, and its path."""


def _to_vector(numbers: np.ndarray, length: int, path: str, unit: str) -> np.ndarray:
    if numbers.shape != (length,):
        reason = f"Expected a flat list of length {length}, with one number per {unit}."
        raise InvalidInputError("shape_mismatch", reason, path)
    return numbers.astype(np.float64)


def _validate_noise(noise: float | np.ndarray | None, count: int) -> float | np.ndarray | None:
    """Return per-row noise as float64, or as one number if all rows have the same."""
    if not isinstance(noise, np.ndarray):
        return noise
    if noise.shape != (count,):
        reason = (
            t"Expected one number, or a flat list of {count}: one per row of {'values':option}."
        )
        row = min(len(noise), count) if noise.ndim == 1 else 0
        raise InvalidInputError("shape_mismatch", reason, "noise", row=row)
    require_rows(noise >= 0, "noise", "A standard deviation must not be negative.")
    return noise.astype(np.float64) if np.ptp(noise.astype(np.float64)) else float(noise[0])


def _flatten_term(term: Term, path: str, weight: float = 1.0) -> Iterator[Leaf]:
    if isinstance(term, SumTerm):
        weights = _to_vector(term.weights, len(term.terms), f"{path}.weights", "term")
        for index, factor in enumerate(weights.tolist()):
            yield from _flatten_term(term.terms[index], f"{path}.terms.{index}", weight * factor)
    else:
        yield term, weight, path


def _merge_measures(rows: list[tuple[Measures, float]]) -> tuple[Measures, np.ndarray]:
    """Stack measures of one type, and merge equal ones: the cost is quadratic in their number."""
    table = np.array([np.hstack([*vars(measure).values()])[0] for measure, _ in rows])
    first, group = find_unique_rows(table)
    weights = np.bincount(group, [weight for _, weight in rows])
    return type(rows[0][0])(*np.hsplit(table[first], 2)), weights


class _CoordinateValidator:
    """Validates locations that are coordinates in the space of the points."""

    def __init__(self, points: np.ndarray, options: RegressionOptions, dimension: int) -> None:
        self.points, self.options, self.dimension = points, options, dimension

    def validate_locations(self, rows: np.ndarray, path: str) -> np.ndarray:
        if rows.shape[1] != self.dimension:
            reason = t"{path:option} has {rows.shape[1]} columns, but needs {self.dimension}."
            raise InvalidInputError("shape_mismatch", reason, path)
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        if self.options.haversine:
            try:
                check_coordinates(rows, path)
            except InvalidInputError as error:
                error.code = "invalid_value"  # the code of every invalid location in a regression
                raise
        if self.options.operator:
            self.options.operator.check_locations(rows, path)
        return rows

    def validate_location(self, numbers: np.ndarray, path: str) -> np.ndarray:
        vector = _to_vector(numbers, self.dimension, path, "axis")
        return self.validate_locations(vector[None], path)

    def validate_queries(self, queries: np.ndarray | None) -> np.ndarray:
        return self.points if queries is None else self.validate_locations(queries, "queries")

    def validate_box(self, box: BoxTerm, path: str, inclusive: bool = False) -> Boxes:
        lower = self.validate_location(box.lower, f"{path}.lower")
        upper = self.validate_location(box.upper, f"{path}.upper")
        is_ordered = lower <= upper if inclusive else lower < upper
        reason = t"Must exceed {f'{path}.lower':option} on axis {is_ordered.argmin()}."
        require_input(is_ordered.all(), f"{path}.upper", reason)
        return Boxes(lower, upper)

    def validate_window(self, window: WindowTerm, path: str) -> Windows:
        width = window.width if isinstance(window.width, list) else [window.width] * self.dimension
        widths = _to_vector(np.array(width), self.dimension, f"{path}.width", "axis")
        return Windows(self.validate_location(window.center, f"{path}.center"), widths[None])

    def validate_measure(self, term: BoxTerm | WindowTerm, path: str) -> Measures:
        reason = t"{('metric', 'haversine'):option} does not support boxes or windows."
        hint = "Use a point sum over a grid of the region."
        require_input(not self.options.haversine, path, reason, hint)
        is_supported = self.options.kernel != "wendland" or self.dimension == 1
        reason = t"{('kernel.name', 'wendland'):option} supports averages in one dimension only."
        require_input(is_supported, path, reason, "Use a Matérn kernel.")
        if isinstance(term, BoxTerm):
            return self.validate_box(term, path)
        return self.validate_window(term, path)

    def build_functional(self, leaves: list[Leaf]) -> Functional:
        atoms, atom_weights = [np.empty((0, self.dimension))], [np.empty(0)]
        by_type = defaultdict(list)
        for term, weight, path in leaves:
            if isinstance(term, PointTerm):
                is_bounded = self.options.operator is None or term.target == "g"
                reason = t"With {'operator':option}, point values of f have no error bound."
                hint = t"Use a box_average, or set {(f'{path}.target', 'g'):option}."
                require_input(is_bounded, f"{path}.target", reason, hint)
                atoms.append(self.validate_locations(term.points, f"{path}.points"))
                weights = _to_vector(term.weights, len(term.points), f"{path}.weights", "point")
                atom_weights.append(weight * weights)
            else:
                by_type[type(term)].append((self.validate_measure(term, path), weight))
        averages = tuple(map(_merge_measures, by_type.values()))
        return Functional(np.concatenate(atoms), np.concatenate(atom_weights), averages)


class _IndexValidator(_CoordinateValidator):
    """Validates locations that are indices of the vector f. `points` is the operator's matrix."""

    def validate_indices(self, rows: np.ndarray, count: int, path: str) -> np.ndarray:
        numbers = self.validate_locations(rows, path)[:, 0]
        is_index = (numbers >= 0) & (numbers < count) & (numbers == np.rint(numbers))
        require_rows(is_index, path, f"Expected an integer from 0 to {count - 1}.")
        return numbers.astype(np.intp)

    def validate_queries(self, queries: np.ndarray | None) -> np.ndarray:
        count = self.points.shape[1]
        if queries is None:
            return np.arange(count)[:, None]
        return self.validate_indices(queries, count, "queries")[:, None]

    def build_functional(self, leaves: list[Leaf]) -> Functional:
        vector = sum(weight * self._build_vector(term, path) for term, weight, path in leaves)
        return Functional(np.atleast_2d(vector), np.ones(1))

    def _build_vector(self, term: PointTerm | BoxTerm | WindowTerm, path: str) -> np.ndarray:
        """Return the vector whose inner product with f is `term`."""
        count, indices = self.points.shape[1], np.arange(self.points.shape[1])
        if isinstance(term, PointTerm):
            weights = _to_vector(term.weights, len(term.points), f"{path}.weights", "point")
            size = len(self.points) if term.target == "g" else count
            indices = self.validate_indices(term.points, size, f"{path}.points")
            vector = np.bincount(indices, weights, size)
            return vector @ self.points if term.target == "g" else vector
        if isinstance(term, BoxTerm):
            box = self.validate_box(term, path, inclusive=True)
            weights = (indices >= box.lower[0]) & (indices <= box.upper[0])
            is_valid = box.lower.item() > -1 and box.upper.item() < count and weights.any()
            require_input(is_valid, path, f"Must contain an index, and lie in 0 to {count - 1}.")
        else:
            window = self.validate_window(term, path)
            is_valid = 0 <= window.center.item() <= count - 1
            require_input(is_valid, f"{path}.center", f"Must lie in 0 to {count - 1}.")
            squared = np.square(indices - window.center[0])
            weights = np.exp((squared.min() - squared) / (2 * window.width[0] ** 2))
        return weights / weights.sum()


def build_problem(
    points: np.ndarray,
    values: np.ndarray,
    queries: np.ndarray | None,
    functionals: Sequence[Term],
    domain: BoxTerm | None,
    options: RegressionOptions,
) -> RegressionProblem:
    """Validate the arguments of `fit_kernel_regression`, and convert them to float64."""
    points, operator = np.ascontiguousarray(points, dtype=np.float64), options.operator
    count, dimension = points.shape
    if operator:
        operator.check_points(points)
    if len(values) != count:
        reason = t"{'values':option} has {len(values)} rows, but needs {count}, one per sample."
        raise InvalidInputError("shape_mismatch", reason, "values")
    trees = [[*_flatten_term(term, f"functionals.{i}")] for i, term in enumerate(functionals)]
    if operator and operator.is_discrete:
        validator: _CoordinateValidator = _IndexValidator(points, options, 1)
        entry_count, unit = sum(map(len, trees)) * dimension, "terms times matrix columns"
        check_count(entry_count, MAX_MATRIX_FUNCTIONAL_ENTRIES, unit, "functionals")
    else:
        validator = _CoordinateValidator(points, options, dimension)
        validator.validate_locations(points, "points")
    if isinstance(options.length_scale, list):
        reason = t"{('metric', 'haversine'):option} takes one number, in km."
        require_input(not options.haversine, "kernel.length_scale", reason)
        _to_vector(np.array(options.length_scale), dimension, "kernel.length_scale", "axis")
    values, noise = (
        values.reshape(count, -1).astype(np.float64),
        _validate_noise(options.noise, count),
    )
    require_input(
        not np.isnan(values).all(axis=0).any(), "values", "Every sample of an output is missing."
    )
    return RegressionProblem(
        **vars(replace(options, noise=noise)),
        query_noise=noise if queries is None and isinstance(noise, np.ndarray) else None,
        points=points,
        values=values,
        functionals=tuple(map(validator.build_functional, trees)),
        queries=validator.validate_queries(queries),
        domain=validator.validate_box(domain, "domain") if domain else None,
    )
