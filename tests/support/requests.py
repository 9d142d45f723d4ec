"""Calls an operation in this process, without HTTP."""

from functools import partial

from api_schemas import wire
from service.context import create_memory_context
from service.operations.registry import OPERATIONS
from solver import track_progress


def run_operation(name, context=None, **fields):
    """Validate `fields` and return the response model. The default context has an empty cache."""
    operation = OPERATIONS[name]
    request = operation.request.model_validate(fields)
    return operation.handler(request, context or create_memory_context())


def run_operation_as_json(name, context=None, **fields):
    """Return the response as an HTTP client decodes it."""
    return wire.decode(wire.encode(run_operation(name, context, **fields)))


propagate = partial(run_operation, "propagate")
propagate_as_json = partial(run_operation_as_json, "propagate")


def get_warning_codes(response):
    """`response` is a model or decoded JSON."""
    if isinstance(response, dict):
        return [warning["code"] for warning in response["diagnostics"]["warnings"]]
    return [warning.code for warning in response.diagnostics.warnings]


def record_stages(stages):
    """Return a context manager that appends the stage of each progress report to `stages`."""
    return track_progress(lambda stage, _: stages.append(stage))
