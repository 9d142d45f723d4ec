"""One connected component with its labeled nodes, and the covariances of those nodes."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from solver.common.arrays import sample_rows
from solver.common.errors import IllConditionedError
from solver.methods.covariance import Engine
from solver.methods.detrended import TrendBasis
from solver.methods.engine_factory import create_engine
from solver.methods.feature_kernel import FeatureKernel
from solver.methods.label_columns import MAX_COLUMN_ENTRIES
from solver.methods.labeled_covariance import LabeledCovariance
from solver.methods.planner import ProblemProfile, plan_stages
from solver.methods.types import CovarianceModel
from solver.spectrum.provider import SpectrumProvider

MANY_LABELS = 600  # above it, per-label work exceeds the cost of conjugate gradients
CLASS_COUNT_EXPONENT = 0.6  # conjugate gradients work per class, so over ten raise that limit
CLASS_PILOT_LABELS = 64  # of many class labels, which only set the scale of the covariance
MAX_JOINT_VALUES = 2000  # exact values lose digits if the kernel is fitted before the graph
MAX_SHARED_LABELS = 3000  # above it, one covariance matrix per exponent takes too much memory
ILL_CONDITIONED_GRAPH = "The graph is nearly disconnected, or its weights differ too widely."


def get_max_pilot_labels(class_count: int) -> int:
    """Return the label count up to which every label enters model selection and a joint solve."""
    limit = MANY_LABELS * max(class_count / 10, 1) ** CLASS_COUNT_EXPONENT
    return min(int(limit), MAX_SHARED_LABELS)


@dataclass(frozen=True)
class Component:
    """Holds its request's cache through `provider`, so it must not itself be cached."""

    provider: SpectrumProvider
    nodes: np.ndarray
    """The labeled nodes, ascending and relative to the component's first node."""
    kernel: FeatureKernel | None = None
    exponents: tuple[float, ...] = ()
    """The candidate values of s, whose covariances are computed together."""
    max_pilot_labels: int = MANY_LABELS
    reading_counts: np.ndarray | None = None
    """Per labeled node, the number of readings that its target averages. None for classes."""
    _covariances: dict[Hashable, LabeledCovariance] = field(default_factory=dict, init=False)
    _ridges: dict[CovarianceModel, float] = field(default_factory=dict, init=False)
    _pilots: dict[Hashable, LabeledCovariance] = field(default_factory=dict, init=False)

    @property
    def has_many_labels(self) -> bool:
        return len(self.nodes) > self.max_pilot_labels

    @cached_property
    def pilot_rows(self) -> np.ndarray:
        """The indices into `nodes` of the labels that the pilot covariance covers."""
        has_many_class_labels = self.has_many_labels and self.provider.class_count
        count = CLASS_PILOT_LABELS if has_many_class_labels else self.max_pilot_labels
        return sample_rows(len(self.nodes), count)

    @cached_property
    def trend_basis(self) -> TrendBasis:
        assert self.kernel is not None
        return TrendBasis(self.kernel, self.nodes, self.provider.cache, self.provider.laplacian.key)

    def get_noise_factors(self, nodes: np.ndarray) -> np.ndarray:
        """Return the (len(nodes), 1) noise variances of their targets, relative to one reading."""
        if self.reading_counts is None:
            return np.ones((len(nodes), 1))
        return 1 / self.reading_counts[np.searchsorted(self.nodes, nodes), None]

    def _get_exponents(self, s: float) -> tuple[float, ...]:
        return self.exponents if s in self.exponents else (s,)

    def make_profile(self, model: CovarianceModel, label_count: int) -> ProblemProfile:
        return ProblemProfile(
            model,
            self._get_exponents(model.s),
            self.provider.laplacian.size,
            label_count,
            self.has_many_labels,
            self.provider.prefers_dense,
            self.provider.many_solves,
            0 if self.reading_counts is None else MAX_JOINT_VALUES,
        )

    def get_covariance(
        self, engine: Engine, nodes: np.ndarray, s: float, rtol: float | None = None
    ) -> LabeledCovariance:
        """Return the covariance of `nodes`. The default `rtol` suffices to precondition kriging."""
        is_shared = rtol is None and len(nodes) <= MAX_SHARED_LABELS
        exponents = self._get_exponents(s) if is_shared else (s,)
        keeps_columns = is_shared and self._can_keep_columns(engine, exponents)
        if rtol is None:
            rtol = 1e-6 if self.provider.is_small else 0.1 if engine.dtype == np.float32 else 0.01
        key, cache = (engine.key, nodes.tobytes(), exponents, rtol), self.provider.cache
        if key not in self._covariances:
            noise_factors = self.get_noise_factors(nodes)
            self._covariances[key] = LabeledCovariance(
                engine, self.kernel, nodes, exponents, rtol, cache, noise_factors, keeps_columns
            )
        return self._covariances[key]

    def _can_keep_columns(self, engine: Engine, exponents: tuple[float, ...]) -> bool:
        """Whether whole columns of the covariance fit in memory, and suit later requests."""
        fits = len(self.nodes) * engine.laplacian.size <= MAX_COLUMN_ENTRIES
        is_reusable = len(exponents) == 1 and not (
            self.provider.many_solves or self.has_many_labels
        )
        return fits and is_reusable and engine.name == "polynomial" and not self.provider.is_small

    def get_pilot(self, s: float) -> LabeledCovariance:
        """Return the cheapest covariance of `pilot_rows`, on which models are compared."""
        if (exponents := self._get_exponents(s)) not in self._pilots:
            engine = self._create_first_engine(CovarianceModel(max(exponents)))
            self._pilots[exponents] = self.get_covariance(engine, self.nodes[self.pilot_rows], s)
        return self._pilots[exponents]

    def _create_first_engine(self, model: CovarianceModel) -> Engine:
        profile = self.make_profile(model, len(self.nodes))
        for stage in plan_stages(profile):
            with suppress(np.linalg.LinAlgError):  # the solve repeats and records this failure
                return create_engine(stage, profile, self.provider)
        reason = f"The lowest eigenvectors cannot be computed. {ILL_CONDITIONED_GRAPH}"
        raise IllConditionedError("ill_conditioned", reason)

    def to_engine_units(self, weight: float, s: float, engine: Engine) -> float:
        """Convert a model's blend or nugget to the units of `engine`."""
        pilot = self.get_pilot(s)
        return weight * pilot.get_median_variance(s) * (engine.cutoff / pilot.engine.cutoff) ** s

    def estimate_trend_ridge(self, model: CovarianceModel) -> float:
        """Return the variance that the graph leaves unexplained at a label, relative to the blend.

        A kernel that is fitted before the graph has to treat that variance as noise.
        """
        if model not in self._ridges:
            pilot = self.get_pilot(model.s)
            precisions = pilot.fit(replace(model, blend=0.0)).held_out_precisions
            self._ridges[model] = float(1 / np.median(precisions) / pilot.scale_weights(model)[0])
        return self._ridges[model]
