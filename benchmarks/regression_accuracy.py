"""Test error on real data, and of each filter on model problems.

Run `python -m benchmarks.regression_accuracy`. The mlbench sets come with Debian's r-cran-mlbench.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import rdata
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from api_schemas.kernel_regression import FilterName
from benchmarks.harness import print_table
from benchmarks.regression_problems import FAMILIES, compute_rmse, fit_gaussian_process, fit_request


def load_datasets(mlbench: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each in its own units, which differ by factors up to thousands between columns."""
    yield "Diabetes", *load_diabetes(return_X_y=True, scaled=False)
    for name, target, unused in (("Ozone", "V4", ["V9"]), ("BostonHousing", "medv", ["b"])):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the files name no text encoding
            table = rdata.read_rda(mlbench / f"{name}.rda")[name]
        table = table.drop(columns=unused).dropna().astype(float)
        yield name, table.drop(columns=target).to_numpy(), table[target].to_numpy()


def run_cross_validation(name: str, x: np.ndarray, y: np.ndarray) -> list[str]:
    predictions = np.empty((4, len(y)))
    start = np.sqrt(x.shape[1])
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        scaled = StandardScaler().fit(x[train]).transform(x)
        predictions[0, test] = fit_request(
            points=x[train], values=y[train], queries=x[test]
        ).predictions
        peers = (x, x.std(axis=0).max()), (scaled, start), (scaled, np.full(x.shape[1], start))
        for row, (z, scale) in enumerate(peers, 1):
            predictions[row, test] = fit_gaussian_process(z[train], y[train], z[test], [scale])[0]
    return [
        f"{name}, {len(x)} × {x.shape[1]}",
        *(f"{compute_rmse(row - y):.2f}" for row in predictions),
    ]


def compare_filters() -> Iterator[list[str]]:
    names = [name for name in get_args(FilterName) if name != "interpolation"]
    truths = [truth for name, family in FAMILIES.items() if name != "with gaps" for truth in family]
    errors = []
    for draw, ((dimension, truth), (count, noise)) in enumerate(
        product(truths, [(60, 0.05), (150, 0.2), (300, 0.02)])
    ):
        generator = np.random.default_rng(draw)
        x, queries = generator.random((count, dimension)), generator.random((500, dimension))
        data = {
            "points": x,
            "values": truth(x) + generator.normal(0, noise, count),
            "queries": queries,
        }
        responses = [fit_request(**data, filter={"name": name}) for name in names]
        errors.append(
            [compute_rmse(response.predictions - truth(queries)) for response in responses]
        )
    ratios = np.array(errors) / np.array(errors)[:, :1]
    for name, column in zip(names, ratios.T, strict=True):
        yield [name, f"{np.exp(np.log(column).mean()):.2f}", f"{column.max():.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlbench", type=Path, default="/usr/lib/R/site-library/mlbench/data")
    header = ["Data", "fraclap", "GP, raw units", "GP, standardised", "GP, a scale for each axis"]
    print_table(
        header, (run_cross_validation(*data) for data in load_datasets(parser.parse_args().mlbench))
    )
    print_table(["Filter", "Error / tikhonov's", "Worst"], compare_filters())


if __name__ == "__main__":
    main()
