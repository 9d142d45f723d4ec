"""Error and warning text as data, so that each interface can word it in its own terms.

Messages are written as template strings. Three format specs mark a reference:

    t"{'neighbors':option}"            a request field
    t"{('metric', 'cosine'):option}"   a request field set to a value
    t"{index:row}"                     a zero-based row
    t"{'suggest':operation}"           another operation, by name

Any other interpolation is formatted as in an f-string, and is plain text from then on.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from string.templatelib import Template, convert
from typing import Any, Literal

from pydantic import BaseModel

type Message = str | Template


class Reference(BaseModel, frozen=True):
    """A part of a message that names a request field, a row or an operation."""

    kind: Literal["option", "row", "operation"]
    target: int | str
    value: bool | int | float | str | None = None


type Part = str | Reference


def split_message(message: Message) -> Iterator[Part]:
    """Yield the text and the references of `message`. Templates may nest."""
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Template):
            yield from split_message(item.value)
        elif item.format_spec in ("option", "row", "operation"):
            values: Any = item.value if isinstance(item.value, tuple) else (item.value, None)
            yield Reference.model_validate(
                {"kind": item.format_spec, "target": values[0], "value": values[1]}
            )
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


def format_api_reference(reference: Reference) -> str:
    """Word a reference for callers of the HTTP API and the Python clients."""
    if reference.kind == "row":
        return f"row {reference.target}"
    if reference.value is None:
        return f"`{reference.target}`"
    return f"`{reference.target}` = {json.dumps(reference.value)}"


def format_parts(
    parts: Sequence[Part], format_reference: Callable[[Reference], str] = format_api_reference
) -> str:
    return "".join(part if isinstance(part, str) else format_reference(part) for part in parts)


def make_message_fields(message: Message) -> dict[str, Any]:
    """Return the `message` and `parts` fields of an error or a warning."""
    parts = list(split_message(message))
    has_references = any(isinstance(part, Reference) for part in parts)
    return {"message": format_parts(parts), "parts": parts if has_references else None}
