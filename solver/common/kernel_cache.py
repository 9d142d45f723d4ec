"""Compilation by numba, with a disk cache whose failure costs only a compilation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # a corrupt file can raise any error
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a corrupt index that could not be replaced
            super().save_overload(signature, compiled)


def compile_kernel(function: Callable[..., None]) -> Any:
    """Decorator: compile `function` at its first call, to code that releases the GIL."""
    kernel = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        kernel._cache = _OptionalCache(function)
    return kernel
