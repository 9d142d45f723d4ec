"""Reads input files, and writes output files atomically."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fraclap.client.errors import InvalidInputError
from service import tables
from service.atomic_files import write_atomically
from service.tables import Columns, Sheet, escape_controls

_JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", *_JSON_SUFFIXES, ".parquet", "")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def read_file(path: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None


def check_output_path(
    path: Path | None, suffixes: Sequence[str], inputs: Iterable[Path | None] = ()
) -> None:
    """Reject a `path` that is not writable or is one of `inputs`, before any computation."""
    if path is None or str(path) == "-":
        return
    if path.suffix.lower() not in suffixes:
        reason = f"its name should end in {' or '.join(filter(None, suffixes))}"
    elif path.is_dir():
        reason = "it is a directory"
    elif not path.parent.is_dir():
        reason = "its directory does not exist"
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        reason = "permission is denied"
    elif path.is_file() and any(_is_same_file(path, source) for source in inputs if source):
        reason = "it is also an input. Choose another name"
    else:
        return
    raise InvalidInputError(f"Cannot write {path}: {reason}.")


def _is_same_file(path: Path, source: Path) -> bool:
    if str(source) == "-":
        return os.path.samestat(path.stat(), os.fstat(0))
    return source.exists() and path.samefile(source)


def write_table(
    path: Path | None, sheet: Sheet, added: Columns, rows: Sequence[int] | None = None
) -> None:
    """Write to `path` in the format of its suffix, or as UTF-8 text to standard output."""
    if path is None or str(path) == "-":
        write_stdout(_format_text("", sheet, added, rows))
        return
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if (suffix := path.suffix.lower()) == ".parquet":
            file.write(tables.encode_parquet(sheet, added, rows))
        elif suffix == ".xlsx":
            file.write(tables.encode_xlsx(sheet, added, rows))
        elif sheet.encoding == "utf_8" or suffix in _JSON_SUFFIXES:
            file.writelines(map(str.encode, _format_text(suffix, sheet, added, rows)))
        else:
            file.write(tables.encode_text("".join(_format_text(suffix, sheet, added, rows)), sheet))


def write_stdout(lines: Iterable[str]) -> None:
    """Write UTF-8 text. In a terminal, control characters are escaped."""
    if sys.stdout.isatty():
        cells = (map(escape_controls, line.rstrip("\r\n").split("\t")) for line in lines)
        lines = ("\t".join(row) + "\n" for row in cells)
    # A consumer such as `head` may close the pipe early, which is not an error.
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        stream.writelines(map(str.encode, lines))


def _format_text(
    suffix: str, sheet: Sheet, added: Columns, rows: Sequence[int] | None
) -> Iterator[str]:
    """Yield lines in the format of `suffix` or, if it names none, in that of `sheet`."""
    delimiter = {".tsv": "\t", ".csv": ";" if sheet.delimiter == ";" else ","}.get(suffix)
    if suffix in _JSON_SUFFIXES or (not delimiter and isinstance(sheet, tables.JsonLinesSheet)):
        return tables.format_json_lines(sheet, added, rows)
    return tables.format_csv(sheet, added, rows, delimiter)
