"""Byte strings of any length in Redis.

A blob is one hash: its `size`, and its bytes in chunks under 0, 1, 2 and so on. A long one is
written under an expiring key and then renamed, so readers never see a partial blob, and a killed
writer leaves nothing behind.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from redis import Redis, RedisError
from redis.exceptions import ConnectionError as RedisConnectionError

from service.storage.binary_format import Buffers, CorruptDataError, count_bytes

# Just under 4 MiB: with its own header a full 4 MiB would take a 5 MiB block in Redis.
CHUNK_BYTES = 2**22 - 64
_TEMPORARY_TTL_SECONDS = 120


def _split_into_chunks(buffers: Buffers) -> Iterator[bytes]:
    pending: list[memoryview] = []
    free_bytes = CHUNK_BYTES
    for buffer in (memoryview(each) for each in buffers):
        while len(buffer) > free_bytes:
            yield b"".join([*pending, buffer[:free_bytes]])
            pending, buffer, free_bytes = [], buffer[free_bytes:], CHUNK_BYTES
        pending.append(buffer)
        free_bytes -= len(buffer)
    yield b"".join(pending)


@contextmanager
def write_temporary_blob(redis: Redis, buffers: Buffers) -> Iterator[str]:
    """Write a blob and yield its key, which expires unless the caller renames and persists it."""
    key = f"fraclap:draft:{uuid.uuid4().hex}"
    try:
        for index, chunk in enumerate(_split_into_chunks(buffers)):
            with redis.pipeline(transaction=False) as pipeline:
                pipeline.hset(key, mapping={"size": count_bytes(buffers), str(index): chunk})
                pipeline.expire(key, _TEMPORARY_TTL_SECONDS)
                pipeline.hlen(key)
                if pipeline.execute()[-1] != index + 2:
                    raise RedisConnectionError("Redis lost a part of the value being written")
        yield key
    except BaseException:
        with suppress(RedisError):
            redis.unlink(key)
        raise


def read_blob(redis: Redis, key: str) -> memoryview | None:
    """Return the blob, or None if it does not exist. Raise CorruptDataError if it is partial."""
    head: Any = redis.hmget(key, ["size", "0"])
    size, chunk = head
    if size is None:
        return None
    field_count: Any = 2 if chunk and len(chunk) < CHUNK_BYTES else redis.hlen(key)
    if not size.isdigit() or int(size) > field_count * CHUNK_BYTES:
        raise CorruptDataError
    blob = np.empty(int(size), np.uint8).data
    for index, start in enumerate(range(0, len(blob), CHUNK_BYTES)):
        if index:
            chunk = redis.hget(key, str(index))
        if chunk is None or len(chunk) != min(CHUNK_BYTES, len(blob) - start):
            raise CorruptDataError
        blob[start : start + len(chunk)] = chunk
    return blob
