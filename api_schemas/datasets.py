"""Datasets: their names, rows and labels."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, PrivateAttr, StrictStr, WithJsonSchema, model_validator

from api_schemas.arrays import NUMBER, make_list_schema
from api_schemas.base import (
    Request,
    Response,
    WarningDetail,
    make_optional_field,
    make_validation_error,
    with_example,
)
from api_schemas.errors import ErrorDetail, make_error_detail
from api_schemas.features import Features, Kind, Texts
from api_schemas.graph import EXAMPLE_POINTS, GraphOptions
from api_schemas.propagation import Class
from api_schemas.tables import TableOptions, TargetKind

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
MAX_ID_LENGTH = 1024
_MAX_QUOTED_LENGTH = 80


def quote_text(text: str) -> str:
    """Quote an id or a name for a message, with unprintable characters escaped."""
    text = text[:_MAX_QUOTED_LENGTH]
    return json.dumps(text, ensure_ascii=not text.isprintable())


def find_name_error(name: str) -> ErrorDetail | None:
    """Return the error for a dataset name that is not safe in a path and in a key."""
    if NAME_PATTERN.fullmatch(name):
        return None
    reason = f"{quote_text(name)} is not a valid dataset name."
    hint = "Use up to 128 ASCII letters, digits, '.', '_' and '-', starting with a letter or digit."
    return make_error_detail("invalid_name", reason, "name", hint=hint)


def _parse_ids(value: Any) -> list[str]:
    if not isinstance(value, list):
        raise make_validation_error("invalid_id", "The value should be a list of strings.")
    seen: set[str] = set()
    for row, row_id in enumerate(value):
        if not (isinstance(row_id, str) and 0 < len(row_id) <= MAX_ID_LENGTH):
            reason = f"The id is not a string of 1 to {MAX_ID_LENGTH:,} characters."
            raise make_validation_error("invalid_id", reason, row=row)
        if row_id in seen:
            reason = f"The id {quote_text(row_id)} is repeated."
            raise make_validation_error("duplicate_id", reason, row=row)
        seen.add(row_id)
    return value


def _parse_entries(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return value
    raise make_validation_error("invalid_type", "Expected an object whose keys are row ids.")


def _make_entries_schema(*entries: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"type": "object", "additionalProperties": {"anyOf": list(entries)}})


_VALUE_SCHEMAS = NUMBER, make_list_schema(NUMBER), {"type": "null"}

Ids = Annotated[
    list[str], PlainValidator(_parse_ids), WithJsonSchema(make_list_schema({"type": "string"}))
]
LabelsById = Annotated[
    dict[str, Any],
    PlainValidator(_parse_entries),
    _make_entries_schema({"type": ["string", "boolean"]}, *_VALUE_SCHEMAS),
]
ValuesById = Annotated[
    dict[str, Any], PlainValidator(_parse_entries), _make_entries_schema(*_VALUE_SCHEMAS)
]
Author = Annotated[str, Field(min_length=1, max_length=200, strict=True)]
Label = Class | float | list[float]


class OnDataset(Request):
    """A request about the dataset that its path names."""

    _name: str = ""


class Versioned(Response):
    version: int
    """The version of the dataset that the response reflects. Each change increments it."""


class CreateDatasetRequest(GraphOptions, OnDataset):
    """The options of the dataset's graph, which cannot be changed later."""

    model_config = with_example({})


class DatasetColumn(Response):
    name: str
    kind: Kind


class DatasetInfo(Versioned):
    name: str
    options: dict[str, Any]
    row_count: int
    label_count: int
    classes: list[Class]
    """Sorted. Empty if the labels are real values."""
    kind: TargetKind = "labels"
    """Whether the labels are classes or real values."""
    warnings: list[WarningDetail] | None = make_optional_field()
    """After rows are added: how they were read."""


class CreatedDataset(DatasetInfo):
    created: bool = Field(default=False, exclude=True)


class ListDatasetsRequest(OnDataset):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    cursor: str | None = None
    """The last page's `next_cursor`."""


class DatasetPage(Response):
    datasets: list[DatasetInfo]
    next_cursor: str | None


class WithRows(OnDataset):
    _embeddings: dict[str, Any] = PrivateAttr(default_factory=dict)
    """Those of the request's texts, which a retried commit need not compute again."""


