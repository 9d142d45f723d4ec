"""The solver's exceptions, and the warnings that it attaches to a result."""

from dataclasses import dataclass
from string.templatelib import Template

type Message = str | Template
"""Text for the user, which never contains their data.

In a template, the format specs `option`, `row` and `operation` mark references that each interface
words in its own terms: t"Set {('metric', 'cosine'):option}, or remove {index:row}."
"""


class SolverError(Exception):
    """A request that the solver rejects.

    Args:
        code: A stable identifier of the kind of error.
        reason: The cause, without the location.
        field: The argument that is invalid.
        row, column: The zero-based location of the invalid entry in `field`.
        hint: What to change.
    """

    def __init__(
        self,
        code: str,
        reason: Message,
        field: str | None = None,
        *,
        row: int | None = None,
        column: int | None = None,
        hint: Message | None = None,
    ) -> None:
        super().__init__(code, reason, field)
        self.code, self.reason, self.hint = code, reason, hint
        self.field, self.row, self.column = field, row, column


class InvalidInputError(SolverError):
    """The input has no solution."""


class TooLargeError(SolverError):
    """The input exceeds a documented limit. Raised before the memory is allocated."""


class IllConditionedError(SolverError):
    """No method reaches the required accuracy."""


@dataclass(frozen=True)
class SolverWarning:
    """Accompanies a correct result. `message` says what to change."""

    code: str
    message: Message
