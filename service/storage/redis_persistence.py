"""Waits until Redis has saved a write. It replies earlier, unless `appendfsync` is `always`."""

import time
from contextlib import suppress
from typing import Any

from redis import ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError

_SAVE_TIMEOUT_SECONDS = 300


def wait_for_disk(redis: Any) -> None:
    try:
        info = redis.info("persistence")
    except ResponseError:  # an ACL forbids INFO, so the progress of a save is unknown
        return
    if info["aof_enabled"]:
        if info.get("aof_buffer_length"):
            _wait_until_zero(redis, "aof_buffer_length")
    elif _has_snapshots(redis):
        _wait_until_zero(redis, "rdb_bgsave_in_progress")
        with suppress(ResponseError):  # a snapshot has just started, and includes the write
            redis.bgsave()
        if _wait_until_zero(redis, "rdb_bgsave_in_progress")["rdb_last_bgsave_status"] != "ok":
            raise ResponseError("MISCONF the snapshot failed")


def _has_snapshots(redis: Any) -> bool:
    try:
        return bool(redis.config_get("save")["save"])
    except ResponseError:  # a hosted Redis forbids CONFIG, and manages its own persistence
        return False


def _wait_until_zero(redis: Any, field: str) -> dict[str, Any]:
    deadline = time.monotonic() + _SAVE_TIMEOUT_SECONDS
    while (info := redis.info("persistence")).get(field):
        if time.monotonic() > deadline:
            raise RedisTimeoutError
        time.sleep(0.005)
    return info
