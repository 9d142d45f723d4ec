"""Progress reporting: a callback, or a bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

type Listener = Callable[[str, float], None]
"""Receives the name of a stage and its completed fraction."""

_MIN_BAR_BYTES = 2**18  # smaller requests usually finish before a bar could be read


def is_interactive() -> bool:
    """Return whether the process runs in a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def resolve_progress(progress: bool | Listener | None, size: int | None = None) -> bool | Listener:
    """Replace None by the default for a request of `size` bytes, or of unknown size."""
    if progress is None:
        return (size is None or size > _MIN_BAR_BYTES) and is_interactive()
    return progress


def open_listener(progress: bool | Listener) -> AbstractContextManager[Listener]:
    """Return a context with the callback, a bar for True, or a no-op for False."""
    if callable(progress):
        return nullcontext(progress)
    return show_progress_bar() if progress else nullcontext(lambda stage, fraction: None)


@contextmanager
def show_progress_bar(first_stage: str = "starting") -> Iterator[Listener]:
    """Draw a bar, and erase it when the block ends."""
    stage_column = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), stage_column, BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_stage, total=1)

        def update_bar(stage: str, fraction: float) -> None:
            description = "".join(filter(str.isprintable, stage))
            # A completed bar stops its clock, but another stage may follow.
            bar.update(task, description=description, completed=min(fraction, 0.999))

        yield update_bar
