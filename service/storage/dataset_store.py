"""The bytes of datasets. `service.datasets.records` defines what they mean.

A dataset has a small *head*, immutable *parts* under random keys, and an append-only *log*. A
commit changes all three atomically, provided that the head is still the one that the writer read.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from service.storage.binary_format import Buffers


@dataclass(frozen=True)
class Commit:
    name: str
    expected_head: bytes | None
    """None creates the dataset."""
    head: bytes
    staged_parts: Mapping[str, Any] = frozendict()
    """From `DatasetStore.stage_parts`."""
    removed_parts: Sequence[str] = ()
    log_entry: bytes | None = None


class DatasetStore(ABC):
    @abstractmethod
    def read_head(self, name: str) -> bytes | None: ...

    @abstractmethod
    def list_names(self, cursor: str, count: int) -> list[str]:
        """Return the first `count` names after `cursor`, in ascending order."""

    @abstractmethod
    def read_part(self, name: str, key: str) -> memoryview | None: ...

    @abstractmethod
    def read_log(self, name: str, start: int, stop: int) -> list[bytes]:
        """Return the entries from index `start` up to `stop`, which is greater."""

    def stage_parts(
        self, parts: Mapping[str, Buffers]
    ) -> AbstractContextManager[Mapping[str, Any]]:
        """Prepare `parts`, so that a commit that must be retried does not send them again."""
        return nullcontext(parts)

    @abstractmethod
    def commit(self, commit: Commit) -> bool:
        """Apply `commit`, or change nothing and return False if the head is not as expected."""

    @abstractmethod
    def delete(self, name: str) -> bool:
        """Remove a dataset, and return whether it existed."""

    def flush(self, *, erase: bool = False) -> None:  # noqa: B027
        """Wait until all commits are durable. With `erase`, also overwrite the removed bytes."""


@dataclass
class _MemoryDataset:
    head: bytes = b""
    parts: dict[str, bytearray] = field(default_factory=dict)
    log: list[bytes] = field(default_factory=list)


class MemoryDatasetStore(DatasetStore):
    """Stores datasets for the lifetime of the process."""

    def __init__(self) -> None:
        self._datasets: dict[str, _MemoryDataset] = {}
        self._lock = threading.RLock()

    def _find(self, name: str) -> _MemoryDataset:
        with self._lock:
            return self._datasets.get(name) or _MemoryDataset()

    def read_head(self, name: str) -> bytes | None:
        return self._find(name).head or None

    def list_names(self, cursor: str, count: int) -> list[str]:
        with self._lock:
            return sorted(name for name in self._datasets if name > cursor)[:count]

    def read_part(self, name: str, key: str) -> memoryview | None:
        return memoryview(part) if (part := self._find(name).parts.get(key)) else None

    def read_log(self, name: str, start: int, stop: int) -> list[bytes]:
        return self._find(name).log[start:stop]

    def commit(self, commit: Commit) -> bool:
        parts = {key: bytearray().join(buffers) for key, buffers in commit.staged_parts.items()}
        with self._lock:
            if self.read_head(commit.name) != commit.expected_head:
                return False
            dataset = self._datasets.setdefault(commit.name, _MemoryDataset())
            dataset.parts |= parts
            dataset.log += [commit.log_entry] if commit.log_entry else []
            dataset.head = commit.head
            for key in commit.removed_parts:
                del dataset.parts[key]
        return True

    def delete(self, name: str) -> bool:
        with self._lock:
            return self._datasets.pop(name, None) is not None
