"""Coverage of estimated 95% bounds and prediction intervals on difficult data.

Run `python -m benchmarks.regression_robustness`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.harness import print_table
from benchmarks.regression_problems import (
    TestFunction,
    compute_rmse,
    evaluate_cone,
    evaluate_doppler,
    evaluate_hills,
    evaluate_ripples,
    evaluate_wave,
    fit_request,
)

type Sampler = Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]
"""Draws readings from the points and the true values at them."""

QUERY_COUNT = 200
MAX_REPEATED_ROWS = 2000  # larger cases are sampled once


def draw_normal(generator: np.random.Generator, x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return generator.normal(truth, 0.1)


def draw_binary(generator: np.random.Generator, x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 1.0 * (generator.random(len(x)) < truth)


def draw_ramp(generator: np.random.Generator, x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return generator.normal(truth, 0.02 + 0.4 * x[:, 0] ** 2)


def draw_burst(generator: np.random.Generator, x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return generator.normal(truth, np.where(np.abs(x[:, 0] - 0.6) < 0.1, 0.5, 0.03))


@dataclass(frozen=True)
class Case:
    truth: TestFunction
    dimension: int = 1
    count: int = 300
    sampler: Sampler = draw_normal
    horizon: float = 0.0  # the queries lie up to this far beyond the first axis
    levels: int | None = None  # of a grid on which the points repeat
    value_errors: tuple[float, ...] = ()  # added to the first rows
    far_coordinate: float | None = None
    options: dict[str, object] = field(default_factory=dict)


def list_families() -> Iterator[tuple[str, list[Case]]]:
    basic = [Case(evaluate_wave), Case(evaluate_cone), Case(evaluate_hills, 2)]
    sizes = [(1, 20_000), (2, 20_000), (1, 200_000), (2, 200_000)]
    yield "fine detail", [Case(evaluate_ripples, *size) for size in sizes]
    trends = [
        lambda x: 5 * x[:, 0] + 0.5 * np.sin(60 * x[:, 0]),
        lambda x: 5 * x[:, 0] ** 2 + 0.3 * np.sin(90 * x[:, 0]),
        lambda x: np.exp(3 * x[:, 0]),
        lambda x: 3 * x[:, 0] / (0.1 + x[:, 0]),
    ]
    yield "extrapolation", [replace(case, horizon=0.5) for case in [*basic, *map(Case, trends)]]
    faults = [{"value_errors": (-9999,)}, {"value_errors": (5, -7, 4) * 4}, {"far_coordinate": 1e9}]
    yield "outliers", [replace(case, **fault) for case in basic for fault in faults]
    rates = [
        lambda x: np.full(len(x), 0.07),
        lambda x: 0.07 + 0.04 * np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1]),
        lambda x: 1 / (1 + np.exp(4 - 8 * x[:, 0])),
    ]
    yield "binary outcomes", [Case(rate, 2, 800, draw_binary, levels=20) for rate in rates]
    uneven = [*basic, Case(evaluate_hills, 2, 6000)]
    yield "uneven noise", [replace(c, sampler=s) for c in uneven for s in (draw_ramp, draw_burst)]
    choices = [
        {"kernel": {"name": "gaussian", "length_scale": 2}},
        {"kernel": {"name": "matern12", "length_scale": 0.003}},
        {"filter": {"name": "landweber", "iterations": 3}},
    ]
    targets = [Case(evaluate_doppler), Case(evaluate_hills, 2)]
    yield "misspecified kernel", [replace(c, options=choice) for c in targets for choice in choices]


def measure_sample(case: Case, generator: np.random.Generator) -> list[float]:
    """Return the coverage of the function and of new readings, and the bound over the error."""
    x, queries = (generator.random((count, case.dimension)) for count in (case.count, QUERY_COUNT))
    if case.levels:
        x = np.floor(x * case.levels) / (case.levels - 1)
    if case.horizon:
        queries[:, 0] = 1 + case.horizon * queries[:, 0]
    values, expected = case.sampler(generator, x, case.truth(x)), case.truth(queries)
    values[: len(case.value_errors)] += case.value_errors
    x[0, 0] = case.far_coordinate or x[0, 0]
    response = fit_request(points=x, values=values, queries=queries, **case.options)
    errors, readings = response.predictions - expected, case.sampler(generator, queries, expected)
    lower, upper = response.prediction_intervals.T
    return [
        np.mean(np.abs(errors) <= response.error_bounds),
        np.mean((lower <= readings) & (readings <= upper)),
        np.median(response.error_bounds) / compute_rmse(errors),
    ]


def measure_family(name: str, cases: list[Case], draws: int, seed: int) -> list[object]:
    rows = []
    for index, case in enumerate(cases):
        seeds = [[seed, index, d] for d in range(draws if case.count <= MAX_REPEATED_ROWS else 1)]
        rows.append(
            np.mean([measure_sample(case, np.random.default_rng(s)) for s in seeds], axis=0)
        )
    covered, readings, widths = np.array(rows).T
    fractions = (f"{value:.1%}" for value in (covered.mean(), covered.min(), readings.mean()))
    return [name, len(cases), *fractions, f"{np.median(widths):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4, help="samples of each small case")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    rows = (measure_family(*family, arguments.draws, arguments.seed) for family in list_families())
    print_table(["Family", "Cases", "Covered", "Worst case", "Readings", "Bound / error"], rows)


if __name__ == "__main__":
    main()
