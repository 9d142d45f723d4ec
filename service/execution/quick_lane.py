"""Runs the tasks that are estimated to be quick, and keeps them quick when an estimate is wrong."""

import asyncio
import heapq
import itertools
from collections.abc import Callable

from service import metrics
from service.errors import BusyError, RequestCanceledError
from service.execution.cancellation import CancellationToken
from service.execution.executor import BoundedExecutor
from service.execution.memory_limiter import MemorySemaphore
from solver import CORE_COUNT

_SLOT_COUNT = CORE_COUNT
_SLOT_SECONDS = 0.25
_MAX_OVERDUE_COUNT = 4 * _SLOT_COUNT
_MAX_RUN_SECONDS = 2.0
_MAX_WAIT_SECONDS = 5.0


class QuickLane:
    """Starts the task with the smallest memory estimate first. Use it from the event loop only.

    A task never waits for a larger one. It waits while `_SLOT_COUNT` others hold a slot, which they
    give up after `_SLOT_SECONDS` to continue as overdue. An overdue task is preempted at its next
    progress report after `_MAX_RUN_SECONDS`, or if too many are overdue.
    """

    def __init__(self, memory: MemorySemaphore, max_waiting: int) -> None:
        self._memory, self._max_waiting = memory, max_waiting
        self._executor = BoundedExecutor("quick", 4 * _MAX_OVERDUE_COUNT, max_waiting)
        self._waiting: list[tuple[int, int, asyncio.Future[bool]]] = []
        self._sequence = itertools.count()
        self._running: set[object] = set()
        self._slot_holders: dict[object, int] = {}

    def update_metrics(self) -> None:
        metrics.RUNNING.labels("quick").set(len(self._running))
        metrics.WAITING.labels("quick").set(len(self._waiting))

    async def run[T](self, function: Callable[[CancellationToken], T], size: int) -> T | None:
        """Call `function` with `size` bytes reserved. Return None if it has to run as long work."""
        if len(self._waiting) >= self._max_waiting:
            raise BusyError
        loop, token = asyncio.get_running_loop(), CancellationToken()
        grant: asyncio.Future[bool] = loop.create_future()
        heapq.heappush(self._waiting, entry := (size, next(self._sequence), grant))
        self._grant_slots()
        future = None
        try:
            if not grant.done():
                await asyncio.wait([grant], timeout=_MAX_WAIT_SECONDS)
            if not (grant.done() and grant.result()):
                return None
            future = asyncio.wrap_future(self._executor.submit(lambda: function(token)))
            # The memory stays reserved until the thread ends, even if the client disconnects.
            future.add_done_callback(lambda done: self._release(grant, size, done))
            await asyncio.wait([future], timeout=_SLOT_SECONDS)
            if not future.done():
                self._slot_holders.pop(grant, None)
                self._grant_slots()
                if len(self._running) - len(self._slot_holders) <= _MAX_OVERDUE_COUNT:
                    await asyncio.wait([future], timeout=_MAX_RUN_SECONDS)
                token.cancel()
            return await asyncio.shield(future)
        except RequestCanceledError:
            return None
        finally:
            token.cancel()
            if not grant.done():
                self._waiting.remove(entry)
                heapq.heapify(self._waiting)
            elif future is None and grant.result():
                self._release(grant, size)

    def _release(self, grant: object, size: int, future: asyncio.Future | None = None) -> None:
        if future is not None:
            future.exception()  # marks it as retrieved, for a request that no longer waits
        self._running.remove(grant)
        self._slot_holders.pop(grant, None)
        self._memory.release(size)
        self._grant_slots()

    def _grant_slots(self) -> None:
        while self._waiting:
            size, _, grant = self._waiting[0]
            if sum(other <= size for other in self._slot_holders.values()) >= _SLOT_COUNT:
                return
            if self._memory.try_acquire(size, may_use_headroom=True):
                self._running.add(grant)
                self._slot_holders[grant] = size
            elif self._running:
                return  # a running task releases memory soon
            heapq.heappop(self._waiting)
            grant.set_result(grant in self._running)
