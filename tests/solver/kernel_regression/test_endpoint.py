"""The endpoint on a real server: pinned responses, the cache and errors."""

import json
from pathlib import Path

import numpy as np
import pytest

from api_schemas.kernel_regression import KernelRegressionRequest
from tests.solver.kernel_regression.helpers import (
    PATH,
    make_box,
    make_kernel,
    make_noisy_request,
    make_point_sum,
    make_sum,
    make_window,
)

PINNED = json.loads((Path(__file__).parent / "pinned_cases.json").read_text())


def post_request(http, request):
    body = json.dumps(request, default=np.ndarray.tolist)
    return http.post(PATH, content=body, headers={"Content-Type": "application/json"})


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("case", PINNED, ids=lambda case: case["name"])
def test_response_matches_pinned_case(http, case):
    assert_contains(post_request(http, case["request"]).json(), case["expect"])


def test_openapi_example_is_certified_without_warnings(http):
    response = post_request(http, KernelRegressionRequest.model_json_schema()["examples"][0]).json()
    assert response["bound"]["kind"] == "certified"
    assert response["diagnostics"]["warnings"] == []


def test_each_change_recomputes_only_what_depends_on_it(http):
    data, _ = make_noisy_request(90, seed=41)

    def get_cache_statuses(**changes):
        return list(post_request(http, data | changes).json()["diagnostics"]["cache"].values())

    first = post_request(http, data).json()["diagnostics"]
    assert first["cache"] == {"spectrum": "miss", "length_scale": "miss", "pilot": "miss"}
    assert get_cache_statuses(filter={"name": "cutoff"}) == ["hit", "hit", "hit"]
    assert get_cache_statuses(filter={"lambda": 0.1}, queries=[[0, 0]], confidence=0.9) == [
        "hit",
        "hit",
        "hit",
    ]
    same = {"kernel": make_kernel("matern52", first["length_scale"]), "values": data["values"] ** 2}
    assert get_cache_statuses(**same) == ["hit", "unused", "miss"]
    assert get_cache_statuses(**same, noise=0.1, norm_bound=9) == ["hit", "unused", "unused"]
    assert get_cache_statuses(kernel=make_kernel("matern52", 0.123)) == ["miss", "unused", "hit"]


def test_second_server_reuses_cached_spectra(deployment, redis_program):
    url = deployment.start_redis().url
    first, second = (deployment.start_server(redis_url=url).http for _ in range(2))
    for count in (520, 4100):
        data, _ = make_noisy_request(count, 1)
        computed, fetched = post_request(first, data).json(), post_request(second, data).json()
        assert set(fetched["diagnostics"]["cache"].values()) == {"hit"}
        assert fetched["error_bounds"] == pytest.approx(computed["error_bounds"], rel=1e-6)


def make_nested_sum(depth):
    return make_sum([make_nested_sum(depth - 1)], [1]) if depth else make_box(0, 1)


VALID = {"points": [0, 1, 2, 3], "values": [0, 1, 0, 1]}
PLANE = {"points": [[0, 0], [0, 1], [1, 0], [1, 1]]}
MATRIX = {"points": None, "operator": {"name": "matrix", "matrix": np.eye(4)}}
INTEGRAL = {"operator": {"name": "integration"}}

HAVERSINE = PLANE | {"metric": "haversine"}
CONFLICT, SHAPE, INVALID = "conflicting_options", "shape_mismatch", "invalid_value"
UNIT_BOX = make_box([0, 0], [1, 1])
HUGE_SUM = make_sum([make_sum([make_point_sum([1], [1e150])], [1e150])], [1e150])


def with_functional(functional):
    return {"functionals": [functional]}


def with_filter(name, **options):
    return {"filter": {"name": name, **options}}


