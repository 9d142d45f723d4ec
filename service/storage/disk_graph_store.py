"""The graph store of embedded mode: a directory per graph, renamed to its id when complete."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from service.atomic_files import remove_stale_temporary_paths, reserve_temporary_path, sync_to_disk
from service.storage.binary_format import Buffers
from service.storage.disk import (
    create_private_directory,
    read_file,
    translate_disk_errors,
    write_file,
)
from service.storage.graph_store import ID_PATTERN, GraphStore

_METADATA_FILE = "info.json"
_ARRAYS_FILE = "arrays.bin"


class DiskGraphStore(GraphStore):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.check()

    def _reserve_path(self) -> AbstractContextManager[Path]:
        return reserve_temporary_path(create_private_directory(self._directory))

    @translate_disk_errors()
    def check(self) -> None:
        with self._reserve_path() as temporary:
            temporary.touch()

    @translate_disk_errors()
    def _write(self, graph_id: str, envelope: bytes, arrays: Buffers) -> bool:
        remove_stale_temporary_paths(self._directory)
        with self._reserve_path() as temporary:
            write_file(temporary / _ARRAYS_FILE, arrays, durable=True)
            write_file(temporary / _METADATA_FILE, [envelope], durable=True)
            sync_to_disk(temporary)
            try:
                temporary.rename(self._directory / graph_id)
            except OSError:
                if (self._directory / graph_id).exists():
                    return False
                raise
        sync_to_disk(self._directory)
        return True

    @translate_disk_errors()
    def _replace_metadata(self, graph_id: str, envelope: bytes) -> None:
        with self._reserve_path() as temporary, suppress(FileNotFoundError):
            write_file(temporary / _METADATA_FILE, [envelope], durable=True)
            (temporary / _METADATA_FILE).replace(self._directory / graph_id / _METADATA_FILE)
            sync_to_disk(self._directory / graph_id)

    @translate_disk_errors()
    def _read_metadata(self, graph_id: str) -> bytes | None:
        try:
            return (self._directory / graph_id / _METADATA_FILE).read_bytes()
        except FileNotFoundError:
            return b"" if (self._directory / graph_id / _ARRAYS_FILE).exists() else None

    @translate_disk_errors()
    def _read_arrays(self, graph_id: str) -> memoryview | None:
        return read_file(self._directory / graph_id / _ARRAYS_FILE)

    @translate_disk_errors()
    def _list_ids(self, cursor: str, count: int) -> list[str]:
        ids = filter(ID_PATTERN.fullmatch, os.listdir(create_private_directory(self._directory)))
        return sorted(graph_id for graph_id in ids if graph_id > cursor)[:count]

    @translate_disk_errors()
    def _remove(self, graph_id: str) -> bool:
        with self._reserve_path() as temporary:
            try:
                (self._directory / graph_id).rename(temporary)
            except FileNotFoundError:
                return False
        return True
