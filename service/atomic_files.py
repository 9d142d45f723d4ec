"""Atomic file replacement: a reader sees the old content or the new, never a part."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY_PREFIX = ".draft-"
_STALE_SECONDS = 3600


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds.

    The parent directory must exist. Symbolic links are followed, and the permissions of an existing
    file are kept. A pipe or a device cannot be replaced, so it is yielded itself. With `durable`,
    the content reaches the disk before the rename.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    with reserve_temporary_path(path.parent) as temporary_path:
        temporary_path.touch(exist_ok=False)
        with suppress(FileNotFoundError):
            shutil.copymode(path, temporary_path)
        yield temporary_path
        if durable:
            sync_to_disk(temporary_path)
        temporary_path.replace(path)


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path in `directory`, and afterwards remove whatever is still there."""
    path = directory / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    try:
        yield path
    finally:
        _remove_path(path)


def remove_stale_temporary_paths(directory: Path) -> None:
    """Remove what a process left in `directory` when it was killed during a write."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _STALE_SECONDS:
                _remove_path(path)


def sync_to_disk(path: Path) -> None:
    """Flush the content of a file, or the entries of a directory, to the disk."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
