"""BLAS thread control.

The solver parallelizes with its own threads. BLAS threads beside those oversubscribe the cores, so
BLAS runs on one thread during a solver call, and the caller's setting is restored afterwards.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401 (its BLAS must be loaded before it can be limited)
from threadpoolctl import ThreadpoolController

from solver.common.parallel import CORE_COUNT

_limit_lock = threading.Lock()
_limit = ExitStack()
_active_call_count = 0
_all_threads_lock = threading.Lock()


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread until the last of any nested or concurrent uses ends."""
    global _active_call_count
    with _limit_lock:
        if not _active_call_count:
            _limit.enter_context(_get_controller().limit(limits=1))
        _active_call_count += 1
    try:
        yield
    finally:
        with _limit_lock:
            _active_call_count -= 1
            if not _active_call_count:
                _limit.close()


@contextmanager
def acquire_blas_threads() -> Iterator[None]:
    """Give BLAS every core for a large factorization, unless another one already has them."""
    with limit_blas_threads(), ExitStack() as stack:
        if _all_threads_lock.acquire(blocking=False):
            stack.callback(_all_threads_lock.release)
            stack.enter_context(_get_controller().limit(limits=CORE_COUNT))
        yield
