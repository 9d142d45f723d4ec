"""At which radius does the minimizer collapse? The transition experiment of Weihs and Thorpe."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import linalg
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

from examples.continuum import solve_on_torus
from examples.experiment import (
    Samples,
    collect_samples,
    estimate_standard_error,
    fit_power_law,
    parse_arguments,
)

S = 16
LABELED_POINTS = np.array([[0.1, 0.1], [0.9, 0.9]])
VALUES = np.array([0.0, 1.0])
STEP = 0.01
RADII = np.arange(25, 66) * STEP
SMOOTHING = 0.01  # the standard deviation of the Gaussian that smooths the mean error in ε
PUBLISHED = {"ε̂": (0.6541, -0.05), "ε*": (0.7312, -0.06)}
FITTED_SIZE_COUNT = 5

QUICK_REPEATS = {100: 100, 250: 100, 500: 100, 1000: 100, 2000: 50}
FULL_SIZES = [100, 250, 500, 1000, 2000, 3000, 4000, 5000]


def add_labeled_points(points: np.ndarray) -> np.ndarray:
    return np.vstack([LABELED_POINTS, points[2:]])


def compute_torus_distances(points: np.ndarray) -> np.ndarray:
    gaps = (cdist(axis[:, None], axis[:, None]).astype(np.float32) for axis in points.T)
    return np.sqrt(sum(np.minimum(gap, 1 - gap) ** 2 for gap in gaps))


def compute_two_label_minimizer(adjacency: np.ndarray) -> np.ndarray:
    """Return the graph minimizer with node 0 fixed at 0 and node 1 at 1.

    It is L^−s (e₁ − e₀), shifted and scaled. These graphs are so dense that Lanczos' method finds
    that in a few dozen products, where the service would compute a spectrum per radius.
    """
    n = len(adjacency)
    degrees = adjacency @ np.ones(n, np.float32)
    basis = np.zeros((min(n, 200), n))
    basis[0], basis[1, :2] = n**-0.5, (-(0.5**0.5), 0.5**0.5)
    diagonal, off_diagonal, solution = [], [], np.full(n, np.inf)
    for step in range(1, len(basis) - 1):
        vector, previous_vectors = basis[step], basis[: step + 1]
        product = degrees * vector - linalg.blas.ssymv(1, adjacency.T, vector)
        diagonal.append(product @ vector)
        values, rotation = linalg.eigh_tridiagonal(diagonal, off_diagonal)
        unscaled = rotation @ (rotation[0] * (values[0] / values) ** S) @ previous_vectors[1:]
        solution, previous = (unscaled - unscaled[0]) / (unscaled[1] - unscaled[0]), solution
        for _ in range(2):
            product -= previous_vectors @ product @ previous_vectors
        off_diagonal.append(linalg.norm(product))
        if np.abs(solution - previous).max() < 1e-6 or off_diagonal[-1] < 1e-6 * values[0]:
            return solution
        basis[step + 1] = product / off_diagonal[-1]
    raise ArithmeticError("Lanczos' method did not converge")


def compute_errors(points: np.ndarray, radii: np.ndarray = RADII) -> np.ndarray:
    """Return, for each radius, the RMS distance to the continuum minimizer."""
    points = add_labeled_points(points)
    limit, distances = (
        solve_on_torus(points, LABELED_POINTS, VALUES, S),
        compute_torus_distances(points),
    )
    adjacency, rms_errors = np.empty_like(distances), []
    for radius in radii:
        np.less_equal(distances, np.float32(radius), out=adjacency)  # a self-loop cancels in D − W
        rms_errors.append(np.sqrt(np.mean((compute_two_label_minimizer(adjacency) - limit) ** 2)))
    return np.array(rms_errors)


def find_transition(mean_errors: np.ndarray, radii: np.ndarray = RADII) -> tuple[float, float]:
    """Return ε̂ (largest slope) and ε* (most negative curvature), above the minimum error."""
    smooth = gaussian_filter1d(mean_errors, SMOOTHING / (radii[1] - radii[0]), mode="nearest")
    curve = make_interp_spline(radii, smooth, k=5)
    fine = np.arange(radii[np.argmin(smooth)], radii[-1], 5e-4)
    return float(fine[np.argmax(curve(fine, 1))]), float(fine[np.argmin(curve(fine, 2))])


def find_transitions(samples: Samples) -> np.ndarray:
    """Return a row for ε̂ and one for ε*, and a column per n."""
    return np.transpose([find_transition(rows.mean(axis=0)) for rows in samples.values()])


def fit_transitions(samples: Samples) -> np.ndarray:
    sizes = np.array(list(samples))[-FITTED_SIZE_COUNT:]
    return np.array(
        [fit_power_law(sizes, row[-FITTED_SIZE_COUNT:]) for row in find_transitions(samples)]
    )


def print_results(samples: Samples) -> None:
    print("    n  repeats  least error  at ε      ε̂  published       ε*  published")
    for (n, rows), transitions in zip(samples.items(), find_transitions(samples).T, strict=True):
        mean = rows.mean(axis=0)
        line = f"{n:5} {len(rows):8} {mean.min():12.3f} {RADII[mean.argmin()]:5.2f}"
        for measured, (factor, exponent) in zip(transitions, PUBLISHED.values(), strict=True):
            published = factor * n**exponent
            line += f"  {measured:.3f}  {published:.3f} {measured / published - 1:+5.1%}"
        print(line)
    standard_errors = estimate_standard_error(fit_transitions, samples)[:, 1]
    for name, (log_factor, exponent), standard_error in zip(
        PUBLISHED, fit_transitions(samples), standard_errors, strict=True
    ):
        published = "{} n^{}".format(*PUBLISHED[name])
        measured = f"{np.exp(log_factor):.4f} n^({exponent:.3f} ± {standard_error:.3f})"
        print(f"{name} ≈ {measured}; published: {published}")


def draw_figure(samples: Samples, output: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    sizes, transitions = np.array(list(samples)), find_transitions(samples)
    colors = colormaps["viridis"](np.linspace(0.9, 0, len(sizes)))
    for (n, rows), color, radii in zip(samples.items(), colors, transitions.T, strict=True):
        mean = rows.mean(axis=0)
        left.plot(RADII, mean, color=color, label=f"n = {n}")
        for radius, marker in zip(radii, "os", strict=True):
            left.plot(radius, np.interp(radius, RADII, mean), marker, color=color, markersize=4)
    left.set(xlabel="ε", ylabel="mean error against the continuum minimizer", ylim=(0, 0.8))
    left.legend(frameon=False, ncols=2, fontsize="small")
    standard_errors = estimate_standard_error(find_transitions, samples)
    for index, (name, (factor, exponent)) in enumerate(PUBLISHED.items()):
        style = {"color": f"C{index}"}
        right.errorbar(
            sizes, transitions[index], standard_errors[index], fmt="os"[index], label=name, **style
        )
        right.plot(sizes, factor * sizes**exponent, "--", label=f"{name}, published fit", **style)
    right.set(xlabel="n", ylabel="ε", xscale="log")
    right.legend(frameon=False)
    figure.savefig(output, dpi=100)


def main() -> None:
    options = parse_arguments(__doc__, "transition", QUICK_REPEATS, FULL_SIZES)
    samples = collect_samples(options.repeats_by_size, compute_errors, options.sample_directory)
    print_results(samples)
    draw_figure(samples, options.output)


if __name__ == "__main__":
    main()
