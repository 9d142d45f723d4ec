"""Converts between the bytes of a text file and UTF-8."""

import codecs
import math

lazy from charset_normalizer import from_bytes

from service.tables.sheet import Sheet, TableError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of precedence
_INSPECTED_BYTES = 65_536


def convert_to_utf8(data: bytes) -> tuple[bytes, str]:
    """Return the text of `data` as UTF-8, with any byte-order mark, and its original codec."""
    if data.isascii() and b"\0" not in data[:_INSPECTED_BYTES]:  # ten times faster than decoding
        return data, "utf_8"
    # Validity alone decides: the library's statistics on natural language misjudge tables.
    matches = from_bytes(data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)
    valid = {name for match in matches for name in match.could_be_from_charset}
    encoding = min(valid, key=_ENCODINGS.index, default=None)
    if encoding == "utf_16":
        encoding += "_be" if data.startswith(codecs.BOM_UTF16_BE) else "_le"
    if encoding not in (None, "utf_8"):
        data = data.decode(encoding).encode()
    if encoding is None or b"\0" in data[:_INSPECTED_BYTES]:
        reason = "The file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark."
        raise TableError("not_text", reason, hint="Save it as CSV UTF-8.")
    return data, encoding


def encode_text(text: str, sheet: Sheet) -> bytes:
    """Encode `text` as the file of `sheet` was, or as UTF-8 if that lacks one of its characters."""
    try:
        return text.encode(sheet.encoding)
    except UnicodeEncodeError:
        return text.encode("utf-8-sig")  # Excel reads UTF-8 only with a byte-order mark
