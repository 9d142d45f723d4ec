"""Datasets in Redis: a string for the head, a list for the log, and a blob for each part."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from redis import Redis
from redis.exceptions import ConnectionError as RedisConnectionError

from service.storage.binary_format import Buffers
from service.storage.dataset_store import Commit, DatasetStore
from service.storage.redis_blobs import read_blob, write_temporary_blob
from service.storage.redis_client import run_script_once, translate_redis_errors
from service.storage.redis_persistence import wait_for_disk

_NAMES_KEY = "fraclap:datasets"

# After the first four keys come pairs of a temporary key and its part, then the removed parts.
# Redis does not roll a script back, so every check precedes the first write.
_COMMIT_SCRIPT = """
local names, head, log, parts = unpack(KEYS, 1, 4)
local name, expected_head, new_head, entry = unpack(ARGV, 1, 4)
local last_staged = 4 + 2 * tonumber(ARGV[5])
if (redis.call('GET', head) or '') ~= expected_head then return 0 end
for i = 5, last_staged, 2 do
    if redis.call('EXISTS', KEYS[i]) == 0 then return -1 end
end
redis.call('SET', head, new_head)
redis.call('ZADD', names, 0, name)
if entry ~= '' then redis.call('RPUSH', log, entry) end
for i = 5, last_staged, 2 do
    redis.call('RENAME', KEYS[i], KEYS[i + 1])
    redis.call('PERSIST', KEYS[i + 1])
    redis.call('SADD', parts, KEYS[i + 1])
end
for i = last_staged + 1, #KEYS - 1 do
    redis.call('UNLINK', KEYS[i])
    redis.call('SREM', parts, KEYS[i])
end
return 1
"""
_DELETE_SCRIPT = """
local names, head, log, parts = unpack(KEYS)
redis.call('ZREM', names, ARGV[1])
for _, part in ipairs(redis.call('SMEMBERS', parts)) do redis.call('UNLINK', part) end
redis.call('UNLINK', log, parts)
return redis.call('UNLINK', head)
"""


def _make_key(name: str, suffix: str) -> str:
    return f"fraclap:dataset:{name}:{suffix}"


def _make_script_keys(name: str) -> list[str]:
    return [_NAMES_KEY, *(_make_key(name, suffix) for suffix in ("head", "log", "parts"))]


class RedisDatasetStore(DatasetStore):
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    @translate_redis_errors()
    def read_head(self, name: str) -> bytes | None:
        return self._redis.get(_make_key(name, "head"))

    @translate_redis_errors()
    def list_names(self, cursor: str, count: int) -> list[str]:
        names = self._redis.zrangebylex(_NAMES_KEY, f"({cursor}", "+", 0, count)
        return list(map(bytes.decode, names))

    @translate_redis_errors()
    def read_part(self, name: str, key: str) -> memoryview | None:
        return read_blob(self._redis, _make_key(name, key))

    @translate_redis_errors()
    def read_log(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._redis.lrange(_make_key(name, "log"), start, stop - 1)

    @contextmanager
    def stage_parts(self, parts: Mapping[str, Buffers]) -> Iterator[Mapping[str, Any]]:
        """Yield the temporary key of each part. They are removed if the block raises."""
        with translate_redis_errors(), ExitStack() as stack:
            yield {
                key: stack.enter_context(write_temporary_blob(self._redis, buffers))
                for key, buffers in parts.items()
            }

    @translate_redis_errors()
    def commit(self, commit: Commit) -> bool:
        name, keys = commit.name, _make_script_keys(commit.name)
        for key, temporary_key in commit.staged_parts.items():
            keys += [temporary_key, _make_key(name, key)]
        keys += [_make_key(name, key) for key in commit.removed_parts]
        contents = commit.expected_head or b"", commit.head, commit.log_entry or b""
        staged_count = str(len(commit.staged_parts))
        reply = run_script_once(self._redis, _COMMIT_SCRIPT, keys, name, *contents, staged_count)
        if reply < 0:
            raise RedisConnectionError("Redis lost a staged part")
        return bool(reply)

    @translate_redis_errors()
    def delete(self, name: str) -> bool:
        return bool(run_script_once(self._redis, _DELETE_SCRIPT, _make_script_keys(name), name))

    @translate_redis_errors()
    def flush(self, *, erase: bool = False) -> None:
        """Removed bytes stay in an append-only file until Redis rewrites it."""
        wait_for_disk(self._redis)
