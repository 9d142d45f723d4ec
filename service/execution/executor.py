"""A thread pool with a bounded queue."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from service import metrics
from service.errors import BusyError


class BoundedExecutor:
    """A task that is canceled while it waits frees its slot and its data immediately."""

    def __init__(self, name: str, thread_count: int, max_waiting: int) -> None:
        self._name, self._thread_count, self._max_waiting = name, thread_count, max_waiting
        self._pool = ThreadPoolExecutor(thread_count, thread_name_prefix=name)
        self._task_count = 0
        self._lock = threading.Lock()

    def submit[T](self, task: Callable[[], T]) -> Future[T]:
        """Queue `task`, or raise BusyError if the queue is full."""
        with self._lock:
            if self._task_count >= self._thread_count + self._max_waiting:
                raise BusyError
            self._task_count += 1
        # The pool keeps a canceled task until it is dequeued, so it gets a reference to clear.
        reference = [task]

        def release_slot(_: Future[T]) -> None:
            reference.clear()
            with self._lock:
                self._task_count -= 1

        future = self._pool.submit(copy_context().run, lambda: reference[0]())
        future.add_done_callback(release_slot)
        return future

    async def run[T](self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self.submit(partial(function, *arguments)))

    def update_metrics(self) -> None:
        metrics.RUNNING.labels(self._name).set(min(self._task_count, self._thread_count))
        metrics.WAITING.labels(self._name).set(max(self._task_count - self._thread_count, 0))
