"""Spectral filters: the gain s(t) that replaces 1/t for each eigenvalue t of G/n.

kappa = trace(G)/n is an upper bound on t. Filters are evaluated on u = t/kappa and λ/kappa.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from solver.common.progress import report_progress

MIN_EIGENVALUE = 1e-13  # relative to kappa; smaller eigenvalues are rounding error
MAX_NU_ITERATIONS = 10_000


@dataclass(frozen=True)
class SpectralFilter(ABC):
    """With neither `regularization` (λ) nor `iterations`, λ is selected from the data.

    `order` applies to iterated Tikhonov, `nu` to the ν-method, and `iterations` to that and to
    Landweber iteration.
    """

    regularization: float | None = None
    order: int = 2
    iterations: int | None = None
    nu: float = 1.0

    is_interpolating = False
    is_posterior_mean = False  # of a Gaussian process

    @abstractmethod
    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """Return kappa · s(t), with one row per entry of the column `relative` = λ/kappa."""

    def _round_regularization(self, lambdas: np.ndarray, kappa: float) -> np.ndarray:
        return np.maximum(lambdas, MIN_EIGENVALUE * kappa)

    def get_fixed_regularization(self, kappa: float) -> float | None:
        """Return λ, if the options determine it."""
        return self.regularization

    def is_at_iteration_limit(self, regularization: float, kappa: float) -> bool:
        return False

    def compute_gains(
        self, t: np.ndarray, kappa: float, lambdas: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest admissible λ to each of `lambdas`, and one row s(t) per λ."""
        gains = self._evaluate(np.clip(t / kappa, 1e-30, 1), _to_relative(lambdas, kappa)[:, None])
        return self._round_regularization(lambdas, kappa), gains / kappa


def _to_relative(lambdas: np.ndarray, kappa: float) -> np.ndarray:
    return np.clip(lambdas / kappa, MIN_EIGENVALUE, 1e100)


class Tikhonov(SpectralFilter):
    is_posterior_mean = True

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return 1 / (u + relative)


class IteratedTikhonov(SpectralFilter):
    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return -np.expm1(-self.order * np.log1p(u / relative)) / u


class Showalter(SpectralFilter):
    """Gradient flow, stopped at time 1/λ."""

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return -np.expm1(-u / relative) / u


class Cutoff(SpectralFilter):
    """Truncated eigendecomposition."""

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return 1 / u

    def compute_gains(
        self, t: np.ndarray, kappa: float, lambdas: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        lambdas, gains = super().compute_gains(t, kappa, lambdas)
        return lambdas, np.where(t >= lambdas[:, None], gains, 0)


class Interpolation(SpectralFilter):
    """The pseudoinverse: a cutoff at MIN_EIGENVALUE, reported as λ = 0."""

    is_interpolating = True

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return np.tile((u >= MIN_EIGENVALUE) / u, (len(relative), 1))

    def _round_regularization(self, lambdas: np.ndarray, kappa: float) -> np.ndarray:
        return np.zeros(len(lambdas))

    def get_fixed_regularization(self, kappa: float) -> float:
        return 0.0


class Landweber(SpectralFilter):
    """Gradient descent, stopped after kappa/λ steps."""

    step_exponent = 1  # λ = kappa / steps**step_exponent

    def _count_steps(self, relative: np.ndarray) -> np.ndarray:
        return np.maximum(np.rint(1 / relative), 1)

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        return -np.expm1(self._count_steps(relative) * np.log1p(-np.minimum(u, 1 - 1e-16))) / u

    def _round_regularization(self, lambdas: np.ndarray, kappa: float) -> np.ndarray:
        return kappa / self._count_steps(_to_relative(lambdas, kappa)) ** self.step_exponent

    def get_fixed_regularization(self, kappa: float) -> float | None:
        steps = self.iterations
        return self.regularization if steps is None else kappa / steps**self.step_exponent


class NuMethod(Landweber):
    """Brakhage's ν-method: accelerated Landweber iteration, stopped after √(kappa/λ) steps."""

    step_exponent = 2

    def _count_steps(self, relative: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(relative**-0.5), 1, MAX_NU_ITERATIONS)

    def is_at_iteration_limit(self, regularization: float, kappa: float) -> bool:
        return self.iterations is None and regularization <= kappa / MAX_NU_ITERATIONS**2

    def _evaluate(self, u: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """Evaluate the polynomial p_k(u) for every step count k in one run of the recurrence."""
        steps, nu = self._count_steps(relative[:, 0]).astype(int), self.nu
        k = np.arange(2, steps.max() + 1, dtype=np.float64)
        divisor = (k + 2 * nu - 1) * (2 * k + 4 * nu - 1)
        momenta = (k - 1) * (2 * k - 3) * (2 * k + 2 * nu - 1) / (divisor * (2 * k + 2 * nu - 3))
        rates = 4 * (2 * k + 2 * nu - 1) * (k + nu - 1) / divisor

        p = np.full(len(u), (4 * nu + 2) / (4 * nu + 1))
        increment, out, completed = p.copy(), np.empty((len(steps), len(u))), 1
        for row in np.argsort(steps):
            report_progress("filter", completed / steps.max())
            span = slice(completed - 1, steps[row] - 1)
            for momentum, rate in zip(momenta[span].tolist(), rates[span].tolist(), strict=True):
                increment *= momentum
                increment += rate * (1 - u * p)
                p += increment
            out[row], completed = p, steps[row]
        return out


SPECTRAL_FILTERS: frozendict[str, type[SpectralFilter]] = frozendict(
    tikhonov=Tikhonov,
    iterated_tikhonov=IteratedTikhonov,
    cutoff=Cutoff,
    landweber=Landweber,
    nu_method=NuMethod,
    showalter=Showalter,
    interpolation=Interpolation,
)
