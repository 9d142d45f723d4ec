"""Real Redis, API and worker processes on loopback, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import psutil
from redis import Redis, RedisError

FRACLAP = str(Path(sys.executable).with_name("fraclap"))


def wait_until[T](predicate: Callable[[], T], seconds: float = 60) -> T:
    """Poll `predicate`, and return its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{predicate} was still false after {seconds} seconds")
        time.sleep(0.02)
    return value


def make_environment(**settings: object) -> dict[str, str]:
    """Return this environment with only the given FRACLAP_* settings."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("FRACLAP_")}
    return inherited | {f"FRACLAP_{name.upper()}": str(value) for name, value in settings.items()}


def _find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Process:
    """A command whose output goes to a file. It can be started again once it has ended."""

    def __init__(self, command: list[str], log: Path, env: dict[str, str] | None = None) -> None:
        self.command, self._log, self._env = command, log, env

    def start(self) -> Self:
        with self._log.open("wb") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=self._env)
        return self

    def wait_until_up(self) -> Self:
        def is_up() -> bool:
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.command[0]} exited during start-up:\n{self.log}")
            return self._is_up()

        wait_until(is_up, 120)
        return self

    def restart(self) -> Self:
        self.kill()
        return self.start().wait_until_up()

    def stop(self) -> int:
        """Send SIGTERM, and return the exit code."""
        self.popen.send_signal(signal.SIGTERM)
        return self.popen.wait(60)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def read_events(self, name: str) -> list[dict[str, Any]]:
        lines = [line for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in map(json.loads, lines) if entry["event"] == name]

    def get_memory(self) -> int:
        """Return the current resident set size in bytes."""
        return psutil.Process(self.popen.pid).memory_info().rss

    def get_peak_memory(self) -> int:
        """Return the peak resident set size in bytes. Linux only."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def get_cpu_seconds(self) -> float:
        return sum(psutil.Process(self.popen.pid).cpu_times()[:2])

    def _is_up(self) -> bool:
        raise NotImplementedError


class RedisServer(Process):
    def __init__(self, directory: Path, *options: str, password: str | None = None) -> None:
        self.port = port = _find_free_port()
        address = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(directory)]
        secret = ["--requirepass", password] if password else []
        super().__init__(["redis-server", *options, *address, *secret], directory / "log")
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{port}"

    def call(self, *command: Any) -> Any:
        with Redis.from_url(self.url) as client:
            return client.execute_command(*command)

    def _is_up(self) -> bool:
        with suppress(RedisError):
            return self.call("PING")
        return False


class Server(Process):
    """`fraclap serve`. `http` is a client for it that carries its key, if it has one."""

    def __init__(self, directory: Path, **settings: object) -> None:
        self.data_directory = settings.setdefault("data_dir", directory / "data")
        super().__init__(
            [FRACLAP, "serve", "--port", "0"], directory / "log", make_environment(**settings)
        )
        key = settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(headers=headers, timeout=600, trust_env=False)

    def wait_until_warm(self) -> Self:
        wait_until(lambda: self.http.get("/readyz").json().get("warm"), 600)
        return self

    def _is_up(self) -> bool:
        if events := self.read_events("serving"):
            self.url: str = events[0]["url"]
            self.http.base_url = httpx.URL(self.url)
        return bool(events)


class Worker(Process):
    def __init__(self, directory: Path, **settings: object) -> None:
        super().__init__([FRACLAP, "worker"], directory / "log", make_environment(**settings))

    def _is_up(self) -> bool:
        return bool(self.read_events("worker_started"))


class Nginx(Process):
    """One nginx process, with one server that consists of `location`."""

    def __init__(self, directory: Path, location: str) -> None:
        self._port = _find_free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{name}_temp_path {directory}/{name};" for name in modules)
        (configuration := directory / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {directory}/pid; events {{}} http {{ {paths}"
            f"access_log off; server {{ listen 127.0.0.1:{self._port}; {location} }} }}"
        )
        super().__init__(["nginx", "-e", "stderr", "-c", str(configuration)], directory / "log")

    def _is_up(self) -> bool:
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", self._port)) == 0


class Deployment:
    """Starts processes under one directory, and kills them all at the end.

    Settings are those of `service.settings.Settings`, by their lower-case names.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._processes: list[Process] = []

    def start_redis(self, *options: str, password: str | None = None) -> RedisServer:
        return self._start_process(
            RedisServer(self._create_directory(), *options, password=password)
        )

    def start_server(self, **settings: object) -> Server:
        return self._start_process(Server(self._create_directory(), **settings))

    def start_worker(self, **settings: object) -> Worker:
        return self._start_process(Worker(self._create_directory(), **settings))

    def start_nginx(self, location: str) -> Nginx:
        return self._start_process(Nginx(self._create_directory(), location))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        for process in reversed(self._processes):
            process.kill()
            if isinstance(process, Server):
                process.http.close()

    def _create_directory(self) -> Path:
        directory = self._directory / f"process-{len(self._processes)}"
        directory.mkdir(parents=True)
        return directory

    def _start_process[T: Process](self, process: T) -> T:
        self._processes.append(process.start())
        return process.wait_until_up()
