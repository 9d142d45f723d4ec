"""Row-wise operations on a matrix of class scores."""

from collections.abc import Callable

import numpy as np

from solver.common.parallel import make_slices, map_parallel

MIN_MARGIN = 1e-9  # a floor for the median margin; below it, scores differ by rounding alone
MAX_MARGIN = 1e4  # the margin of a row with one class
SAMPLE_SIZE = 2000
BLOCK_ENTRIES = 100_000


def compute_margins(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's argmax, and the difference of its two largest scores."""
    best, margins = np.zeros(len(scores), np.int64), np.empty(len(scores), scores.dtype)

    def fill_block(rows: slice) -> None:
        block = scores[rows].copy()
        best[rows] = block.argmax(axis=1)
        top = block[indices := (np.arange(len(block)), best[rows])]
        block[indices] = -np.inf
        runner_up = block[indices[0], block.argmax(axis=1)]
        margins[rows] = np.minimum(top - runner_up, MAX_MARGIN)

    map_row_blocks(fill_block, scores)
    return best, margins


def sample_evenly(rows: np.ndarray) -> np.ndarray:
    """Return every k-th row: at least SAMPLE_SIZE of them, or all."""
    return rows[:: max(len(rows) // SAMPLE_SIZE, 1)]


def compute_median_margin(scores: np.ndarray) -> float:
    """Return the median margin of a sample of the rows, or a tenth of the mean if that is more."""
    margins = compute_margins(sample_evenly(scores))[1]
    return float(max(np.median(margins), margins.mean() / 10, MIN_MARGIN))


def map_row_blocks[R](function: Callable[[slice], R], scores: np.ndarray) -> list[R]:
    """Apply `function` on all cores, to ranges of rows of `scores` that fit in a core's cache."""
    return map_parallel(function, make_slices(len(scores), BLOCK_ENTRIES // scores.shape[1]))


def exponentiate_rows(logits: np.ndarray) -> None:
    """Replace each row by its exponential, scaled to a maximum of 1. None underflows to zero."""
    logits -= logits[np.arange(len(logits)), logits.argmax(axis=1), None]
    np.exp(np.maximum(logits, -30, out=logits), out=logits)


def normalize_rows(weights: np.ndarray) -> None:
    """Scale each row to a sum of 1, in place."""
    weights *= 1 / (weights @ np.ones(weights.shape[1], weights.dtype))[:, None]


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row."""
    result = logits.copy()

    def fill_block(rows: slice) -> None:
        exponentiate_rows(result[rows])
        normalize_rows(result[rows])

    map_row_blocks(fill_block, result)
    return result


def compute_sharpness(scores: np.ndarray) -> float:
    """Return the variance of the scores relative to one-hot rows: 0 if flat, and 1 if one-hot."""
    sample = sample_evenly(scores).astype(np.float64)
    one_hot_variance = max(1 - (sample.mean(axis=0) ** 2).sum(), 1e-3)
    return float(min(sample.var(axis=0).sum() / one_hot_variance, 1))
