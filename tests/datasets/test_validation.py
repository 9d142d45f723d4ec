"""Invalid requests get a 422 that names the cause, and change nothing."""

import pytest

from tests.support.dataset_requests import HttpDataset
from tests.support.http_requests import parse_error

ROW = [[1, 2]]
CASES = [
    ("/rows", {"ids": ["x", "x"], "points": ROW * 2}, "duplicate_id", '"x"'),
    ("/rows", {"ids": ["x", 7], "points": ROW * 2}, "invalid_id", "row 1"),
    ("/rows", {"ids": [""], "points": ROW}, "invalid_id", "row 0"),
    ("/rows", {"ids": ["x"], "points": [[1, 2, 3]]}, "wrong_dimension", "3 numbers"),
    ("/rows", {"ids": ["x", "y"], "points": ROW}, "wrong_length", "`points`"),
    ("/rows", {"ids": ["x"], "points": ROW, "metadata": []}, "wrong_length", "`metadata`"),
    ("/rows", {"ids": ["x"], "points": [[1, None]]}, "invalid_array", "missing"),
    ("/rows", {"ids": ["x"], "texts": ["a text"]}, "invalid_array", "`texts`"),
    ("/rows", {"ids": ["x"]}, "one_source", "`texts`"),
    ("/rows/delete", {"ids": ["a0", "x"]}, "unknown_id", '"x"'),
    ("/rows/delete", {"ids": ["a0", "a0"]}, "duplicate_id", '"a0"'),
    ("/labels", {"labels": {"a1": "cat", "x": "cat"}}, "unknown_id", '"x"'),
    ("/labels", {"labels": {"a1": "cat", "a2": 3}}, "mixed_labels", '"a2"'),
    ("/labels", {"labels": {"a1": 0.5}}, "mixed_labels", '"a1"'),
    ("/labels", {"labels": {"a0": 1, "b0": True}}, "mixed_labels", '"b0"'),
    ("/labels", {"labels": {"a0": [1, 2], "b0": [1]}}, "mixed_labels", '"b0"'),
    ("/labels", {"labels": {"a1": ["cat", "dog"]}}, "invalid_label", '"a1"'),
    ("/labels", {"labels": {"a1": 10**400}}, "invalid_label", '"a1"'),
    ("/labels", {"labels": {"a1": ""}}, "invalid_label", "null"),
    ("/labels", {"labels": ["cat"]}, "invalid_type", "`labels`"),
    ("/labels", {"labels": {"a1": "cat"}, "author": ""}, "invalid_value", "`author`"),
    ("/propagate", {"labels": {"a1": "cat"}}, "unknown_field", "`labels`"),
    ("/propagate", {"noise": 1}, "no_effect", "`noise`"),
    ("/suggest", {"exclude": ["x"]}, "unknown_id", '"x"'),
    ("/certify", {"sample_size": 2, "verified": {"a0": "cat"}}, "sample_mismatch", 'row "a0"'),
    ("/certify", {"verified": {"x": "cat"}}, "unknown_id", '"x"'),
    ("/predict", {"queries": [[1, 2, 3]]}, "wrong_dimension", "3 numbers"),
    ("/neighbors", {"id": "x\n"}, "unknown_id", '"x\\n"'),
]


@pytest.fixture(scope="module")
def labeled_dataset(server):
    dataset = HttpDataset(server, "validation").create().add_clusters()
    dataset.set_labels({"a0": "cat", "b0": "dog"})
    return dataset


@pytest.mark.parametrize(("suffix", "fields", "code", "text"), CASES)
def test_invalid_request_changes_nothing(labeled_dataset, suffix, fields, code, text):
    state = labeled_dataset.read_state()
    response = labeled_dataset.send("PATCH" if suffix == "/labels" else "POST", suffix, json=fields)
    assert parse_error(response) == (422, code)
    assert text in response.json()["error"]["message"]
    assert labeled_dataset.read_state() == state


@pytest.mark.parametrize(
    "name", ["%2E%2E", "..%2Fx", "a%2Fb", "a%2Frows", "a%20b", "a:b", "-a", "a%0A", "é", "a" * 129]
)
def test_unsafe_name_is_rejected(http, name):
    listing = http.get("/v1/datasets").json()
    for method in ("PUT", "GET", "DELETE"):
        response = http.request(method, f"/v1/datasets/{name}", json={})
        assert parse_error(response) == (422, "invalid_name")
    assert http.get("/v1/datasets").json() == listing


def test_all_labels_may_change_type_in_one_request(disk_dataset):
    disk_dataset.set_labels({"a0": "cat", "b0": "dog"})
    assert disk_dataset.set_labels({"a0": 1, "b0": 0})["classes"] == [0, 1]
    assert disk_dataset.set_labels({"a1": 2.0})["classes"] == [0, 1, 2]
    disk_dataset.set_labels({"a0": True, "b0": False, "a1": None})
    assert disk_dataset.send("GET", "/labels").text.count("true") == 1


@pytest.mark.parametrize(
    ("options", "points", "code"),
    [
        ({"metric": "cosine"}, [[0, 0]], "zero_vector"),
        ({"metric": "haversine"}, {"columns": {"longitude": [5], "latitude": [95]}}, "off_the_map"),
        ({"period": [1, 1, 1]}, [[0.5, 0.5]], "wrong_dimension"),
    ],
)
def test_row_that_no_graph_could_hold_is_rejected(server, name, options, points, code):
    dataset = HttpDataset(server, name).create(**options)
    response = dataset.send("POST", "/rows", json={"ids": ["x"], "points": points})
    assert (parse_error(response), dataset.get()["row_count"]) == ((422, code), 0)
