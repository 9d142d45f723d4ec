"""Reservation of memory before it is allocated."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.errors import BusyError
from service.execution.cancellation import CancellationToken


class MemorySemaphore:
    """The last `headroom` bytes of `capacity` are kept for small, short reservations."""

    def __init__(self, name: str, capacity: int, headroom: int = 0) -> None:
        self.name, self.capacity, self._headroom = name, capacity, headroom
        self.used = 0
        self._condition = threading.Condition()

    def try_acquire(self, size: int, *, may_use_headroom: bool = False) -> bool:
        """Acquire `size` bytes if they are free, and return whether they were."""
        kept_bytes = 0 if may_use_headroom and size <= self._headroom else self._headroom
        with self._condition:
            if fits := self.used + size <= self.capacity - kept_bytes:
                self.used += size
            return fits

    def release(self, size: int) -> None:
        with self._condition:
            self.used -= size
            self._condition.notify_all()

    @contextmanager
    def reserve(self, size: int, token: CancellationToken) -> Iterator[None]:
        """Wait until `size` bytes are free, or all but the headroom if `size` exceeds that."""
        size = min(size, self.capacity - self._headroom)
        with self._condition:
            while not self.try_acquire(size):
                token.raise_if_canceled()
                self._condition.wait(0.1)
        try:
            yield
        finally:
            self.release(size)


class MemoryReservation:
    """The memory of one request body, from its first byte to the end of its computation."""

    # Small bodies go uncounted, so that large uploads never block quick requests.
    _UNCOUNTED_BYTES = 2**16

    def __init__(self, semaphore: MemorySemaphore) -> None:
        self._semaphore = semaphore
        self._size = 0

    def grow_to(self, size: int) -> None:
        if size <= max(self._size, self._UNCOUNTED_BYTES):
            return
        if not self._semaphore.try_acquire(size - self._size):
            raise BusyError("The memory for request bodies is full.")
        self._size = size

    def transfer(self) -> MemoryReservation:
        """Move the bytes to a new reservation, for a job that outlives its request."""
        successor = MemoryReservation(self._semaphore)
        successor._size, self._size = self._size, 0
        return successor

    def release(self) -> None:
        if self._size:
            self._semaphore.release(self._size)
            self._size = 0
