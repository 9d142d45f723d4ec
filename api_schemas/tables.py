"""Table options, and the operations that read and write tables for callers such as the web page."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, StrictBool, StrictStr, WithJsonSchema

from api_schemas.arrays import Floats, is_number, make_list_schema
from api_schemas.base import (
    Request,
    Response,
    WarningDetail,
    make_optional_field,
    make_validation_error,
    with_example,
)

TargetKind = Literal["labels", "values"]

_EXAMPLE_FILE = "length,width,species\n0,0,cat\n0,1,\n9,9,dog\n9,8,\n"


def _with_example_file(**fields: Any) -> ConfigDict:
    return with_example({"file": _EXAMPLE_FILE, **fields})


def _validate_cells(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value
    if isinstance(value, list) and all(
        cell is None or isinstance(cell, str) or is_number(cell) for cell in value
    ):
        return value
    reason = "Each column must be a list of strings, numbers and nulls."
    raise make_validation_error("invalid_type", reason)


Cells = Annotated[
    Any,
    PlainValidator(_validate_cells),
    WithJsonSchema(make_list_schema({"type": ["string", "number", "null"]})),
]


class TableOptions(Request):
    """How a table is read: by the command line, in an upload's query and by /v1/tables/*."""

    LIST_FIELDS: ClassVar = ("columns", "ignore")

    columns: Annotated[list[StrictStr], Field(min_length=1)] | None = None
    """The feature columns, by name or by number from 1. By default, all but ids and free text."""
    text_column: StrictStr | None = None
    """A column of free text to embed. It is the only feature, unless `columns` names more."""
    ignore: list[StrictStr] | None = None
    """Columns to exclude from the features."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the numbers are ambiguous."""
    header: StrictBool | None = None
    """Whether the table has a header, if its names look like data."""
    sheet: StrictStr | None = None
    """The worksheet of an .xlsx file, by name or by number from 1."""


class TableFileRequest(TableOptions):
    """Delimited text, JSON Lines, or an .xlsx, Parquet or .npy file. It is not stored."""

    model_config = _with_example_file()

    file: Annotated[bytes, WithJsonSchema({"type": "string"})]
    """The text of the file or, in MessagePack, its bytes."""


class WithTarget(TableFileRequest):
    target: StrictStr | None = None
    """The column of labels or values, by name or by number from 1."""

    @property
    def targets(self) -> list[str]:
        return [] if self.target is None else [self.target]


class Column(Response):
    name: str
    """The header cell or, if that is empty, the column number from 1."""
    key: str
    """Refers to this column alone in a request: its name or, if that is ambiguous, its number."""
    is_numeric: bool
    is_feature: bool
    """Whether the column is a feature when it is not the target."""


class TableColumns(Response):
    id: str
    """A hash of the file."""
    rows: int
    row_numbers: Floats
    """The number of each row in the file, from 1, as in a spreadsheet."""
    columns: list[Column]
    kind: TargetKind
    """The inferred kind of the column to predict: classes or real values."""
    label_column: str | None
    """The `key` of the most likely column of classes."""
    value_column: str | None
    """The `key` of the most likely column of real values."""
    sheet: str | None = make_optional_field()
    """For a workbook, the worksheet that was read."""
    sheets: list[str] | None = make_optional_field()
    """All its visible worksheets."""


class ReadTableRequest(WithTarget):
    """Read the features and the target column of a table."""

    model_config = _with_example_file(target="species")

    kind: TargetKind = "labels"
    """How to read `target`."""
    unlabeled: StrictStr | None = None
    """A cell text that means no label, in addition to the empty cell."""
    cells: StrictBool = False
    """Also return the text of the rows."""
    cache: StrictBool = False
    """Keep the points in the cache, and return `cached_points`."""


class Caption(Response):
    name: str
    cells: list[str]


class ColumnCells(Caption):
    is_result: bool
    """Whether an earlier run added the column, as it does `prediction`."""


class PointsReference(Response):
    id: str
    rows: int


class TablePoints(Response):
    id: str
    """A hash of the file and the target: the same id means the same rows."""
    points: Floats
    cached_points: PointsReference | None = make_optional_field()
    """With `cache`: stands for `points` in later requests, until the cache evicts them."""
    features: list[str]
    feature_columns: list[int] = Field(default_factory=list)
    """The zero-based column of each of `features`."""
    target: str | None
    labels: list[str | None] | None = make_optional_field()
    values: Floats | None = make_optional_field()
    standardize: bool
    """Whether the columns differ in unit, so that a graph standardizes them by default."""
    is_encoded: bool = False
    """Whether `points` encodes categories, times or texts, and so is not one number per feature."""
    row_numbers: Floats
    """The number of each row in the file, from 1, as in a spreadsheet."""
    captions: list[Caption]
    """The first few remaining columns, with long cells truncated, to identify rows."""
    cells: list[ColumnCells] | None = make_optional_field()
    """With `cells`: every column but the target, vectors, and numbers past 100 columns."""
    notices: list[WarningDetail]


class WriteTableRequest(WithTarget):
    """Write a table back. Pass the options that it was read with."""

    model_config = _with_example_file(
        target="species", edits={"1": "cat"}, added={"prediction": ["cat", "cat", "dog", "dog"]}
    )

    edits: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], StrictStr | None] = Field(
        default_factory=dict
    )
    """New labels by zero-based row, written to `target` or a new column. Null clears a label."""
    added: Annotated[dict[str, Cells], Field(max_length=64)] = Field(default_factory=dict)
    """New columns by name, each with a cell for every row."""


class SampleRequest(Request):
    """Generate a sample table."""

    model_config = with_example({"name": "moons"})

    name: Literal["moons", "seeds", "spirals", "readings"]


class TableText(Response):
    text: str
    """The table in the file's text format, or as CSV. Formulas are escaped. Empty for Parquet."""
    file: Annotated[bytes, WithJsonSchema({"type": "string"})] | None = make_optional_field()
    """For a workbook, Parquet, or text that was not UTF-8: the bytes to save. In JSON, base64."""
