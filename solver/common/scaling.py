"""Decides whether the columns of a matrix share a unit, and scales those that do not."""

import numpy as np

from solver.common.arrays import TINY, sample_rows

SAMPLE_ENTRIES = 400_000
MIN_SAMPLE_ROWS = 256
TRIMMED_FRACTION = 0.01  # of each tail, so that outliers do not determine a column's range
MIN_GAP_FRACTION = 0.4  # of a column's range
MAX_SPATIAL_COLUMNS = 3
MAX_MEASURED_COLUMNS = 100  # more columns are pixels, counts, spectra or an embedding
MIN_IMAGE_COLUMNS = 16
# The largest ratio of column ranges that one unit explains, for each of those three cases.
SPATIAL_RANGE_RATIO = 30
MEASURED_RANGE_RATIO = 8
WIDE_RANGE_RATIO = 100


def has_mixed_units(points: np.ndarray) -> bool:
    """Return whether the column ranges of (n, d) `points` differ more than one unit explains.

    Coordinates, pixels, embeddings and principal components differ in range for a reason, and
    scaling their columns separately amplifies noise.
    """
    sample = _winsorize_sample(points)
    sample = sample[:, sample.max(axis=0) > sample.min(axis=0)]
    if (column_count := sample.shape[1]) < 2:
        return False
    low, high = sample.min(axis=0), sample.max(axis=0)
    ranges = high / 2 - low / 2
    occupied = _measure_occupied_ranges(sample, ranges)
    widest, max_range = occupied.argmax(), occupied.max()
    if column_count > MAX_MEASURED_COLUMNS:
        return bool(max_range / WIDE_RANGE_RATIO > np.median(ranges))
    shares_bounds = (low == low[widest]) & (high == high[widest])
    if column_count >= MIN_IMAGE_COLUMNS and 2 * shares_bounds.sum() >= column_count:
        return False
    has_flag = ((sample == low) | (sample == high)).all(axis=0).any()
    if column_count <= MAX_SPATIAL_COLUMNS and not has_flag:
        return bool(max_range / SPATIAL_RANGE_RATIO > ranges.min())
    is_mixed = max_range / MEASURED_RANGE_RATIO > ranges.min()
    return bool(is_mixed and not _is_principal_basis(sample / ranges.max()))


def _measure_occupied_ranges(sample: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return the half `ranges` without any wide gap: distant clusters say nothing of the unit.

    A column of a few discrete levels has nothing but gaps, and keeps its range.
    """
    gaps = np.diff(np.sort(sample / 2, axis=0), axis=0)
    occupied = np.where(gaps > MIN_GAP_FRACTION * ranges, 0, gaps).sum(axis=0)
    return np.where(occupied > 0, occupied, ranges)


def compute_robust_deviations(points: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each column without its outliers, or 1 if it is constant."""
    sample = _winsorize_sample(points)
    deviations = np.hypot.reduce(sample - sample.mean(axis=0), axis=0) / np.sqrt(len(sample))
    is_constant = (sample.max(axis=0) == sample.min(axis=0)) | (deviations < TINY)
    return np.where(is_constant, 1, deviations)


def _winsorize_sample(points: np.ndarray) -> np.ndarray:
    """Return a sample of rows with clipped tails. A column that only its tails vary is kept."""
    rows = sample_rows(len(points), max(MIN_SAMPLE_ROWS, SAMPLE_ENTRIES // points.shape[1]))
    sample = points[rows].astype(np.float64)
    ordered, trim = np.sort(sample, axis=0), int(np.ceil(TRIMMED_FRACTION * (len(rows) - 1)))
    low, high = ordered[trim], ordered[-1 - trim]
    return np.where(low < high, np.clip(sample, low, high), sample)


def _is_principal_basis(sample: np.ndarray) -> bool:
    """Whether the columns are centered and in descending order of variance, as PCA returns them."""
    deviations = sample.std(axis=0)
    is_centered = (np.abs(sample.mean(axis=0)) < 0.1 * deviations).all()
    is_descending = (deviations[1:] < 1.1 * deviations[:-1]).all()
    is_gradual = (deviations[1:] > deviations[:-1] / MEASURED_RANGE_RATIO).all()
    return bool(is_centered and is_descending and is_gradual)
