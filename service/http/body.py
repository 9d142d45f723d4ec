"""Receives a request body, and rejects an invalid one as early as possible."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from urllib.parse import unquote

import numpy as np
from starlette.requests import Request

from api_schemas import npy, wire
from service.errors import (
    RequestCanceledError,
    RequestTooLargeError,
    UnreadableBodyError,
    UnsupportedMediaError,
    UploadTimeoutError,
)
from service.execution.memory_limiter import MemoryReservation
from service.execution.raw_request import (
    RawRequest,
    check_dataset_name,
    list_media_types,
    make_npy_error,
)
from service.http.responses import MSGPACK_NAMES
from service.operations.limits import check_points_shape
from service.operations.registry import Operation
from service.settings import Settings

_DATASET_PATH = re.compile(rb"/v1/datasets/([^/]+)")


async def receive_request(
    request: Request, operation: Operation, reservation: MemoryReservation, settings: Settings
) -> RawRequest:
    query, dataset = request.scope["query_string"].decode("latin-1"), get_dataset_name(request)
    if not operation.has_body:
        return RawRequest(operation, wire.JSON, query, b"", dataset)
    media_type = _get_media_type(request, operation)
    declared = request.headers.get("content-length")
    length = int(declared) if declared else None
    _reserve_body(length or 0, media_type, reservation, settings)
    chunks = _iter_chunks(request, settings)
    body: wire.Bytes
    if media_type == wire.NPY:
        try:
            body = await _receive_npy(chunks, length, reservation, settings)
        except npy.NpyError as error:
            raise make_npy_error(error) from None
    elif media_type == wire.MSGPACK and length:
        body = await _fill_buffer(length, b"", chunks)
    else:
        body = bytearray()
        async for chunk in chunks:
            _reserve_body(len(body) + len(chunk), media_type, reservation, settings)
            body += chunk
    if not body:
        raise UnreadableBodyError("The body is empty.")
    return RawRequest(operation, media_type, query, body, dataset)


def get_dataset_name(request: Request) -> str | None:
    """Return the validated name in the path, if any. An encoded slash is a part of the name."""
    if not (match := _DATASET_PATH.match(request.scope["raw_path"])):
        return request.path_params.get("name")
    check_dataset_name(name := unquote(match[1]))
    return name


def _get_media_type(request: Request, operation: Operation) -> str:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type in MSGPACK_NAMES:
        media_type = wire.MSGPACK
    if media_type not in (supported := list_media_types(operation)):
        reason = f"The header Content-Type should be one of: {', '.join(supported)}."
        raise UnsupportedMediaError("unsupported_media_type", reason)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnsupportedMediaError("unsupported_encoding", "The body should be uncompressed.")
    return media_type


def _reserve_body(
    size: int, media_type: str, reservation: MemoryReservation, settings: Settings
) -> None:
    is_text = media_type not in (wire.NPY, wire.MSGPACK)
    if size > settings.max_body_bytes:
        limit, hint = settings.max_body_bytes, "Send less, or raise FRACLAP_MAX_BODY_BYTES."
    elif is_text and size > settings.max_text_bytes:
        limit = settings.max_text_bytes
        hint = "Send it in binary (.npy or MessagePack), or raise FRACLAP_MAX_TEXT_BYTES."
    else:
        return reservation.grow_to(size)
    raise RequestTooLargeError("body_too_large", f"The body exceeds {limit:,} bytes.", hint=hint)


async def _iter_chunks(request: Request, settings: Settings) -> AsyncIterator[bytes]:
    has_more = True
    while has_more:
        try:
            async with asyncio.timeout(settings.upload_idle_seconds):
                message = await request.receive()
        except TimeoutError:
            reason = f"No part of the body arrived for {settings.upload_idle_seconds:g} seconds."
            raise UploadTimeoutError("upload_stalled", reason) from None
        if message["type"] == "http.disconnect":
            raise RequestCanceledError()
        has_more = message.get("more_body", False)
        yield message.get("body", b"")


async def _receive_npy(
    chunks: AsyncIterator[bytes],
    length: int | None,
    reservation: MemoryReservation,
    settings: Settings,
) -> memoryview:
    """Receive a .npy file into the memory that its array will use."""
    prefix = b""
    async for chunk in chunks:
        prefix += chunk
        if len(prefix) >= npy.MAX_HEADER_BYTES:
            break
    header = npy.read_header(prefix[: npy.MAX_HEADER_BYTES])
    check_points_shape(header.shape, settings)
    _reserve_body(header.file_size, wire.NPY, reservation, settings)
    if length is not None:
        header.check_size(length)
    return await _fill_buffer(header.file_size, prefix, chunks, header.check_size)


async def _fill_buffer(
    size: int,
    prefix: bytes,
    chunks: AsyncIterator[bytes],
    check_size: Callable[[int], None] = lambda _: None,
) -> memoryview:
    """Receive into one allocation, which is several times faster than a growing buffer."""
    body, received = np.empty(size, np.uint8).data, 0
    pending: bytes | None = prefix
    while pending is not None:
        if (end := received + len(pending)) > size:
            check_size(end)
        body[received:end] = pending
        received, pending = end, await anext(chunks, None)
    check_size(received)
    return body[:received]
