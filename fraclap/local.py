"""The in-process client."""

from collections.abc import Buffer, Callable, Generator
from typing import Any, Self

import numpy as np

from api_schemas import wire
from api_schemas.dataset_operations import DATASET_OPERATION_SCHEMAS
from api_schemas.datasets import ExportedFile
from api_schemas.operations import OPERATION_SCHEMAS
from fraclap.client.conversion import Fields
from fraclap.client.encoding import encode_value, is_numeric_array
from fraclap.client.errors import make_error
from fraclap.client.methods import BaseClient, emit_warnings
from fraclap.client.progress import Listener, open_listener, resolve_progress
from fraclap.client.results import get_result_type
from fraclap.client.steps import Steps
from service.errors import ServiceError
from service.local import LocalService

_BYTES_PER_TEXT = 1536  # of its embedding


class LocalClient(BaseClient):
    """The computing, graph and dataset methods of `Client`, in this process, with no server.

    Graphs, datasets and the cache are in memory, and belong to this instance. The size and memory
    limits are read from the FRACLAP_* variables. Threads may share one instance.

    Args:
        progress: True for a bar, False for none, or a thread-safe callback that receives the stage
            and its completed fraction, and may raise to cancel. By default, large requests show a
            bar in a terminal or notebook.
    """

    def __init__(self, *, progress: bool | Listener | None = None) -> None:
        self._progress = progress
        try:
            self._service: LocalService | None = LocalService()
        except ServiceError as error:
            raise make_error(error.status, error.detail) from None

    def close(self) -> None:
        """Release the graphs, the datasets and the cache."""
        self._service = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _run(self, result: Any) -> Any:
        if isinstance(result, Generator):
            try:
                next(result)
            except StopIteration as stop:
                result = stop.value
        return emit_warnings(result)

    def _call_dataset(self, operation: str, name: str | None, fields: Fields) -> Steps[Any]:
        yield from ()  # no step needs I/O
        result = self._call(operation, fields, name)
        return result.file if isinstance(result, ExportedFile) else result

    def _call(self, operation: str, fields: Fields, dataset: str | None = None) -> Any:
        if (service := self._service) is None:
            raise RuntimeError("The client has been closed.")
        fields = _normalize_fields(fields, _to_native_layout)
        size = sum(map(_count_bytes, fields.values()))
        try:
            with open_listener(resolve_progress(self._progress, size)) as listener:
                response = service.run_operation(operation, fields, listener, dataset)
        except ServiceError as error:
            raise make_error(error.status, error.detail) from None
        if operation not in OPERATION_SCHEMAS and operation not in DATASET_OPERATION_SCHEMAS:
            return response
        # The response may share arrays with the cache and with the arguments.
        document = _normalize_fields(response.model_dump(by_alias=True), np.ndarray.copy)
        return get_result_type(operation).model_validate(document)


def _count_bytes(value: Any) -> int:
    """Estimate the size of the points that a field stands for."""
    if isinstance(value, dict):
        return sum(map(_count_bytes, value.values()))
    if isinstance(value, list) and value and isinstance(value[0], str):
        return len(value) * _BYTES_PER_TEXT
    return memoryview(value).nbytes if isinstance(value, Buffer) else 0


def _to_native_layout(array: np.ndarray) -> np.ndarray:
    """Copy `array` only if it is not aligned, in C order and in native byte order."""
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def _normalize_fields(fields: Fields, convert_array: Callable[[Any], np.ndarray]) -> Fields:
    """Return `fields` with the types that HTTP would deliver, without serializing any buffer."""

    def normalize_value(name: str, value: Any) -> Any:
        if is_numeric_array(value):
            return convert_array(np.asarray(value))
        if isinstance(value, bytes):
            return value
        if isinstance(value, dict) and name in ("points", "queries"):
            return {key: normalize_value(name, item) for key, item in value.items()}
        return wire.decode(encode_value(value, name), wire.MSGPACK)

    return {name: normalize_value(name, value) for name, value in fields.items()}
