"""Requests and responses as bytes: JSON, or MessagePack in which arrays stay binary."""

from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel
from pydantic_core import from_json

from api_schemas import npy

JSON = "application/json"
MSGPACK = "application/msgpack"
NPY = "application/x-npy"

ARRAY_EXTENSION = 1
"""The MessagePack extension type whose data is a .npy file."""

Bytes = bytes | bytearray | memoryview

_BLOCK_SIZE = 100_000
_FLOAT32_MIN_EXPONENT = -148
# By binary exponent: the power of ten that moves at least 9 digits before the decimal point.
_FLOAT32_DECIMAL_SCALES = 10.0 ** (
    8 - np.floor(np.arange(_FLOAT32_MIN_EXPONENT - 1, 128) * np.log10(2))
)


class WireError(ValueError):
    """The bytes are invalid for their media type. The message gives the offset, not the bytes."""


class NestingError(WireError):
    """The nesting depth exceeds the parser's limit."""


def encode(document: Any, media_type: str = JSON) -> bytes:
    """Encode a model, or builtins that may contain arrays. In JSON, NaN and ±inf become null."""
    if isinstance(document, BaseModel):
        document = document.model_dump(by_alias=True)
    if media_type == MSGPACK:
        return msgspec.msgpack.encode(document, enc_hook=_encode_msgpack_value)
    return msgspec.json.encode(document, enc_hook=_encode_json_value)


def decode(body: Bytes, media_type: str = JSON) -> Any:
    """Decode to builtins and arrays. NaN and ±inf pass, so that validation can report their row."""
    try:
        if media_type == MSGPACK:
            return msgspec.msgpack.decode(body, ext_hook=_decode_extension)
        text = bytes(body) if isinstance(body, memoryview) else body
        return from_json(text.removeprefix(b"\xef\xbb\xbf") if text[:1] == b"\xef" else text)
    except RecursionError:
        raise NestingError("it is nested too deeply") from None
    except UnicodeDecodeError:
        raise WireError("it contains text that is not UTF-8") from None
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError) as error:
        error_class = NestingError if "recursion limit" in str(error) else WireError
        raise error_class(str(error)) from None


def _is_real_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim > 0


def _encode_json_value(value: Any) -> Any:
    """Convert a numpy value for msgspec. A large array is encoded in blocks, between which other
    threads can take the GIL.
    """
    if not _is_real_array(value):
        return _to_builtin(value)
    block_count = max(min(value.size // _BLOCK_SIZE, len(value)), 1)
    blocks = (_round_float32(block).tolist() for block in np.array_split(value, block_count))
    return msgspec.Raw(b"[%b]" % b",".join(msgspec.json.encode(block)[1:-1] for block in blocks))


def _round_float32(array: np.ndarray) -> np.ndarray:
    """Round float32 to the 9 significant digits that identify it; `tolist` would write 17."""
    if array.dtype != np.float32:
        return array
    with np.errstate(invalid="ignore"):
        scale = _FLOAT32_DECIMAL_SCALES[np.frexp(array)[1] - _FLOAT32_MIN_EXPONENT]
        return np.rint(array * scale) / scale


def _to_builtin(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent")


def _encode_msgpack_value(value: Any) -> Any:
    if _is_real_array(value):
        return msgspec.msgpack.Ext(ARRAY_EXTENSION, b"".join(npy.to_buffers(value)))
    return _to_builtin(value)


def _decode_extension(code: int, data: memoryview) -> np.ndarray:
    if code != ARRAY_EXTENSION:
        raise WireError(f"extension type {code} is unknown; arrays are type {ARRAY_EXTENSION}")
    try:
        return npy.to_native_layout(npy.load_view(data))
    except npy.NpyError as error:
        raise WireError(f"an array in it is unreadable: {error}") from None
