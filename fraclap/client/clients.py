"""The blocking and the asynchronous HTTP client, which perform the I/O of `protocol`."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, Unpack

import httpx

from api_schemas import wire
from fraclap.client.dataset import AsyncDataset
from fraclap.client.dataset_options import CreateDatasetOptions
from fraclap.client.encoding import RequestBody
from fraclap.client.endpoints import HttpEndpoints
from fraclap.client.errors import InvalidInputError
from fraclap.client.methods import emit_warnings
from fraclap.client.progress import Listener
from fraclap.client.protocol import HttpRequest
from fraclap.client.steps import AsyncMethods, Steps

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_TIMEOUT_SECONDS = 10
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class _HttpClient[Http: (httpx.Client, httpx.AsyncClient)](HttpEndpoints):
    _http_type: type[Http]

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | None = None,
        retries: int = 5,
        progress: bool | Listener | None = None,
        **http_options: Any,
    ) -> None:
        """
        Args:
            url: The server's base URL.
            api_key: By default FRACLAP_API_KEY, if that is set.
            timeout: The connect, read and write timeout in seconds. By default, only connecting
                times out.
            retries: The number of retries after a 429 or 503.
            progress: True for a bar, False for none, or a callback that receives the stage and its
                completed fraction. By default, large requests show a bar in a terminal or notebook.
            http_options: Passed to httpx, such as `verify` or `proxy`.
        """
        base_url = _parse_url(url)
        self._retries, self._progress = retries, progress
        headers = {"Accept": wire.MSGPACK, **http_options.pop("headers", {})}
        if key := (os.environ.get("FRACLAP_API_KEY", "") if api_key is None else api_key).strip():
            if not key.isprintable():  # the error from httpx would contain the key
                raise InvalidInputError("The API key contains a control character.", "invalid_key")
            headers["Authorization"] = f"Bearer {key}".encode()
        # Loopback requests must not go through HTTP_PROXY.
        http_options.setdefault("trust_env", base_url.host not in _LOOPBACK_HOSTS)
        timeouts = httpx.Timeout(timeout, connect=timeout or _CONNECT_TIMEOUT_SECONDS)
        self._http: Http = self._http_type(
            base_url=base_url, headers=headers, timeout=timeouts, **http_options
        )

    def _send_request(self, request: HttpRequest, iterate: Callable[[RequestBody], Any]) -> Any:
        """Return the response, or a coroutine for it."""
        headers, body = {"Prefer": "respond-async"} if request.as_job else {}, request.body
        if body:
            headers |= {"Content-Type": body.media_type, "Content-Length": str(body.size)}
        content, query = iterate(body) if body else None, request.query or None
        return self._http.request(
            request.method, request.path, params=query, headers=headers, content=content
        )


class Client(_HttpClient[httpx.Client]):
    """Calls a fraclap server. Threads may share one instance."""

    _http_type = httpx.Client

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __del__(self) -> None:
        # `Client(url).propagate(...)` must not leak a socket.
        if hasattr(self, "_http"):
            self.close()

    def _run[R](self, steps: Steps[R]) -> R:
        outcome: Any = None
        while not isinstance(step := _advance_steps(steps, outcome), StopIteration):
            try:
                if isinstance(step, HttpRequest):
                    outcome = self._send_request(step, RequestBody.iter_chunks)
                else:
                    outcome = None
                    time.sleep(step)
            except BaseException as error:
                outcome = error
        return emit_warnings(step.value)


class AsyncClient(_HttpClient[httpx.AsyncClient], AsyncMethods):
    """As `Client`, with coroutine methods for asyncio. Use it in `async with`."""

    _http_type = httpx.AsyncClient
    _dataset_type = AsyncDataset

    if TYPE_CHECKING:

        async def create_dataset(  # type: ignore[override]
            self, name: str, **options: Unpack[CreateDatasetOptions]
        ) -> AsyncDataset: ...

        async def get_dataset(self, name: str) -> AsyncDataset: ...  # type: ignore[override]

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def _run[R](self, steps: Steps[R]) -> R:
        outcome: Any = None
        while not isinstance(step := _advance_steps(steps, outcome), StopIteration):
            try:
                if isinstance(step, HttpRequest):
                    outcome = await self._send_request(step, RequestBody.aiter_chunks)
                else:
                    outcome = None
                    await asyncio.sleep(step)
            except (Exception, asyncio.CancelledError) as error:
                outcome = error
        return emit_warnings(step.value)


def _advance_steps(steps: Steps[Any], outcome: Any) -> HttpRequest | float | StopIteration:
    """Resume `steps` with the response or the exception of the previous step."""
    try:
        return steps.throw(outcome) if isinstance(outcome, BaseException) else steps.send(outcome)
    except StopIteration as stop:
        return stop.with_traceback(None)


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    reason = t"{'url':option} must be an HTTP or HTTPS URL, such as http://127.0.0.1:8000."
    raise InvalidInputError.from_reason("invalid_url", reason, "url")
