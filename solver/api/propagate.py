"""Label propagation."""

from dataclasses import dataclass

import numpy as np

from solver.api.graph import GraphResult, resolve_cache, summarize_graph
from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache, NullCache
from solver.common.errors import SolverWarning
from solver.graph.out_of_sample import QueryIndex, get_query_index
from solver.graph.source import GraphSource
from solver.propagation.cached_solution import CheckedSolution, get_or_compute, get_solution
from solver.propagation.component_solver import Attempt
from solver.propagation.graph_solution import GraphSolution
from solver.propagation.options import DEFAULT_OPTIONS, SolveOptions
from solver.propagation.outliers import remove_gross_outliers
from solver.propagation.prediction import Predictions, Predictor, get_predictor
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import LabeledData
from solver.propagation.uncertainty import estimate_noise
from solver.tuning.advice import generate_warnings
from solver.tuning.epsilon_search import select_epsilon
from solver.tuning.theory import Thresholds, classify_regime


@dataclass(frozen=True)
class SolverSummary:
    """The model, and how it was solved on the largest component that needed a solve."""

    s: float
    blend: float
    discriminant: float
    """The weight of the discriminant's probabilities in the class scores."""
    noise: float | None
    truncate: int | None
    method: str
    """The engine, or "constant" if no component needed one."""
    attempts: tuple[Attempt, ...]
    energy: float | None
    error_estimate: float
    """The largest error of any score on the graph, relative to the range of the labels."""


@dataclass(frozen=True)
class RegimeSummary:
    """Whether the solution is stable, and what the asymptotic theory predicts for an ε-graph."""

    spikiness: float | None
    collapsed: bool
    overshoot: float | None
    intrinsic_dimension: float | None
    connectivity_radius: float | None
    theory: str | None
    thresholds: Thresholds | None


@dataclass(frozen=True, kw_only=True)
class PropagationResult(Predictions, GraphResult):
    """The predictions for the graph's points, with those for the queries and the diagnostics."""

    queries: Predictions | None
    solver: SolverSummary
    regime: RegimeSummary


@limit_blas_threads()
def propagate_labels(
    source: GraphSource,
    labels: LabeledData,
    options: SolveOptions = DEFAULT_OPTIONS,
    *,
    queries: np.ndarray | None = None,
    class_priors: np.ndarray | None = None,
    auto_epsilon: bool = False,
    with_scores: bool = True,
    top_k: int | None = None,
    cache: Cache | None = None,
) -> PropagationResult:
    """Predict a class or real values for every point, by fractional Laplacian regularization.

    On each connected component, minimize Σ λ_k^s ⟨u, ψ_k⟩² subject to the labels. The minimizer is
    the posterior mean of a Gaussian process with covariance L^−s, to which `options` may add a
    feature kernel and noise. Parameters that are "auto" are selected by leave-one-out
    cross-validation for classes, and by marginal likelihood for real values.

    Args:
        source: The graph, from `build_graph`, or a GraphSource to build it from.
        labels: The targets of at least one point.
        options: The model parameters.
        queries: (q, d) new points, which are predicted without joining the graph.
        class_priors: (class_count,) frequencies among all the points, which sum to 1.
        auto_epsilon: Use the best ε-graph of the source's points in place of its own graph.
        with_scores: Whether to return `scores` for the graph's points.
        top_k: The number of most probable classes to return for each point.
        cache: Stores graphs, spectra and solutions between calls.

    Raises:
        IllConditionedError: No method reaches an error of 1e-3 of the range of the labels.
        InvalidInputError, TooLargeError: As described by the error's `field` and `reason`.
    """
    labels, warnings = _remove_outliers(labels, options)
    if auto_epsilon:
        source = source.with_epsilon(select_epsilon(source, labels, options, cache or NullCache()))
    graph = source.get_graph(cache := resolve_cache(cache))
    weights = None
    if queries is not None:
        weights = get_query_index(graph, cache).compute_weights(queries, source.max_edges)
    problem = PropagationProblem(graph, labels, options, cache)
    predictor = get_predictor(problem, checked := get_solution(problem), class_priors)
    return PropagationResult(
        **vars(predictor.predict_points(with_scores, top_k)),
        queries=predictor.predict_queries(weights, top_k) if weights else None,
        graph=summarize_graph(graph),
        solver=_summarize_solver(problem, checked.solution),
        regime=_summarize_regime(checked),
        warnings=(*warnings, *generate_warnings(source, problem, checked)),
    )


@dataclass(frozen=True)
class FittedModel:
    """A solution that predicts new points without solving again."""

    _index: QueryIndex
    _predictor: Predictor
    _max_edges: int

    @limit_blas_threads()
    def predict(self, queries: np.ndarray, top_k: int | None = None) -> Predictions:
        """Return what `propagate_labels` returns for these (q, d) `queries`."""
        weights = self._index.compute_weights(queries, self._max_edges)
        return self._predictor.predict_queries(weights, top_k)


@limit_blas_threads()
def fit_model(
    source: GraphSource,
    labels: LabeledData,
    options: SolveOptions = DEFAULT_OPTIONS,
    *,
    cache: Cache | None = None,
) -> FittedModel:
    """Solve as `propagate_labels` does, on a graph of points, and keep what queries need."""
    graph = source.get_graph(cache := resolve_cache(cache))
    index = get_query_index(graph, cache)
    problem = PropagationProblem(graph, _remove_outliers(labels, options)[0], options, cache)
    return FittedModel(index, get_predictor(problem, get_solution(problem), None), source.max_edges)


def _remove_outliers(
    labels: LabeledData, options: SolveOptions
) -> tuple[LabeledData, tuple[SolverWarning, ...]]:
    if labels.class_count or not options.has_automatic_noise:
        return labels, ()
    return remove_gross_outliers(labels)


def _summarize_solver(problem: PropagationProblem, solution: GraphSolution) -> SolverSummary:
    largest = solution.components[0] if solution.components else None
    noise = None
    if not solution.targets.has_classes:
        noise = problem.constraints.noise or float(
            get_or_compute(problem, "noise", lambda: np.float64(estimate_noise(problem, solution)))
        )
    return SolverSummary(
        s=solution.model.s,
        blend=solution.model.blend,
        discriminant=largest.correction.trend_weight if largest else 0.0,
        noise=noise,
        truncate=largest.truncate if largest else None,
        method=largest.result.engine.name if largest else "constant",
        attempts=largest.result.attempts if largest else (),
        energy=solution.compute_energy(),
        error_estimate=solution.estimate_error(),
    )


def _summarize_regime(checked: CheckedSolution) -> RegimeSummary:
    graph, regime = checked.solution.graph, checked.regime
    dimension = radius = None
    if geometry := graph.geometry:
        dimension, radius = geometry.estimated_dimension, geometry.connectivity_radius
        radius = radius and float(geometry.embedding.to_length(radius))
    return RegimeSummary(
        regime.spikiness,
        regime.collapsed,
        regime.overshoot,
        graph.config.intrinsic_dimension or dimension,
        radius,
        *classify_regime(graph, checked.solution.model.s),
    )
