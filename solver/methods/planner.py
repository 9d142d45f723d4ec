"""Plans the methods that are tried on one connected component. Every function here is pure.

A method is a stage, which supplies eigenpairs and an engine for L^−s, and the solvers to run on it.
`plan_methods` reads both from the tables below. Two choices depend on the computed eigenvalues, so
they are made when a stage is reached: `is_inverse_faster` and `rank_solvers`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from solver.methods.covariance import MAX_CUTOFF, Engine, get_series_interval
from solver.methods.types import CovarianceModel
from solver.spectrum import cost_model
from solver.spectrum.chebyshev import approximate_power
from solver.spectrum.laplacian import MAX_EIGENVALUE, Laplacian
from solver.spectrum.laurent import fit_laurent_series
from solver.spectrum.provider import MAX_BASIS_ENTRIES, MAX_SMALL_NODES

MAX_SERIES_EXPONENT = 64  # above it, a Chebyshev series of λ^−s is too long
MAX_CG_EXPONENT = 8  # above it, L^s is too ill-conditioned for conjugate gradients
MAX_FLOAT32_EXPONENT = 2.5  # with the next, keeps single-precision rounding within the tolerance
MAX_FLOAT32_CONDITION = 1200  # the largest eigenvalue over the cutoff
EXTENDED_MODE_COUNT = 256
MIN_EXTENDED_NODES = 5000  # up to this size, the full spectrum costs little more
MAX_SPECTRAL_LABELS = 200  # with more, kriging is faster than pivoted QR on the full spectrum
MAX_KRIGING_LABELS = 12_000  # bounds the memory of the dense covariance matrix
MAX_DIRECT_STEPS = 20  # of iterative refinement after a factorization


class Stage(StrEnum):
    """The source of an engine's eigenpairs. From DEFAULT to FULL, accuracy and cost increase."""

    DEFAULT = auto()
    """The cached lowest eigenpairs, in single precision where that is accurate enough."""
    FLOAT64 = auto()
    """The same eigenpairs, with the series in double precision."""
    PRECISE = auto()
    """The same number of eigenpairs, converged to double precision."""
    EXTENDED = auto()
    """EXTENDED_MODE_COUNT precise eigenpairs."""
    FULL = auto()
    """The dense eigendecomposition."""
    TRUNCATED = auto()
    """The eigenpairs that a truncated model keeps."""


class SolverKind(StrEnum):
    KRIGING = auto()
    SPECTRAL = auto()
    DIRECT = auto()
    CONJUGATE_GRADIENT = auto()


@dataclass(frozen=True)
class ProblemProfile:
    """Everything that a plan depends on."""

    model: CovarianceModel
    exponents: tuple[float, ...]
    """The values of s that share the default engine, including `model.s`."""
    node_count: int
    label_count: int
    has_many_labels: bool
    prefers_dense: bool
    """Whether the full spectrum is the cheapest one."""
    many_solves: bool
    """Whether this solve is part of a sweep, which skips the expensive fallbacks."""
    max_joint_labels: int = 0
    """Up to this count, even many labels are solved jointly with the feature kernel."""


@dataclass(frozen=True)
class MethodSpec:
    stage: Stage
    solvers: tuple[SolverKind, ...]
    rank_by_cost: bool = False
    """Whether `rank_solvers` reorders `solvers`."""
    detrend: bool = False
    """Whether the feature kernel is fitted first, and the solvers run without it."""


def is_truncated(p: ProblemProfile) -> bool:
    return p.model.truncate is not None


def can_use_series(p: ProblemProfile) -> bool:
    return not (is_truncated(p) or p.prefers_dense) and max(p.exponents) <= MAX_SERIES_EXPONENT


def can_extend_spectrum(p: ProblemProfile) -> bool:
    fits = 1.5 * EXTENDED_MODE_COUNT * p.node_count <= MAX_BASIS_ENTRIES
    return can_use_series(p) and fits and p.node_count > MIN_EXTENDED_NODES and not p.many_solves


def can_use_full_spectrum(p: ProblemProfile) -> bool:
    fits = p.node_count <= cost_model.MAX_DENSE_NODES
    return fits and not is_truncated(p) and (p.prefers_dense or not p.many_solves)


def has_blend_or_noise(p: ProblemProfile) -> bool:
    return bool(p.model.blend or p.model.nugget)


def has_few_labels(p: ProblemProfile) -> bool:
    return p.label_count <= MAX_SPECTRAL_LABELS


def has_many_labels(p: ProblemProfile) -> bool:
    return p.has_many_labels


type Condition = Callable[[ProblemProfile], bool]

KRIGING, SPECTRAL, DIRECT, CG = SolverKind
SERIES_STAGES = (Stage.DEFAULT, Stage.FLOAT64, Stage.PRECISE, Stage.EXTENDED)

STAGE_TABLE: tuple[tuple[Stage, Condition], ...] = (
    (Stage.TRUNCATED, is_truncated),
    (Stage.DEFAULT, can_use_series),
    (Stage.FLOAT64, can_use_series),
    (Stage.PRECISE, can_use_series),
    (Stage.EXTENDED, can_extend_spectrum),
    (Stage.FULL, can_use_full_spectrum),
)
"""Every stage whose condition holds is planned, in this order."""

