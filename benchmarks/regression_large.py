"""Time, memory, error and bound width of large fits, on a fresh server for each problem.

Run `python -m benchmarks.regression_large`.
"""

from functools import partial

import numpy as np

from benchmarks.harness import print_table, run_service
from benchmarks.peers import time_call
from benchmarks.regression_problems import (
    RegressionSample,
    TestFunction,
    evaluate_doppler,
    evaluate_friedman,
    evaluate_hills,
    evaluate_ripples,
    post_regression,
)

PROBLEMS = [
    ("Doppler", 1, evaluate_doppler, 200_000),
    ("hills", 2, evaluate_hills, 200_000),
    ("Friedman", 5, evaluate_friedman, 200_000),
    ("ripples", 2, evaluate_ripples, 100_000),
    ("ripples", 2, evaluate_ripples, 1_000_000),
]


def measure_problem(name: str, dimension: int, truth: TestFunction, count: int) -> list[object]:
    data = RegressionSample.draw(truth, count, dimension)
    with run_service() as service:
        seconds, response = time_call(partial(post_regression, service.server.http, data))
        memory = service.get_peak_memory()
    error, bounds = data.compute_error(response["predictions"]), response["error_bounds"]
    rank, patch_size = (response["diagnostics"][key] for key in ("rank", "patch_size"))
    return [
        f"{name}, d = {dimension}",
        f"{count:,}",
        f"rank {rank}" if rank else f"patches of {patch_size}",
        f"{seconds:.1f} s",
        f"{error:.4f}",
        f"{np.mean(np.abs(response['predictions'] - data.expected) <= bounds):.1%}",
        f"{np.median(bounds) / error:.1f}",
        f"{memory / 1e6:.0f} MB",
    ]


def main() -> None:
    header = ["Function", "Points", "Method", "Time", "Error", "Covered", "Bound / error"]
    print_table([*header, "Peak memory"], (measure_problem(*problem) for problem in PROBLEMS))


if __name__ == "__main__":
    main()
