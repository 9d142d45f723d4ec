"""Reads and rewrites the segments that hold a dataset's rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from service.datasets.records import Schema, Segment, generate_id
from service.datasets.snapshot import Snapshot, pack_part
from service.storage.binary_format import Buffers

type Rows = dict[str, np.ndarray]
"""Arrays with an entry per row, by field:

    ids         (n,) strings
    metadata    (n,) strings of JSON
    numbers     (n, width): the numeric columns, with NaN for a missing cell
    strings     (n, count): the cells of the category and text columns
    embeddings  (n, width): those of the text columns
"""

FEATURE_FIELDS = ("numbers", "strings", "embeddings")
# Changing a row rewrites its segment, so segments are small.
_MAX_SEGMENT_BYTES = 2**22
_MAX_SEGMENT_ROWS = 16_384
_SHORT_SEGMENT_ROWS = 64
_MAX_SHORT_SEGMENTS = 64


def list_fields(schema: Schema) -> list[str]:
    """Return the fields that rows of `schema` have."""
    widths = [column.width for column in schema.columns]
    is_used = any(widths), not all(widths), schema.text_model is not None
    return [
        "ids",
        "metadata",
        *(f for f, used in zip(FEATURE_FIELDS, is_used, strict=True) if used),
    ]


def take_rows(rows: Rows, indices: np.ndarray | slice) -> Rows:
    return {field: array[indices] for field, array in rows.items()}


def concatenate_rows(blocks: Sequence[Rows]) -> Rows:
    return {field: np.concatenate([block[field] for block in blocks]) for field in blocks[0]}


def read_segment(snapshot: Snapshot, segment: Segment, fields: Iterable[str]) -> Rows:
    parts = ((field, snapshot.read_part(f"{segment.id}:{field}")) for field in fields)
    return {f: np.array(part, object) if isinstance(part, list) else part for f, part in parts}


def locate_rows(
    snapshot: Snapshot, indices: np.ndarray
) -> Iterator[tuple[Segment, slice, np.ndarray]]:
    """Yield each segment with the slice of ascending `indices` in it, and their offsets there."""
    start = 0
    for segment in snapshot.manifest.segments:
        first, last = np.searchsorted(indices, [start, start + segment.row_count])
        yield segment, slice(first, last), indices[first:last] - start
        start += segment.row_count


def read_rows(snapshot: Snapshot, indices: np.ndarray, fields: Iterable[str]) -> Rows:
    """Return those of `fields` that the dataset has, for at least one of ascending `indices`."""
    fields = [field for field in fields if field in list_fields(snapshot.manifest.schema)]
    return concatenate_rows(
        [
            take_rows(
                read_segment(snapshot, segment, fields),
                slice(None) if len(offsets) == segment.row_count else offsets,
            )
            for segment, _, offsets in locate_rows(snapshot, indices)
            if len(offsets)
        ]
    )


class SegmentWriter:
    """Collects the segments of a dataset's next version, in order."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._fields = snapshot, list_fields(snapshot.manifest.schema)
        self.segments: list[Segment] = []
        self.parts: dict[str, Buffers] = {}
        self.removed_parts: list[str] = []

    def remove(self, segment: Segment) -> Rows:
        """Remove a stored segment, and return its rows."""
        self.removed_parts += [f"{segment.id}:{field}" for field in self._fields]
        return read_segment(self._snapshot, segment, self._fields)

    def write(self, rows: Rows) -> None:
        """Add `rows` as new segments."""
        sizes = np.zeros(len(rows["ids"]), np.int64)
        for array in rows.values():
            if array.dtype.hasobject:
                lengths = np.fromiter(map(len, array.flat), np.int64, array.size)
                sizes += lengths.reshape(array.shape).sum(axis=tuple(range(1, array.ndim)))
            else:
                sizes += array[:1].nbytes
        ends, start = np.cumsum(sizes), 0
        while start < len(sizes):
            stop = int(np.searchsorted(ends, ends[start] + _MAX_SEGMENT_BYTES))
            stop = min(stop, start + _MAX_SEGMENT_ROWS)
            self.segments.append(segment := Segment(generate_id(), stop - start))
            for field, array in rows.items():
                self.parts[f"{segment.id}:{field}"] = pack_part(array[start:stop])
            start = stop

    def append(self, rows: Rows) -> None:
        """As `write`, but merge the short segments that many small appends have left at the end."""
        tail = self.segments[-_MAX_SHORT_SEGMENTS:]
        is_fragmented = len(tail) == _MAX_SHORT_SEGMENTS and all(
            each.row_count < _SHORT_SEGMENT_ROWS and f"{each.id}:ids" not in self.parts
            for each in tail
        )
        if is_fragmented:
            del self.segments[-_MAX_SHORT_SEGMENTS:]
            rows = concatenate_rows([*map(self.remove, tail), rows])
        self.write(rows)
