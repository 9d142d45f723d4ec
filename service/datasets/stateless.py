"""Runs a stateless operation on a dataset's graph and labels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from api_schemas.base import WarningDetail
from api_schemas.datasets import quote_text
from api_schemas.errors import ErrorDetail, describe_validation_error
from api_schemas.graph import OnGraph
from api_schemas.messages import Reference, format_parts
from service.datasets.graph import get_dataset_graph
from service.datasets.snapshot import Snapshot
from service.errors import InvalidRequestError, ServiceError, as_service_error
from service.operations.features import FittedFeatures
from solver import MAX_ONE_HOT_CATEGORIES, SolverError

_EMBEDDING_WIDTH = 384  # assumed for estimates


def make_stateless_request[R: OnGraph](
    model: type[R], options: Mapping[str, Any], snapshot: Snapshot
) -> R:
    """Return a request with `options`, whose graph and labels are those of the dataset."""
    source, fields = get_dataset_graph(snapshot).source, {**options, "graph_id": snapshot.name}
    if "labels" in model.model_fields:
        rows = map(snapshot.row_of_id.__getitem__, snapshot.labels)
        targets = dict(zip(rows, snapshot.labels.values(), strict=True))
        fields["values" if snapshot.head.has_values else "labels"] = targets
    try:
        request = model.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError.from_detail(describe_validation_error(error)) from None
    request = request.model_copy(update={**snapshot.head.options, "graph_id": None})
    width = sum(
        column.width or (_EMBEDDING_WIDTH if column.kind == "text" else MAX_ONE_HOT_CATEGORIES)
        for column in snapshot.manifest.schema.columns
    )
    request._source = source
    request._features = FittedFeatures(
        (source.size, width), source.load_arrays, data_id=source.data_id
    )
    return request


def replace_row_references[D: (ErrorDetail, WarningDetail)](detail: D, snapshot: Snapshot) -> D:
    """Return `detail` with the ids of the dataset's rows in place of their indices."""
    if not detail.parts or getattr(detail, "field", None) == "queries":
        return detail
    parts = [
        f"row {quote_text(snapshot.ids.item(int(part.target)))}"
        if isinstance(part, Reference) and part.kind == "row"
        else part
        for part in detail.parts
    ]
    update = {"parts": parts, "message": format_parts(parts)}
    return detail.model_copy(update=update | ({"row": None} if hasattr(detail, "row") else {}))


@contextmanager
def name_rows_in_errors(snapshot: Snapshot) -> Iterator[None]:
    try:
        yield
    except (ServiceError, SolverError) as cause:
        error = as_service_error(cause)
        error.detail = replace_row_references(error.detail, snapshot)
        raise error from None
