"""Stored graphs in Redis: one blob each, and a sorted set of their ids."""

from typing import Any

from redis import Redis

from service.storage import redis_blobs
from service.storage.binary_format import Buffers
from service.storage.graph_store import GraphStore
from service.storage.redis_client import run_script_once, translate_redis_errors
from service.storage.redis_persistence import wait_for_disk

_IDS_KEY = "fraclap:graphs"

_COMMIT_SCRIPT = """
local temporary, graph, ids = unpack(KEYS)
if redis.call('EXISTS', graph) == 1 then
    redis.call('UNLINK', temporary)
    return 0
end
redis.call('RENAME', temporary, graph)
redis.call('PERSIST', graph)
redis.call('HSET', graph, 'info', ARGV[2])
redis.call('ZADD', ids, 0, ARGV[1])
return 1
"""
_UPDATE_SCRIPT = """
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], 'info', ARGV[1]) end
"""
# A script, because a full Redis rejects a transaction even if it only deletes.
_REMOVE_SCRIPT = """
redis.call('ZREM', KEYS[2], ARGV[1])
return redis.call('UNLINK', KEYS[1])
"""


def _make_key(graph_id: str) -> str:
    return f"fraclap:graph:{graph_id}"


class RedisGraphStore(GraphStore):
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis

    @translate_redis_errors()
    def check(self) -> None:
        # A write that changes nothing. A replica rejects it, and a full Redis does not.
        self._redis.zrem(_IDS_KEY, "")

    @translate_redis_errors()
    def _write(self, graph_id: str, envelope: bytes, arrays: Buffers) -> bool:
        with redis_blobs.write_temporary_blob(self._redis, arrays) as temporary:
            keys = temporary, _make_key(graph_id), _IDS_KEY
            created = run_script_once(self._redis, _COMMIT_SCRIPT, keys, graph_id, envelope)
        wait_for_disk(self._redis)
        return bool(created)

    @translate_redis_errors()
    def _replace_metadata(self, graph_id: str, envelope: bytes) -> None:
        self._redis.eval(_UPDATE_SCRIPT, 1, _make_key(graph_id), envelope)
        wait_for_disk(self._redis)

    @translate_redis_errors()
    def _read_metadata(self, graph_id: str) -> bytes | None:
        return self._redis.hget(_make_key(graph_id), "info")

    @translate_redis_errors()
    def _read_arrays(self, graph_id: str) -> memoryview | None:
        return redis_blobs.read_blob(self._redis, _make_key(graph_id))

    @translate_redis_errors()
    def _list_ids(self, cursor: str, count: int) -> list[str]:
        return [*map(bytes.decode, self._redis.zrangebylex(_IDS_KEY, f"({cursor}", "+", 0, count))]

    @translate_redis_errors()
    def _remove(self, graph_id: str) -> bool:
        keys = _make_key(graph_id), _IDS_KEY
        return bool(run_script_once(self._redis, _REMOVE_SCRIPT, keys, graph_id))
