"""Authentication, from the headers and before the body is read."""

import hashlib
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from service.errors import ForbiddenError, UnauthorizedError

_PUBLIC_PATHS = frozenset({"/", "/docs", "/healthz", "/openapi.json", "/readyz"})
_PUBLIC_PREFIXES = ("/docs/assets/", "/static/")
_PROXY_HEADER_PREFIXES = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip")


def is_public(path: str) -> bool:
    return path in _PUBLIC_PATHS or path.startswith(_PUBLIC_PREFIXES)


def is_loopback(host: str) -> bool:
    """The only accepted name is localhost, because any DNS name can resolve to 127.0.0.1."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(16)
def _is_loopback_header(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode()}").hostname or "")
    except ValueError:
        return False


def _hash_key(key: bytes) -> bytes:
    """Hash to a fixed length, so that the time of a comparison does not reveal the key's."""
    return hashlib.sha256(key).digest()


class AuthMiddleware:
    def __init__(self, app: ASGIApp, key: SecretStr | None) -> None:
        self._app = app
        self._key = _hash_key(key.get_secret_value().encode()) if key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not is_public(scope["path"]):
            headers = dict(scope["headers"])
            if self._key:
                _check_key(headers, self._key)
            else:
                _check_not_proxied(headers, scope["http_version"])
                _check_origin(headers)
        await self._app(scope, receive, send)


def _check_key(headers: dict[bytes, bytes], expected: bytes) -> None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    matches = hmac.compare_digest(_hash_key(key.strip()), expected)
    if not matches or scheme.lower() != b"bearer":
        hint = "Send it in the header Authorization: Bearer KEY."
        raise UnauthorizedError("unauthorized", "The API key is missing or wrong.", hint=hint)


def _check_not_proxied(headers: dict[bytes, bytes], http_version: str) -> None:
    """A local proxy makes remote clients look local. By default nginx adds no header, but it
    forwards with HTTP/1.0.
    """
    if http_version == "1.0" or any(name.startswith(_PROXY_HEADER_PREFIXES) for name in headers):
        reason = "The request came through a proxy or uses HTTP/1.0, and the service has no key."
        raise ForbiddenError("proxied_request", reason, hint="Set FRACLAP_API_KEY.")


def _check_origin(headers: dict[bytes, bytes]) -> None:
    """Without a key, reject DNS rebinding and cross-site requests from a browser."""
    host = headers.get(b"host", b"localhost")
    if not _is_loopback_header(host):
        message = "Without FRACLAP_API_KEY, only localhost or a loopback address may be the host."
        raise ForbiddenError("foreign_host", message)
    own_origin = b"http://" + host
    site = headers.get(b"sec-fetch-site", b"none")
    if headers.get(b"origin", own_origin) != own_origin or site not in (b"none", b"same-origin"):
        message = "Without FRACLAP_API_KEY, only the service's own web page may call it."
        raise ForbiddenError("foreign_origin", message)
