"""The request that certifies predictions from a random sample, and its response."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from api_schemas.arrays import Floats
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
from api_schemas.graph import EXAMPLE_POINTS, make_no_effect_error
from api_schemas.propagation import (
    EXAMPLE_LABELS,
    Class,
    Labels,
    Predictions,
    PropagateDiagnostics,
    WithExponent,
)

Probability = Annotated[float, Field(gt=0, lt=1, strict=True)]


class CertifyRequest(WithExponent):
    """Draw a sample to verify or, with `verified`, list the predictions that may be accepted."""

    model_config = with_example(
        {"points": EXAMPLE_POINTS, "labels": EXAMPLE_LABELS, "sample_size": 2}
    )

    epsilon: Positive | Auto | None = None  # type: ignore[assignment]
    """The radius of an ε-graph, or `auto`. Without it, the graph joins nearest neighbors."""
    truncate: Count | Auto | None = None
    """Keep only this many lowest eigenvectors of each component, counting the constant."""
    class_priors: Literal["balanced"] | dict[str, NonNegative] | None = None
    """The frequency of each class among all the points."""
    precision: Probability = 0.95
    """The fraction of the accepted rows that must be right."""
    confidence_level: Probability = 0.95
    """The probability, over the sample, that `precision` is met."""
    sample_size: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 500
    """The number of unlabeled rows to verify."""
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] = 0
    """Selects the sample."""
    verified: Labels | None = None
    """The true class of every row of the sample, as an object from row index to class."""

    @model_validator(mode="after")
    def _check_certify_options(self) -> Self:
        if self.values is not None:
            reason = t"Only classes can be certified, and {'values':option} are real targets."
            hint = t"Give classes as {'labels':option}."
            raise make_validation_error("invalid_value", reason, "values", hint=hint)
        if self.truncate is not None and self.blend:
            raise make_no_effect_error("blend", t"with {'truncate':option}")
        return self


class Accuracy(Response):
    """The fraction of all unlabeled rows that are right, with an interval at `confidence_level`."""

    estimate: float
    lower: float
    upper: float


class CertifyResponse(Response):
    """Without `verified`, only `sample` is set."""

    sample: list[int]
    """The rows to verify, ascending."""
    predictions: Predictions | None = make_optional_field()
    """Those of propagate. The verified classes do not change them."""
    confidence: Floats | None = make_optional_field()
    classes: list[Class] | None = make_optional_field()
    accepted: list[int] | None = make_optional_field()
    """The unlabeled rows at or above `threshold`, ascending, but for those verified as wrong."""
    threshold: float | None = None
    """The lowest accepted confidence. Null if nothing is accepted."""
    accuracy: Accuracy | None = make_optional_field()
    diagnostics: PropagateDiagnostics | None = make_optional_field()
