"""The interface of the local and the Redis job backend."""

import secrets
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from api_schemas.jobs import Job, JobStatus
from service.errors import ConflictError, NotFoundError, ServiceError, UnavailableError
from service.execution.memory_limiter import MemoryReservation
from service.execution.raw_request import RawRequest
from service.execution.task import EncodedResponse, Task
from service.settings import Settings
from service.storage.binary_format import CorruptDataError
from service.storage.graph_store import ID_PATTERN


class JobRecord(Job):
    """A job as it is stored."""

    error_status: int | None = None
    lost_count: int = 0
    """The number of workers that died during the job."""

    @classmethod
    def create(cls, request: RawRequest) -> JobRecord:
        return cls(
            id=secrets.token_hex(16),
            operation=request.operation.name,
            status="enqueued",
            created_at=datetime.now(UTC),
        )

    def to_response(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"error_status", "lost_count"})


def make_worker_lost_error() -> UnavailableError:
    reason = "The job's worker stopped responding. It may have run out of memory."
    return UnavailableError("worker_lost", reason, hint="Send the request again.")


class JobBackend(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def get(self, job_id: str) -> JobRecord:
        job = self.find(job_id) if ID_PATTERN.fullmatch(job_id) else None
        if job is None:
            hint = f"A job is deleted {self.settings.result_seconds} seconds after it ends."
            raise NotFoundError("job_not_found", "No job has this id.", hint=hint)
        return job

    def get_result(self, job_id: str) -> EncodedResponse:
        """Return the response, or raise the error, of the equivalent synchronous request."""
        job = self.get(job_id)
        if job.error and job.error_status:
            raise ServiceError.from_detail(job.error, job.error_status)
        if job.status == "canceled":
            raise ConflictError("job_canceled", "The job was canceled, so it has no result.")
        if not job.is_finished:
            raise ConflictError(
                "job_not_finished", "The job has not finished.", hint="Retry later."
            )
        with suppress(CorruptDataError):
            if (packed := self._read_result(job_id)) is not None:
                return EncodedResponse.unpack(packed)
        raise NotFoundError("result_lost", "The result is lost.", hint="Send the request again.")

    def cancel(self, job_id: str) -> JobRecord:
        """Cancel a job, unless it has finished."""
        if not self.get(job_id).is_finished:
            self._cancel(job_id)
        return self.get(job_id)

    def _make_final_fields(
        self, status: JobStatus, error: ServiceError | None = None
    ) -> dict[str, Any]:
        """Return the fields of a record that change when its job ends."""
        expires_at = datetime.now(UTC) + timedelta(seconds=self.settings.result_seconds)
        fields: dict[str, Any] = {"status": status, "expires_at": expires_at}
        if status == "succeeded":
            fields |= {"stage": None, "progress": 1}
        if error:
            fields |= {"error": error.detail, "error_status": error.status}
        return fields

    @abstractmethod
    def submit(self, request: RawRequest, task: Task, reservation: MemoryReservation) -> JobRecord:
        """Queue a job, and release `reservation` once this process no longer holds its data."""

    @property
    def is_busy(self) -> bool:
        """Whether any job depends on this process."""
        return False

    def start(self) -> None:  # noqa: B027
        """Start any background threads."""

    def close(self) -> None:  # noqa: B027
        """Stop the background threads, and fail the jobs that depend on this process."""

    @abstractmethod
    def find(self, job_id: str) -> JobRecord | None: ...

    @abstractmethod
    def _read_result(self, job_id: str) -> memoryview | None: ...

    @abstractmethod
    def _cancel(self, job_id: str) -> None: ...
