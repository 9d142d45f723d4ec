"""The .xlsx reader. Row numbers are those of the worksheet."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

lazy import python_calamine as calamine

from api_schemas import wire
from api_schemas.base import make_warning
from api_schemas.tables import TableOptions
from service.tables.header import PREVIEW_ROWS, read_header
from service.tables.sheet import TableError, format_cell, format_names, normalize_name, quote_name
from service.tables.typed_sheet import TypedSheet
from service.tables.xlsx_archive import make_unreadable_error, unpack_workbook

MAX_EXACT_INTEGER = 2**53


class XlsxSheet(TypedSheet):
    """One worksheet. A formula is the value that was saved with it."""

    def __init__(self, worksheet: Any, options: TableOptions, targets: Sequence[str]) -> None:
        self.worksheet_name: str = worksheet.name
        grid = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        self.first_column: int = worksheet.start[1] if grid else 0
        # A value that is merged over several rows belongs to each of them.
        for (top, column), (bottom, _) in worksheet.merged_cell_ranges:
            for row in grid[top + 1 : bottom + 1] if grid and column < len(grid[0]) else ():
                row[column] = grid[top][column]
        grid = [list(map(_convert_value, row[self.first_column :])) for row in grid]
        numbers = [number for number, row in enumerate(grid, 1) if row.count(None) < len(row)]
        if not numbers:
            raise TableError("empty_table", f"The sheet {quote_name(worksheet.name)} is empty.")
        preview = [list(map(format_cell, grid[number - 1])) for number in numbers[:PREVIEW_ROWS]]
        header = read_header(preview, numbers, options, targets)
        self.titles, self.warnings = header.titles, header.warnings
        self.header_row_number = header.row_number
        numbers = numbers[header.row_count :]
        super().__init__(header.names, [grid[i - 1] for i in numbers], numbers, options.decimal)


def open_workbook(
    data: wire.Bytes, options: TableOptions, targets: Sequence[str], max_bytes: int
) -> XlsxSheet:
    """Open `options.sheet`, or else the first visible worksheet with rows and with `targets`."""
    try:
        workbook = calamine.load_workbook(unpack_workbook(data, max_bytes))
        load_worksheet = partial(workbook.get_sheet_by_name, load_merged_cells=True)
        worksheets = [
            x for x in workbook.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        if options.sheet is not None:
            name = _find_worksheet([worksheet.name for worksheet in worksheets], options.sheet)
            return XlsxSheet(load_worksheet(name), options, targets)
        names = [x.name for x in worksheets if x.visible == calamine.SheetVisibleEnum.Visible]
        if not names:
            raise TableError("empty_table", "The workbook has no visible worksheet.")
        for name in names if len(names) > 1 else ():
            with suppress(TableError):
                sheet = XlsxSheet(load_worksheet(name), options, targets)
                if sheet.find_columns(targets) or "numbers" in sheet.kinds or len(sheet.names) > 1:
                    message = t"Reading the sheet {quote_name(name)} of {format_names(names)}. "
                    message += t"Set {'sheet':option} to read another."
                    sheet.warnings = [make_warning("sheet_selected", message), *sheet.warnings]
                    return sheet
        return XlsxSheet(load_worksheet(names[0]), options, targets)
    except calamine.CalamineError:
        raise make_unreadable_error() from None


def list_worksheets(data: wire.Bytes, max_bytes: int) -> list[str]:
    """Return the names of the visible worksheets of a workbook that `open_workbook` accepts."""
    return [
        x.name
        for x in calamine.load_workbook(unpack_workbook(data, max_bytes)).sheets_metadata
        if x.typ == calamine.SheetTypeEnum.WorkSheet
        and x.visible == calamine.SheetVisibleEnum.Visible
    ]


def _find_worksheet(names: list[str], requested: str) -> str:
    """Look up a worksheet by exact name, then by normalized name, then by number from 1."""
    lookup = {str(number): name for number, name in enumerate(names, 1)}
    lookup |= {normalize_name(name): name for name in names}
    if name := requested if requested in names else lookup.get(normalize_name(requested)):
        return name
    reason = f"The workbook has no sheet {quote_name(requested)}."
    raise TableError(
        "no_such_sheet", reason, "sheet", hint=f"Its sheets are {format_names(names)}."
    )


def _convert_value(value: Any) -> Any:
    """A workbook stores every number as a float, but the class 1 must not become 1.0."""
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < MAX_EXACT_INTEGER else value
    if type(value) is str:
        return value if value.strip() else None
    return value.value if isinstance(value, calamine.CellError) else value
