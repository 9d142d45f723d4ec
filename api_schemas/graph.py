"""Graph data, graph options, and stored graphs."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, StrictBool, WithJsonSchema, model_validator
from pydantic_core import from_json

from api_schemas.arrays import NUMBER, make_list_schema, parse_numeric_array
from api_schemas.base import (
    CacheStatus,
    Count,
    Positive,
    Request,
    Response,
    WarningDetail,
    make_optional_field,
    make_validation_error,
    with_example,
)
from api_schemas.features import ColumnUse, GraphPoints, Texts, WithFeatures
from api_schemas.messages import Message

EXAMPLE_POINTS = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]]


def _parse_edges(value: Any) -> np.ndarray:
    """Return rows [i, j, weight]. A missing weight is 1."""
    reason = "Each edge must be [i, j] or [i, j, weight]."
    if isinstance(value, list | tuple):
        for index, row in enumerate(value):
            if not isinstance(row, list | tuple) or len(row) not in (2, 3):
                raise make_validation_error("invalid_edge", reason, row=index)
        value = [row if len(row) == 3 else (*row, 1) for row in value]
    if isinstance(value, list | np.ndarray) and np.size(value[:1]) == 0:
        return np.empty((0, 3))
    edges = parse_numeric_array(value)
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise make_validation_error("invalid_edge", reason)
    return np.column_stack([edges, np.ones(len(edges))])[:, :3]


Edges = Annotated[
    np.ndarray,
    PlainValidator(_parse_edges),
    WithJsonSchema(make_list_schema({**make_list_schema(NUMBER), "minItems": 2, "maxItems": 3})),
]
Side = Annotated[float, Field(ge=1e-150, le=1e150, strict=True)]


class GraphOptions(Request):
    """How points become a graph. An option that would have no effect is rejected."""

    epsilon: Positive | None = None
    """The radius of an ε-graph. Without it, the graph joins nearest neighbors."""
    neighbors: Count | None = None
    """Neighbors per point: 10 by default, or fewer if there are fewer points."""
    weight: Literal["indicator", "tent", "gaussian"] | None = None
    """The weight function of an ε-graph: `indicator` by default."""
    laplacian: Literal["combinatorial", "random_walk"] | None = None
    """By default `combinatorial` with `epsilon`, and `random_walk` without."""
    metric: Literal["auto", "euclidean", "cosine", "haversine"] | None = None
    """By default `auto`: Euclidean, but for a nearest-neighbor graph of over 10 columns a metric
    learned from the points. `haversine` takes degrees of latitude and longitude, and gives km."""
    period: Side | Annotated[list[Side], Field(min_length=1)] | None = None
    """The side of a periodic box: one number, or one per column."""
    standardize: StrictBool | None = None
    """Scale each column to unit variance first. By default, if the columns differ in unit and
    there is no `metric`, `period` or `epsilon`."""
    intrinsic_dimension: Annotated[int, Field(ge=1, le=65_536, strict=True)] | None = None
    """The dimension of the data's manifold. It changes reported figures only."""

    @classmethod
    def from_query(cls, query: Mapping[str, list[str]]) -> GraphOptions:
        """Parse query parameters. `period` may repeat, or list its sides with commas."""
        options: dict[str, Any] = {}
        for name, texts in query.items():
            pieces = ",".join(texts).split(",") if name == "period" else texts
            values = [parse_scalar(piece) for piece in pieces]
            options[name] = values[0] if len(values) == 1 else values
        return GraphOptions.model_validate(options)

    def get_explicit_options(self) -> dict[str, Any]:
        values = ((name, getattr(self, name)) for name in GraphOptions.model_fields)
        return {name: value for name, value in values if value is not None}

    @model_validator(mode="after")
    def _check_graph_options(self) -> Self:
        if self.epsilon is not None and self.neighbors is not None:
            raise make_no_effect_error("neighbors", t"on the graph that {'epsilon':option} builds")
        if self.epsilon is None and self.weight is not None:
            raise make_no_effect_error("weight", t"without {'epsilon':option}")
        if self.period is not None and self.metric in ("cosine", "haversine"):
            raise make_no_effect_error("period", t"with {('metric', self.metric):option}")
        if self.standardize and self.metric == "haversine":
            raise make_no_effect_error("standardize", t"with {('metric', self.metric):option}")
        return self


