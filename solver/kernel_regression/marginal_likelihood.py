"""Estimates of λ, noise and amplitude from the marginal likelihood of a Gaussian process."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from solver.kernel_regression.filters import SpectralFilter

GRID = 10 ** (np.arange(-104, 17) / 8)  # candidates for λ/kappa
PRIOR_EXPONENTS = (1, 1.25, 1.5, 2, 2.5, 3, 4)  # of the eigenvalues, in an inverse problem


def compute_nugget_penalty(log_nugget: np.ndarray | float) -> np.ndarray:
    """Return -2 log density of a weak prior against zero noise and zero signal.

    The likelihood of a few rows is often flat towards either, and both would give a bound of zero
    width. The prior is -log(σ²A²/(σ² + A²)) for noise σ and amplitude A. This is its term in the
    nugget σ²/A²; the other term, -log A², is equivalent to counting one row fewer.
    """
    return np.logaddexp(0, -log_nugget)


@dataclass(frozen=True)
class SpectralLikelihood:
    """The values in the eigenbasis of G/n. Each `noise` argument is σ per output, if known."""

    count: int
    kappa: float  # trace(G)/n
    eigenvalues: np.ndarray
    coordinates: np.ndarray  # (eigenvalues, outputs)
    residual_energy: np.ndarray  # the squared norm of each output outside the eigenbasis

    def _compute_quadratic_form(self, lambdas: np.ndarray) -> np.ndarray:
        """Return Q = yᵀ(G/n + λ)⁻¹y, with one row per λ."""
        inside = (1 / (self.eigenvalues + lambdas[:, None])) @ np.square(self.coordinates)
        return inside + self.residual_energy / lambdas[:, None]

    def _score_grid(self, noise: np.ndarray | None, penalize: bool = False) -> np.ndarray:
        """Return -2 log marginal likelihood, with one row per λ of GRID."""
        grid = GRID * self.kappa
        quadratic = np.maximum(self._compute_quadratic_form(grid) * self.kappa, 1e-250)
        misfit = GRID[:, None] * quadratic
        if noise is None:
            score = self.count * np.log(misfit)
        else:
            score = misfit / np.maximum(noise, 1e-100) ** 2
            score[1:, noise == 0] = np.inf
        score += np.log1p(self.eigenvalues / grid[:, None]).sum(axis=1)[:, None]
        if penalize:
            variance = quadratic if noise is None else 1 / GRID[:, None]
            score += compute_nugget_penalty(np.log(self.count * GRID))[:, None] - np.log(variance)
        return score

    def select_regularization(self, noise: np.ndarray | None, penalize: bool = False) -> np.ndarray:
        """Return the λ of maximum marginal likelihood for each output."""
        return self.kappa * GRID[self._score_grid(noise, penalize).argmin(axis=0)]

    def _select_prior(
        self, noise: np.ndarray | None, is_inverse: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the signal and noise variances per coordinate, up to a factor; a row per output.

        An operator's own prior models f as white noise, and so undersmooths. In an inverse problem
        the signal variance may therefore decay as a higher power of the eigenvalues.
        """
        largest, exponents = self.eigenvalues.max(), PRIOR_EXPONENTS if is_inverse else [1]
        priors = largest * (self.eigenvalues / largest) ** np.array(exponents)[:, None]
        scores = np.vstack([replace(self, eigenvalues=p)._score_grid(noise) for p in priors])
        prior_index, grid_index = np.divmod(scores.argmin(axis=0), len(GRID))
        return priors[prior_index], self.kappa * GRID[grid_index, None]

    def estimate_inverse_noise(self) -> np.ndarray:
        """Return each output's σ in an inverse problem, where a white f could absorb all noise."""
        signal, lambdas = self._select_prior(None, is_inverse=True)
        variance = (np.square(self.coordinates.T) * (lambdas / (signal + lambdas))).mean(axis=1)
        return np.maximum(np.sqrt(variance), self.estimate_levels(None)[1])

    def estimate_levels(self, noise: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's prior standard deviation per unit of |φ_x|, and its σ."""
        lambdas = self.select_regularization(noise, penalize=True)
        amplitude = np.sqrt(np.diagonal(self._compute_quadratic_form(lambdas))) / self.count
        ratio = np.sqrt(self.count * lambdas)
        if noise is None:
            return amplitude, amplitude * ratio
        return np.maximum(amplitude, noise / ratio), noise

    def tune_filter(
        self, spectral_filter: SpectralFilter, noise: np.ndarray | None, is_inverse: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's λ and its row of gains.

        The λ whose fit is closest to the posterior mean minimizes the expected squared error: that
        of g at the samples, or that of f in an inverse problem. For a kernel, Tikhonov at the
        maximum-likelihood λ is that mean.
        """
        t, kappa, estimates = self.eigenvalues, self.kappa, self.select_regularization(noise)
        if spectral_filter.is_posterior_mean and not is_inverse:
            return spectral_filter.compute_gains(t, kappa, estimates)
        # A much smaller λ is never optimal, and would cost an iterative filter many steps.
        grid, lower_limits = GRID * kappa, estimates / 12
        grid = grid[grid > lower_limits.min()]
        lambdas, gains = spectral_filter.compute_gains(t, kappa, grid)
        weights = np.square(self.coordinates.T) * (t / kappa) ** (1 if is_inverse else 2)
        signal, noise_variance = self._select_prior(noise, is_inverse)
        optimal = signal / (signal + noise_variance) / np.maximum(t, 1e-30 * kappa)
        risks = [np.square((gains - s) * kappa) @ w for s, w in zip(optimal, weights, strict=True)]
        best = np.where(grid > lower_limits[:, None], risks, np.inf).argmin(axis=1)
        return lambdas[best], gains[best]

    def compute_min_norm(self, noise: np.ndarray, constant: np.ndarray | None) -> np.ndarray:
        """Return a lower bound on the norm of any f that fits each output to within `noise`.

        Q/n is the minimum of |f|² + |y - g|²/(nλ) over f, and the noise exceeds the energy allowed
        here with probability 1e-6. `constant` holds the coordinates of a free offset.
        """
        grid = GRID[16::4] * self.kappa
        quadratic = self._compute_quadratic_form(grid) * (1 - 1e-3)  # allows for eigenvalue error
        if constant is not None:
            weighted = constant / (self.eigenvalues + grid[:, None])
            quadratic -= np.square(weighted @ self.coordinates) / (weighted @ constant)[:, None]
        noise_energy = chdtri(self.count, 1e-6) * np.square(noise) / grid[:, None]
        return np.sqrt(np.maximum((quadratic - noise_energy).max(axis=0), 0) / self.count)
