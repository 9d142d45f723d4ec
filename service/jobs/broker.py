"""Dramatiq's Redis broker, which delivers each job id to a worker at least once."""

import uuid
from collections.abc import Callable
from typing import Any

from dramatiq import Message
from dramatiq.brokers.redis import MAINTENANCE_SCALE, RedisBroker
from redis import Redis

_QUEUE = "jobs"


class JobBroker(RedisBroker):
    def __init__(self, redis: Redis, lease_seconds: float) -> None:
        super().__init__(
            client=redis,
            middleware=[],
            namespace="fraclap:broker",
            heartbeat_timeout=1000 * lease_seconds,
            maintenance_chance=MAINTENANCE_SCALE,  # look for dead workers on every command
        )
        # A full Redis accepts a script that starts with a deletion, so the queue still drains.
        # KEYS, which ACLs often forbid, only looks for a dead worker's other queues: it has none.
        script: Any = self.scripts["dispatch"].script
        script = script.replace(b'redis.call("keys", dead_worker_acks .. "*")', b"{}")
        self.scripts["dispatch"] = redis.register_script(b"redis.call('DEL', KEYS[1])\n" + script)

    def send_job(self, job_id: str) -> None:
        self.enqueue(Message(_QUEUE, "run_job", (job_id,), {}, {}))

    def send_heartbeat(self) -> None:
        self.do_qsize(_QUEUE)  # every command is a heartbeat

    def receive_job(self, run_job: Callable[[str], bool]) -> bool:
        """Return `run_job` of the next job id, which is requeued on False; or False if idle.

        Each call is a new consumer. A message that it leaves behind, after an error or a lost
        reply, is therefore redelivered like that of a dead worker.
        """
        self.broker_id = uuid.uuid4().hex
        consumer = self.consume(_QUEUE, prefetch=1)
        if (message := next(consumer)) is None:
            return False
        if is_finished := run_job(message.args[0]):
            consumer.ack(message)
        else:
            consumer.requeue([message])
        return is_finished
