"""The covariance matrix of a set of labeled nodes. Expensive entries are cached per label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from solver.common.cache import Cache, CacheKind
from solver.methods.covariance import MODE_REMAINDER, Engine, SeriesEngine
from solver.methods.feature_kernel import FeatureKernel, KernelExpansion
from solver.methods.generalized_least_squares import GeneralizedLeastSquares, factorize_cholesky
from solver.methods.label_columns import LabelColumns
from solver.methods.types import CovarianceModel

MAX_CACHED_LABELS = 3000  # a cache entry is quadratic in the label count


@dataclass(frozen=True)
class RemainderEntries:
    """The remainder T among ascending `nodes`, with one matrix in `values` per exponent."""

    nodes: np.ndarray
    values: np.ndarray


def _get_remainders(
    engine: Engine, exponents: tuple[float, ...], nodes: np.ndarray, rtol: float, cache: Cache
) -> np.ndarray:
    """Run the Chebyshev recurrence only for nodes that the previous request did not label."""
    if engine.operator is None or len(nodes) > MAX_CACHED_LABELS:
        return engine.compute_remainders(exponents, nodes, nodes, rtol)
    key = (*engine.key, exponents, rtol)
    values = np.empty((len(exponents), len(nodes), len(nodes)))
    old = np.empty(0, np.int64)
    if (cached := cache.peek(CacheKind.LABELS, key, RemainderEntries)) is not None:
        _, old, rows = np.intersect1d(nodes, cached.nodes, assume_unique=True, return_indices=True)
        values[:, old[:, None], old] = cached.values[:, rows[:, None], rows]
    if len(new := np.delete(np.arange(len(nodes)), old)):
        columns = engine.compute_remainders(exponents, nodes, nodes[new], rtol)
        values[:, new] = columns.transpose(0, 2, 1)
        values[:, :, new] = columns
        cache.put(CacheKind.LABELS, key, RemainderEntries(nodes, values))
    return values


class LabeledCovariance:
    """Covers several exponents, which share one recurrence. Keeps no reference to `cache`."""

    def __init__(
        self,
        engine: Engine,
        kernel: FeatureKernel | None,
        nodes: np.ndarray,
        exponents: tuple[float, ...],
        rtol: float,
        cache: Cache,
        noise_factors: np.ndarray,
        keeps_columns: bool = False,
    ) -> None:
        """With `keeps_columns`, the only exponent gets whole columns, and `rtol` is exceeded."""
        self.noise_factors = noise_factors
        self.engine, self.kernel, self.nodes, self._rtol = engine, kernel, nodes, rtol
        self.modes = engine.modes[nodes].astype(np.float64)
        self.evaluate: Callable[..., tuple[np.ndarray, float]] = engine.evaluate
        """As `Engine.evaluate`, at the labeled nodes."""
        self.keeps_columns, self._kernel_columns = keeps_columns, None
        if keeps_columns and isinstance(engine, SeriesEngine):
            (s,) = exponents
            compute = partial(engine.compute_columns, s)
            columns = LabelColumns(nodes, compute, cache, (*engine.key, s))
            self.evaluate = partial(engine.evaluate, columns=columns)
            self._remainders = {s: engine.read_remainder(s, nodes, columns)}
            if kernel:
                key = (*engine.laplacian.key, "kernel")
                self._kernel_columns = LabelColumns(nodes, kernel.compute_columns, cache, key)
        else:
            remainders = _get_remainders(engine, exponents, nodes, rtol, cache)
            self._remainders = dict(zip(exponents, remainders, strict=True))
        self._fits: dict[CovarianceModel, GeneralizedLeastSquares] = {}
        self._variances: dict[float, float] = {}

    @cached_property
    def kernel_block(self) -> np.ndarray:
        assert self.kernel is not None
        if self._kernel_columns:
            return self._kernel_columns.get_labeled_rows()
        return self.kernel.compute_block(self.nodes, self.nodes)

    def evaluate_kernel(self, term: KernelExpansion) -> np.ndarray:
        """Return `term`, an expansion at the labeled nodes, at every node."""
        if self._kernel_columns:
            return self._kernel_columns.multiply(term.coefficients)
        return term.evaluate()

    def get_median_variance(self, s: float) -> float:
        """Return the median of the diagonal of G: the unit of a model's blend and nugget."""
        if s not in self._variances:
            variances = 1 / np.maximum(self.engine.compute_precisions(s), 1e-150)
            diagonal = np.diag(self._remainders[s]) - MODE_REMAINDER / self.engine.laplacian.size
            self._variances[s] = float(np.median(self.modes**2 @ variances + np.abs(diagonal)))
        return self._variances[s]

    def scale_weights(self, model: CovarianceModel) -> tuple[float, float]:
        """Return the blend and the nugget of `model` in the engine's units."""
        unit = self.get_median_variance(model.s) if model.blend or model.nugget else 0.0
        return model.blend * unit, model.nugget * unit

    def fit(self, model: CovarianceModel) -> GeneralizedLeastSquares:
        """Factorize the covariance of `model`. Only the latest result is kept, to bound memory."""
        if (fit := self._fits.get(model)) is None:
            self._fits = {model: (fit := self.fit_subset(model, slice(None)))}
        return fit

    def fit_subset(
        self, model: CovarianceModel, rows: np.ndarray | slice
    ) -> GeneralizedLeastSquares:
        """Factorize the covariance of `model` among the given `rows` of `nodes`."""
        blend, nugget = self.scale_weights(model)
        block: Any = (rows, rows) if isinstance(rows, slice) else np.ix_(rows, rows)
        matrix = self._remainders[model.s][block]
        if model.blend or model.nugget:
            matrix = matrix + (blend * self.kernel_block[block] if model.blend else 0.0)
            matrix.flat[:: len(matrix) + 1] += nugget * self.noise_factors[rows, 0]
        precisions = self.engine.compute_precisions(model.s)
        factor = factorize_cholesky(matrix, self._rtol)
        return GeneralizedLeastSquares(factor, self.modes[rows], precisions)
