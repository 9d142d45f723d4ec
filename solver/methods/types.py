"""The covariance model, and the interface of the linear solvers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from solver.methods.feature_kernel import KernelExpansion

COARSE_TOLERANCE = 0.2  # a solve this coarse serves only for soft labels and for calibration


@dataclass(frozen=True)
class CovarianceModel:
    """G + blend · K + nugget · I, where G = L^−s is scaled to a median diagonal of 1."""

    s: float
    blend: float = 0.0
    nugget: float = 0.0
    truncate: int | None = None
    """The number of lowest eigenvectors that G is restricted to, including the constant."""


@dataclass(frozen=True)
class Solution:
    values: np.ndarray
    """Shape (node_count, output_count)."""
    error: float
    """An estimate of the largest error of an entry."""
    energies: np.ndarray
    """Per output, the graph term of the objective, in units where the engine's `cutoff` is 1."""
    objectives: np.ndarray
    """Per output, the sum of the graph, kernel and noise terms, in the same units."""
    kernel_term: KernelExpansion | None = None
    """The feature kernel's part of `values`, which can also be evaluated at new points."""


class LinearSolver(Protocol):
    """Minimizes the objective for any targets on one set of labeled nodes."""

    def solve(self, targets: np.ndarray, tolerance: float) -> Solution:
        """Iterate toward `tolerance`, which may be missed. Raise LinAlgError on breakdown."""
