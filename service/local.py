"""The service without a transport: it runs operations in the calling thread, in memory."""

import sys
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ValidationError

from api_schemas.errors import describe_validation_error
from service.context import create_memory_context
from service.datasets.registry import DATASET_OPERATIONS
from service.errors import InvalidRequestError, as_service_error
from service.execution.decoding import check_nesting
from service.execution.raw_request import RawRequest, bind_dataset
from service.operations import graphs
from service.operations.registry import OPERATIONS, Operation
from service.settings import read_settings
from solver import SolverError, limit_blas_threads, track_progress


class LocalService:
    """Applies the server's validation and its size and memory limits. It has no request body
    limit, time limit or queue. Thread-safe.
    """

    def __init__(self) -> None:
        self._context = create_memory_context(read_settings())

    def run_operation(
        self,
        name: str,
        fields: dict[str, Any],
        listener: Callable[[str, float], None],
        dataset: str | None = None,
    ) -> Any:
        """Run one of `OPERATIONS`, `upload_graph`, `get_graph`, `list_graphs` or `delete_graph`,
        or one of `DATASET_OPERATIONS` on `dataset`.

        The response may share arrays with the cache and with `fields`. A request that the server
        would reject raises the same ServiceError.
        """
        context = self._context
        try:
            match name:
                case "get_graph":
                    return graphs.get_graph(fields["id"], context)
                case "list_graphs":
                    return graphs.list_graphs(sys.maxsize - 1, None, context).graphs
                case "delete_graph":
                    return graphs.delete_graph(fields["id"], context)
                case "upload_graph":
                    operation = OPERATIONS["create_graph"]
                    request = RawRequest(operation, **fields).parse(context.settings)
                case "upsert_rows" if "body" in fields:
                    operation = DATASET_OPERATIONS[name]
                    request = RawRequest(operation, **fields, dataset=dataset).parse(
                        context.settings
                    )
                case _:
                    operation = OPERATIONS.get(name) or DATASET_OPERATIONS[name]
                    request = bind_dataset(self._validate_request(operation, fields), dataset)
            operation.admit(request, context)
            listener("starting", 0.0)
            with (
                track_progress(listener),
                limit_blas_threads(),
                context.memory_cache.track_growth(),
            ):
                return operation.handler(request, context)
        except (SolverError, MemoryError) as error:
            raise as_service_error(error) from None

    def _validate_request(self, operation: Operation, fields: dict[str, Any]) -> BaseModel:
        check_nesting(fields, self._context.settings)
        try:
            return operation.request.model_validate(fields)
        except ValidationError as error:
            raise InvalidRequestError.from_detail(describe_validation_error(error)) from None
