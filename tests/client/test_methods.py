"""Argument conversion and results, for both `Client` and `LocalClient`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from api_schemas.messages import Reference
from fraclap import FraclapWarning, InvalidInputError, NotFoundError
from fraclap.samples import moons, wave

MOONS = moons()
LINE = np.arange(6.0)
PATH_OPTIONS = {"epsilon": 1.5, "s": 1}


def test_default_options_label_sample(client):
    result = client.propagate(MOONS.points, MOONS.known)
    np.testing.assert_array_equal(result.predictions, MOONS.truth)
    assert result.classes == ["lower", "upper"]
    assert result.confidence.shape == (150,)
    assert result.reached.all()


@pytest.mark.parametrize(
    ("labels", "first", "last"),
    [
        (["a", None, None, None, None, "b"], "a", "b"),
        (["a", *[np.nan] * 4, "b"], "a", "b"),
        ({np.int64(0): np.str_("a"), 5: "b"}, "a", "b"),
        (np.array([-1, *[np.nan] * 4, 1]), -1, 1),
        (np.ma.masked_equal([3, 0, 0, 0, 0, 4], 0), 3, 4),
        (pd.Series([3, *[None] * 4, 4], dtype="Int64"), 3, 4),
        (pd.Series(["a", *[None] * 4, "b"], dtype="string"), "a", "b"),
        (pd.Series(["a", *[None] * 4, "b"], dtype="category"), "a", "b"),
        (pd.Series([True, *[None] * 4, False], dtype="boolean"), True, False),
    ],
)
def test_predictions_keep_label_type(client, labels, first, last):
    predictions = client.propagate(LINE, labels, **PATH_OPTIONS).predictions.tolist()
    assert predictions == [first] * 3 + [last] * 3
    assert type(predictions[0]) is type(first)


def test_minus_one_requires_unlabeled_option(client):
    labels = np.array([0, -1, -1, -1, -1, 1])
    with pytest.raises(InvalidInputError) as caught:
        client.propagate(LINE, labels, **PATH_OPTIONS)
    assert (caught.value.status, caught.value.field) == (422, "unlabeled")
    assert client.propagate(LINE, labels, unlabeled=-1, **PATH_OPTIONS).predictions.sum() == 3


@pytest.mark.parametrize(
    "targets",
    [
        {"labels": {0: 0, 2: 1}},
        {"values": [0, None, 1, np.nan]},
        {"values": np.array([[0, 1], [np.nan] * 2, [1, 0], [np.nan] * 2])},
    ],
)
def test_unreached_point_has_missing_prediction(client, targets):
    with pytest.warns(FraclapWarning) as caught:
        result = client.propagate([0, 1, 2, 99], queries=[0.1, 1e6], **targets, **PATH_OPTIONS)
    assert caught[0].filename == __file__
    assert result.reached.tolist() == [True, True, True, False]
    assert result.queries.reached.tolist() == [True, False]
    assert pd.isna(result.predictions[3:]).all()


def test_frame_columns_are_matched_by_name(client):
    frame = pd.DataFrame(MOONS.points, columns=["x", "y"]).assign(moon=MOONS.known)
    result = client.propagate(frame, "moon", queries=frame[["moon", "y", "x"]])
    np.testing.assert_array_equal(result.predictions, MOONS.truth)
    np.testing.assert_array_equal(result.queries.predictions, MOONS.truth)
    vectors = pd.DataFrame({"embedding": list(MOONS.points), "moon": MOONS.known})
    np.testing.assert_array_equal(client.propagate(vectors, "moon").predictions, MOONS.truth)


FRAME = pd.DataFrame({"x": LINE, "name": list("abcdef")})


@pytest.mark.parametrize(
    ("points", "labels", "code", "field"),
    [
        (FRAME[["name"]], {0: "a"}, "no_features", "points"),
        (FRAME, "kind", "no_such_column", "labels"),
        (FRAME[["x"]], FRAME["name"].set_axis([0] * 6), "misaligned", "labels"),
        (LINE, np.array([1, np.nan]), "wrong_length", "labels"),
        (LINE, {0: object()}, "invalid_value", "labels"),
    ],
)
def test_invalid_data_reports_code_and_field(client, points, labels, code, field):
    with pytest.raises(InvalidInputError) as caught:
        client.propagate(points, labels)
    assert (caught.value.code, caught.value.field) == (code, field)


@pytest.mark.parametrize(
    ("points", "code", "location"),
    [([[1.5, 1], [2, np.inf]], "not_finite", (1, 1)), ([[1, 2], [3]], "invalid_array", (1, None))],
)
def test_invalid_entry_reports_row_and_column(client, points, code, location):
    with pytest.raises(InvalidInputError) as caught:
        client.propagate(points, {0: "a"})
    assert (caught.value.code, caught.value.field) == (code, "points")
    assert (caught.value.row, caught.value.column) == location


def test_conversion_error_has_hint_and_references(client):
    with pytest.raises(InvalidInputError, match="same name") as caught:
        client.propagate(FRAME[["x", "x"]], {0: "a"})
    assert caught.value.status is None
    assert caught.value.message.endswith(caught.value.hint)
    assert Reference(kind="option", target="points") in caught.value.parts


@pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")
@pytest.mark.parametrize(
    "to_sparse",
    [sparse.csr_array, sparse.coo_matrix, lambda dense: sparse.triu(sparse.coo_array(dense))],
)
def test_sparse_matrix_is_weighted_graph(client, to_sparse):
    weights = to_sparse(np.array([[0, 1, 0], [1, 0, 3], [0, 3, 0]]))
    result = client.propagate(weights, values={0: 0, 2: 1}, s=1, laplacian="combinatorial")
    np.testing.assert_allclose(result.predictions, [0, 0.75, 1])


def test_stored_graph_lifecycle(client, tmp_path):
    graph = client.create_graph(MOONS.points, neighbors=7)
    other = client.create_graph(MOONS.points, neighbors=6)
    np.save(tmp_path / "moons.npy", MOONS.points)
    pd.DataFrame(MOONS.points).assign(moon=MOONS.known).to_csv(tmp_path / "moons.csv")
    assert client.upload_graph(tmp_path / "moons.npy", neighbors=7).id == graph.id
    assert client.upload_graph(tmp_path / "moons.csv", neighbors=7, ignore=["moon"]).id == graph.id
    assert {graph.id, other.id} <= {each.id for each in client.graphs(page_size=1)}
    assert client.graph(graph.id).diagnostics.graph.neighbors == 7
    np.testing.assert_array_equal(client.propagate(graph, MOONS.known).predictions, MOONS.truth)
    client.delete_graph(graph)
    for missing_id in (graph.id, "", "..", "a/b?c"):
        with pytest.raises(NotFoundError):
            client.graph(missing_id)


def test_audit_finds_incorrect_label(client):
    assert (
        client.audit(np.arange(12), [*"aabaaa", *"bbbbbb"], **PATH_OPTIONS).suspects[0].index == 2
    )


def test_sweep_accepts_array_of_exponents(client):
    sweep = client.sweep(MOONS.points, MOONS.known, s=np.array([1, 2]))
    assert [result.s for result in sweep.results] == [1, 2]


def test_spectrum_returns_eigenvectors(client):
    assert client.spectrum(LINE, epsilon=1.5, count=3, vectors=True).eigenvectors.shape == (3, 6)


def test_regression_bounds_cover_function(client):
    sample = wave()
    known = ~np.isnan(sample.known)
    fit = client.kernel_regression(sample.points[known], sample.known[known], queries=sample.points)
    assert np.mean(np.abs(fit.predictions - sample.truth) <= fit.error_bounds) > 0.9


def test_closed_client_rejects_calls(client):
    client.close()
    with pytest.raises(RuntimeError, match="closed"):
        client.graphs()


def test_table_round_trip_adds_predictions(client, tmp_path):
    (path := tmp_path / "moons.csv").write_text(client.sample_table("moons").text)
    target = client.table_columns(path).label_column
    table = client.read_table(path, target=target)
    offsets = client.projection(table.points).coordinates - table.points
    assert np.ptp(offsets, axis=0).max() < 1e-5
    predictions = client.propagate(table.points, table.labels).predictions
    lines = client.write_table(path, target=target, added={"guess": predictions}).text.splitlines()
    assert [line.split(",")[-1] for line in lines] == ["guess", *predictions]
