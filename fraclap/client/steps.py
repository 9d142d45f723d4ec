"""Methods that are written once, without I/O, for both blocking and asynchronous callers."""

import os
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, overload

type FilePath = str | os.PathLike[str]
type Steps[R] = Generator[Any, Any, R]
"""The I/O that a client's `_run` must perform to obtain a result; see `protocol`."""


class SyncMethods:
    """Tells a type checker that each `client_method` returns its result."""


class AsyncMethods:
    """Tells a type checker that each `client_method` returns a coroutine. It takes precedence."""


class client_method[**P, R]:  # noqa: N801
    """Decorates a method so that it returns the result of its steps, or a coroutine for it."""

    def __init__(self, make_steps: Callable[Concatenate[Any, P], Steps[R]]) -> None:
        @wraps(make_steps)
        def run_method(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(make_steps(client, *args, **kwargs))

        self._function = run_method

    @overload
    def __get__(self, client: AsyncMethods, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: SyncMethods, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._function if client is None else MethodType(self._function, client)
