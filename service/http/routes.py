"""Stored graphs, jobs and probes. A plain `def` runs in a thread, so it may wait on the store."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from api_schemas import wire
from api_schemas.graph import GraphInfo, GraphPage
from api_schemas.health import Health, Readiness
from api_schemas.jobs import Job
from service import process
from service.context import ServiceContext
from service.dispatch import Dispatcher
from service.http.openapi import describe_job_result, describe_responses
from service.http.responses import make_encoded_response, make_response, negotiate_media_type
from service.jobs.backend import JobBackend
from service.operations import graphs

GraphId = Annotated[str, Path(description="The `id` that POST /v1/graphs returned.")]
JobId = Annotated[str, Path(description="The `id` in a 202 response.")]


def add_graph_routes(router: APIRouter, context: ServiceContext) -> None:
    @router.get("/v1/graphs", tags=["graphs"], responses=describe_responses(GraphPage, 422))
    def list_graphs(
        request: Request,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        cursor: Annotated[str | None, Query(description="The last page's `next_cursor`.")] = None,
    ) -> Response:
        """The stored graphs, a page at a time."""
        return make_response(request, graphs.list_graphs(limit, cursor, context))

    @router.get(
        "/v1/graphs/{id}", tags=["graphs"], responses=describe_responses(GraphInfo, 404, 409)
    )
    def get_graph(request: Request, id: GraphId) -> Response:
        """A stored graph's options and diagnostics."""
        return make_response(request, graphs.get_graph(id, context))

    @router.delete(
        "/v1/graphs/{id}",
        tags=["graphs"],
        status_code=204,
        responses=describe_responses(None, 404, 409, 507),
    )
    def delete_graph(id: GraphId) -> Response:
        """Remove a stored graph."""
        graphs.delete_graph(id, context)
        return Response(status_code=204)


def add_job_routes(router: APIRouter, jobs: JobBackend) -> None:
    @router.get("/v1/jobs/{id}", tags=["jobs"], responses=describe_responses(Job, 404, 507))
    def get_job(request: Request, id: JobId) -> Response:
        """A job's status and progress."""
        return make_response(request, jobs.get(id).to_response())

    @router.get("/v1/jobs/{id}/result", tags=["jobs"], responses=describe_job_result())
    def get_job_result(request: Request, id: JobId) -> Response:
        """The response or the error of the job's request; 409 until the job finishes."""
        response = jobs.get_result(id).convert_to(negotiate_media_type(request))
        return make_encoded_response(request, response.body)

    @router.delete("/v1/jobs/{id}", tags=["jobs"], responses=describe_responses(Job, 404, 507))
    def cancel_job(request: Request, id: JobId) -> Response:
        """Cancel a job, unless it has finished."""
        return make_response(request, jobs.cancel(id).to_response())


def add_probe_routes(router: APIRouter, dispatcher: Dispatcher) -> None:
    health_body = wire.encode(Health())

    @router.get("/healthz", tags=["service"], responses={200: describe_responses(Health)[200]})
    async def health() -> Response:
        """Whether the process is alive."""
        return Response(health_body, media_type=wire.JSON)

    @router.get("/readyz", tags=["service"], responses=describe_responses(Readiness, 507))
    def readiness(request: Request) -> Response:
        """Whether the store accepts writes. The service works without the cache and the workers."""
        dispatcher.context.graphs.check()
        state = Readiness(
            mode="redis" if dispatcher.context.redis else "embedded",
            workers=dispatcher.count_workers(),
            warm=process.kernels_compiled.is_set(),
        )
        return make_response(request, state)

    responses = describe_responses(None)
    responses[200] = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @router.get("/metrics", name="prometheus_metrics", tags=["service"], responses=responses)
    def get_metrics() -> Response:
        """This process's metrics, for Prometheus."""
        dispatcher.update_metrics()
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
