"""Kernel regression: converts a request to solver arguments, and the result to a response."""

from typing import Any

import numpy as np

from api_schemas import kernel_regression as schema
from service.context import ServiceContext
from service.operations.features import get_features
from service.operations.queries import encode_queries
from solver import (
    SPECTRAL_FILTERS,
    BoxTerm,
    CacheKind,
    GaussianBlur,
    Integration,
    MatrixProduct,
    PointTerm,
    RegressionOptions,
    SumTerm,
    Term,
    WindowTerm,
    fit_kernel_regression,
)

_REPORTED_CACHE_KINDS = (CacheKind.SPECTRUM, CacheKind.LENGTH_SCALE, CacheKind.PILOT)


def _to_term(functional: schema.AnyFunctional) -> Term:
    match functional:
        case schema.PointSum():
            return PointTerm(functional.points, functional.weights, functional.target)
        case schema.BoxAverage():
            return BoxTerm(functional.lower, functional.upper)
        case schema.GaussianWindow():
            return WindowTerm(functional.center, functional.width)
    return SumTerm(list(map(_to_term, functional.terms)), functional.weights)


def _parse_model(
    request: schema.KernelRegressionRequest, context: ServiceContext
) -> tuple[np.ndarray, RegressionOptions]:
    """Return the solver's `points`, which for a matrix operator are its rows, and `options`."""
    features, kernel = get_features(request, context), request.kernel or schema.KernelChoice()
    points = features.load_arrays()["points"] if features else None
    operator: Integration | GaussianBlur | MatrixProduct | None = None
    match request.operator:
        case schema.IntegrationOperator(origin=origin):
            operator = Integration(origin)
        case schema.BlurOperator(width=width):
            operator = GaussianBlur(width)
        case schema.MatrixOperator(matrix=points):
            operator = MatrixProduct()
    assert points is not None
    regularization = None if request.filter.lambda_ == "auto" else request.filter.lambda_
    parameters = request.filter.model_dump(include={"order", "iterations", "nu"})
    return points, RegressionOptions(
        kernel=kernel.name,
        length_scale=None if kernel.length_scale == "auto" else kernel.length_scale,
        operator=operator,
        filter=SPECTRAL_FILTERS[request.filter.name](regularization, **parameters),
        haversine=request.metric == "haversine",
        noise=request.noise,
        **request.model_dump(include={"center", "confidence", "norm_bound"}),
    )


def run_kernel_regression(
    request: schema.KernelRegressionRequest, context: ServiceContext
) -> schema.KernelRegressionResponse:
    """Estimate values, averages and weighted sums of a sampled function, with error bounds."""
    (points, options), cache = _parse_model(request, context), context.open_cache()
    queries = encode_queries(request, context)
    terms = list(map(_to_term, request.functionals))
    domain = BoxTerm(request.domain.lower, request.domain.upper) if request.domain else None
    result = fit_kernel_regression(
        points, request.values, queries, terms, domain=domain, options=options, cache=cache
    )
    outputs: int | slice = slice(None) if request.values.ndim == 2 else 0

    def collect_outputs(name: str) -> Any:
        return [getattr(fit, name) for fit in result.outputs][outputs]

    fields = ("values", "error_bounds", "bias_bounds", "noise_bounds")
    predictions, *bounds = (getattr(result.queries, name)[:, outputs] for name in fields)
    rows = zip(*(getattr(result.functionals, f)[:, outputs].tolist() for f in fields), strict=True)
    intervals = result.queries.prediction_intervals[:, outputs]
    names = ("estimate", "error_bound", "bias_bound", "noise_bound")
    return schema.KernelRegressionResponse.model_validate(
        {
            "predictions": predictions,
            **dict(zip(fields[1:], [None] * 3 if options.operator else bounds, strict=True)),
            "prediction_intervals": None if options.operator else intervals,
            "functionals": [dict(zip(names, row, strict=True)) for row in rows],
            "bound": {
                "kind": "certified" if options.is_certified else "estimated",
                "confidence": options.confidence,
                "norm_bound": collect_outputs("norm_bound"),
                "noise": collect_outputs("noise"),
                "kernel": collect_outputs("bound_kernel"),
            },
            "diagnostics": {
                "lambda": collect_outputs("regularization"),
                "length_scale": collect_outputs("length_scale"),
                "effective_dimension": collect_outputs("effective_dimension"),
                "loo_rmse": collect_outputs("loo_rmse"),
                **vars(result.spacing),
                "rank": max(fit.rank or 0 for fit in result.outputs) or None,
                "patch_size": max(fit.patch_size or 0 for fit in result.outputs) or None,
                "rate_order": result.rate_order,
                "cache": {kind.value: cache.get_status(kind) for kind in _REPORTED_CACHE_KINDS},
                "warnings": result.warnings,
            },
        }
    )
