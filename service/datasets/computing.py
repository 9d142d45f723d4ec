"""The handlers that compute on a dataset. Each runs a stateless handler, and translates ids."""

import time
from typing import Any

import numpy as np

from api_schemas import dataset_operations as schemas
from api_schemas.base import WarningDetail
from api_schemas.datasets import OnDataset
from service.datasets.graph import get_dataset_graph
from service.datasets.records import Reservation, generate_id
from service.datasets.snapshot import Snapshot, StaleSnapshotError, pack_part, run_on_snapshot
from service.datasets.stateless import make_stateless_request, replace_row_references
from service.datasets.transaction import Change, commit_change
from service.operations.queries import encode_rows
from service.operations.registry import OPERATIONS
from solver import find_nearest_points

DATASET_FIELDS = frozenset({"author", "exclude", "verified"})
"""The fields that a stateless operation does not take as they are."""


def get_options(request: OnDataset) -> dict[str, Any]:
    return {name: getattr(request, name) for name in request.model_fields_set - DATASET_FIELDS}


def run_stateless(name: str, options: dict[str, Any], snapshot: Snapshot) -> dict[str, Any]:
    """Return the response fields of the stateless operation `name`, and `version`."""
    operation: Any = OPERATIONS[name]
    request = make_stateless_request(operation.request, options, snapshot)
    if options.get("queries") is not None:
        warnings: list[WarningDetail] = request._warnings
        encoding, width = get_dataset_graph(snapshot).get_encoding(), request._features.shape[1]
        request.queries = encode_rows(request.queries, encoding, width, snapshot.context, warnings)
    fields = dict(operation.handler(request, snapshot.context))
    if diagnostics := fields.get("diagnostics"):
        diagnostics.warnings = [replace_row_references(w, snapshot) for w in diagnostics.warnings]
    return fields | {"version": snapshot.head.version}


def propagate_dataset(
    request: schemas.DatasetPropagateRequest, snapshot: Snapshot
) -> schemas.DatasetPropagateResponse:
    """Predict every row from the dataset's labels."""
    fields = run_stateless("propagate", get_options(request), snapshot)
    return schemas.DatasetPropagateResponse(**fields, ids=snapshot.ids.tolist())


def project_dataset(
    request: schemas.DatasetProjectionRequest, snapshot: Snapshot
) -> schemas.DatasetProjectionResponse:
    """Project every row to two dimensions, for plotting."""
    fields = run_stateless("projection", get_options(request), snapshot)
    return schemas.DatasetProjectionResponse(**fields, ids=snapshot.ids.tolist())


def audit_dataset(
    request: schemas.DatasetAuditRequest, snapshot: Snapshot
) -> schemas.DatasetAuditResponse:
    """List the labels that the others contradict."""
    fields = run_stateless("audit", get_options(request), snapshot)
    fields["suspects"] = [{**dict(s), "id": snapshot.ids[s.index]} for s in fields["suspects"]]
    return schemas.DatasetAuditResponse(**fields)


def certify_dataset(
    request: schemas.DatasetCertifyRequest, snapshot: Snapshot
) -> schemas.DatasetCertifyResponse:
    """Draw a random sample to verify, then list the predictions that may be accepted unchecked."""
    options, ids = get_options(request), snapshot.ids
    if (verified := request.verified) is not None:
        rows = snapshot.find_rows(verified, "verified")
        options["verified"] = dict(zip(rows, verified.values(), strict=True))
    fields = run_stateless("certify", options, snapshot)
    fields["sample"] = ids[fields["sample"]].tolist()
    if fields["accepted"] is not None:
        fields |= {"accepted": ids[fields["accepted"]].tolist(), "ids": ids.tolist()}
    return schemas.DatasetCertifyResponse(**fields)


def suggest_rows(
    request: schemas.DatasetSuggestRequest, snapshot: Snapshot
) -> schemas.DatasetSuggestResponse:
    """Select the rows that are most useful to label next, except those that others reserved."""
    author, row_of_id = request.author, snapshot.row_of_id
    exclude = snapshot.find_rows(request.exclude or (), "exclude")
    reserved = _read_active_reservations(snapshot).items()
    exclude += [row_of_id[key] for key, r in reserved if r.author != author and key in row_of_id]
    fields = run_stateless("suggest", get_options(request) | {"exclude": exclude}, snapshot)
    ids = snapshot.ids[fields["indices"]].tolist()
    if author is not None and ids:
        is_reserved = run_on_snapshot(
            snapshot.name, snapshot.context, lambda latest: _reserve_rows(ids, author, latest)
        )
        if not is_reserved:
            raise StaleSnapshotError
    return schemas.DatasetSuggestResponse(**fields, ids=ids)


def _read_active_reservations(snapshot: Snapshot) -> dict[str, Reservation]:
    now = time.time()
    return {key: r for key, r in snapshot.read_reservations().items() if r.expires_at > now}


def _reserve_rows(ids: list[str], author: str, snapshot: Snapshot) -> bool:
    """Reserve all of `ids`, or return False if another author has reserved any meanwhile."""
    reservations = _read_active_reservations(snapshot)
    if any(reservations[key].author != author for key in reservations.keys() & ids):
        return False
    expires_at = time.time() + snapshot.context.settings.reservation_seconds
    reservations |= dict.fromkeys(ids, Reservation(author, expires_at))
    key, replaced = generate_id(), list(filter(None, [snapshot.head.reservations_id]))
    commit_change(
        snapshot, Change({"reservations_id": key}, {key: pack_part(reservations)}, replaced)
    )
    return True


def find_labeled_neighbors(
    request: schemas.NeighborsRequest, snapshot: Snapshot
) -> schemas.NeighborsResponse:
    """The labeled rows that are nearest to a row, in the metric of the graph."""
    (row,), labels = snapshot.find_rows([request.id], "id"), snapshot.labels
    candidates = np.array(snapshot.find_rows(labels.keys() - {request.id}, "id"), np.int64)
    source = get_dataset_graph(snapshot).source
    nearest = find_nearest_points(source, row, candidates, request.count, cache=snapshot.cache)
    ids = snapshot.ids[nearest].tolist()
    return schemas.NeighborsResponse(
        ids=ids, labels=[labels[row_id] for row_id in ids], version=snapshot.head.version
    )
