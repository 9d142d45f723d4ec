"""How large do eigenvectors get? The sup-norm experiment of Weihs and Thorpe."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from examples.experiment import (
    Samples,
    collect_samples,
    estimate_standard_error,
    fit_power_law,
    parse_arguments,
)
from solver import NullCache
from solver.graph.build import build_graph_from_points
from solver.graph.types import Graph, GraphConfig
from solver.spectrum.graph_spectrum import compute_graph_spectrum

RANGES = ("first 4/√ε", "first 4/ε", "first 4/ε²", "all n")
PUBLISHED = (None, -0.63, -0.08, 0.01)
NORMS = ("Euclidean length 1", "mean square 1")
FITTED_SIZE_COUNT = 7

QUICK_REPEATS = {400: 30, 500: 30, 600: 30, 800: 30, 1000: 20, 1300: 20, 1600: 20}
FULL_SIZES = [400, 600, 800, 1200, 1600, 2000, 2800, 3600, 5200]


def build_minimal_connected_graph(points: np.ndarray) -> Graph:
    def build_epsilon_graph(epsilon: float) -> Graph:
        config = GraphConfig(epsilon, laplacian="combinatorial", period=(1.0,))
        return build_graph_from_points("torus", points, config, max_edges=len(points) ** 2)

    geometry = build_epsilon_graph(len(points) ** -0.5).geometry
    return build_epsilon_graph(float(geometry.embedding.to_length(geometry.connectivity_radius)))


def find_largest_eigenvectors(points: np.ndarray) -> np.ndarray:
    """Return, per range, the eigenvalue and sup norm of the largest L²-normalized eigenvector."""
    graph, n = build_minimal_connected_graph(points), len(points)
    spectrum = compute_graph_spectrum(graph, n, with_vectors=False, cache=NullCache())
    counts = [*(int(4 / graph.config.epsilon**power) for power in (0.5, 1, 2)), n]
    largest = [np.argmax(spectrum.sup_norms[:count]) for count in counts]
    return np.column_stack([spectrum.values[largest], spectrum.sup_norms[largest]])


def compute_means(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean eigenvalues by range and n, and the sup norms by norm, range and n."""
    values, sup_norms = np.transpose([rows.mean(axis=0) for rows in samples.values()])
    return values, np.array([sup_norms / np.sqrt(list(samples)), sup_norms])


def fit_slopes(samples: Samples) -> np.ndarray:
    """Return the slope of log sup norm against log λ, by norm and range."""
    values, sup_norms = (array[..., -FITTED_SIZE_COUNT:] for array in compute_means(samples))
    return np.array(
        [[fit_power_law(*xy)[1] for xy in zip(values, p, strict=True)] for p in sup_norms]
    )


def print_results(samples: Samples) -> None:
    slopes, standard_errors = fit_slopes(samples), estimate_standard_error(fit_slopes, samples)
    print(f"{'slope among the':16}{NORMS[0]:>20}{NORMS[1]:>20}{'published':>11}")
    for index, (name, published) in enumerate(zip(RANGES, PUBLISHED, strict=True)):
        cells = "".join(
            f"{slopes[k, index]:13.2f} ± {standard_errors[k, index]:.2f}" for k in (0, 1)
        )
        print(f"{name:16}{cells}{published or '':>11}")


def draw_figure(samples: Samples, output: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    values, sup_norms = compute_means(samples)
    panels = zip(figure.subplots(1, 2), NORMS, sup_norms, fit_slopes(samples), strict=True)
    for axes, norm, heights, slopes in panels:
        for name, x, y, slope, marker in zip(RANGES, values, heights, slopes, "o^sx", strict=True):
            axes.loglog(x, y, f"{marker}-", markersize=4, label=f"{name}: slope {slope:.2f}")
        axes.set(xlabel="eigenvalue λ", ylabel="largest sup norm", title=f"Vectors of {norm}")
        axes.legend(frameon=False)
    figure.savefig(output, dpi=100)


def main() -> None:
    options = parse_arguments(__doc__, "eigenvector-size", QUICK_REPEATS, FULL_SIZES)
    samples = collect_samples(
        options.repeats_by_size, find_largest_eigenvectors, options.sample_directory
    )
    print_results(samples)
    draw_figure(samples, options.output)


if __name__ == "__main__":
    main()
