"""Requests that carry labels, and the response of a propagation."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    Field,
    PlainValidator,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    WithJsonSchema,
    model_validator,
)

from api_schemas.arrays import NUMBER, Floats, make_list_schema
from api_schemas.base import (
    Auto,
    Count,
    NonNegative,
    Positive,
    Response,
    make_optional_field,
    make_validation_error,
    with_example,
)
from api_schemas.features import Queries
from api_schemas.graph import EXAMPLE_POINTS, Diagnostics, OnGraph, make_no_effect_error

EXAMPLE_LABELS = ["cat", None, None, "dog", None, None]
_CLASS = {"type": ["string", "integer", "boolean", "null"]}
_VALUE = {"anyOf": [NUMBER, make_list_schema(NUMBER), {"type": "null"}]}


def _check_entries(value: Any) -> Any:
    if isinstance(value, list | dict) or (isinstance(value, np.ndarray) and value.ndim):
        return value
    reason = "Expected a list with an entry per point, or an object from row index to entry."
    raise make_validation_error("invalid_type", reason)


def _make_entries_schema(entry: dict[str, Any]) -> WithJsonSchema:
    by_row = {"type": "object", "additionalProperties": entry}
    return WithJsonSchema({"anyOf": [make_list_schema(entry), by_row]})


Labels = Annotated[Any, PlainValidator(_check_entries), _make_entries_schema(_CLASS)]
Values = Annotated[Any, PlainValidator(_check_entries), _make_entries_schema(_VALUE)]
Class = StrictBool | StrictInt | StrictStr
Predictions = Annotated[Any, WithJsonSchema(make_list_schema({"anyOf": [_CLASS, _VALUE]}))]
TopClasses = Annotated[Any, WithJsonSchema(make_list_schema(make_list_schema(_CLASS)))]
Exponent = Annotated[float, Field(gt=0, le=1e6, strict=True)]
Weight = Annotated[float, Field(ge=0, le=1e12, strict=True)]


class WithLabels(OnGraph):
    """A graph, and the labels or values of some of its points."""

    labels: Labels | None = None
    """Classes: strings, integers or booleans. A list with null for unlabeled, or an object from row
    index to class."""
    values: Values | None = None
    """Real targets instead of `labels`: numbers, or vectors of one length."""
    unlabeled: StrictBool | StrictInt | StrictFloat | StrictStr | None = None
    """An additional marker for unlabeled points, such as scikit-learn's -1."""
    blend: Weight | Auto | None = None
    """The weight of the feature kernel. By default `auto` where `s` is, on a nearest-neighbor
    graph, and otherwise 0."""
    noise: Annotated[float, Field(ge=0, le=1e150, strict=True)] | Auto | None = None
    """For `values`, their standard deviation. By default `auto` where `s` is, else 0."""

    _requires_labels: ClassVar[bool] = True

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        either = t"Give {'labels':option} for classes or {'values':option} for real targets"
        if self.labels is not None and self.values is not None:
            raise make_validation_error("one_kind", t"{either}, not both.", "values")
        if self.labels is None and self.values is None and self._requires_labels:
            raise make_validation_error("no_labels", t"{either}.", "labels")
        if self.labels is not None and self.noise is not None:
            raise make_no_effect_error("noise", t"on {'labels':option}, only on {'values':option}")
        return self


class WithExponent(WithLabels):
    s: Exponent | Auto = "auto"
    """The Laplacian's exponent. A number means the plain minimizer, unless `blend` is given."""


class PropagateRequest(WithExponent):
    """Label every point."""

    model_config = with_example({"points": EXAMPLE_POINTS, "labels": EXAMPLE_LABELS})

    epsilon: Positive | Auto | None = None  # type: ignore[assignment]
    """The radius of an ε-graph, or `auto`. Without it, the graph joins nearest neighbors."""
    truncate: Count | Auto | None = None
    """Keep only this many lowest eigenvectors of each component, counting the constant."""
    class_priors: Literal["balanced"] | dict[str, NonNegative] | None = None
    """The frequency of each class among all the points."""
    queries: Queries | None = None
    """New rows in the form of `points` or `texts`, predicted without joining the graph."""
    scores: StrictBool = False
    """Also return the minimizer's values, a column per class, before any priors."""
    top_k: Count | None = None
    """Also return this many most probable classes of each point, with their probabilities."""

    @model_validator(mode="after")
    def _check_solve_options(self) -> Self:
        for name in ("class_priors", "top_k"):
            if self.values is not None and getattr(self, name) is not None:
                raise make_no_effect_error(name, t"on real {'values':option}")
        for name in ("blend", "noise"):
            if self.truncate is not None and getattr(self, name):
                raise make_no_effect_error(name, t"with {'truncate':option}")
        return self


class ModelDiagnostics(Response):
    s: float
    blend: float


class SolverAttempt(Response):
    """One method that was tried. `engine` and `solver` are null if the eigensolver failed."""

    stage: str
    """The source of the eigenpairs: `default`, `float64`, `precise`, `extended`, `full` or
    `truncated`."""
    engine: str | None
    solver: str | None
    """`kriging`, `spectral`, `direct` or `conjugate_gradient`."""
    outcome: Literal["converged", "inaccurate", "failed"]
    error_estimate: float | None


class SolverDiagnostics(ModelDiagnostics):
    method: Literal["dense", "polynomial", "factorization", "constant"]
    """The engine of the largest component that needed one."""
    attempts: list[SolverAttempt] = Field(default_factory=list)
    """The methods tried on that component, in order. The most accurate one gives the result."""
    discriminant: float = 0.0
    """The weight of the transductive discriminant in the class scores."""
    noise: float | None
    truncate: int | None
    energy: float | None
    error_estimate: float
    """The largest error of any entry, relative to the range of the labels."""
    seconds: float


class Thresholds(Response):
    """The theory's orders of ε, in the data's units. Their constants are unknown."""

    too_sparse_below: float
    ill_posed_above: float
    supported_below: float
    proven_above: float | None
    proven_below: float | None


class RegimeDiagnostics(Response):
    spikiness: float | None
    """0 is smooth around the labels; 1 is a constant with a spike at each."""
    collapsed: bool
    overshoot: float | None
    """The range of the solution over the range of the labels."""
    intrinsic_dimension: float | None
    """Estimated from neighbor distances, unless given."""
    connectivity_radius: float | None
    """The smallest `epsilon` that connects all the points."""
    theory: Literal["too_sparse", "ill_posed", "proven", "supported", "open"] | None
    thresholds: Thresholds | None


class PropagateDiagnostics(Diagnostics):
    solver: SolverDiagnostics
    regime: RegimeDiagnostics


class Predicted(Response):
    predictions: Predictions
    """Classes, or numbers or vectors for `values`. Null where no label reaches."""
    confidence: Floats | None = make_optional_field()
    """For `labels`: the estimated probability that the prediction is correct."""
    std: Floats | None = make_optional_field()
    """For `values`: the standard deviation of the error, including any estimated noise."""
    scores: Floats | None = make_optional_field()
    top_classes: TopClasses | None = make_optional_field()
    """With `top_k`: each point's most probable classes, best first."""
    top_probabilities: Floats | None = make_optional_field()
    """Their probabilities. The first is `confidence`."""
    novelty: Floats | None = make_optional_field()
    """For `queries`: the fraction of the graph's points that are closer to their nearest neighbor
    than the query is."""


class PropagateResponse(Predicted):
    classes: list[Class] | None = make_optional_field()
    """Sorted. They order the columns of `scores`."""
    queries: Predicted | None = make_optional_field()
    diagnostics: PropagateDiagnostics
