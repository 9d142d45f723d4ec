"""Runs the service for a benchmark as a deployment would: real processes on real Redis."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import Deployment, Server, Worker


@dataclass(frozen=True)
class Service:
    server: Server
    workers: list[Worker]

    @property
    def url(self) -> str:
        return self.server.url

    def get_peak_memory(self) -> int:
        """Return the largest peak memory of any fraclap process, in bytes. Redis is excluded."""
        return max(process.get_peak_memory() for process in (self.server, *self.workers))


@contextmanager
def run_service(*, redis: bool = True, workers: int = 0, **settings: object) -> Iterator[Service]:
    """Start an empty service with compiled kernels. Settings have their lower-case names."""
    with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory)) as deployment:
        if redis:
            state = deployment.start_redis(
                "--appendonly", "yes", "--appendfsync", "always", "--save", ""
            )
            cache = deployment.start_redis("--save", "")
            settings |= {"redis_url": state.url, "cache_url": cache.url}
        server = deployment.start_server(**settings).wait_until_warm()
        yield Service(server, [deployment.start_worker(**settings) for _ in range(workers)])


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is available."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
