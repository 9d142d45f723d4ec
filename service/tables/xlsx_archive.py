"""Unpacks an .xlsx file, and bounds the memory that its cells will take before they are parsed."""

import io
import re
import zipfile
import zlib
from collections import Counter
from contextlib import suppress

from api_schemas import wire
from service.errors import RequestTooLargeError
from service.tables.sheet import TableError

ZIP_MAGIC = b"PK\x03\x04"

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)
_BYTES_PER_CELL = 32  # the parser allocates the whole rectangle that holds the filled cells
_CELL_TAG = rb"<(?:\w{1,32}:)?c\s[^<>]*?"
_FILLED_CELL = re.compile(_CELL_TAG + rb"""\br\s*=\s*["']([A-Za-z]{1,9})(\d{1,18})[^<>]*+(?<!/)>""")
_SHARED_STRING_INDEX = re.compile(_CELL_TAG + rb"""\bt=["']s["'][^<>]*+>\s*<[^<>]*+>(\d{1,18})""")
_SHARED_STRING_TAG = re.compile(rb"<(?:\w{1,32}:)?si\b")


def measure_unpacked_size(data: wire.Bytes) -> int:
    """Return the declared size of the contents of a ZIP archive, or the size of other `data`."""
    if data[: len(ZIP_MAGIC)] == ZIP_MAGIC:
        with suppress(*_ZIP_ERRORS), zipfile.ZipFile(io.BytesIO(data)) as archive:
            return max(len(data), sum(member.file_size for member in archive.infolist()))
    return len(data)


def unpack_workbook(data: wire.Bytes, max_bytes: int) -> io.BytesIO:
    """Return an uncompressed copy, in which no member can exceed the size that it declared."""
    _check_size(measure_unpacked_size(data), max_bytes, "The workbook unpacks to")
    string_sizes: dict[int, int] = {}
    string_uses: Counter[bytes] = Counter()
    try:
        with (
            zipfile.ZipFile(io.BytesIO(data)) as archive,
            zipfile.ZipFile(unpacked := io.BytesIO(), "w") as copy,
        ):
            for name in set(archive.namelist()):
                with archive.open(name) as member:
                    copy.writestr(name, content := member.read(archive.getinfo(name).file_size))
                _check_size(_measure_grid(content), max_bytes, "The filled cells of a sheet span")
                string_sizes |= enumerate(map(len, _SHARED_STRING_TAG.split(content)[1:]))
                string_uses.update(_SHARED_STRING_INDEX.findall(content))
    except _ZIP_ERRORS:
        raise make_unreadable_error() from None
    text_size = sum(string_sizes.get(int(index), 0) * count for index, count in string_uses.items())
    _check_size(text_size, max_bytes, "The workbook's text cells expand to")
    unpacked.seek(0)
    return unpacked


def make_unreadable_error() -> TableError:
    reason = "The file is a ZIP archive, but not a valid .xlsx workbook."
    return TableError("unreadable_file", reason, hint="Unpack it, or save it again as .xlsx.")


def _measure_grid(content: bytes) -> int:
    letters, height = set(), 0
    for match in _FILLED_CELL.finditer(content):
        letters.add(match[1])
        height = max(height, int(match[2]))
    widths = (
        sum((code - ord("A") + 1) * 26**power for power, code in enumerate(name.upper()[::-1]))
        for name in letters
    )
    return height * max(widths, default=0) * _BYTES_PER_CELL


def _check_size(size: int, max_bytes: int, subject: str) -> None:
    if size > max_bytes:
        reason = f"{subject} {size:,} bytes, and the limit is {max_bytes:,}."
        hint = "Save the table as CSV, or raise FRACLAP_MAX_TEXT_BYTES."
        raise RequestTooLargeError("too_large", reason, hint=hint)
