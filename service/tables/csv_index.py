"""Finds the records of a large RFC 4180 file with array operations, without decoding it."""

import codecs
from collections.abc import Sequence
from typing import Any

import numpy as np

from service.tables.csv_dialect import is_blank
from solver import map_parallel

_BLOCK_BYTES = 2**21


class IrregularCsvError(Exception):
    """The file needs the line-by-line reader, which tolerates or locates the irregularity."""


class RecordView(Sequence[str]):
    """The records `data[start:stop]`, decoded on access."""

    def __init__(self, data: bytes, starts: np.ndarray, stops: np.ndarray) -> None:
        self._data, self.starts, self._stops = data, starts, stops

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice | np.ndarray):
            return RecordView(self._data, self.starts[index], self._stops[index])
        return self._data[self.starts.item(index) : self._stops.item(index)].decode().rstrip("\r")


def index_records(data: bytes, delimiter: str) -> tuple[RecordView, np.ndarray]:
    """Return the records that are not blank, and their row numbers from 1."""
    codes = np.frombuffer(data, np.uint8)
    start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    breaks = _find_byte(codes, "\n")
    if (
        b"\r" in data
        and len(_find_byte(codes, "\r")) != (codes[breaks[breaks > 0] - 1] == ord("\r")).sum()
    ):
        raise IrregularCsvError  # a carriage return alone ends a line
    if b'"' in data:
        quotes = _find_byte(codes, '"')
        opening, closing = quotes[::2], quotes[1::2]
        before = codes[opening[opening > start] - 1]
        after = codes[closing[closing < len(codes) - 1] + 1]
        is_boundary = _make_byte_mask(f'"\r\n{delimiter}')
        if len(quotes) % 2 or not (is_boundary[before].all() and is_boundary[after].all()):
            raise IrregularCsvError
        breaks = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
    stops = breaks if data.endswith(b"\n") else np.append(breaks, len(data))
    records = RecordView(data, np.append(start, stops[:-1] + 1), stops)
    is_filled = ~_make_byte_mask(f'" \t\r\n\x1a{delimiter}')[codes[records.starts]]
    for row in np.flatnonzero(~is_filled).tolist():
        is_filled[row] = not is_blank(records[row], delimiter)
    return records[is_filled], np.flatnonzero(is_filled) + 1


def _find_byte(codes: np.ndarray, character: str) -> np.ndarray:
    def search_block(start: int) -> np.ndarray:
        return np.flatnonzero(codes[start : start + _BLOCK_BYTES] == ord(character)) + start

    return np.concatenate(map_parallel(search_block, range(0, len(codes), _BLOCK_BYTES)))


def _make_byte_mask(characters: str) -> np.ndarray:
    return np.isin(np.arange(256), list(characters.encode()))
