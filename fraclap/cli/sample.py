"""The command that writes a sample table."""

from typing import Annotated

import typer

from fraclap.cli import files
from fraclap.cli.arguments import Output
from fraclap.cli.messages import MessageFormatter, exit_on_error
from fraclap.client.errors import InvalidInputError
from fraclap.samples import SAMPLES
from service.tables import EmptySheet


@exit_on_error(MessageFormatter())
def run_sample(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(SAMPLES)}.")] = "moons",
    rows: Annotated[int | None, typer.Option(min=10, max=10**7, help="The row count.")] = None,
    output: Output = None,
) -> None:
    if name not in SAMPLES:
        raise InvalidInputError(f"The sample should be one of {', '.join(SAMPLES)}.")
    files.check_output_path(output, files.TABLE_SUFFIXES)
    if output and output.is_file():  # the user may have added labels to an earlier sample
        raise InvalidInputError(f"{output} already exists. Remove it, or choose another name.")
    sample = SAMPLES[name](rows) if rows else SAMPLES[name]()
    files.write_table(output, EmptySheet(len(sample.points)), sample.to_columns())
