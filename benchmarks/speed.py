"""End-to-end times of fraclap over HTTP on real Redis, and of the peers in their own process.

./dev --group benchmarks python -m benchmarks.speed [--no-peers] [--embeddings DIR] [GROUP ...]
"""

import argparse
import statistics
from contextlib import contextmanager
from functools import partial

import numpy as np
from sklearn.datasets import make_moons

from api_schemas import wire
from benchmarks.datasets import (
    load_embedding_sets,
    load_fashion_mnist,
    load_mlbench,
    make_mixture,
    sample_balanced_rows,
    select_rows,
)
from benchmarks.harness import print_table, run_service
from benchmarks.peers import (
    Measurement,
    compute_accuracy,
    measure_from_points,
    run_in_subprocess,
    time_call,
)
from fraclap import Client
from tests.support.datasets import make_labels
from tests.support.graph_shapes import SHAPES, make_edges

ACCURACY_MARGIN = 2.0  # A peer within this many percentage points is of comparable accuracy.
REPEAT_COUNT = 3
GRAPHLEARNING = ("Poisson", "Laplace")
HEADER = ["Job", "fraclap", "GraphLearning", "Speedup", "Other peers that are faster"]


@contextmanager
def connect_to_new_service():
    with run_service() as service, Client(service.url, progress=False) as client:
        yield client, service


def measure_peers(arguments, points, *tasks, names=None):
    """Return the measurements of the first task from points, then those of each on the graph."""
    if not arguments.with_peers:
        return [[] for _ in range(1 + len(tasks))]
    return run_in_subprocess(measure_from_points, points, tasks, names)[0]


def measure_propagation(client, data, truth, rows, **options):
    """`data` is points, a stored graph, or a function that creates one within the timing."""
    labels = make_labels(rows, truth)
    seconds, response = time_call(
        lambda: client.propagate(data() if callable(data) else data, labels, **options)
    )
    return Measurement("fraclap", seconds, compute_accuracy(response.predictions, truth, rows))


def aggregate_measurements(measurements):
    """Return the median time and the mean accuracy."""
    seconds = statistics.median(each.seconds for each in measurements)
    accuracy = statistics.mean(each.accuracy for each in measurements)
    return Measurement(measurements[0].name, seconds, accuracy)


def format_duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.2 else f"{1000 * seconds:.3g} ms"


def format_cell(measurement, memory=None):
    text = f"{format_duration(measurement.seconds)}, {measurement.accuracy:.1f}%"
    return f"{text}, {memory / 1e9:.1f} GB" if memory else text


def format_row(job, result, peers, memory=None):
    cells = [job, format_cell(result, memory)]
    if not (solvers := [peer for peer in peers if peer.name in GRAPHLEARNING]):
        return cells
    min_accuracy = min(max(peer.accuracy for peer in solvers), result.accuracy) - ACCURACY_MARGIN
    comparable = [peer for peer in solvers if peer.accuracy >= min_accuracy]
    fastest = min(comparable, key=lambda peer: peer.seconds)
    faster = [peer for peer in peers if peer.seconds < result.seconds and peer is not fastest]
    return [
        *cells,
        f"{fastest.name}: {format_cell(fastest)}",
        f"{fastest.seconds / result.seconds:.1f}×",
        "; ".join(f"{peer.name}: {format_cell(peer)}" for peer in faster),
    ]


def measure_from_raw_points(job, points, truth, rows, peers):
    with connect_to_new_service() as (client, service):
        result = measure_propagation(client, points, truth, rows)
        return format_row(job, result, peers, service.get_peak_memory())


def measure_one_more_label(client, graph, truth, rows):
    added = np.random.default_rng(0).choice(np.delete(np.arange(len(truth)), rows), 5, False)
    return aggregate_measurements(
        [
            measure_propagation(client, graph, truth, np.append(rows, added[:end]))
            for end in range(1, 6)
        ]
    )


def measure_embeddings(arguments):
    for name, (points, truth) in load_embedding_sets(arguments.embeddings).items():
        if truth.max() < 50:
            continue
        draws = {count: sample_balanced_rows(truth, count, 0) for count in (1, 10)}
        _, *on_graph = measure_peers(arguments, points, *((truth, rows) for rows in draws.values()))
        with connect_to_new_service() as (client, _):
            graph = client.create_graph(points)
            measure_propagation(client, graph, truth, sample_balanced_rows(truth, 1, 1))
            for (count, rows), peers in zip(draws.items(), on_graph, strict=True):
                result = measure_propagation(client, graph, truth, rows)
                yield format_row(f"{name}, {count} new per class", result, peers)
                result = measure_one_more_label(client, graph, truth, rows)
                yield format_row("… and one more label", result, peers)