class UploadOptions(TableOptions):
    """The query parameters of a table that is uploaded as rows."""

    id_column: StrictStr | None = None
    """The column of row ids. By default, ids are generated from the row numbers."""
    label_column: StrictStr | None = None
    """A column of classes. An empty cell leaves the row's label as it is."""
    value_column: StrictStr | None = None
    """A column of real values, instead of `label_column`."""
    unlabeled: StrictStr | None = None
    """A cell text that means no label, in addition to the empty cell."""
    author: Author | None = None
    """The author of those labels."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.label_column is not None and self.value_column is not None:
            reason = t"Give {'label_column':option} or {'value_column':option}, not both."
            raise make_validation_error("one_kind", reason, "value_column")
        return self


class UploadRowsRequest(UploadOptions, WithRows):
    file: bytes


class UpsertRowsRequest(WithRows):
    """Add rows, and replace those whose ids exist. Their labels stay."""

    model_config = with_example({"ids": [*"abcdef"], "points": EXAMPLE_POINTS})

    ids: Ids
    points: Features | None = None
    """A row of numbers for each id, or a table of named columns."""
    texts: Texts | None = None
    """Free text instead of `points`. It is embedded once, and stored with its embedding."""
    metadata: list[dict[str, Any] | None] | None = None
    """An object for each id. Without one, an existing row keeps its metadata."""

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if (self.points is None) == (self.texts is None):
            reason = t"Give one of {'points':option} and {'texts':option}."
            raise make_validation_error("one_source", reason, "points")
        for name in ("points", "texts", "metadata"):
            if (rows := getattr(self, name)) is not None and len(rows) != len(self.ids):
                reason = t"{name:option} has {len(rows):,} rows, "
                reason += t"but {'ids':option} has {len(self.ids):,}."
                raise make_validation_error("wrong_length", reason, name)
        return self


class DeleteRowsRequest(OnDataset):
    """Delete rows and their labels."""

    model_config = with_example({"ids": ["f"]})

    ids: Ids
    author: Author | None = None
    """Recorded in the history, with the removal of each label."""


class ListRowsRequest(OnDataset):
    offset: Annotated[int, Field(ge=0, le=2**31 - 1)] = 0
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100


class RowPage(Versioned):
    ids: list[str]
    metadata: list[dict[str, Any]]
    texts: list[str] | None = make_optional_field()
    """The first text feature, if the dataset has one."""
    next_offset: int | None = make_optional_field()
    columns: list[DatasetColumn]
    """The features, which the first rows fixed. Empty for a matrix."""


class UpdateLabelsRequest(OnDataset):
    """Set or remove labels, all or none."""

    model_config = with_example({"labels": {"a": "cat", "d": "dog"}, "author": "labeler-1"})

    labels: LabelsById | None = None
    """From row id to class or real value. Null removes a label."""
    values: ValuesById | None = None
    """Instead of `labels`: real values, even where they are whole numbers."""
    author: Author | None = None

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        if (self.labels is None) == (self.values is None):
            reason = t"Give one of {'labels':option} and {'values':option}."
            raise make_validation_error("one_kind", reason, "labels")
        return self


class DatasetLabels(Versioned):
    labels: LabelsById


class LabelHistoryRequest(OnDataset):
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100
    cursor: str | None = None
    """The last page's `next_cursor`."""


class LabelChange(Response):
    id: str
    label: Label | None
    """Null if the label was removed."""
    previous: Label | None
    author: str | None
    time: str
    """In ISO 8601 form, in UTC."""
    version: int
    """The version that the change produced. The changes of one request share it."""


class LabelHistory(Response):
    changes: list[LabelChange]
    """Oldest first."""
    next_cursor: str | None


ExportFormat = Literal["csv", "parquet", "xlsx"]
EXPORT_MEDIA_TYPES = frozendict(
    csv="text/csv",
    parquet="application/vnd.apache.parquet",
    xlsx="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
)


class ExportRequest(OnDataset):
    format: ExportFormat = "csv"
    """Overrides the Accept header."""


class ExportedFile(Versioned):
    """Over HTTP, `file` is the body of the response."""

    format: ExportFormat
    file: bytes
