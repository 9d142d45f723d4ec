"""Connections to Redis: retries, a circuit breaker, and scripts that are safe to retry."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self, override

from pydantic import SecretStr
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import TimeoutError as RedisTimeoutError
from redis.retry import Retry

from service.errors import StoreFullError, UnavailableError
from service.logs import log

_TIMEOUT_SECONDS = 3
_PING_TIMEOUT_SECONDS = 1
_RETRY_COUNT = 2
_MAX_CONNECTIONS = 10_000  # the executors already bound the number of threads

# The last key holds the reply, for a retry. A full Redis rejects a script only at its first
# write, and never rejects a deletion.
_ONCE_TEMPLATE = """
local reply = redis.call('GET', KEYS[#KEYS])
if not reply then
    reply = (function() %s end)()
    redis.call('SET', KEYS[#KEYS], reply, 'EX', 120)
end
return tonumber(reply)
"""


class CircuitOpenError(RedisError):
    """Redis has stopped responding, so the command was not sent or not retried."""


class _CircuitBreaker(Retry):
    """Retries a command whose reply was lost, so every command must be idempotent.

    If Redis does not answer a ping after a timeout, commands fail immediately until it does.
    """

    def __init__(self, url: str) -> None:
        super().__init__(NoBackoff(), _RETRY_COUNT, supported_errors=(RedisConnectionError,))
        self._probe = Redis.from_url(
            url,
            socket_timeout=_PING_TIMEOUT_SECONDS,
            socket_connect_timeout=_PING_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self._open_lock = threading.Lock()

    def __deepcopy__(self, memo: object) -> Self:
        """redis-py copies the policy for each connection, and they must share one state."""
        return self

    @override
    def call_with_retry[T](self, do: Callable[[], T], *arguments: Any, **options: Any) -> T:
        def call_unless_open() -> T:
            if self._open_lock.locked():
                raise CircuitOpenError
            try:
                return do()
            except RedisTimeoutError as error:
                if not self._does_ping_time_out():
                    raise RedisConnectionError("the reply was lost") from error
                if self._open_lock.acquire(blocking=False):
                    log.warning("redis_unresponsive")
                    threading.Thread(target=self._close_on_reply, daemon=True).start()
                raise CircuitOpenError from error

        return super().call_with_retry(call_unless_open, *arguments, **options)

    def _does_ping_time_out(self) -> bool:
        try:
            self._probe.ping()
        except RedisError as error:
            return isinstance(error, RedisTimeoutError)
        return False

    def _close_on_reply(self) -> None:
        while self._does_ping_time_out():
            time.sleep(0.1)
        self._open_lock.release()


def connect_redis(url: SecretStr) -> Redis:
    return Redis.from_url(
        url.get_secret_value(),
        socket_timeout=_TIMEOUT_SECONDS,
        socket_connect_timeout=_TIMEOUT_SECONDS,
        max_connections=_MAX_CONNECTIONS,
        retry=_CircuitBreaker(url.get_secret_value()),
    )


def run_script_once(redis: Any, script: str, keys: Sequence[str], *arguments: str | bytes) -> int:
    """Run a Lua `script` that returns an integer. A retry returns the result of the first run."""
    reply_key = f"fraclap:reply:{uuid.uuid4().hex}"
    reply = redis.eval(_ONCE_TEMPLATE % script, len(keys) + 1, *keys, reply_key, *arguments)
    with suppress(RedisError):
        redis.unlink(reply_key)
    return reply


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    """Convert a RedisError of the state store to the ServiceError for the caller."""
    try:
        yield
    except RedisError as error:
        if any(marker in str(error) for marker in ("maxmemory", "MISCONF", "No space left")):
            hint = "Delete graphs or datasets, or give Redis more memory, then retry."
            raise StoreFullError("store_full", "The state store is full.", hint=hint) from error
        reason = f"The state store is unusable ({type(error).__name__})."
        raise UnavailableError("store_unavailable", reason, hint="Retry shortly.") from error
