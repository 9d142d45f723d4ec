"""Selects λ for the local method from sampled blocks of rows, which are treated as independent."""

from dataclasses import dataclass

import numpy as np

from solver.common.parallel import map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.marginal_likelihood import GRID, SpectralLikelihood
from solver.kernel_regression.preprocessing import Samples


@dataclass(frozen=True)
class PooledLikelihood(SpectralLikelihood):
    """`count` is the number of pooled rows, but the eigenvalues are those of G/n for all n rows.

    If `loo_errors` is present, λ minimizes it. On many rows, that is more accurate than the
    likelihood wherever the function is not a typical sample of the kernel's process.
    """

    loo_errors: np.ndarray | None = None  # mean squares, with one row per λ of GRID
    loo_variances: np.ndarray | None = None  # the σ² that those errors imply, likewise

    def _score_grid(self, noise: np.ndarray | None, penalize: bool = False) -> np.ndarray:
        if self.loo_errors is None or (noise is not None and not noise.all()):
            return super()._score_grid(noise, penalize)
        return self.loo_errors

    def estimate_process(self, noise: np.ndarray | None, row_count: int) -> tuple[float, float]:
        """Return the amplitude and the nugget of a single output of `row_count` rows."""
        index = self._score_grid(noise).argmin()
        nugget = row_count * GRID[index]
        if self.loo_variances is None:
            variance = GRID[index] * self._compute_quadratic_form(GRID[[index]]).item() / self.count
        else:
            variance = self.loo_variances[index].item()
        variance = max(variance, 0 if noise is None else noise.item() ** 2)
        return float(np.sqrt(variance / nugget)), float(nugget)


def pool_blocks(
    kernel: Kernel, samples: Samples, columns: list[int], blocks: list[np.ndarray], validate: bool
) -> PooledLikelihood:
    """Each block has a free offset, if one is fitted.

    With `validate`, the first half of each block, which must be its interior, is cross-validated.
    """

    def decompose_block(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        report_progress("spectrum")
        points, weights = samples.points[rows], samples.row_weights[rows]
        gram = kernel.compute_gram(points, points) * np.outer(weights, weights)
        basis = np.eye(len(rows))
        if samples.constant is not None:
            basis = np.linalg.qr(weights[:, None], "complete")[0][:, 1:]
        eigenvalues, vectors = np.linalg.eigh(basis.T @ gram @ basis)
        eigenvalues, vectors = np.maximum(eigenvalues, 0) / len(samples.points), basis @ vectors
        coordinates = vectors.T @ samples.values[np.ix_(rows, columns)]
        errors = np.zeros((2, len(GRID), len(columns)))
        if validate:
            inverse, interior = 1 / (eigenvalues[:, None] + GRID), vectors[: len(rows) // 2]
            precisions = np.square(interior) @ inverse
            for index, column in enumerate(coordinates.T):
                squares = np.square((interior * column) @ inverse / precisions)
                errors[:, :, index] = (
                    squares.mean(axis=0),
                    GRID * (squares * precisions).mean(axis=0),
                )
        return eigenvalues, coordinates, errors

    eigenvalues, coordinates, errors = zip(*map_parallel(decompose_block, blocks), strict=True)
    loo_errors, loo_variances = np.mean(errors, axis=0) if validate else (None, None)
    return PooledLikelihood(
        count=sum(map(len, eigenvalues)),
        kappa=1.0,
        eigenvalues=np.concatenate(eigenvalues),
        coordinates=np.concatenate(coordinates),
        residual_energy=np.zeros(len(columns)),
        loo_errors=loo_errors,
        loo_variances=loo_variances,
    )
