"""Predictions for the points of a graph and for new points, from a solution on its nodes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from solver.graph.out_of_sample import QueryWeights
from solver.propagation.cached_solution import CheckedSolution, get_or_compute
from solver.propagation.classification import ClassDecision, Classifier
from solver.propagation.cross_validation import predict_held_out
from solver.propagation.graph_solution import GraphSolution
from solver.propagation.out_of_sample import extend_solution
from solver.propagation.problem import PropagationProblem
from solver.propagation.targets import LabeledData
from solver.propagation.uncertainty import compute_std


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """The predictions for n points. A point that no label reaches has NaN, or the class −1."""

    predictions: np.ndarray
    """(n,) class indices, or (n, output_count) real values."""
    scores: np.ndarray | None
    """(n, output_count) values of the minimizer, before any class priors."""
    confidence: np.ndarray | None = None
    """For classes: (n,) estimated probabilities that the prediction is correct."""
    std: np.ndarray | None = None
    """For real values: (n, output_count) standard deviations of the errors."""
    top_classes: np.ndarray | None = None
    """With `top_k`: (n, k) class indices, most probable first."""
    top_probabilities: np.ndarray | None = None
    novelty: np.ndarray | None = None
    """For queries: (n,) fractions of the graph's points that are closer to their neighbors."""


class Predictor(ABC):
    """Turns a solution into predictions. It refers to no cache, so requests can share it."""

    def __init__(self, labels: LabeledData, solution: GraphSolution) -> None:
        self._labels, self._solution = labels, solution

    @abstractmethod
    def predict_points(self, with_scores: bool, top_k: int | None) -> Predictions:
        """Return the predictions for the graph's points."""

    @abstractmethod
    def predict_queries(self, queries: QueryWeights, top_k: int | None) -> Predictions:
        """Return the predictions for new points, in a time independent of the graph's size."""

    def _gather_scores(self, values: np.ndarray) -> np.ndarray:
        """Return a row per point. Duplicates with different labels keep their own."""
        scores = values.take(self._solution.graph.node_of_point, axis=0)
        if not self._solution.model.nugget:
            scores[self._labels.indices] = self._labels.to_matrix()
        return scores


class ClassPredictor(Predictor):
    def __init__(
        self, labels: LabeledData, solution: GraphSolution, classifier: Classifier
    ) -> None:
        super().__init__(labels, solution)
        self._classifier, self._on_nodes = classifier, classifier.classify_nodes()

    def predict_points(self, with_scores: bool, top_k: int | None) -> Predictions:
        labels, nodes = self._labels, self._solution.graph.node_of_point
        decision = ClassDecision(*(array[nodes] for array in self._on_nodes))
        decision.classes[labels.indices], decision.confidence[labels.indices] = labels.targets, 1
        scores = self._gather_scores(self._classifier.node_scores) if with_scores or top_k else None
        result = self._make_predictions(decision, scores, top_k)
        return result if with_scores else replace(result, scores=None)

    def predict_queries(self, queries: QueryWeights, top_k: int | None) -> Predictions:
        scores = extend_solution(self._solution, self._classifier.node_scores, queries)
        decision = self._classifier.classify_queries(scores, queries)
        result = self._make_predictions(decision, scores, top_k)
        return replace(result, novelty=queries.novelty.quantile)

    def _make_predictions(
        self, decision: ClassDecision, scores: np.ndarray | None, top_k: int | None
    ) -> Predictions:
        classes = probabilities = None
        if top_k and scores is not None:
            classes, probabilities = self._classifier.rank_classes(scores, decision, top_k)
        return Predictions(
            predictions=decision.classes,
            scores=scores,
            confidence=decision.confidence,
            top_classes=classes,
            top_probabilities=probabilities,
        )


class ValuePredictor(Predictor):
    def __init__(self, labels: LabeledData, solution: GraphSolution, std: np.ndarray) -> None:
        super().__init__(labels, solution)
        self._std = std

    def predict_points(self, with_scores: bool, top_k: int | None) -> Predictions:
        values, nodes = (
            self._gather_scores(self._solution.values),
            self._solution.graph.node_of_point,
        )
        scores = values if with_scores else None
        return Predictions(predictions=values, scores=scores, std=self._std[nodes])

    def predict_queries(self, queries: QueryWeights, top_k: int | None) -> Predictions:
        values = extend_solution(self._solution, self._solution.values, queries)
        std = queries.edges.average_rows(self._std[queries.edges.nodes])
        novelty = queries.novelty.quantile
        return Predictions(predictions=values, scores=values, std=std, novelty=novelty)


def get_predictor(
    problem: PropagationProblem, checked: CheckedSolution, priors: np.ndarray | None
) -> Predictor:
    """Calibrate the solution. `priors` are the expected frequencies of the classes."""
    labels, solution = problem.labels, checked.solution

    def create_predictor() -> Predictor:
        if not labels.class_count:
            return ValuePredictor(labels, solution, compute_std(problem, solution))
        held_out = predict_held_out(problem, solution)
        classifier = Classifier(solution, held_out, priors, checked.regime.collapsed)
        return ClassPredictor(labels, solution, classifier)

    return get_or_compute(problem, ("predictor", priors), create_predictor)
