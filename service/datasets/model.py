"""Predicts new rows from a model that this process holds for the dataset's version."""

from dataclasses import dataclass

from api_schemas.base import WarningDetail
from api_schemas.dataset_operations import PredictRequest, PredictResponse
from api_schemas.propagation import PropagateRequest
from service.datasets.graph import get_dataset_graph
from service.datasets.snapshot import Snapshot
from service.datasets.stateless import make_stateless_request
from service.errors import InvalidRequestError
from service.operations.features import Encoding
from service.operations.limits import check_size
from service.operations.parsing.targets import ParsedTargets, parse_targets
from service.operations.propagate import encode_predictions
from service.operations.queries import encode_rows
from solver import FittedModel, fit_model

_CACHE_KIND = "model"


@dataclass(frozen=True)
class DatasetModel:
    targets: ParsedTargets
    encoding: Encoding
    fitted: FittedModel


def _make_model_key(snapshot: Snapshot) -> tuple[str | None, ...]:
    return snapshot.head.manifest_id, snapshot.head.last_entry_id


def get_fitted_model(snapshot: Snapshot) -> DatasetModel:
    """Return the model of the snapshot's rows and labels, which is fitted once per process."""

    def fit_dataset() -> DatasetModel:
        graph = get_dataset_graph(snapshot)
        request = make_stateless_request(PropagateRequest, {}, snapshot)
        targets = parse_targets(request, graph.source.size, snapshot.context.settings)
        model = fit_model(graph.source, targets.labels, cache=snapshot.cache)
        return DatasetModel(targets, graph.get_encoding(), model)

    return snapshot.cache.get_local(_CACHE_KIND, _make_model_key(snapshot), fit_dataset)


def find_fitted_model(snapshot: Snapshot) -> DatasetModel | None:
    """Return the model if this process holds it."""
    return snapshot.cache.peek_local(_CACHE_KIND, _make_model_key(snapshot))


def predict_queries(
    request: PredictRequest, snapshot: Snapshot, model: DatasetModel | None = None
) -> PredictResponse:
    """Predict rows that are not in the dataset, from every acknowledged label."""
    context = snapshot.context
    if request.top_k and snapshot.head.has_values:
        reason = t"{'top_k':option} has no effect on real values."
        raise InvalidRequestError("no_effect", reason, "top_k", hint="Remove it.")
    model = model or get_fitted_model(snapshot)
    score_count = len(request.queries) * model.targets.labels.output_count
    check_size(score_count, "max_scores", context.settings, "queries")
    warnings: list[WarningDetail] = []
    width = sum(column.width for column in snapshot.manifest.schema.columns)
    queries = encode_rows(request.queries, model.encoding, width, context, warnings)
    fields = encode_predictions(model.fitted.predict(queries, request.top_k), model.targets)
    fields |= {"scores": None, "warnings": warnings or None, "version": snapshot.head.version}
    return PredictResponse(**fields)
