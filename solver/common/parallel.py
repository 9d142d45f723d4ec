"""Thread parallelism for work that releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache

import loky
import numpy as np

CORE_COUNT = loky.cpu_count()  # within the CPU affinity and a container's CPU quota
MIN_PARALLEL_WORK = 4e6  # operations; fewer take less time than handing them to a thread


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(CORE_COUNT - 1, 1), thread_name_prefix="solver")


def map_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to `items` on all cores, and return the results in order.

    The calling thread also works, and never waits for a pool task that has not started. Calls may
    therefore nest, and a small request is not delayed by a large one that occupies the pool.
    """
    pending = list(enumerate(items))[::-1]
    if len(pending) == 1:
        return [function(pending[0][1])]
    results: dict[int, R] = {}
    lock = threading.Lock()

    def drain_queue() -> None:
        while True:
            with lock:
                if not pending:
                    return
                index, item = pending.pop()
            try:
                results[index] = function(item)
            except BaseException:
                with lock:
                    pending.clear()
                raise

    pool, task_count = _get_pool(os.getpid()), min(CORE_COUNT, len(pending)) - 1
    futures = [pool.submit(copy_context().run, drain_queue) for _ in range(task_count)]
    try:
        drain_queue()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(results))]


def make_slices(count: int, size: int) -> list[slice]:
    """Split range(count) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, max(size, 1))]


def split_by_core(count: int, work: float) -> list[slice]:
    """Split range(count) into one slice per core, if `work` operations justify threads."""
    return make_slices(count, -(-count // CORE_COUNT) if work > MIN_PARALLEL_WORK else count)


def multiply_parallel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the matrix product, with the rows of `left` divided among the cores."""
    product = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    slices = split_by_core(len(left), left.size * right.shape[1])
    map_parallel(lambda rows: np.matmul(left[rows], right, out=product[rows]), slices)
    return product
