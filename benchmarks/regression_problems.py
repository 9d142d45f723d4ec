"""Model problems and the scikit-learn peer that the regression benchmarks share."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from api_schemas import wire
from api_schemas.kernel_regression import KernelRegressionRequest, KernelRegressionResponse
from service.context import create_memory_context
from service.operations.kernel_regression import run_kernel_regression

type TestFunction = Callable[[np.ndarray], np.ndarray]


def _compute_radius(x: np.ndarray) -> np.ndarray:
    return np.linalg.norm(x - 0.45, axis=1)


def evaluate_doppler(x: np.ndarray) -> np.ndarray:
    return 2 * np.sqrt(x[:, 0] * (1 - x[:, 0])) * np.sin(2.1 * np.pi / (x[:, 0] + 0.05))


def evaluate_hills(x: np.ndarray) -> np.ndarray:
    return np.sin(5 * x[:, 0]) * np.cos(4 * x[:, 1]) + np.exp(-30 * _compute_radius(x) ** 2)


def evaluate_friedman(x: np.ndarray) -> np.ndarray:
    """Friedman's first function over 10. Columns past the fifth are irrelevant."""
    a, b, c, d, e = x.T[:5]
    return np.sin(np.pi * a * b) + 2 * (c - 0.5) ** 2 + d + e / 2


def evaluate_wave(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * x[:, 0]) + x[:, 0]


def evaluate_ripples(x: np.ndarray) -> np.ndarray:
    """Detail that no low rank resolves: 3,000 periods on a line, or about 500 in a square."""
    if x.shape[1] == 1:
        return np.sin(6000 * np.pi * x[:, 0])
    return np.sin(150 * x[:, 0] + 9 * x[:, 1]) * np.cos(130 * x[:, 1])


def evaluate_cone(x: np.ndarray) -> np.ndarray:
    return 3 * _compute_radius(x)


# Functions on the unit cube, with their dimension.
FAMILIES: dict[str, list[tuple[int, TestFunction]]] = {
    "smooth": [(1, evaluate_wave), (1, lambda x: 1 / (1 + 100 * _compute_radius(x) ** 2)),
               (2, evaluate_hills), (5, evaluate_friedman)],
    "kinked": [(1, evaluate_cone), (1, lambda x: 2 * np.sqrt(_compute_radius(x))),
               (2, evaluate_cone), (2, lambda x: 2 * x.max(axis=1))],
    "stepped": [(1, lambda x: 1.0 * (x[:, 0] > 0.4)), (1, lambda x: np.floor(4 * x[:, 0]) / 2),
                (2, lambda x: 1.0 * (_compute_radius(x) < 0.3)),
                (2, lambda x: 1.0 * (x.sum(axis=1) > 1))],
    "oscillating": [(1, lambda x: np.sin(40 * x[:, 0])), (1, lambda x: np.sin(50 * x[:, 0] ** 2)),
                    (1, evaluate_doppler),
                    (2, lambda x: np.sin(12 * x[:, 0]) * np.cos(9 * x[:, 1]))],
    "with gaps": [(1, evaluate_wave), (1, evaluate_cone), (1, lambda x: np.sin(20 * x[:, 0])),
                  (2, evaluate_hills)],
}  # fmt: skip


def sample_points(
    generator: np.random.Generator, count: int, dimension: int, gap: bool
) -> np.ndarray:
    """Uniform points; with `gap`, none has its first coordinate between 0.4 and 0.6."""
    x = generator.random((count, dimension))
    if gap:
        x[:, 0] = 0.8 * x[:, 0] + 0.2 * (x[:, 0] > 0.5)
    return x


@dataclass(frozen=True)
class RegressionSample:
    """Readings with noise 0.1 at uniform points, and the true values at 500 queries."""

    x: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    expected: np.ndarray

    @classmethod
    def draw(cls, truth: TestFunction, count: int, dimension: int) -> RegressionSample:
        generator = np.random.default_rng([count, dimension])
        x, queries = generator.random((count, dimension)), generator.random((500, dimension))
        return cls(x, truth(x) + generator.normal(0, 0.1, count), queries, truth(queries))

    def compute_error(self, predictions: Sequence[float]) -> float:
        return compute_rmse(predictions - self.expected)


def post_regression(
    http: httpx.Client, data: RegressionSample, **options: object
) -> dict[str, Any]:
    """Return the endpoint's response, through JSON."""
    request = {"points": data.x, "values": data.y, "queries": data.queries, **options}
    response = http.post(
        "/v1/kernel-regression",
        content=wire.encode(request),
        headers={"Content-Type": "application/json"},
        timeout=None,
    )
    return wire.decode(response.raise_for_status().content)


def fit_request(**request: object) -> KernelRegressionResponse:
    """Return the endpoint's response, without a server."""
    return run_kernel_regression(
        KernelRegressionRequest.model_validate(request), create_memory_context()
    )


def fit_gaussian_process(
    x: np.ndarray, y: np.ndarray, queries: np.ndarray, starts: Sequence[float | np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a Matérn 5/2 process's mean, and its 95% half-width for the function.

    Its likelihood is maximized from each length scale in `starts`, and the best run is kept.
    """
    noise = WhiteKernel(0.1, (1e-10, 10))
    kernels = [ConstantKernel() * Matern(start, nu=2.5) + noise for start in starts]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        models = [GaussianProcessRegressor(k, normalize_y=True).fit(x, y) for k in kernels]
        model = max(models, key=lambda model: model.log_marginal_likelihood_value_)
        mean, deviation = model.predict(queries, return_std=True)
    variance = deviation**2 - model.kernel_.k2.noise_level * y.var()
    return mean, 1.96 * np.sqrt(np.maximum(variance, 0))


def compute_rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
