"""Overhead of the clients and the command line: python -m benchmarks.interfaces [--rows N]"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from api_schemas import wire
from benchmarks.harness import run_service
from fraclap import Client, LocalClient
from tests.support.processes import FRACLAP, Process, make_environment

_CHUNK_BYTES = 2**19


def measure_seconds(call: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def make_dataset(rows: int, columns: int) -> tuple[np.ndarray, list[str | None]]:
    """Return ten overlapping classes of pixel-like numbers, with five labels each."""
    rng, classes = np.random.default_rng(0), np.arange(rows) % 10
    latent = rng.normal(size=(10, 12))[classes] + rng.normal(0, 0.6, (rows, 12))
    points = latent.astype(np.float32) @ rng.normal(0, 12, (12, columns)).astype(np.float32)
    labels = [f"class {each}" if row < 50 else None for row, each in enumerate(classes)]
    return (points + 128).clip(0, 255).round(), labels


def measure_client_overhead(points: np.ndarray, labels: list[str | None], repeats: int) -> None:
    """Compare `Client` with raw httpx, which sends an encoded body and parses nothing.

    The server has cached the result, which maximizes the client's fraction of the time.
    """
    body = wire.encode({"points": points, "labels": labels}, wire.MSGPACK)
    headers = {"Content-Type": wire.MSGPACK, "Accept": wire.MSGPACK}
    with run_service(redis=False) as service:

        def post_raw_body() -> None:
            chunks = (body[i : i + _CHUNK_BYTES] for i in range(0, len(body), _CHUNK_BYTES))
            request_headers = {**headers, "Content-Length": str(len(body))}
            service.server.http.post(
                "/v1/propagate", content=chunks, headers=request_headers
            ).raise_for_status()

        direct_client = Client(service.url, progress=False)
        polling_client = Client(service.url, progress=lambda stage, fraction: None)
        calls = {
            "raw httpx": post_raw_body,
            "client": lambda: direct_client.propagate(points, labels),
            "client with progress": lambda: polling_client.propagate(points, labels),
        }
        first = measure_seconds(post_raw_body)
        rounds = [
            {name: measure_seconds(call) for name, call in calls.items()} for _ in range(repeats)
        ]
    print(f"first request, {len(body) / 2**20:.0f} MiB, raw httpx: {first:.2f} s")
    medians = {name: statistics.median(each[name] for each in rounds) for name in calls}
    for name, median in medians.items():
        added = median - medians["raw httpx"]
        print(
            f"cached request, {name}: {median:.3f} s; it adds {added / medians['raw httpx']:.1%} "
            f"to that, or {added / first:.1%} to a first request"
        )


def measure_local_client(points: np.ndarray, labels: list[str | None], repeats: int) -> None:
    with LocalClient(progress=False) as client:
        first, *cached = (
            measure_seconds(lambda: client.propagate(points, labels)) for _ in range(repeats + 1)
        )
    print(f"LocalClient: first call {first:.2f} s, cached call {statistics.median(cached):.3f} s")


def run_command(line: str, directory: str) -> None:
    quiet = subprocess.DEVNULL
    subprocess.run(
        [FRACLAP, *line.split()], cwd=directory, env=make_environment(), stdout=quiet, check=True
    )


def measure_small_commands(directory: str, repeats: int) -> None:
    run_command("sample --output moons.csv", directory)
    for line in ("--help", "propagate --help", "propagate moons.csv --label-column moon --quiet"):
        times = [
            measure_seconds(lambda line=line: run_command(line, directory)) for _ in range(repeats)
        ]
        print(f"fraclap {line}: {statistics.median(times):.2f} s")


def measure_large_table(points: np.ndarray, labels: list[str | None], directory: str) -> None:
    path = Path(directory, "large.csv")
    with path.open("w") as file:
        print(*(f"p{column}" for column in range(points.shape[1])), "label", sep=",", file=file)
        for row, label in zip(points, labels, strict=True):
            file.write(f"{','.join(map(str, row.astype(int).tolist()))},{label or ''}\n")
    line = [FRACLAP, "propagate", str(path), "--label-column", "label", "--output", f"{path}.csv"]
    start_time, peak = time.perf_counter(), 0
    process = Process(line, Path(directory, "log"), make_environment()).start()
    while process.popen.poll() is None:
        with suppress(IndexError):  # the process has just exited
            peak = process.get_peak_memory()
        time.sleep(0.05)
    if process.popen.returncode:
        raise SystemExit(process.log)
    print(
        f"fraclap propagate, {points.shape[0]:,} x {points.shape[1]} CSV of "
        f"{path.stat().st_size / 2**20:.0f} MiB: {time.perf_counter() - start_time:.1f} s, "
        f"peak memory {peak / 2**20:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--columns", type=int, default=784)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        measure_small_commands(directory, arguments.repeats)
        points, labels = make_dataset(arguments.rows, arguments.columns)
        measure_client_overhead(points, labels, arguments.repeats)
        measure_local_client(points, labels, arguments.repeats)
        measure_large_table(points, labels, directory)


if __name__ == "__main__":
    main()
