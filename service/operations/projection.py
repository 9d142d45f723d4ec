"""The handler that projects points to the plane."""

from api_schemas.projection import ProjectionRequest, ProjectionResponse, Radii
from service.context import ServiceContext
from service.operations.graph_source import resolve_graph_source
from solver import project_points


def run_projection(request: ProjectionRequest, context: ServiceContext) -> ProjectionResponse:
    """Project every point to two dimensions, for plotting."""
    source = resolve_graph_source(request, context)
    result = project_points(source, request.method, cache=context.open_cache())
    radii = Radii(low=result.epsilon_range[0], high=result.epsilon_range[1])
    return ProjectionResponse.model_validate({**vars(result), "radii": radii})
