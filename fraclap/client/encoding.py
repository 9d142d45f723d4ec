"""Encodes request bodies as MessagePack, without copying large arrays."""

import struct
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from api_schemas import npy, wire
from fraclap.client.errors import InvalidInputError, TooLargeError

# httpx copies the remainder of a buffer after each partial write, so buffers are sent in chunks.
_CHUNK_BYTES = 2**19
_MAX_EXTENSION_BYTES = 2**32 - 1
_MAP_16, _EXTENSION_32 = 0xDE, 0xC9


@dataclass(frozen=True)
class RequestBody:
    """The concatenation of `buffers`. It can be iterated again for a retry."""

    media_type: str
    buffers: list[wire.Bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.buffers))

    def iter_chunks(self) -> Iterator[bytes]:
        for buffer in self.buffers:
            for start in range(0, len(buffer), _CHUNK_BYTES):
                yield bytes(memoryview(buffer)[start : start + _CHUNK_BYTES])

    async def aiter_chunks(self) -> AsyncIterator[bytes]:
        for chunk in self.iter_chunks():
            yield chunk


def is_numeric_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim > 0


def encode_fields(fields: Mapping[str, Any]) -> RequestBody:
    """Return the encoding of `wire.encode`, in buffers that share the memory of large arrays."""
    pending = bytearray(struct.pack(">BH", _MAP_16, len(fields)))
    buffers: list[wire.Bytes] = []
    for name, value in fields.items():
        pending += encode_value(name, name)
        if is_numeric_array(value) and value.nbytes > _CHUNK_BYTES:
            header, data = npy.to_buffers(value)
            if (size := len(header) + len(data)) > _MAX_EXTENSION_BYTES:
                reason = t"{name:option} exceeds 4 GiB, the MessagePack limit for one array."
                raise TooLargeError.from_reason("body_too_large", reason, name, "Use float32.")
            pending += struct.pack(">BIb", _EXTENSION_32, size, wire.ARRAY_EXTENSION) + header
            buffers += [pending, data]
            pending = bytearray()
        else:
            pending += encode_value(value, name)
    return RequestBody(wire.MSGPACK, [*buffers, pending])


def encode_value(value: Any, field: str) -> bytes:
    """Return `value` as MessagePack. Raise InvalidInputError if it has an unsupported type."""
    try:
        return wire.encode(value, wire.MSGPACK)
    except (TypeError, OverflowError, UnicodeError, RecursionError) as error:
        reason = t"{field:option}: {error}."
        raise InvalidInputError.from_reason("invalid_value", reason, field) from None
