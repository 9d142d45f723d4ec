"""The error response, and the conversion of pydantic's validation errors to it."""

from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from api_schemas.base import Request, Response, make_optional_field
from api_schemas.messages import Message, Part, format_parts, make_message_fields, split_message

_MAX_NAME_LENGTH = 64

# What a value should be, by pydantic's error type. The placeholders are keys of its `ctx`.
_REQUIREMENTS = frozendict(
    greater_than="greater than {gt}",
    greater_than_equal="greater than or equal to {ge}",
    less_than="less than {lt}",
    less_than_equal="less than or equal to {le}",
    finite_number="a finite number",
    literal_error="{expected}",
    too_short="of length at least {min_length}",
    too_long="of length at most {max_length}",
    string_too_long="at most {max_length} characters long",
    string_pattern_mismatch="text that matches {pattern}",
    union_tag_invalid="an object whose {discriminator} is one of {expected_tags}",
    union_tag_not_found="an object with the key {discriminator}",
    invalid_key="an object with strings as keys",
    recursion_loop="nested less deeply",
    url_scheme="a URL with the scheme {expected_schemes}",
)
# For the other error types, by their first word, as in `int_type` and `int_parsing`.
_TYPE_NAMES = frozendict(
    bool="a boolean",
    byte="a size, such as 4GiB",
    bytes="a string",
    dict="an object",
    float="a number",
    int="an integer",
    list="a list",
    model="an object",
    string="a string",
)


class ErrorDetail(Response):
    code: str
    """A stable identifier of the kind of error."""
    message: str
    """The location, the cause and the hint, worded for callers of the HTTP API."""
    field: str | None = None
    """The top-level request field that is invalid, if there is one."""
    row: int | None = make_optional_field()
    """The zero-based row of the invalid entry in `field`."""
    column: int | None = make_optional_field()
    hint: str | None = make_optional_field()
    """What to change."""
    parts: list[Part] | None = make_optional_field()
    """`message` as text and references, where it names a field, a row or an operation."""


def make_error_detail(
    code: str,
    reason: Message,
    field: str | None = None,
    *,
    row: int | None = None,
    column: int | None = None,
    hint: Message | None = None,
    locate: bool = False,
) -> ErrorDetail:
    """Compose an error.

    `field` may be a path such as `functionals.0.lower`, whose first name becomes the error's field.
    The message starts with `field` if it is such a path, if there is a `row`, or with `locate`.
    """
    message = t""
    if field is not None and (locate or row is not None or "." in field):
        message += t"{field:option}" + (t"" if row is None else t", {row:row}")
        message += t": " if column is None else t", column {column}: "
    message += t"{reason}" if hint is None else t"{reason} {hint}"
    hint_text = None if hint is None else format_parts(list(split_message(hint)))
    field = field and field.partition(".")[0]
    fields = {"field": field, "row": row, "column": column, "hint": hint_text}
    return ErrorDetail.model_validate({"code": code, **fields, **make_message_fields(message)})


class ErrorResponse(Response):
    error: ErrorDetail


class _Location(NamedTuple):
    path: list[str]
    """Field names, and indices into lists of objects."""
    indices: list[int]
    """The row and the column within the value at `path`."""
    is_object: bool


def describe_validation_error(error: ValidationError) -> ErrorDetail:
    """Convert the first error of a request. The message never repeats a value from the request."""
    errors = error.errors(include_url=False, include_input=False)
    # A misspelled name also makes its field missing, so report the misspelling.
    first = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    model = _find_request_model(error.title, Request)
    # A union reports one error per branch. The deepest is that of the intended branch.
    branches = [
        (each, _resolve_location(model, each["loc"]))
        for each in ([first] if first["type"] == "extra_forbidden" else errors)
        if each["loc"][:1] == first["loc"][:1]
    ]
    cause, location = max(branches, key=lambda branch: _rank_branch(*branch))
    path, indices, is_object = location
    name, field = ".".join(path), path[0] if path else None
    position: dict[str, Any] = dict(zip(("row", "column"), indices, strict=False))
    if "reason" in cause.get("ctx", {}):
        arguments = cause["ctx"] | position
        if (inner := arguments.pop("field")) and is_object:
            name = ".".join([*path, inner])
        return make_error_detail(cause["type"], field=name or None, **arguments, locate=bool(path))
    if cause["type"] == "extra_forbidden":
        path = [*path, str(cause["loc"][-1])[:_MAX_NAME_LENGTH]]
        reason = t"{'.'.join(path):option} is not a field of this request."
        hint = "Check its spelling, or remove it."
        return make_error_detail("unknown_field", reason, path[0].partition(".")[0], hint=hint)
    if cause["type"] == "missing":
        code = "missing_field" if len(path) == 1 else "invalid_value"
        return make_error_detail(code, t"{name:option} is required.", field)
    code = "not_finite" if cause["type"] == "finite_number" else "invalid_value"
    requirements = (format_requirement(each) for each, other in branches if other == location)
    requirement = " or ".join(dict.fromkeys(requirements))
    if position:
        return make_error_detail(code, f"The entry should be {requirement}.", name, **position)
    subject = t"{name:option}" if path else "The request"
    return make_error_detail(code, t"{subject} should be {requirement}.", field)


def _rank_branch(error: ErrorDetails, location: _Location) -> tuple[int, bool, bool]:
    return len(location.path), "reason" in error.get("ctx", {}), bool(location.indices)


def format_requirement(error: ErrorDetails) -> str:
    """Return what the invalid value should be, such as `greater than 0`, in the terms of JSON."""
    if error["type"] not in _REQUIREMENTS:
        return _TYPE_NAMES.get(error["type"].partition("_")[0], "a valid value")
    context = {key: str(value).removesuffix(".0") for key, value in error.get("ctx", {}).items()}
    return _REQUIREMENTS[error["type"]].format_map(context).replace("'", '"')


def _find_request_model(name: str, base: type[BaseModel]) -> type[BaseModel] | None:
    """Find a model by name, which is all that a ValidationError keeps of it."""
    matches = (_find_request_model(name, model) for model in base.__subclasses__())
    return base if base.__name__ == name else next(filter(None, matches), None)


def _resolve_location(model: type[BaseModel] | None, steps: tuple[int | str, ...]) -> _Location:
    """Follow pydantic's `loc` through `model`, dropping union labels and the caller's own keys."""
    models = [model] if model else []
    path: list[str] = []
    indices: list[int] = []
    for step in steps:
        if isinstance(step, int):
            if not models:
                indices.append(step)
            elif path:
                path.append(str(step))
        elif len(models) > 1:  # the step is the tag of a discriminated union
            models = [
                each for each in models if step in _list_arguments(_get_fields(each).values())
            ]
        elif models and step in (fields := _get_fields(models[0])):
            path.append(step)
            arguments = _list_arguments([fields[step]])
            models = [each for each in arguments if isinstance(each, type(BaseModel))]
    return _Location(path, indices, bool(models))


def _get_fields(model: type[BaseModel]) -> dict[str, Any]:
    """Return each field's annotation, by its name in a request."""
    model.model_rebuild()  # resolves the annotations of a recursive model
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _list_arguments(annotations: Iterable[Any]) -> list[Any]:
    """Flatten annotations to the classes and literal values that they contain."""
    values = (getattr(annotation, "__value__", annotation) for annotation in annotations)
    return [leaf for value in values for leaf in _list_arguments(get_args(value)) or [value]]