def measure_fashion_mnist(arguments):
    pixels, truth = load_fashion_mnist()
    points = pixels.astype(np.float32)
    first_rows, *draws = (sample_balanced_rows(truth, 5, seed) for seed in range(1 + REPEAT_COUNT))
    large_draws = [sample_balanced_rows(truth, count, 0) for count in (100, 1000)]
    tasks = [(truth, rows) for rows in (first_rows, *draws, *large_draws)]
    from_points, _, *on_graph = measure_peers(arguments, points, *tasks)
    peers = list(map(aggregate_measurements, zip(*on_graph[:REPEAT_COUNT], strict=True)))
    with connect_to_new_service() as (client, service):
        result = measure_propagation(
            client, partial(client.create_graph, points), truth, first_rows
        )
        yield format_row(
            "Fashion-MNIST, raw points", result, from_points, service.get_peak_memory()
        )
        (graph,) = client.graphs()
        results = [measure_propagation(client, graph, truth, rows) for rows in draws]
        yield format_row("Its graph, 50 new labels", aggregate_measurements(results), peers)
        result = measure_one_more_label(client, graph, truth, draws[-1])
        yield format_row("… and one more label", result, peers)
        for rows, peers in zip(large_draws, on_graph[REPEAT_COUNT:], strict=True):
            result = measure_propagation(client, graph, truth, rows)
            yield format_row(f"Its graph, {len(rows):,} labels", result, peers)


def measure_planar_points(arguments):
    points, truth = make_moons(200_000, noise=0.12, random_state=0)
    rows = sample_balanced_rows(truth, 10, 0)
    peers = measure_peers(arguments, points, (truth, rows))[0]
    yield measure_from_raw_points("200,000 points in the plane", points, truth, rows, peers)


def measure_tables(arguments):
    """The rows are distinct, because GraphLearning's weights are undefined among many copies."""
    table, letters = load_mlbench("LetterRecognition", "lettr")
    distinct = np.unique(table, axis=0, return_index=True)[1]
    for count in (2000, len(distinct)):
        points, truth = select_rows(table[distinct], letters[distinct], count)
        rows = sample_balanced_rows(truth, 5, 0)
        peers = measure_peers(arguments, points, (truth, rows))[0]
        yield measure_from_raw_points(f"Letters, {count:,} rows", points, truth, rows, peers)


def measure_many_classes(arguments):
    """Poisson learning is left out: it takes several times as long as Laplace learning."""
    points, truth = make_mixture(20_000, 64, class_count=1000)
    rows = sample_balanced_rows(truth, 2, 0)
    peers = measure_peers(arguments, points, (truth, rows), names=["Laplace"])[0]
    yield measure_from_raw_points("1,000 classes, 20,000 points", points, truth, rows, peers)


def measure_graph_shapes(arguments):
    for shape in SHAPES:
        times = []
        with connect_to_new_service() as (client, _):
            for count in (10_000, 100_000, 1_000_000):
                rows = np.random.default_rng(0).choice(count, 20, replace=False)
                labels = {int(row): index % 2 for index, row in enumerate(rows)}
                graph = {"edges": make_edges(shape, count), "nodes": count}
                times.append(time_call(partial(client.propagate, None, labels, **graph))[0])
        cell = "; ".join(map(format_duration, times))
        ratios = f"{times[1] / times[0]:.0f}× and {times[2] / times[1]:.0f}× the time"
        yield [f"{shape.capitalize()}, 10⁴ to 10⁶ nodes", cell, "", ratios]


def measure_request_overhead(arguments):
    points, truth = make_moons(200, noise=0.1, random_state=0)
    with connect_to_new_service() as (client, service):
        graph_id, http = client.create_graph(points).id, service.server.http
        results, health_times = [], []

        def post_request(body):
            headers = {"Content-Type": wire.JSON}
            return http.post("/v1/propagate", content=body, headers=headers).json()

        for seed in range(500):
            rows = sample_balanced_rows(truth, 3, seed)
            body = wire.encode({"graph_id": graph_id, "labels": make_labels(rows, truth)})
            seconds, response = time_call(partial(post_request, body))
            accuracy = compute_accuracy(response["predictions"], truth, rows)
            results.append(Measurement("fraclap", seconds, accuracy))
            health_times.append(time_call(partial(http.get, "/healthz"))[0])
        result, health_seconds = aggregate_measurements(results), statistics.median(health_times)
        yield [
            "200 points, new labels",
            format_cell(result, service.get_peak_memory()),
            f"`/healthz`: {format_duration(health_seconds)}",
            f"{result.seconds / health_seconds:.1f}× its time",
        ]


def measure_million_points(arguments):
    cells, times = [], []
    for count in (1_000_000, 100_000):
        points, truth = make_mixture(count, 128)
        with connect_to_new_service() as (client, service):
            create_graph = partial(client.create_graph, points)
            result = measure_propagation(
                client, create_graph, truth, sample_balanced_rows(truth, 5, 0)
            )
            times.append(result.seconds)
            cells.append(format_cell(result, service.get_peak_memory()))
    ratio = times[0] / times[1]
    yield ["1,000,000 × 128", cells[0], f"100,000: {cells[1]}", f"{ratio:.1f}× its time"]


GROUPS = {
    "embeddings": measure_embeddings,
    "fashion": measure_fashion_mnist,
    "tables": measure_tables,
    "plane": measure_planar_points,
    "classes": measure_many_classes,
    "tiny": measure_request_overhead,
    "shapes": measure_graph_shapes,
    "million": measure_million_points,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=GROUPS, help="the rows to run (default: all)")
    parser.add_argument("--embeddings", help="a directory of .npz files with arrays X and y")
    parser.add_argument(
        "--no-peers", dest="with_peers", action="store_false", help="time only fraclap"
    )
    arguments = parser.parse_args()
    rows = (row for name in arguments.groups or GROUPS for row in GROUPS[name](arguments))
    print_table(HEADER, (row + [""] * (len(HEADER) - len(row)) for row in rows))


if __name__ == "__main__":
    main()
