"""Progress reports, which are also the points at which a computation can be canceled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(stage: str, fraction: float = 0.0) -> None:
    """Report the completed `fraction` of `stage`. The listener may raise to cancel."""
    if (listener := _listener.get()) is not None:
        listener(stage, fraction)


@contextmanager
def track_progress(listener: Listener) -> Iterator[None]:
    """Send reports to `listener`, which must be fast and thread-safe."""
    with _listener.set(listener):
        yield
