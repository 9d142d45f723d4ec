"""The fraclap clients: `LocalClient().propagate(points, labels)`, or `Client(url)` for a server.

Imports are lazy, so that `Client` loads no solver and `LocalClient` no HTTP library.
"""

lazy from api_schemas.datasets import DatasetInfo
lazy from api_schemas.graph import GraphInfo
lazy from api_schemas.jobs import Job
lazy from api_schemas.kernel_regression import KernelRegressionResponse as Regression
lazy from api_schemas.labeling import AuditResponse as Audit
lazy from api_schemas.spectrum import SpectrumResponse as Spectrum
lazy from api_schemas.spectrum import SweepResponse as Sweep
lazy from fraclap.client.clients import AsyncClient, Client
lazy from fraclap.client.dataset import AsyncDataset, Dataset
lazy from fraclap.client.errors import (
    AuthenticationError,
    BusyError,
    ConflictError,
    FraclapError,
    FraclapWarning,
    InvalidInputError,
    NotFoundError,
    ServerError,
    TooLargeError,
    UnreachableError,
)
lazy from fraclap.client.results import Certificate, Predictions, Propagation, Suggestions
lazy from fraclap.local import LocalClient

__all__ = [
    "AsyncClient",
    "AsyncDataset",
    "Audit",
    "AuthenticationError",
    "BusyError",
    "Certificate",
    "Client",
    "ConflictError",
    "Dataset",
    "DatasetInfo",
    "FraclapError",
    "FraclapWarning",
    "GraphInfo",
    "InvalidInputError",
    "Job",
    "LocalClient",
    "NotFoundError",
    "Predictions",
    "Propagation",
    "Regression",
    "ServerError",
    "Spectrum",
    "Suggestions",
    "Sweep",
    "TooLargeError",
    "UnreachableError",
]
