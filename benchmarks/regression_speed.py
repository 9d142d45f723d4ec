"""Kernel regression over HTTP, beside scikit-learn in this process with every core.

Run `python -m benchmarks.regression_speed` on a quiet machine. Our times include writing and
reading JSON at both ends, the search for length scales and λ, and the error bounds.
"""

from collections.abc import Iterator
from functools import partial

import httpx
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table, run_service
from benchmarks.peers import time_call
from benchmarks.regression_problems import (
    RegressionSample,
    compute_rmse,
    evaluate_cone,
    evaluate_doppler,
    evaluate_friedman,
    evaluate_hills,
    evaluate_wave,
    fit_gaussian_process,
    post_regression,
)
from solver import CORE_COUNT

PROBLEMS = {
    "wave": (1, evaluate_wave),
    "Doppler": (1, evaluate_doppler),
    "hills": (2, evaluate_hills),
    "cone": (2, evaluate_cone),
    "Friedman": (5, evaluate_friedman),
}
COMPONENTS = (100, 300, 1000)
EQUAL_ERROR = 1.05


def compare_with_gaussian_process(http: httpx.Client, count: int) -> Iterator[list[str]]:
    for name, (dimension, truth) in PROBLEMS.items():
        data = RegressionSample.draw(truth, count, dimension)
        first, response = time_call(partial(post_regression, http, data))
        repeat, _ = time_call(partial(post_regression, http, data, filter={"name": "showalter"}))
        start = [0.2 * np.sqrt(dimension)]  # from its default of 1 the peer can miss the signal
        peer, (mean, _) = time_call(
            partial(fit_gaussian_process, data.x, data.y, data.queries, start)
        )
        yield [
            f"{name}, d = {dimension}",
            f"{first:.2f} s",
            f"{peer:.2f} s",
            f"{peer / first:.1f}×",
            f"{data.compute_error(response['predictions']) / data.compute_error(mean):.2f}",
            f"{repeat:.3f} s",
            f"{first / repeat:.1f}×",
        ]


def fit_nystroem(data: RegressionSample, components: int, gamma: float, alpha: float) -> Pipeline:
    features = Nystroem(gamma=gamma, n_components=components, random_state=0)
    return make_pipeline(features, Ridge(alpha)).fit(data.x, data.y)


def tune_nystroem(data: RegressionSample, components: int) -> tuple[float, float]:
    """Return the best of five widths and four ridge penalties, on a held-out fifth of the rows."""
    split, trials = len(data.x) * 4 // 5, {}
    alphas = np.array([1e-6, 1e-4, 1e-2, 1])
    dimension = data.x.shape[1]
    for gamma in np.geomspace(1, 1e4 ** (1 / dimension), 5) * 4 / dimension**2:
        features = Nystroem(gamma=gamma, n_components=components, random_state=0)
        table = features.fit_transform(data.x)
        targets = np.tile(data.y[:split, None], len(alphas))
        errors = Ridge(alphas).fit(table[:split], targets).predict(table[split:]).T - data.y[split:]
        trials |= {
            (gamma, alpha): compute_rmse(row) for alpha, row in zip(alphas, errors, strict=True)
        }
    return min(trials, key=trials.__getitem__)


def compare_with_nystroem(http: httpx.Client, count: int) -> Iterator[list[str]]:
    """The peer gets the fewest components that match our error, and is timed at that size only."""
    for name, (dimension, truth) in PROBLEMS.items():
        data = RegressionSample.draw(truth, count, dimension)
        seconds, response = time_call(partial(post_regression, http, data))
        for components in COMPONENTS:
            tuning, best = time_call(partial(tune_nystroem, data, components))
            fitting, model = time_call(partial(fit_nystroem, data, components, *best))
            ratio = data.compute_error(model.predict(data.queries)) / data.compute_error(
                response["predictions"]
            )
            if ratio <= EQUAL_ERROR:
                break
        yield [
            f"{name}, d = {dimension}",
            f"{seconds:.2f} s",
            f"{tuning + fitting:.2f} s",
            f"{(tuning + fitting) / seconds:.1f}×",
            f"{1 / ratio:.2f}",
            f"{response['diagnostics']['rank']} / {components}",
            f"{fitting:.2f} s",
        ]


def main() -> None:
    small, large = 2000, 20_000
    shared = ["fraclap", "Peer", "Speed-up", "Error / peer's"]
    with run_service() as service, threadpool_limits(CORE_COUNT):
        http = service.server.http
        post_regression(http, RegressionSample.draw(evaluate_wave, 500, 2))
        header = [f"{small:,} points, against a tuned GP", *shared, "Another filter", "Speed-up"]
        print_table(header, compare_with_gaussian_process(http, small))
        header = [f"{large:,} points, against tuned Nystroem and Ridge", *shared]
        print_table(
            [*header, "Rank / peer's", "Peer's last fit"], compare_with_nystroem(http, large)
        )


if __name__ == "__main__":
    main()
