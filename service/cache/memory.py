"""The first cache tier: an in-process LRU cache with single-flight computation."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from service.cache.protocol import WAITING_STAGE
from service.cache.sizing import Footprint, measure_footprint
from solver import report_progress

_used_keys: ContextVar[set[str] | None] = ContextVar("used_keys", default=None)


class MemoryCache:
    """Keeps the most recently used objects that fit in `capacity` bytes.

    `nbytes` counts all that the entries refer to, and an array that several share only once.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[str, tuple[Any, Footprint]] = OrderedDict()
        self._block_references: Counter[int] = Counter()
        self._block_sizes: dict[int, int] = {}
        self._in_flight: dict[str, Future[Any]] = {}
        self._lock = threading.RLock()
        self.nbytes = 0

    def peek(self, key: str) -> Any:
        if (used_keys := _used_keys.get()) is not None:
            used_keys.add(key)
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: str, value: object) -> None:
        self._insert(key, value, measure_footprint((key, value)))

    def remove_prefix(self, prefix: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key.startswith(prefix)]:
                self._remove(key)

    @contextmanager
    def track_growth(self) -> Iterator[None]:
        """Measure again the entries that the block used: lazy attributes make them grow."""
        used_keys: set[str] = set()
        try:
            with _used_keys.set(used_keys):
                yield
        finally:
            for key in used_keys:
                if entry := self._entries.get(key):
                    footprint = measure_footprint((key, entry[0]))
                    with self._lock:
                        if key in self._entries and self._entries[key][0] is entry[0]:
                            self._insert(key, entry[0], footprint)

    def _insert(self, key: str, value: object, footprint: Footprint) -> None:
        with self._lock:
            if key in self._entries:
                self._remove(key)
            if footprint.total_bytes > self._capacity:
                return
            self._entries[key] = (value, footprint)
            self.nbytes += footprint.small_object_bytes
            for block_id, (_, size) in footprint.blocks.items():
                self._block_references[block_id] += 1
                if self._block_references[block_id] == 1:
                    self._block_sizes[block_id] = size
                    self.nbytes += size
            while self.nbytes > self._capacity:
                self._remove(next(iter(self._entries)))

    def _remove(self, key: str) -> None:
        footprint = self._entries.pop(key)[1]
        self.nbytes -= footprint.small_object_bytes
        for block_id in footprint.blocks:
            self._block_references[block_id] -= 1
            if not self._block_references[block_id]:
                del self._block_references[block_id]
                self.nbytes -= self._block_sizes.pop(block_id)

    def get(self, key: str, fetch: Callable[[], Any]) -> Any:
        """Return the object for `key`. Of the threads that miss concurrently, one calls `fetch`."""
        while (value := self.peek(key)) is None:
            own_future: Future[Any] = Future()
            future = self._in_flight.setdefault(key, own_future)
            if future is own_future:
                return self._fetch_as_leader(key, fetch, future)
            while not wait([future], timeout=0.1).done:
                report_progress(WAITING_STAGE)
            # No result means that the leader failed or was canceled, so a follower takes over.
            if (value := future.result()) is not None:
                break
        return value

    def _fetch_as_leader(self, key: str, fetch: Callable[[], Any], future: Future[Any]) -> Any:
        value = self.peek(key)
        try:
            if value is None:
                value = fetch()
                self.put(key, value)
            return value
        finally:
            del self._in_flight[key]
            future.set_result(value)
