"""Base classes and field types of requests and responses."""

from string.templatelib import Template
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from api_schemas.messages import Message, Part, make_message_fields

Auto = Literal["auto"]
CacheStatus = Literal["hit", "miss", "unused"]
Positive = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]


class Request(BaseModel):
    """Rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Response(BaseModel):
    """Ignores unknown fields, so that a client can read a newer server's response."""

    model_config = ConfigDict(use_attribute_docstrings=True, from_attributes=True)


def make_optional_field() -> Any:
    """Return the default of a response field that is omitted, not null, where it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)


class WarningDetail(Response):
    """Accompanies a correct result. Validates from any object with a `code` and a `message`."""

    code: str
    message: str
    """What was noticed, and what to change."""
    parts: list[Part] | None = make_optional_field()
    """`message` as text and references, where it names a field, a row or an operation."""

    @model_validator(mode="before")
    @classmethod
    def _render_template(cls, warning: Any) -> Any:
        fields = warning if isinstance(warning, dict) else getattr(warning, "__dict__", {})
        if isinstance(fields.get("message"), Template):
            return {**fields, **make_message_fields(fields["message"])}
        return warning


def make_warning(code: str, message: Message) -> WarningDetail:
    return WarningDetail.model_validate({"code": code, "message": message})


def with_example(example: dict[str, Any]) -> ConfigDict:
    """Return a `model_config` that shows `example` in the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": [example]})


def make_validation_error(
    code: str,
    reason: Message,
    field: str | None = None,
    *,
    row: int | None = None,
    column: int | None = None,
    hint: Message | None = None,
) -> PydanticCustomError:
    """Return the error for a validator to raise. A field's validator leaves out `field`."""
    context = {"reason": reason, "field": field, "row": row, "column": column, "hint": hint}
    return PydanticCustomError(code, "invalid input", context)
