"""The options of a solve, and their defaults."""

from dataclasses import dataclass
from typing import Literal

from solver.common.errors import InvalidInputError
from solver.graph.types import Graph

type Auto = Literal["auto"]


@dataclass(frozen=True)
class SolveOptions:
    """The model G + blend · K + noise² · I, with G = L^−s. "auto" selects a value from the labels.

    Attributes:
        s: The exponent of the Laplacian L.
        blend: The weight of the feature kernel K, on a nearest-neighbor graph.
        noise: The standard deviation of real-valued labels.
        truncate: Restrict G to this many lowest eigenvectors per component, including the constant.

    Where `s` is "auto" and `truncate` is None, `blend` and `noise` default to "auto" if they
    apply. Otherwise they default to 0.
    """

    s: float | Auto = "auto"
    blend: float | Auto | None = None
    noise: float | Auto | None = None
    truncate: int | Auto | None = None

    @property
    def is_automatic(self) -> bool:
        return self.s == "auto" and self.truncate is None

    @property
    def has_automatic_noise(self) -> bool:
        return self.noise == "auto" or (self.noise is None and self.is_automatic)


DEFAULT_OPTIONS = SolveOptions()


@dataclass(frozen=True)
class ModelConstraints:
    """The parameters that the caller fixed. Model selection chooses those that are None."""

    s: float | None
    blend: float | None
    noise: float | None


def resolve_options(options: SolveOptions, graph: Graph, has_classes: bool) -> ModelConstraints:
    """Apply the defaults. Raise InvalidInputError for a `blend` that would have no effect."""
    has_kernel = graph.geometry is not None and graph.config.epsilon is None
    if options.blend is not None and (not graph.geometry or (options.blend and not has_kernel)):
        reason = t"{'blend':option} applies only to a nearest-neighbor graph of points."
        raise InvalidInputError("no_effect", reason, "blend", hint="Remove it.")

    def resolve_value(value: float | Auto | None, applies: bool = True) -> float | None:
        if value is None:
            return None if options.is_automatic and applies else 0.0
        return None if value == "auto" else value

    blend = resolve_value(options.blend, has_kernel)
    noise = resolve_value(options.noise, not has_classes)
    return ModelConstraints(resolve_value(options.s), blend, noise)
