"""One request's view of the cache."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from api_schemas.base import CacheStatus
from service import metrics
from service.cache.memory import MemoryCache
from service.cache.protocol import SharedCache
from service.cache.purge import CachePurger
from service.cache.serialization import decode_record, encode_record
from service.cache.sizing import LongLived
from service.hashing import compute_digest
from service.storage.binary_format import CorruptDataError
from service.storage.graph_store import ID_PATTERN
from solver import Cache, KeyPart

_NO_OWNER = "none"


def _find_owner(key: KeyPart) -> str | None:
    if isinstance(key, tuple):
        return next(filter(None, map(_find_owner, key)), None)
    return match[0] if isinstance(key, str) and (match := ID_PATTERN.search(key)) else None


class TieredCache(Cache, LongLived):
    """Looks in this process, then in the shared cache, and records the kinds that were computed.

    An entry is stored under its owner, by which `CachePurger` removes it. That is `owner` if given,
    and otherwise the first id in its key: the key of all that derives from a graph has its data id.
    """

    def __init__(
        self,
        memory: MemoryCache,
        shared: SharedCache | None,
        purger: CachePurger,
        code_version: str,
        owner: str | None,
    ) -> None:
        self._memory, self._shared, self._code_version = memory, shared, code_version
        self._purger, self._owner, self._open_time = purger, owner, time.monotonic()
        self._found: set[str] = set()
        self._computed: set[str] = set()

    def get_status(self, kind: str) -> CacheStatus:
        """Return `miss` if anything of this kind was computed, else `hit` if anything was found."""
        return "miss" if kind in self._computed else "hit" if kind in self._found else "unused"

    def get[T](self, kind: str, key: KeyPart, record: type[T], compute: Callable[[], T]) -> T:
        def fetch() -> T:
            if self._shared is None:
                return self._compute(kind, compute)
            with self._shared.lock(name):
                if (value := self._load(kind, name, record)) is None:
                    value = self._compute(kind, compute)
                    self._shared.write(name, encode_record(value))
                return value

        self._found.add(kind)
        with self._open_entry(self._code_version, kind, key) as name:
            return self._memory.get(name, fetch)

    def peek[T](self, kind: str, key: KeyPart, record: type[T]) -> T | None:
        with self._open_entry(self._code_version, kind, key) as name:
            if (value := self._memory.peek(name)) is None:
                if (value := self._load(kind, name, record)) is None:
                    return None
                self._memory.put(name, value)
        self._found.add(kind)
        return value

    def put(self, kind: str, key: KeyPart, value: object) -> None:
        self._computed.add(kind)
        with self._open_entry(self._code_version, kind, key) as name:
            self._memory.put(name, value)
            if self._shared is not None:
                self._shared.write(name, encode_record(value))

    def put_local(self, kind: str, key: KeyPart, value: object) -> None:
        self._computed.add(kind)
        with self._open_entry("local", kind, key) as name:
            self._memory.put(name, value)

    def get_local[T](self, kind: str, key: KeyPart, compute: Callable[[], T]) -> T:
        self._found.add(kind)
        with self._open_entry("local", kind, key) as name:
            return self._memory.get(name, lambda: self._compute(kind, compute))

    def peek_local(self, kind: str, key: KeyPart) -> Any:
        with self._open_entry("local", kind, key) as name:
            if (value := self._memory.peek(name)) is not None:
                self._found.add(kind)
            return value

    @contextmanager
    def _open_entry(self, namespace: str, kind: str, key: KeyPart) -> Iterator[str]:
        """Yield the entry's name. A request that overlaps a purge leaves no entry behind."""
        owner = self._owner or _find_owner(key) or _NO_OWNER
        name = f"{owner}-{compute_digest(namespace, kind, key)}"
        try:
            yield name
        finally:
            if self._purger.was_purged(owner, self._open_time):
                self._purger.remove_entries(name)

    def _compute[T](self, kind: str, compute: Callable[[], T]) -> T:
        self._computed.add(kind)
        metrics.CACHE_FILLS.labels(kind, "computed").inc()
        return compute()

    def _load[T](self, kind: str, name: str, record: type[T]) -> T | None:
        if self._shared is not None and (packed := self._shared.read(name)) is not None:
            with suppress(CorruptDataError):
                value = decode_record(packed, record)
                metrics.CACHE_FILLS.labels(kind, "shared").inc()
                return value
        return None
