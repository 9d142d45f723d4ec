"""Derives flags from the fields of a schema, so that only `api_schemas` declares options."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import from_json

from api_schemas.graph import parse_scalar
from api_schemas.tables import TableOptions
from fraclap.client.errors import InvalidInputError

_DATA_FIELDS = {"points", "edges", "nodes", "graph_id", "labels", "values", "queries", "unlabeled"}
_DATA_FIELDS |= {"texts", "verified"}
_FLATTENED_FIELDS = {"kernel", "filter"}
_JSON_FIELDS = {"functionals", "domain", "operator"}
_METAVARS = {
    "class_priors": "balanced|CLASS=SHARE,...",
    "decimal": ".|,",
    "sheet": "NAME",
    "exclude": "ROW,...",
    **dict.fromkeys(("text_column", "id_column", "label_column", "value_column", "author"), "NAME"),
    "unlabeled": "TEXT",
    **dict.fromkeys(TableOptions.LIST_FIELDS, "NAME,..."),
    **dict.fromkeys(_JSON_FIELDS, "JSON"),
}


@dataclass(frozen=True)
class Flag:
    name: str
    path: tuple[str, ...]
    """The location of the value in the request."""
    field: FieldInfo

    @property
    def text(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def parameter(self) -> inspect.Parameter:
        leaves = list(_iter_leaves(self.field.annotation))
        choices = [leaf for leaf in leaves if isinstance(leaf, str)]
        forms = ["NUMBER"] * (float in leaves) + ["COUNT"] * (int in leaves) + choices
        if any(get_origin(branch) is list for branch in _iter_branches(self.field.annotation)):
            forms[:1] = [f"{form},..." for form in forms[:1]]
        option = typer.Option(
            f"{self.text}/--no{self.text[1:]}" if bool in leaves else self.text,
            help=self._format_help(choices),
            metavar=_METAVARS.get(self.name, "NAME" if choices[1:] else "|".join(forms) or None),
            show_default=False,
        )
        is_repeatable = self.name in TableOptions.LIST_FIELDS
        value_type: Any = bool if bool in leaves else list[str] if is_repeatable else str
        return inspect.Parameter(
            f"{self.name}_",  # `lambda` is a keyword
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[value_type | None, option],
        )

    def _format_help(self, choices: list[str]) -> str:
        words = (self.field.description or "").split()
        if len(choices) > 1 and self.name not in _METAVARS:
            words.insert(0, f"One of {', '.join(choices)}.")
        if isinstance(default := self.field.default, list):
            default = ",".join(f"{number:g}" for number in default)
        if isinstance(default, str | int | float):
            words.append(f"Default: {str(default).lower()}.")
        return " ".join(words)

    def parse(self, value: str | bool | list[str]) -> Any:
        leaves = list(_iter_leaves(self.field.annotation))
        if not isinstance(value, str) or value in leaves or leaves == [str, type(None)]:
            return value
        if self.name in _JSON_FIELDS:
            try:
                return from_json(value)
            except ValueError as error:
                raise InvalidInputError(f"{self.text} is not JSON: {error}.") from None
        if self.name == "class_priors" and "=" in value:
            pairs = (pair.rpartition("=") for pair in value.split(","))
            return {label.strip(): parse_scalar(prior) for label, _, prior in pairs}
        items = list(map(parse_scalar, value.split(",")))
        branches = set(_iter_branches(self.field.annotation)) - {type(None)}
        is_list_only = all(get_origin(branch) is list for branch in branches)
        return items[0] if len(items) == 1 and not is_list_only else items


def list_flags(schema: type[BaseModel]) -> list[Flag]:
    flags = []
    for name, field in schema.model_fields.items():
        if name in _FLATTENED_FIELDS:
            (model,) = set(_iter_leaves(field.annotation)) - {type(None)}
            for inner_name, inner_field in model.model_fields.items():
                key = inner_field.alias or inner_name
                flags.append(Flag(name if key == "name" else key, (name, key), inner_field))
        elif name not in _DATA_FIELDS or issubclass(schema, TableOptions):
            flags.append(Flag(name, (name,), field))
    return flags


def parse_flags(flags: list[Flag], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the request fields for the `flags` that are set in typer's `values`."""
    fields: dict[str, Any] = {}
    for flag in flags:
        if (value := values[f"{flag.name}_"]) is not None:
            parent = fields.setdefault(flag.path[0], {}) if len(flag.path) > 1 else fields
            parent[flag.path[-1]] = flag.parse(value)
    return fields


def _iter_branches(annotation: Any) -> Iterator[Any]:
    """Yield the alternatives of a union, without their aliases and constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _iter_branches(annotation.__value__)
    elif origin in (Annotated, Union):
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _iter_branches(argument)
    else:
        yield annotation


def _iter_leaves(annotation: Any) -> Iterator[Any]:
    """Yield the plain types and literal values that `annotation` allows, including in lists."""
    for branch in _iter_branches(annotation):
        if get_origin(branch) is None:
            yield branch
        for argument in get_args(branch):
            yield from _iter_leaves(argument)
