"""The service's exceptions by HTTP status, and the conversion of any exception to one."""

from typing import Self

from api_schemas.errors import ErrorDetail, make_error_detail
from api_schemas.messages import Message
from solver import SolverError, TooLargeError


class ServiceError(Exception):
    """A rejected or failed request. The arguments are those of `make_error_detail`."""

    status = 500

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
        self.detail = make_error_detail(code, reason, field, row=row, column=column, hint=hint)

    @classmethod
    def from_detail(cls, detail: ErrorDetail, status: int | None = None) -> Self:
        error = cls.__new__(cls)
        error.detail, error.status = detail, status or cls.status
        return error

    def __str__(self) -> str:
        return self.detail.message

    @property
    def code(self) -> str:
        return self.detail.code

    @property
    def message(self) -> str:
        return self.detail.message

    @property
    def field(self) -> str | None:
        return self.detail.field


class UnreadableBodyError(ServiceError):
    status = 400

    def __init__(self, reason: str) -> None:
        super().__init__("unreadable_body", reason)


class UnauthorizedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class MethodNotAllowedError(ServiceError):
    status = 405


class UploadTimeoutError(ServiceError):
    status = 408


class ConflictError(ServiceError):
    status = 409


class RequestTooLargeError(ServiceError):
    status = 413


class UnsupportedMediaError(ServiceError):
    status = 415


class InvalidRequestError(ServiceError):
    status = 422


class InvalidSettingError(InvalidRequestError):
    """The FRACLAP_* variables are invalid, so the process cannot start."""

    def __init__(self, reason: str, *, hint: str | None = None) -> None:
        super().__init__("invalid_setting", reason, hint=hint)


class BusyError(ServiceError):
    status = 429

    def __init__(self, reason: str = "Too many computations are waiting.") -> None:
        super().__init__("busy", reason, hint="Retry shortly.")


class RequestCanceledError(ServiceError):
    status = 499  # by convention, the logged status of a request whose client disconnected

    def __init__(self) -> None:
        super().__init__("canceled", "The computation was canceled.")


class UnavailableError(ServiceError):
    status = 503


class ServiceInterruptedError(UnavailableError):
    def __init__(self) -> None:
        reason = "The service stopped before the computation ended."
        super().__init__("interrupted", reason, hint="Send the request again.")


class StoreFullError(ServiceError):
    status = 507


def as_service_error(error: BaseException) -> ServiceError:
    """Convert `error` for the caller. An unexpected error's text is dropped: it may be data."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, SolverError):
        error_class = (
            RequestTooLargeError if isinstance(error, TooLargeError) else InvalidRequestError
        )
        return error_class(
            error.code,
            error.reason,
            error.field,
            row=error.row,
            column=error.column,
            hint=error.hint,
        )
    if isinstance(error, MemoryError):
        reason = "The machine has too little memory for this request."
        return RequestTooLargeError("out_of_memory", reason, hint="Send a smaller problem.")
    reason = "The service failed. Its log has the traceback under this request's id."
    return ServiceError("internal_error", reason)
