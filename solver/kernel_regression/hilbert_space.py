"""The Hilbert space of the unknown function, and the Riesz representers of functionals in it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from solver.common.cache import KeyPart
from solver.common.parallel import make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.functionals import Functional, Measures

TILE_ENTRIES = 40_000  # evaluated at once, so that temporaries stay in the CPU cache

type Estimands = np.ndarray | Sequence[Functional]
"""The quantities to estimate: the values at (q, d) points, or functionals."""


@dataclass(frozen=True)
class KernelParameters:
    """A kernel as it is reported. `length_scale` is one number if all axes share it."""

    name: str
    length_scale: float | tuple[float, ...]


@dataclass(frozen=True)
class Representers:
    """The representers of a batch of functionals L, with one row per functional."""

    sections: np.ndarray  # L φ_x, with one column per point x
    squared_norms: np.ndarray
    masses: np.ndarray  # L 1
    magnitudes: np.ndarray  # the sum of the norms of L's terms, which scales its rounding error

    def scale(self, row_weights: np.ndarray) -> Representers:
        """Return the representers for samples that are multiplied by `row_weights`."""
        return replace(self, sections=self.sections * row_weights)


@dataclass(frozen=True)
class HilbertSpace(ABC):
    """A sample at x is g(x) = <f, φ_x>. For a kernel, φ_x = k(·, x) and g is f."""

    @property
    def key(self) -> KeyPart:
        """Everything that determines the inner products."""
        return type(self).__name__, *astuple(self)

    @property
    def kernel_parameters(self) -> KernelParameters | None:
        return None

    @abstractmethod
    def compute_tile(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return <φ_x, φ_y> for each x in `left` and y in `right`."""

    @abstractmethod
    def compute_inner_products(self, measure: Measures, others: Measures) -> np.ndarray:
        """Return the inner product of the average under one `measure` with each of `others`."""

    def compute_section(self, measure: Measures, points: np.ndarray) -> np.ndarray:
        """Return the mean of each φ_x under one `measure`."""
        raise NotImplementedError

    def compute_diagonal(self, points: np.ndarray) -> np.ndarray:
        """Return |φ_x|²."""
        return np.ones(len(points))

    def sample_constant(self, points: np.ndarray) -> np.ndarray:
        """Return g at `points` for f = 1."""
        return np.ones(len(points))

    def compute_magnitude(self, measure: Measures) -> float:
        """Return an upper bound on the norm of the average under one `measure`."""
        return float(np.sqrt(self.compute_inner_products(measure, measure)[0]))

    def compute_gram(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Like `compute_tile`, for inputs of any size."""
        out = np.empty((len(left), len(right)))
        for rows in make_slices(len(left), max(TILE_ENTRIES // len(right), 4)):
            out[rows] = self.compute_tile(left[rows], right)
        return out

    def compute_representers(self, estimands: Estimands, points: np.ndarray) -> Representers:
        if isinstance(estimands, np.ndarray):
            diagonal, masses = self.compute_diagonal(estimands), self.sample_constant(estimands)
            sections = self.compute_gram(estimands, points)
            return Representers(sections, diagonal, masses, np.sqrt(diagonal))
        rows = map_parallel(lambda item: self._compute_representer(item, points), estimands)
        return Representers(*map(np.array, zip(*rows, strict=True)))

    def _sum_atoms(self, functional: Functional, points: np.ndarray) -> np.ndarray:
        """Return Σ atom_weights[j] <φ_atoms[j], φ_x> for each x in `points`."""
        atoms, total = functional.atoms, np.zeros(len(points))
        for rows in make_slices(len(atoms), max(TILE_ENTRIES // max(len(points), 1), 4)):
            report_progress("functionals", rows.start / len(atoms))
            total += functional.atom_weights[rows] @ self.compute_tile(atoms[rows], points)
        return total

    def _compute_representer(
        self, functional: Functional, points: np.ndarray
    ) -> tuple[np.ndarray, float, float, float]:
        """Return one row of each field of `Representers`."""
        atoms, atom_weights = functional.atoms, functional.atom_weights
        section = self._sum_atoms(functional, points)
        squared_norm = atom_weights @ self._sum_atoms(functional, atoms)
        mass = atom_weights @ self.sample_constant(atoms)
        magnitude = np.abs(atom_weights) @ np.sqrt(self.compute_diagonal(atoms))
        for index, (measures, weights) in enumerate(functional.averages):
            for row, weight in enumerate(weights):
                report_progress("functionals", row / len(weights))
                measure, later = measures[row : row + 1], functional.averages[index + 1 :]
                section += weight * self.compute_section(measure, points)
                # Each pair of terms is evaluated once, and counts twice.
                products = weights[row:] * self.compute_inner_products(measure, measures[row:])
                cross = products[1:].sum()
                cross += sum(w @ self.compute_inner_products(measure, m) for m, w in later)
                if len(atoms):
                    cross += atom_weights @ self.compute_section(measure, atoms)
                squared_norm += weight * (products[0] + 2 * cross)
                mass += weight
                magnitude += abs(weight) * self.compute_magnitude(measure)
        return section, float(squared_norm), float(mass), float(magnitude)
