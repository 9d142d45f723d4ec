"""The arguments of the table commands that no schema declares: files, targets and output."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel


def _make_option(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, show_default=False)


_DATA_HELP = "A CSV, TSV, .xlsx, JSON Lines, Parquet or .npy file; - for standard input."
_REQUIRED_REQUEST_FIELDS = {
    "label_column": "labels",
    "unlabeled": "labels",
    "queries": "queries",
    "noise_column": "noise",
    "edges": "edges",
    "verified": "verified",
}

DataPath = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA_HELP)]
Output = Annotated[
    Path | None,
    _make_option(
        "A .csv, .tsv, .xlsx, .jsonl or .parquet file, instead of standard output.",
        "--output",
        "-o",
    ),
]


@dataclass(frozen=True)
class Arguments:
    data: DataPath
    label_column: Annotated[
        str | None,
        _make_option("The class column. Empty cells are unlabeled.", metavar="NAME"),
    ] = None
    value_column: Annotated[
        list[str] | None, _make_option("The columns of real-valued targets.", metavar="NAME,...")
    ] = None
    noise_column: Annotated[
        str | None, _make_option("The column of each value's standard deviation.", metavar="NAME")
    ] = None
    labels: Annotated[
        Path | None, _make_option("Read the target column from this file, with a row per point.")
    ] = None
    unlabeled: Annotated[
        str | None, _make_option("A cell text that means no label, such as -1.", metavar="TEXT")
    ] = None
    queries: Annotated[
        Path | None, _make_option("A table of new points to predict and write instead of DATA.")
    ] = None
    edges: Annotated[
        Path | None,
        _make_option("A table of links: two zero-based indices of rows, and an optional weight."),
    ] = None
    verified: Annotated[
        Path | None, _make_option("The sample from the first run, with its labels filled in.")
    ] = None
    output: Output = None
    plot: Annotated[Path | None, _make_option("Also plot to a .png, .svg or .pdf file.")] = None
    quiet: Annotated[bool, _make_option("Print only warnings and errors.", "--quiet", "-q")] = False
    url: Annotated[
        str | None,
        _make_option("Compute on this server, with the key in FRACLAP_API_KEY.", metavar="URL"),
    ] = None

    @classmethod
    def list_parameters(cls, request: type[BaseModel]) -> list[inspect.Parameter]:
        """Return the arguments, except those that set a field which `request` does not have."""
        omitted = {k for k, v in _REQUIRED_REQUEST_FIELDS.items() if v not in request.model_fields}
        return [p for p in inspect.signature(cls).parameters.values() if p.name not in omitted]
