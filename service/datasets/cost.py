"""Estimates of the memory and duration of requests about datasets."""

from dataclasses import replace
from typing import Any

from api_schemas.dataset_operations import PredictRequest
from api_schemas.datasets import OnDataset, UploadRowsRequest, UpsertRowsRequest
from api_schemas.features import ColumnTable, SparseRows
from service.datasets.computing import get_options
from service.datasets.graph import get_dataset_graph
from service.datasets.model import find_fitted_model
from service.datasets.snapshot import Snapshot
from service.datasets.stateless import make_stateless_request
from service.operations.cost import Cost
from service.operations.registry import OPERATIONS
from service.settings import MIB
from service.tables.formats import measure_file_size
from solver import SPARSE_RANK, is_graph_ready

SMALL_COST = Cost(32 * MIB, is_quick=True)

_QUICK_ROWS = 10_000
_QUICK_TEXTS = 32
_QUICK_BYTES = MIB
_BYTES_PER_ROW = 1000
_BYTES_PER_INPUT_BYTE = 4
_BYTES_PER_TABLE_BYTE = 32
_BYTES_PER_TEXT = 16_384
_TEXT_MODEL_BYTES = 2**30
_BYTES_PER_EXPORTED_ROW = 5000


def estimate_stateless_cost(name: str, request: OnDataset, snapshot: Snapshot) -> Cost:
    operation: Any = OPERATIONS[name]
    stateless = make_stateless_request(operation.request, get_options(request), snapshot)
    cost = operation.estimate_cost(stateless, snapshot.context)
    has_texts = (
        snapshot.manifest.schema.text_model and getattr(request, "queries", None) is not None
    )
    return replace(cost, is_quick=False) if has_texts else cost


def estimate_neighbors_cost(request: OnDataset, snapshot: Snapshot) -> Cost:
    if is_graph_ready(get_dataset_graph(snapshot).source, snapshot.cache):
        return SMALL_COST
    return estimate_stateless_cost("projection", OnDataset(), snapshot)


def estimate_predict_cost(request: PredictRequest, snapshot: Snapshot) -> Cost:
    query_count = len(request.queries)
    limit = _QUICK_TEXTS if snapshot.manifest.schema.text_model else _QUICK_ROWS
    if query_count <= limit and find_fitted_model(snapshot):
        return Cost(SMALL_COST.memory + _BYTES_PER_TEXT * query_count, is_quick=True)
    cost = estimate_stateless_cost("propagate", request, snapshot)
    return replace(cost, is_quick=cost.is_quick and query_count <= limit)


def estimate_export_cost(request: OnDataset, snapshot: Snapshot) -> Cost:
    if not (row_count := snapshot.head.row_count):
        return SMALL_COST
    cost = estimate_stateless_cost("propagate", OnDataset(), snapshot)
    memory = cost.memory + _BYTES_PER_EXPORTED_ROW * row_count
    return Cost(memory, cost.is_quick and row_count <= _QUICK_ROWS)


def estimate_upsert_cost(
    request: UpsertRowsRequest | UploadRowsRequest, snapshot: Snapshot
) -> Cost:
    has_texts = snapshot.manifest.schema.text_model is not None
    if isinstance(request, UploadRowsRequest):
        size = measure_file_size(request.file)
        memory, row_count = _BYTES_PER_TABLE_BYTE * size, request.file.count(b"\n")
        has_texts |= request.text_column is not None
    else:
        size, row_count = _measure_points(request.points), len(request.ids)
        memory = _BYTES_PER_INPUT_BYTE * size
        has_texts |= request.texts is not None
    memory += SMALL_COST.memory + _BYTES_PER_ROW * row_count
    memory += has_texts * (_TEXT_MODEL_BYTES + _BYTES_PER_TEXT * row_count)
    return Cost(memory, size <= _QUICK_BYTES and row_count <= _QUICK_ROWS and not has_texts)


def _measure_points(points: Any) -> int:
    if isinstance(points, ColumnTable):
        return sum(getattr(cells, "nbytes", 64 * len(cells)) for cells in points.columns.values())
    if isinstance(points, SparseRows):
        return 8 * len(points) * SPARSE_RANK
    return getattr(points, "nbytes", 0)


def estimate_edit_cost(request: Any, snapshot: Snapshot) -> Cost:
    """For a request that changes labels or deletes rows."""
    entries = next(filter(None, map(vars(request).get, ("ids", "labels", "values"))), ())
    return Cost(SMALL_COST.memory + _BYTES_PER_ROW * len(entries), len(entries) <= _QUICK_ROWS)
