"""The OpenAPI document. Routes parse their own bodies, so their schemas are supplied here."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from api_schemas import wire
from api_schemas.dataset_operations import NoContent
from api_schemas.datasets import EXPORT_MEDIA_TYPES, NAME_PATTERN, ExportedFile, UploadOptions
from api_schemas.errors import ErrorResponse
from api_schemas.graph import GraphOptions, GraphPage
from api_schemas.health import Health, Readiness
from api_schemas.jobs import Job
from service.datasets.registry import DATASET_OPERATIONS
from service.execution import table_upload
from service.execution.raw_request import list_media_types
from service.http.auth import is_public
from service.http.responses import RETRY_SECONDS
from service.operations.registry import OPERATIONS, Operation

type Schema = dict[str, Any]
type Responses = dict[int | str, Schema]

ALL_OPERATIONS = (*OPERATIONS.values(), *DATASET_OPERATIONS.values())

_REFERENCE_TEMPLATE = "#/components/schemas/{model}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_ERROR_DESCRIPTIONS = {
    400: "The body is unreadable.",
    401: "The key is missing or wrong.",
    403: "A keyless service was called from another origin or by another host name.",
    404: "There is no such graph, dataset or job.",
    408: "The upload stalled.",
    409: "The stored data is corrupt or conflicts, or the job has no result.",
    413: "The request exceeds a limit.",
    415: "The media type is unknown.",
    422: "The content is invalid.",
    429: "The service is busy.",
    503: "The store is unreachable, or the computation was interrupted.",
    507: "The store is full.",
}
_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "pattern": f"^{NAME_PATTERN.pattern}$"},
    "example": "pets",
}
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`respond-async` returns a job immediately.",
    "schema": {"type": "string"},
}


def _make_reference(model: type[BaseModel]) -> Schema:
    return {"$ref": _REFERENCE_TEMPLATE.format(model=model.__name__)}


def _describe_success(description: str, schema: Schema) -> Schema:
    return {
        "description": description,
        "content": {wire.JSON: {"schema": schema}, wire.MSGPACK: {}},
    }


def _describe_error(status: int) -> Schema:
    content = {wire.JSON: {"schema": _make_reference(ErrorResponse)}}
    response: Schema = {"description": _ERROR_DESCRIPTIONS[status], "content": content}
    if status in RETRY_SECONDS:
        response["headers"] = {"Retry-After": {"schema": {"type": "integer"}}}
    return response


def describe_responses(model: type[BaseModel] | None, *error_statuses: int) -> Responses:
    """Describe a 200 with `model`, `error_statuses`, and the errors of every route."""
    success: Responses = (
        {200: _describe_success("The result.", _make_reference(model))} if model else {}
    )
    return success | {
        status: _describe_error(status) for status in sorted({*error_statuses, 401, 403, 503})
    }


def describe_job_result() -> Responses:
    models = [each.response for each in ALL_OPERATIONS if _can_be_job(each)]
    results = {"anyOf": list(map(_make_reference, dict.fromkeys(models)))}
    return {200: _describe_success("The job's result.", results)} | describe_responses(
        None, *_ERROR_DESCRIPTIONS
    )


def _can_be_job(operation: Operation) -> bool:
    return operation.method == "POST" and operation.response is not ExportedFile


def describe_operation(operation: Operation) -> Schema:
    """Return the keyword arguments that document an operation's route."""
    extra: Schema = {"parameters": [_NAME] if "{name}" in operation.path else []}
    tag = "datasets" if operation.name in DATASET_OPERATIONS else "computing"
    if _can_be_job(operation):
        extra["parameters"].append(_PREFER)
    if operation.has_body:
        content = dict.fromkeys(list_media_types(operation), _BINARY)
        examples = operation.request.model_json_schema().get("examples", [])
        content[wire.JSON] = {
            "schema": _make_reference(operation.request),
            "examples": {f"example {n}": {"value": value} for n, value in enumerate(examples, 1)},
        }
        extra["requestBody"] = {"required": True, "content": content}
    else:
        properties = operation.request.model_json_schema()["properties"].items()
        extra["parameters"] += [
            {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
            for name, schema in properties
        ]
    if operation.name == "create_graph":
        tag = "graphs"
        extra["parameters"] += _describe_upload_parameters(GraphOptions, table_upload.PARAMETERS)
    elif operation.name == "upsert_rows":
        extra["parameters"] += _describe_upload_parameters(UploadOptions, {})
    return {
        "description": operation.handler.__doc__,
        "tags": [tag],
        "status_code": 204 if operation.response is NoContent else 200,
        "responses": _describe_operation_responses(operation),
        "openapi_extra": extra,
    }


def _describe_operation_responses(operation: Operation) -> Responses:
    model = None if operation.response in (ExportedFile, NoContent) else operation.response
    responses = describe_responses(model, *_ERROR_DESCRIPTIONS)
    if operation.response is ExportedFile:
        content = dict.fromkeys(EXPORT_MEDIA_TYPES.values(), _BINARY)
        responses[200] = {"description": "The table.", "content": content}
    if _can_be_job(operation):
        job = _make_reference(Job)
        responses[202] = _describe_success("A job, whose path is in `Location`.", job)
    if "created" in operation.response.model_fields:
        responses[201] = _describe_success("Created.", _make_reference(operation.response))
    return responses


def _describe_upload_parameters(model: type[BaseModel], others: dict[str, str]) -> list[Schema]:
    options = {name: field.description or "" for name, field in model.model_fields.items()}
    return [
        {
            "name": name,
            "in": "query",
            "description": f"Only with an uploaded file. {description}",
            "schema": {"type": "string"},
        }
        for name, description in (options | others).items()
    ]


def build_document(app: FastAPI, *, has_key: bool) -> Schema:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    models: list[type[BaseModel]] = [ErrorResponse, GraphPage, Health, Job, Readiness]
    for operation in ALL_OPERATIONS:
        models += [operation.request] * operation.has_body
        models += [operation.response] * (operation.response not in (ExportedFile, NoContent))
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE_TEMPLATE
    )
    document["components"] = {"schemas": schemas["$defs"]}
    if has_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, methods in document["paths"].items():
        for method in methods.values():
            # FastAPI describes its own validation error, which this service never sends.
            if "422" in method["responses"]:
                method["responses"]["422"] = _describe_error(422)
            if has_key and not is_public(path):
                method["security"] = [{"key": []}]
    # FastAPI drops every null, and in an example a null is an unlabeled point.
    for operation in (each for each in ALL_OPERATIONS if each.has_body):
        described = describe_operation(operation)["openapi_extra"]["requestBody"]
        document["paths"][operation.path][operation.method.lower()]["requestBody"] = described
    return document
