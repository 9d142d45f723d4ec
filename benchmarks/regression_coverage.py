"""How often estimated 95% bounds hold, and how wide they are.

Run `python -m benchmarks.regression_coverage`. It fails if a family is covered less than 95% of
the time, or if its median width is above 3 times the Gaussian process's.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import ndtr

from benchmarks.harness import print_table
from benchmarks.regression_problems import (
    FAMILIES,
    compute_rmse,
    fit_gaussian_process,
    fit_request,
    sample_points,
)

DESIGNS = [(30, 0.1), (70, 0.02), (120, 0.3), (250, 0.05), (100, 0.0)]  # rows and noise
LARGE_DESIGNS = [(6000, 0.1)]
SEED = 2027


def _draw_samples(family: str, designs: list[tuple[int, float]], draws: int) -> Iterator[tuple]:
    for index, (dimension, truth) in enumerate(FAMILIES[family]):
        for (count, noise), draw in product(designs, range(draws)):
            generator = np.random.default_rng([SEED, index, count, draw])
            x = sample_points(generator, count, dimension, family == "with gaps")
            queries = generator.random((200, dimension))
            yield x, truth(x) + generator.normal(0, noise, count), queries, truth


def measure_dense_coverage(family: str, draws: int, failures: list[str]) -> list[str]:
    rows = []
    for x, y, queries, truth in _draw_samples(family, DESIGNS, draws):
        generator = np.random.default_rng(len(rows))
        lower = 0.7 * generator.random(x.shape[1])
        box = {"kind": "box_average", "lower": lower, "upper": lower + 0.3}
        result = fit_request(points=x, values=y, queries=queries, functionals=[box])
        mean, width = fit_gaussian_process(x, y, queries, starts=(1.0, 0.1))
        error, peer_error = np.abs(np.array([result.predictions, mean]) - truth(queries))
        average = truth(lower + 0.3 * generator.random((200_000, len(lower))))
        sampling_error = 3 * average.std() / np.sqrt(len(average))
        box_error = abs(result.functionals[0].estimate - average.mean()) - sampling_error
        rows.append(
            [
                np.mean(error <= result.error_bounds),
                box_error <= result.functionals[0].error_bound,
                np.mean(peer_error <= width),
                np.median(result.error_bounds) / max(np.median(width), 1e-300),
                np.log(compute_rmse(error) / compute_rmse(peer_error)),
            ]
        )
    covered, boxes, peer, widths, errors = np.array(rows).T
    if covered.mean() < 0.95 or np.median(widths) > 3:
        failures.append(family)
    fractions = (
        covered.mean(),
        covered.reshape(-1, draws).mean(axis=1).min(),
        boxes.mean(),
        peer.mean(),
    )
    ratios = (np.median(widths), np.exp(errors.mean()))
    return [
        family,
        *(f"{fraction:.1%}" for fraction in fractions),
        *(f"{ratio:.2f}" for ratio in ratios),
    ]


def measure_large_coverage(family: str, failures: list[str]) -> list[str]:
    rows = []
    for x, y, queries, truth in _draw_samples(family, LARGE_DESIGNS, 1):
        result = fit_request(points=x, values=y, queries=queries)
        error = np.abs(result.predictions - truth(queries))
        rows.append(
            [
                np.mean(error <= result.error_bounds),
                np.median(result.error_bounds) / compute_rmse(error),
            ]
        )
    covered, widths = np.array(rows).T
    if covered.mean() < 0.95:
        failures.append(f"{family} at 6,000 points")
    return [family, f"{covered.mean():.1%}", f"{covered.min():.1%}", f"{np.median(widths):.1f}"]


def measure_inverse_coverage(name: str, draws: int) -> list[str]:
    """Averages over fifths of each test function on a line, from 150 samples with noise 0.01."""
    edges, x = np.arange(3001) / 3000, (np.arange(150) + 1) / 150
    cells, starts, length = (edges[1:] + edges[:-1]) / 2, np.arange(5) / 5, 0.2
    request: dict[str, object] = {"points": x, "operator": {"name": name}}
    if name == "integration":
        matrix = (cells < x[:, None]) / 3000
    elif name == "gaussian_blur":
        matrix = np.diff(ndtr((edges - x[:, None]) / 0.03), axis=1)
        request["operator"] = {"name": name, "width": 0.03}
    else:
        cells, starts, length = cells[::15], np.arange(5) * 40, 39
        matrix = np.random.default_rng(SEED).normal(0, 200**-0.5, (150, 200))
        request = {"operator": {"name": name, "matrix": matrix}}
    request["functionals"] = [
        {"kind": "box_average", "lower": [start], "upper": [start + length]} for start in starts
    ]
    truths = {
        truth for family in FAMILIES.values() for dimension, truth in family if dimension == 1
    }
    errors, bounds = [], []
    for truth, draw in product(truths, range(draws)):
        f = truth(cells[:, None])
        values = matrix @ f + np.random.default_rng([SEED, draw]).normal(0, 0.01, len(x))
        responses = fit_request(values=values, **request).functionals
        errors += list([each.estimate for each in responses] - f.reshape(5, -1).mean(axis=1))
        bounds += [each.error_bound for each in responses]
    return [
        name,
        f"{np.mean(np.abs(errors) <= bounds):.1%}",
        f"{np.median(bounds) / compute_rmse(errors):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=8, help="samples of each function and design")
    draws, failures = parser.parse_args().draws, []
    header = ["Family", "Covered", "Worst case", "Boxes", "Peer covered", "Width / peer's"]
    rows = (measure_dense_coverage(family, draws, failures) for family in FAMILIES)
    print_table([*header, "Error / peer's"], rows)
    rows = (measure_large_coverage(family, failures) for family in FAMILIES)
    print_table(["Family, 6,000 points", "Covered", "Worst case", "Bound / error"], rows)
    rows = (
        measure_inverse_coverage(name, draws) for name in ("integration", "gaussian_blur", "matrix")
    )
    print_table(["Operator", "Boxes covered", "Bound / error"], rows)
    if failures:
        sys.exit(f"Below target: {', '.join(failures)}")


if __name__ == "__main__":
    main()
