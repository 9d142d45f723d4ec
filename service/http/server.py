"""The `fraclap serve` process."""

import asyncio
import signal
import socket
import time
from contextlib import nullcontext

import uvicorn

from service import logs, process
from service.dispatch import Dispatcher
from service.errors import InvalidSettingError
from service.http.app import create_app
from service.http.auth import is_loopback
from service.settings import Settings
from service.storage.disk import lock_directory


def serve(settings: Settings, host: str, port: int) -> None:
    if settings.api_key is None and not is_loopback(host):
        raise InvalidSettingError(
            f"Other machines could reach {host or 'this address'}.",
            hint="Set FRACLAP_API_KEY, or serve on 127.0.0.1.",
        )
    with nullcontext() if settings.redis_url else lock_directory(settings.data_dir):
        _run_server(settings, host, port)


def _run_server(settings: Settings, host: str, port: int) -> None:
    dispatcher = Dispatcher(process.start_process(settings))
    config = uvicorn.Config(
        create_app(dispatcher),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        # Longer than clients and proxies keep an idle connection, so that they close it first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.shutdown_seconds,
    )
    # After its shutdown, uvicorn raises the signal again, for these handlers.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: process.exit_process())
    _Server(config, dispatcher).run()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, dispatcher: Dispatcher) -> None:
        super().__init__(config)
        self._dispatcher = dispatcher

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._dispatcher.jobs.start()
        await super().startup(sockets)
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        logs.log.info("serving", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Open requests and embedded jobs share one grace period."""
        deadline = time.monotonic() + self._dispatcher.context.settings.shutdown_seconds
        await super().shutdown(sockets)
        # Canceled requests still have to send their 503.
        if canceled_tasks := set(self.server_state.tasks):
            await asyncio.wait(canceled_tasks, timeout=1)
        while self._dispatcher.jobs.is_busy and time.monotonic() < deadline and not self.force_exit:
            await asyncio.sleep(0.05)
        self._dispatcher.jobs.close()
