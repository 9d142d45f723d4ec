"""The result of a kernel regression."""

from dataclasses import dataclass

import numpy as np

from solver.common.errors import SolverWarning
from solver.kernel_regression.fill_distance import PointSpacing
from solver.kernel_regression.hilbert_space import KernelParameters


@dataclass(frozen=True)
class Estimates:
    """Arrays of shape (query or functional count, output count)."""

    values: np.ndarray
    bias_bounds: np.ndarray
    noise_bounds: np.ndarray
    reading_bounds: np.ndarray  # the half-width for a new sample; NaN for a functional

    @classmethod
    def allocate(cls, count: int, output_count: int) -> Estimates:
        return cls(*np.full((4, count, output_count), np.nan))

    @property
    def prediction_intervals(self) -> np.ndarray:
        """The lower and upper limit of a new sample, along a third axis."""
        return self.values[..., None] + self.reading_bounds[..., None] * [-1, 1]

    @property
    def error_bounds(self) -> np.ndarray:
        return self.bias_bounds + self.noise_bounds


@dataclass(frozen=True)
class OutputFit:
    """The parameters of one output. `norm_bound` refers to the norm of `bound_kernel`.

    `length_scale` and `bound_kernel` are None with an operator. Only the Nyström method has a
    `rank`, and only the local method a `patch_size`. Per-row `noise` is reported as its RMS.
    """

    length_scale: float | tuple[float, ...] | None
    bound_kernel: KernelParameters | None
    regularization: float
    norm_bound: float
    noise: float
    effective_dimension: float
    loo_rmse: float | None
    rank: int | None
    patch_size: int | None


@dataclass(frozen=True)
class RegressionResult:
    """With an operator, point values have no bound, and the bounds of `queries` are NaN."""

    queries: Estimates
    functionals: Estimates
    outputs: tuple[OutputFit, ...]
    spacing: PointSpacing
    rate_order: float | None
    warnings: tuple[SolverWarning, ...]
