"""The `fraclap worker` process.

It runs one job at a time and never forks, so compiled kernels and cached graphs stay warm from
job to job. The main thread sends heartbeats to Redis while another thread computes.
"""

import signal
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from dramatiq.errors import BrokerConnectionError
from redis import RedisError
from structlog.contextvars import bound_contextvars

from api_schemas import wire
from service import logs, process
from service.context import ServiceContext
from service.errors import InvalidSettingError, ServiceError, StoreFullError, UnavailableError
from service.execution.cancellation import CancellationToken
from service.execution.task import EncodedResponse, Task
from service.jobs.redis_backend import RedisJobBackend
from service.settings import Settings

_HEARTBEAT_SECONDS = 0.25
_POLL_SECONDS = 0.05
_STORE_ERRORS = (ServiceError, RedisError, BrokerConnectionError)


def run_worker(settings: Settings) -> None:
    if settings.redis_url is None:
        raise InvalidSettingError("A worker needs Redis.", hint="Set FRACLAP_REDIS_URL.")
    context = process.start_process(settings)
    assert context.redis is not None
    worker = Worker(context, RedisJobBackend(context.redis, settings))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: worker.stop())
    worker.run()
    process.exit_process()


class Worker:
    def __init__(self, context: ServiceContext, jobs: RedisJobBackend) -> None:
        self._context = context
        self._jobs = jobs
        self._name = uuid.uuid4().hex
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="job")
        self._stop_deadline: float | None = None

    def stop(self) -> None:
        """Accept no more jobs. The current job gets `shutdown_seconds`, until a second call."""
        grace_seconds = (
            self._context.settings.shutdown_seconds if self._stop_deadline is None else 0
        )
        self._stop_deadline = time.monotonic() + grace_seconds

    def run(self) -> None:
        logs.log.info("worker_started", worker=self._name)
        while self._stop_deadline is None:
            try:
                self._jobs.register_worker(self._name)
                if not self._jobs.broker.receive_job(self._process_job):
                    time.sleep(_POLL_SECONDS)
            except _STORE_ERRORS as error:
                logs.log.warning("store_unavailable", error=type(error).__name__)
                time.sleep(1)
        with suppress(ServiceError):
            self._jobs.register_worker(self._name, ttl=-1)

    def _process_job(self, job_id: str) -> bool:
        """Run the job unless another worker holds it, and return whether it has ended."""
        holder = uuid.uuid4().hex
        if self._jobs.update(job_id, f"queue {holder}", holder=holder, status="processing"):
            self._supervise_job(job_id, holder)
        return (job := self._jobs.find(job_id)) is None or job.is_finished

    def _supervise_job(self, job_id: str, holder: str) -> None:
        token = CancellationToken()
        future = self._executor.submit(self._run_job, job_id, holder, token)
        cancel_timeout = self._context.settings.lease_seconds / 8
        cancel_time = None
        while not future.done():
            if cancel_time and time.monotonic() > cancel_time + cancel_timeout:
                # Only the end of the process can stop a call into a numerical library.
                logs.log.warning("job_did_not_stop", job=job_id)
                if self._stop_deadline is None:
                    process.restart_process()
                return
            if self._stop_deadline is not None and time.monotonic() > self._stop_deadline:
                self._jobs.release(job_id, holder)
                return
            with suppress(*_STORE_ERRORS):
                stage = token.stage or "starting"
                if not self._jobs.update(job_id, holder, stage=stage, progress=token.fraction):
                    token.cancel()
                    cancel_time = cancel_time or time.monotonic()
                self._jobs.broker.send_heartbeat()
                self._jobs.register_worker(self._name)
            wait([future], _HEARTBEAT_SECONDS)

    def _run_job(self, job_id: str, holder: str, token: CancellationToken) -> None:
        outcome: EncodedResponse | ServiceError
        request_id = None
        try:
            request, request_id = self._retry(lambda: self._jobs.load_request(job_id))
            with bound_contextvars(job=job_id, request_id=request_id):
                task = Task.admit(request, self._context)
                del request  # a decoded body need not stay in memory
                outcome = self._retry(lambda: task.run(self._context, token, wire.MSGPACK))
        except Exception as error:
            outcome = logs.log_and_convert_error(error, job=job_id, request_id=request_id)
        with suppress(ServiceError):  # the lease then expires, and the job is retried
            try:
                self._retry(lambda: self._jobs.finish(job_id, holder, outcome))
            except StoreFullError as error:
                self._jobs.finish(job_id, holder, outcome := error)
        code = outcome.code if isinstance(outcome, ServiceError) else None
        logs.log.info("job", job=job_id, request_id=request_id, status=outcome.status, error=code)

    def _retry[T](self, function: Callable[[], T]) -> T:
        """Call `function` until the state store is available, for at most `lease_seconds`."""
        deadline = time.monotonic() + self._context.settings.lease_seconds
        while True:
            try:
                return function()
            except UnavailableError as error:
                if error.code != "store_unavailable" or time.monotonic() > deadline:
                    raise
            time.sleep(_HEARTBEAT_SECONDS)
