"""The `diagnostics` field of a response."""

from typing import Any

from pydantic import BaseModel

from api_schemas.graph import CacheDiagnostics
from service.cache.tiered import TieredCache


def make_diagnostics[T: BaseModel](
    schema: type[T], result: object, cache: TieredCache, **extra: Any
) -> T:
    """Fill `schema` from the attributes of a solver `result`, the cache's status and `extra`."""
    statuses = {kind: cache.get_status(kind) for kind in CacheDiagnostics.model_fields}
    return schema.model_validate({**vars(result), "cache": statuses, **extra})
