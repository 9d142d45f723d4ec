"""The state of one command invocation, and the steps that the commands share."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from api_schemas.base import WarningDetail
from api_schemas.tables import TableOptions
from fraclap.cli import files
from fraclap.cli.arguments import Arguments
from fraclap.cli.backends import compute_locally, compute_on_server
from fraclap.cli.dataset import Dataset, load_dataset, to_points_field
from fraclap.cli.edges import read_edges
from fraclap.cli.messages import MessageFormatter, print_stderr, print_warnings
from fraclap.client.errors import InvalidInputError
from fraclap.client.progress import Listener, is_interactive, show_progress_bar
from service.tables import Columns, Sheet, Table, find_label_warnings
from service.tables.inference import is_geometry_fixed


@dataclass
class CommandContext:
    operation: str
    arguments: Arguments
    table_options: TableOptions
    options: dict[str, Any]
    """The request fields that flags set."""
    formatter: MessageFormatter

    def load_dataset(self, *, is_regression: bool = False, require_targets: bool = True) -> Dataset:
        """Check the output paths, read the input files, and report how they were read."""
        arguments = self.arguments
        inputs = [arguments.data, arguments.labels, arguments.queries]
        inputs += [arguments.edges, arguments.verified]
        files.check_output_path(arguments.output, files.TABLE_SUFFIXES, inputs)
        files.check_output_path(arguments.plot, files.PLOT_SUFFIXES, inputs)
        if arguments.plot and not find_spec("matplotlib"):
            raise InvalidInputError("--plot requires matplotlib: pip install matplotlib.")
        numeric_only = is_geometry_fixed(self.options)
        with self._show_progress("reading"):
            dataset = load_dataset(
                arguments, self.table_options, is_regression, require_targets, numeric_only
            )
        self._register_sources(dataset)
        for warning in dataset.table.warnings:
            self.print_note(self.formatter.format(warning.parts or [warning.message]))
        self._print_warnings(find_label_warnings(dataset.labels or []))
        return dataset

    def _register_sources(self, dataset: Dataset) -> None:
        """Tell the formatter which file and rows each request field comes from."""
        arguments, queries = self.arguments, dataset.predicted_table.sheet
        rows = range(dataset.table.sheet.row_count)
        target_field = "values" if dataset.labels is None else "labels"
        self.formatter.sources = {
            "points": (arguments.data, dataset.table.sheet, rows),
            target_field: (arguments.labels or arguments.data, dataset.target_sheet, rows),
            "queries": (arguments.queries or arguments.data, queries, range(queries.row_count)),
        }

    def compute(self, fields: dict[str, Any]) -> Any:
        """Run the command's operation on `fields` and the flags, and print its warnings."""
        if path := self.arguments.edges:
            sheet, edges = read_edges(path)
            self.formatter.sources["edges"] = (path, sheet, range(sheet.row_count))
            fields = fields | {"edges": edges}
        result = self._run_operation(self.operation, fields | self.options)
        self._print_warnings(result.diagnostics.warnings if result.diagnostics else ())
        return result

    def project_points(self, table: Table) -> Any:
        """Return the first two principal components of the features, for a plot."""
        fields = {"points": to_points_field(table), "method": "principal"}
        return self._run_operation("projection", fields).coordinates

    def _run_operation(self, operation: str, fields: dict[str, Any]) -> Any:
        with self._show_progress("computing") as listener:
            if self.arguments.url is None:
                return compute_locally(operation, fields, listener)
            return compute_on_server(self.arguments.url, operation, fields, listener)

    def write_table(self, sheet: Sheet, added: Columns, rows: Sequence[int] | None = None) -> None:
        # A progress bar would interleave with rows written to the same terminal.
        with self._show_progress("writing") if self.arguments.output else nullcontext():
            files.write_table(self.arguments.output, sheet, added, rows)

    def print_note(self, message: str) -> None:
        if not self.arguments.quiet:
            print_stderr(message)

    def _print_warnings(self, warnings: Iterable[WarningDetail]) -> None:
        print_warnings(warnings, self.formatter, quiet=self.arguments.quiet)

    def _show_progress(self, stage: str) -> AbstractContextManager[Listener | None]:
        is_visible = is_interactive() and not self.arguments.quiet
        return show_progress_bar(stage) if is_visible else nullcontext()
