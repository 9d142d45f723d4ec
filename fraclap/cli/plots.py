"""The figures that --plot saves."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from api_schemas.spectrum import SweepResult
from fraclap.cli.context import CommandContext
from fraclap.cli.dataset import Dataset
from service.atomic_files import write_atomically
from service.tables import Table, escape_controls

_UNLABELED_COLOR = (0.75, 0.75, 0.75)
_MAX_LEGEND_CLASSES = 20
_MAX_VECTOR_POINTS = 5000  # more points are rasterized, which bounds the size of an SVG or PDF


@contextmanager
def _open_figure(context: CommandContext, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure, and save it to --plot. Text such as `$5` is not parsed as mathtext."""
    path = context.arguments.plot
    assert path is not None
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield (figure := Figure((width, height), layout="constrained"))
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def plot_points(
    context: CommandContext,
    table: Table,
    targets: np.ndarray,
    circled_rows: Sequence[int] = (),
    circle_label: str = "",
    confidence: np.ndarray | None = None,
) -> None:
    """Scatter the points, colored by the classes or values `targets`, and faded by `confidence`."""
    names = list(map(escape_controls, table.feature_names))
    is_scalar = all(column.values.shape[1:] == (1,) for column in table.columns)
    dimension = len(table.columns) if is_scalar else math.inf
    if dimension > 2:
        x, y = context.project_points(table).T
        names = ["first principal component", "second principal component"]
    elif dimension == 2:
        x, y = table.points.T
    else:
        x, y = table.points[:, 0], np.zeros(len(table.points))
    size = float(np.clip(6000 / len(x), 1, 28))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "rasterized": len(x) > _MAX_VECTOR_POINTS}
    handles: list[Line2D] = []
    with _open_figure(context, 7.5, 5) as figure:
        y_axis: Any = {"yticks": []} if dimension == 1 else {"ylabel": names[-1]}
        axes = figure.add_subplot(xlabel=names[0], **y_axis)
        if targets.dtype.kind == "f":
            colormap = matplotlib.colormaps["viridis"].with_extremes(bad=_UNLABELED_COLOR)
            values = _get_first_column(targets)
            figure.colorbar(
                axes.scatter(x, y, c=values, cmap=colormap, plotnonfinite=True, **style)
            )
        else:
            classes = [label for label, _ in Counter(targets).most_common() if label is not None]
            palette = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"]
            colors = {label: palette(i % palette.N)[:3] for i, label in enumerate(sorted(classes))}
            opacity = 1 if confidence is None else 0.2 + 0.8 * np.nan_to_num(confidence, nan=1)
            point_colors = [colors.get(label, _UNLABELED_COLOR) for label in targets]
            axes.scatter(x, y, c=point_colors, alpha=opacity, **style)
            legend_classes = sorted(classes[:_MAX_LEGEND_CLASSES])
            handles = [_make_handle(label, color=colors[label]) for label in legend_classes]
        if rows := list(circled_rows):
            axes.scatter(x[rows], y[rows], s=size + 50, facecolors="none", edgecolors="black")
            handles.append(_make_handle(circle_label, color="black", markerfacecolor="none"))
        if handles:
            labels = [str(handle.get_label()) for handle in handles]
            figure.legend(handles, labels, loc="outside right upper", frameon=False)


def plot_sweep(
    context: CommandContext, trials: list[SweepResult], recommended: SweepResult | None
) -> None:
    """Plot the leave-one-out error and the spikiness against s, with a line for each epsilon."""
    titles = {"loo_error": "leave-one-out error", "spikiness": "spikiness"}
    powers = sorted({trial.s for trial in trials})
    with _open_figure(context, 9, 4) as figure:
        for axes, (metric, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
            for epsilon in dict.fromkeys(trial.epsilon for trial in trials):
                line = {t.s: getattr(t, metric) for t in trials if t.epsilon == epsilon}
                label = f"ε = {epsilon:g}" if epsilon else "nearest neighbors"
                axes.plot(*np.array(sorted(line.items()), float).T, marker="o", label=label)
            if recommended and (value := getattr(recommended, metric)) is not None:
                axes.plot(recommended.s, value, "k*", markersize=14, label="recommended")
            axes.set(xscale="log", xlabel="s", ylabel=title)
            axes.set_xlim(powers[0] / 1.2, powers[-1] * 1.2)
            axes.set_xticks(powers, [f"{power:g}" for power in powers])
            axes.minorticks_off()
        figure.axes[-1].legend(frameon=False)


def plot_regression(
    context: CommandContext,
    dataset: Dataset,
    predictions: np.ndarray,
    bounds: np.ndarray,
    intervals: np.ndarray,
) -> None:
    """Plot the fit of the first target and its two bands against the only feature."""
    table = dataset.predicted_table
    order = np.argsort(table.points[:, 0])
    x, fit, bound = (_get_first_column(a)[order] for a in (table.points, predictions, bounds))
    x_label, y_label = map(escape_controls, (table.feature_names[0], dataset.targets[0]))
    with _open_figure(context, 7.5, 4.5) as figure:
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        lower, upper = (_get_first_column(intervals[..., side])[order] for side in (0, 1))
        style: dict[str, Any] = {"color": "C0", "linewidth": 0}
        axes.fill_between(x, lower, upper, alpha=0.1, label="interval for a reading", **style)
        axes.fill_between(
            x, fit - bound, fit + bound, alpha=0.25, label="bound on the function", **style
        )
        axes.plot(x, fit, label="prediction")
        values = _get_first_column(dataset.known)
        axes.plot(dataset.table.points[:, 0], values, "k.", markersize=4, label="samples")
        axes.legend(frameon=False)


def _get_first_column(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)[:, 0]


def _make_handle(label: str, **style: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", label=escape_controls(label[:30]), **style)
