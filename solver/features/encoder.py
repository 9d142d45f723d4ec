"""The feature encoder: fitted once to the columns of a table, then applied to any rows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solver.common.arrays import TINY
from solver.common.scaling import MIN_IMAGE_COLUMNS, compute_robust_deviations, has_mixed_units

type FeatureKind = Literal["number", "boolean", "time", "vector", "category", "text"]
type EmbedTexts = Callable[[Sequence[str]], np.ndarray]

SCALAR_KINDS = ("number", "boolean", "time")
MAX_ONE_HOT_CATEGORIES = 64  # a column with more is hashed to this many signs
# Of a one-hot code, beside numbers of unit variance. At 1, every combination of categories would be
# a component of its own, which needs labels of its own.
CATEGORY_SCALE = 0.6
MAX_DISCRETE_LEVELS = 3  # a scalar with so few values is weighted like a category
TEXT_SCALE = 5.0  # gives a unit-length embedding about the variance of any other vector


@dataclass(frozen=True)
class FeatureColumn:
    """The parsed cells of one column."""

    name: str
    kind: FeatureKind
    values: np.ndarray
    """(n, width) numbers with NaN for a missing one. For `category` and `text`, (n,) indices into
    `levels`, with −1 for a missing cell."""
    levels: Sequence[str] = ()
    """The distinct cells, in order of first appearance."""

    @property
    def is_missing(self) -> np.ndarray:
        return self.values < 0 if self.values.ndim == 1 else np.isnan(self.values).any(axis=1)


@dataclass(frozen=True)
class ColumnEncoder:
    """Stored with a graph, so its field names are part of the storage format."""

    name: str
    kind: FeatureKind
    fill: tuple[float, ...] = ()
    """The mean code, which replaces a missing cell. Empty for `text`."""
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    """The category of each one-hot axis. Empty if the categories are hashed."""

    def encode(self, column: FeatureColumn, embed_texts: EmbedTexts) -> np.ndarray:
        """Return the (n, width) coordinates of `column`."""
        if self.kind == "text":
            levels = [*column.levels, ""] if column.is_missing.any() else column.levels
            block = embed_texts(levels)[column.values]
        elif self.kind == "category":
            codes = _encode_levels(column.levels, self.categories)
            block = np.vstack([codes, self.fill], dtype=np.float32)[column.values]
        elif (is_missing := np.isnan(block := column.values)).any():
            block = np.where(is_missing, self.fill, block)
        return block if self.scale == 1 else np.multiply(block, self.scale, dtype=np.float64)


def is_homogeneous(columns: Sequence[FeatureColumn | ColumnEncoder]) -> bool:
    """Whether `columns` are all scalars or one vector, and so are treated like a bare matrix."""
    is_scalar = all(column.kind in SCALAR_KINDS for column in columns)
    return is_scalar or (len(columns) == 1 and columns[0].kind != "category")


def fit_encoders(
    columns: Sequence[FeatureColumn], standardize: bool | None = None
) -> list[ColumnEncoder]:
    """Fit an encoder to each column.

    Homogeneous columns keep their units, because the graph scales those. Otherwise a continuous
    scalar gets unit variance, and a vector keeps its shape and gets a total variance of √width.

    Args:
        columns: Columns of equal length.
        standardize: False keeps all units. True also scales many scalars of one unit separately.
    """
    encoders = list(map(_fit_column, columns))
    if standardize is False or is_homogeneous(columns):
        return encoders
    scales = {"category": CATEGORY_SCALE, "text": TEXT_SCALE}
    scalars = [index for index, column in enumerate(columns) if column.kind in SCALAR_KINDS]
    deviations = {
        index: compute_robust_deviations(column.values[~column.is_missing])
        if not column.is_missing.all()
        else np.ones(1)
        for index, column in enumerate(columns)
        if column.kind not in scales
    }
    if len(scalars) >= MIN_IMAGE_COLUMNS and not standardize:
        matrix = np.nan_to_num(np.hstack([columns[index].values for index in scalars]))
        if not has_mixed_units(matrix):
            shared = np.mean([deviations[index] for index in scalars], axis=0)
            deviations |= dict.fromkeys(scalars, shared)

    def compute_scale(index: int) -> float:
        if index not in deviations:
            return scales[columns[index].kind]
        if index in scalars:
            levels = np.unique(columns[index].values[~columns[index].is_missing])
            if 1 < len(levels) <= MAX_DISCRETE_LEVELS:
                return CATEGORY_SCALE * 2**0.5 / max(float(levels[-1]) - float(levels[0]), TINY)
        return float(len(deviations[index]) ** 0.25 / (np.hypot.reduce(deviations[index]) or 1))

    return [replace(encoder, scale=compute_scale(i)) for i, encoder in enumerate(encoders)]


def encode_columns(
    encoders: Sequence[ColumnEncoder], columns: Sequence[FeatureColumn], embed_texts: EmbedTexts
) -> np.ndarray:
    """Return the (n, d) points of `columns`, which are in the order of `encoders`."""
    blocks = [e.encode(column, embed_texts) for e, column in zip(encoders, columns, strict=True)]
    # Stacking the transposes copies contiguous runs, which is faster for many narrow blocks.
    return np.ascontiguousarray(np.vstack([b.T for b in blocks]).T if blocks[1:] else blocks[0])


def _fit_column(column: FeatureColumn) -> ColumnEncoder:
    if column.kind == "text":
        return ColumnEncoder(column.name, column.kind)
    if column.kind != "category":
        counts = np.maximum((~np.isnan(column.values)).sum(axis=0), 1)
        means = np.nansum(column.values, axis=0, dtype=np.float64) / counts
        return ColumnEncoder(column.name, column.kind, tuple(means.tolist()))
    if len(column.levels) > MAX_ONE_HOT_CATEGORIES:
        return ColumnEncoder(column.name, column.kind, (0.0,) * MAX_ONE_HOT_CATEGORIES)
    counts = np.bincount(column.values[~column.is_missing])
    fill = tuple((counts / counts.sum()).tolist())
    return ColumnEncoder(column.name, column.kind, fill, categories=tuple(column.levels))


def _encode_levels(levels: Sequence[str], categories: Sequence[str]) -> np.ndarray:
    """Return a unit vector for each level, or a zero vector if it is not among `categories`.

    Without `categories`, the vectors are pseudorandom signs, which are nearly orthogonal.
    """
    if categories:
        index_of = {category: index for index, category in enumerate(categories)}
        indices = np.array([index_of.get(level, -1) for level in levels], np.int64)
        return indices[:, None] == np.arange(len(categories))
    size = MAX_ONE_HOT_CATEGORIES // 8
    digests = b"".join(hashlib.blake2b(x.encode(), digest_size=size).digest() for x in levels)
    bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, MAX_ONE_HOT_CATEGORIES)
    return (np.array([-1, 1], np.float32) / MAX_ONE_HOT_CATEGORIES**0.5)[bits]
