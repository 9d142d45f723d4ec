"""The endpoints of datasets. The computing ones take the options of the stateless operations."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, create_model

from api_schemas import datasets
from api_schemas.base import Count, Response, WarningDetail, make_optional_field, with_example
from api_schemas.certification import CertifyRequest, CertifyResponse
from api_schemas.datasets import Author, Ids, Label, LabelsById, OnDataset, Versioned
from api_schemas.features import Queries
from api_schemas.graph import Diagnostics, OnGraph
from api_schemas.labeling import AuditRequest, AuditResponse, SuggestRequest
from api_schemas.operations import OperationSchema
from api_schemas.projection import ProjectionRequest, ProjectionResponse
from api_schemas.propagation import Predicted, PropagateRequest, PropagateResponse

_STORED_FIELDS = frozenset({*OnGraph.model_fields, "labels", "values", "unlabeled"})


def _derive_options(stateless: type[BaseModel]) -> Any:
    """Return a request with the fields of `stateless` that a dataset does not supply."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in stateless.model_fields.items()
        if name not in _STORED_FIELDS
    }
    return create_model(f"{stateless.__name__}Options", __base__=OnDataset, **fields)


if TYPE_CHECKING:  # a type checker accepts no computed base class
    _Propagate = OnDataset
    _Suggest = OnDataset
    _Audit = OnDataset
    _Certify = OnDataset
    _Projection = OnDataset
else:
    _Propagate, _Suggest, _Audit, _Certify, _Projection = map(
        _derive_options,
        (PropagateRequest, SuggestRequest, AuditRequest, CertifyRequest, ProjectionRequest),
    )


class DatasetPropagateRequest(_Propagate):
    model_config = with_example({"top_k": 2})


class DatasetPropagateResponse(PropagateResponse, Versioned):
    ids: list[str]
    """The row of each entry of the arrays."""


class DatasetSuggestRequest(_Suggest):
    model_config = with_example({"count": 2, "author": "labeler-1"})

    exclude: list[str] | None = None
    """The ids of rows not to suggest."""
    author: Author | None = None
    """Reserves the suggested rows for ten minutes, in which no one else is offered them."""


class DatasetSuggestResponse(Versioned):
    ids: list[str]
    """Best first. Fewer than `count` only if no more are unlabeled and unreserved."""
    diagnostics: Diagnostics


class DatasetAuditRequest(_Audit):
    model_config = with_example({})


class DatasetSuspect(Response):
    id: str
    given: Label
    suggested: Label
    score: float


class DatasetAuditResponse(AuditResponse, Versioned):
    suspects: list[DatasetSuspect]  # type: ignore[assignment]
    """Highest score first."""


class DatasetCertifyRequest(_Certify):
    model_config = with_example({"sample_size": 2})

    verified: LabelsById | None = None
    """The true class of every row of the sample, by id."""


class DatasetCertifyResponse(CertifyResponse, Versioned):
    sample: list[str]  # type: ignore[assignment]
    """The ids of the rows to verify."""
    accepted: list[str] | None = make_optional_field()  # type: ignore[assignment]
    """The ids of the unlabeled rows that may be taken unchecked."""
    ids: list[str] | None = make_optional_field()
    """The row of each entry of `predictions` and `confidence`."""


class DatasetProjectionRequest(_Projection):
    model_config = with_example({})


class DatasetProjectionResponse(ProjectionResponse, Versioned):
    ids: list[str]
    """The row of each entry of `coordinates`."""


class PredictRequest(OnDataset):
    model_config = with_example({"queries": [[1, 1]]})

    queries: Queries
    """New rows in the form of the dataset's points or texts. They are not stored."""
    top_k: Count | None = None
    """Also return this many most probable classes of each query, with their probabilities."""


class PredictResponse(Predicted, Versioned):
    warnings: list[WarningDetail] | None = make_optional_field()
    """How the queries were read."""


class NeighborsRequest(OnDataset):
    model_config = with_example({"id": "b", "count": 2})

    id: Annotated[str, Field(strict=True)]
    count: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 5


class NeighborsResponse(Versioned):
    ids: Ids
    """Labeled rows other than `id`, nearest first."""
    labels: list[Label]


class CertifiedExportRequest(datasets.ExportRequest):
    model_config = with_example({"certificate": {"sample_size": 1, "verified": {"b": "cat"}}})

    certificate: DatasetCertifyRequest
    """A request to certify, with `verified`."""


def _make_schema(
    name: str, route: str, request: type[BaseModel], response: type[BaseModel]
) -> tuple[str, OperationSchema]:
    """`route` is the method, and any path below the dataset."""
    method, _, suffix = route.partition(" ")
    path = "/v1/datasets" if name == "list_datasets" else f"/v1/datasets/{{name}}{suffix}"
    return name, OperationSchema(name, path, request, response, method=method)


class NoContent(Response):
    """The response of status 204."""


DATASET_OPERATION_SCHEMAS = frozendict(
    _make_schema(*row)
    for row in (
        ("list_datasets", "GET", datasets.ListDatasetsRequest, datasets.DatasetPage),
        ("create_dataset", "PUT", datasets.CreateDatasetRequest, datasets.CreatedDataset),
        ("get_dataset", "GET", OnDataset, datasets.DatasetInfo),
        ("delete_dataset", "DELETE", OnDataset, NoContent),
        ("upsert_rows", "POST /rows", datasets.UpsertRowsRequest, datasets.DatasetInfo),
        ("list_rows", "GET /rows", datasets.ListRowsRequest, datasets.RowPage),
        ("delete_rows", "POST /rows/delete", datasets.DeleteRowsRequest, datasets.DatasetInfo),
        ("update_labels", "PATCH /labels", datasets.UpdateLabelsRequest, datasets.DatasetInfo),
        ("get_labels", "GET /labels", OnDataset, datasets.DatasetLabels),
        ("get_history", "GET /labels/history", datasets.LabelHistoryRequest, datasets.LabelHistory),
        ("dataset_propagate", "POST /propagate", DatasetPropagateRequest, DatasetPropagateResponse),
        ("dataset_suggest", "POST /suggest", DatasetSuggestRequest, DatasetSuggestResponse),
        ("dataset_audit", "POST /audit", DatasetAuditRequest, DatasetAuditResponse),
        ("dataset_certify", "POST /certify", DatasetCertifyRequest, DatasetCertifyResponse),
        (
            "dataset_projection",
            "POST /projection",
            DatasetProjectionRequest,
            DatasetProjectionResponse,
        ),
        ("dataset_predict", "POST /predict", PredictRequest, PredictResponse),
        ("dataset_neighbors", "POST /neighbors", NeighborsRequest, NeighborsResponse),
        ("export_dataset", "GET /export", datasets.ExportRequest, datasets.ExportedFile),
        ("export_certified", "POST /export", CertifiedExportRequest, datasets.ExportedFile),
    )
)
