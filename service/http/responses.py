"""Content negotiation, and the encoding of responses and errors."""

import re
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from api_schemas import wire
from api_schemas.datasets import EXPORT_MEDIA_TYPES
from service.errors import ServiceError

RETRY_SECONDS = {429: 1, 503: 2, 507: 30}
_QUALITY = re.compile(r";q=([0-9]*\.?[0-9]+)")
_PATH_PREFIX = re.compile(r"(/[\w.~%@:+-]+)+", re.ASCII)
MSGPACK_NAMES = (wire.MSGPACK, "application/vnd.msgpack", "application/x-msgpack")
"""The name in our documentation, the one registered with IANA, and a common older one."""


def get_path_prefix(request: Request) -> str:
    """Return the path under which a proxy serves the API, or "" if it names no valid one."""
    prefix = request.headers.get("x-forwarded-prefix", "").rstrip("/")
    return prefix if _PATH_PREFIX.fullmatch(prefix) else ""


def _parse_accept_header(request: Request) -> dict[str, float]:
    """Return the q-value of each media range."""
    accept = request.headers.get("accept", "").lower()
    qualities = {}
    for media_range in accept.replace(" ", "").split(","):
        quality = _QUALITY.search(media_range)
        qualities[media_range.partition(";")[0]] = float(quality[1]) if quality else 1.0
    return qualities


def negotiate_export_format(request: Request) -> str:
    """Return the format that the Accept header prefers, or else CSV."""
    qualities = _parse_accept_header(request)
    qualities.setdefault(EXPORT_MEDIA_TYPES["parquet"], qualities.get("application/x-parquet", 0))
    return max(EXPORT_MEDIA_TYPES, key=lambda name: qualities.get(EXPORT_MEDIA_TYPES[name], 0))


def _negotiate_content_type(request: Request) -> str:
    """Return JSON, unless the Accept header names MessagePack with at least JSON's q-value."""
    qualities = _parse_accept_header(request)
    name = max(MSGPACK_NAMES, key=lambda name: qualities.get(name, 0))
    return name if 0 < qualities.get(name, 0) >= qualities.get(wire.JSON, 0) else wire.JSON


def negotiate_media_type(request: Request) -> str:
    """Return the encoding of the response: `wire.JSON` or `wire.MSGPACK`."""
    return wire.JSON if _negotiate_content_type(request) == wire.JSON else wire.MSGPACK


def make_encoded_response(
    request: Request, body: wire.Bytes, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """`body` must have the encoding that `negotiate_media_type` returns."""
    return Response(body, status, headers, _negotiate_content_type(request))


def make_response(
    request: Request, document: Any, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    body = wire.encode(document, negotiate_media_type(request))
    return make_encoded_response(request, body, status, headers)


def make_error_response(error: ServiceError) -> Response:
    """Errors are always JSON, whatever the Accept header says."""
    headers = {}
    if error.status in RETRY_SECONDS:
        headers["Retry-After"] = str(RETRY_SECONDS[error.status])
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    body = wire.encode({"error": error.detail.model_dump()})
    return Response(body, error.status, headers, wire.JSON)
