"""The local method: each estimate is an exact fit to one patch, and other rows have weight 0.

The filter acts on the patch's Gram matrix divided by the total row count n, so λ and an iteration
count mean what they do in a global fit. The power function is exact for these weights.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from solver.common.arrays import TINY
from solver.common.parallel import CORE_COUNT, make_slices, map_parallel
from solver.common.progress import report_progress
from solver.kernel_regression.coordinates import compute_quadrature
from solver.kernel_regression.filters import SpectralFilter
from solver.kernel_regression.functionals import Functional
from solver.kernel_regression.hilbert_space import Estimands, HilbertSpace
from solver.kernel_regression.hyperparameter_search import Hyperparameters
from solver.kernel_regression.kernels import Kernel
from solver.kernel_regression.marginal_likelihood import SpectralLikelihood
from solver.kernel_regression.noise_field import calibrate_quantile
from solver.kernel_regression.patches import (
    PATCH_SIZES,
    PROBE_COUNT,
    PatchLayout,
    compute_whitening,
)
from solver.kernel_regression.smoother import (
    BATCH_ENTRIES,
    EstimateTerms,
    OutputGroup,
    Smoother,
    compute_power_function,
)

FUNCTIONAL_PATCH_ROWS = 1536
MAX_FUNCTIONAL_WORK = 4e11  # functionals times the rows of their patches, cubed
MAX_LARGE_PATCH_THREADS = 2  # each holds several matrices of up to 75 MB


@dataclass
class LocalSmoother(Smoother):
    """`pilot` standardizes the residuals of a single output, unless the bound is certified.

    `build_global` returns a low-rank smoother of given values, for averages over many patches.
    """

    space: Kernel
    layout: PatchLayout
    patch_size: int = field()
    values: np.ndarray
    row_weights: np.ndarray
    center: bool
    filter: SpectralFilter
    likelihood: SpectralLikelihood
    build_global: Callable[[np.ndarray], Smoother]
    pilot: Hyperparameters | None = None
    points: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.points = self.layout.points
        self._single_patch: _Patch | None = None

    def _get_cell_patch(self, cell: int) -> _Patch:
        """A patch of all rows is kept, because every step would factorize it again."""
        if self.patch_size < len(self.points):
            return _Patch(self, self.layout.select_cell_patch(cell, self.patch_size))
        if self._single_patch is None or self._single_patch.smoother is not self:
            self._single_patch = _Patch(self, np.arange(len(self.points)))
        return self._single_patch

    @cached_property
    def _probe_cells(self) -> np.ndarray:
        count = 4 * PROBE_COUNT if self.patch_size <= PATCH_SIZES[2] else 1
        return np.unique(self.layout.find_cells(self.points[:count], self.patch_size))

    def get_checked_rows(self) -> np.ndarray:
        return np.concatenate(
            [self.layout.get_cell_rows(c, self.patch_size) for c in self._probe_cells]
        )

    def compute_effective_dimension(self, group: OutputGroup) -> float:
        """Extrapolate the mean leverage of the rows of a few cells."""

        def measure_cell(cell: int) -> np.ndarray:
            patch = self._get_cell_patch(cell)
            count = len(self.layout.get_cell_rows(cell, self.patch_size))
            return patch.compute_leverages(min(count, PATCH_SIZES[0]), group.regularization)

        leverages = np.concatenate(map_parallel(measure_cell, self._probe_cells))
        return float(len(self.points) * leverages.mean())

    def compute_residuals(self, group: OutputGroup, rows: np.ndarray) -> np.ndarray:
        estimates = self.compute_terms(self.points[rows], [group]).estimates
        return (self.values[rows] - estimates * self.row_weights[rows, None])[:, group.columns]

    def compute_reading_quantile(self, column: int, confidence: float) -> float:
        def measure_cell(cell: int) -> np.ndarray:
            squares = self._get_cell_patch(cell).squared_residuals
            return squares / max(squares.mean(), TINY)

        squares = np.concatenate(map_parallel(measure_cell, self._probe_cells))
        return calibrate_quantile(squares, self.patch_size, confidence)

    def compute_terms(self, estimands: Estimands, groups: list[OutputGroup]) -> EstimateTerms:
        (group,) = groups
        out = EstimateTerms.allocate(len(estimands), self.values.shape[1])
        if len(estimands) and isinstance(estimands, np.ndarray):
            self._fill_queries(estimands, group, out)
        elif len(estimands):
            out = self._compute_global_terms(estimands, group)
            size = min(
                FUNCTIONAL_PATCH_ROWS, int((MAX_FUNCTIONAL_WORK / len(estimands)) ** (1 / 3))
            )
            for index, functional in enumerate(estimands):
                report_progress("functionals", index / len(estimands))
                self._improve_functional(functional, size, group, out[index : index + 1])
        return out

    def _fill_queries(self, queries: np.ndarray, group: OutputGroup, out: EstimateTerms) -> None:
        cells = self.layout.find_cells(queries, self.patch_size)
        order = np.argsort(cells, kind="stable")
        by_cell = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)

        def fill_chunk(chunk: list[np.ndarray]) -> None:
            for index, members in enumerate(chunk):
                report_progress("bounds", index / len(chunk))
                patch = self._get_cell_patch(cells[members[0]])
                for batch in make_slices(len(members), BATCH_ENTRIES // self.patch_size):
                    out[members[batch]] = patch.compute_terms(queries[members[batch]], group)

        count = CORE_COUNT if self.patch_size <= PATCH_SIZES[-1] else MAX_LARGE_PATCH_THREADS
        map_parallel(fill_chunk, [by_cell[start::count] for start in range(count)])

    def _compute_global_terms(self, functionals: Estimands, group: OutputGroup) -> EstimateTerms:
        smoother = self.build_global(self.values)
        eigenvalues, lambdas = smoother.likelihood.eigenvalues, np.array([group.regularization])
        gains = self.filter.compute_gains(eigenvalues, 1.0, lambdas)[1][0]
        low_rank = OutputGroup(group.columns, gains, group.regularization, group.error_space)
        return smoother.compute_terms(functionals, [low_rank])

    def _improve_functional(
        self, functional: Functional, size: int, group: OutputGroup, out: EstimateTerms
    ) -> None:
        """Replace the one row of `out` by each local estimate with a lower expected error."""
        nodes, weights = compute_quadrature(functional)
        candidates = []
        # With more atoms, a shared patch would give each far fewer rows than its own does.
        if len(functional.atoms) * self.patch_size <= 2 * size:
            patch = _Patch(self, self.layout.select_node_patch(nodes, size))
            candidates.append(patch.compute_terms([functional], group))
        if not functional.averages:
            candidates.append(self.compute_terms(nodes, [group]).sum_rows(weights))
        nugget = len(self.points) * group.regularization

        def compute_risk(terms: EstimateTerms) -> float:
            return terms.power_function[0, 0] ** 2 + nugget * terms.weight_norms[0, 0] ** 2

        out[:] = min([out, *candidates], key=compute_risk)


class _Patch:
    """The rows of one patch, and the factorizations that its estimates share."""

    def __init__(self, smoother: LocalSmoother, rows: np.ndarray) -> None:
        self.smoother, self.points = smoother, smoother.points[rows]
        self.values, self.weights = smoother.values[rows], smoother.row_weights[rows]
        self._grams: dict[HilbertSpace, np.ndarray] = {}
        self._whitenings: dict[tuple[HilbertSpace, float], np.ndarray] = {}

    def _get_gram(self, space: HilbertSpace) -> np.ndarray:
        if space not in self._grams:
            gram = self._grams[space] = space.compute_gram(self.points, self.points)
            gram *= self.weights
            gram *= self.weights[:, None]
        return self._grams[space]

    def _get_whitening(self, space: HilbertSpace, nugget: float) -> np.ndarray:
        if (space, nugget) not in self._whitenings:
            self._whitenings[space, nugget] = compute_whitening(self._get_gram(space), nugget)
        return self._whitenings[space, nugget]

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self._get_gram(self.smoother.space))

    @cached_property
    def squared_residuals(self) -> np.ndarray:
        """The squared leave-one-out residuals of the pilot, over their variances under it."""
        pilot = self.smoother.pilot
        assert pilot is not None
        whitening = self._get_whitening(pilot.kernel, pilot.nugget)
        whitened, constant = whitening @ self.values[:, 0], whitening @ self.weights
        whitened -= constant * (constant @ whitened) / (constant @ constant)
        precisions = np.einsum("ij,ij->j", whitening, whitening)
        return np.square(whitened @ whitening) / precisions / max(pilot.amplitude**2, TINY)

    def _apply_filter(self, sections: np.ndarray, regularization: float) -> np.ndarray:
        smoother, count = self.smoother, len(self.smoother.points)
        if smoother.filter.is_posterior_mean:
            whitening = self._get_whitening(smoother.space, count * regularization)
            return sections @ whitening.T @ whitening
        (eigenvalues, vectors), lambdas = self._spectrum, np.array([regularization])
        gains = smoother.filter.compute_gains(eigenvalues / count, 1.0, lambdas)[1][0]
        return (sections @ vectors * (gains / count)) @ vectors.T

    def compute_leverages(self, count: int, regularization: float) -> np.ndarray:
        """Return the weight of each of the first `count` rows in its own estimate."""
        sections = self._get_gram(self.smoother.space)[:count]
        return self._apply_filter(sections, regularization).diagonal()

    def compute_terms(self, estimands: Estimands, group: OutputGroup) -> EstimateTerms:
        smoother, a = self.smoother, self.weights
        representers = smoother.space.compute_representers(estimands, self.points).scale(a)
        w = self._apply_filter(representers.sections, group.regularization)
        if smoother.center:
            w += np.outer((representers.masses - w @ a) / (a @ a), a)
        if group.error_space != smoother.space:
            representers = group.error_space.compute_representers(estimands, self.points).scale(a)
        quadratic = np.vecdot(w @ self._get_gram(group.error_space), w)
        out = EstimateTerms.allocate(len(w), self.values.shape[1])
        out.estimates[:], out.masses[:, 0] = w @ self.values, representers.masses
        out.power_function[:] = compute_power_function(w, representers, quadratic, a)[:, None]
        variance = np.vecdot(w, w)
        out.weight_norms[:] = np.sqrt(variance)[:, None]
        if smoother.pilot:
            squares = self.squared_residuals
            out.residual_ratios[:, 0] = np.sqrt(np.square(w) @ squares / (variance + TINY))
            out.noise_ratios[:] = np.sqrt(squares[: smoother.patch_size].mean())
        return out
