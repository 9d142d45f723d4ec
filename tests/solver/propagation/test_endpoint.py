"""Propagation over HTTP, on real servers."""

import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from api_schemas.propagation import PropagateRequest
from service.operations.parsing.targets import count_targets, parse_targets
from service.settings import Settings
from tests.support.datasets import label_first_rows, make_blobs

LINE = {"points": [0, 1, 2, 3], "labels": ["a", None, None, "b"]}
VALUES = {"points": [0, 1, 2, 3], "values": [0, None, None, 1]}
PATH = {"edges": [[0, 1], [1, 2]], "nodes": 3, "labels": ["a", None, "b"]}


def post_json(http, body, path="/v1/propagate"):
    text = json.dumps(body).replace('"1e999"', "1e999")
    return http.post(path, content=text, headers={"content-type": "application/json"})


def test_two_clusters_get_their_own_labels(http):
    points = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]]
    labels = ["cat", None, None, "dog", None, None]
    response = post_json(http, {"points": points, "labels": labels, "s": 2, "epsilon": 1.5}).json()
    assert response["predictions"] == ["cat"] * 3 + ["dog"] * 3
    assert response["confidence"] == pytest.approx([1, 2 / 3, 2 / 3] * 2)
    assert response.keys() == {"classes", "predictions", "confidence", "diagnostics"}
    graph = {"points": 6, "dimension": 2, "edges": 6, "components": 2, "epsilon": 1.5}
    assert graph.items() <= response["diagnostics"]["graph"].items()
    assert {"spikiness": None, "collapsed": False, "overshoot": 1}.items() <= response[
        "diagnostics"
    ]["regime"].items()


def test_values_have_std_instead_of_confidence(http):
    response = post_json(
        http, {"points": [0, 1, 2, 3, 1e5], "values": {"0": [0, 1], "3": [3, 1]}}
    ).json()
    assert response.keys() == {"predictions", "std", "diagnostics"}
    assert [response["predictions"][row] for row in (0, 3, 4)] == [[0, 1], [3, 1], None]


NAN, INF = float("nan"), float("inf")
SPHERE = {**LINE, "points": [[1, 0], [120, 1], [0, 0], [1, 1]]}


@pytest.mark.parametrize(
    ("body", "code", "field", "row"),
    [
        ({**LINE, "points": [0, 1, NAN, 3]}, "not_finite", "points", 2),
        ({**LINE, "points": [[0, 0], [1, INF], [2, 0], [3, 0]]}, "not_finite", "points", 1),
        ({**LINE, "points": [0, 1, 2, "1e999"]}, "not_finite", "points", 3),
        ({**LINE, "points": [[0, 0], [1], [2, 0], [3, 0]]}, "invalid_array", "points", 1),
        ({**LINE, "points": [0, "1", 2, 3]}, "invalid_array", "points", 1),
        ({**LINE, "points": [0, None, 2, 3]}, "invalid_array", "points", 1),
        ({**LINE, "points": []}, "invalid_array", "points", None),
        ({**LINE, "labels": ["a", None]}, "wrong_length", "labels", None),
        ({**LINE, "labels": [None] * 4}, "no_labels", "labels", None),
        ({**LINE, "labels": {}}, "no_labels", "labels", None),
        ({**LINE, "labels": {"4": "a"}}, "invalid_row", "labels", 4),
        ({**LINE, "labels": {"-1": "a"}}, "invalid_row", "labels", None),
        ({**LINE, "labels": {"1": "a", "01": "b"}}, "invalid_row", "labels", 1),
        ({**LINE, "labels": [1, None, "1", None]}, "mixed_labels", "labels", 2),
        ({**LINE, "labels": [1, None, True, None]}, "mixed_labels", "labels", 2),
        ({**LINE, "labels": [1, 0.37, None, None]}, "invalid_label", "labels", 1),
        ({**LINE, "labels": [1, [2], None, None], "unlabeled": -1}, "invalid_label", "labels", 1),
        ({**LINE, "labels": [1, NAN, None, None]}, "invalid_label", "labels", 1),
        ({**LINE, "labels": [0, -1, -1, 1]}, "nothing_to_predict", "unlabeled", None),
        ({**VALUES, "values": [0, NAN, None, 1]}, "invalid_value", "values", 1),
        ({**VALUES, "values": [0, [1, 2], None, 1]}, "invalid_value", "values", 1),
        ({**VALUES, "values": [[0], [1, 2], None, None]}, "invalid_value", "values", 1),
        ({**VALUES, "values": [0, None, "x", 1]}, "invalid_value", "values", 2),
        ({**VALUES, "class_priors": "balanced"}, "no_effect", "class_priors", None),
        ({**VALUES, "labels": LINE["labels"]}, "one_kind", "values", None),
        ({**LINE, "s": 0}, "invalid_value", "s", None),
        ({**LINE, "s": -1}, "invalid_value", "s", None),
        ({**LINE, "s": NAN}, "not_finite", "s", None),
        ({**LINE, "noise": 0.1}, "no_effect", "noise", None),
        ({**LINE, "epsilon": 1, "neighbors": 3}, "no_effect", "neighbors", None),
        ({**LINE, "epsilon": 1, "blend": 1}, "no_effect", "blend", None),
        ({**LINE, "epsilon": "auto", "blend": 1}, "no_effect", "blend", None),
        ({**LINE, "weight": "tent"}, "no_effect", "weight", None),
        ({**LINE, "period": [1, 2]}, "wrong_dimension", "period", None),
        ({**SPHERE, "metric": "cosine"}, "zero_vector", "points", 2),
        ({**SPHERE, "metric": "haversine"}, "off_the_map", "points", 1),
        ({**LINE, "queries": [[1, 2]]}, "wrong_dimension", "queries", None),
        ({**LINE, "class_priors": {"a": 1, "c": 1}}, "invalid_priors", "class_priors", None),
        ({**LINE, "class_priors": {"a": 1, "b": -1}}, "invalid_value", "class_priors", None),
        ({**LINE, "class_priors": {"a": 1}}, "invalid_priors", "class_priors", None),
        ({**LINE, "graph_id": "x"}, "one_source", "graph_id", None),
        ({"graph_id": "x", "labels": [1], "neighbors": 3}, "no_effect", "neighbors", None),
        ({**PATH, "edges": [[0, 1], [1, 2, -1]]}, "invalid_edge", "edges", 1),
        ({**PATH, "edges": [[0, 1], [1, 3]]}, "invalid_edge", "edges", 1),
        ({**PATH, "edges": [[0, 1.5]]}, "invalid_edge", "edges", 0),
        ({**PATH, "edges": [[0]]}, "invalid_edge", "edges", 0),
        ({**PATH, "queries": [1]}, "no_effect", "queries", None),
        ({**PATH, "blend": 1}, "no_effect", "blend", None),
        ({**PATH, "metric": "cosine"}, "no_effect", "metric", None),
    ],
)
def test_invalid_input_reports_code_and_location(http, body, code, field, row):
    response = post_json(http, body)
    error = response.json()["error"]
    assert response.status_code == 422
    assert (error["code"], error["field"].split(".")[0], error.get("row")) == (code, field, row)


