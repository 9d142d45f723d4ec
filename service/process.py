"""Start-up and exit, shared by the API process and the worker."""

import gc
import os
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from redis import RedisError

from service import logs
from service.context import ServiceContext, open_context
from service.errors import InvalidSettingError
from service.settings import Settings
from solver import precompile_kernels

kernels_compiled = threading.Event()


def start_process(settings: Settings) -> ServiceContext:
    logs.configure_logging()
    # A waiting thread gets the GIL after 1 ms, not 5, which keeps probe latency low.
    sys.setswitchinterval(0.001)
    try:
        context = open_context(settings)
    except ValueError:  # its text may quote a password
        raise InvalidSettingError(
            "FRACLAP_REDIS_URL or FRACLAP_CACHE_URL is not a valid URL."
        ) from None
    threading.Thread(target=_warm_up, args=[context], name="warm-up", daemon=True).start()
    threading.Thread(target=context.purger.follow_purges, name="purges", daemon=True).start()
    return context


def exit_process() -> NoReturn:
    """Exit without waiting for a thread that is inside a numerical library."""
    logs.log.info("stopped")
    os._exit(0)


def restart_process() -> NoReturn:
    """Run the same command again, under the same process id."""
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _warm_up(context: ServiceContext) -> None:
    if context.redis:
        _warn_about_eviction(context.redis)
    try:
        precompile_kernels()
    except Exception as error:
        logs.log_and_convert_error(error)
        return
    # Imports and compilation create many permanent objects. Scanning them would pause requests.
    gc.freeze()
    kernels_compiled.set()


def _warn_about_eviction(redis: Any) -> None:
    with suppress(RedisError):
        memory = redis.info("memory")
        if memory.get("maxmemory") and memory.get("maxmemory_policy") != "noeviction":
            hint = "The state store may evict graphs and jobs. Set maxmemory-policy noeviction."
            logs.log.warning("store_may_evict", advice=hint)
