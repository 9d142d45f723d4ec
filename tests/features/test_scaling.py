"""Default scaling: mixed units are standardized, and one shared unit is left alone."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA

from fraclap import FraclapWarning
from solver import has_mixed_units
from tests.support.requests import get_warning_codes, run_operation

ROW_COUNT = 400
SIDE = np.arange(ROW_COUNT) % 2


def make_rare_flags(rng):
    truth = np.where(np.arange(ROW_COUNT) < 120, np.arange(ROW_COUNT) % 4, 0)
    return np.column_stack([rng.normal(5e4, 1e4, ROW_COUNT), np.eye(4)[truth, 1:]]), truth


def make_timestamps(rng):
    times = 1.7e9 + rng.uniform(0, 3e7, (ROW_COUNT, 2))
    return np.column_stack([times, SIDE + rng.normal(0, 0.05, ROW_COUNT)]), SIDE


def make_coordinates(rng):
    truth = np.arange(ROW_COUNT) % 8
    return np.column_stack([7 * truth, 0 * truth]) + rng.normal(size=(ROW_COUNT, 2)), truth


@pytest.mark.parametrize(
    ("make_data", "expected"),
    [(make_rare_flags, True), (make_timestamps, True), (make_coordinates, False)],
)
def test_default_is_the_better_of_raw_and_standardized(make_data, expected):
    points, truth = make_data(np.random.default_rng(0))
    request = {"points": points, "labels": {str(row): int(truth[row]) for row in range(16)}}
    default, raw, scaled = (
        run_operation("propagate", **request, standardize=each) for each in (None, False, True)
    )
    accuracy, *others = (np.mean(r.predictions == truth) for r in (default, raw, scaled))
    assert accuracy == max(others) > min(others) + 0.1
    assert ("standardized" in get_warning_codes(default)) == expected


def test_real_tables_are_scaled_but_pixels_and_embeddings_are_not():
    rng, digits = np.random.default_rng(0), datasets.load_digits().data
    embeddings = rng.normal(size=(300, 384)) * np.r_[12, 8, np.ones(382)]
    word_counts = rng.poisson(5 / np.arange(1, 501), (300, 500))
    outlier = np.vstack([rng.random((300, 4)), [1e9, 0, 0, 0]])
    unscaled = [digits, PCA(40).fit_transform(digits), embeddings, word_counts, outlier]
    assert not any(map(has_mixed_units, unscaled))
    with_price = np.column_stack([embeddings, rng.uniform(0, 5000, 300)])
    scaled = [datasets.load_wine().data, datasets.load_breast_cancer().data, with_price]
    assert all(map(has_mixed_units, scaled))


@pytest.mark.parametrize("options", [{"metric": "euclidean"}, {"epsilon": 1e7}])
def test_explicit_metric_or_epsilon_keeps_points_as_given(local_client, options):
    points = make_timestamps(np.random.default_rng(0))[0][:60]
    with pytest.warns(FraclapWarning, match="widest columns"):
        actual = local_client.spectrum(points, **options).eigenvalues
    expected = local_client.spectrum(points, **options, standardize=False).eigenvalues
    np.testing.assert_array_equal(actual, expected)


def test_disabled_scaling_has_own_id_only_if_it_changes_graph(local_client):
    for points, id_count in [([[0, 0], [1, 2], [2, 1]], 1), ([[0, 0], [1, 2e4], [2, 1e4]], 2)]:
        ids = {local_client.create_graph(points, standardize=each).id for each in (None, False)}
        assert len(ids) == id_count
