"""The shared cache in Redis.

It evicts by itself, because it may share a Redis with stored graphs, where eviction must be off.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, override

from redis import Redis, RedisError, ResponseError
from redis.lock import Lock

from service.cache.protocol import wait_for_lock
from service.storage import redis_blobs
from service.storage.binary_format import Buffers, CorruptDataError, count_bytes

_PREFIX = "fraclap:cache:"
_INDEX_KEY = "fraclap:cache-ledger"
_NAMES_KEY = "fraclap:cache-names"
_TTL_SECONDS = 7 * 24 * 3600
_ENTRY_BYTES = 600

# The index ranks "size key" by time of use. Its first member holds the negated total, so that
# total and members cannot disagree whatever Redis evicts. `names` sorts the keys, to find a prefix.
_SCRIPT_PRELUDE = f"""
local index, names, overhead = KEYS[1], KEYS[2], {_ENTRY_BYTES}
local function evict(member)
    local bytes, key = string.match(member, '(%d+) (.+)')
    if redis.call('ZREM', index, member) == 1 then
        redis.call('ZINCRBY', index, bytes + overhead, 'total')
    end
    redis.call('ZREM', names, key)
    redis.call('UNLINK', key)
end
local function remove(key)
    evict((tonumber(redis.pcall('HGET', key, 'size')) or 0) .. ' ' .. key)
end
"""
_REMOVE_PREFIX_SCRIPT = """
for _, key in ipairs(redis.call('ZRANGEBYLEX', names, '[' .. ARGV[1], '(' .. ARGV[1] .. '~')) do
    remove(key)
end
"""
_COMMIT_SCRIPT = """
local entry, temporary = KEYS[3], KEYS[4]
local size, now, capacity, seconds, chunk = unpack(ARGV)
if temporary and redis.call('EXISTS', temporary) == 0 then return end -- a retry
redis.call('ZINCRBY', index, 0, 'total') -- a full Redis rejects a script only at its first write
remove(entry)
redis.call('ZADD', names, 0, entry)
if temporary then
    redis.call('RENAME', temporary, entry)
else
    redis.call('HSET', entry, 'size', size, '0', chunk)
end
redis.call('EXPIRE', entry, seconds)
local added = redis.call('ZADD', index, now, size .. ' ' .. entry)
redis.call('ZINCRBY', index, -added * (size + overhead), 'total')
while -redis.call('ZSCORE', index, 'total') > tonumber(capacity) do
    evict(redis.call('ZRANGE', index, 1, 1)[1])
end
"""


class _IdempotentLock(Lock):
    @override
    def do_acquire(self, token: str) -> bool:
        """A retried SET NX fails on the key that its first attempt wrote."""
        return super().do_acquire(token) or self.redis.get(self.name) == token


class RedisCache:
    """An error of Redis costs only a recomputation, so every method suppresses it."""

    def __init__(
        self, redis: Redis, capacity: int, max_memory_fraction: float, lease_seconds: float
    ) -> None:
        """Hold at most `capacity` bytes, and at most `max_memory_fraction` of Redis's limit."""
        self._redis: Any = redis
        self._commit = redis.register_script(_SCRIPT_PRELUDE + _COMMIT_SCRIPT)
        self._remove_prefix = redis.register_script(_SCRIPT_PRELUDE + _REMOVE_PREFIX_SCRIPT)
        self._max_capacity = self._capacity = capacity
        self._max_memory_fraction = max_memory_fraction
        self._lease_seconds = lease_seconds
        self._capacity_expires_at = 0.0
        self._held_locks: set[Lock] = set()
        self._is_renewing = False
        self._mutex = threading.Lock()

    def read(self, key: str) -> memoryview | None:
        with suppress(RedisError, CorruptDataError):
            if (blob := redis_blobs.read_blob(self._redis, _PREFIX + key)) is not None:
                self._redis.zadd(_INDEX_KEY, {f"{len(blob)} {_PREFIX}{key}": time.time()}, xx=True)
            return blob
        return None

    def write(self, key: str, buffers: Buffers) -> None:
        keys, size = [_INDEX_KEY, _NAMES_KEY, _PREFIX + key], count_bytes(buffers)
        with suppress(RedisError):
            capacity = self._get_capacity()
            arguments = [size, time.time(), capacity, _TTL_SECONDS]
            if size + _ENTRY_BYTES > capacity:
                self._redis.unlink(keys[-1])
            elif size <= redis_blobs.CHUNK_BYTES:
                self._commit(keys, [*arguments, b"".join(buffers)])
            else:
                with redis_blobs.write_temporary_blob(self._redis, buffers) as temporary:
                    self._commit([*keys, temporary], arguments)

    def remove_prefix(self, prefix: str) -> bool:
        with suppress(RedisError):
            self._remove_prefix([_INDEX_KEY, _NAMES_KEY], [_PREFIX + prefix])
            return True
        return False

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        name, token = f"fraclap:lock:{key}", uuid.uuid4().hex
        lock = _IdempotentLock(self._redis, name, self._lease_seconds, thread_local=False)
        with suppress(RedisError):
            wait_for_lock(lambda: lock.acquire(blocking=False, token=token))
            self._start_renewal(lock)
        try:
            yield
        finally:
            if lock in self._held_locks:
                self._held_locks.remove(lock)
                with suppress(RedisError):
                    lock.release()

    def _start_renewal(self, lock: Lock) -> None:
        with self._mutex:
            self._held_locks.add(lock)
            if not self._is_renewing:
                threading.Thread(target=self._renew_locks, name="cache-locks", daemon=True).start()
                self._is_renewing = True

    def _renew_locks(self) -> None:
        """Run until no lock is held. A lock outlives its process by at most one lease."""
        while True:
            time.sleep(self._lease_seconds / 4)
            with self._mutex:
                if not (locks := self._held_locks.copy()):
                    self._is_renewing = False
                    return
            for lock in locks:
                with suppress(RedisError):
                    lock.reacquire()

    def _get_capacity(self) -> int:
        if time.monotonic() > self._capacity_expires_at:
            limit = None
            with suppress(ResponseError):  # an ACL forbids INFO
                limit = self._redis.info("memory").get("maxmemory")
            self._capacity = (
                min(self._max_capacity, int(limit * self._max_memory_fraction))
                if limit
                else self._max_capacity
            )
            self._capacity_expires_at = time.monotonic() + 10
        return self._capacity
