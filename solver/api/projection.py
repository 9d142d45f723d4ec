"""Projection of points to the plane, for plots."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solver.api.graph import resolve_cache
from solver.common.blas import limit_blas_threads
from solver.common.cache import Cache, CacheKind
from solver.common.errors import InvalidInputError
from solver.graph.build import fit_config_embedding
from solver.graph.projection import (
    Projection,
    project_by_neighbors,
    project_identity,
    project_on_principal_axes,
)
from solver.graph.source import GraphSource
from solver.tuning.epsilon_search import estimate_epsilon_range

MIN_EXPLAINED_VARIANCE = 0.8  # below it, a linear projection superimposes clusters
MIN_LAYOUT_POINTS = 50  # fewer points have too few neighbors for a graph layout


@dataclass(frozen=True)
class ProjectionResult:
    coordinates: np.ndarray
    """(n, 2), in arbitrary units."""
    method: str
    explained: float | None
    """The fraction of the variance that a linear projection keeps."""
    epsilon_range: tuple[float, float]
    """The smallest and the largest radius that are worth trying on these points."""


@limit_blas_threads()
def project_points(
    source: GraphSource,
    method: Literal["auto", "principal", "neighbors"] = "auto",
    *,
    cache: Cache | None = None,
) -> ProjectionResult:
    """Project points to two dimensions, by PCA or by a force-directed layout of their graph.

    Args:
        source, cache: As for `propagate_labels`. The source must have points.
        method: "auto" keeps one or two columns as they are ("as_given"). Otherwise it uses PCA
            ("principal") if that keeps most of the variance, and else the layout ("neighbors").
    """
    if not source.has_points:
        reason = t"A projection needs {'points':option}, but this graph has only edges."
        raise InvalidInputError("no_points", reason, "points")
    points, cache = source.load_arrays()["points"], resolve_cache(cache)
    embedding = fit_config_embedding(points, replace(source.config, period=None))
    if method == "auto" and len(embedding.center) <= 2:
        name, plane = "as_given", project_identity(points, embedding)
    else:
        name, plane = "principal", project_on_principal_axes(points, embedding)
    is_lossy = (plane.explained or 0) < MIN_EXPLAINED_VARIANCE and source.size >= MIN_LAYOUT_POINTS
    if method == "neighbors" or (method == "auto" and is_lossy):
        name, start = "neighbors", plane.coordinates

        def compute_layout() -> Projection:
            return project_by_neighbors(source.get_graph(cache), start)

        plane = cache.get(CacheKind.PROJECTION, source.key, Projection, compute_layout)
    epsilon_range = estimate_epsilon_range(source)
    return ProjectionResult(plane.coordinates, name, plane.explained, epsilon_range)
