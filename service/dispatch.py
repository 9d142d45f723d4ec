"""Decides where a request runs: on a thread for quick or for long work, or on a worker."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from api_schemas import wire
from service import metrics
from service.context import ServiceContext
from service.errors import ServiceError
from service.execution.cancellation import CancellationToken
from service.execution.decoding import estimate_decoding_memory
from service.execution.executor import BoundedExecutor
from service.execution.memory_limiter import MemoryReservation, MemorySemaphore
from service.execution.quick_lane import QuickLane
from service.execution.raw_request import RawRequest
from service.execution.task import EncodedResponse, Task
from service.jobs.backend import JobRecord, make_worker_lost_error
from service.jobs.local import LocalJobBackend
from service.jobs.redis_backend import RedisJobBackend
from service.settings import MIB
from service.tables.xlsx_archive import measure_unpacked_size
from solver import CORE_COUNT

_MAX_QUICK_BODY_BYTES = MIB  # decoding more would delay the admission of other requests
# Sending a larger body through Redis costs a waiting client more than a worker saves.
_MAX_OFFLOADED_BODY_BYTES = 64 * MIB
_WORKER_START_TIMEOUT_SECONDS = 1.0
_STORE_ERRORS = ("store_full", "store_unavailable", "job_not_found", "result_lost", "request_lost")


class Dispatcher:
    """Each kind of work has its own executor, so that a long task never delays a quick one."""

    def __init__(self, context: ServiceContext) -> None:
        settings = context.settings
        self.context = context
        self.body_memory = MemorySemaphore("bodies", 2 * settings.max_body_bytes)
        self._work_memory = MemorySemaphore(
            "work", settings.max_memory_bytes, headroom=settings.max_memory_bytes // 8
        )
        self._parsing_memory = MemorySemaphore("parsing", settings.max_memory_bytes // 4)
        self._admission = BoundedExecutor("admission", CORE_COUNT + 2, 4 * settings.max_waiting)
        self._quick = QuickLane(self._work_memory, 4 * settings.max_waiting)
        self._parsing = BoundedExecutor("parsing", 2, settings.max_waiting)
        self._long = BoundedExecutor("long", settings.max_running, settings.max_waiting)
        self._remote = BoundedExecutor("remote", settings.max_waiting, 0)
        self._redis_jobs = RedisJobBackend(context.redis, settings) if context.redis else None
        self.jobs = self._redis_jobs or LocalJobBackend(settings, self._start_task)

    def update_metrics(self) -> None:
        metrics.MEMORY_CACHE_BYTES.set(self.context.memory_cache.nbytes)
        for memory in (self.body_memory, self._work_memory, self._parsing_memory):
            metrics.RESERVED_BYTES.labels(memory.name).set(memory.used)
        self._quick.update_metrics()
        for executor in (self._admission, self._parsing, self._long, self._remote):
            executor.update_metrics()
        if self._redis_jobs:
            with suppress(ServiceError):
                metrics.JOBS_QUEUED.set(self._redis_jobs.count("enqueued"))
                metrics.WORKERS.set(self._redis_jobs.count("workers"))

    def count_workers(self) -> int | None:
        """Return the number of live workers, or None in embedded mode."""
        return self._redis_jobs.count("workers") if self._redis_jobs else None

    async def execute(
        self, request: RawRequest, media_type: str, token: CancellationToken
    ) -> EncodedResponse:
        """Run `request` for a client that waits for the response in `media_type`."""
        shortcut = getattr(request.operation, "shortcut", None)
        may_take_shortcut = shortcut and len(request.body) <= _MAX_QUICK_BODY_BYTES
        if may_take_shortcut and (
            response := await self._admission.run(self._try_shortcut, request, media_type)
        ):
            return response
        task = await self._admit(request, token)
        if task.cost.is_quick:
            run_task = partial(task.run, self.context, media_type=media_type)
            size = task.cost.cached_memory or task.cost.memory
            if response := await self._quick.run(run_task, size):
                return response
        if self._redis_jobs and not shortcut and len(request.body) <= _MAX_OFFLOADED_BODY_BYTES:
            offloaded = self._remote.run(
                _run_on_worker, self._redis_jobs, request, media_type, token
            )
            if response := await offloaded:
                return response
        del request  # a decoded body need not stay in memory
        return await asyncio.wrap_future(self._start_task(task, token, media_type))

    async def submit_job(
        self, request: RawRequest, reservation: MemoryReservation, token: CancellationToken
    ) -> JobRecord:
        """Validate `request` now, and compute it later."""
        task = await self._admit(request, token)
        return await asyncio.to_thread(self.jobs.submit, request, task, reservation.transfer())

    def _try_shortcut(self, request: RawRequest, media_type: str) -> EncodedResponse | None:
        operation: Any = request.operation
        response = operation.shortcut(request.parse(self.context.settings), self.context)
        return response and EncodedResponse(200, media_type, wire.encode(response, media_type))

    async def _admit(self, request: RawRequest, token: CancellationToken) -> Task:
        """Decode and validate `request`."""

        def admit_large() -> Task:
            size = estimate_decoding_memory(request.body, request.media_type, self.context.settings)
            with self._parsing_memory.reserve(size, token):
                return Task.admit(request, self.context)

        limit = _MAX_QUICK_BODY_BYTES
        if len(request.body) <= limit and measure_unpacked_size(request.body) <= limit:
            return await self._admission.run(Task.admit, request, self.context)
        return await self._parsing.run(admit_large)

    def _start_task(
        self, task: Task, token: CancellationToken, media_type: str = wire.MSGPACK
    ) -> Future[EncodedResponse]:
        def run_task() -> EncodedResponse:
            with self._work_memory.reserve(task.cost.memory, token):
                return task.run(self.context, token, media_type)

        return self._long.submit(run_task)


def _run_on_worker(
    jobs: RedisJobBackend, request: RawRequest, media_type: str, token: CancellationToken
) -> EncodedResponse | None:
    """Offload `request` to an idle worker. Return None if this process has to compute it."""
    try:
        if jobs.count("workers") <= jobs.count("enqueued") + jobs.count("processing"):
            return None
        job_id = jobs.enqueue(request).id
    except ServiceError:
        return None
    start_time = time.monotonic()
    try:
        while not (job := jobs.get(job_id)).is_finished:
            token.raise_if_canceled()
            elapsed = time.monotonic() - start_time
            if job.status == "enqueued" and elapsed > _WORKER_START_TIMEOUT_SECONDS:
                if job.lost_count:  # computing it here could kill this process too
                    raise make_worker_lost_error()
                return None
            time.sleep(min(0.005 + elapsed / 50, 0.2))
        return jobs.get_result(job_id).convert_to(media_type)
    except ServiceError as error:
        if error.code in _STORE_ERRORS:
            return None
        raise
    finally:
        with suppress(ServiceError):
            jobs.delete(job_id)
