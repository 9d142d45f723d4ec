"""The shared cache of embedded mode: a directory that evicts its least recently used files."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from service.atomic_files import remove_stale_temporary_paths
from service.cache.protocol import wait_for_lock
from service.storage.binary_format import Buffers, count_bytes
from service.storage.disk import create_private_directory, read_file, write_file

_BLOCK_BYTES = 4096


class DiskCache:
    def __init__(self, directory: Path, capacity: int) -> None:
        self._directory = directory
        self._capacity = capacity
        # Listing the directory is slow, so each listing frees space for many writes.
        self._headroom = capacity // 8
        self._free_bytes = 0
        self._eviction_lock = threading.Lock()

    def read(self, key: str) -> memoryview | None:
        with suppress(OSError):
            os.utime(self._directory / key)
            return read_file(self._directory / key)
        return None

    def write(self, key: str, buffers: Buffers) -> None:
        size = count_bytes(buffers) + _BLOCK_BYTES
        with suppress(OSError):
            # Renaming over an old file would make the file system flush the new one first.
            (self._directory / key).unlink(missing_ok=True)
            if size <= self._capacity - self._headroom:
                self._reserve_space(size)
                write_file(self._directory / key, buffers)

    def remove_prefix(self, prefix: str) -> bool:
        with suppress(OSError):
            for path in self._directory.glob(f"{prefix}*"):
                path.unlink(missing_ok=True)
            return True
        return False

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        path = self._directory / f".lock-{key}"
        lock = FileLock(path)

        def try_acquire() -> bool:
            with suppress(Timeout):
                lock.acquire(blocking=False)
            return lock.is_locked

        with suppress(OSError):
            create_private_directory(self._directory)
            wait_for_lock(try_acquire)
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
            lock.release()

    def _reserve_space(self, size: int) -> None:
        with self._eviction_lock:
            if size > self._free_bytes:
                self._evict(self._capacity - self._headroom - size)
                self._free_bytes = self._headroom + size
            self._free_bytes -= size

    def _evict(self, target_size: int) -> None:
        remove_stale_temporary_paths(self._directory)
        entries = []
        for path in self._directory.glob("[!.]*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size + _BLOCK_BYTES, path))
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if total <= target_size:
                break
            path.unlink(missing_ok=True)
            total -= size
