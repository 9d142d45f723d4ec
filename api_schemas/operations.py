"""The computing operations, from which routes, jobs, clients and commands derive."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from api_schemas.certification import CertifyRequest, CertifyResponse
from api_schemas.graph import CreateGraphRequest, GraphInfo
from api_schemas.kernel_regression import KernelRegressionRequest, KernelRegressionResponse
from api_schemas.labeling import (
    AuditRequest,
    AuditResponse,
    NearestRowsRequest,
    NearestRowsResponse,
    SuggestRequest,
    SuggestResponse,
)
from api_schemas.projection import ProjectionRequest, ProjectionResponse
from api_schemas.propagation import PropagateRequest, PropagateResponse
from api_schemas.spectrum import SpectrumRequest, SpectrumResponse, SweepRequest, SweepResponse
from api_schemas.tables import (
    ReadTableRequest,
    SampleRequest,
    TableColumns,
    TableFileRequest,
    TablePoints,
    TableText,
    WriteTableRequest,
)


@dataclass(frozen=True)
class OperationSchema:
    """`method path` takes a `request` and returns a `response`."""

    name: str
    path: str
    request: type[BaseModel]
    response: type[BaseModel]
    method: str = field(default="POST", kw_only=True)

    @property
    def has_body(self) -> bool:
        """Otherwise the fields of the request are query parameters."""
        return self.method not in ("GET", "DELETE")


OPERATION_SCHEMAS = frozendict(
    (schema.name, schema)
    for schema in (
        OperationSchema("create_graph", "/v1/graphs", CreateGraphRequest, GraphInfo),
        OperationSchema("propagate", "/v1/propagate", PropagateRequest, PropagateResponse),
        OperationSchema("suggest", "/v1/suggest", SuggestRequest, SuggestResponse),
        OperationSchema("audit", "/v1/audit", AuditRequest, AuditResponse),
        OperationSchema("certify", "/v1/certify", CertifyRequest, CertifyResponse),
        OperationSchema("spectrum", "/v1/spectrum", SpectrumRequest, SpectrumResponse),
        OperationSchema("sweep", "/v1/sweep", SweepRequest, SweepResponse),
        OperationSchema(
            "kernel_regression",
            "/v1/kernel-regression",
            KernelRegressionRequest,
            KernelRegressionResponse,
        ),
        OperationSchema("projection", "/v1/projection", ProjectionRequest, ProjectionResponse),
        OperationSchema("neighbors", "/v1/neighbors", NearestRowsRequest, NearestRowsResponse),
        OperationSchema("table_columns", "/v1/tables/columns", TableFileRequest, TableColumns),
        OperationSchema("read_table", "/v1/tables/read", ReadTableRequest, TablePoints),
        OperationSchema("write_table", "/v1/tables/write", WriteTableRequest, TableText),
        OperationSchema("sample_table", "/v1/tables/sample", SampleRequest, TableText),
    )
)
