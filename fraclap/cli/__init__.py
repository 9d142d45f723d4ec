"""The command line. Heavy imports are lazy, so that --help does not load numpy or pydantic."""

import typer

from fraclap.cli.registry import LazyGroup
from fraclap.cli.server_commands import run_serve, run_worker

app = typer.Typer(
    cls=LazyGroup,
    help="Label every point of a point cloud from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("serve")(run_serve)
app.command("worker")(run_worker)


def main() -> None:
    app()
