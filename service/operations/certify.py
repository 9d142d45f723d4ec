"""The handler that certifies predictions."""

import time

from api_schemas.certification import Accuracy, CertifyRequest, CertifyResponse
from api_schemas.propagation import PropagateDiagnostics
from service.context import ServiceContext
from service.operations.diagnostics import make_diagnostics
from service.operations.graph_source import resolve_graph_source
from service.operations.parsing.targets import parse_priors, parse_targets, parse_verified
from solver import CertifyOptions, SolveOptions, certify_predictions


def run_certify(request: CertifyRequest, context: ServiceContext) -> CertifyResponse:
    """Draw a random sample to verify, then list the predictions that may be accepted unchecked."""
    start_time = time.perf_counter()
    source, cache = resolve_graph_source(request, context), context.open_cache()
    targets = parse_targets(request, source.size, context.settings)
    classes = targets.classes or []
    result = certify_predictions(
        source,
        targets.labels,
        SolveOptions(request.s, request.blend, request.noise, request.truncate),
        CertifyOptions(
            request.precision, request.confidence_level, request.sample_size, request.seed
        ),
        verified=parse_verified(request.verified, source.size, request.unlabeled, classes),
        class_priors=parse_priors(request.class_priors, classes),
        auto_epsilon=request.epsilon == "auto",
        cache=cache,
    )
    sample, propagation, certificate = result.sample, result.propagation, result.certificate
    if propagation is None or certificate is None:
        return CertifyResponse(sample=sample.tolist())
    solver = {**vars(propagation.solver), "seconds": time.perf_counter() - start_time}
    warnings = [*propagation.warnings, *certificate.warnings]
    return CertifyResponse(
        sample=sample.tolist(),
        predictions=targets.to_list(propagation.predictions),
        confidence=propagation.confidence,
        accuracy=Accuracy.model_validate(certificate.accuracy),
        classes=classes,
        accepted=certificate.accepted.tolist(),
        threshold=certificate.threshold,
        diagnostics=make_diagnostics(
            PropagateDiagnostics, propagation, cache, solver=solver, warnings=warnings
        ),
    )
