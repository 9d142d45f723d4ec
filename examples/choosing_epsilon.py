"""On the torus: how good is epsilon "auto", and does truncation fix a radius that is too large?"""

import warnings

import numpy as np

from examples.continuum import solve_on_torus
from examples.experiment import collect_samples
from examples.transition import LABELED_POINTS, VALUES, S, add_labeled_points, compute_errors
from fraclap import LocalClient

POINT_COUNT, REPEAT_COUNT = 1000, 12
LARGE_RADII = np.array([0.4, 0.5, 0.55, 0.6, 0.65])


def measure_errors(points: np.ndarray) -> np.ndarray:
    points = add_labeled_points(points)
    limit = solve_on_torus(points, LABELED_POINTS, VALUES, S)

    def compute_error(**options: float | str) -> float:
        # Some radii collapse on purpose, which the client would warn about.
        with LocalClient(progress=False) as client, warnings.catch_warnings(action="ignore"):
            response = client.propagate(points, values={"0": 0, "1": 1}, period=1, s=S, **options)
        return np.sqrt(np.mean((response.predictions - limit) ** 2))

    truncated = [compute_error(epsilon=float(radius), truncate="auto") for radius in LARGE_RADII]
    untruncated = compute_errors(points, LARGE_RADII)
    return np.array(
        [compute_error(epsilon="auto"), compute_errors(points).min(), *untruncated, *truncated]
    )


def main() -> None:
    rows = collect_samples({POINT_COUNT: REPEAT_COUNT}, measure_errors, sample_directory=None)[
        POINT_COUNT
    ]
    automatic, best, *rest = rows.mean(axis=0)
    print(f"Mean error with epsilon auto: {automatic:.3f}. At each set's best radius: {best:.3f}.")
    print("Ratio on each set:", np.sort(rows[:, 0] / rows[:, 1]).round(2))
    print("   ε   full  truncated")
    for radius, untruncated, truncated in zip(LARGE_RADII, *np.reshape(rest, (2, -1)), strict=True):
        print(f"{radius:4.2f} {untruncated:6.2f} {truncated:10.2f}")


if __name__ == "__main__":
    main()
