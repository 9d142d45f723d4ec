"""The request that each command sends, and the columns that it writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fraclap.cli.context import CommandContext
from fraclap.cli.dataset import Dataset
from fraclap.cli.messages import print_stderr
from fraclap.client.errors import InvalidInputError
from service.tables import EmptySheet, read_values
lazy from fraclap.cli import plots


def run_propagate(context: CommandContext) -> None:
    dataset = context.load_dataset()
    queries, include_scores = dataset.queries, context.options.get("scores")
    if dataset.values is not None and include_scores:
        raise InvalidInputError("--scores has no effect on values: the predictions are the scores.")
    response = context.compute(dataset.to_request_fields())
    result = response.queries if queries else response
    if result.confidence is None:
        added = _make_target_columns(dataset, prediction=result.predictions, std=result.std)
    else:
        added = {
            "prediction": dataset.restore_label_type(result.predictions.tolist()),
            "confidence": result.confidence.astype(np.float64).round(4),
        }
        if include_scores and result.scores is not None:
            names = (f"score_{label}" for label in response.classes)
            added |= dict(zip(names, result.scores.T, strict=True))
        for rank in range(0 if result.top_classes is None else result.top_classes.shape[1]):
            classes, probabilities = result.top_classes[:, rank], result.top_probabilities[:, rank]
            added[f"top_class_{rank + 1}"] = dataset.restore_label_type(classes.tolist())
            added[f"top_probability_{rank + 1}"] = probabilities.astype(np.float64).round(4)
    if result.novelty is not None:
        added["novelty"] = result.novelty.astype(np.float64).round(4)
    context.write_table(dataset.output_sheet, added)
    reached, rows = result.reached, dataset.labeled_rows
    context.print_note(
        f"Predicted {reached.sum():,} of {len(reached):,} rows from {len(rows):,} labeled, "
        f"with s = {response.diagnostics.solver.s:g}."
        + ("" if reached.all() else " No label reaches the others, so their cells are empty.")
    )
    if context.arguments.plot:
        table, rows = dataset.predicted_table, [] if queries else rows
        plots.plot_points(context, table, result.predictions, rows, "labeled", result.confidence)


def run_suggest(context: CommandContext) -> None:
    dataset = context.load_dataset(require_targets=False)
    if numbers := context.options.get("exclude"):
        indices = dataset.output_sheet.index_row_numbers()
        if unknown := [number for number in numbers if number not in indices]:
            reason = f"--exclude has {unknown[0]}, which is not the number of a data row."
            raise InvalidInputError(f"{reason} Use the numbers that the column `row` shows.")
        context.options["exclude"] = [indices[number] for number in numbers]
    rows = context.compute(dataset.to_request_fields()).indices.tolist()
    write_rows(context, dataset, rows, {})
    context.print_note(f"Rows to label next: {len(rows):,}." if rows else "Every row has a label.")
    if context.arguments.plot:
        plots.plot_points(context, dataset.table, dataset.known, rows, "label next")


def run_audit(context: CommandContext) -> None:
    dataset = context.load_dataset()
    result = context.compute(dataset.to_request_fields())
    rows = [suspect.index for suspect in result.suspects]
    suggested = [suspect.suggested for suspect in result.suspects]
    if dataset.values is None:
        added = {"suggested": dataset.restore_label_type(suggested)}
    else:
        added = _make_target_columns(dataset, suggested=suggested)
    added["score"] = [round(suspect.score, 4) for suspect in result.suspects]
    write_rows(context, dataset, rows, added)
    summary = f"Listed {len(rows):,} of {len(dataset.labeled_rows):,} labeled rows."
    if result.loo_accuracy is not None:
        summary += f" The leave-one-out accuracy is {result.loo_accuracy:.1%}."
    elif result.loo_rmse is not None:
        summary += f" The leave-one-out root mean square error is {result.loo_rmse:.4g}."
    context.print_note(summary)
    if context.arguments.plot:
        plots.plot_points(context, dataset.table, dataset.known, rows, "suspect")


def run_sweep(context: CommandContext) -> None:
    dataset = context.load_dataset()
    result = context.compute(dataset.to_request_fields())
    best, trials = result.recommended, result.results
    added = {name: [getattr(trial, name) for trial in trials] for name in dict(trials[0])}
    added["recommended"] = [trial == best for trial in trials]
    context.write_table(EmptySheet(len(trials), like=dataset.output_sheet), added)
    if best is None:
        context.print_note("No pair is recommended: every solution collapses or overshoots.")
    else:
        epsilon_flag = f" --epsilon {best.epsilon:g}" if best.epsilon else ""
        context.print_note(f"Recommended: --s {best.s:g}{epsilon_flag}")
    if context.arguments.plot:
        plots.plot_sweep(context, trials, best)


def run_regress(context: CommandContext) -> None:
    if noise_column := context.arguments.noise_column:
        if "noise" in context.options:
            raise InvalidInputError("--noise and --noise-column are mutually exclusive.")
        ignored = [*(context.table_options.ignore or ()), noise_column]
        context.table_options = context.table_options.model_copy(update={"ignore": ignored})
    dataset = context.load_dataset(is_regression=True)
    rows, table = dataset.labeled_rows, dataset.predicted_table
    fields = dataset.to_request_fields() | {"values": dataset.known}
    if noise_column:
        fields["noise"] = np.ones(dataset.table.sheet.row_count)  # unused in rows without a value
        fields["noise"][rows] = read_values(dataset.table.sheet, [noise_column], None)[rows, 0]
        context.formatter.sources["noise"] = context.formatter.sources["points"]
    result = context.compute(fields)
    predictions, bounds = result.predictions, result.error_bounds
    intervals = result.prediction_intervals
    if bounds is None:
        bounds, intervals = (np.full(predictions.shape + axis, np.nan) for axis in ((), (2,)))
    limits = {"prediction_lower": intervals[..., 0], "prediction_upper": intervals[..., 1]}
    added = _make_target_columns(dataset, prediction=predictions, error_bound=bounds, **limits)
    context.write_table(dataset.output_sheet, added)
    context.print_note(
        f"Fitted {len(rows):,} rows, with noise {_format_numbers(result.bound.noise)}. Each bound "
        f"is {result.bound.kind} to hold with probability {result.bound.confidence:g}. error_bound "
        "covers the function; prediction_lower and prediction_upper cover a new reading."
    )
    for number, functional in enumerate(result.functionals, 1):
        estimate = _format_numbers(functional.estimate, digits=8)
        bound = _format_numbers(functional.error_bound)
        print_stderr(f"Functional {number}: {estimate} within {bound}")
    if context.arguments.plot and len(table.columns) == table.points.shape[1] == 1:
        plots.plot_regression(context, dataset, predictions, bounds, intervals)
    elif context.arguments.plot:
        plots.plot_points(context, table, predictions)


def write_rows(
    context: CommandContext, dataset: Dataset, rows: Sequence[int], added: dict[str, Any]
) -> None:
    sheet = dataset.output_sheet
    context.write_table(sheet, {"row": list(map(sheet.get_row_number, rows)), **added}, rows)


def _make_target_columns(dataset: Dataset, **results: Any) -> dict[str, Any]:
    """Return a column for each result or, with several targets, for each result and target."""
    targets = dataset.targets
    return {
        f"{name}_{target}" if len(targets) > 1 else name: column
        for name, result in results.items()
        for target, column in zip(targets, np.reshape(result, (-1, len(targets))).T, strict=True)
    }


def _format_numbers(numbers: float | list[float], digits: int = 3) -> str:
    return ", ".join(f"{number:.{digits}g}" for number in np.atleast_1d(numbers))
