"""Which points to label next, and which labels to check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solver.active_learning.acquisition import compute_uncertainty, select_batch
from solver.active_learning.label_audit import make_audit_model, score_labels
from solver.api.graph import GraphResult, resolve_cache, summarize_graph
from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache
from solver.common.errors import InvalidInputError
from solver.graph.source import GraphSource
from solver.methods.types import CovarianceModel
from solver.propagation.cached_solution import get_solution
from solver.propagation.model_selection import select_model
from solver.propagation.options import DEFAULT_OPTIONS, SolveOptions, resolve_options
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import LabeledData


@dataclass(frozen=True, kw_only=True)
class SuggestionResult(GraphResult):
    indices: np.ndarray
    """Row indices of unlabeled points, best first."""


@dataclass(frozen=True, kw_only=True)
class AuditResult(GraphResult):
    """The arrays have one row per listed label, highest score first."""

    indices: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    """The best other class index, or the values that the other labels predict."""
    scores: np.ndarray
    """The log-odds that the class is wrong, or the error in robust standard deviations."""
    accuracy: float | None
    """For classes, of the held-out predictions of all labels."""
    rmse: float | None
    """For real values, of the same predictions."""
    is_exact: bool
    """Whether those are by leave-one-out, and not by k-fold cross-validation."""
    model: CovarianceModel


@limit_blas_threads()
def suggest_points(
    source: GraphSource,
    labels: LabeledData,
    options: SolveOptions = DEFAULT_OPTIONS,
    *,
    count: int = 10,
    exclude: Sequence[int] = (),
    cache: Cache | None = None,
) -> SuggestionResult:
    """Select a diverse batch of points to label, by greedy variance reduction.

    Components without a label come first. With two or more classes, the variance is weighted by
    the uncertainty of the current predictions.

    Args:
        source, options, cache: As for `propagate_labels`.
        labels: The targets so far, which may be empty.
        count: The batch size. The result is smaller only if no more nodes are unlabeled.
        exclude: Rows not to select. Points identical to them are not selected either.
    """
    graph = source.get_graph(cache := resolve_cache(cache))
    resolve_options(options, graph, labels.class_count is not None)  # validates them
    excluded = np.asarray(exclude, np.int64)
    if len(invalid := np.flatnonzero((excluded < 0) | (excluded >= graph.point_count))):
        reason = t"There is no such row: the last is {graph.point_count - 1:row}."
        raise InvalidInputError("invalid_row", reason, "exclude", row=int(invalid[0]))
    uncertainty = np.ones(graph.node_count)
    if len(labels.indices) and (labels.class_count or 0) > 1:
        checked = get_solution(PropagationProblem(graph, labels, options, cache))
        uncertainty = compute_uncertainty(checked.solution)
    indices = select_batch(graph, labels.indices, excluded, uncertainty, count, cache)
    return SuggestionResult(indices=indices, graph=summarize_graph(graph), warnings=graph.warnings)


@limit_blas_threads()
def audit_labels(
    source: GraphSource,
    labels: LabeledData,
    options: SolveOptions = DEFAULT_OPTIONS,
    *,
    count: int | None = None,
    cache: Cache | None = None,
) -> AuditResult:
    """Find the labels that the others contradict, by closed-form leave-one-out cross-validation.

    A component with more than 4,000 labels uses 8-fold cross-validation instead.

    Args:
        source, labels, options, cache: As for `propagate_labels`. `truncate` has no effect.
        count: List this many labels, suspect or not. By default, list all the suspect ones.
    """
    graph = source.get_graph(cache := resolve_cache(cache))
    problem = PropagationProblem(graph, labels, options, cache)
    audit = score_labels(problem, model := make_audit_model(problem, select_model(problem)))
    rows = np.flatnonzero(audit.is_suspect if count is None else ~np.isnan(audit.scores))
    rows = rows[np.argsort(-audit.scores[rows], kind="stable")][:count]
    is_predicted = ~np.isnan(audit.predicted[:, 0])
    predicted, actual = audit.predicted[is_predicted], labels.targets[is_predicted]
    accuracy = rmse = None
    if len(actual) and labels.class_count:
        accuracy = float((predicted.argmax(axis=1) == actual).mean())
    elif len(actual):
        rmse = float(np.sqrt(((predicted - actual) ** 2).mean()))
    return AuditResult(
        indices=labels.indices[rows],
        given=labels.targets[rows],
        suggested=audit.suggested[rows],
        scores=audit.scores[rows],
        accuracy=accuracy,
        rmse=rmse,
        is_exact=audit.is_exact,
        model=model,
        graph=summarize_graph(graph),
        warnings=graph.warnings,
    )
