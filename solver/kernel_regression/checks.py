"""Input errors at a path, which is a field such as `points` or `functionals.0.points`."""

import numpy as np

from solver.common.errors import InvalidInputError, Message


def require_input(valid: object, path: str, reason: Message, hint: Message | None = None) -> None:
    """Raise InvalidInputError unless `valid` is true."""
    if not valid:
        raise InvalidInputError("invalid_value", reason, path, hint=hint)


def require_rows(is_valid: np.ndarray, path: str, reason: Message) -> None:
    """Raise InvalidInputError at the first row for which `is_valid` is false."""
    if not is_valid.all():
        raise InvalidInputError("invalid_value", reason, path, row=int(is_valid.argmin()))
