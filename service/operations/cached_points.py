"""Keeps a table's points in the cache, so that a caller need not resend them with every label."""

from dataclasses import dataclass

import numpy as np

from api_schemas.features import CachedPoints
from api_schemas.tables import PointsReference
from service.context import ServiceContext
from service.errors import NotFoundError
from service.hashing import compute_digest

_CACHE_KIND = "points"


@dataclass(frozen=True)
class _PointsRecord:
    points: np.ndarray


def cache_points(points: np.ndarray, context: ServiceContext) -> PointsReference:
    """The id is the data id of the same points sent inline, so that both share cached results."""
    data_id = compute_digest(len(points), ("points", points))
    context.open_cache().get(_CACHE_KIND, data_id, _PointsRecord, lambda: _PointsRecord(points))
    return PointsReference(id=data_id, rows=len(points))


def load_cached_points(reference: CachedPoints, context: ServiceContext) -> np.ndarray:
    record = context.open_cache().peek(_CACHE_KIND, reference.id, _PointsRecord)
    if record is None or len(record.points) != reference.rows:
        reason = "The cache holds no points with this id and row count."
        hint = "Read the table again, or send its points."
        raise NotFoundError("points_not_cached", reason, "points", hint=hint)
    return record.points
