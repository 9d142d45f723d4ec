"""The tree of terms by which a caller describes a linear functional."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PointTerm:
    """Σ weights[j] · target(points[j]) for (m, d) `points`, where `target` is "f" or "g" = A f."""

    points: np.ndarray
    weights: np.ndarray
    target: str = "f"


@dataclass(frozen=True)
class BoxTerm:
    """The mean of f over the box with corners `lower` and `upper`, each of shape (d,)."""

    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class WindowTerm:
    """The mean of f under a normal density with standard deviation `width`, shared or per axis."""

    center: np.ndarray
    width: float | list[float]


@dataclass(frozen=True)
class SumTerm:
    """Σ weights[j] · terms[j]."""

    terms: list[Term]
    weights: np.ndarray


type Term = PointTerm | BoxTerm | WindowTerm | SumTerm
