"""The handlers that suggest points to label, and audit existing labels."""

from api_schemas.graph import Diagnostics
from api_schemas.labeling import (
    AuditDiagnostics,
    AuditRequest,
    AuditResponse,
    SuggestRequest,
    SuggestResponse,
    Suspect,
)
from service.context import ServiceContext
from service.operations.diagnostics import make_diagnostics
from service.operations.graph_source import resolve_graph_source
from service.operations.parsing.targets import parse_targets
from solver import SolveOptions, audit_labels, suggest_points


def run_suggest(request: SuggestRequest, context: ServiceContext) -> SuggestResponse:
    """Select a diverse batch of the unlabeled points that are most useful to label next."""
    source, cache = resolve_graph_source(request, context), context.open_cache()
    labels = parse_targets(request, source.size, context.settings, allow_empty=True).labels
    options = SolveOptions(request.s, request.blend, request.noise)
    count, exclude = request.count, request.exclude or ()
    result = suggest_points(source, labels, options, count=count, exclude=exclude, cache=cache)
    diagnostics = make_diagnostics(Diagnostics, result, cache)
    return SuggestResponse(indices=result.indices.tolist(), diagnostics=diagnostics)


def run_audit(request: AuditRequest, context: ServiceContext) -> AuditResponse:
    """Predict each label from all the others, and list those that they contradict."""
    source, cache = resolve_graph_source(request, context), context.open_cache()
    targets = parse_targets(request, source.size, context.settings)
    options = SolveOptions(request.s, request.blend, request.noise)
    result = audit_labels(source, targets.labels, options, count=request.count, cache=cache)
    given, suggested = targets.to_list(result.given), targets.to_list(result.suggested)
    rows = zip(result.indices, given, suggested, result.scores, strict=True)
    return AuditResponse(
        suspects=[Suspect(index=i, given=g, suggested=s, score=x) for i, g, s, x in rows],
        loo_accuracy=result.accuracy,
        loo_rmse=result.rmse,
        method="leave_one_out" if result.is_exact else "cross_validation",
        diagnostics=make_diagnostics(AuditDiagnostics, result, cache, solver=result.model),
    )
