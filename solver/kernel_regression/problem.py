"""The options and the validated input of a kernel regression."""

from dataclasses import dataclass, replace

import numpy as np

from solver.kernel_regression.filters import SpectralFilter, Tikhonov
from solver.kernel_regression.functionals import Boxes, Functional
from solver.kernel_regression.operators import ForwardOperator

MAX_DENSE_SAMPLES = 4000  # the eigendecomposition takes O(n³) time and O(n²) memory


@dataclass(frozen=True, kw_only=True)
class RegressionOptions:
    """The model of a regression. Whatever is None, except `operator`, is estimated from the data.

    Attributes:
        kernel: The name of a radial kernel. Ignored with an `operator`.
        length_scale: One number, or a list with one per axis.
        operator: Makes this an inverse problem: the values sample g = A f, and f is estimated.
        filter: The spectral filter and its regularization parameter λ.
        center: Whether to fit an unpenalized offset.
        confidence: The probability with which each bound holds.
        noise: σ, the standard deviation of the values: one number, or an array with one per row.
        norm_bound: R, an upper bound on the norm of f. Needs a `length_scale` or an `operator`.
        haversine: Whether locations are latitude and longitude in degrees. Lengths are then in km.
    """

    kernel: str = "matern52"
    length_scale: float | list[float] | None = None
    operator: ForwardOperator | None = None
    filter: SpectralFilter = Tikhonov()  # noqa: RUF009 (it is frozen)
    center: bool = True
    confidence: float = 0.95
    noise: float | np.ndarray | None = None
    norm_bound: float | None = None
    haversine: bool = False

    @property
    def is_certified(self) -> bool:
        """Whether the weights of the estimates are independent of the values."""
        return self.noise is not None and self.norm_bound is not None


@dataclass(frozen=True, kw_only=True)
class RegressionProblem(RegressionOptions):
    """Validated input: values[i] = g(points[i]) + noise, with one column per output.

    NaN in `values` is a missing sample.
    """

    points: np.ndarray
    values: np.ndarray
    queries: np.ndarray
    functionals: tuple[Functional, ...]
    domain: Boxes | None
    query_noise: np.ndarray | None  # σ of each query, if the queries are the rows

    @property
    def is_exact(self) -> bool:
        """Whether the caller declares the values free of noise."""
        return self.filter.is_interpolating or (self.noise is not None and not np.any(self.noise))

    @property
    def has_trend(self) -> bool:
        """Whether a trend is extrapolated. A fit that the caller specifies fully has none."""
        is_fixed = (
            self.length_scale is not None and self.filter.get_fixed_regularization(1) is not None
        )
        is_excluded = self.operator or self.haversine or self.norm_bound is not None or is_fixed
        return self.center and not is_excluded

    def select_samples(self, rows: np.ndarray, columns: list[int]) -> RegressionProblem:
        """Return the problem of the outputs `columns` on `rows`, with the same estimands."""
        noise = self.noise[rows] if isinstance(self.noise, np.ndarray) else self.noise
        values = self.values[np.ix_(rows, columns)]
        return replace(self, points=self.points[rows], values=values, noise=noise)
