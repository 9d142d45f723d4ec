"""The handler and the cost estimator of each dataset endpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from pydantic import BaseModel

from api_schemas.dataset_operations import DATASET_OPERATION_SCHEMAS, PredictRequest
from api_schemas.datasets import DatasetInfo, UploadRowsRequest, UpsertRowsRequest
from api_schemas.operations import OperationSchema
from service.context import ServiceContext
from service.datasets import catalog, computing, cost, export, labels, model, rows, upload
from service.datasets.snapshot import Snapshot, run_on_snapshot
from service.datasets.stateless import name_rows_in_errors
from service.operations.registry import Operation
from solver import limit_blas_threads

_MAX_INSTANT_QUERIES = 16


@dataclass(frozen=True)
class DatasetOperation(Operation):
    shortcut: Callable[[Any, ServiceContext], BaseModel | None] | None = None
    """Responds at once from this process's memory, or returns None. An operation that has one is
    not offloaded to a worker, because it would then never be in that memory."""


def _on_snapshot[T](
    function: Callable[[Any, Snapshot], T],
) -> Callable[[Any, ServiceContext], T]:
    @wraps(function)
    def run_handler(request: Any, context: ServiceContext) -> T:
        return run_on_snapshot(request._name, context, partial(function, request))

    return run_handler


def _on_graph[T](function: Callable[[Any, Snapshot], T]) -> Callable[[Any, ServiceContext], T]:
    """As `_on_snapshot`, for a handler whose errors refer to the rows of the graph."""

    @wraps(function)
    def run_handler(request: Any, snapshot: Snapshot) -> T:
        with name_rows_in_errors(snapshot):
            return function(request, snapshot)

    return _on_snapshot(run_handler)


def _upsert_rows(request: UpsertRowsRequest | UploadRowsRequest, snapshot: Snapshot) -> DatasetInfo:
    """Add rows, and replace those whose ids exist. The body may also be a table."""
    if isinstance(request, UploadRowsRequest):
        return upload.upload_rows(request, snapshot)
    return rows.upsert_rows(request, snapshot)


def _predict_if_fitted(request: PredictRequest, snapshot: Snapshot) -> BaseModel | None:
    if len(request.queries) > _MAX_INSTANT_QUERIES:
        return None
    if (fitted := model.find_fitted_model(snapshot)) is None or fitted.encoding.text_model:
        return None
    with limit_blas_threads():
        return model.predict_queries(request, snapshot, fitted)


def _get_small_cost(request: Any, context: ServiceContext) -> cost.Cost:
    return cost.SMALL_COST


def _wrap_stateless(name: str, handler: Callable[..., BaseModel]) -> tuple[Any, Any]:
    return _on_graph(handler), _on_snapshot(partial(cost.estimate_stateless_cost, name))


_IMPLEMENTATIONS: dict[str, tuple[Any, ...]] = {
    "list_datasets": (catalog.list_datasets, _get_small_cost),
    "create_dataset": (catalog.create_dataset, _get_small_cost),
    "get_dataset": (catalog.get_dataset, _get_small_cost),
    "delete_dataset": (catalog.delete_dataset, _get_small_cost),
    "upsert_rows": (_on_snapshot(_upsert_rows), _on_snapshot(cost.estimate_upsert_cost)),
    "list_rows": (_on_snapshot(rows.list_rows), _get_small_cost),
    "delete_rows": (_on_snapshot(rows.delete_rows), _on_snapshot(cost.estimate_edit_cost)),
    "update_labels": (_on_snapshot(labels.update_labels), _on_snapshot(cost.estimate_edit_cost)),
    "get_labels": (_on_snapshot(labels.get_labels), _get_small_cost),
    "get_history": (_on_snapshot(labels.get_history), _get_small_cost),
    "dataset_propagate": _wrap_stateless("propagate", computing.propagate_dataset),
    "dataset_suggest": _wrap_stateless("suggest", computing.suggest_rows),
    "dataset_audit": _wrap_stateless("audit", computing.audit_dataset),
    "dataset_certify": _wrap_stateless("certify", computing.certify_dataset),
    "dataset_projection": _wrap_stateless("projection", computing.project_dataset),
    "dataset_predict": (
        _on_graph(model.predict_queries),
        _on_snapshot(cost.estimate_predict_cost),
        _on_graph(_predict_if_fitted),
    ),
    "dataset_neighbors": (
        _on_graph(computing.find_labeled_neighbors),
        _on_snapshot(cost.estimate_neighbors_cost),
    ),
    "export_dataset": (_on_graph(export.export_dataset), _on_snapshot(cost.estimate_export_cost)),
    "export_certified": (
        _on_graph(export.export_certified),
        _on_snapshot(cost.estimate_export_cost),
    ),
}


def _make_operation(schema: OperationSchema) -> DatasetOperation:
    declaration = schema.name, schema.path, schema.request, schema.response
    return DatasetOperation(*declaration, *_IMPLEMENTATIONS[schema.name], method=schema.method)


DATASET_OPERATIONS = frozendict(
    (name, _make_operation(schema)) for name, schema in DATASET_OPERATION_SCHEMAS.items()
)
