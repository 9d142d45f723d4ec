"""Removes everything derived from deleted data, from every cache of every process.

Each cache entry has an owner: the id of the data from which it was derived (see `TieredCache`).
Processes announce the owners that they purge in a Redis stream, which a reader can resume after a
lost connection.
"""

import threading
import time
import uuid
from collections import OrderedDict
from contextlib import suppress
from typing import Any

lazy from redis import RedisError

from service.cache.memory import MemoryCache
from service.cache.protocol import SharedCache
lazy from service.storage.redis_client import translate_redis_errors

_STREAM_KEY = "fraclap:purges"
_HISTORY_LENGTH = 10_000
_POLL_SECONDS = 1

# It trims first, because a full Redis accepts a script that starts with a deletion.
_ANNOUNCE_SCRIPT = """
redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', ARGV[1])
redis.call('XADD', KEYS[1], '*', 'owner', ARGV[2], 'sender', ARGV[3])
"""


class CachePurger:
    def __init__(
        self, memory: MemoryCache, shared: SharedCache | None = None, redis: Any = None
    ) -> None:
        self._memory, self._shared, self._redis = memory, shared, redis
        self._sender = uuid.uuid4().hex
        self._purge_times: OrderedDict[str, float] = OrderedDict()
        self._failed_prefixes: set[str] = set()
        self._lock = threading.Lock()

    def purge(self, owner: str) -> None:
        """Purge this process and the shared cache, and notify the other processes."""
        self._purge_locally(owner)
        if self._redis is not None:
            with translate_redis_errors():
                arguments = _HISTORY_LENGTH, owner, self._sender
                self._redis.eval(_ANNOUNCE_SCRIPT, 1, _STREAM_KEY, *arguments)

    def was_purged(self, owner: str, since: float) -> bool:
        """Whether `owner` was purged after the `time.monotonic` value `since`."""
        return self._purge_times.get(owner, -1.0) >= since

    def remove_entries(self, prefix: str) -> None:
        """Remove the keys that start with `prefix`. `follow_purges` retries the shared cache."""
        self._memory.remove_prefix(prefix)
        if self._shared is not None and not self._shared.remove_prefix(prefix):
            self._failed_prefixes.add(prefix)

    def follow_purges(self) -> None:
        """Apply the purges of other processes, and retry failed ones. Never returns."""
        last_id = None
        while True:
            for _ in range(len(self._failed_prefixes)):
                self.remove_entries(self._failed_prefixes.pop())
            if self._redis is not None:
                with suppress(RedisError):
                    last_id = last_id or self._read_start_id()
                    last_id = self._apply_announcements(last_id)
                    continue
            time.sleep(_POLL_SECONDS)

    def _read_start_id(self) -> bytes:
        """Skip the history, unless this process cached something before it reached Redis."""
        latest = self._redis.xrevrange(_STREAM_KEY, count=1)
        return latest[0][0] if latest and not self._memory.nbytes else b"0"

    def _apply_announcements(self, last_id: bytes) -> bytes:
        self._redis.xread({_STREAM_KEY: last_id}, count=1, block=1000 * _POLL_SECONDS)
        # XREAD only waits: the shape of its reply depends on the protocol version.
        for entry_id, fields in self._redis.xrange(_STREAM_KEY, b"(" + last_id):
            if fields[b"sender"].decode() != self._sender:
                # Includes the shared cache, which this process may have written in the meantime.
                self._purge_locally(fields[b"owner"].decode())
            last_id = entry_id
        return last_id

    def _purge_locally(self, owner: str) -> None:
        with self._lock:
            self._purge_times[owner] = time.monotonic()
            self._purge_times.move_to_end(owner)
            if len(self._purge_times) > _HISTORY_LENGTH:
                self._purge_times.popitem(last=False)
        self.remove_entries(owner)
