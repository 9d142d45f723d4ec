"""Jobs that any API process can see and any worker can take.

The broker may deliver a job twice. Its record makes it end once: every change is a
compare-and-set on the field `holder`, which is "queue", the id of one attempt, or "nobody".
"""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json
from redis import Redis
from structlog.contextvars import get_contextvars

from service.datasets.registry import DATASET_OPERATIONS
from service.errors import BusyError, ServiceError, UnavailableError
from service.execution.memory_limiter import MemoryReservation
from service.execution.raw_request import RawRequest
from service.execution.task import EncodedResponse, Task
from service.jobs.backend import JobBackend, JobRecord, make_worker_lost_error
from service.jobs.broker import JobBroker
from service.operations.registry import OPERATIONS
from service.settings import Settings
from service.storage import binary_format
from service.storage.redis_blobs import read_blob, write_temporary_blob
from service.storage.redis_client import translate_redis_errors

_UNFINISHED_TTL_SECONDS = 24 * 3600
_WORKER_TTL_SECONDS = 3
_MAX_ATTEMPTS = 2
_ENQUEUED = frozendict(holder="queue", status="enqueued", stage=None, progress=0)
# Sorted sets of ids, scored by expiry time.
_INDEXES = {name: f"fraclap:index:{name}" for name in ("enqueued", "processing", "workers")}

# It starts with a deletion because a full Redis then accepts the rest, and finishing jobs is what
# frees memory. `temporary` becomes the request of a new job, or the result of a finished one.
_UPDATE_SCRIPT = """
local enqueued, processing, job, request, result, temporary = unpack(KEYS)
local holders, ttl, now = ARGV[1], ARGV[2], redis.call('TIME')[1]
redis.call('ZREMRANGEBYSCORE', enqueued, 0, now)
redis.call('ZREMRANGEBYSCORE', processing, 0, now)
local holder = cjson.decode(redis.call('HGET', job, 'holder') or '"missing"')
local is_active = holder ~= 'missing' and holder ~= 'nobody'
if not (string.find(holders, holder, 1, true) or holders == '*' and is_active) then
    if temporary then redis.call('UNLINK', temporary) end
    return 0
end
if temporary then redis.call('RENAME', temporary, is_active and result or request) end
redis.call('HSET', job, 'changed_at', now, unpack(ARGV, 3))
local status = cjson.decode(redis.call('HGET', job, 'status'))
for name, index in pairs({enqueued = enqueued, processing = processing}) do
    redis.call('ZREM', index, job)
    if status == name and is_active then redis.call('ZADD', index, now + ttl, job) end
end
if status ~= 'enqueued' and status ~= 'processing' then redis.call('UNLINK', request) end
for _, key in ipairs({job, request, result}) do redis.call('EXPIRE', key, ttl) end
return 1
"""


def _make_keys(job_id: str) -> list[str]:
    return [f"fraclap:job:{job_id}{part}" for part in ("", ":request", ":result")]


