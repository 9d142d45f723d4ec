"""A checksummed binary format for builtins and arrays.

The layout is: checksum, length of the header, a MessagePack header, then each array's own bytes
at a multiple of 64. Packing copies no array, and unpacked arrays are views of the bytes read.
"""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from blake3 import blake3

type Buffers = Sequence[bytes | bytearray | memoryview]

_CHECKSUM_BYTES = 16
_HEADER_START = _CHECKSUM_BYTES + 8
_ALIGNMENT = 64


class CorruptDataError(Exception):
    """The bytes differ from those that were written."""


def count_bytes(buffers: Buffers) -> int:
    return sum(map(len, buffers))


def pack_arrays(data: Any, arrays: Sequence[np.ndarray]) -> Buffers:
    """Return buffers whose concatenation is the packed form."""
    layouts = [
        (array.dtype.str, array.shape, "F" if np.isfortran(array) else "C") for array in arrays
    ]
    header = msgspec.msgpack.encode((data, layouts))
    buffers: list[bytes | memoryview] = [len(header).to_bytes(8, "little") + header]
    end = _HEADER_START + len(header)
    for array in arrays:
        padding = -end % _ALIGNMENT
        buffers += [bytes(padding), array.ravel(order="A").view(np.uint8).data]
        end += padding + array.nbytes
    hasher = blake3()
    for buffer in buffers:
        hasher.update(buffer)
    return [hasher.digest(length=_CHECKSUM_BYTES), *buffers]


def unpack_arrays(packed: memoryview) -> tuple[Any, list[np.ndarray]]:
    """Return the arguments of `pack_arrays`, or raise CorruptDataError."""
    if blake3(packed[_CHECKSUM_BYTES:]).digest(length=_CHECKSUM_BYTES) != packed[:_CHECKSUM_BYTES]:
        raise CorruptDataError
    end = _HEADER_START + int.from_bytes(packed[_CHECKSUM_BYTES:_HEADER_START], "little")
    data, layouts = msgspec.msgpack.decode(packed[_HEADER_START:end])
    arrays = []
    for dtype, shape, order in layouts:
        start = end + -end % _ALIGNMENT
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        arrays.append(np.frombuffer(packed[start:end], dtype).reshape(shape, order=order))
    return data, arrays


def pack_bytes(data: Any, content: bytes | bytearray | memoryview) -> Buffers:
    return pack_arrays(data, [np.frombuffer(content, np.uint8)])


def unpack_bytes(packed: memoryview) -> tuple[Any, memoryview]:
    data, (content,) = unpack_arrays(packed)
    return data, content.data
