"""The graph of a dataset's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from service.datasets.columns import index_embeddings, to_columns
from service.datasets.records import Generation
from service.datasets.segments import FEATURE_FIELDS, read_rows
from service.datasets.snapshot import Snapshot
from service.errors import InvalidRequestError
from service.operations.features import Encoding, fit_columns
from service.operations.graph_source import to_narrowest_dtype
from solver import Extension, GraphSource, encode_columns, is_homogeneous, select_base


@dataclass(frozen=True)
class DatasetGraph:
    source: GraphSource
    get_encoding: Callable[[], Encoding]
    """Returns the encoding of the points, with which queries must be encoded."""


def get_dataset_graph(snapshot: Snapshot) -> DatasetGraph:
    """Describe the graph of the present rows. No row is read until the graph misses the cache."""
    if not snapshot.head.row_count:
        raise InvalidRequestError("no_rows", "The dataset has no rows.", hint="Add some.")
    generations = snapshot.manifest.generations
    latest = generations[-1]
    base = generations[select_base([generation.row_count for generation in generations])]
    if "epsilon" in snapshot.head.options:
        base = latest

    def get_encoding() -> Encoding:
        return _get_generation_encoding(snapshot, base)

    def make_source(generation: Generation) -> GraphSource:
        @cache
        def load_arrays() -> dict[str, np.ndarray]:
            return {"points": _load_points(snapshot, get_encoding(), 0, generation.row_count)}

        return _make_source(snapshot, generation, load_arrays)

    def load_appended_points() -> np.ndarray:
        return _load_points(snapshot, get_encoding(), base.row_count, latest.row_count)

    source = replace(make_source(base), is_extensible=True)
    if latest != base:
        source = replace(make_source(latest), extension=Extension(source, load_appended_points))
    return DatasetGraph(source, get_encoding)


def _make_source(
    snapshot: Snapshot, generation: Generation, load_arrays: Callable[[], dict[str, np.ndarray]]
) -> GraphSource:
    """The data id starts with the dataset's id, which thus owns every derived cache entry."""
    head, schema = snapshot.head, snapshot.manifest.schema
    options = dict(head.options)
    if schema.text_model or not is_homogeneous(schema.columns):  # type: ignore[arg-type]
        options["standardize"] = False  # the encoding has weighted the columns
    data_id, max_edges = f"{head.id}-{generation.id}", snapshot.context.settings.max_edges
    return GraphSource(data_id, generation.row_count, True, load_arrays, options, max_edges)


def _get_generation_encoding(snapshot: Snapshot, generation: Generation) -> Encoding:
    """Return the encoding that is fitted to the rows of `generation`."""
    if (schema := snapshot.manifest.schema).is_matrix:
        return Encoding()

    def fit_encoding() -> Encoding:
        rows = read_rows(snapshot, np.arange(generation.row_count), ("numbers", "strings"))
        features = fit_columns(to_columns(rows, schema), snapshot.context, snapshot.head.options)
        if features.encoding is None:  # the columns are complete numbers without names
            return Encoding()
        return Encoding(**{**vars(features.encoding), "text_model": schema.text_model})

    return snapshot.cache.get_local("dataset", ("encoding", generation.id), fit_encoding)


def _load_points(snapshot: Snapshot, encoding: Encoding, start: int, stop: int) -> np.ndarray:
    """Return the encoded rows from index `start` up to `stop`. No text is embedded again."""
    rows = read_rows(snapshot, np.arange(start, stop), FEATURE_FIELDS)
    if not encoding.columns:
        return rows["numbers"]
    columns = to_columns(rows, snapshot.manifest.schema)
    embeddings, columns_by_name = index_embeddings(rows, columns), {c.name: c for c in columns}
    points = encode_columns(
        encoding.columns,
        [columns_by_name[encoder.name] for encoder in encoding.columns],
        lambda texts: np.array([embeddings[text] for text in texts]),
    )
    return to_narrowest_dtype(points)
