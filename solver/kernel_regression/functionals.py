"""Linear functionals: weighted sums of point values, box averages and Gaussian windows."""

from dataclasses import dataclass
from typing import Self

import numpy as np


class RowArrays:
    """Base of dataclasses whose fields are arrays with the same number of rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: slice | np.ndarray, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)


@dataclass(frozen=True)
class Boxes(RowArrays):
    """Uniform probability measures, one per row."""

    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Windows(RowArrays):
    """Normal probability measures, one per row. `width` is the standard deviation per axis."""

    center: np.ndarray
    width: np.ndarray

    @classmethod
    def from_points(cls, points: np.ndarray, width: float = 0.0) -> Self:
        """Return windows of equal `width`. Width 0 gives Dirac measures."""
        return cls(points, np.broadcast_to(width, points.shape))


type Measures = Boxes | Windows


@dataclass(frozen=True)
class Functional:
    """L f = Σ atom_weights[j] g(atoms[j]) + Σ weight · (mean of f under a measure).

    g is the sampled function: f itself, or its image under an operator. `averages` has one pair of
    measures and weights per type of measure.
    """

    atoms: np.ndarray
    atom_weights: np.ndarray
    averages: tuple[tuple[Measures, np.ndarray], ...] = ()
