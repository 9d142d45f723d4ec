"""Grid search over s and epsilon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache, NullCache, PinnedCache
from solver.common.errors import SolverWarning, TooLargeError
from solver.common.progress import report_progress
from solver.graph.source import GraphSource
from solver.propagation.options import DEFAULT_OPTIONS, SolveOptions
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import LabeledData
from solver.spectrum.provider import MAX_DENSE_NODES_FOR_MANY_SOLVES
from solver.tuning.ranking import select_best_trial
from solver.tuning.trials import Trial, run_trial, sample_neighbor_pairs

MAX_RADII = 100
MAX_TRIALS = 2000
MAX_SWEEP_WORK = 40_000_000  # in solves of one point


@dataclass(frozen=True)
class SweepResult:
    trials: tuple[Trial, ...]
    """One per pair, in the caller's order, with s varying fastest."""
    recommended: Trial | None
    """None if no pair is stable on most of the points."""
    warnings: tuple[SolverWarning, ...]


@limit_blas_threads()
def sweep_parameters(
    source: GraphSource,
    labels: LabeledData,
    exponents: Sequence[float],
    radii: Sequence[float] | None = None,
    options: SolveOptions = DEFAULT_OPTIONS,
    *,
    cache: Cache | None = None,
) -> SweepResult:
    """Solve at every pair of s and epsilon, with one spectrum per radius, and recommend a pair.

    It recommends the stable pair of lowest held-out error, or with few labels the smoothest.

    Args:
        source, labels, cache: As for `propagate_labels`.
        exponents: At least one value of s.
        radii: The values of epsilon. By default only s varies, on the graph of `source`.
        options: The other model parameters. Its `s` is ignored.

    Raises:
        TooLargeError: The grid is too large for the number of points. Nothing has been solved.
    """
    sources = [source.with_epsilon(epsilon) for epsilon in radii] if radii else [source]
    _check_grid_size(source.size, len(sources), len(exponents))
    results: dict[tuple[float | None, float], Trial] = {}
    pairs, by_radius = None, {each.config.epsilon: each for each in sources}
    # Largest first, so that a radius with too many edges is rejected before any solve.
    for epsilon in sorted(by_radius, key=lambda epsilon: -(epsilon or 0)):
        graph = by_radius[epsilon].get_graph(pinned := PinnedCache(cache or NullCache()))
        pairs = sample_neighbor_pairs(graph) if pairs is None else pairs
        for s in dict.fromkeys(exponents):
            report_progress("sweep", len(results) / (len(sources) * len(exponents)))
            problem = PropagationProblem(graph, labels, replace(options, s=s), pinned, True)
            results[epsilon, s] = run_trial(problem, pairs)
    trials = [results[each.config.epsilon, s] for each in sources for s in exponents]
    best = select_best_trial(trials, labels, source.size)
    return SweepResult(tuple(trials), best, (*graph.warnings, *_generate_warnings(trials, best)))


def _generate_warnings(trials: list[Trial], best: Trial | None) -> Iterator[SolverWarning]:
    if count := sum(trial.regime is None for trial in trials):
        message = t"{count} of the pairs are ill-conditioned, and null. Decrease {'s':option}."
        yield SolverWarning("ill_conditioned", message)
    if best is None:
        message = (
            t"No pair is stable on most of the points. Against collapse, add a larger {'s':option} "
            t"or a smaller {'epsilon':option}; against overshoot, a smaller {'s':option}."
        )
        yield SolverWarning("no_sound_pair", message)
    elif best.reached < 1:
        message = (
            t"The recommended pair has no prediction for {100 * (1 - best.reached):.3g}% of the "
            t"points. Label a point in each separate cluster, or add a larger {'epsilon':option}."
        )
        yield SolverWarning("unreached_points", message)


def _check_grid_size(point_count: int, radius_count: int, exponent_count: int) -> None:
    graph_work = (
        20 * point_count + min(point_count, MAX_DENSE_NODES_FOR_MANY_SOLVES) ** 3 // 100_000
    )
    max_exponents = min(MAX_TRIALS, max((MAX_SWEEP_WORK - graph_work) // point_count, 8))
    max_radii = max(MAX_SWEEP_WORK // (graph_work + point_count * exponent_count), 1)
    max_radii = min(MAX_RADII, MAX_TRIALS // exponent_count, max_radii)
    limits = ("s", exponent_count, max_exponents), ("epsilon", radius_count, max_radii)
    for field, count, limit in limits:
        if count > limit:
            reason = (
                t"The sweep has {count:,} values of {field:option}, but on {point_count:,} points "
                t"it can have at most {limit:,}."
            )
            hint = "Shorten the lists, or sweep a sample of the points."
            raise TooLargeError("sweep_too_large", reason, field, hint=hint)
