"""Fine detail beside GPBoost's Vecchia approximation, both in this process with every core.

Run `python -m benchmarks.regression_vecchia` on a quiet machine.
"""

import argparse
from functools import partial

import gpboost
import numpy as np

from benchmarks.harness import print_table
from benchmarks.peers import time_call
from benchmarks.regression_problems import RegressionSample, evaluate_ripples, fit_request


def fit_vecchia(data: RegressionSample) -> np.ndarray:
    """Tune a Matérn 5/2 process, and return its mean. Variances are computed, as our bounds are."""
    model = gpboost.GPModel(
        gp_coords=data.x, cov_function="matern", cov_fct_shape=2.5, gp_approx="vecchia"
    )
    model.fit(y=data.y)
    return model.predict(gp_coords_pred=data.queries, predict_var=True, predict_response=False)[
        "mu"
    ]


def compare_fits(dimension: int, count: int) -> list[str]:
    data = RegressionSample.draw(evaluate_ripples, count, dimension)
    fit = partial(fit_request, points=data.x, values=data.y, queries=data.queries)
    seconds, response = time_call(fit)
    peer_seconds, mean = time_call(partial(fit_vecchia, data))
    errors = [f"{data.compute_error(result):.4f}" for result in (response.predictions, mean)]
    times = [f"{seconds:.1f} s", f"{peer_seconds:.1f} s", f"{peer_seconds / seconds:.1f}×"]
    return [f"ripples, d = {dimension}", *errors, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=50_000)
    count = parser.parse_args().points
    fit_request(points=np.arange(30), values=np.sin(np.arange(30)))  # loads the modules
    header = [f"{count:,} points", "Error", "Peer's error", "Time", "Peer's time", "Speed-up"]
    print_table(header, (compare_fits(dimension, count) for dimension in (1, 2)))


if __name__ == "__main__":
    main()
