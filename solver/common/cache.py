"""The interface through which the solver reuses expensive intermediate results."""

from collections.abc import Callable, Hashable
from enum import StrEnum, auto
from typing import Any, Protocol

import numpy as np

type KeyPart = str | int | float | bool | np.ndarray | tuple[KeyPart, ...] | None


class CacheKind(StrEnum):
    """The kinds of cached result. The values are also metric labels."""

    GRAPH = auto()
    INDEX = auto()
    LAPLACIAN = auto()
    SPECTRUM = auto()
    FACTOR = auto()
    LABELS = auto()
    PRIOR = auto()
    DISCRIMINANT = auto()
    SOLUTION = auto()
    EXTENT = auto()
    RADIUS = auto()
    ADVICE = auto()
    PROJECTION = auto()
    SHAPE = auto()
    # Kernel regression, which also uses SPECTRUM.
    SEARCH = auto()
    LENGTH_SCALE = auto()
    PILOT = auto()
    LANDMARKS = auto()
    MOMENTS = auto()
    CROSSING = auto()
    REMAINDER = auto()
    QUERY_PROJECTION = auto()
    COVERAGE = auto()


class Cache(Protocol):
    """Stores results by kind and key. `key` must contain everything that determines the result.

    A record is a frozen dataclass whose fields are numeric arrays, CSR matrices, scalars, None,
    messages, tuples of these, or other records. Its arrays may be read-only when returned.
    """

    def get[T](self, kind: CacheKind, key: KeyPart, record: type[T], compute: Callable[[], T]) -> T:
        """Return the record for `key`, calling `compute` on a miss."""

    def peek[T](self, kind: CacheKind, key: KeyPart, record: type[T]) -> T | None:
        """Return the record for `key`, or None on a miss."""

    def put(self, kind: CacheKind, key: KeyPart, value: object) -> None:
        """Store a record for later calls of `peek`, replacing any earlier one."""

    def get_local[T](self, kind: CacheKind, key: KeyPart, compute: Callable[[], T]) -> T:
        """Like `get`, for any object. It is never shared with other processes."""

    def put_local(self, kind: CacheKind, key: KeyPart, value: object) -> None:
        """Like `put`, for any object. It is never shared with other processes."""

    def peek_local(self, kind: CacheKind, key: KeyPart) -> Any:
        """Return what `get_local` or `put_local` has stored, or None."""


class NullCache(Cache):
    """Stores nothing."""

    def get[T](self, kind: CacheKind, key: KeyPart, record: type[T], compute: Callable[[], T]) -> T:
        return compute()

    def peek[T](self, kind: CacheKind, key: KeyPart, record: type[T]) -> T | None:
        return None

    def put(self, kind: CacheKind, key: KeyPart, value: object) -> None:
        return

    def put_local(self, kind: CacheKind, key: KeyPart, value: object) -> None:
        return

    def peek_local(self, kind: CacheKind, key: KeyPart) -> Any:
        return None

    def get_local[T](self, kind: CacheKind, key: KeyPart, compute: Callable[[], T]) -> T:
        return compute()


class PinnedCache(NullCache):
    """Keeps every result of `get` and `get_local` alive, even if `backend` evicts it.

    A parameter search uses one per graph. `peek` and `put` stay disabled on purpose: per-label
    entries of trial parameters are never requested again.
    """

    def __init__(self, backend: Cache) -> None:
        self._backend = backend
        self._pinned: dict[Hashable, Any] = {}

    def get[T](self, kind: CacheKind, key: KeyPart, record: type[T], compute: Callable[[], T]) -> T:
        return self._pin(kind, key, lambda: self._backend.get(kind, key, record, compute))

    def get_local[T](self, kind: CacheKind, key: KeyPart, compute: Callable[[], T]) -> T:
        return self._pin(kind, key, lambda: self._backend.get_local(kind, key, compute))

    def _pin[T](self, kind: CacheKind, key: KeyPart, fetch: Callable[[], T]) -> T:
        if (name := _to_hashable((kind, key))) not in self._pinned:
            self._pinned[name] = fetch()
        return self._pinned[name]


def _to_hashable(key: KeyPart) -> Hashable:
    if isinstance(key, np.ndarray):
        return key.dtype.str, key.shape, key.tobytes()
    return tuple(map(_to_hashable, key)) if isinstance(key, tuple) else key
