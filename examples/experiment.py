"""Shared by the experiments on the torus: argument parsing, sampling, and power-law fits."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

PUBLISHED_REPEATS = 100

type RepeatsBySize = dict[int, int]
"""The number of repeats for each n."""
type Samples = dict[int, np.ndarray]
"""For each n, a row per repeat."""


@dataclass(frozen=True)
class ExperimentOptions:
    repeats_by_size: RepeatsBySize
    output: Path
    sample_directory: Path | None


def parse_arguments(
    description: str | None, name: str, quick_repeats: RepeatsBySize, full_sizes: list[int]
) -> ExperimentOptions:
    parser = argparse.ArgumentParser(description=description)
    size_group = parser.add_mutually_exclusive_group()
    size_group.add_argument("--full", action="store_true", help="the published range of n")
    size_group.add_argument(
        "--sizes", type=int, nargs="+", metavar="N", help="your own values of n"
    )
    parser.add_argument("--repeats", type=int, nargs="+", help="one count, or one for each n")
    parser.add_argument("--output", type=Path, default=Path(f"{name}.png"), help="the figure")
    parser.add_argument(
        "--keep", type=Path, help="a directory of samples, to resume or extend a run"
    )
    arguments = parser.parse_args()
    sizes = arguments.sizes or (full_sizes if arguments.full else list(quick_repeats))
    repeats = arguments.repeats or (
        [PUBLISHED_REPEATS] if arguments.full or arguments.sizes else quick_repeats.values()
    )
    if len(set(sizes)) < 2 or min(sizes) < 100:
        parser.error("--sizes needs two or more values of at least 100")
    if len(repeats) not in (1, len(sizes)) or min(repeats) < 1:
        parser.error(f"--repeats needs one positive count, or {len(sizes)}")
    counts = np.broadcast_to(list(repeats), len(sizes)).tolist()
    repeats_by_size = dict(sorted(zip(sizes, counts, strict=True)))
    return ExperimentOptions(
        repeats_by_size, arguments.output, arguments.keep and arguments.keep / name
    )


def generate_uniform_points(n: int, repeat: int) -> np.ndarray:
    return np.random.default_rng([n, repeat]).random((n, 2))


def collect_samples(
    repeats_by_size: RepeatsBySize,
    measure: Callable[[np.ndarray], np.ndarray],
    sample_directory: Path | None,
) -> Samples:
    """Apply `measure` to seeded uniform point sets, with a progress bar for each n."""

    def get_sample(n: int, repeat: int) -> np.ndarray:
        if sample_directory is None:
            return measure(generate_uniform_points(n, repeat))
        if not (path := sample_directory / f"{n}-{repeat}.npy").exists():
            sample_directory.mkdir(parents=True, exist_ok=True)
            np.save(path, measure(generate_uniform_points(n, repeat)))
        return np.load(path)

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        return {
            n: np.array(
                [get_sample(n, r) for r in progress.track(range(count), description=f"n = {n}")]
            )
            for n, count in repeats_by_size.items()
        }


def fit_power_law(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return log(factor) and exponent of y ≈ factor · x^exponent, by log-log least squares."""
    exponent, log_factor = np.polyfit(np.log(x), np.log(y), 1)
    return float(log_factor), float(exponent)


def estimate_standard_error(
    statistic: Callable[[Samples], np.ndarray], samples: Samples
) -> np.ndarray:
    """Estimate the standard error of `statistic` by a bootstrap over the repeats of each n."""
    rng = np.random.default_rng(0)
    resamples = [
        statistic({n: rng.choice(rows, len(rows)) for n, rows in samples.items()})
        for _ in range(200)
    ]
    return np.std(resamples, axis=0)
