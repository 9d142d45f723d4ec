"""Request and response of kernel regression."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    TypeAdapter,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from api_schemas.arrays import (
    MAX_MAGNITUDE,
    NUMBER,
    NUMBER_OR_NULL,
    Floats,
    Numbers,
    Points,
    make_list_schema,
    parse_numeric_array,
)
from api_schemas.base import (
    Auto,
    CacheStatus,
    NonNegative,
    Positive,
    Request,
    Response,
    WarningDetail,
    make_validation_error,
    with_example,
)
from api_schemas.features import Features, Queries, WithFeatures
from api_schemas.messages import Message

KernelName = Literal[
    "matern12", "matern32", "matern52", "wendland", "gaussian", "inverse_multiquadric"
]
FilterName = Literal[
    "tikhonov",
    "iterated_tikhonov",
    "cutoff",
    "landweber",
    "nu_method",
    "showalter",
    "interpolation",
]


def _check_magnitude(number: float) -> float:
    if number and not 1 / MAX_MAGNITUDE <= abs(number) <= MAX_MAGNITUDE:
        reason = f"The magnitude must be from {1 / MAX_MAGNITUDE:g} to {MAX_MAGNITUDE:g}."
        raise make_validation_error("invalid_value", reason)
    return number


def _reject_conflicts(conflicts: Sequence[tuple[object, str, Message]], prefix: str = "") -> None:
    """Raise for the first (condition, field, reason) that holds. `prefix` is the model's path."""
    for condition, field, reason in conflicts:
        if condition:
            hint = t"Remove {prefix + field:option}."
            raise make_validation_error("conflicting_options", reason, field, hint=hint)


_MAX_NU_ITERATIONS = 10_000
_IN_RANGE = AfterValidator(_check_magnitude)
Size = Annotated[Positive, _IN_RANGE]
Lengths = Size | Annotated[list[Size], Field(min_length=1)]
_NoiseLevel = Annotated[NonNegative, _IN_RANGE]
_NOISE_LEVEL = TypeAdapter(_NoiseLevel, config=ConfigDict(allow_inf_nan=False))


def _fill_nulls(row: Any) -> Any:
    if isinstance(row, list | tuple):
        return [0 if cell is None else cell for cell in row]
    return 0 if row is None else row


def _parse_samples(value: Any) -> np.ndarray:
    """Like `parse_numeric_array`, but a null row or entry becomes NaN."""
    if not isinstance(value, list | tuple):
        return parse_numeric_array(value)
    first = next((row for row in value if row is not None), None)
    null_row = [None] * len(first) if isinstance(first, list | tuple | np.ndarray) else None
    rows = [null_row if row is None else row for row in value]
    array = parse_numeric_array(list(map(_fill_nulls, rows)))
    is_missing = np.equal(np.array(rows, dtype=object), np.array(None))
    return np.where(is_missing, np.nan, array) if is_missing.any() else array


_SAMPLES_SCHEMA = WithJsonSchema(
    make_list_schema({"anyOf": [NUMBER_OR_NULL, make_list_schema(NUMBER_OR_NULL)]})
)
Samples = Annotated[np.ndarray, PlainValidator(_parse_samples), _SAMPLES_SCHEMA]
Intervals = Annotated[
    Floats,
    WithJsonSchema(
        make_list_schema(make_list_schema({"anyOf": [NUMBER, make_list_schema(NUMBER)]}))
    ),
]


class KernelChoice(Request):
    name: KernelName = "matern52"
    length_scale: Lengths | Auto = "auto"
    """One number, or one per axis; in km with `haversine`. `auto` maximizes the likelihood."""


