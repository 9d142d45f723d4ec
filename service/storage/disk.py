"""Reads and writes the files of the data directory."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from service.atomic_files import write_atomically
from service.errors import InvalidSettingError, StoreFullError, UnavailableError
from service.storage.binary_format import Buffers


@contextmanager
def translate_disk_errors() -> Iterator[None]:
    """Convert an OSError to the ServiceError for the caller."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            hint = "Delete graphs or datasets, or free space, then retry."
            raise StoreFullError("store_full", "The data directory is full.", hint=hint) from error
        reason = f"The data directory is unusable ({error.strerror})."
        raise UnavailableError(
            "store_unavailable", reason, hint="Check FRACLAP_DATA_DIR."
        ) from error


def create_private_directory(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@translate_disk_errors()
def lock_directory(path: Path) -> FileLock:
    """Return an acquired lock on the data directory, which ends with this process."""
    lock = FileLock(create_private_directory(path) / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        hint = "Stop it, set another FRACLAP_DATA_DIR, or share a Redis with FRACLAP_REDIS_URL."
        raise InvalidSettingError(f"Another server is using {path}.", hint=hint) from None
    return lock


def read_file(path: Path) -> memoryview | None:
    try:
        return np.fromfile(path, np.uint8).data
    except FileNotFoundError:
        return None


def write_file(path: Path, buffers: Buffers, *, durable: bool = False) -> None:
    """Replace `path` atomically, creating its directory if needed."""
    create_private_directory(path.parent)
    # Append mode, because ext4 flushes a truncated file when it is closed.
    with write_atomically(path, durable=durable) as temporary, temporary.open("ab") as file:
        file.writelines(buffers)
