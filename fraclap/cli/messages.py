"""Words errors and warnings in terms of flags, commands and the row numbers of files."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer
from pydantic import ValidationError

from api_schemas.base import WarningDetail
from api_schemas.errors import describe_validation_error
from api_schemas.messages import Part, Reference, format_api_reference, format_parts
from fraclap.cli.flags import Flag
from fraclap.client.errors import FraclapError, InvalidInputError, make_error
from fraclap.client.methods import INFORMATIONAL_CODES
from service.errors import ServiceError, as_service_error
from service.tables import Sheet, escape_controls

EXIT_FAILURE, EXIT_INVALID_INPUT = 1, 2

_ARGUMENT_NAMES = {
    "points": "DATA",
    "texts": "--text-column",
    "labels": "--label-column",
    "values": "--value-column",
    "queries": "--queries",
    "edges": "--edges",
    "verified": "--verified",
    "unlabeled": "--unlabeled",
}


class MessageFormatter:
    """Formats the `parts` of a message. `operations` maps each command to its operation."""

    def __init__(
        self, flags: Sequence[Flag] = (), operations: Mapping[str, str] = frozendict()
    ) -> None:
        self._commands = {operation: command for command, operation in operations.items()}
        self._flags = {key: flag.text for flag in flags for key in (flag.name, ".".join(flag.path))}
        self._flags |= _ARGUMENT_NAMES
        self.sources: dict[str, tuple[Path, Sheet, Sequence[int]]] = {}
        """For each request field read from a file: its path and sheet, and the rows sent."""

    def format(self, parts: Sequence[Part], error: FraclapError | None = None) -> str:
        """Rows belong to the data field named last, or else to `error.field`, or to the points."""
        field = "points"
        if error and error.field and (error.field in self.sources or error.row is not None):
            field = error.field
        has_row = any(isinstance(part, Reference) and part.kind == "row" for part in parts)

        def format_reference(reference: Reference) -> str:
            nonlocal field
            match reference.kind, reference.target:
                case "row", int(index):
                    return self._format_row(field, index)
                case "option", str(name) if has_row and name in self.sources:
                    field = name
                    return str(self.sources[name][0])
                case "option", str(name) if name in self._flags:
                    return _format_flag(self._flags[name], reference.value)
                case "option", str(name) if (path := name.partition("."))[0] in self._flags:
                    return f"{self._flags[path[0]]} at {path[2]}"
                case "operation", str(name) if name in self._commands:
                    return f"fraclap {self._commands[name]}"
            return format_api_reference(reference)

        return format_parts(parts, format_reference)

    def _format_row(self, field: str, index: int) -> str:
        if field in self.sources:
            _, sheet, rows = self.sources[field]
            if 0 <= index < len(rows):
                return f"row {sheet.get_row_number(rows[index])}"
        return f"entry {index + 1}"


def _format_flag(flag: str, value: bool | float | str | None) -> str:
    if value is None or value is True:
        return flag
    return f"--no{flag[1:]}" if value is False else f"{flag} {value}"


def print_stderr(message: str) -> None:
    print(escape_controls(message), file=sys.stderr)


def print_warnings(
    warnings: Iterable[WarningDetail], formatter: MessageFormatter, *, quiet: bool
) -> None:
    """With `quiet`, omit those that describe a default."""
    for warning in warnings:
        message = formatter.format(warning.parts or [warning.message])
        if warning.code not in INFORMATIONAL_CODES:
            print_stderr(f"Warning: {message}")
        elif not quiet:
            print_stderr(message)


@contextmanager
def exit_on_error(formatter: MessageFormatter) -> Iterator[None]:
    """Print an expected error of the block, and exit with its documented code."""
    try:
        yield
    except FraclapError as cause:
        error = cause
    except ValidationError as cause:
        error = InvalidInputError.from_detail(describe_validation_error(cause))
    except (ServiceError, MemoryError) as cause:
        service_error = as_service_error(cause)
        error = make_error(service_error.status, service_error.detail)
    except OSError as cause:
        error = FraclapError(f"{cause.filename or 'The output'}: {cause.strerror}.")
    else:
        return
    print_stderr(f"Error: {formatter.format(error.parts, error)}")
    raise typer.Exit(EXIT_INVALID_INPUT if isinstance(error, InvalidInputError) else EXIT_FAILURE)
