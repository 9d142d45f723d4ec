"""Requests that suggest points to label, and audit existing labels."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from api_schemas.base import Count, Response, with_example
from api_schemas.graph import EXAMPLE_POINTS, Diagnostics, OnGraph
from api_schemas.propagation import EXAMPLE_LABELS, Class, ModelDiagnostics, WithExponent

RowIndex = Annotated[int, Field(ge=0, le=2**31 - 1)]


class SuggestRequest(WithExponent):
    """Select the points that are most useful to label. The labels may be empty or omitted."""

    model_config = with_example({"points": EXAMPLE_POINTS, "labels": EXAMPLE_LABELS, "count": 2})

    count: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 10
    exclude: list[RowIndex] | None = None
    """Rows not to suggest, such as those that are being labeled elsewhere."""

    _requires_labels: ClassVar[bool] = False


class SuggestResponse(Response):
    indices: list[int]
    """Row indices, best first. Fewer than `count` only if no more are unlabeled."""
    diagnostics: Diagnostics


class NearestRowsRequest(OnGraph):
    """Find the rows that are nearest to one row, in the metric of the graph."""

    model_config = with_example({"points": EXAMPLE_POINTS, "index": 1, "candidates": [0, 3]})

    index: RowIndex
    candidates: list[RowIndex]
    """The rows to choose from, such as the labeled ones. `index` itself is never returned."""
    count: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 5


class NearestRowsResponse(Response):
    indices: list[int]
    """Nearest first."""


class AuditRequest(WithExponent):
    """Find the labels that the others contradict."""

    model_config = with_example({"points": list(range(12)), "labels": [*"aabaaa", *"bbbbbb"]})

    count: Count | None = None
    """List this many labels, suspect or not. By default, all the suspect ones."""


class Suspect(Response):
    index: int
    given: Class | float | list[float]
    suggested: Class | float | list[float]
    """The best other class, or for values the prediction, without this label."""
    score: float
    """For labels, the log-odds that the label is wrong: suspect above 0. For values, the
    error in robust standard deviations: suspect above 3.5."""


class AuditDiagnostics(Diagnostics):
    solver: ModelDiagnostics


class AuditResponse(Response):
    suspects: list[Suspect]
    """Highest score first."""
    loo_accuracy: float | None
    """For labels: the fraction that the others predict correctly."""
    loo_rmse: float | None
    """For values: the root mean square error of those predictions."""
    method: Literal["leave_one_out", "cross_validation"]
    diagnostics: AuditDiagnostics
