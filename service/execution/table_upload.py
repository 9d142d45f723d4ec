"""Parses a table and its query string as a request to store a graph, or rows of a dataset."""

from collections.abc import Mapping
from typing import Any

from api_schemas import wire
from api_schemas.datasets import UploadRowsRequest
from api_schemas.features import ColumnTable
from api_schemas.graph import CreateGraphRequest, GraphOptions, parse_scalar
from api_schemas.tables import TableOptions
from service.tables.inference import is_geometry_fixed
from service.tables.table import read_table

MEDIA_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/jsonl",
    "application/x-ndjson",
    "application/vnd.apache.parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
)

PARAMETERS = {
    "label_column": "A column of labels or values, which is excluded from the features.",
    **{name: field.description or "" for name, field in TableOptions.model_fields.items()},
}
"""The description of each query parameter that is not a graph option."""


def _parse_query(query: Mapping[str, list[str]]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        name: texts if name in TableOptions.LIST_FIELDS else texts[-1]
        for name, texts in query.items()
    }
    if "header" in fields:
        fields["header"] = parse_scalar(fields["header"])
    return fields


def parse_rows_upload(body: wire.Bytes, query: Mapping[str, list[str]]) -> UploadRowsRequest:
    """The handler reads the table, because its columns are paired with the dataset's."""
    return UploadRowsRequest.model_validate({**_parse_query(query), "file": bytes(body)})


def parse_graph_upload(body: wire.Bytes, query: Mapping[str, list[str]]) -> CreateGraphRequest:
    graph = GraphOptions.from_query({name: query[name] for name in query if name not in PARAMETERS})
    fields = _parse_query(
        {name: query[name] for name in query if name in TableOptions.model_fields}
    )
    targets = query.get("label_column", ())
    options = graph.get_explicit_options()
    table = read_table(
        body,
        TableOptions.model_validate(fields),
        targets,
        is_upload=True,
        numeric_only=is_geometry_fixed(options),
    )
    request = CreateGraphRequest.model_validate(
        {**options, "points": ColumnTable(table.to_cells())}
    )
    request._table = table
    return request
