"""The handler that finds the rows nearest to one row."""

import numpy as np

from api_schemas.labeling import NearestRowsRequest, NearestRowsResponse
from service.context import ServiceContext
from service.errors import InvalidRequestError
from service.operations.graph_source import resolve_graph_source
from solver import find_nearest_points


def run_neighbors(request: NearestRowsRequest, context: ServiceContext) -> NearestRowsResponse:
    """List the candidates that are nearest to a row, in the metric of the graph."""
    source = resolve_graph_source(request, context)
    if not source.has_points:
        reason = t"Distances need {'points':option}, but this graph has only edges."
        raise InvalidRequestError("no_points", reason, "points")
    for field, rows in (("index", [request.index]), ("candidates", request.candidates)):
        if (row := max(rows, default=0)) >= source.size:
            reason = t"There is no such row: the last is {source.size - 1:row}."
            raise InvalidRequestError("invalid_row", reason, field, row=row)
    candidates = np.array(list({*request.candidates} - {request.index}), np.int64)
    cache = context.open_cache()
    nearest = find_nearest_points(source, request.index, candidates, request.count, cache=cache)
    return NearestRowsResponse(indices=nearest.tolist())
