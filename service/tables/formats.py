"""Selects the reader of a file from its content."""

from collections.abc import Sequence
from contextlib import suppress

from api_schemas import wire
from api_schemas.tables import TableOptions
from service.settings import MIB, read_settings
from service.tables.arrow_csv_reader import ArrowCsvSheet
from service.tables.csv_index import IrregularCsvError
from service.tables.csv_reader import CsvSheet
from service.tables.encoding import convert_to_utf8
from service.tables.jsonl_reader import JSON_START, JsonLinesSheet
from service.tables.npy_reader import NPY_MAGIC, NpySheet
from service.tables.parquet_reader import PARQUET_MAGIC, ParquetSheet, measure_parquet_size
from service.tables.sheet import Sheet, TableError
from service.tables.xlsx_archive import ZIP_MAGIC, measure_unpacked_size
from service.tables.xlsx_reader import open_workbook

_COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"
_MIN_ARROW_BYTES = MIB  # a smaller file is read in less time than Arrow takes to import


def open_sheet(
    data: wire.Bytes,
    options: TableOptions,
    targets: Sequence[str] = (),
    *,
    is_upload: bool = False,
    keep_blank: bool = False,
) -> Sheet:
    """Open delimited text, JSON Lines, or an .xlsx, Parquet or .npy file.

    Args:
        targets: The columns of labels or values, by name or by number from 1.
        is_upload: Limit the size that Parquet may decompress to. A server sets it.
        keep_blank: Read the blank lines of a single-column text file as empty cells.
    """
    data = bytes(data)
    sheet: Sheet
    if data.startswith(ZIP_MAGIC):
        sheet = open_workbook(data, options, targets, read_settings().max_text_bytes)
    elif options.sheet is not None:
        reason = t"{'sheet':option} applies only to an .xlsx workbook."
        raise TableError("no_effect", reason, "sheet", hint="Remove it.")
    elif data.startswith(_COMPOUND_FILE_MAGIC):
        reason = t"The file is an .xls workbook, or is protected by a password."
        raise TableError("unreadable_file", reason, hint="Save it as .xlsx, without a password.")
    elif data.startswith(NPY_MAGIC):
        sheet = NpySheet(data)
    elif data.startswith(PARQUET_MAGIC):
        sheet = ParquetSheet(data, read_settings().max_text_bytes if is_upload else None)
    else:
        text, encoding = convert_to_utf8(data)
        sheet = _open_text(text, options, targets, keep_blank)
        sheet.encoding = encoding
    sheet.targets = targets
    return sheet


def measure_file_size(data: wire.Bytes) -> int:
    """Return the size in bytes that a file declares for its decompressed content."""
    is_parquet = data[: len(PARQUET_MAGIC)] == PARQUET_MAGIC
    return (measure_parquet_size if is_parquet else measure_unpacked_size)(data)


def _open_text(
    text: bytes, options: TableOptions, targets: Sequence[str], keep_blank: bool
) -> Sheet:
    if JSON_START.match(text):
        return JsonLinesSheet(text, options.decimal)
    if len(text) >= _MIN_ARROW_BYTES:
        with suppress(IrregularCsvError):
            return ArrowCsvSheet(text, options, targets, keep_blank)
    return CsvSheet(text, options, targets, keep_blank)