class FilterChoice(Request):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    name: FilterName = "tikhonov"
    lambda_: Size | Auto = Field("auto", alias="lambda")
    """The regularization parameter λ, on the scale of the Gram matrix divided by n."""
    order: int = Field(2, ge=1, le=10**6, strict=True)
    """The number of iterations of `iterated_tikhonov`."""
    iterations: int | None = Field(None, ge=1, le=10**13, strict=True)
    """Steps of `landweber` or `nu_method` (at most 10,000), instead of `lambda`."""
    nu: float = Field(1.0, ge=0.5, le=100, strict=True)
    """The qualification of `nu_method`."""

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        name, has_iterations, has_lambda = self.name, bool(self.iterations), self.lambda_ != "auto"
        unused = t"{('filter.name', name):option} does not use this option."
        exclusive = t"{'filter.iterations':option} and {'filter.lambda':option} both set λ."
        is_too_many = name == "nu_method" and (self.iterations or 0) > _MAX_NU_ITERATIONS
        too_many = t"{('filter.name', name):option} takes at most {_MAX_NU_ITERATIONS} iterations."
        conflicts = [
            (has_iterations and name not in ("landweber", "nu_method"), "iterations", unused),
            (has_iterations and has_lambda, "iterations", exclusive),
            (is_too_many, "iterations", too_many),
            (has_lambda and name == "interpolation", "lambda", unused),
            (self.order != 2 and name != "iterated_tikhonov", "order", unused),
            (self.nu != 1 and name != "nu_method", "nu", unused),
        ]
        _reject_conflicts(conflicts, "filter.")
        return self


class Box(Request):
    lower: Numbers
    upper: Numbers


class BoxAverage(Box):
    """The mean over a box. With a matrix, over the indices from `lower` to `upper` inclusive."""

    kind: Literal["box_average"]


class PointSum(Request):
    """The sum of weights[j] times the value at points[j]."""

    kind: Literal["points"]
    points: Points
    weights: Numbers
    target: Literal["f", "g"] = "f"
    """With an operator, `g` sums the measured function instead of the unknown one."""


class GaussianWindow(Request):
    """The mean under a normal density."""

    kind: Literal["gaussian_window"]
    center: Numbers
    width: Lengths
    """The standard deviation: one number, or one for each axis."""


class FunctionalSum(Request):
    """The sum of weights[j] times terms[j], bounded as a whole."""

    kind: Literal["sum"]
    terms: list[AnyFunctional] = Field(min_length=1)
    weights: Numbers


AnyFunctional = Annotated[
    PointSum | BoxAverage | GaussianWindow | FunctionalSum, Field(discriminator="kind")
]


class IntegrationOperator(Request):
    """Each value is the integral of f from `origin` to its point, on a line."""

    name: Literal["integration"]
    origin: Annotated[float, Field(strict=True), _IN_RANGE] = 0.0


class BlurOperator(Request):
    """Each value is the mean of f under a normal density around its point."""

    name: Literal["gaussian_blur"]
    width: Size
    """The blur's standard deviation."""


class MatrixOperator(Request):
    """values = matrix · f for a vector f, which queries and functionals address by index."""

    name: Literal["matrix"]
    matrix: Points


AnyOperator = Annotated[
    IntegrationOperator | BlurOperator | MatrixOperator, Field(discriminator="name")
]

_EXAMPLE: dict[str, Any] = {
    "points": [0, 0.25, 0.5, 0.75, 1],
    "values": [0, 0.9, 0.1, -1, 0],
    "queries": [0.6],
    "kernel": {"name": "matern52", "length_scale": 0.3},
    "noise": 0.1,
    "norm_bound": 3,
    "functionals": [{"kind": "box_average", "lower": [0], "upper": [0.5]}],
}


