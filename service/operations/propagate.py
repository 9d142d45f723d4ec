"""The handler of label propagation."""

import time
from typing import Any

import numpy as np

from api_schemas.propagation import PropagateDiagnostics, PropagateRequest, PropagateResponse
from service.context import ServiceContext
from service.operations.diagnostics import make_diagnostics
from service.operations.graph_source import resolve_graph_source
from service.operations.limits import check_size
from service.operations.parsing.targets import ParsedTargets, parse_priors, parse_targets
from service.operations.queries import encode_queries
from solver import Predictions, SolveOptions, propagate_labels


def run_propagate(request: PropagateRequest, context: ServiceContext) -> PropagateResponse:
    """Label every point from the labels or values of a few."""
    start_time = time.perf_counter()
    source, cache = resolve_graph_source(request, context), context.open_cache()
    targets = parse_targets(request, source.size, context.settings)
    if request.queries is not None:
        score_count = len(request.queries) * targets.labels.output_count
        check_size(score_count, "max_scores", context.settings, "queries")
    result = propagate_labels(
        source,
        targets.labels,
        SolveOptions(request.s, request.blend, request.noise, request.truncate),
        queries=encode_queries(request, context),
        class_priors=parse_priors(request.class_priors, targets.classes or []),
        auto_epsilon=request.epsilon == "auto",
        with_scores=request.scores,
        top_k=request.top_k,
        cache=cache,
    )
    fields = encode_predictions(result, targets)
    solver = {**vars(result.solver), "seconds": time.perf_counter() - start_time}
    fields["diagnostics"] = make_diagnostics(PropagateDiagnostics, result, cache, solver=solver)
    fields["queries"] = result.queries and encode_predictions(result.queries, targets)
    return PropagateResponse(**fields, classes=targets.classes)


def encode_predictions(result: Predictions, targets: ParsedTargets) -> dict[str, Any]:
    """Return the predictions in the form of the request's targets: as an array where possible."""
    predictions: Any = result.predictions
    fields: dict[str, Any] = {"scores": result.scores, "novelty": result.novelty}
    if targets.classes is not None:
        is_numeric = type(targets.classes[0]) is int and predictions.min() >= 0
        encode = np.array(targets.classes).take if is_numeric else targets.to_list
        return fields | {
            "predictions": encode(predictions),
            "confidence": result.confidence,
            "top_classes": None if result.top_classes is None else encode(result.top_classes),
            "top_probabilities": result.top_probabilities,
        }
    std = result.std
    if targets.is_scalar and std is not None:
        predictions, std = predictions[:, 0].copy(), std[:, 0].copy()
    elif (unreached := np.isnan(predictions[:, 0])).any():
        rows = zip(unreached, predictions.tolist(), strict=True)
        predictions = [None if is_null else row for is_null, row in rows]
    return fields | {"predictions": predictions, "std": std}
