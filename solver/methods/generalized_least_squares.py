"""Generalized least squares on the labeled nodes.

With modes Ψ of prior precisions π, a constant c with a flat prior, and a remainder M = C Cᵀ, solve

    min ‖C⁻¹(y − Ψβ − c)‖² + Σ π_k β_k².

The precisions only scale rows and columns, so QR stays accurate however widely they range.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np

from solver.common.arrays import TINY
from solver.common.lapack import invert_lower_triangular, solve_triangular


def factorize_cholesky(matrix: np.ndarray, rtol: float) -> np.ndarray:
    """Return the lower factor, with the least diagonal jitter that works, up to `rtol`."""
    scale = float(np.abs(np.diag(matrix)).mean())
    for jitter in (0.0, 1e-14, 1e-11, 1e-8, 1e-3 * rtol, rtol):
        shifted = matrix.copy(order="F")
        shifted.flat[:: len(shifted) + 1] += jitter * scale
        with suppress(np.linalg.LinAlgError):
            if np.isfinite(np.diag(factor := np.linalg.cholesky(shifted))).all():
                return factor
    raise np.linalg.LinAlgError("the covariance of the labeled nodes is singular")


class GeneralizedLeastSquares:
    """The factorized problem for C = `factor`, Ψ = `modes` and π = `precisions`."""

    def __init__(self, factor: np.ndarray, modes: np.ndarray, precisions: np.ndarray) -> None:
        self.factor, self.precisions, count = factor, precisions, len(factor)
        design = solve_triangular(factor, np.column_stack([modes, np.ones(count)]))
        rank = design.shape[1]
        prior = np.eye(rank - 1, rank) * np.sqrt(precisions)[:, None]
        # With few labels the residual is tiny, and only its own basis avoids cancellation.
        needs_complement = count <= 2 * rank
        q, r = np.linalg.qr(
            np.vstack([design, prior]), "complete" if needs_complement else "reduced"
        )
        self._range, self._r = q[:count, :rank], r[:rank]
        self._complement = q[:count, rank:] if needs_complement else None

    def _compute_residual(self, whitened: np.ndarray) -> np.ndarray:
        if self._complement is not None:
            return self._complement @ (self._complement.T @ whitened)
        return whitened - self._range @ (self._range.T @ whitened)

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the amplitudes β, the constant c, and the dual coefficients M⁻¹(y − Ψβ − c)."""
        whitened = solve_triangular(self.factor, targets)
        unknowns = solve_triangular(self._r, self._range.T @ whitened, lower=False)
        residual = self._compute_residual(whitened)
        return unknowns[:-1], unknowns[-1], solve_triangular(self.factor, residual, transpose=True)

    def compute_objectives(self, targets: np.ndarray) -> np.ndarray:
        """Return the minimum for each column of `targets`."""
        whitened = solve_triangular(self.factor, targets)
        if self._complement is not None:
            return ((self._complement.T @ whitened) ** 2).sum(axis=0)
        return (whitened * self._compute_residual(whitened)).sum(axis=0)

    @property
    def log_determinant(self) -> float:
        """Of the covariance with the constant projected out, up to a term in the label count."""
        logs = np.log(np.diag(self.factor)).sum() + np.log(np.abs(np.diag(self._r))).sum()
        return float(2 * logs - np.log(np.maximum(self.precisions, TINY)).sum())

    @cached_property
    def held_out_precisions(self) -> np.ndarray:
        """The reciprocal of the variance at each labeled node, given all the others."""
        basis = self._range if self._complement is None else self._complement
        squares = (solve_triangular(self.factor, basis, transpose=True) ** 2).sum(axis=1)
        if self._complement is not None:
            return np.maximum(squares, TINY)
        inverse = invert_lower_triangular(self.factor)
        total = np.einsum("ij,ij->j", inverse, inverse)
        return np.maximum(total - squares, 1e-15 * total)

    def predict_leave_one_out(self, targets: np.ndarray) -> np.ndarray:
        """Predict each row of `targets` from all the others, in closed form."""
        return targets - self.solve(targets)[2] / self.held_out_precisions[:, None]
