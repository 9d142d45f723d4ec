"""Mixed tables: each column type, through files, frames and stored graphs."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api_schemas.features import parse_time
from fraclap import FraclapWarning, InvalidInputError, LocalClient, TooLargeError
from fraclap.sklearn import FractionalLabelPropagation
from tests.support.requests import get_warning_codes
from tests.support.tables import make_passengers, make_two_groups

pytestmark = pytest.mark.filterwarnings("ignore:Missing cells")

PASSENGERS, OUTCOMES = make_passengers()
GROUPS, SIDES = make_two_groups()
TWO_LABELS = {0: 0, 1: 1}
SIDE_CELLS = ["0", "1", *[None] * (len(SIDES) - 2)]


def get_kinds(result):
    return {column.name: column.kind for column in result.diagnostics.columns}


def predict_sides(fraclap, path, flags=""):
    result = fraclap(f"propagate {path} --label-column side {flags}")
    return np.array(result.get_column("prediction"), int), result.stderr


def test_categories_are_features_and_missing_cells_are_counted(client):
    count = PASSENGERS["age"].isna().sum()
    with pytest.warns(FraclapWarning, match=f'{count} in "age"'):
        result = client.propagate(PASSENGERS, "outcome")
    numeric = client.propagate(PASSENGERS[["age", "boarded", "outcome"]], "outcome")
    assert np.mean(result.predictions == OUTCOMES) > np.mean(numeric.predictions == OUTCOMES) + 0.15
    assert get_kinds(result) == {
        **dict.fromkeys(["sex", "deck"], "category"),
        **dict.fromkeys(["passenger_id", "ticket"], "unused"),
        "age": "number",
        "boarded": "time",
    }
    assert [column.missing for column in result.diagnostics.columns if column.missing] == [count]


def test_every_interface_gives_same_result(fraclap, http_client, local_client):
    PASSENGERS.to_csv("table.csv", index=False, na_rep="NA")
    PASSENGERS.to_parquet("table.parquet")
    labels, features = PASSENGERS["outcome"], PASSENGERS.drop(columns="outcome")
    expected = local_client.propagate(PASSENGERS, "outcome")
    page = http_client.read_table("table.csv", target="outcome", unlabeled="NA")
    results = [
        http_client.propagate(PASSENGERS, labels),
        http_client.propagate(
            http_client.upload_graph("table.csv", label_column="outcome"), labels
        ),
        http_client.propagate(page.points, page.labels, standardize=page.standardize),
        local_client.propagate(pl.from_pandas(PASSENGERS), "outcome"),
        local_client.propagate(pa.table(PASSENGERS), "outcome"),
        local_client.propagate(PASSENGERS.astype({"sex": "category", "age": "Int64"}), "outcome"),
    ]
    for result in results:
        np.testing.assert_array_equal(result.predictions, expected.predictions)
        np.testing.assert_allclose(result.confidence, expected.confidence, atol=1e-5)
    for path in ("table.csv", "table.parquet"):
        output = fraclap(f"propagate {path} --label-column outcome --unlabeled NA")
        assert output.get_column("prediction") == expected.predictions.tolist()
        assert "Missing cells" in output.stderr
    estimator = FractionalLabelPropagation().fit(features, labels.astype(object).fillna(-1))
    np.testing.assert_array_equal(estimator.transduction_, expected.predictions)


def test_stored_graph_encodes_queries_like_its_rows(client):
    features, labels = PASSENGERS.drop(columns="outcome"), PASSENGERS["outcome"]
    queries, truth = make_passengers(40, seed=1)
    graph = client.create_graph(features)
    stored = client.propagate(graph.id, labels, queries=queries.iloc[:, ::-1]).queries
    inline = client.propagate(features, labels, queries=queries).queries
    np.testing.assert_allclose(stored.confidence, inline.confidence, atol=1e-6)
    assert np.mean(stored.predictions == truth) > 0.8
    with pytest.warns(FraclapWarning, match='"deck" is not among the categories of the points: 40'):
        client.propagate(graph, labels, queries=queries.assign(deck="bridge"))
    for invalid, code in [
        (queries.drop(columns="deck"), "no_such_column"),
        (queries.assign(age="old"), "invalid_cell"),
        (np.zeros((2, 7)), "invalid_array"),
    ]:
        with pytest.raises(InvalidInputError) as caught:
            client.propagate(graph, labels, queries=invalid)
        assert (caught.value.code, caught.value.field) == (code, "queries")


def test_command_reads_queries_as_kinds_of_data(fraclap):
    frame = GROUPS.assign(u=np.where(SIDES, "7", "A1"), side=SIDE_CELLS)
    frame.to_csv("table.csv", index=False)
    Path("new.csv").write_text("V,u\n0.1,7\n,7\n")
    assert predict_sides(fraclap, "table.csv", "--queries new.csv")[0].tolist() == [1, 1]


def test_stored_numeric_frame_pairs_queries_by_name(client):
    frame = GROUPS + 1e-3  # distinct from the graphs that other tests store on the server
    unnamed = client.create_graph(frame.to_numpy())
    with pytest.warns(FraclapWarning, match="paired by position"):
        client.propagate(unnamed, TWO_LABELS, queries=frame)
    assert client.create_graph(frame).id == unnamed.id
    renamed = frame.set_axis(["v", "u"], axis=1)
    for graph, queries in [(unnamed, frame), (client.create_graph(renamed), renamed)]:
        for each in (queries.iloc[:, ::-1], queries.to_numpy()):
            result = client.propagate(graph.id, TWO_LABELS, queries=each)
            np.testing.assert_array_equal(result.queries.predictions, SIDES)


def test_series_is_paired_by_index(local_client):
    shuffled = GROUPS.sample(frac=1, random_state=0)
    truth = pd.Series(SIDES)
    for labels in (truth[:4], truth.where(truth.index < 4), truth[shuffled.index[:9]][::-1]):
        result = local_client.propagate(shuffled, labels)
        np.testing.assert_array_equal(result.predictions, truth[shuffled.index])
    for frame, labels in [
        (shuffled, truth[:4].set_axis([0, 1, 2, 999])),
        (shuffled.iloc[[0, 0, 1]], truth),
    ]:
        with pytest.raises(InvalidInputError) as caught:
            local_client.propagate(frame, labels)
        assert caught.value.code == "misaligned"


@pytest.mark.parametrize("format_vector", [lambda row: str(row.tolist()), str])
def test_text_cells_of_vectors_are_features(fraclap, format_vector):
    frame = pd.DataFrame({"size": GROUPS["v"], "side": SIDE_CELLS})
    vectors = np.outer(GROUPS["u"], [1, -1, 0.5]) / 100
    frame.assign(embedding=list(map(format_vector, vectors))).to_csv("table.csv", index=False)
    predictions, notes = predict_sides(fraclap, "table.csv")
    np.testing.assert_array_equal(predictions, SIDES)
    assert '"embedding" (vector)' in notes


@pytest.mark.parametrize("index", [np.arange(120) % 40 * 1000, ["a", "a", "b", "b"] * 30])
def test_saved_index_with_repeats_is_not_a_feature(fraclap, index):
    frame = GROUPS.assign(side=SIDE_CELLS).set_axis(pd.Index(index))
    frame.to_csv("once.csv")
    pd.read_csv("once.csv", dtype=str).to_csv("twice.csv", index=False)
    frame.to_parquet("table.parquet")
    frame.rename_axis("batch").to_parquet("named.parquet")
    for path in ("once.csv", "twice.csv", "table.parquet", "named.parquet"):
        assert 'Using 2 columns of 120 rows: "u", "v".' in predict_sides(fraclap, path)[1]


def test_haversine_reads_columns_by_name(fraclap, local_client):
    frame = pd.DataFrame({"longitude": GROUPS["u"] * 10 + 100, "latitude": GROUPS["v"] + 60})
    actual = local_client.spectrum(frame.assign(town="a"), metric="haversine").eigenvalues
    expected = local_client.spectrum(frame.to_numpy()[:, ::-1], metric="haversine").eigenvalues
    np.testing.assert_array_equal(actual, expected)
    frame.assign(side=SIDE_CELLS).to_csv("table.csv", index=False)
    flags = "--metric haversine --queries table.csv"
    np.testing.assert_array_equal(predict_sides(fraclap, "table.csv", flags)[0], SIDES)
    with pytest.raises(InvalidInputError, match="cannot be imputed"):
        local_client.spectrum(frame.where(frame < 150), metric="haversine")


@pytest.mark.parametrize("marker", ["Unknown", "", "?"])
def test_majority_marker_is_refused_until_declared(fraclap, local_client, marker):
    labels = ["0", "1", *[marker] * (len(SIDES) - 2)]
    with pytest.raises(InvalidInputError, match="`unlabeled`"):
        local_client.propagate(GROUPS, labels)
    result = local_client.propagate(GROUPS, labels, unlabeled=marker)
    np.testing.assert_array_equal(result.predictions.astype(int), SIDES)
    GROUPS.assign(side=labels).to_csv("table.csv", index=False)
    output = fraclap("propagate table.csv --label-column side")
    assert (output.exit_code, "--unlabeled" in output.stderr) == (
        (2, True) if marker else (0, False)
    )


def test_lists_of_labels_are_refused(fraclap, local_client):
    frame = GROUPS.assign(side=[["a", "b"], ["b"], *[None] * (len(SIDES) - 2)])
    frame.to_parquet("table.parquet")
    assert "holds a list of labels" in fraclap("propagate table.parquet --label-column side").stderr
    with pytest.raises(InvalidInputError, match="is a list"):
        local_client.propagate(frame, "side")


DAYS = np.datetime64("2020-01-01") + np.arange(60)
HEIGHTS = np.sin(np.arange(60) / 6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days.astype(str).tolist(),
        lambda days: days.tolist(),
        lambda days: days.astype("datetime64[ns]")[:, None],
        lambda days: pd.Series(days.astype("datetime64[s]")).dt.tz_localize("UTC"),
        lambda days: pl.DataFrame({"date": days}),
    ],
)
def test_time_is_a_coordinate(local_client, convert):
    result = local_client.kernel_regression(
        convert(DAYS[::2]), HEIGHTS[::2], queries=convert(DAYS[1:-1])
    )
    np.testing.assert_allclose(result.predictions, HEIGHTS[1:-1], atol=0.02)


@settings(max_examples=50)
@given(st.datetimes(), st.integers(-12, 12))
def test_parse_time_matches_numpy(moment, hours):
    expected = (np.datetime64(moment) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    actual = parse_time(f"{moment.isoformat()}{hours:+03}:00")
    assert actual == pytest.approx(expected - hours / 24, abs=1e-8)


def test_regression_predicts_rows_without_value(client, fraclap):
    values = np.where(np.arange(60) % 5 == 2, np.nan, HEIGHTS)
    result = client.kernel_regression(DAYS, values, kernel="matern12")
    np.testing.assert_allclose(result.predictions, HEIGHTS, atol=0.05)
    pd.DataFrame({"date": DAYS, "height": values}).to_csv("table.csv", index=False)
    output = fraclap("regress table.csv --value-column height --kernel matern12")
    np.testing.assert_allclose(
        np.array(output.get_column("prediction"), float), result.predictions, atol=1e-5
    )


def test_regression_error_names_row_among_unknown_values(local_client):
    points = [[1, 1], [2, 7], [3, 2], [95, 4], [9, 8]]
    with pytest.raises(InvalidInputError, match="row 3") as caught:
        local_client.kernel_regression(
            points, [None, 1, None, 2, 7], metric="haversine", queries=[[0, 0]]
        )
    assert caught.value.row == 3


@pytest.mark.parametrize("points", [np.array([[0, 1], [2, np.nan]]), [[0, 1], [2, None]]])
def test_missing_value_in_bare_array_is_named(client, points):
    with pytest.raises(
        InvalidInputError, match=r"row 1, column 1: The value is missing.*remove the row"
    ):
        client.propagate(points, TWO_LABELS)


def test_many_categories_are_hashed_and_distinct_ones_are_unused(local_client):
    codes = np.arange(1200) % 100
    frame = pd.DataFrame(
        {"shop": [f"s{code}" for code in codes], "serial": [f"n{i}" for i in range(1200)]}
    )
    result = local_client.propagate(frame, {row: row % 2 for row in range(100)})
    np.testing.assert_array_equal(result.predictions, codes % 2)
    assert result.diagnostics.graph.dimension == 64
    assert result.diagnostics.columns[1].reason == "1,200 distinct values in 1,200 rows"


def test_encoded_width_is_limited(monkeypatch):
    monkeypatch.setenv("FRACLAP_MAX_DIMENSION", "6")
    with pytest.raises(TooLargeError, match="7 columns"):
        LocalClient().propagate(PASSENGERS, "outcome")


def test_kinds_override_inference_in_json(http):
    columns = {
        "code": [10, 20, 1000, None] * 3,
        "flag": [True, False, None] * 4,
        "id": [*range(12)],
    }
    request = {"points": {"columns": columns, "kinds": {"code": "category"}}, "labels": {"0": "a"}}
    response = http.post("/v1/propagate", json=request).json()
    assert response["diagnostics"]["columns"] == [
        {"name": "code", "kind": "category", "missing": 3},
        {"name": "flag", "kind": "boolean", "missing": 4},
        {"name": "id", "kind": "unused", "reason": "an id"},
    ]
    assert "missing_cells" in get_warning_codes(response)


JSON_CELLS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["a", "[1]", "2020-01-01", "b c"]),
    lambda cells: st.lists(cells, max_size=2),
    max_leaves=3,
)


@pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")
@settings(max_examples=100)
@given(
    st.lists(JSON_CELLS, min_size=2, max_size=2),
    st.sampled_from(["number", "vector", "time", "category", None]),
)
def test_arbitrary_cells_give_finite_points_or_input_error(cells, kind):
    table = {"columns": {"a": cells * 2, "b": ["x", "y"] * 2}, "kinds": {"a": kind} if kind else {}}
    try:
        result = LocalClient().projection(table)
    except InvalidInputError:
        return
    assert np.isfinite(result.coordinates).all()
