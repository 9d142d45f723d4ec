"""Minimizes the energy over a basis of eigenvectors by pivoted QR, which is stable at any s.

With w_k = (λ_k / λ_2)^(−s/2), and Z an orthonormal basis of the zero-sum vectors on the labeled
set S, factorize diag(w) Ψ[S]ᵀ Z = Q R with column pivoting. Then

    u = c + Ψ diag(w) Q R⁻ᵀ Zᵀ y.

The rows decrease in norm, so pivoted QR preserves the relative accuracy of each.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from solver.common.arrays import make_generator
from solver.common.lapack import factorize_pivoted_qr, solve_triangular
from solver.common.parallel import multiply_parallel
from solver.methods.covariance import MIN_RELATIVE_ERROR, Engine, compute_max_abs
from solver.methods.types import Solution
from solver.spectrum.eigenpairs import EPS
from solver.spectrum.laplacian import MAX_EIGENVALUE, Laplacian

TWIN_RTOL = 64 * EPS
MIN_TWIN_DIFFERENCE = 1e-9  # smaller differences between the targets of twins are rounding


def find_twin_groups(laplacian: Laplacian, nodes: np.ndarray) -> np.ndarray:
    """Return a group index per node, equal for twins: nodes with the same weighted neighbors."""
    rows, sqrt_degree = laplacian.matrix[nodes], laplacian.sqrt_degree[nodes]
    block = rows[:, nodes].toarray()
    # For twins, e_i − e_j is an eigenvector. Test this against a random vector.
    probe = make_generator().uniform(1, 2, laplacian.size)
    image, entries, diagonal = rows @ probe, probe[nodes], np.diag(block)[:, None]
    defect = (image[:, None] - image) - (diagonal - block) * (entries[:, None] - entries)
    twins = np.abs(defect) <= TWIN_RTOL * diagonal
    twins &= np.abs(sqrt_degree[:, None] / sqrt_degree - 1) <= TWIN_RTOL
    return csgraph.connected_components(sparse.csr_array(twins), directed=False)[1]


class SpectralSolver:
    """Uses the constant and the engine's `count` next eigenvectors."""

    def __init__(self, engine: Engine, nodes: np.ndarray, s: float, count: int) -> None:
        self._engine, self._nodes, self._s, spectrum = engine, nodes, s, engine.spectrum
        self._eigenvalues, self._vectors = spectrum.values[:count], spectrum.vectors[:, :count]
        self._weights = (self._eigenvalues[0] / self._eigenvalues) ** (s / 2)
        self._errors = spectrum.max_errors[:count]
        self._is_complete = count == engine.laplacian.size - 1
        if not self._is_complete:
            # Kept eigenvectors mix with the first excluded one, in inverse proportion to the gap.
            excluded = np.append(spectrum.values, spectrum.next_eigenvalue)[count]
            gaps = np.maximum(excluded - self._eigenvalues, EPS)
            self._errors = self._errors * (1 + excluded / gaps)
        # Twins differ by an exact eigenvector, which rounding would leak into the low modes.
        # So only their mean is solved for, and their differences are added back unchanged.
        self._group = find_twin_groups(engine.laplacian, nodes)
        members = sparse.csr_array((np.ones(len(nodes)), (self._group, np.arange(len(nodes)))))
        self._average = members / members.sum(axis=1)[:, None]

    def _solve_whitened(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the amplitudes of the modes, each divided by its weight."""
        if len(rows) == 1:
            return np.zeros((len(self._weights), targets.shape[1]))
        contrasts = linalg.helmert(len(rows))
        design = (contrasts @ rows * self._weights).T
        q, r, order = factorize_pivoted_qr(design)
        right = (contrasts @ targets)[order]
        return q @ solve_triangular(r, right, lower=False, transpose=True)

    def solve(self, targets: np.ndarray, tolerance: float) -> Solution:
        vectors, lowest = self._vectors, self._eigenvalues[0]
        rows, means = self._average @ vectors[self._nodes], self._average @ targets
        whitened = self._solve_whitened(rows, means)
        amplitudes = self._weights[:, None] * whitened
        values = multiply_parallel(vectors, amplitudes) + (means - rows @ amplitudes).mean(axis=0)
        residual_norm = compute_max_abs(self._average @ values[self._nodes] - means)
        differences = targets - means[self._group]
        values[self._nodes] = targets

        sensitivity, generator = 0.0, make_generator()
        for _ in range(2):
            perturbed = rows + self._errors * generator.uniform(-1, 1, rows.shape)
            change = self._weights[:, None] * self._solve_whitened(perturbed, means) - amplitudes
            change = vectors @ change - (rows @ change).mean(axis=0)
            sensitivity = max(sensitivity, compute_max_abs(change))
        # The eigenpairs are exact for a Laplacian that differs from this one by rounding.
        backward_error = MIN_RELATIVE_ERROR + 2 * EPS * (4 + self._s) * MAX_EIGENVALUE / lowest
        error = 10 * (sensitivity + residual_norm) + backward_error * compute_max_abs(values)
        error += float((self._errors @ np.abs(amplitudes)).max())
        if not self._is_complete and compute_max_abs(differences) > tolerance:
            error = np.inf  # the eigenvector that separates the twins is not in the basis

        energies = (whitened**2).sum(axis=0) * (lowest / self._engine.cutoff) ** self._s
        energies += self._compute_twin_energies(differences)
        return Solution(values, error, energies, energies)

    def _compute_twin_energies(self, differences: np.ndarray) -> np.ndarray:
        laplacian = self._engine.laplacian
        twins = np.flatnonzero(np.bincount(self._group)[self._group] > 1)
        nodes = self._nodes[twins]
        scaled = differences[twins] * laplacian.sqrt_degree[nodes, None]
        image = laplacian.matrix[nodes][:, nodes] @ scaled
        is_nonzero = np.abs(scaled) > MIN_TWIN_DIFFERENCE
        eigenvalues = np.divide(image, scaled, out=np.zeros_like(image), where=is_nonzero)
        return ((np.abs(eigenvalues) / self._engine.cutoff) ** self._s * scaled**2).sum(axis=0)
