"""Plots a fit with its error band. Start `fraclap serve` first."""

import argparse

import httpx
import matplotlib.pyplot as plt
import numpy as np


def evaluate_truth(x: np.ndarray) -> np.ndarray:
    return np.sin(7 * x) + 0.8 * (x > 0.8)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--url", default="http://127.0.0.1:8000")
parser.add_argument("--output", default="regression-band.png")
arguments = parser.parse_args()

generator = np.random.default_rng(0)
x = np.concatenate([generator.uniform(0, 0.35, 70), generator.uniform(0.5, 1, 110)])
y = evaluate_truth(x) + generator.normal(0, 0.08, len(x))
grid = np.linspace(0, 1, 500)
request = {"points": x.tolist(), "values": y.tolist(), "queries": grid.tolist()}
response = httpx.post(f"{arguments.url}/v1/kernel-regression", json=request)
result = response.raise_for_status().json()
fit, bound = np.array([result["predictions"], result["error_bounds"]])

figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
axes.fill_between(grid, fit - bound, fit + bound, alpha=0.25, label="estimated 95% bound")
axes.plot(grid, fit, label="fit")
axes.plot(grid, evaluate_truth(grid), "k--", linewidth=1, label="truth")
axes.plot(x, y, ".", color="dimgray", markersize=3, label="readings")
axes.legend(loc="lower left", frameon=False)
figure.savefig(arguments.output, dpi=110)
coverage = np.mean(abs(fit - evaluate_truth(grid)) <= bound)
print(f"The band contains the true value at {coverage:.1%} of the queries.")
