"""The handlers that add, replace, delete and list a dataset's rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
from blake3 import blake3

from api_schemas import wire
from api_schemas.base import WarningDetail
from api_schemas.datasets import (
    DatasetColumn,
    DatasetInfo,
    DeleteRowsRequest,
    ListRowsRequest,
    RowPage,
    UpsertRowsRequest,
)
from service.datasets.columns import (
    Features,
    densify_points,
    embed_rows,
    infer_schema,
    locate_texts,
    parse_features,
)
from service.datasets.labels import parse_labels
from service.datasets.records import Generation, Manifest, Schema, generate_id
from service.datasets.segments import (
    FEATURE_FIELDS,
    Rows,
    SegmentWriter,
    concatenate_rows,
    locate_rows,
    read_rows,
    take_rows,
)
from service.datasets.snapshot import Snapshot, describe_dataset, pack_part
from service.datasets.transaction import Change, commit_change
from service.errors import InvalidRequestError
from service.operations.limits import check_size
from service.tables import Table

_MAX_GENERATIONS = 1000
_TOMBSTONE_BYTES = 8
_MAX_TOMBSTONES = 100_000  # besides those of the latest deletion
_NO_METADATA = ""


@dataclass(frozen=True)
class Batch:
    """Parsed rows, which lack only their embeddings."""

    schema: Schema
    rows: Rows
    warnings: list[WarningDetail]
    labels: dict[str, Any] = field(default_factory=dict)
    author: str | None = None


def parse_batch(features: Features, snapshot: Snapshot, table: Table | None = None) -> Batch:
    """Parse the features of new rows. `table` is that of an uploaded file."""
    options, context, schema = snapshot.head.options, snapshot.context, snapshot.manifest.schema
    warnings: list[WarningDetail] = []
    if not snapshot.head.row_count:
        schema, features = infer_schema(features, table, options, context, warnings)
    return Batch(schema, parse_features(features, schema, options, context, warnings), warnings)


def encode_metadata(objects: Any) -> np.ndarray:
    try:
        texts = [_NO_METADATA if each is None else wire.encode(each).decode() for each in objects]
    except TypeError:
        reason = t"{'metadata':option} should hold only what JSON can represent."
        raise InvalidRequestError("invalid_value", reason, "metadata") from None
    return np.array(texts, object)


def decode_metadata(texts: np.ndarray) -> list[dict[str, Any]]:
    return [msgspec.json.decode(text or "{}") for text in texts]


def upsert_rows(request: UpsertRowsRequest, snapshot: Snapshot) -> DatasetInfo:
    features: Any = request.points if request.texts is None else request.texts
    batch = parse_batch(densify_points(features), snapshot)
    batch.rows["ids"] = np.array(request.ids, object)
    batch.rows["metadata"] = encode_metadata(request.metadata or [None] * len(request.ids))
    return write_batch(batch, snapshot, request._embeddings)


def match_rows(rows: Rows, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in `rows` of the ids that exist, and their ascending stored indices."""
    indices = np.array([snapshot.row_of_id.get(row_id, -1) for row_id in rows["ids"]], np.int64)
    positions = np.argsort(indices)[np.count_nonzero(indices < 0) :]
    return positions, indices[positions]


def compare_features(rows: Rows, others: Rows) -> np.ndarray:
    """Return whether each of `rows` has the numbers and the strings of the same row of `others`."""
    pairs = [(rows[name], others[name]) for name in ("numbers", "strings") if name in rows]
    return np.all([((a == b) | ((a != a) & (b != b))).all(axis=1) for a, b in pairs], axis=0)


