"""The `fraclap dataset` commands, which manage the datasets of a server."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from api_schemas.datasets import EXPORT_MEDIA_TYPES, DatasetInfo, UploadOptions
from api_schemas.graph import GraphOptions
from fraclap.cli import files
from fraclap.cli.arguments import DataPath
from fraclap.cli.flags import list_flags, parse_flags
from fraclap.cli.messages import MessageFormatter, exit_on_error, print_stderr, print_warnings
from fraclap.client.clients import DEFAULT_URL, Client
from fraclap.client.dataset import Dataset
from fraclap.client.errors import FraclapError, FraclapWarning, NotFoundError
from fraclap.client.progress import is_interactive
from service.atomic_files import write_atomically
from service.tables import EmptySheet

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset's name.")]
Url = Annotated[str, typer.Option(metavar="URL", help="The server. FRACLAP_API_KEY has any key.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]

_TABLE_FLAGS, _GRAPH_FLAGS = list_flags(UploadOptions), list_flags(GraphOptions)
_FORMATTER = MessageFormatter([*_TABLE_FLAGS, *_GRAPH_FLAGS])

app = typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)


@contextmanager
def _open_client(url: str, *, quiet: bool = False) -> Iterator[Client]:
    with (
        exit_on_error(_FORMATTER),
        Client(url, progress=is_interactive() and not quiet) as client,
        warnings.catch_warnings(action="ignore", category=FraclapWarning),
    ):
        yield client


def _with_flags(*flags: Any) -> Callable[[Any], Any]:
    """Make typer pass the values of `flags` to a command's keyword arguments."""

    def set_signature(command: Any) -> Any:
        *parameters, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*parameters, *(f.parameter for f in flags)])
        return command

    return set_signature


def _upload_table(dataset: Dataset, file: bytes, values: dict[str, Any], quiet: bool) -> None:
    info = dataset.upload_table(file, **parse_flags(_TABLE_FLAGS, values))
    print_warnings(info.warnings or (), _FORMATTER, quiet=quiet)
    if not quiet:
        print_stderr(f"{info.name} has {info.row_count:,} rows and {info.label_count:,} labels.")


@app.command("import")
@_with_flags(*_TABLE_FLAGS, *_GRAPH_FLAGS)
def run_import(
    name: Name, data: DataPath, url: Url = DEFAULT_URL, quiet: Quiet = False, **values: Any
) -> None:
    """Create a dataset, unless it exists, and add the rows of a table."""
    with _open_client(url, quiet=quiet) as client:
        file, is_new = files.read_file(data), True
        with suppress(NotFoundError):
            is_new = not client.get_dataset(name)
        dataset = client.create_dataset(name, **parse_flags(_GRAPH_FLAGS, values))
        try:
            _upload_table(dataset, file, values, quiet)
        except FraclapError as error:
            is_rejected = error.status is not None and error.status < 500
            if is_new and is_rejected and dataset.get_info().version == 0:
                dataset.delete()
            raise


@app.command("append")
@_with_flags(*_TABLE_FLAGS)
def run_append(
    name: Name, data: DataPath, url: Url = DEFAULT_URL, quiet: Quiet = False, **values: Any
) -> None:
    """Add the rows of a table to a dataset, and replace those whose ids exist."""
    with _open_client(url, quiet=quiet) as client:
        _upload_table(client.get_dataset(name), files.read_file(data), values, quiet)


@app.command("list")
def run_list(url: Url = DEFAULT_URL) -> None:
    """Write a table of the datasets."""
    with _open_client(url) as client:
        infos: list[DatasetInfo] = client.list_datasets()
        names = "name", "row_count", "label_count", "version"
        columns = {name: [getattr(info, name) for info in infos] for name in names}
        files.write_table(None, EmptySheet(len(infos)), columns)


@app.command("export")
def run_export(
    name: Name,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .parquet or .xlsx file, instead of stdout."),
    ] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Write a dataset's ids, metadata, labels, predictions and confidence."""
    with _open_client(url) as client:
        files.check_output_path(output, [f".{name}" for name in EXPORT_MEDIA_TYPES] + [""])
        suffix: Any = output.suffix[1:].lower() if output else None
        content = client.get_dataset(name).export(format=suffix or None)
        if output is None or str(output) == "-":
            files.write_stdout(content.decode().splitlines(keepends=True))
        else:
            with write_atomically(output) as temporary_path:
                temporary_path.write_bytes(content)


@app.command("delete")
def run_delete(
    name: Name,
    row: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Delete only this row. May be repeated.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask in a terminal.")] = False,
    url: Url = DEFAULT_URL,
) -> None:
    """Delete a dataset with its labels and their history, or some of its rows."""
    with _open_client(url) as client:
        dataset = client.get_dataset(name)
        if row:
            dataset.delete_rows(row)
            return
        if sys.stdin.isatty() and not yes:
            count = dataset.get_info().label_count
            typer.confirm(f"Delete {name} and its {count:,} labels?", abort=True, err=True)
        dataset.delete()
