"""Request builders, and reference formulas that are independent of the solver."""

import numpy as np
from scipy.spatial.distance import cdist

from api_schemas.kernel_regression import KernelRegressionRequest
from service.context import create_memory_context
from service.operations.kernel_regression import run_kernel_regression

PATH = "/v1/kernel-regression"

PROFILES = {
    "matern12": lambda r: np.exp(-r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "wendland": lambda r: np.maximum(1 - r, 0) ** 4 * (4 * r + 1),
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "inverse_multiquadric": lambda r: (1 + r**2) ** -0.5,
}
FILTERS = [
    "tikhonov",
    "iterated_tikhonov",
    "cutoff",
    "landweber",
    "nu_method",
    "showalter",
    "interpolation",
]


def fit_request(context=None, **request):
    return run_kernel_regression(
        KernelRegressionRequest(**request), context or create_memory_context()
    )


def compute_gram(name, left, right, scale):
    return PROFILES[name](cdist(left / scale, right / scale))


def make_kernel(name, scale):
    return {"name": name, "length_scale": scale}


def make_box(lower, upper):
    return {"kind": "box_average", "lower": np.atleast_1d(lower), "upper": np.atleast_1d(upper)}


def make_window(center, width):
    return {"kind": "gaussian_window", "center": np.atleast_1d(center), "width": width}


def make_point_sum(points, weights, **fields):
    return {"kind": "points", "points": points, "weights": weights, **fields}


def make_sum(terms, weights):
    return {"kind": "sum", "terms": terms, "weights": weights}


def evaluate_hills(x):
    return np.sin(5 * x[:, 0]) * np.cos(3 * x[:, -1])


def make_noisy_request(count, dimension=2, truth=evaluate_hills, noise=0.05, seed=0):
    """Return a request with 200 queries, and the true values at them."""
    generator = np.random.default_rng(seed)
    x, queries = generator.random((count, dimension)), generator.random((200, dimension))
    values = truth(x) + generator.normal(0, noise, count)
    return {"points": x, "values": values, "queries": queries}, truth(queries)


def compute_rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def compute_coverage(response, expected):
    return np.mean(np.abs(response.predictions - expected) <= response.error_bounds)


def get_warning_codes(response):
    return [warning.code for warning in response.diagnostics.warnings]
