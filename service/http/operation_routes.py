"""The route of every operation."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from api_schemas import wire
from api_schemas.dataset_operations import NoContent
from api_schemas.datasets import EXPORT_MEDIA_TYPES, ExportedFile
from service.dispatch import Dispatcher
from service.errors import RequestCanceledError
from service.execution.cancellation import CancellationToken
from service.execution.memory_limiter import MemoryReservation
from service.execution.raw_request import RawRequest
from service.http.body import receive_request
from service.http.responses import (
    get_path_prefix,
    make_encoded_response,
    make_response,
    negotiate_export_format,
    negotiate_media_type,
)
from service.operations.registry import Operation


def create_operation_route(
    operation: Operation, dispatcher: Dispatcher
) -> Callable[[Request], Awaitable[Response]]:
    settings = dispatcher.context.settings

    async def send_export(request: Request, raw: RawRequest, token: CancellationToken) -> Response:
        # A parameter that the request repeats takes its last value.
        raw = replace(raw, query=f"format={negotiate_export_format(request)}&{raw.query}")
        async with _CancelOnDisconnect(request):
            response = await dispatcher.execute(raw, wire.MSGPACK, token)
        exported = ExportedFile.model_validate(wire.decode(response.body, wire.MSGPACK))
        headers = {
            "Content-Disposition": f'attachment; filename="{raw.dataset}.{exported.format}"',
            "Dataset-Version": str(exported.version),
        }
        return Response(exported.file, 200, headers, EXPORT_MEDIA_TYPES[exported.format])

    async def handle_request(request: Request) -> Response:
        reservation, token = MemoryReservation(dispatcher.body_memory), CancellationToken()
        receiving = receive_request(request, operation, reservation, settings)
        try:
            if operation.response is ExportedFile:
                return await send_export(request, await receiving, token)
            if operation.method == "POST" and _is_async_preferred(request):
                job = await dispatcher.submit_job(await receiving, reservation, token)
                location = f"{get_path_prefix(request)}/v1/jobs/{job.id}"
                headers = {"Location": location, "Preference-Applied": "respond-async"}
                return make_response(request, job.to_response(), 202, headers)
            execution = dispatcher.execute(await receiving, negotiate_media_type(request), token)
            async with _CancelOnDisconnect(request):
                response = await execution
            if operation.response is NoContent:
                return Response(status_code=204)
            return make_encoded_response(request, response.body, response.status)
        finally:
            token.cancel()
            reservation.release()

    return handle_request


def _is_async_preferred(request: Request) -> bool:
    preferences = ",".join(request.headers.getlist("prefer")).lower().split(",")
    return any(each.partition(";")[0].strip() == "respond-async" for each in preferences)


class _CancelOnDisconnect:
    """Raises RequestCanceledError in its block when the client disconnects."""

    # Most requests finish sooner, and so avoid the cost of a watcher task.
    _WATCH_DELAY_SECONDS = 0.05

    def __init__(self, request: Request) -> None:
        self._request = request
        self._scope = asyncio.timeout(None)
        self._watcher: asyncio.Task[None] | None = None

    async def __aenter__(self) -> None:
        await self._scope.__aenter__()
        self._timer = asyncio.get_running_loop().call_later(
            self._WATCH_DELAY_SECONDS, self._start_watcher
        )

    def _start_watcher(self) -> None:
        self._watcher = asyncio.create_task(self._expire_on_disconnect())

    async def _expire_on_disconnect(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._scope.reschedule(0)

    async def __aexit__(self, *exception_info: Any) -> None:
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()
        try:
            await self._scope.__aexit__(*exception_info)
        except TimeoutError:
            raise RequestCanceledError() from None
