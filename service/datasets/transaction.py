"""Commits a change to a dataset, by optimistic concurrency control."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from service.datasets.records import Head, LogEntry, generate_id
from service.datasets.snapshot import Snapshot, StaleSnapshotError
from service.storage.binary_format import Buffers
from service.storage.dataset_store import Commit

# The threads of one process take turns, so that only other processes cause retries.
_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Change:
    head_fields: Mapping[str, Any] = frozendict()
    """New values. The change is stale if another commit has changed any of these fields."""
    parts: Mapping[str, Buffers] = frozendict()
    removed_parts: Sequence[str] = ()
    plan_labels: Callable[[Snapshot], Mapping[str, Any]] | None = None
    """Returns valid new labels by id for the latest version, with None to remove one."""
    author: str | None = None
    erases_rows: bool = False
    """Whether it deletes or replaces features, which must then leave the disk and the caches."""


def commit_change(base: Snapshot, change: Change) -> Head:
    """Apply `change`, which was planned on `base`, and return the new head once it is durable.

    Raises:
        StaleSnapshotError: The change must be planned again.
    """
    store, guarded_fields = base.context.datasets, ("id", *change.head_fields)
    lock = _locks.setdefault(base.head.id, threading.Lock())
    with store.stage_parts(change.parts) as staged_parts, lock:
        while True:
            latest = Snapshot(base.name, base.context)
            if any(getattr(latest.head, f) != getattr(base.head, f) for f in guarded_fields):
                raise StaleSnapshotError
            head, entry = _make_next_head(latest, change)
            if head == latest.head:
                break
            commit = Commit(
                base.name,
                latest.head_bytes,
                msgspec.json.encode(head),
                staged_parts,
                change.removed_parts,
                msgspec.json.encode(entry) if entry else None,
            )
            if store.commit(commit):
                break
    # Even without a commit: the first attempt of a repeated request may have ended before this.
    store.flush(erase=change.erases_rows)
    if change.erases_rows:
        base.context.purger.purge(head.id)
    return head


def _make_next_head(latest: Snapshot, change: Change) -> tuple[Head, LogEntry | None]:
    head, version = replace(latest.head, **change.head_fields), latest.head.version + 1
    if head.manifest_id != latest.head.manifest_id:
        head = replace(head, version=version)
    edits = change.plan_labels(latest) if change.plan_labels else {}
    changes = [
        (row_id, label, previous)
        for row_id, label in edits.items()
        # 1, 1.0 and true are equal, but are different labels.
        if (previous := latest.labels.get(row_id)) != label or type(previous) is not type(label)
    ]
    if not changes:
        return head, None
    time = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    entry = LogEntry(generate_id(), head.last_entry_id, version, time, change.author, changes)
    labels = [label for label in {**latest.labels, **edits}.values() if label is not None]
    has_classes = bool(labels) and not isinstance(labels[0], float | list)
    return replace(
        head,
        version=version,
        label_count=len(labels),
        classes=sorted(set(labels)) if has_classes else [],
        log_length=head.log_length + 1,
        last_entry_id=entry.id,
    ), entry
