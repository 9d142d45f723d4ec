"""The projection of points to two dimensions, for plotting."""

from typing import Literal, Self

from pydantic import model_validator

from api_schemas.arrays import Floats
from api_schemas.base import Response, with_example
from api_schemas.graph import OnGraph, make_no_effect_error


class ProjectionRequest(OnGraph):
    """Project points to the plane. The graph options say how distances are measured."""

    model_config = with_example({"points": [[0, 0, 0], [0, 1, 0], [9, 9, 1], [9, 8, 1]]})

    method: Literal["auto", "principal", "neighbors"] = "auto"
    """`principal` is PCA. `neighbors` is a force-directed graph layout, which separates clusters
    but distorts long distances. `auto` leaves one or two columns as they are, and takes the
    principal axes where they keep most of the variance."""

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.period is not None:
            raise make_no_effect_error("period", "on a projection")
        return self


class Radii(Response):
    """The range of `epsilon` worth trying on these points."""

    low: float
    """Connects all points but outliers."""
    high: float
    """The largest that is quick to solve on."""


class ProjectionResponse(Response):
    coordinates: Floats
    """A row of two numbers per point, in no particular unit."""
    method: Literal["as_given", "principal", "neighbors"]
    explained: float | None
    """The fraction of the variance that is kept. Null for `neighbors`."""
    radii: Radii
