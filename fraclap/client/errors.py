"""The exceptions and the warning category of all clients."""

from typing import Self

from api_schemas.errors import ErrorDetail, make_error_detail
from api_schemas.messages import Message, Part


class FraclapError(Exception):
    """The base of all client errors.

    Attributes:
        message: The location, the cause and the hint, as text.
        code: A stable identifier of the kind of error.
        field: The invalid argument.
        status: The HTTP status, or None if the request did not reach the service.
        row, column: The zero-based location of the invalid entry in `field`.
        hint: What to change.
        parts: `message` as text and references to fields, rows and operations.
    """

    def __init__(
        self, message: str, code: str = "error", field: str | None = None, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.field, self.status = message, code, field, status
        self.row: int | None = None
        self.column: int | None = None
        self.hint: str | None = None
        self.parts: list[Part] = [message]

    @classmethod
    def from_detail(cls, detail: ErrorDetail, status: int | None = None) -> Self:
        error = cls(detail.message, detail.code, detail.field, status)
        error.row, error.column, error.hint = detail.row, detail.column, detail.hint
        error.parts = detail.parts or error.parts
        return error

    @classmethod
    def from_reason(
        cls, code: str, reason: Message, field: str | None = None, hint: Message | None = None
    ) -> Self:
        """Return an error that the client itself detects."""
        return cls.from_detail(make_error_detail(code, reason, field, hint=hint))


class InvalidInputError(FraclapError, ValueError):
    """The data or an option is invalid: 400, 415, 422, or detected before sending."""


class TooLargeError(InvalidInputError):
    """The request exceeds a limit: 413."""


class AuthenticationError(FraclapError):
    """The API key is missing or incorrect: 401, 403."""


class NotFoundError(FraclapError):
    """The graph, dataset or job does not exist: 404."""


class ConflictError(FraclapError):
    """The job has no result, a dataset has other options, or stored data is corrupt: 409."""


class ServerError(FraclapError):
    """The server failed, or the response is not from a fraclap server."""


class BusyError(ServerError):
    """The server was busy or unavailable on every retry: 429, 503."""


class UnreachableError(FraclapError):
    """The connection failed or timed out."""


class FraclapWarning(UserWarning):
    """A warning from the `diagnostics` of a result."""


_ERROR_TYPES: dict[int, type[FraclapError]] = {
    **dict.fromkeys((400, 415, 422), InvalidInputError),
    **dict.fromkeys((401, 403), AuthenticationError),
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    **dict.fromkeys((429, 503), BusyError),
}


def make_error(status: int, detail: ErrorDetail) -> FraclapError:
    """Return the exception for the HTTP `status` of a failed request."""
    return _ERROR_TYPES.get(status, ServerError).from_detail(detail, status)
