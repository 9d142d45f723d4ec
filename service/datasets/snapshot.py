"""One version of a dataset. Its contents are read on first use, and kept in the memory cache."""

import sys
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from api_schemas.datasets import DatasetInfo, quote_text
from service.cache.sizing import LongLived
from service.context import ServiceContext
from service.datasets.records import (
    Head,
    LogEntry,
    Manifest,
    Reservation,
    decode_head,
    decode_record,
    make_corruption_error,
)
from service.errors import InvalidRequestError, NotFoundError
from service.storage import binary_format
from service.storage.binary_format import Buffers, CorruptDataError
from solver import report_progress

_CACHE_KIND = "dataset"
_LOG_BATCH_ENTRIES = 1000
_BYTES_PER_ENTRY = 200  # of a dictionary with short strings as keys


class StaleSnapshotError(Exception):
    """A commit has superseded the snapshot, or else the stored data is corrupt."""


class _Unmeasured(LongLived):
    value: Any = None


class _Presized:
    """A cache entry that declares its size: measuring a million strings would take a second."""

    def __init__(self, value: Any, byte_count: int) -> None:
        self.content, self.byte_count = _Unmeasured(), byte_count
        self.content.value = value

    def __sizeof__(self) -> int:
        return self.byte_count


def pack_part(value: Any) -> Buffers:
    """Pack a numeric array as it is, and anything else as compressed JSON."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return binary_format.pack_arrays("array", [np.ascontiguousarray(value)])
    content = msgspec.json.encode(value.tolist() if isinstance(value, np.ndarray) else value)
    return binary_format.pack_bytes("json", zstd.compress(content, 1))


def make_not_found_error(name: str) -> NotFoundError:
    return NotFoundError("dataset_not_found", f"No dataset is named {quote_text(name)}.", "name")


def describe_dataset(name: str, head: Head) -> DatasetInfo:
    kind = "values" if head.has_values else "labels"
    return DatasetInfo.model_validate({**msgspec.structs.asdict(head), "name": name, "kind": kind})


class Snapshot:
    """The dataset as of its head at construction. What it returns must not be modified."""

    def __init__(self, name: str, context: ServiceContext) -> None:
        if (content := context.datasets.read_head(name)) is None:
            raise make_not_found_error(name)
        self.name, self.context = name, context
        self.head_bytes, self.head = content, decode_head(content)
        self.cache = context.open_cache(self.head.id)

    def read_part(self, key: str, record: Any = Any) -> Any:
        """Return a numeric array, or JSON as `record`."""
        try:
            if (packed := self.context.datasets.read_part(self.name, key)) is None:
                raise StaleSnapshotError
            encoding, (array,) = binary_format.unpack_arrays(packed)
        except CorruptDataError:
            raise StaleSnapshotError from None
        return array if encoding == "array" else decode_record(zstd.decompress(array.data), record)

    def _get_presized(self, key: Any, load: Callable[[], tuple[Any, int]]) -> _Presized:
        return self.cache.get_local(_CACHE_KIND, key, lambda: _Presized(*load()))

    @cached_property
    def manifest(self) -> Manifest:
        def load_manifest() -> tuple[Manifest, int]:
            manifest = self.read_part(key, Manifest) if key else Manifest()
            count = len(manifest.segments) + len(manifest.generations)
            count += len(manifest.schema.columns)
            return manifest, _BYTES_PER_ENTRY * count + len(manifest.tombstones)

        key = self.head.manifest_id
        return self._get_presized(("manifest", key), load_manifest).content.value

    @cached_property
    def _row_index(self) -> tuple[np.ndarray, dict[str, int]]:
        def load_index() -> tuple[Any, int]:
            ids = [each for s in self.manifest.segments for each in self.read_part(f"{s.id}:ids")]
            index = np.array(ids, object), dict(zip(ids, range(len(ids)), strict=True))
            return index, _BYTES_PER_ENTRY * len(ids) + sum(map(len, ids))

        return self._get_presized(("ids", self.head.manifest_id), load_index).content.value

    @property
    def ids(self) -> np.ndarray:
        """The id of each row, as objects."""
        return self._row_index[0]

    @property
    def row_of_id(self) -> dict[str, int]:
        return self._row_index[1]

    def find_rows(self, ids: Iterable[str], field: str) -> list[int]:
        """Return the index of each id, or raise for an unknown one in the request's `field`."""
        try:
            return list(map(self.row_of_id.__getitem__, ids))
        except KeyError as error:
            reason = t"{field:option} has the id {quote_text(error.args[0])}, but no row does."
            raise InvalidRequestError("unknown_id", reason, field) from None

    def iter_log(self, start: int, batch_size: int = _LOG_BATCH_ENTRIES) -> Iterator[LogEntry]:
        """Yield the log entries from index `start`."""
        for first in range(start, self.head.log_length, batch_size):
            stop = min(first + batch_size, self.head.log_length)
            contents = self.context.datasets.read_log(self.name, first, stop)
            if len(contents) != stop - first:
                raise StaleSnapshotError
            yield from (decode_record(content, LogEntry) for content in contents)

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The label of each labeled id. Only the log entries that are new here are replayed."""
        empty: tuple[int, str | None, dict[str, Any]] = 0, None, {}
        head, cached = self.head, self._get_presized("labels", lambda: (empty, 0))
        for start, last_id, labels in (cached.content.value, empty):
            if last_id == head.last_entry_id:
                return labels
            labels = dict(labels)
            for entry in self.iter_log(start):
                if entry.parent_id != last_id:
                    break
                last_id = entry.id
                labels.update((row_id, label) for row_id, label, _ in entry.changes)
                for row_id in (row_id for row_id, label, _ in entry.changes if label is None):
                    del labels[row_id]
            if last_id == head.last_entry_id:
                cached.content.value = head.log_length, last_id, labels
                label_bytes = 2 * sys.getsizeof(next(iter(labels.values()), None))
                cached.byte_count = (_BYTES_PER_ENTRY + label_bytes) * len(labels)
                return labels
        raise StaleSnapshotError

    def read_reservations(self) -> dict[str, Reservation]:
        key = self.head.reservations_id
        return self.read_part(key, dict[str, Reservation]) if key else {}


def run_on_snapshot[T](name: str, context: ServiceContext, function: Callable[[Snapshot], T]) -> T:
    """Call `function` on the latest version, and again if a commit removes what it needs."""
    while True:
        snapshot = Snapshot(name, context)
        try:
            return function(snapshot)
        except StaleSnapshotError:
            if context.datasets.read_head(name) == snapshot.head_bytes:
                raise make_corruption_error() from None
        report_progress("retrying")
