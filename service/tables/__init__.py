"""The table reader and writer, shared by the service and the command line.

    table = read_table(data, TableOptions(ignore=["notes"]), targets=["species"])
    labels = read_labels(table.sheet, "species")
    text = "".join(format_csv(table.sheet, {"prediction": predictions}))

An invalid file raises `TableError`, which the service returns with status 422.
"""

from service.tables.encoding import encode_text
from service.tables.formats import open_sheet
from service.tables.jsonl_reader import JsonLinesSheet
from service.tables.npy_reader import NpySheet
from service.tables.number_parsing import is_missing, parse_number
from service.tables.output_columns import plan_columns
from service.tables.parquet_reader import ParquetSheet
from service.tables.sheet import EmptySheet, Sheet, TableError, escape_controls, quote_name
from service.tables.table import Table, read_columns, read_queries, read_table
from service.tables.targets import find_label_warnings, read_labels, read_values
from service.tables.typed_sheet import TypedSheet
from service.tables.typed_writer import encode_parquet, encode_xlsx, format_json_lines
from service.tables.writer import Columns, format_csv
from service.tables.xlsx_reader import XlsxSheet

__all__ = [
    "Columns",
    "EmptySheet",
    "JsonLinesSheet",
    "NpySheet",
    "ParquetSheet",
    "Sheet",
    "Table",
    "TableError",
    "TypedSheet",
    "XlsxSheet",
    "encode_parquet",
    "encode_text",
    "encode_xlsx",
    "escape_controls",
    "find_label_warnings",
    "format_csv",
    "format_json_lines",
    "is_missing",
    "open_sheet",
    "parse_number",
    "plan_columns",
    "quote_name",
    "read_columns",
    "read_labels",
    "read_queries",
    "read_table",
    "read_values",
]
