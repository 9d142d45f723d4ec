"""`fraclap certify`: the first run writes a sample to label, and the second reads it back."""

from pathlib import Path

import numpy as np

from api_schemas.tables import TableOptions
from fraclap.cli.commands import write_rows
from fraclap.cli.context import CommandContext
from fraclap.cli.dataset import Dataset, add_path_to_errors
from fraclap.cli.files import read_file
from fraclap.client.errors import InvalidInputError
from service import tables


def run_certify(context: CommandContext) -> None:
    dataset, path = context.load_dataset(), context.arguments.verified
    if context.arguments.plot:
        raise InvalidInputError("--plot has no effect on fraclap certify.")
    fields = dataset.to_request_fields()
    if path is None:
        rows = context.compute(fields).sample.tolist()
        write_rows(context, dataset, rows, {})
        context.print_note(
            f"Fill in column {tables.quote_name(dataset.targets[0])} of these {len(rows):,} rows "
            "in this output, leave the input as it is, and run again with --verified FILE."
        )
        return
    verified, sheet = (
        _read_verified(path, dataset, context.arguments.unlabeled),
        dataset.output_sheet,
    )
    context.formatter.sources["verified"] = (path, sheet, range(sheet.row_count))
    result = context.compute(fields | {"verified": verified})
    is_accepted = np.isin(np.arange(sheet.row_count), result.accepted)
    added = {
        "prediction": dataset.restore_label_type(result.predictions.tolist()),
        "confidence": result.confidence.astype(np.float64).round(4),
        "accepted": is_accepted.tolist(),
        "verified": list(map(verified.get, range(sheet.row_count))),
    }
    context.write_table(sheet, added)
    accuracy, unlabeled_count = result.accuracy, sheet.row_count - len(dataset.labeled_rows)
    context.print_note(
        f"Accepted {len(result.accepted):,} of {unlabeled_count:,} unlabeled rows. The accuracy "
        f"of all of them is {accuracy.estimate:.1%} ({accuracy.lower:.1%} to {accuracy.upper:.1%})."
    )


def _read_verified(path: Path, dataset: Dataset, unlabeled: str | None) -> dict[int, str | None]:
    """Return the class of each row of the sample file, by its index in the dataset."""
    source, target = dataset.output_sheet, dataset.targets[0]
    indices = source.index_row_numbers()
    # The writer names the column `row_2` if the table has a `row` of its own.
    _, (row_column,) = tables.plan_columns(source, ["row"])
    with add_path_to_errors(path):
        sheet = tables.open_sheet(read_file(path), TableOptions(), [row_column])
        numbers = sheet.read_numbers([sheet.find_column(row_column)])[:, 0].tolist()
        labels = tables.read_labels(sheet, target, unlabeled)
    verified: dict[int, str | None] = {}
    for row, (number, label) in enumerate(zip(numbers, labels, strict=True)):
        if number not in indices or indices[number] in verified:
            cell = sheet.describe_cell(row, sheet.find_column(row_column))
            raise InvalidInputError(f"{path}: {cell} is repeated, or is not a row of the input.")
        verified[indices[number]] = label
    return verified
