"""The outermost middleware: request id, log line, metrics and the error handler."""

import asyncio
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars

from service import logs, metrics
from service.errors import ServiceInterruptedError
from service.http.responses import make_error_response

_VALID_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_METHODS = frozenset({"DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"})
_QUIET_ROUTES = frozenset({"/healthz", "/metrics", "/readyz"})
_SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]


def _get_request_id(scope: Scope) -> bytes:
    for name, value in scope["headers"]:
        if name == b"x-request-id" and _VALID_REQUEST_ID.fullmatch(value):
            return value
    return secrets.token_hex(8).encode()


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = time.perf_counter()
        request_id = _get_request_id(scope)
        bind_contextvars(request_id=request_id.decode())
        status, code = 0, None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = [(b"x-request-id", request_id), (b"vary", b"Accept"), *_SECURITY_HEADERS]
                message["headers"] = [*message["headers"], *headers]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except (Exception, asyncio.CancelledError) as error:
            # Only the server cancels a request, when the shutdown timeout expires.
            cause = error if isinstance(error, Exception) else ServiceInterruptedError()
            converted = logs.log_and_convert_error(cause)
            code = converted.code
            if not status:
                await make_error_response(converted)(scope, receive, send_with_headers)
        _record_request(scope, status, code, time.perf_counter() - start_time)
        return None


def _record_request(scope: Scope, status: int, code: str | None, seconds: float) -> None:
    # The route's pattern, because the path is request data.
    route = getattr(scope.get("route"), "path", "other")
    method = scope["method"] if scope["method"] in _METHODS else "other"
    metrics.REQUESTS.labels(method, route, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)
    if status != 200 or route not in _QUIET_ROUTES:
        logs.log.info(
            "request",
            method=method,
            route=route,
            status=status,
            error=code,
            seconds=round(seconds, 6),
        )