def write_batch(batch: Batch, snapshot: Snapshot, embeddings: dict[str, np.ndarray]) -> DatasetInfo:
    """Commit `batch`. `embeddings` keeps those of its texts, in case it must be planned again."""
    rows, manifest, context = dict(batch.rows), snapshot.manifest, snapshot.context
    positions, indices = match_rows(rows, snapshot)
    is_new = np.ones(len(rows["ids"]), bool)
    is_new[positions] = False
    row_count = snapshot.head.row_count + int(is_new.sum())
    check_size(row_count, "max_points", context.settings, "ids")
    label_field = "values" if any(type(x) is float for x in batch.labels.values()) else "labels"
    parse_labels(batch.labels, snapshot.labels if batch.labels else {}, label_field)

    has_new_features, is_changed = is_new.copy(), is_new.copy()
    if len(indices):
        stored = read_rows(snapshot, indices, ("metadata", *FEATURE_FIELDS))
        given = rows["metadata"][positions]
        rows["metadata"][positions] = np.where(given == _NO_METADATA, stored["metadata"], given)
        has_new_features[positions] = ~compare_features(take_rows(rows, positions), stored)
        is_changed[positions] = rows["metadata"][positions] != stored["metadata"]
        is_changed |= has_new_features
    if batch.schema.text_model:
        blocks = [(positions, stored["embeddings"])] if len(indices) else []
        if has_new_features.any():
            strings = rows["strings"][has_new_features]
            blocks.append(
                (has_new_features, embed_rows(strings, batch.schema, context, embeddings))
            )
        rows["embeddings"] = np.empty((len(is_new), blocks[0][1].shape[1]), np.float32)
        for selection, block in blocks:
            rows["embeddings"][selection] = block

    change = Change({"manifest_id": snapshot.head.manifest_id})
    if is_changed.any():
        writer = SegmentWriter(snapshot)
        positions, indices = positions[is_changed[positions]], indices[is_changed[positions]]
        for segment, span, offsets in locate_rows(snapshot, indices):
            if len(offsets):
                order = np.arange(segment.row_count)
                order[offsets] = segment.row_count + np.arange(len(offsets))
                blocks_of_rows = [writer.remove(segment), take_rows(rows, positions[span])]
                writer.write(take_rows(concatenate_rows(blocks_of_rows), order))
            else:
                writer.segments.append(segment)
        writer.append(rows if is_new.all() else take_rows(rows, is_new))
        generations = manifest.generations
        if has_new_features[positions].any() or len(generations) == _MAX_GENERATIONS:
            generations = ()
        if is_new.any() or not generations:
            generations += (Generation(generate_id(), row_count),)
        manifest = Manifest(batch.schema, tuple(writer.segments), generations, manifest.tombstones)
        change = _make_change(snapshot, manifest, writer)

    def plan_labels(latest: Snapshot) -> dict[str, Any]:
        return parse_labels(batch.labels, latest.labels, label_field) if batch.labels else {}

    erases_rows = bool(has_new_features[positions].any())
    change = replace(change, plan_labels=plan_labels, author=batch.author, erases_rows=erases_rows)
    info = describe_dataset(snapshot.name, commit_change(snapshot, change))
    info.warnings = batch.warnings
    return info


def _make_change(snapshot: Snapshot, manifest: Manifest, writer: SegmentWriter) -> Change:
    manifest_id, row_count = generate_id(), sum(each.row_count for each in manifest.segments)
    return Change(
        {"manifest_id": manifest_id, "row_count": row_count},
        writer.parts | {manifest_id: pack_part(manifest)},
        [*writer.removed_parts, *filter(None, [snapshot.head.manifest_id])],
    )


def _hash_id(row_id: str) -> bytes:
    return blake3(row_id.encode()).digest(length=_TOMBSTONE_BYTES)


def delete_rows(request: DeleteRowsRequest, snapshot: Snapshot) -> DatasetInfo:
    """Remove rows and their labels from the store and from every cache."""
    manifest, ids = snapshot.manifest, request.ids
    if not all(row_id in snapshot.row_of_id for row_id in ids):
        deleted = set(np.frombuffer(manifest.tombstones, f"V{_TOMBSTONE_BYTES}").tolist())
        ids = [each for each in ids if each in snapshot.row_of_id or _hash_id(each) not in deleted]
    change = Change({"manifest_id": snapshot.head.manifest_id})
    if indices := snapshot.find_rows(ids, "ids"):
        writer = SegmentWriter(snapshot)
        for segment, _, offsets in locate_rows(snapshot, np.sort(indices)):
            if len(offsets):
                kept = np.delete(np.arange(segment.row_count), offsets)
                writer.write(take_rows(writer.remove(segment), kept))
            else:
                writer.segments.append(segment)
        row_count = snapshot.head.row_count - len(ids)
        tombstones = manifest.tombstones[-_MAX_TOMBSTONES * _TOMBSTONE_BYTES :]
        manifest = Manifest(
            manifest.schema if row_count else Schema(),
            tuple(writer.segments),
            (Generation(generate_id(), row_count),) if row_count else (),
            tombstones + b"".join(map(_hash_id, ids)),
        )
        change = _make_change(snapshot, manifest, writer)
    change = replace(
        change, plan_labels=lambda _: dict.fromkeys(ids), author=request.author, erases_rows=True
    )
    return describe_dataset(snapshot.name, commit_change(snapshot, change))


def list_rows(request: ListRowsRequest, snapshot: Snapshot) -> RowPage:
    """The ids, metadata and texts of the rows in dataset order, a page at a time."""
    schema, row_count = snapshot.manifest.schema, snapshot.head.row_count
    stop = min(request.offset + request.limit, row_count)
    page = RowPage(
        ids=[],
        metadata=[],
        texts=[] if schema.text_model else None,
        next_offset=stop if stop < row_count else None,
        columns=[] if schema.is_matrix else list(map(DatasetColumn.model_validate, schema.columns)),
        version=snapshot.head.version,
    )
    if request.offset < stop:
        fields = ["ids", "metadata", *(["strings"] if schema.text_model else [])]
        rows = read_rows(snapshot, np.arange(request.offset, stop), fields)
        page.ids, page.metadata = rows["ids"].tolist(), decode_metadata(rows["metadata"])
        if schema.text_model:
            page.texts = rows["strings"][:, locate_texts(schema)[0]].tolist()
    return page
