"""The JSON Lines reader. Rows are numbered as the file's lines, from 1."""

import codecs
import re
from typing import Any

from pydantic_core import from_json

from service.tables.sheet import TableError
from service.tables.typed_sheet import TypedSheet

JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{\s*+(?:"[^"\n]*+"\s*+:|\})')
_MAX_CELLS_PER_BYTE = 4  # bounds the memory that rows with different keys can take


class JsonLinesSheet(TypedSheet):
    """The columns are the keys of all objects, in order of appearance. An absent key is empty."""

    def __init__(self, data: bytes, decimal: str | None) -> None:
        lines = enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1)
        records = {number: _parse_line(line, number) for number, line in lines if line.strip()}
        names = list(dict.fromkeys(key for record in records.values() for key in record))
        if not names:
            raise TableError("empty_table", "The objects have no keys.")
        if len(names) * len(records) > _MAX_CELLS_PER_BYTE * len(data):
            reason = f"The {len(records):,} lines have {len(names):,} different keys."
            raise TableError("ragged_row", reason, hint="Use the same keys in every line.")
        cells = [list(map(record.get, names)) for record in records.values()]
        super().__init__(names, cells, list(records), decimal)


def _parse_line(line: bytes, number: int) -> dict[str, Any]:
    try:
        record = from_json(line)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        hint = "JSON Lines has one complete object in each line, and no enclosing list."
        raise TableError("unreadable_file", f"Line {number} is not a JSON object.", hint=hint)
    return record
