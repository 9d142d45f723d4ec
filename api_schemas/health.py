"""Responses of the liveness and readiness probes."""

from typing import Literal

from api_schemas.base import Response


class Health(Response):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    mode: Literal["embedded", "redis"]
    workers: int | None
    """The number of live workers. Null in embedded mode."""
    warm: bool
    """Whether the numerical kernels are compiled. Until then a first request may take longer."""
