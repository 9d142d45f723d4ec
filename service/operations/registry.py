"""The handler and the cost estimator of each operation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from api_schemas.features import WithFeatures
from api_schemas.operations import OPERATION_SCHEMAS, OperationSchema
from service.context import ServiceContext
from service.operations import cost
from service.operations.certify import run_certify
from service.operations.features import with_feature_report
from service.operations.graphs import create_graph
from service.operations.kernel_regression import run_kernel_regression
from service.operations.labeling import run_audit, run_suggest
from service.operations.limits import check_memory
from service.operations.neighbors import run_neighbors
from service.operations.projection import run_projection
from service.operations.propagate import run_propagate
from service.operations.spectrum import run_spectrum, run_sweep
from service.operations.table_columns import run_table_columns
from service.operations.table_samples import run_sample_table
from service.operations.tables import run_read_table, run_write_table


@dataclass(frozen=True)
class Operation(OperationSchema):
    """The docstring of `handler` describes the endpoint in the OpenAPI document."""

    handler: Callable[[Any, ServiceContext], BaseModel]
    estimate_cost: Callable[[Any, ServiceContext], cost.Cost]

    def admit(self, request: BaseModel, context: ServiceContext) -> cost.Cost:
        """Return the cost of `request`, or raise RequestTooLargeError if it exceeds a limit."""
        estimate = self.estimate_cost(request, context)
        check_memory(estimate.memory, context.settings)
        return estimate


_IMPLEMENTATIONS: dict[str, tuple[Callable[..., BaseModel], Callable[..., cost.Cost]]] = {
    "create_graph": (create_graph, cost.estimate_creation_cost),
    "propagate": (run_propagate, cost.estimate_propagate_cost),
    "suggest": (run_suggest, cost.estimate_solve_cost),
    "audit": (run_audit, cost.estimate_solve_cost),
    "certify": (run_certify, cost.estimate_certify_cost),
    "spectrum": (run_spectrum, cost.estimate_spectrum_cost),
    "sweep": (run_sweep, cost.estimate_sweep_cost),
    "kernel_regression": (run_kernel_regression, cost.estimate_regression_cost),
    "projection": (run_projection, cost.estimate_projection_cost),
    "neighbors": (run_neighbors, cost.estimate_neighbors_cost),
    "table_columns": (run_table_columns, cost.estimate_table_cost),
    "read_table": (run_read_table, cost.estimate_table_cost),
    "write_table": (run_write_table, cost.estimate_table_cost),
    "sample_table": (run_sample_table, cost.estimate_table_cost),
}


def _make_operation(schema: OperationSchema) -> Operation:
    handler, estimate_cost = _IMPLEMENTATIONS[schema.name]
    if issubclass(schema.request, WithFeatures):
        handler = with_feature_report(handler)
    return Operation(
        schema.name, schema.path, schema.request, schema.response, handler, estimate_cost
    )


OPERATIONS = frozendict(
    (name, _make_operation(schema)) for name, schema in OPERATION_SCHEMAS.items()
)
