"""Maps the client methods to HTTP requests, and adds those that need a server: jobs and probes."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel

from api_schemas.dataset_operations import DATASET_OPERATION_SCHEMAS, NoContent
from api_schemas.datasets import ExportedFile
from api_schemas.graph import GraphInfo, GraphPage
from api_schemas.health import Health, Readiness
from api_schemas.jobs import Job
from api_schemas.operations import OPERATION_SCHEMAS
from fraclap.client import protocol
from fraclap.client.conversion import Fields, convert_arguments
from fraclap.client.encoding import RequestBody, encode_fields
from fraclap.client.errors import InvalidInputError
from fraclap.client.methods import BaseClient
from fraclap.client.progress import Listener, open_listener, resolve_progress
from fraclap.client.protocol import HttpRequest, make_path
from fraclap.client.results import get_result_type
from fraclap.client.steps import Steps, client_method

_QUICK_OPERATIONS = ("dataset_predict", "dataset_neighbors", "delete_rows")  # never run as jobs


class HttpEndpoints(BaseClient):
    _retries: int
    _progress: bool | Listener | None

    @client_method
    def submit(self, operation: str, points: Any = None, **options: Any) -> Steps[Job]:
        """Start the method named `operation` as a job, without waiting for it."""
        if operation not in OPERATION_SCHEMAS:
            reason = t"{'operation':option} must be one of {', '.join(OPERATION_SCHEMAS)}."
            raise InvalidInputError.from_reason("invalid_value", reason, "operation")
        body = encode_fields(convert_arguments({"points": points, **options}))
        path = OPERATION_SCHEMAS[operation].path
        return self._fetch(HttpRequest("POST", path, body, as_job=True), Job)

    @client_method
    def job(self, job: Job | str) -> Steps[Job]:
        """Return the current status and progress of a job."""
        return self._fetch(HttpRequest("GET", make_path("jobs", job)), Job)

    @client_method
    def wait(self, job: Job | str) -> Steps[Any]:
        """Return the result of a job, or raise its error. An interrupt leaves the job running."""
        current = yield from self._fetch(HttpRequest("GET", make_path("jobs", job)), Job)
        with open_listener(resolve_progress(self._progress)) as listener:
            return (yield from protocol.wait_for_job(current, self._retries, listener))

    @client_method
    def cancel(self, job: Job | str) -> Steps[Job]:
        """Cancel a job. A finished job is unchanged."""
        return self._fetch(HttpRequest("DELETE", make_path("jobs", job)), Job)

    @client_method
    def health(self) -> Steps[Health]:
        """Call the liveness probe."""
        return self._fetch(HttpRequest("GET", "/healthz"), Health)

    @client_method
    def readiness(self) -> Steps[Readiness]:
        """Return the server's mode and worker count. Raise if it cannot reach its store."""
        return self._fetch(HttpRequest("GET", "/readyz"), Readiness)

    @client_method
    def metrics(self) -> Steps[str]:
        """Return the server's metrics in the Prometheus text format."""
        request = HttpRequest("GET", "/metrics")
        return (yield from protocol.fetch_response(request, self._retries)).text

    def _call(self, operation: str, fields: Fields) -> Steps[Any]:
        match operation:
            case "get_graph":
                return self._fetch(HttpRequest("GET", make_path("graphs", fields["id"])), GraphInfo)
            case "list_graphs":
                return self._list_graphs(fields)
            case "delete_graph":
                return self._delete_graph(fields["id"])
            case "upload_graph":
                body = RequestBody(fields["media_type"], [fields["body"]])
                return self._post_operation("create_graph", body, fields["query"])
        return self._post_operation(operation, encode_fields(fields))

    def _call_dataset(self, operation: str, name: str | None, fields: Fields) -> Steps[Any]:
        schema = DATASET_OPERATION_SCHEMAS[operation]
        request = HttpRequest(schema.method, schema.path.format(name=name))
        if "body" in fields:
            body = RequestBody(fields["media_type"], [fields["body"]])
            request = replace(request, body=body, query=fields["query"])
        elif schema.has_body:
            request = replace(request, body=encode_fields(fields))
        else:
            request = replace(request, query=urlencode(fields))
        if schema.response in (ExportedFile, NoContent):
            return (yield from protocol.fetch_response(request, self._retries)).content
        if schema.method != "POST" or operation in _QUICK_OPERATIONS:
            return (yield from self._fetch(request, get_result_type(operation)))
        return (yield from self._run_with_progress(operation, request))

    def _fetch[M: BaseModel](self, request: HttpRequest, model: type[M]) -> Steps[M]:
        return protocol.fetch_model(request, model, self._retries)

    def _list_graphs(self, query: Fields) -> Steps[list[GraphInfo]]:
        graphs: list[GraphInfo] = []
        while True:
            request = HttpRequest("GET", "/v1/graphs", query=urlencode(query))
            page = yield from self._fetch(request, GraphPage)
            graphs += page.graphs
            if page.next_cursor is None:
                return graphs
            query["cursor"] = page.next_cursor

    def _delete_graph(self, graph_id: str) -> Steps[None]:
        request = HttpRequest("DELETE", make_path("graphs", graph_id))
        yield from protocol.fetch_response(request, self._retries)

    def _post_operation(self, operation: str, body: RequestBody, query: str = "") -> Steps[Any]:
        request = HttpRequest("POST", OPERATION_SCHEMAS[operation].path, body, query)
        return self._run_with_progress(operation, request)

    def _run_with_progress(self, operation: str, request: HttpRequest) -> Steps[Any]:
        """Send one request. To report progress, run it as a job and poll."""
        progress = resolve_progress(self._progress, request.body.size if request.body else 0)
        probe = HttpRequest("GET", "/readyz")
        # Without a worker, a job would stay in the queue, but the server runs a direct request.
        if progress is False or (yield from self._fetch(probe, Readiness)).workers == 0:
            return (yield from self._fetch(request, get_result_type(operation)))
        with open_listener(progress) as listener:
            listener("sending", 0)
            job = yield from self._fetch(replace(request, as_job=True), Job)
            return (yield from protocol.wait_or_cancel_job(job, self._retries, listener))
