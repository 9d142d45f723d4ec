"""A graph, its labels and the options of a solve, prepared for one request."""

from dataclasses import dataclass
from functools import cached_property

from solver.common.cache import Cache
from solver.graph.types import Graph
from solver.methods.feature_kernel import FeatureKernel
from solver.propagation.candidates import get_candidate_exponents
from solver.propagation.component import Component, get_max_pilot_labels
from solver.propagation.options import ModelConstraints, SolveOptions, resolve_options
from solver.propagation.targets import (
    ComponentTargets,
    GraphTargets,
    LabeledData,
    partition_targets,
)
from solver.spectrum.provider import get_spectrum_provider


@dataclass(frozen=True)
class PropagationProblem:
    """Computes each attribute on first use. It holds `cache`, so it must not itself be cached."""

    graph: Graph
    labels: LabeledData
    options: SolveOptions
    cache: Cache
    many_solves: bool = False
    """Whether one spectrum will serve many values of s."""

    @cached_property
    def constraints(self) -> ModelConstraints:
        return resolve_options(self.options, self.graph, self.labels.class_count is not None)

    @cached_property
    def targets(self) -> GraphTargets:
        return partition_targets(self.graph, self.labels)

    @cached_property
    def components(self) -> list[tuple[ComponentTargets, Component]]:
        """The components whose solution is not a constant, largest first."""
        graph, s, targets = self.graph, self.constraints.s, self.targets
        features = graph.geometry.features if graph.geometry else None
        exponents: tuple[float, ...] = () if s is None else (s,)
        components = []
        for part in targets.varying_parts:
            class_count = len(part.varying) if targets.has_classes else 0
            provider = get_spectrum_provider(
                graph,
                part.component,
                self.cache,
                many_solves=self.many_solves,
                is_coarse=targets.has_classes and self.options.is_automatic,
                class_count=class_count,
            )
            limit = get_max_pilot_labels(class_count)
            exponents = exponents or get_candidate_exponents(
                graph, provider.laplacian, len(part.nodes) > limit, targets.has_classes
            )
            kernel = None if features is None else FeatureKernel(features[part.span])
            counts = None if targets.has_classes else part.counts
            component = Component(provider, part.nodes, kernel, exponents, limit, counts)
            components.append((part, component))
        return components
