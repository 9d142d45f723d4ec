"""Assembles the FastAPI application."""

from importlib.metadata import metadata

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from api_schemas.errors import format_requirement
from service.dispatch import Dispatcher
from service.errors import InvalidRequestError, MethodNotAllowedError, NotFoundError
from service.http import routes
from service.http.auth import AuthMiddleware
from service.http.body import get_dataset_name
from service.http.middleware import RequestLoggingMiddleware
from service.http.openapi import ALL_OPERATIONS, build_document, describe_operation
from service.http.operation_routes import create_operation_route
from service.http.responses import make_error_response
from service.http.static_routes import add_static_routes


def create_app(dispatcher: Dispatcher) -> FastAPI:
    context = dispatcher.context
    package = metadata("fraclap")
    app = FastAPI(
        title="fraclap",
        version=package["Version"],
        description=package["Summary"],
        openapi_url=None,
        redirect_slashes=False,
        default_response_class=Response,
        generate_unique_id_function=lambda route: route.name,
    )
    for operation in ALL_OPERATIONS:
        route = create_operation_route(operation, dispatcher)
        description = describe_operation(operation)
        app.add_api_route(
            operation.path, route, methods=[operation.method], name=operation.name, **description
        )
    routes.add_graph_routes(app.router, context)
    routes.add_job_routes(app.router, dispatcher.jobs)
    routes.add_probe_routes(app.router, dispatcher)
    add_static_routes(app)

    key = context.settings.api_key
    document = build_document(app, has_key=key is not None)
    app.openapi = lambda: document  # type: ignore[method-assign]
    app.exception_handler(HTTPException)(_handle_routing_error)
    app.exception_handler(RequestValidationError)(_handle_parameter_error)
    app.add_middleware(AuthMiddleware, key=key)
    app.add_middleware(RequestLoggingMiddleware)
    return app


async def _handle_routing_error(request: Request, error: HTTPException) -> Response:
    get_dataset_name(request)  # an invalid name may be why no route matches
    if error.status_code != 405:
        hint = "/docs lists the endpoints."
        return make_error_response(NotFoundError("not_found", "No such path.", hint=hint))
    # The router knows only the first route on the path; others may serve further methods.
    allowed = [
        method
        for route in request.app.routes
        if route.path_regex.match(request.scope["path"])
        for method in getattr(route, "methods", ["GET", "HEAD"])
    ]
    reason = f"This path accepts only {', '.join(allowed)}."
    response = make_error_response(MethodNotAllowedError("method_not_allowed", reason))
    response.headers["Allow"] = ", ".join(allowed)
    return response


async def _handle_parameter_error(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    name, requirement = first["loc"][-1], format_requirement(first)
    raise InvalidRequestError("invalid_value", t"{name:option} should be {requirement}.", name)