def test_diagnostics_list_attempts_and_solution_cache_status(http):
    body = {**LINE, "points": [0, 1.25, 2, 3.5], "s": 2}
    first, second = (post_json(http, body).json()["diagnostics"] for _ in range(2))
    (attempt,) = first["solver"]["attempts"]
    assert attempt.pop("error_estimate") < 1e-10
    assert attempt == {
        "stage": "full",
        "engine": "dense",
        "solver": "spectral",
        "outcome": "converged",
    }
    assert (first["cache"]["solution"], first["cache"]["spectrum"]) == ("miss", "miss")
    assert (second["cache"]["solution"], second["cache"]["spectrum"]) == ("hit", "unused")


@pytest.mark.parametrize("convert", [list, np.array])
@pytest.mark.parametrize(
    ("field", "entries", "marker", "expected"),
    [
        ("labels", [True, False, True], 1, (3, 2)),
        ("labels", [1, 0, 1], True, (3, 2)),
        ("labels", [1, 0, 1], 1, (1, 1)),
        ("values", [0.5, -1.0, 2.0], -1, (2, 1)),
        ("values", [[-1, 2], [3, 4], [5, 6]], -1, (3, 2)),
    ],
)
def test_admission_counts_targets_as_parser_does(convert, field, entries, marker, expected):
    request = PropagateRequest(points=[0, 1, 2], unlabeled=marker, **{field: convert(entries)})
    labels = parse_targets(request, 3, Settings()).labels
    assert count_targets(request) == (len(labels.indices), labels.output_count) == expected


def test_excessive_radius_is_rejected_with_one_that_fits(http):
    points = np.random.default_rng(0).random((200_000, 2))
    response = post_json(http, {"points": points.tolist(), "labels": {"0": "a"}, "epsilon": 2})
    message = response.json()["error"]["message"]
    assert response.status_code == 413
    assert "19,999,900,000 edges" in message
    limit = int(re.search(r"limit is ([\d,]+)", message)[1].replace(",", ""))
    radius = float(re.search(r"epsilon\D+([\d.]+) fits", message)[1])
    assert limit / 10 < np.pi * radius**2 * 200_000**2 / 2 < limit


def test_equal_numbers_have_one_id_in_any_dtype(http):
    points = np.random.default_rng(5).integers(200, size=(40, 3))
    ids = {http.post("/v1/graphs", json={"points": points.tolist()}).json()["id"]}
    for dtype in (np.uint8, np.float32, np.float64):
        np.save(body := io.BytesIO(), points.astype(dtype))
        response = http.post(
            "/v1/graphs", content=body.getvalue(), headers={"content-type": "application/x-npy"}
        )
        assert response.status_code == 200
        ids.add(response.json()["id"])
    assert len(ids) == 1


@pytest.mark.parametrize("n", [300, 4000])
def test_second_process_reuses_cached_results(deployment, redis_program, n):
    redis = deployment.start_redis()
    first, second = (deployment.start_server(redis_url=redis.url).http for _ in range(2))
    points, truth = make_blobs(n, 3, 12, seed=n, spread=2)
    inline = {"points": points.tolist(), "labels": label_first_rows(truth, 9), "s": 2}
    with ThreadPoolExecutor(3) as pool:
        together = [
            r.json() for r in pool.map(lambda h: post_json(h, inline), (first, first, second))
        ]
    for kind in ("graph", "spectrum"):
        assert [each["diagnostics"]["cache"][kind] for each in together].count("miss") == 1
    assert first.get("/v1/graphs").json()["graphs"] == []

    stored = {"graph_id": first.post("/v1/graphs", json={"points": inline["points"]}).json()["id"]}
    again = post_json(second, {**stored, "labels": inline["labels"], "s": 2}).json()
    assert again["predictions"] == together[0]["predictions"]
    other = post_json(second, {**stored, "labels": label_first_rows(truth, 12), "s": 1.25}).json()[
        "diagnostics"
    ]["cache"]
    assert (other["graph"], other["spectrum"]) == ("hit", "hit")
    fewer = post_json(second, {**stored, "labels": label_first_rows(truth, 10), "s": 1.25}).json()[
        "diagnostics"
    ]["cache"]
    assert fewer["labels"] == ("hit" if n > 1000 else "unused")
