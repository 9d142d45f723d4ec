"""Converts class scores to classes and their probabilities."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, softmax

from solver.common.arrays import sample_rows
from solver.graph.out_of_sample import Edges, QueryWeights
from solver.propagation.calibration import compute_features, fit_calibration
from solver.propagation.class_scores import (
    compute_margins,
    compute_median_margin,
    compute_softmax,
    map_row_blocks,
    sample_evenly,
)
from solver.propagation.cross_validation import HeldOutPredictions
from solver.propagation.graph_solution import GraphSolution

MAX_PRIOR_SHIFT = 0.45  # so that priors cannot change a point surrounded by labels of one class
MAX_CONFIDENCE = 0.999  # only a given label is certain
RUNNER_UP_SHARPNESS = 4.0  # the logits of the other classes, per median margin
# The log-normal prior on how many labels a node's neighbors count as, beside its own labels.
CONCENTRATIONS = np.geomspace(0.002, 200, 26)
PRIOR_CONCENTRATION, PRIOR_LOG_DEVIATION = 0.3, 1.5


class ClassDecision(NamedTuple):
    classes: np.ndarray
    """−1 where no label reaches."""
    confidence: np.ndarray


class Classifier:
    """Predicts the class of the largest score, after shifting the scores to match `priors`."""

    def __init__(
        self,
        solution: GraphSolution,
        held_out: HeldOutPredictions,
        priors: np.ndarray | None,
        collapsed: bool,
    ) -> None:
        self._solution, self._shifts = solution, None
        self.node_scores = scores = solution.values
        """The scores of an unlabeled point at each node, once `classify_nodes` has run."""
        self._chance = 1 / max(scores.shape[1], 2)
        if priors is not None:
            reached = np.flatnonzero(solution.reached)
            self._shifts = _fit_shifts(scores[reached[sample_rows(len(reached), 20_000)]], priors)
        self._curve = fit_calibration(solution, held_out, self.adjust, collapsed)

    @cached_property
    def _runner_up_sharpness(self) -> np.float32:
        sample = sample_evenly(self._solution.values)
        margin = compute_median_margin(np.nan_to_num(self.adjust(sample)))
        return np.float32(RUNNER_UP_SHARPNESS / margin)

    def adjust(self, scores: np.ndarray) -> np.ndarray:
        """Return `scores` with the shifts of the priors."""
        return scores if self._shifts is None else _mask_absent_classes(scores) + self._shifts

    def _classify_scores(self, scores: np.ndarray) -> ClassDecision:
        best, margins = compute_margins(self.adjust(scores))
        confidence = expit(compute_features(margins) @ self._curve)
        confidence = np.clip(confidence, self._chance, MAX_CONFIDENCE)
        best[np.isnan(scores[:, 0])] = -1
        return ClassDecision(best, confidence.astype(np.float32))

    def classify_nodes(self) -> ClassDecision:
        """Return the decision for an unlabeled point at each node."""
        solution = self._solution
        decision = self._classify_scores(solution.values)
        for part in solution.targets.parts:
            if not len(part.varying):
                # Laplace's rule of succession: the component may hold a class with no label.
                count = part.counts.sum()
                confidence = (count * part.offset.max() + 1) / (count + 2)
                decision.confidence[part.span] = min(confidence, MAX_CONFIDENCE)
        if solution.graph.node_count < solution.graph.point_count and solution.components:
            self._classify_copies(decision)
        self._nodes = decision
        return decision

    def _classify_copies(self, decision: ClassDecision) -> None:
        """At a labeled node, combine its labels with its neighbors, by a Dirichlet posterior."""
        solution, parts = self._solution, self._solution.targets.varying_parts
        nodes = np.concatenate([part.span.start + part.nodes for part in parts])
        totals = np.concatenate([part.counts for part in parts])[:, None]
        counts = solution.values[nodes] * totals
        rows = solution.graph.weights[nodes]
        edges = Edges.from_rows(np.diff(rows.indptr), rows.indices, rows.data)
        around = edges.average_rows(solution.values[edges.nodes])
        expected = self.compute_probabilities(around, self._classify_scores(around))
        repeated = totals[:, 0] > 1
        concentration = _estimate_concentration(counts[repeated], expected[repeated])
        posterior = (counts + concentration * expected) / (totals + concentration)
        decision.classes[nodes] = posterior.argmax(axis=1)
        decision.confidence[nodes] = np.minimum(posterior.max(axis=1), MAX_CONFIDENCE)
        # The scores change only where they would otherwise disagree with the prediction.
        changed = posterior.argmax(axis=1) != counts.argmax(axis=1)
        self.node_scores = solution.values.copy()
        self.node_scores[nodes[changed]] = posterior[changed]

    def classify_queries(self, scores: np.ndarray, queries: QueryWeights) -> ClassDecision:
        """Call after `classify_nodes`. Confidence falls to chance away from the graph's points."""
        classes, confidence = self._classify_scores(scores)
        # Such scores come from labels alone, and their margin is no evidence.
        is_one_hot = (scores.max(axis=1) > 1 - 1e-6) & (scores.min(axis=1) > -1e-6)
        if is_one_hot.any():
            edges = queries.edges
            inherited = edges.average_rows(self._nodes.confidence[edges.nodes, None])[:, 0]
            confidence = np.where(is_one_hot, inherited, confidence)
        floor = np.minimum(1 / scores.shape[1], self._chance)
        confidence = floor + (confidence - floor) * queries.novelty.support
        return ClassDecision(classes, confidence.astype(np.float32))

    def compute_probabilities(self, scores: np.ndarray, decision: ClassDecision) -> np.ndarray:
        """Return rows in which the predicted class has its confidence, and no other has more."""
        (n, class_count), confidence = scores.shape, np.fmax(decision.confidence[:, None], 0)
        if class_count == 1:
            return confidence
        predicted = np.arange(n), decision.classes
        logits = np.fmax(self.adjust(scores), -1e6).astype(np.float32) * self._runner_up_sharpness
        logits[predicted] = -np.inf
        rest = compute_softmax(logits) * (1 - confidence)
        # Where the runner-up would lead, the other classes move toward equal probabilities.
        equal = (1 - confidence) / (class_count - 1)
        excess = np.maximum(rest.max(axis=1, keepdims=True) - equal, 1e-12)
        result = equal + (rest - equal) * np.clip((confidence - equal) / excess, 0, 1)
        result = np.minimum(result, confidence)
        result[predicted] = confidence[:, 0]
        return result

    def rank_classes(
        self, scores: np.ndarray, decision: ClassDecision, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `count` best classes per row and their probabilities, or −1 and NaN."""
        classes = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
        top = np.empty(classes.shape, np.float32)

        def fill_block(rows: slice) -> None:
            block = ClassDecision(decision.classes[rows], decision.confidence[rows])
            probabilities = self.compute_probabilities(scores[rows], block)
            keys, indices = np.fmax(self.adjust(scores[rows]), -1e9), np.arange(len(block.classes))
            best = block.classes
            for rank in range(classes.shape[1]):
                classes[rows, rank], top[rows, rank] = best, probabilities[indices, best]
                keys[indices, best] = -np.inf
                best = keys.argmax(axis=1)

        map_row_blocks(fill_block, scores)
        classes[decision.classes < 0], top[decision.classes < 0] = -1, np.nan
        return classes, top


def _estimate_concentration(counts: np.ndarray, expected: np.ndarray) -> float:
    """Return the posterior geometric mean, from the Dirichlet-multinomial likelihood of repeats."""
    log_posterior = -((np.log(CONCENTRATIONS / PRIOR_CONCENTRATION) / PRIOR_LOG_DEVIATION) ** 2) / 2
    present, totals = counts > 0.5, counts.sum(axis=1)
    for index, concentration in enumerate(CONCENTRATIONS):
        alphas = concentration * np.maximum(expected[present], 1e-6).astype(np.float64)
        log_posterior[index] += (gammaln(alphas + counts[present]) - gammaln(alphas)).sum()
        log_posterior[index] -= (gammaln(concentration + totals) - gammaln(concentration)).sum()
    return float(np.exp(softmax(log_posterior) @ np.log(CONCENTRATIONS)))


def _mask_absent_classes(scores: np.ndarray) -> np.ndarray:
    """Exclude scores of exactly 0, which mark a class with no label in the node's component."""
    return np.where(scores == 0, -1e6, scores)


def _fit_shifts(scores: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return per-class shifts that match the class frequencies to `priors` (annealed Sinkhorn)."""
    temperature = max(0.1 * float(np.median(compute_margins(scores)[1])), 1e-9)
    scores, present = _mask_absent_classes(scores), priors > 0
    shifts = np.where(present, 0.0, -1e3)
    for sharpness in np.repeat([0.1, 0.3, 1.0], 25):
        frequencies = softmax((scores + shifts) * (sharpness / temperature), axis=1).mean(axis=0)
        log_ratios = np.log(priors[present] / (frequencies[present] + 1e-9))
        updated = shifts[present] + temperature / sharpness * log_ratios
        centered = updated - (updated.max() + updated.min()) / 2
        shifts[present] = np.clip(centered, -MAX_PRIOR_SHIFT, MAX_PRIOR_SHIFT)
    return shifts
