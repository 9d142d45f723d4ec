"""Reads the table of --edges."""

from pathlib import Path

import numpy as np

from api_schemas.tables import TableOptions
from fraclap.cli.dataset import add_path_to_errors
from fraclap.cli.files import read_file
from fraclap.client.errors import InvalidInputError
from service.tables import Sheet, open_sheet


def read_edges(path: Path) -> tuple[Sheet, np.ndarray]:
    """Return the sheet of `path`, and its rows `[i, j]` or `[i, j, weight]`."""
    with add_path_to_errors(path):
        # Rows of text above the edges are skipped. Detection would take `0,1,2` for a header.
        sheet = open_sheet(read_file(path), TableOptions(header=False))
        header = sheet.titles[max(sheet.titles)] if sheet.titles else sheet.names
        index_columns = sheet.index_columns if header[0].strip() else [0]  # as pandas saves it
        columns = [column for column in range(len(sheet.names)) if column not in index_columns]
        if len(columns) not in (2, 3):
            reason = f"{path} has {len(columns):,} columns, but an edge needs 2 or 3"
            raise InvalidInputError(
                f"{reason}: two zero-based row indices, and optionally a weight."
            )
        return sheet, sheet.with_inferred_decimal(columns).read_numbers(columns).astype(np.float64)
