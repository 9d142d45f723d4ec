"""The state of an asynchronous computation."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from api_schemas.base import Response
from api_schemas.errors import ErrorDetail

JobStatus = Literal["enqueued", "processing", "succeeded", "failed", "canceled"]


class Job(Response):
    id: str
    operation: str
    """The operation's name, such as `propagate`."""
    status: JobStatus
    stage: str | None = None
    """The current stage of the computation."""
    progress: float = Field(default=0, ge=0, le=1)
    """The completed fraction of `stage`; 1 once the job has succeeded."""
    error: ErrorDetail | None = None
    """Why the job failed."""
    created_at: datetime
    expires_at: datetime | None = None
    """When a finished job and its result are deleted."""

    @property
    def is_finished(self) -> bool:
        return self.status not in ("enqueued", "processing")
