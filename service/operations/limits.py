"""The size limits of a request. Each setting has one error code."""

from typing import Literal

from service.errors import RequestTooLargeError
from service.settings import GIB, Settings

type SizeSetting = Literal["max_points", "max_dimension", "max_edges", "max_scores"]

_UNITS = frozendict(
    max_points="points",
    max_dimension="columns",
    max_edges="edges",
    max_scores="scores (points × classes or outputs)",
)


def check_size(count: int, setting: SizeSetting, settings: Settings, field: str) -> None:
    """Raise RequestTooLargeError if `count`, a size of `field`, exceeds `setting`."""
    if count > (limit := getattr(settings, setting)):
        code = "too_many_edges" if setting == "max_edges" else "too_large"
        reason = t"{field:option} gives {count:,} {_UNITS[setting]}, and the limit is {limit:,}."
        hint = f"Send a smaller problem, or raise FRACLAP_{setting.upper()}."
        raise RequestTooLargeError(code, reason, field, hint=hint)


def check_memory(byte_count: int, settings: Settings) -> None:
    if byte_count > (limit := settings.max_memory_bytes):
        reason = (
            f"The request needs about {byte_count / GIB:.1f} GiB of memory, "
            f"and the limit is {limit / GIB:.1f} GiB."
        )
        hint = "Send a smaller problem, or raise FRACLAP_MAX_MEMORY_BYTES."
        raise RequestTooLargeError("too_much_memory", reason, hint=hint)


def check_points_shape(shape: tuple[int, ...], settings: Settings) -> None:
    row_count, column_count, *_ = *shape, 1, 1
    check_size(row_count, "max_points", settings, "points")
    check_size(column_count, "max_dimension", settings, "points")
