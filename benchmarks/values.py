"""Real-valued targets with default settings, beside scikit-learn's regressors.

./dev --group benchmarks python -m benchmarks.values
"""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.datasets import load_mlbench, standardize_columns
from service.context import create_memory_context
from tests.support.datasets import make_labels
from tests.support.requests import get_warning_codes, propagate

SPLIT_COUNT = 5


def make_problems():
    """Return tuples of name, points, true values, label count and noise level."""
    roll, position = datasets.make_swiss_roll(2000, random_state=1)
    plane = np.random.default_rng(1).random((2000, 2))
    waves = np.sin(6 * plane[:, 0]) * np.cos(4 * plane[:, 1])
    friedman = datasets.make_friedman1(2000, 5, random_state=1)
    digits, digit_values = datasets.load_digits(return_X_y=True)
    diabetes = standardize_columns(*datasets.load_diabetes(return_X_y=True))
    ozone = load_mlbench("Ozone", "V4", drop=["V1", "V2", "V3", "V9"])
    complete = ~np.isnan(np.column_stack(ozone)).any(axis=1)
    return [
        ("Swiss roll", roll, position, 20, 0),
        ("Swiss roll", roll, position, 100, 1),
        ("waves in the plane", plane, waves, 50, 0),
        ("waves in the plane", plane, waves, 400, 0.3),
        ("Friedman 1", *friedman, 100, 0),
        ("Friedman 1", *friedman, 100, 2),
        ("digit value", digits, digit_values.astype(float), 50, 0),
        ("diabetes", *diabetes, 50, 0),
        ("ozone", *standardize_columns(ozone[0][complete], ozone[1][complete]), 40, 0),
    ]


def measure_errors(points, truth, count, noise, seed, context):
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(points), count, replace=False)
    observations = truth + noise * rng.standard_normal(len(truth))
    response = propagate(context, points=points, values=make_labels(rows, observations))
    grid = {"n_neighbors": [1, 2, 3, 5, 8, 12], "weights": ["uniform", "distance"]}
    length_scale = np.sqrt(points.var(axis=0).sum())
    kernel = kernels.ConstantKernel() * kernels.Matern(length_scale, nu=2.5) + kernels.WhiteKernel(
        0.1
    )
    peers = (
        GridSearchCV(KNeighborsRegressor(), grid, scoring="neg_mean_squared_error"),
        GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=1, random_state=0),
    )
    with warnings.catch_warnings(action="ignore"):
        peer_predictions = [
            peer.fit(points[rows], observations[rows]).predict(points) for peer in peers
        ]
    residuals = [
        np.delete(predictions - truth, rows)
        for predictions in (response.predictions, *peer_predictions)
    ]
    coverage = np.mean(np.abs(residuals[0]) <= 2 * np.delete(response.std, rows))
    warning_count = sum(code in ("collapsed", "overshoot") for code in get_warning_codes(response))
    return (
        *(np.sqrt(np.mean(residual**2)) for residual in residuals),
        coverage,
        warning_count * SPLIT_COUNT,
    )


def main():
    print(
        "| Set | Labels | Noise | fraclap | Nearest neighbors | Gaussian process "
        "| Within 2 `std` | Warnings |"
    )
    print("|---" * 8 + "|")
    context = create_memory_context()
    for name, points, truth, count, noise in make_problems():
        runs = [
            measure_errors(points, truth, count, noise, seed, context)
            for seed in range(SPLIT_COUNT)
        ]
        *rmse, coverage, warning_count = np.mean(runs, axis=0)
        cells = " | ".join(f"{error:.3g}" for error in rmse)
        print(
            f"| {name} | {count} | {noise} | {cells} | {coverage:.0%} | {warning_count:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
