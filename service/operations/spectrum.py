"""The handlers of a graph's spectrum, and of sweeps over s and ε."""

from api_schemas.graph import Diagnostics
from api_schemas.spectrum import (
    SpectrumRequest,
    SpectrumResponse,
    SweepDiagnostics,
    SweepRequest,
    SweepResponse,
    SweepResult,
)
from service.context import ServiceContext
from service.operations.diagnostics import make_diagnostics
from service.operations.graph_source import resolve_graph_source
from service.operations.limits import check_size
from service.operations.parsing.targets import parse_targets
from solver import SolveOptions, Trial, compute_spectrum, sweep_parameters


def run_spectrum(request: SpectrumRequest, context: ServiceContext) -> SpectrumResponse:
    """Compute the lowest eigenvalues of the Laplacian, and their eigenvectors' sup norms."""
    source, cache = resolve_graph_source(request, context), context.open_cache()
    if request.vectors:
        entries = min(request.count, source.size) * source.size
        check_size(entries, "max_scores", context.settings, "count")
    result = compute_spectrum(source, request.count, with_vectors=request.vectors, cache=cache)
    diagnostics = make_diagnostics(Diagnostics, result, cache)
    return SpectrumResponse.model_validate({**vars(result), "diagnostics": diagnostics})


def run_sweep(request: SweepRequest, context: ServiceContext) -> SweepResponse:
    """Solve at every pair of s and ε, with one spectrum per ε, and recommend a stable pair."""
    source, cache = resolve_graph_source(request, context), context.open_cache()
    labels = parse_targets(request, source.size, context.settings).labels
    options = SolveOptions(blend=request.blend, noise=request.noise)
    result = sweep_parameters(source, labels, request.s, request.epsilon, options, cache=cache)
    return SweepResponse(
        results=[_to_sweep_result(trial) for trial in result.trials],
        recommended=_to_sweep_result(result.recommended) if result.recommended else None,
        diagnostics=make_diagnostics(SweepDiagnostics, result, cache),
    )


def _to_sweep_result(trial: Trial) -> SweepResult:
    regime = trial.regime
    return SweepResult(
        s=trial.s,
        epsilon=trial.epsilon,
        spikiness=regime.spikiness if regime else None,
        collapsed=regime.collapsed if regime else None,
        overshoot=regime.overshoot if regime else None,
        loo_error=trial.loo_error,
        reached=trial.reached if regime else None,
    )
