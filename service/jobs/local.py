"""Jobs without Redis: they run in this process, and their records and results are files."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from api_schemas.jobs import JobStatus
from service import logs
from service.errors import ServiceError, ServiceInterruptedError
from service.execution.cancellation import CancellationToken
from service.execution.memory_limiter import MemoryReservation
from service.execution.raw_request import RawRequest
from service.execution.task import EncodedResponse, Task
from service.jobs.backend import JobBackend, JobRecord
from service.settings import Settings
from service.storage.disk import read_file, translate_disk_errors, write_file


@dataclass(frozen=True)
class _ActiveJob:
    record: JobRecord
    token: CancellationToken
    future: Future[EncodedResponse]


class LocalJobBackend(JobBackend):
    """A job is first saved as interrupted, so that its record is correct if the process dies."""

    def __init__(
        self,
        settings: Settings,
        start_task: Callable[[Task, CancellationToken], Future[EncodedResponse]],
    ) -> None:
        super().__init__(settings)
        self._directory = settings.data_dir / "jobs"
        self._start_task = start_task
        self._active_jobs: dict[str, _ActiveJob] = {}
        self._finish_lock = threading.RLock()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._delete_expired_jobs, name="job-expiry", daemon=True).start()

    def submit(self, request: RawRequest, task: Task, reservation: MemoryReservation) -> JobRecord:
        record, token = JobRecord.create(request), CancellationToken()
        try:
            self._save(record, "failed", ServiceInterruptedError())
            future = self._start_task(task, token)
        except ServiceError:
            reservation.release()
            with suppress(OSError):
                (self._directory / f"{record.id}.json").unlink()
            raise
        self._active_jobs[record.id] = _ActiveJob(record, token, future)
        future.add_done_callback(lambda _: reservation.release())
        future.add_done_callback(lambda done: self._store_result(record.id, done))
        return record

    @property
    def is_busy(self) -> bool:
        return bool(self._active_jobs)

    def close(self) -> None:
        self._closed.set()
        for job_id in list(self._active_jobs):
            self._finish(job_id, "failed", ServiceInterruptedError())

    def find(self, job_id: str) -> JobRecord | None:
        if job := self._active_jobs.get(job_id):
            if job.token.stage is None:
                return job.record
            progress = {"stage": job.token.stage, "progress": job.token.fraction}
            return job.record.model_copy(update={"status": "processing", **progress})
        with translate_disk_errors(), suppress(FileNotFoundError, ValidationError):
            record = JobRecord.model_validate_json(
                (self._directory / f"{job_id}.json").read_bytes()
            )
            if record.expires_at and record.expires_at > datetime.now(UTC):
                return record
        return None

    @translate_disk_errors()
    def _read_result(self, job_id: str) -> memoryview | None:
        return read_file(self._directory / f"{job_id}.result")

    def _cancel(self, job_id: str) -> None:
        self._finish(job_id, "canceled")

    def _store_result(self, job_id: str, future: Future[EncodedResponse]) -> None:
        if job_id not in self._active_jobs or future.cancelled():
            return
        try:
            with translate_disk_errors():
                write_file(self._directory / f"{job_id}.result", future.result().pack())
        except Exception as error:
            self._finish(job_id, "failed", logs.log_and_convert_error(error))
        else:
            self._finish(job_id, "succeeded")

    def _finish(self, job_id: str, status: JobStatus, error: ServiceError | None = None) -> None:
        with self._finish_lock:
            if (job := self._active_jobs.get(job_id)) is None:
                return
            with suppress(ServiceError):  # if the disk fails, the record still says interrupted
                self._save(job.record, status, error)
            del self._active_jobs[job_id]
        job.token.cancel()
        job.future.cancel()
        logs.log.info("job", job=job_id, operation=job.record.operation, status=status)

    @translate_disk_errors()
    def _save(self, record: JobRecord, status: JobStatus, error: ServiceError | None) -> None:
        ended = record.model_copy(update=self._make_final_fields(status, error))
        write_file(self._directory / f"{record.id}.json", [ended.model_dump_json().encode()])

    def _delete_expired_jobs(self) -> None:
        seconds = self.settings.result_seconds
        while not self._closed.is_set():
            for path in self._directory.glob("*"):
                with suppress(OSError):
                    if path.stat().st_mtime < time.time() - seconds - 1:
                        path.unlink()
            self._closed.wait(min(seconds, 60))