class RedisJobBackend(JobBackend):
    def __init__(self, redis: Redis, settings: Settings) -> None:
        super().__init__(settings)
        self._redis: Any = redis
        self._update_script = redis.register_script(_UPDATE_SCRIPT)
        self.broker = JobBroker(redis, settings.lease_seconds)

    def submit(self, request: RawRequest, task: Task, reservation: MemoryReservation) -> JobRecord:
        try:
            return self.enqueue(request)
        finally:
            reservation.release()

    @translate_redis_errors()
    def enqueue(self, request: RawRequest) -> JobRecord:
        if self.count("enqueued") >= self.settings.max_waiting:
            raise BusyError
        record = JobRecord.create(request)
        request_id = get_contextvars().get("request_id")
        envelope = [record.operation, request.media_type, request.query, request_id]
        envelope += [] if request.dataset is None else [request.dataset]
        buffers = binary_format.pack_bytes(envelope, request.body)
        with write_temporary_blob(self._redis, buffers) as key:
            self.update(record.id, "missing", key, **dict(record), holder="queue")
        self.broker.send_job(record.id)
        with suppress(ServiceError):  # counted only now, so that a failed submission takes no slot
            self.update(record.id, "queue")
        return record

    @translate_redis_errors()
    def count(self, index: str) -> int:
        """Count the jobs that are "enqueued" or "processing", or the live "workers"."""
        return self._redis.zcount(_INDEXES[index], self._redis.time()[0], "+inf")

    @translate_redis_errors()
    def register_worker(self, name: str, ttl: int = _WORKER_TTL_SECONDS) -> None:
        now, key = self._redis.time()[0], _INDEXES["workers"]
        pipeline = self._redis.pipeline(transaction=False).zadd(key, {name: now + ttl})
        pipeline.zremrangebyscore(key, 0, now - 1).execute(raise_on_error=False)

    @translate_redis_errors()
    def delete(self, job_id: str) -> None:
        """Delete all keys of a job. A worker that runs it then stops."""
        self._cancel(job_id)
        self._redis.unlink(*_make_keys(job_id))

    @translate_redis_errors()
    def load_request(self, job_id: str) -> tuple[RawRequest, str | None]:
        """Return a job's request, and the id of the HTTP request that submitted it."""
        with suppress(binary_format.CorruptDataError, KeyError):
            if (packed := read_blob(self._redis, _make_keys(job_id)[1])) is not None:
                envelope, body = binary_format.unpack_bytes(packed)
                name, media_type, query, request_id, *dataset = envelope
                operation = OPERATIONS.get(name) or DATASET_OPERATIONS[name]
                return RawRequest(operation, media_type, query, body, *dataset), request_id
        raise UnavailableError("request_lost", "The request is lost.", hint="Send it again.")

    @translate_redis_errors()
    def finish(self, job_id: str, holder: str, outcome: EncodedResponse | ServiceError) -> None:
        if isinstance(outcome, ServiceError):
            self.update(job_id, holder, **self._make_final_fields("failed", outcome))
        else:
            with write_temporary_blob(self._redis, outcome.pack()) as key:
                self.update(job_id, holder, key, **self._make_final_fields("succeeded"))

    def release(self, job_id: str, holder: str, **fields: Any) -> None:
        """Make a started job available to another worker."""
        self.update(job_id, holder, **_ENQUEUED, **fields)

    @translate_redis_errors()
    def update(self, job_id: str, holders: str, /, *temporary: str, **fields: Any) -> bool:
        """Set `fields` if the job's holder is in `holders`. "*" matches any unfinished job."""
        ttl = _UNFINISHED_TTL_SECONDS
        if fields.get("expires_at"):
            ttl, fields["holder"] = self.settings.result_seconds, "nobody"
        keys = [_INDEXES["enqueued"], _INDEXES["processing"], *_make_keys(job_id), *temporary]
        pairs = [part for name, value in fields.items() for part in (name, to_json(value))]
        return bool(self._update_script(keys, [holders, ttl, *pairs]))

    @translate_redis_errors()
    def find(self, job_id: str) -> JobRecord | None:
        stored = self._redis.hgetall(_make_keys(job_id)[0])
        if not (fields := {name.decode(): from_json(value) for name, value in stored.items()}):
            return None
        if "holder" not in fields or fields["status"] != "processing":
            return JobRecord.model_validate(fields)
        # Redis counts whole seconds.
        if self._redis.time()[0] - fields["changed_at"] <= self.settings.lease_seconds + 1:
            return JobRecord.model_validate(fields)
        if (lost_count := fields["lost_count"] + 1) < _MAX_ATTEMPTS:
            self.release(job_id, fields["holder"], lost_count=lost_count)
        else:
            self.finish(job_id, fields["holder"], make_worker_lost_error())
        return self.find(job_id)

    @translate_redis_errors()
    def _read_result(self, job_id: str) -> memoryview | None:
        return read_blob(self._redis, _make_keys(job_id)[2])

    def _cancel(self, job_id: str) -> None:
        self.update(job_id, "*", **self._make_final_fields("canceled"))