SOLVER_TABLE: tuple[tuple[tuple[Stage, ...], Condition | None, tuple[SolverKind, ...]], ...] = (
    (SERIES_STAGES, has_many_labels, (KRIGING, DIRECT, CG)),
    (SERIES_STAGES, None, (KRIGING,)),
    ((Stage.FULL,), has_blend_or_noise, (KRIGING,)),
    ((Stage.FULL,), has_few_labels, (SPECTRAL,)),
    ((Stage.FULL,), None, (KRIGING, SPECTRAL)),
    ((Stage.TRUNCATED,), None, (SPECTRAL,)),
)
"""A stage gets the solvers of the first row that lists it and whose condition, if any, holds."""


def plan_stages(profile: ProblemProfile) -> list[Stage]:
    return [stage for stage, condition in STAGE_TABLE if condition(profile)]


def plan_methods(profile: ProblemProfile) -> list[MethodSpec]:
    """Return the methods to try, cheapest first. The list is empty if none applies."""
    s, has_blend = profile.model.s, profile.model.blend > 0
    is_large = (
        profile.node_count > MAX_SMALL_NODES and profile.label_count > profile.max_joint_labels
    )
    detrend = has_blend and profile.has_many_labels and is_large
    is_feasible = {
        SPECTRAL: True,
        KRIGING: profile.label_count <= MAX_KRIGING_LABELS,
        DIRECT: s <= MAX_CG_EXPONENT and s == int(s),
        CG: s <= MAX_CG_EXPONENT,
    }
    methods = []
    for stage in plan_stages(profile):
        row = next(
            solvers
            for stages, condition, solvers in SOLVER_TABLE
            if stage in stages and (condition is None or condition(profile))
        )
        is_sparse = profile.has_many_labels and stage in SERIES_STAGES
        if has_blend and not detrend:
            row, is_sparse = (KRIGING,), False
        if solvers := tuple(kind for kind in row if is_feasible[kind]):
            methods.append(MethodSpec(stage, solvers, is_sparse, detrend))
    return methods


def can_use_float32(cutoff: float, exponents: tuple[float, ...]) -> bool:
    is_well_conditioned = MAX_EIGENVALUE / cutoff < MAX_FLOAT32_CONDITION
    return is_well_conditioned and max(exponents) <= MAX_FLOAT32_EXPONENT


def _estimate_pass_seconds(
    laplacian: Laplacian, cutoff: float, s: float, power: int, use_float32: bool
) -> float:
    """Estimate the time to apply G to one lane block, by a series in L^`power`."""
    interval = get_series_interval(min(cutoff, MAX_CUTOFF), power)
    if power == 1:
        degree = approximate_power(interval, -s, 1e-7).degree
        return degree * cost_model.estimate_product_seconds(laplacian, use_float32)
    inverse, direct = fit_laurent_series(interval, s, 1e-4, 1e-7)
    product_seconds = direct.degree * cost_model.estimate_product_seconds(laplacian, False)
    return inverse.degree * cost_model.estimate_substitution_seconds(laplacian) + product_seconds


def is_inverse_faster(
    laplacian: Laplacian, cutoff: float, exponents: tuple[float, ...], use_float32: bool
) -> bool:
    """Whether a series in the factorized inverse is faster than one in the Laplacian."""
    inverse_seconds, product_seconds = (
        max(_estimate_pass_seconds(laplacian, cutoff, s, power, use_float32) for s in exponents)
        for power in (-1, 1)
    )
    return inverse_seconds < product_seconds


def rank_solvers(
    method: MethodSpec, profile: ProblemProfile, engine: Engine
) -> list[tuple[SolverKind, int]]:
    """Return the solvers of `method` in the order to try, each with its maximum step count."""
    if not method.rank_by_cost or engine.operator is None:
        return [(kind, 0) for kind in method.solvers]
    laplacian, cutoff = engine.laplacian, engine.cutoff
    s, count = profile.model.s, profile.label_count
    seconds, max_steps = {}, {KRIGING: 0, DIRECT: MAX_DIRECT_STEPS}
    if KRIGING in method.solvers:
        use_float32 = engine.dtype == np.float32
        per_pass = _estimate_pass_seconds(laplacian, cutoff, s, engine.operator.power, use_float32)
        seconds[KRIGING] = per_pass * count / 32 + 3e-11 * count**3
    if DIRECT in method.solvers:
        seconds[DIRECT] = cost_model.estimate_factorization_seconds(laplacian, s)
    if CG in method.solvers:
        products_per_step = 3 + (s if s == int(s) else 12 / np.sqrt(cutoff))
        per_step = cost_model.estimate_product_seconds(laplacian, s == 1) * products_per_step
        lowest_eigenvalue = max(cutoff / 2, 0.15 * count / laplacian.size)
        expected = 6 * (MAX_EIGENVALUE / lowest_eigenvalue) ** (s / 2) * per_step
        # CG stops after twice the time of the best alternative.
        timeout = 1e5 * cost_model.estimate_product_seconds(laplacian, False)
        timeout = min(timeout, 2 * min(seconds.values(), default=np.inf))
        if expected < 5 * timeout:
            seconds[CG], max_steps[CG] = expected, int(max(timeout / per_step, 100))
    ranked = sorted(seconds, key=seconds.__getitem__)
    return [(kind, max_steps[kind]) for kind in ranked if seconds[kind] < np.inf]
