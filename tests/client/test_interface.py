"""Public names, typed keywords, and what importing a client loads."""

import inspect
import subprocess
import sys
from typing import Annotated, Literal, TypeAliasType, get_args, get_origin, get_type_hints

import pytest
from pydantic import BaseModel

import fraclap
from api_schemas.dataset_operations import DATASET_OPERATION_SCHEMAS
from api_schemas.datasets import UploadOptions
from api_schemas.graph import GraphOptions
from api_schemas.operations import OPERATION_SCHEMAS
from fraclap import AsyncClient, Client, LocalClient
from service.execution.table_upload import PARAMETERS

SHARED_METHODS = """audit certify close create_dataset create_graph delete_graph get_dataset graph
graphs kernel_regression list_datasets neighbors projection propagate read_table sample_table
spectrum suggest sweep table_columns upload_graph write_table"""
SERVER_METHODS = "cancel health job metrics readiness submit wait"
EXPORTS = """AsyncClient AsyncDataset Audit AuthenticationError BusyError Certificate Client
ConflictError Dataset DatasetInfo FraclapError FraclapWarning GraphInfo InvalidInputError Job
LocalClient NotFoundError Predictions Propagation Regression ServerError Spectrum Suggestions Sweep
TooLargeError UnreachableError"""


def get_public_names(cls):
    return {name for name in dir(cls) if not name.startswith("_")}


def get_keywords(method):
    """Return the annotation of each argument that an editor can complete."""
    hints = dict(inspect.get_annotations(method))
    del hints["return"]
    if "options" in hints:
        (typed_dict,) = get_args(hints.pop("options"))
        hints |= get_type_hints(typed_dict)
    return hints


def collect_literals(annotation):
    if isinstance(annotation, TypeAliasType):
        return collect_literals(annotation.__value__)
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    if get_origin(annotation) is Annotated:
        return collect_literals(get_args(annotation)[0])
    return set().union(*map(collect_literals, get_args(annotation)))


def list_loaded_modules(script):
    command = [sys.executable, "-c", f"import sys; {script}; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_package_exports_expected_names():
    assert fraclap.__all__ == EXPORTS.split()
    exports = [getattr(fraclap, name) for name in fraclap.__all__]
    errors = [cls for cls in exports if cls.__name__.endswith("Error")]
    assert all(issubclass(cls, fraclap.FraclapError) for cls in errors)
    assert issubclass(fraclap.Regression, BaseModel)


def test_clients_have_expected_methods():
    assert get_public_names(LocalClient) == set(SHARED_METHODS.split())
    for cls in (Client, AsyncClient):
        assert get_public_names(cls) == {*SHARED_METHODS.split(), *SERVER_METHODS.split()}


@pytest.mark.parametrize("operation", OPERATION_SCHEMAS)
def test_keywords_equal_request_fields(operation):
    fields = OPERATION_SCHEMAS[operation].request.model_fields
    keywords = get_keywords(getattr(Client, operation))
    assert {"file" if name == "path" else name for name in keywords} == set(fields)
    for name in keywords.keys() - {"path", "name"}:
        assert collect_literals(keywords[name]) == collect_literals(fields[name].annotation), name


@pytest.mark.parametrize(
    "method", ["propagate", "suggest", "audit", "certify", "projection", "predict"]
)
def test_dataset_keywords_equal_request_fields(method):
    fields = DATASET_OPERATION_SCHEMAS[f"dataset_{method}"].request.model_fields
    assert set(get_keywords(getattr(fraclap.Dataset, method))) == set(fields)


def test_upload_keywords_equal_query_parameters():
    expected = {"path", *GraphOptions.model_fields, *PARAMETERS}
    assert set(get_keywords(Client.upload_graph)) == expected
    assert set(get_keywords(fraclap.Dataset.upload_table)) == {"file", *UploadOptions.model_fields}


def test_package_import_loads_no_dependency():
    assert not {"httpx", "numpy", "pydantic", "service"} & list_loaded_modules("import fraclap")


def test_http_client_loads_no_solver():
    modules = list_loaded_modules("from fraclap import Client")
    assert "httpx" in modules
    assert not {"numba", "pandas", "pyarrow", "scipy", "service", "solver"} & modules


def test_local_command_backend_loads_no_network_library():
    modules = list_loaded_modules(
        "from fraclap.cli.backends import compute_locally; "
        "compute_locally('spectrum', {'points': [0, 1, 2]}, None)"
    )
    assert "fraclap.local" in modules
    assert not {"fastapi", "httpx", "pandas", "redis", "starlette", "uvicorn"} & modules