def parse_scalar(text: str) -> Any:
    """Parse a number, a boolean or null. Any other text is returned in lowercase."""
    normalized = text.strip().lower()
    for parse in (int, float, from_json):
        try:
            return parse(normalized)
        except ValueError:
            continue
    return normalized


def make_no_effect_error(field: str, condition: Message) -> Exception:
    reason = t"{field:option} has no effect {condition}."
    return make_validation_error("no_effect", reason, field, hint="Remove it.")


class CreateGraphRequest(GraphOptions, WithFeatures):
    """Points or texts, edges, or both, to store."""

    model_config = with_example({"points": EXAMPLE_POINTS})

    points: GraphPoints | None = None
    """n rows of d numbers, a flat list of numbers or ISO dates, a table of named columns, a
    sparse matrix in CSR form, or the `cached_points` of /v1/tables/read."""
    texts: Texts | None = None
    """Free text instead of `points`, which the service embeds with its sentence model."""
    edges: Edges | None = None
    """Your own undirected graph: rows `[i, j]` or `[i, j, weight]`, with nodes numbered from 0.
    With `points`, those are the features of its nodes."""
    nodes: Count | None = None
    """The number of nodes, which `edges` without `points` requires."""

    def _get_sources(self) -> dict[str, Any]:
        return {"points": self.points, "texts": self.texts, "edges": self.edges}

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        sources = self._get_sources()
        present = [name for name, value in sources.items() if value is not None]
        if len(present) != 1 and present not in (["points", "edges"], ["texts", "edges"]):
            names = sum((t", {name:option}" for name in sources if name != "points"), t"")
            reason = t"Give one of {'points':option}{names}, or {'edges':option} with its features."
            raise make_validation_error("one_source", reason, present[-1] if present else "points")
        if self.edges is None:
            if self.nodes is not None:
                raise make_no_effect_error("nodes", t"without {'edges':option}")
        elif (rows := self.texts or self.points) is not None:
            if self.nodes not in (None, count := len(rows)):
                reason = (
                    t"{'points':option} has {count:,} rows, but {('nodes', self.nodes):option}."
                )
                hint = "Give one row of features per node."
                raise make_validation_error("wrong_length", reason, "points", hint=hint)
            if self.epsilon is not None:
                raise make_no_effect_error("epsilon", t"on a graph with {'edges':option}")
        elif self.nodes is None:
            reason = t"{'edges':option} requires {'nodes':option}, the number of nodes."
            raise make_validation_error("missing", reason, "nodes")
        elif extra := [name for name in self.get_explicit_options() if name != "laplacian"]:
            raise make_no_effect_error(extra[0], t"on a graph given as {'edges':option}")
        return self


class OnGraph(CreateGraphRequest):
    """A request about points, edges or a stored graph."""

    graph_id: Annotated[str, Field(max_length=200)] | None = None
    """A stored graph, instead of the data and the graph options."""

    def _get_sources(self) -> dict[str, Any]:
        return {**super()._get_sources(), "graph_id": self.graph_id}

    _overridable_options: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _check_stored_options(self) -> Self:
        extra = [
            name for name in self.get_explicit_options() if name not in self._overridable_options
        ]
        if self.graph_id is not None and extra:
            raise make_no_effect_error(extra[0], t"on the stored graph of {'graph_id':option}")
        return self


class GraphDiagnostics(Response):
    points: int
    dimension: int | None
    edges: int
    components: int
    epsilon: float | None
    neighbors: int | None
    laplacian: str
    nodes: int
    """Fewer than `points` where the nearest-neighbor graph has merged identical ones."""
    recall: float | None
    """The fraction of true neighbors found, measured on a sample. Null for an exact search."""


class CacheDiagnostics(Response):
    graph: CacheStatus
    spectrum: CacheStatus
    labels: CacheStatus
    """The work per label. `miss` if any label was new."""
    solution: CacheStatus = "unused"
    """The whole solve. After a `hit`, the spectrum and the work per label are not needed."""


class Diagnostics(Response):
    graph: GraphDiagnostics
    cache: CacheDiagnostics
    warnings: list[WarningDetail]
    columns: list[ColumnUse] | None = make_optional_field()
    """For a table in this request: how each column was used."""


class GraphInfo(Response):
    id: str
    """A hash of the data and the options."""
    options: dict[str, Any]
    diagnostics: Diagnostics
    created: bool = False
    """Whether this request stored the graph."""


class GraphPage(Response):
    graphs: list[GraphInfo]
    next_cursor: str | None
