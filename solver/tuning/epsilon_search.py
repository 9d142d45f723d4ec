"""Searches the ε-graphs of one set of points for the best radius or the nearest stable one."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass

import numpy as np

from solver.common.cache import Cache, CacheKind, KeyPart, NullCache, PinnedCache
from solver.common.errors import SolverError
from solver.common.unique_rows import find_unique_rows
from solver.graph.build import fit_config_embedding
from solver.graph.epsilon_graph import sample_pair_distances
from solver.graph.intrinsic_dimension import sample_neighbor_distances
from solver.graph.source import GraphSource
from solver.propagation.cached_solution import CheckedSolution
from solver.propagation.options import SolveOptions
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import LabeledData
from solver.tuning.ranking import COLLAPSE_ONSET, MAX_UNREACHED_FRACTION, select_best_trial
from solver.tuning.trials import Trial, run_trial, sample_neighbor_pairs

EDGE_BUDGET = 6_000_000  # exceeded only to connect the points
GRID_RATIO, MAX_GRID_SIZE = 1.3, 12  # the radii of the search for the best one
ADVICE_RATIO, MAX_ADVICE_STEPS = 1.4, 6  # the radii of the search for a stable one
MIN_BISECTION_RATIO = 1.04
MIN_REACHED_TO_STOP = 0.9  # until a trial reaches this fraction of the points, the search goes on

type TrialRunner = Callable[[float], Trial]


@dataclass(frozen=True)
class EpsilonRecord:
    epsilon: float | None


def estimate_epsilon_range(source: GraphSource) -> tuple[float, float]:
    """Return a radius that connects all but outliers, and the largest within the edge budget."""
    config, points = source.with_epsilon(1).config, source.load_arrays()["points"]
    embedding = fit_config_embedding(points, config)
    coordinates = embedding.transform(points)
    distinct = coordinates[find_unique_rows(coordinates)[0]]
    if len(distinct) < 2:
        return 1.0, 1.0
    distances = sample_pair_distances(coordinates, embedding.box)

    def estimate_radius(edge_count: float) -> float:
        return distances[int(min(0.9, 2 * edge_count / len(points) ** 2) * len(distances))]

    # A random geometric graph becomes connected at a degree of about log n.
    degree = max(int(math.log(len(distinct))), 1)
    radii = sample_neighbor_distances(distinct, embedding.box, degree)[:, -1]
    low, connecting = np.quantile(radii, [0.9, 0.98], method="lower")
    high = max(estimate_radius(EDGE_BUDGET), connecting)
    # A wide gap among the distances separates clusters, which must stay disconnected.
    lengths = np.append(low, distances[distances > low])
    high = lengths[:-1][lengths[1:] > 2 * lengths[:-1]].min(initial=high)
    high = min(high, estimate_radius(source.max_edges / 2) or high) or 1.0
    return float(embedding.to_length(min(low or high, high))), float(embedding.to_length(high))


def select_epsilon(
    source: GraphSource, labels: LabeledData, options: SolveOptions, cache: Cache
) -> float:
    """Return the best radius, or if none is stable the smallest that reaches the most points."""

    def search_grid() -> EpsilonRecord:
        run = _make_trial_runner(source, labels, options, cache)
        low, high = estimate_epsilon_range(source)
        step_count = min(math.ceil(math.log(high / low, GRID_RATIO) - 0.3), MAX_GRID_SIZE - 1)
        trials: list[Trial] = []
        for epsilon in np.geomspace(low, high, step_count + 1):
            trials.append(run(epsilon))
            best = select_best_trial(trials, labels, source.size)
            if best and _should_stop(trials, best):
                break
        trials += list(_refine_grid(trials, run))
        best = select_best_trial(trials, labels, source.size)
        return EpsilonRecord((best or max(trials, key=lambda t: round(t.reached, 1))).epsilon)

    key = _make_key(source, labels, options)
    epsilon = cache.get(CacheKind.RADIUS, key, EpsilonRecord, search_grid).epsilon
    assert epsilon is not None
    return epsilon


def find_stable_epsilon(
    source: GraphSource, problem: PropagationProblem, unstable: CheckedSolution
) -> float | None:
    """Return the nearest radius within the safe limits, or else the most stable one, if any.

    A smaller radius corrects a collapse, and a larger one an overshoot.
    """
    if (epsilon := source.config.epsilon) is None:
        return None

    def search_grid() -> EpsilonRecord:
        low, high = estimate_epsilon_range(source)
        start, limit = epsilon, max(high, epsilon)
        if not unstable.regime.overshoots:
            limit = min(low, epsilon)
            # Above the largest distance, every radius gives nearly the same graph.
            start = max(min(epsilon, ADVICE_RATIO * high), limit)
        step_count = min(math.ceil(abs(math.log(limit / start, ADVICE_RATIO))), MAX_ADVICE_STEPS)
        min_reached = unstable.solution.reached.mean() - MAX_UNREACHED_FRACTION
        # These graphs are not requested again, so they are not cached.
        run = _make_trial_runner(source, problem.labels, problem.options, NullCache())
        stable = []
        with suppress(SolverError):  # a failure on a trial graph must not fail the request
            for trial in map(run, np.geomspace(start, limit, step_count + 1)[1:]):
                if trial.is_stable and trial.reached >= min_reached:
                    stable.append(trial)
                    if trial.instability == 1:
                        break
        return EpsilonRecord(min(stable, key=lambda t: t.instability).epsilon if stable else None)

    key = _make_key(source, problem.labels, problem.options)
    return problem.cache.get(CacheKind.ADVICE, key, EpsilonRecord, search_grid).epsilon


def _make_key(source: GraphSource, labels: LabeledData, options: SolveOptions) -> KeyPart:
    # The default Laplacian depends on whether there is a radius.
    return source.key, "laplacian" in source.options, source.max_edges, labels.key, astuple(options)


def _make_trial_runner(
    source: GraphSource, labels: LabeledData, options: SolveOptions, cache: Cache
) -> TrialRunner:
    pairs = None

    def run_at_radius(epsilon: float) -> Trial:
        nonlocal pairs
        pinned = PinnedCache(cache)
        # Rounded up to three digits, so that the caller can request the same radius.
        graph = source.with_epsilon(float(f"{epsilon * 1.005:.3g}")).get_graph(pinned)
        pairs = sample_neighbor_pairs(graph) if pairs is None else pairs
        return run_trial(PropagationProblem(graph, labels, options, pinned), pairs)

    return run_at_radius


def _should_stop(trials: list[Trial], best: Trial) -> bool:
    """Whether the last trial collapsed, or the last two are much worse than `best`."""

    def is_much_worse(trial: Trial) -> bool:
        if not trial.is_stable or best.reached < MIN_REACHED_TO_STOP or trial is best:
            return False
        if best.has_enough_labels:
            return (trial.loo_error or 0) > 1.5 * (best.loo_error or 0)
        return trial.spikiness > COLLAPSE_ONSET and trial.roughness > 2 * best.roughness

    regime = trials[-1].regime
    has_collapsed = regime is not None and regime.collapsed and not regime.overshoots
    return has_collapsed or all(map(is_much_worse, trials[-2:]))


def _refine_grid(trials: list[Trial], run: TrialRunner) -> Iterator[Trial]:
    """Bisect toward the onset of collapse: at large s, the best radii lie just below it."""
    smooth = [i for i, t in enumerate(trials) if t.is_stable and t.spikiness <= COLLAPSE_ONSET]
    if not smooth or smooth[-1] == len(trials) - 1:
        return
    below, above = trials[smooth[-1] : smooth[-1] + 2]
    while above.spikiness - below.spikiness > COLLAPSE_ONSET / 2:
        low, high = below.epsilon or 0, above.epsilon or 0
        if high < MIN_BISECTION_RATIO * low:
            return
        yield (trial := run(math.sqrt(low * high)))
        below, above = (trial, above) if trial.spikiness <= COLLAPSE_ONSET else (below, trial)
