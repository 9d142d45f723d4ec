"""Parses numbers in spreadsheet formats: 1.5, 1,5, 1 234,5, $1,200, 12%, (3.5)."""

import re

_MISSING_MARKERS = frozenset(
    ["", "-", "--", "–", "—", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"]
)
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_ASCII_PUNCTUATION = str.maketrans("−–－＋．，％", "---+.,%")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_NON_DIGIT = re.compile(r"\D")
_MALFORMED_NUMBER = re.compile(
    r"[-+]?(\d[\d.,]*\s[^\d\s]{1,6}|\d+[.,]\d+[^\d\s.]{1,4}|\d[\d.,]*-|inf(inity)?)", re.I
)


def _compile_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{2,3}})*[{thousands}'’\s]\d{{3}}"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[-+]?){_CURRENCY}(?P<inner_sign>-?)"
        rf"(?=[{decimal}]?\d)(?P<integer>{grouped}|\d*)(?:[{decimal}](?P<fraction>\d*))?"
        r"(?P<exponent>[eE][-+]?\d+)?(?:\s?(?P<percent>%)|\s?[$€£¥₹])?(?(open)\))"
    )


_PATTERNS = {".": _compile_pattern(".", ","), ",": _compile_pattern(",", ".")}


def parse_number(cell: str, decimal: str) -> float | None:
    """Parse `cell` with the given decimal mark. Return None if it is not a number."""
    match = _PATTERNS[decimal].fullmatch(cell.strip().translate(_ASCII_PUNCTUATION))
    if not match or (match["sign"] and match["inner_sign"]):
        return None
    integer = _NON_DIGIT.sub("", match["integer"])
    magnitude = float(f"0{integer}.{match['fraction'] or 0}{match['exponent'] or ''}")
    is_negative = match["open"] or "-" in (match["sign"], match["inner_sign"])
    return (-magnitude if is_negative else magnitude) / (100 if match["percent"] else 1)


def find_decimal_marks(cell: str) -> list[str]:
    """Return the decimal marks with which `cell` parses."""
    return [decimal for decimal in _PATTERNS if parse_number(cell, decimal) is not None]


def is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell) or find_decimal_marks(cell))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is a common marker of a missing value."""
    return cell.strip().lower() in _MISSING_MARKERS


def is_number_like(cell: str) -> bool:
    """Also accept `5.1 cm`, `3.5-` and `inf`, so that their column raises and is not skipped."""
    return is_number(cell) or bool(_MALFORMED_NUMBER.fullmatch(cell.strip()))
