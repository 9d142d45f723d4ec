"""A graph's spectrum, and sweeps over s and ε."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, StrictBool

from api_schemas.arrays import Floats
from api_schemas.base import (
    Count,
    Positive,
    Response,
    WarningDetail,
    make_optional_field,
    with_example,
)
from api_schemas.graph import EXAMPLE_POINTS, CacheDiagnostics, Diagnostics, OnGraph
from api_schemas.propagation import Exponent, WithLabels


class SpectrumRequest(OnGraph):
    """The lowest eigenvalues of the graph's Laplacian."""

    model_config = with_example({"points": EXAMPLE_POINTS, "epsilon": 1.5, "count": 4})

    count: Count = 10
    """How many eigenvalues, counting the zeros. A smaller graph gives all that it has."""
    vectors: StrictBool = False
    """Also return the eigenvectors."""


class SpectrumResponse(Response):
    eigenvalues: Floats
    """Ascending. For the combinatorial Laplacian of an ε-graph, in the continuum scaling."""
    sup_norms: Floats
    eigenvectors: Floats | None = make_optional_field()
    """A row per eigenvalue and a column per point, of norm 1 in the graph's inner product."""
    diagnostics: Diagnostics


def _as_list(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return value if isinstance(value, list | tuple) else [value]


class SweepRequest(WithLabels):
    """Try every pair of s and ε, and recommend one."""

    model_config = with_example(
        {
            "points": list(range(30)),
            "values": {"0": 0, "29": 1},
            "s": [1, 2, 4],
            "epsilon": [1.5, 4, 20],
        }
    )

    s: Annotated[list[Exponent], Field(min_length=1), BeforeValidator(_as_list)] = Field(
        default=[1.0, 2.0, 4.0, 8.0, 16.0]
    )
    """The exponents of the Laplacian to try."""
    epsilon: Annotated[list[Positive], Field(min_length=1), BeforeValidator(_as_list)] | None = None  # type: ignore[assignment]
    """Radii, also for a stored graph's points. Without them, only s varies."""

    _overridable_options: ClassVar[tuple[str, ...]] = ("epsilon",)


class SweepResult(Response):
    s: float
    epsilon: float | None
    spikiness: float | None
    collapsed: bool | None
    """Null, like the other measurements, where the pair is too ill-conditioned to solve."""
    overshoot: float | None
    loo_error: float | None
    """The error rate of held-out labels, or for values their root mean square error."""
    reached: float | None
    """The fraction of the points that have a prediction."""


class SweepDiagnostics(Response):
    cache: CacheDiagnostics
    warnings: list[WarningDetail]


class SweepResponse(Response):
    results: list[SweepResult]
    recommended: SweepResult | None
    """Null if every pair collapses, overshoots, or leaves most points without a prediction."""
    diagnostics: SweepDiagnostics
