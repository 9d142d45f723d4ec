"""Finds values that are too far from all others to be readings of the same quantity."""

import numpy as np

from solver.common.errors import SolverWarning
from solver.propagation.targets import LabeledData

MIN_GAP_RATIO = 50  # of the gap to an outlier, to the range of the remaining values
MIN_VALUE_COUNT = 8
MAX_OUTLIER_FRACTION = 0.1  # at either end


def remove_gross_outliers(labels: LabeledData) -> tuple[LabeledData, tuple[SolverWarning, ...]]:
    """Return `labels` without values such as the marker −9999, and a warning that names them."""
    if (count := len(labels.indices)) < MIN_VALUE_COUNT:
        return labels, ()
    is_outlier, trim = np.zeros(count, bool), max(int(MAX_OUTLIER_FRACTION * count), 1)
    for column in labels.targets.T:
        ordered = np.sort(column)
        low, high = ordered[trim], ordered[-1 - trim]
        # Values are added outward for as long as each is near the range of those before it.
        outer = np.concatenate([ordered[:trim], ordered[-trim:]])
        for value in outer[np.argsort(np.maximum(low - outer, outer - high))]:
            if high > low and max(low - value, value - high) > MIN_GAP_RATIO * (high - low):
                break
            low, high = min(low, value), max(high, value)
        is_outlier |= (column < low) | (column > high)
    if not is_outlier.any() or (~is_outlier).sum() < 2:
        return labels, ()
    rows = labels.indices[is_outlier].tolist()
    message = (
        t"{len(rows):,} of the values, first at {rows[0]:row}, "
        t"lie far outside the range of all others, and were treated as unknown. "
        t"If they are correct, set {('noise', 0):option}."
    )
    kept = LabeledData(labels.indices[~is_outlier], labels.targets[~is_outlier])
    return kept, (SolverWarning("outlying_values", message),)