# The changes to a valid request, and the code, path and row of the error.
INVALID_REQUESTS = [
    ({"values": [0, 1, float("nan"), 1]}, "not_finite", "values", 2),
    ({"points": [[0], [1, 2], [2], [3]]}, "invalid_array", "points", 1),
    ({"points": None}, "missing_field", "points", None),
    ({"values": [0, 1, 0]}, SHAPE, "values", None),
    ({"points": [0, 1], "values": [0, 1]}, "too_few_points", "values", None),
    ({"queries": [[0, 1]]}, SHAPE, "queries", None),
    ({"confidence": 1}, INVALID, "confidence", None),
    ({"noise": -1}, INVALID, "noise", None),
    ({"noise": True}, INVALID, "noise", None),
    ({"noise": float("inf")}, "not_finite", "noise", None),
    ({"noise": [1, 1, -1, 1]}, INVALID, "noise", 2),
    ({"noise": [1, 1, 1]}, SHAPE, "noise", 3),
    ({"noise": [1, 1, 1, 1, 1, 1]}, SHAPE, "noise", 4),
    ({"values": [None] * 4}, INVALID, "values", None),
    ({"values": [[0, 1], None, [1], [0, 1]]}, "invalid_array", "values", 2),
    ({"kernel": "matern"}, INVALID, "kernel.name", None),
    ({"norm_bound": 1}, CONFLICT, "norm_bound", None),
    ({"kernel": {"length_scale": 0}}, INVALID, "kernel.length_scale", None),
    ({"kernel": {"length_scale": 1e-200}}, INVALID, "kernel.length_scale", None),
    ({"kernel": {"length_scale": [1, 2]}}, SHAPE, "kernel.length_scale", None),
    ({"kernel": {"nmae": "gaussian"}}, "unknown_field", "kernel.nmae", None),
    ({"filter": {"lambda": 0}}, INVALID, "filter.lambda", None),
    (with_filter("iterated_tikhonov", order=0), INVALID, "filter.order", None),
    (with_filter("nu_method", nu=0.4), INVALID, "filter.nu", None),
    (with_filter("tikhonov", order=3), CONFLICT, "filter.order", None),
    (with_filter("tikhonov", nu=3), CONFLICT, "filter.nu", None),
    (with_filter("tikhonov", iterations=5), CONFLICT, "filter.iterations", None),
    (with_filter("interpolation", **{"lambda": 1}), CONFLICT, "filter.lambda", None),
    (with_filter("landweber", iterations=5, **{"lambda": 1}), CONFLICT, "filter.iterations", None),
    (with_filter("nu_method", iterations=10001), CONFLICT, "filter.iterations", None),
    ({"domain": {"lower": [1], "upper": [1]}}, INVALID, "domain.upper", None),
    (
        with_functional(make_sum([make_box(2, 1)], [1])),
        INVALID,
        "functionals.0.terms.0.upper",
        None,
    ),
    (with_functional(make_sum([make_box(1, 2)], [1, 2])), SHAPE, "functionals.0.weights", None),
    (with_functional(make_point_sum([1, 2], [1])), SHAPE, "functionals.0.weights", None),
    (with_functional(make_window([1, 2], 1)), SHAPE, "functionals.0.center", None),
    (with_functional(HUGE_SUM), "out_of_range", None, None),
    (with_functional(make_point_sum([0, np.nan], [1, 1])), "not_finite", "functionals.0.points", 1),
    (with_functional({"kind": "box_average", "lower": [0]}), INVALID, "functionals.0.upper", None),
    (with_functional({"kind": "slope"}), INVALID, "functionals.0", None),
    (
        PLANE | {"kernel": {"name": "wendland"}, "functionals": [UNIT_BOX]},
        INVALID,
        "functionals.0",
        None,
    ),
    ({"metric": "haversine"}, INVALID, "points", None),
    (HAVERSINE | {"queries": [[0, 0], [91, 0]]}, INVALID, "queries", 1),
    (HAVERSINE | with_functional(make_window([0, 0], 1)), INVALID, "functionals.0", None),
    (INTEGRAL | {"kernel": {}}, CONFLICT, "kernel", None),
    (INTEGRAL | PLANE, INVALID, "points", None),
    (INTEGRAL | {"queries": [1, -1]}, INVALID, "queries", 1),
    (INTEGRAL | with_functional(make_point_sum([1], [1])), INVALID, "functionals.0.target", None),
    (MATRIX | {"points": [0, 1, 2, 3]}, CONFLICT, "points", None),
    (MATRIX | {"queries": [0, 1.5]}, INVALID, "queries", 1),
    (MATRIX | with_functional(make_box(1.2, 1.8)), INVALID, "functionals.0", None),
    (
        MATRIX | {"operator": {"name": "matrix", "matrix": np.zeros((4, 2))}},
        INVALID,
        "operator.matrix",
        None,
    ),
    (
        {"points": np.eye(4), "operator": {"name": "gaussian_blur", "width": 1e-100}},
        "out_of_range",
        None,
        None,
    ),
]


@pytest.mark.parametrize(("changes", "code", "path", "row"), INVALID_REQUESTS)
def test_invalid_request_is_rejected_with_its_location(http, changes, code, path, row):
    response = post_request(http, VALID | changes)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error.get("row")) == (422, code, row)
    assert error["field"] == (path and path.partition(".")[0])
    if path and "." in path:
        assert path in [part["target"] for part in error["parts"] if isinstance(part, dict)]


def make_line_request(count):
    return {"points": np.arange(count), "values": np.zeros(count)}


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        (make_line_request(4001) | INTEGRAL, "values"),
        ({"functionals": [make_nested_sum(300)]}, None),
        ({"values": np.zeros((4, 1001))}, "values"),
        ({"values": np.zeros((4, 1000)), "queries": np.zeros(10_001)}, "queries"),
        (make_line_request(4000) | {"queries": np.zeros(500_000)}, "queries"),
        ({"functionals": [make_point_sum(np.zeros(400_000), np.zeros(400_000))]}, "functionals"),
    ],
)
def test_oversized_request_is_rejected(http, changes, field):
    response = post_request(http, VALID | changes)
    assert (response.status_code, response.json()["error"]["field"]) == (413, field)
