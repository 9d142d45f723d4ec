"""Recovers two peaks that a blur has merged, and bounds window averages. Start `fraclap serve`."""

import argparse

import httpx
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

BLUR, WINDOW, NOISE = 0.06, 0.04, 0.002


def evaluate_peaks(x: np.ndarray, blur: float = 0.0) -> np.ndarray:
    width = np.hypot(0.04, blur)
    return 0.1 * norm.pdf(x, 0.42, width) + 0.07 * norm.pdf(x, 0.58, width)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="http://127.0.0.1:8000")
parser.add_argument("--output", default="regression-deblur.png")
arguments = parser.parse_args()

x, centers = np.linspace(0, 1, 200), np.linspace(0.26, 0.74, 7)
y = evaluate_peaks(x, BLUR) + np.random.default_rng(0).normal(0, NOISE, len(x))


def post_regression(**options: object) -> dict:
    operator = {"name": "gaussian_blur", "width": BLUR}
    request = {"points": x.tolist(), "values": y.tolist(), "operator": operator, **options}
    response = httpx.post(f"{arguments.url}/v1/kernel-regression", json=request)
    return response.raise_for_status().json()


recovered = post_regression()["predictions"]
windows = [{"kind": "gaussian_window", "center": [c], "width": WINDOW} for c in centers]
# The L² norm of the peaks is 0.33.
averages = post_regression(functionals=windows, noise=NOISE, norm_bound=0.4, center=False)[
    "functionals"
]
estimates, bounds = np.array([(item["estimate"], item["error_bound"]) for item in averages]).T

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True, layout="constrained")
left.plot(x, y, ".", color="dimgray", markersize=3, label="blurred readings")
left.plot(x, recovered, label="recovered")
left.plot(x, evaluate_peaks(x), "k--", linewidth=1, label="truth")
right.errorbar(centers, estimates, bounds, fmt=".", capsize=3, label="certified bound")
right.plot(x, evaluate_peaks(x, WINDOW), "k--", linewidth=1, label="true average")
for axes, title in ((left, "Point values"), (right, "Window averages")):
    axes.set_title(title)
    axes.legend(loc="upper right", frameon=False, fontsize=8)
figure.savefig(arguments.output, dpi=110)
valid_count = np.sum(abs(estimates - evaluate_peaks(centers, WINDOW)) <= bounds)
print(f"{valid_count} of {len(centers)} bounds hold.")
