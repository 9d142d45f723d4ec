"""The table commands. Each gets its flags from the request schemas only when it is invoked."""

import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

lazy from api_schemas.operations import OPERATION_SCHEMAS
lazy from api_schemas.tables import TableOptions
lazy from fraclap.cli import certify, commands, sample
lazy from fraclap.cli.arguments import Arguments
lazy from fraclap.cli.context import CommandContext
lazy from fraclap.cli.dataset_commands import app as dataset_app
lazy from fraclap.cli.flags import list_flags, parse_flags
lazy from fraclap.cli.messages import MessageFormatter, exit_on_error

_SUMMARIES = frozendict(
    propagate="Label every row of a table from the few that have a label.",
    suggest="List the most informative rows to label next, best first.",
    audit="List the labels that the other labels contradict, worst first.",
    certify="Draw a sample to label, then list the predictions that may be accepted unchecked.",
    sweep="Evaluate several values of s and epsilon, and recommend a pair.",
    regress="Fit a column of noisy values, with an error bound for every row.",
    dataset="Import, append, list, export and delete the datasets of a server.",
    sample="Write a small sample table for the other commands.",
)
_OPERATIONS = frozendict(
    propagate="propagate",
    suggest="suggest",
    audit="audit",
    certify="certify",
    sweep="sweep",
    regress="kernel_regression",
)


class LazyGroup(TyperGroup):
    """Lists placeholder commands, and replaces the one that is invoked."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        placeholders = {name: _make_command(name, lambda: None) for name in _SUMMARIES}
        self.commands = {**placeholders, **self.commands}

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) == "dataset":
            self.commands[name] = group = typer.main.get_command(dataset_app)
            group.name, group.help = name, _SUMMARIES[name]
        elif name in _SUMMARIES:
            callback = _make_callback(name) if name in _OPERATIONS else sample.run_sample
            self.commands[name] = _make_command(name, callback)
        return super().resolve_command(ctx, args)


def _make_command(name: str, callback: Callable[..., None]) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, help=_SUMMARIES[name])(callback)
    return typer.main.get_command(app)


def _make_callback(name: str) -> Callable[..., None]:
    """Return a function with the signature from which typer derives the command's flags."""
    schema = OPERATION_SCHEMAS[_OPERATIONS[name]]
    table_flags, request_flags = list_flags(TableOptions), list_flags(schema.request)
    flags, arguments = [*table_flags, *request_flags], Arguments.list_parameters(schema.request)

    def run_command(**values: Any) -> None:
        formatter = MessageFormatter(flags, _OPERATIONS)
        with exit_on_error(formatter):
            context = CommandContext(
                schema.name,
                Arguments(**{argument.name: values[argument.name] for argument in arguments}),
                TableOptions.model_validate(parse_flags(table_flags, values)),
                parse_flags(request_flags, values),
                formatter,
            )
            getattr(certify if name == "certify" else commands, f"run_{name}")(context)

    parameters = [*arguments, *(flag.parameter for flag in flags)]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_command
