"""Creates the engine of a planned stage."""

import numpy as np

from solver.methods import planner
from solver.methods.covariance import MAX_CUTOFF, DenseEngine, Engine, SeriesEngine
from solver.methods.planner import ProblemProfile, Stage, is_inverse_faster
from solver.spectrum.eigenpairs import Spectrum
from solver.spectrum.operators import InverseOperator, LaplacianOperator
from solver.spectrum.provider import SpectrumProvider


def create_polynomial_engine(
    provider: SpectrumProvider, spectrum: Spectrum, use_float32: bool = False
) -> Engine:
    operator = LaplacianOperator(provider.laplacian, np.float32 if use_float32 else np.float64)
    return SeriesEngine(provider.laplacian, spectrum, operator)


def create_factorization_engine(provider: SpectrumProvider, spectrum: Spectrum) -> Engine:
    laplacian = provider.laplacian
    modes = spectrum.vectors[:, spectrum.values <= MAX_CUTOFF] * laplacian.sqrt_degree[:, None]
    deflated = np.column_stack([laplacian.null_vector, modes])
    return SeriesEngine(laplacian, spectrum, InverseOperator(provider.get_factor(), deflated))


def create_engine(stage: Stage, profile: ProblemProfile, provider: SpectrumProvider) -> Engine:
    """Compute or fetch the eigenpairs of `stage`. Raise LinAlgError if they do not converge."""
    match stage:
        case Stage.DEFAULT | Stage.FLOAT64:
            spectrum = provider.get_default()
        case Stage.PRECISE:
            spectrum = provider.get_lowest(provider.default_count, precise=True)
        case Stage.EXTENDED:
            spectrum = provider.get_lowest(planner.EXTENDED_MODE_COUNT, precise=True)
        case Stage.FULL:
            spectrum = provider.get_full()
        case Stage.TRUNCATED:
            spectrum = provider.get_at_least(profile.model.truncate or 1, "truncate", precise=True)
    if np.isinf(cutoff := spectrum.next_eigenvalue):
        return DenseEngine(provider.laplacian, spectrum)
    exponents = profile.exponents if stage is Stage.DEFAULT else (profile.model.s,)
    use_float32 = stage is Stage.DEFAULT and not (provider.is_small or provider.many_solves)
    use_float32 = use_float32 and planner.can_use_float32(cutoff, exponents)
    may_factorize = stage is not Stage.TRUNCATED and provider.prefers_factor
    if may_factorize and is_inverse_faster(provider.laplacian, cutoff, exponents, use_float32):
        return create_factorization_engine(provider, spectrum)
    return create_polynomial_engine(provider, spectrum, use_float32)
