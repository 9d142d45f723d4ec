"""The commands that run the service."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

lazy from service import worker
lazy from service.errors import ServiceError
lazy from service.http.server import serve
lazy from service.settings import read_settings


def run_serve(
    host: Annotated[
        str, typer.Option(help="Address to listen on. Any but loopback requires FRACLAP_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
) -> None:
    """Start the service, on Redis if FRACLAP_REDIS_URL is set and otherwise on a directory."""
    with _exit_on_start_error():
        serve(read_settings(), host, port)


def run_worker() -> None:
    """Run the jobs queued in the Redis at FRACLAP_REDIS_URL."""
    with _exit_on_start_error():
        worker.run_worker(read_settings())


@contextmanager
def _exit_on_start_error() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
