"""Decodes request bodies. Large JSON is decoded in blocks, to bound memory and GIL pauses."""

import re
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from api_schemas import wire
from service.errors import RequestTooLargeError, UnreadableBodyError
from service.settings import MIB, Settings
from service.tables.xlsx_archive import measure_unpacked_size

_BLOCK_BYTES = MIB // 2
_MATRIX_START = re.compile(rb"\[\s*\[")
_ROW_SEPARATOR = re.compile(rb"\]\s*,")
_EXTENSION_TYPE_BYTES = (0xC7, 0xC8, 0xC9)
_MAP_TYPE_BYTES = (*range(0x80, 0x90), 0xDE, 0xDF)
_NESTED_ARRAY_PATHS = frozendict.fromkeys(("points", "queries"), frozendict(columns=()))
_CONTAINERS = frozenset({list, dict})
# The largest ratio of the size of decoded Python objects to the size of their encoding.
_JSON_EXPANSION = 24
_MSGPACK_EXPANSION = 72


def estimate_decoding_memory(body: wire.Bytes, media_type: str, settings: Settings) -> int:
    """Return an upper bound on the bytes that decoding `body` needs."""
    if media_type == wire.NPY:
        return len(body)
    return len(body) + _JSON_EXPANSION * min(measure_unpacked_size(body), settings.max_text_bytes)


def decode_document(body: wire.Bytes, media_type: str, settings: Settings) -> Any:
    """Decode a JSON or MessagePack body, and check its nesting depth."""
    document = None
    try:
        if len(body) > _BLOCK_BYTES:
            if media_type == wire.MSGPACK:
                _check_non_array_size(body, settings)
            else:
                document = _decode_large_json(body)
        document = document or wire.decode(body, media_type)
    except wire.NestingError, RecursionError:
        raise _make_depth_error(settings) from None
    except (wire.WireError, msgspec.DecodeError, UnicodeDecodeError) as error:
        name = "JSON" if media_type == wire.JSON else "MessagePack"
        cause = "it contains text that is not UTF-8" if isinstance(error, UnicodeError) else error
        raise UnreadableBodyError(f"The body is not {name}: {cause}.") from None
    check_nesting(document, settings)
    return document


def check_nesting(document: Any, settings: Settings) -> None:
    level = [document]
    for _ in range(settings.max_nesting + 1):
        if _CONTAINERS.isdisjoint(map(type, level)):
            return
        containers = (item for item in level if type(item) in _CONTAINERS)
        level = list(chain.from_iterable(c.values() if type(c) is dict else c for c in containers))
    raise _make_depth_error(settings)


def _make_depth_error(settings: Settings) -> RequestTooLargeError:
    reason = f"The request is nested deeper than FRACLAP_MAX_NESTING ({settings.max_nesting})."
    return RequestTooLargeError("too_deep", reason)


def _check_non_array_size(body: wire.Bytes, settings: Settings) -> None:
    array_bytes = _count_array_bytes(body)
    limit = settings.max_text_bytes * _JSON_EXPANSION // _MSGPACK_EXPANSION
    if len(body) - array_bytes > limit:
        reason = f"The body has more than {limit:,} bytes outside of arrays."
        hint = "Send matrices as the array extension type."
        raise RequestTooLargeError("body_too_large", reason, hint=hint)


def _count_array_bytes(encoded_map: Any, paths: Any = _NESTED_ARRAY_PATHS) -> int:
    """Count the bytes of the arrays in a MessagePack map, and in its nested maps along `paths`."""
    count = 0
    for name, raw in msgspec.msgpack.decode(encoded_map, type=dict[str, msgspec.Raw]).items():
        if (type_byte := memoryview(raw)[0]) in _EXTENSION_TYPE_BYTES:
            count += len(raw)
        elif name in paths and type_byte in _MAP_TYPE_BYTES:
            count += _count_array_bytes(raw, paths[name])
    return count


def _decode_large_json(body: wire.Bytes) -> dict[str, Any] | None:
    """Decode an object, with large matrices as arrays. Return None if it is invalid."""
    try:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        return {name: _decode_field(memoryview(raw)) for name, raw in fields.items()}
    except msgspec.DecodeError, ValueError:
        return None


def _decode_field(text: memoryview) -> Any:
    is_large_matrix = len(text) > _BLOCK_BYTES and _MATRIX_START.match(text)
    matrix = _decode_matrix(text[1:-1]) if is_large_matrix else None
    return wire.decode(text) if matrix is None else matrix


def _decode_matrix(rows: memoryview) -> np.ndarray | None:
    """Decode equally long rows of numbers. Return None if `rows` is anything else."""
    blocks = []
    start = 0
    try:
        while start < len(rows):
            separator = _ROW_SEPARATOR.search(rows, start + _BLOCK_BYTES)
            end = separator.start() + 1 if separator else len(rows)
            text = b"".join([b"[", rows[start:end], b"]"])
            # numpy would convert true and false to numbers.
            if b"t" in text or b"f" in text or b'"' in text:
                return None
            blocks.append(np.array(wire.decode(text)))
            if blocks[-1].dtype.kind not in "if" or blocks[-1].ndim != 2:
                return None
            start = separator.end() if separator else end
        return np.concatenate(blocks)
    except ValueError:
        return None
