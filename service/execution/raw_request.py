"""A request before decoding, which is also the form in which a worker receives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError

from api_schemas import npy, wire
from api_schemas.datasets import ExportedFile, OnDataset, find_name_error
from api_schemas.errors import describe_validation_error
from api_schemas.graph import GraphOptions
from service.errors import InvalidRequestError, UnreadableBodyError
from service.execution import table_upload
from service.execution.decoding import decode_document
from service.operations.registry import Operation
from service.settings import Settings


def make_npy_error(error: npy.NpyError) -> UnreadableBodyError:
    return UnreadableBodyError(f"The body is not a usable .npy file: {error}.")


def _parse_npy_upload(body: wire.Bytes, query: dict[str, list[str]]) -> dict[str, Any]:
    options = GraphOptions.from_query(query).model_dump(exclude_unset=True)
    try:
        return {**options, "points": npy.to_native_layout(npy.load_view(body))}
    except npy.NpyError as error:
        raise make_npy_error(error) from None


UPLOAD_PARSERS: Mapping[str, Callable[[wire.Bytes, dict[str, list[str]]], Any]] = {
    wire.NPY: _parse_npy_upload,
    **dict.fromkeys(table_upload.MEDIA_TYPES, table_upload.parse_graph_upload),
}
"""By media type: converts a file and its query parameters to a request to store a graph."""


def list_media_types(operation: Operation) -> list[str]:
    uploads = {"create_graph": UPLOAD_PARSERS, "upsert_rows": table_upload.MEDIA_TYPES}
    return [wire.JSON, wire.MSGPACK, *uploads.get(operation.name, ())]


def check_dataset_name(name: str) -> None:
    if detail := find_name_error(name):
        raise InvalidRequestError.from_detail(detail)


def bind_dataset(request: BaseModel, name: str | None) -> BaseModel:
    """Record in `request` the dataset that it is about, if any."""
    if name is not None and isinstance(request, OnDataset):
        check_dataset_name(name)
        request._name = name
    return request


@dataclass(frozen=True)
class RawRequest:
    operation: Operation
    media_type: str
    query: str
    body: wire.Bytes
    dataset: str | None = None
    """The name in the path."""

    def parse(self, settings: Settings) -> BaseModel:
        """Decode and validate the body or, for GET and DELETE, the query."""
        try:
            return bind_dataset(self._validate(settings), self.dataset)
        except ValidationError as error:
            detail = describe_validation_error(error)
        # Raised outside the handler, so that it keeps no reference to the decoded body.
        raise InvalidRequestError.from_detail(detail)

    def _validate(self, settings: Settings) -> BaseModel:
        validate = self.operation.request.model_validate
        query = parse_qs(self.query, keep_blank_values=True)
        parameters = {name: texts[-1] for name, texts in query.items()}
        if not self.operation.has_body:
            return validate(parameters)
        if self.operation.response is ExportedFile:
            document = decode_document(self.body, self.media_type, settings)
            return validate(parameters | document if isinstance(document, dict) else document)
        if self.dataset is not None and self.media_type in table_upload.MEDIA_TYPES:
            return table_upload.parse_rows_upload(self.body, query)
        if parse_upload := UPLOAD_PARSERS.get(self.media_type):
            return validate(parse_upload(self.body, query))
        if self.query:
            reason = "Query parameters apply only to an uploaded file."
            raise InvalidRequestError("unexpected_query", reason, hint="Put options in the body.")
        return validate(decode_document(self.body, self.media_type, settings))