class KernelRegressionRequest(WithFeatures):
    """Noisy samples of a function, and the values, averages and sums to estimate."""

    model_config = with_example(_EXAMPLE)

    points: Features | None = None
    """n rows of d numbers, a flat list of numbers or ISO dates, or a table. Omitted with a
    matrix operator."""
    values: Samples
    """n samples, or n rows with one sample per output. Null marks a missing sample."""
    queries: Queries | None = None
    """Where to predict. By default, at the points."""
    functionals: list[AnyFunctional] = Field(default_factory=list)
    """Averages and weighted sums to estimate, each with its own bound."""
    metric: Literal["euclidean", "haversine"] = "euclidean"
    """`haversine` reads rows as latitude and longitude in degrees, with distances in km."""
    domain: Box | None = None
    """The region that the fill distance refers to. By default, the points' bounding box."""
    kernel: KernelChoice | None = None
    """By default matern52, with an automatic length scale. A name alone is accepted too."""
    filter: FilterChoice = FilterChoice()
    operator: AnyOperator | None = None
    """Makes this an inverse problem: the values sample g = A f, and f is estimated."""
    center: StrictBool = True
    """Fit an offset, so that adding a constant to the function leaves the bounds unchanged."""
    confidence: float = Field(0.95, gt=0, lt=1, strict=True)
    """The probability with which each bound holds individually."""
    noise: _NoiseLevel | Numbers | None = None
    """The standard deviation of the noise in `values`, or one per row. Estimated if omitted."""
    norm_bound: Size | None = None
    """An upper bound on the function's norm. With `noise`, it makes the bounds certified."""

    @field_validator(
        "kernel", mode="before", json_schema_input_type=KernelChoice | KernelName | None
    )
    @classmethod
    def _expand_kernel_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("filter", mode="before", json_schema_input_type=FilterChoice | FilterName)
    @classmethod
    def _expand_filter_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator(
        "noise", mode="plain", json_schema_input_type=NonNegative | list[NonNegative] | None
    )
    @classmethod
    def _parse_noise(cls, value: Any) -> float | np.ndarray | None:
        """Select the branch by type, so that an error describes that branch alone."""
        if isinstance(value, list | tuple | np.ndarray):
            return parse_numeric_array(value)
        return None if value is None else _NOISE_LEVEL.validate_python(value)

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        is_matrix = isinstance(self.operator, MatrixOperator)
        if self.points is None and not is_matrix:
            raise make_validation_error(
                "missing_field", t"{'points':option} is required.", "points"
            )
        has_norm = self.operator or (self.kernel and self.kernel.length_scale != "auto")
        no_coordinates = t"{('operator.name', 'matrix'):option} has indices, not coordinates."
        no_kernel = t"{'operator':option} determines the kernel and the metric."
        no_norm = t"A norm is undefined unless {'kernel.length_scale':option} is a number."
        conflicts = [
            (is_matrix and self.points is not None, "points", no_coordinates),
            (is_matrix and self.domain, "domain", no_coordinates),
            (self.operator and self.kernel, "kernel", no_kernel),
            (self.operator and self.metric != "euclidean", "metric", no_kernel),
            (self.norm_bound and not has_norm, "norm_bound", no_norm),
        ]
        _reject_conflicts(conflicts)
        return self


PerOutput = float | list[float]


class FunctionalEstimate(Response):
    estimate: PerOutput
    error_bound: PerOutput
    bias_bound: PerOutput
    noise_bound: PerOutput


class KernelUsed(Response):
    name: KernelName
    length_scale: float | list[float]


class BoundTerms(Response):
    """The assumptions of the bounds."""

    kind: Literal["certified", "estimated"]
    """`certified` is a theorem, given the caller's noise and norm; `estimated` is calibrated."""
    confidence: float
    norm_bound: PerOutput
    noise: PerOutput
    """The root mean square over the rows, where the noise varies."""
    kernel: KernelUsed | list[KernelUsed | None] | None
    """The kernel whose norm `norm_bound` refers to. Null with an operator: the norm is L²."""


class RegressionDiagnostics(Response):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    lambda_: PerOutput = Field(alias="lambda")
    length_scale: float | list[float | list[float] | None] | None
    """A list where the axes have separate scales; with several outputs, an entry for each."""
    effective_dimension: PerOutput
    """The degrees of freedom of the fit."""
    loo_rmse: float | list[float | None] | None
    """Leave-one-out error against the noisy values: exact for tikhonov, else approximate."""
    fill_distance: float | None
    """The maximum distance from a point of the domain to the nearest sample."""
    separation_distance: float | None
    """Half the minimum distance between distinct points."""
    rank: int | None
    """The number of Nyström features, above 4,000 points."""
    patch_size: int | None = None
    """The rows in each local fit, where no feasible `rank` resolves the data."""
    rate_order: float | None
    """The Sobolev order: noise-free L² error decays as the fill distance to this power."""
    cache: dict[str, CacheStatus]
    warnings: list[WarningDetail]


class KernelRegressionResponse(Response):
    """With several outputs, each number that depends on the values is a list."""

    predictions: Floats
    error_bounds: Floats | None
    """Bias plus noise bound, for the function and not a new sample. Null with an operator."""
    bias_bounds: Floats | None
    noise_bounds: Floats | None
    prediction_intervals: Intervals | None = None
    """[lower, upper] of a new reading per query, with the local noise. Null with an operator."""
    functionals: list[FunctionalEstimate]
    bound: BoundTerms
    diagnostics: RegressionDiagnostics
