"""The HTTP protocol of both clients, without I/O: retries, job polling and response parsing.

Steps are generators. They yield an `HttpRequest` and receive its response, or yield a delay in
seconds. An exception during either is thrown into the generator.
"""

import random
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from api_schemas import wire
from api_schemas.errors import ErrorDetail, ErrorResponse, make_error_detail
from api_schemas.jobs import Job
from fraclap.client.encoding import RequestBody
from fraclap.client.errors import FraclapError, ServerError, UnreachableError, make_error
from fraclap.client.methods import get_id
from fraclap.client.progress import Listener
from fraclap.client.results import get_result_type
from fraclap.client.steps import Steps

_RETRY_STATUSES = (429, 503)
_GATEWAY_STATUSES = (502, 504)  # a proxy's report of a connection error
_MAX_RETRY_SECONDS = 30.0
_POLL_FRACTION = 0.03  # of the elapsed time, which bounds the latency that polling adds to a job


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    body: RequestBody | None = None
    query: str = ""
    as_job: bool = False


def make_path(collection: str, resource: Any) -> str:
    return f"/v1/{collection}/{quote(get_id(resource), safe='')}"


def fetch_response(
    request: HttpRequest, retries: int, *, reconnect: bool = False
) -> Steps[httpx.Response]:
    """Return a successful response. Retry 429 and 503, and with `reconnect` connection errors."""
    statuses = _RETRY_STATUSES + (_GATEWAY_STATUSES if reconnect else ())
    for attempt in count():
        retry_after = 0
        try:
            response = yield request
        except httpx.RequestError as error:
            if not reconnect or attempt >= retries:
                raise _convert_connection_error(error) from error
        else:
            if response.is_success:
                break
            if response.status_code not in statuses or attempt >= retries:
                raise make_error(response.status_code, _parse_error(response))
            with suppress(ValueError):
                retry_after = int(response.headers.get("retry-after", ""))
        # Exponential backoff. Jitter spreads the retries of clients that were rejected together.
        delay = max(retry_after, 0.25 * 2 ** min(attempt, 10))
        yield min(delay, _MAX_RETRY_SECONDS) * random.uniform(1, 1.25)
    return response


def fetch_model[M: BaseModel](
    request: HttpRequest, model: type[M], retries: int, *, reconnect: bool = False
) -> Steps[M]:
    """As `fetch_response`, with the body parsed as `model`."""
    response = yield from fetch_response(request, retries, reconnect=reconnect)
    media_type = response.headers.get("content-type", "").partition(";")[0]
    try:
        return model.model_validate(wire.decode(response.content, media_type))
    except ValueError as error:
        detail = _describe_foreign_response(response)
        raise ServerError.from_detail(detail, response.status_code) from error


def wait_for_job(job: Job, retries: int, listener: Listener) -> Steps[Any]:
    """Poll `job` until it finishes, and return its result."""
    start_time, path = time.monotonic(), make_path("jobs", job)
    while not job.is_finished:
        listener(job.stage or job.status, job.progress)
        yield min(max(0.01, _POLL_FRACTION * (time.monotonic() - start_time)), 1.0)
        job = yield from fetch_model(HttpRequest("GET", path), Job, retries, reconnect=True)
    request, model = HttpRequest("GET", f"{path}/result"), get_result_type(job.operation)
    # The error of a failed job is final, even a 503.
    return (yield from fetch_model(request, model, 0 if job.error else retries, reconnect=True))


def wait_or_cancel_job(job: Job, retries: int, listener: Listener) -> Steps[Any]:
    """As `wait_for_job`, but an interrupt cancels the job, whose id the caller does not have."""
    try:
        return (yield from wait_for_job(job, retries, listener))
    except FraclapError, GeneratorExit:
        raise
    except BaseException:
        with suppress(FraclapError):
            yield from fetch_response(HttpRequest("DELETE", make_path("jobs", job)), retries=0)
        raise


def _format_origin(request: httpx.Request) -> str:
    """Return the scheme, host and port, without any credentials in the URL."""
    return f"{request.url.scheme}://{request.url.netloc.decode()}"


def _convert_connection_error(error: httpx.RequestError) -> UnreachableError:
    origin = _format_origin(error.request)
    if isinstance(error, httpx.TimeoutException):
        return UnreachableError(f"The request to {origin} timed out.", "timeout")
    reason = f"No response from {origin} ({str(error) or type(error).__name__})."
    hint = "Check that `fraclap serve` is running there."
    return UnreachableError.from_reason("unreachable", reason, hint=hint)


def _parse_error(response: httpx.Response) -> ErrorDetail:
    try:
        return ErrorResponse.model_validate_json(response.content).error
    except ValueError:
        return _describe_foreign_response(response)


def _describe_foreign_response(response: httpx.Response) -> ErrorDetail:
    origin = _format_origin(response.request)
    reason = f"{origin} returned status {response.status_code}, but not a fraclap response."
    return make_error_detail("foreign_answer", reason, hint="Check the URL and any proxy.")
