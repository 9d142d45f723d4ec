"""The six radial kernels, as functions of r² = |(x - y)/length_scale|², with k(x, x) = 1."""

from dataclasses import dataclass
from functools import cache, partial
from math import gamma

import numpy as np
from scipy.spatial.distance import cdist

from solver.common.parallel import make_slices
from solver.kernel_regression.compact_integrals import average_compact_kernel
from solver.kernel_regression.functionals import Measures, Windows
from solver.kernel_regression.gaussian_integrals import average_gaussians
from solver.kernel_regression.hilbert_space import TILE_ENTRIES, HilbertSpace, KernelParameters

MATERN_ORDERS = frozendict(matern12=0.5, matern32=1.5, matern52=2.5)
SMOOTHNESS = frozendict(MATERN_ORDERS, wendland=1.5)
# exp(-MAX_EXPONENT) is negligible, yet its cube is not subnormal, which would be slow.
MAX_EXPONENT = 230.0


def _get_wendland_terms(squared: np.ndarray, dimension: int) -> tuple[np.ndarray, int]:
    """Return r, clipped to the support, and the exponent."""
    return np.sqrt(np.minimum(squared, 1)), max(4, dimension // 2 + 3)


def _compute_decay(exponent: np.ndarray) -> np.ndarray:
    out = np.negative(exponent)
    return np.exp(out, out=out)


def _compute_matern_argument(name: str, squared: np.ndarray) -> np.ndarray:
    s = np.minimum(squared, MAX_EXPONENT**2 / (2 * MATERN_ORDERS[name]))
    s *= 2 * MATERN_ORDERS[name]
    return np.sqrt(s, out=s)


def evaluate_profile(name: str, squared: np.ndarray, dimension: int) -> np.ndarray:
    """Return the kernel `name` at r² = `squared`."""
    if name == "gaussian":
        return _compute_decay(np.minimum(squared / 2, MAX_EXPONENT))
    if name == "inverse_multiquadric":
        return 1 / np.sqrt(1 + squared)
    if name == "wendland":
        r, power = _get_wendland_terms(squared, dimension)
        return (1 - r) ** power * (power * r + 1)
    s = _compute_matern_argument(name, squared)
    k = _compute_decay(s)
    if name == "matern52":
        s *= s * (1 / 3) + 1
    if name != "matern12":
        s += 1
        k *= s
    return k


def evaluate_slope(name: str, squared: np.ndarray, k: np.ndarray, dimension: int) -> np.ndarray:
    """Return -2 dk/d(r²), given `k`. Times one axis's term of r², it is dk/d log(its scale)."""
    if name == "gaussian":
        return k
    if name == "inverse_multiquadric":
        return k * k * k
    if name == "wendland":
        r, power = _get_wendland_terms(squared, dimension)
        return power * (power + 1) * (1 - r) ** (power - 1)
    s = _compute_matern_argument(name, squared)
    if name == "matern12":
        return np.divide(k, s, out=np.zeros_like(k), where=s > 1e-9)
    if name == "matern32":
        return 3 * k / (1 + s)
    return 5 * k * (1 + s) / (3 + s * (3 + s))


def get_rate_order(name: str, dimension: int) -> float | None:
    """Return the Sobolev order of the kernel's space, or None if convergence is exponential."""
    return SMOOTHNESS[name] + dimension / 2 if name in SMOOTHNESS else None


@cache
def get_gaussian_mixture(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return widths q and weights with k(r) = Σ weight · exp(-r²/q²), to rounding error.

    This is the trapezoid rule in log u for a gamma-distributed mixing variable u.
    """
    if name == "gaussian":
        return np.array([np.sqrt(2)]), np.ones(1)
    shape = MATERN_ORDERS.get(name, 0.5)
    u = np.exp(np.arange(np.floor(-148 / shape), 16) / 4)
    widths = np.sqrt(2 * u / shape) if name in MATERN_ORDERS else 1 / np.sqrt(u)
    return widths, u**shape * np.exp(-u) / (4 * gamma(shape))


@dataclass(frozen=True)
class Kernel(HilbertSpace):
    """The reproducing kernel Hilbert space of a radial kernel with one length scale per axis."""

    name: str
    scales: tuple[float, ...]

    @property
    def kernel_parameters(self) -> KernelParameters:
        is_isotropic = len(set(self.scales)) == 1
        return KernelParameters(self.name, self.scales[0] if is_isotropic else self.scales)

    def compute_tile(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        # Differences are taken before scaling, so that points far from 0 lose no digits.
        squared = cdist(left, right, "sqeuclidean", w=np.power(self.scales, -2.0))
        return evaluate_profile(self.name, squared, len(self.scales))

    def compute_section(self, measure: Measures, points: np.ndarray) -> np.ndarray:
        return self.compute_inner_products(measure, Windows.from_points(points))

    def compute_inner_products(self, measure: Measures, others: Measures) -> np.ndarray:
        if self.name == "wendland":
            profile = partial(evaluate_profile, self.name, dimension=1)
            average = partial(average_compact_kernel, profile, self.scales[0], measure)
            return np.concatenate([average(others[b]) for b in make_slices(len(others), 1024)])
        widths, weights = get_gaussian_mixture(self.name)
        q = np.outer(widths, self.scales)
        batches = make_slices(len(others), TILE_ENTRIES // len(q))
        return np.concatenate([weights @ average_gaussians(measure, others[b], q) for b in batches])

    def compute_magnitude(self, measure: Measures) -> float:
        return 1.0
