"""What a dataset stores. The field names are the keys on disk and in Redis: renaming one, or adding
one without a default, needs a new FORMAT and a migration.

Ids are random, so that a cache never confuses two states with one version number, as it could after
the store is restored from a backup.
"""

import secrets
from typing import Any

import msgspec

from service.errors import ConflictError
from solver import FeatureKind

FORMAT = 1


def generate_id() -> str:
    return secrets.token_hex(16)


class Head(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    """The owner of the dataset's cache entries."""
    options: dict[str, Any]
    version: int = 0
    row_count: int = 0
    manifest_id: str | None = None
    """The key of the part that holds the `Manifest`."""
    label_count: int = 0
    classes: list[Any] = []
    log_length: int = 0
    last_entry_id: str | None = None
    reservations_id: str | None = None
    """The key of the part that holds the `Reservation` of each reserved row, by id."""

    @property
    def has_values(self) -> bool:
        """Whether the labels are real values, and not classes."""
        return self.label_count > 0 and not self.classes


class StoredColumn(msgspec.Struct, frozen=True):
    name: str
    kind: FeatureKind
    width: int
    """The count of numbers in a cell: 0 for a category or a text."""


class Schema(msgspec.Struct, frozen=True):
    """The features of every row."""

    columns: tuple[StoredColumn, ...] = ()
    is_matrix: bool = False
    """Whether the rows are plain numbers without names, which form the only column."""
    text_model: str | None = None


class Segment(msgspec.Struct, frozen=True):
    """Consecutive rows. Each of their fields is a part, under the key `{id}:{field}`."""

    id: str
    row_count: int


class Generation(msgspec.Struct, frozen=True):
    """`id` identifies the features of the first `row_count` rows."""

    id: str
    row_count: int


class Manifest(msgspec.Struct, frozen=True):
    schema: Schema = Schema()
    segments: tuple[Segment, ...] = ()
    generations: tuple[Generation, ...] = ()
    """How the rows arose: the state after the last replacement or deletion, and after each append
    since. The last one is the present."""
    tombstones: bytes = b""
    """The hashes of recently deleted ids, so that a deletion can be sent again."""


class LogEntry(msgspec.Struct, frozen=True):
    """The label changes of one request."""

    id: str
    parent_id: str | None
    version: int
    time: str
    author: str | None
    changes: list[tuple[str, Any, Any]]
    """The id, the new label and the previous label of each row."""


class Reservation(msgspec.Struct, frozen=True, array_like=True):
    author: str
    expires_at: float


class _Envelope(msgspec.Struct):
    format: int


def make_corruption_error() -> ConflictError:
    hint = "Restore a backup, or delete the dataset."
    return ConflictError("dataset_damaged", "The stored dataset is corrupt.", "name", hint=hint)


def decode_record[T](content: bytes | memoryview, record: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=record)
    except msgspec.DecodeError, UnicodeDecodeError:
        raise make_corruption_error() from None


def decode_head(content: bytes) -> Head:
    if decode_record(content, _Envelope).format > FORMAT:
        reason = "A newer version of fraclap stored this dataset."
        raise ConflictError("dataset_format", reason, "name", hint="Upgrade this service.")
    return decode_record(content, Head)
