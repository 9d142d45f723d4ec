"""Loops that numba compiles on demand, so that small inputs never wait for the compiler."""

from collections.abc import Callable
from typing import Any

import numpy as np

lazy from solver.common.kernel_cache import compile_kernel

MIN_COMPILED_WORK = 40_000  # inner steps; the interpreter finishes fewer before numba has loaded


class lazy_jit:  # noqa: N801
    """Decorator for a loop. Each call passes its number of inner steps as `work`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._interpreted = function
        self._compiled: Any = None

    def __call__(self, *arguments: Any, work: float) -> None:
        if work < MIN_COMPILED_WORK and not (self._compiled and self._compiled.signatures):
            self._interpreted(*arguments)
            return
        if self._compiled is None:
            self._compiled = compile_kernel(self._interpreted)
        self._compiled(*map(as_writable_view, arguments))


def as_writable_view(argument: Any) -> Any:
    """Drop an array's read-only flag, for which numba would compile a second signature."""
    if isinstance(argument, np.ndarray) and not argument.flags.writeable:
        return np.asarray(_WritableInterface(argument))
    return argument


class _WritableInterface:
    def __init__(self, array: np.ndarray) -> None:
        self._owner = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}
