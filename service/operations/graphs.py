"""The handlers that create, read, list and delete stored graphs."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from api_schemas.graph import (
    CacheDiagnostics,
    CreateGraphRequest,
    Diagnostics,
    GraphInfo,
    GraphPage,
)
from service.context import ServiceContext
from service.errors import ConflictError
from service.hashing import compute_digest
from service.operations.diagnostics import make_diagnostics
from service.operations.features import Encoding, get_features
from service.operations.graph_source import compute_graph_id, resolve_graph_source
from service.storage.graph_store import StoredGraph
from solver import build_graph


def create_graph(request: CreateGraphRequest, context: ServiceContext) -> GraphInfo:
    """Store points or edges, and precompute what a default solve needs."""
    source, cache = resolve_graph_source(request, context), context.open_cache()
    graph = build_graph(source, precompute_spectra=True, cache=cache)
    diagnostics = make_diagnostics(Diagnostics, graph, cache)
    features = get_features(request, context)
    encoding = msgspec.Raw(msgspec.json.encode(features and features.encoding))
    info = GraphInfo(
        id=compute_graph_id(source), options=dict(source.options), diagnostics=diagnostics
    )
    record = msgspec.convert({**info.model_dump(), "data_id": source.data_id}, StoredGraph)
    record = replace(record, encoding=encoding)
    info.created = context.graphs.save(record, source.load_arrays())
    # Plain numbers have one id with or without column names, so that id may exist already.
    if record.has_encoding and not info.created:
        if not (stored := context.graphs.load(info.id)).has_encoding:
            context.graphs.update_metadata(replace(stored, encoding=encoding))
        elif _list_names(stored) != _list_names(record):
            info.id = compute_digest(info.id, _list_names(record))
            info.created = context.graphs.save(replace(record, id=info.id), source.load_arrays())
    return info


def _list_names(graph: StoredGraph) -> tuple[str, ...]:
    encoding = msgspec.json.decode(graph.encoding, type=Encoding)
    return tuple(column.name for column in encoding.columns)


def get_graph(graph_id: str, context: ServiceContext) -> GraphInfo:
    return _to_graph_info(context.graphs.load(graph_id))


def list_graphs(limit: int, cursor: str | None, context: ServiceContext) -> GraphPage:
    graphs, next_cursor = context.graphs.list_page(limit, cursor)
    return GraphPage(graphs=[_to_graph_info(graph) for graph in graphs], next_cursor=next_cursor)


def _to_graph_info(graph: StoredGraph) -> GraphInfo:
    record = {
        **msgspec.structs.asdict(graph),
        "diagnostics": msgspec.to_builtins(graph.diagnostics),
    }
    record["diagnostics"]["cache"] = dict.fromkeys(CacheDiagnostics.model_fields, "unused")
    return GraphInfo.model_validate(record)


def delete_graph(graph_id: str, context: ServiceContext) -> None:
    """Purge the caches before the deletion, so that the caller can retry if that fails, and after
    it, for the requests that started in between.
    """
    owners = [graph_id]
    with suppress(ConflictError):  # corrupt metadata must not prevent the deletion
        owners.append(context.graphs.load(graph_id).data_id)
        context.purger.purge(owners[-1])
    context.graphs.delete(graph_id)
    for owner in owners:
        context.purger.purge(owner)
