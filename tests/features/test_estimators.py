"""The scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fraclap import LocalClient
from fraclap.sklearn import FractionalLabelPropagation, SpectralKernelRegressor
from tests.support.tables import make_passengers

pytestmark = pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")

NOT_APPLICABLE = {"check_classifiers_classes": "It uses -1 as a class, which here means unlabeled."}


@pytest.mark.parametrize(
    ("estimator", "expected_failures"),
    [(FractionalLabelPropagation(), NOT_APPLICABLE), (SpectralKernelRegressor(), {})],
)
def test_estimator_passes_checks(estimator, expected_failures):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failures.keys() == expected_failures.keys(), failures


def test_circles_are_labeled_from_one_point_each():
    points, truth = make_circles(200, shuffle=False)
    labels = np.r_[0.0, np.full(198, -1.0), 1.0]
    np.testing.assert_array_equal(
        FractionalLabelPropagation(neighbors=6).fit(points, labels).transduction_, truth
    )


def test_distributions_rank_uncertain_digits_and_match_confidence():
    points, truth = (array[:340] for array in load_digits(return_X_y=True))
    labels = np.where(np.arange(340) < 40, truth, -1)
    model = FractionalLabelPropagation().fit(points, labels)
    is_correct, entropies = (
        model.transduction_ == truth,
        stats.entropy(model.label_distributions_.T),
    )
    assert is_correct.mean() > 0.9
    assert entropies[~is_correct].mean() > entropies[is_correct].mean()
    expected = LocalClient().propagate(points, labels, unlabeled=-1).confidence
    np.testing.assert_allclose(model.label_distributions_.max(axis=1), expected, atol=1e-4)


def test_grid_search_scores_only_labeled_rows_and_result_pickles():
    points, truth = make_moons(200, noise=0.05, random_state=0)
    pipeline = make_pipeline(StandardScaler(), FractionalLabelPropagation())
    grid = {"fractionallabelpropagation__neighbors": [7, 12]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(
        points, np.where(np.arange(200) < 40, truth, -1)
    )
    assert search.best_score_ > 0.9
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_allclose(restored.predict_proba(points), search.predict_proba(points))
    assert restored.predict([[1e6, 1e6]])[0] in (0, 1)


def test_square_tfidf_matrix_is_features():
    texts = ["red apple", "red cherry", "apple cherry", "blue sky", "blue sea", "sky sea"]
    pipeline = make_pipeline(TfidfVectorizer(), FractionalLabelPropagation(neighbors=2))
    pipeline.fit(texts, np.array(["fruit", -1, -1, "view", -1, -1], object))
    assert pipeline[-1].transduction_.tolist() == ["fruit"] * 3 + ["view"] * 3


def test_regressor_takes_mixed_frame_and_returns_bounds():
    frame = make_passengers(120)[0].dropna(subset="age")[["deck", "age"]]
    truth = (frame["deck"] == "upper") + frame["age"] / 80
    model = SpectralKernelRegressor().fit(
        frame[:80], truth[:80] + np.random.default_rng(0).normal(0, 0.02, 80)
    )
    predictions, bounds = model.predict(frame[80:][["age", "deck"]], return_bound=True)
    assert np.mean(np.abs(predictions - truth[80:]) <= bounds) > 0.9
    assert np.median(bounds) < 0.2
