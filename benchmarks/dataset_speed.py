"""Compares appending to a dataset with rebuilding it, and `predict` with /healthz.

./dev python -m benchmarks.dataset_speed [--data mixture|fashion] [--rows 70000] [--redis]
"""

import argparse
import statistics
import time
import uuid
import warnings
from collections.abc import Callable
from itertools import pairwise

import httpx
import numpy as np

from api_schemas import wire
from benchmarks.datasets import load_fashion_mnist, make_mixture
from benchmarks.harness import print_table, run_service
from fraclap import Client, Dataset, FraclapWarning

LABEL_COUNT = 200
APPEND_COUNT = 10
REQUEST_COUNT = 500


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def create_dataset(client: Client, points: np.ndarray, truth: np.ndarray) -> Dataset:
    dataset = client.create_dataset(uuid.uuid4().hex)
    dataset.upsert_rows(range(len(points)), points)
    dataset.update_labels(dict(enumerate(truth[:LABEL_COUNT])))
    return dataset


def compare_accuracy(client: Client, points: np.ndarray, truth: np.ndarray) -> list[str]:
    """Start from half of the rows, and predict after each append of a tenth of that half."""
    bounds = np.linspace(len(points) // 2, len(points), APPEND_COUNT + 1).astype(int)
    appended = create_dataset(client, points[: bounds[0]], truth)
    for start, stop in pairwise(bounds):
        appended.propagate()
        appended.upsert_rows(range(start, stop), points[start:stop])
    accuracies = []
    for dataset in (appended, create_dataset(client, points, truth)):
        accuracies.append((dataset.propagate().predictions == truth)[LABEL_COUNT:].mean())
        dataset.delete()
    difference = f"{100 * (accuracies[0] - accuracies[1]):+.2f} points"
    name = f"Accuracy after {APPEND_COUNT} appends, and after a rebuild"
    return [name, *(f"{each:.2%}" for each in accuracies), difference]


def compare_time(
    client: Client, dataset: Dataset, points: np.ndarray, truth: np.ndarray
) -> list[str]:
    """The time of the rebuild excludes the upload, and that of the append includes it."""
    start = dataset.get_info().row_count
    dataset.propagate()
    seconds = measure_seconds(
        lambda: dataset.upsert_rows(range(start, len(points)), points[start:])
    )
    seconds += measure_seconds(dataset.propagate)
    rebuilt = create_dataset(client, points, truth)
    rebuild_seconds = measure_seconds(rebuilt.propagate)
    rebuilt.delete()
    name = f"Adding {len(points) - start:,} rows to {start:,} and predicting, and a rebuild"
    return [
        name,
        f"{seconds:.2f} s",
        f"{rebuild_seconds:.2f} s",
        f"{seconds / rebuild_seconds:.2f}×",
    ]


def compare_latency(http: httpx.Client, dataset: Dataset, queries: np.ndarray) -> list[str]:
    """Alternate the two requests on one connection, and take the medians."""
    path, headers = f"/v1/datasets/{dataset.name}/predict", {"Content-Type": wire.JSON}
    predict_times, health_times = [], []
    for query in queries:
        body = wire.encode({"queries": query[None]})
        predict = http.build_request("POST", path, content=body, headers=headers)
        health = http.build_request("GET", "/healthz")
        for request, times in ((predict, predict_times), (health, health_times)):
            times.append(measure_seconds(lambda r=request: http.send(r).raise_for_status()))
    medians = list(map(statistics.median, (predict_times, health_times)))
    cells = (f"{1000 * seconds:.2f} ms" for seconds in medians)
    return ["`predict` for one query, and `/healthz`", *cells, f"{medians[0] / medians[1]:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["mixture", "fashion"], default="mixture")
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--redis", action="store_true")
    options = parser.parse_args()
    added_count = options.rows // 70
    count = options.rows + added_count + REQUEST_COUNT
    points, truth = make_mixture(count, 384) if options.data == "mixture" else load_fashion_mnist()
    count = min(count, len(points)) - REQUEST_COUNT
    queries, points, truth = points[-REQUEST_COUNT:], points[:count], truth[:count]
    warnings.simplefilter("ignore", FraclapWarning)
    with run_service(redis=options.redis) as service, Client(service.url, progress=False) as client:
        dataset = create_dataset(client, points[:-added_count], truth)
        rows = [
            compare_time(client, dataset, points, truth),
            compare_latency(service.server.http, dataset, queries),
            compare_accuracy(client, points, truth),
        ]
    print_table(["Comparison", "First", "Second", "Ratio or difference"], rows)


if __name__ == "__main__":
    main()
