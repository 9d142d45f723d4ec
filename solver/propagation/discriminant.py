"""A transductive linear discriminant, which serves as the prior mean of the class scores.

The graph's scores give soft labels to all nodes. Linear discriminant analysis on those recovers the
global shape of each class, which a few labels and local edges cannot. Its probabilities are
smoothed over the graph and combined with the scores, for a few rounds of expectation maximization.
"""

import numpy as np

from solver.common.arrays import TINY
from solver.common.progress import report_progress
from solver.propagation.class_scores import (
    compute_median_margin,
    exponentiate_rows,
    map_row_blocks,
    normalize_rows,
    sample_evenly,
)
from solver.spectrum.laplacian import Laplacian
from solver.spectrum.random_walk import apply_lazy_walk

ROUND_COUNT = 3
MAX_FEATURES = 127
MIN_FIT_ROWS = 10_000  # of a larger component, only every k-th node is fitted
SHRINKAGE = 0.05  # of the shared covariance, toward a multiple of the identity
SCORE_MARGIN, LOGIT_MARGIN = 3.0, 4.0  # the median margins at which the softmax is taken
PROBABILITY_FLOOR = 0.02  # limits how strongly the discriminant can oppose the graph
SMOOTHING_STEPS = 2
BALANCING_STEPS = 6


class LinearDiscriminant:
    """Gaussian classes with one shared covariance, on the features of one component."""

    def __init__(self, features: np.ndarray) -> None:
        self.stride = max(len(features) // MIN_FIT_ROWS, 1)
        self._features = features[:, :MAX_FEATURES].astype(np.float32, copy=False)
        self._center = self._features[:: self.stride].mean(axis=0)
        self._sample = self._features[:: self.stride] - self._center
        self._covariance = (self._sample.T @ self._sample).astype(np.float64) / len(self._sample)

    def fit_predict(self, probabilities: np.ndarray) -> np.ndarray:
        """Fit the soft labels of every `stride`-th node. Return unnormalized ones for all nodes."""
        sample, covariance = self._sample, self._covariance
        masses = np.ones(len(sample), np.float32) @ probabilities + np.float64(1e-3)
        sums = map_row_blocks(lambda rows: probabilities[rows].T @ sample[rows], probabilities)
        means = sum(sums) / masses[:, None]
        within = covariance - (means.T * masses) @ means / len(sample)
        ridge = SHRINKAGE * np.trace(within) + 1e-5 * np.trace(covariance)
        within[np.diag_indices_from(within)] += max(ridge / len(within), TINY)
        axes = np.linalg.solve(within, means.T)
        offsets = -(means * axes.T).sum(axis=1) / 2
        axes, offsets = axes.astype(np.float32), offsets.astype(np.float32)
        margin = compute_median_margin(sample_evenly(sample) @ axes + offsets)
        axes *= (scale := np.float32(LOGIT_MARGIN / margin))
        offsets = scale * offsets - self._center @ axes
        result = np.empty((len(self._features), len(offsets)), np.float32)

        def fill_block(rows: slice) -> None:
            block = np.matmul(self._features[rows], axes, out=result[rows])
            block += offsets
            exponentiate_rows(block)

        map_row_blocks(fill_block, result)
        return result


def predict_trend(
    laplacian: Laplacian,
    discriminant: LinearDiscriminant | None,
    scores: np.ndarray,
    labels: tuple[np.ndarray, np.ndarray],
    priors: np.ndarray,
    balance: float,
) -> np.ndarray:
    """Return (n, class_count) class probabilities for the nodes of one component.

    Args:
        laplacian: The component's Laplacian.
        discriminant: Without one, the result is the sharpened and smoothed `scores`.
        scores: The (n, class_count) scores of the graph alone.
        labels: The labeled nodes, and their one-hot labels.
        priors: The expected class frequencies.
        balance: From 0 to 1, how strongly the predicted frequencies are moved toward `priors`.
    """
    stride, (nodes, targets) = discriminant.stride if discriminant else 1, labels
    graph_logits = _scale_margin(scores[::stride].astype(np.float32), SCORE_MARGIN)
    logits, is_sampled = graph_logits.copy(), nodes % stride == 0
    for index in range(ROUND_COUNT):
        report_progress("discriminant", index / ROUND_COUNT)
        probabilities = _balance_classes(_exponentiate_logits(logits), priors, balance)
        probabilities[nodes[is_sampled] // stride] = targets[is_sampled]
        if discriminant:
            probabilities = discriminant.fit_predict(probabilities)
            probabilities = _balance_classes(probabilities, priors, balance)
        apply_lazy_walk(laplacian, probabilities, SMOOTHING_STEPS)
        if index < ROUND_COUNT - 1:
            logits = _combine_logits(probabilities[::stride], graph_logits)
    return probabilities


def _scale_margin(logits: np.ndarray, margin: float) -> np.ndarray:
    logits *= np.float32(margin / compute_median_margin(logits))
    return logits


def _exponentiate_logits(logits: np.ndarray) -> np.ndarray:
    map_row_blocks(lambda rows: exponentiate_rows(logits[rows]), logits)
    return logits


def _combine_logits(probabilities: np.ndarray, graph_logits: np.ndarray) -> np.ndarray:
    logits = np.empty_like(graph_logits)

    def fill_block(rows: slice) -> None:
        np.log(probabilities[rows] + PROBABILITY_FLOOR, out=logits[rows])

    map_row_blocks(fill_block, logits)
    _scale_margin(logits, SCORE_MARGIN)
    logits += graph_logits
    return _scale_margin(logits, LOGIT_MARGIN)


def _balance_classes(weights: np.ndarray, priors: np.ndarray, power: float) -> np.ndarray:
    """Normalize `weights` in place. Unbalanced Sinkhorn iteration only partly matches `priors`."""
    sample = np.ascontiguousarray(weights[:: max(len(weights) // MIN_FIT_ROWS, 1)])
    factors = np.ones(len(priors), np.float32)
    for _ in range(BALANCING_STEPS):
        masses = (1 / (sample @ factors)) @ sample / len(sample)
        factors = ((priors / masses) ** power).astype(np.float32)

    def fill_block(rows: slice) -> None:
        normalize_rows(np.multiply(weights[rows], factors, out=weights[rows]))

    map_row_blocks(fill_block, weights)
    return weights
