"""The interface of the cache tier that processes share."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from service.storage.binary_format import Buffers
from solver import report_progress

WAITING_STAGE = "waiting for the same computation"


class SharedCache(Protocol):
    """Never raises: a failed read is a miss, and a failed write is dropped."""

    def read(self, key: str) -> memoryview | None: ...

    def write(self, key: str, buffers: Buffers) -> None: ...

    def remove_prefix(self, prefix: str) -> bool:
        """Remove every key that starts with `prefix`, and return whether that succeeded."""

    def lock(self, key: str) -> AbstractContextManager[None]:
        """Hold a lock on `key` across processes. A dead process loses its locks."""


def wait_for_lock(try_acquire: Callable[[], bool]) -> None:
    """Poll a lock, reporting progress so that the wait can be canceled."""
    while not try_acquire():
        report_progress(WAITING_STAGE)
        time.sleep(0.02)
