"""scikit-learn estimators that compute with `LocalClient`. They need the extra `sklearn`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from fraclap.client.conversion import convert_features, convert_texts
from fraclap.client.frames import open_frame
from fraclap.client.results import Predictions
from fraclap.local import LocalClient

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    error.add_note("Install it with: pip install 'fraclap[sklearn]'")
    raise

__all__ = ["FractionalLabelPropagation", "SpectralKernelRegressor"]


class _TransientClient(LocalClient):
    """Pickled without its cache. The first prediction after unpickling solves again."""

    def __init__(self) -> None:
        super().__init__(progress=False)

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


def _is_texts(data: Any) -> bool:
    if sparse.issparse(data) or hasattr(data, "columns") or not hasattr(data, "__iter__"):
        return False
    return isinstance(next(iter(data), None), str)


class _FraclapEstimator(BaseEstimator):
    def _convert_rows(self, data: Any, *, is_fitting: bool) -> tuple[Any, int]:
        """Return `data` as `points`, `texts` or `queries`, and its row count."""
        if _is_texts(data):
            return convert_texts(data), len(data)
        if (frame := open_frame(data, "points")) is None:
            formats, dtypes = ("csr", "csc", "coo"), (np.float64, np.float32)
            data = validate_data(
                self, data, reset=is_fitting, accept_sparse=formats, dtype=dtypes, copy=is_fitting
            )
            return convert_features(data, "points"), data.shape[0]
        if is_fitting:  # later frames are paired by name, in any order
            frame = frame.clone()
            validate_data(self, frame.to_native(), skip_check_array=True)
        return convert_features(frame.to_native(), "points"), len(frame)

    def _require_targets(self, y: Any, row_count: int) -> None:
        if y is None:
            reason = "requires y to be passed, but the target y is None"
            raise ValueError(f"{type(self).__name__} {reason}.")
        check_consistent_length(np.empty(row_count), y)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class FractionalLabelPropagation(ClassifierMixin, _FraclapEstimator):
    """Semi-supervised classification, in the place of scikit-learn's `LabelSpreading`.

    `X` is an array, a sparse matrix of features, a data frame of any column types, or a list of
    texts. In `y`, −1 marks an unlabeled row. The parameters are the options of `propagate`.

    Attributes:
        classes_: The sorted classes.
        transduction_: The predicted class of each row of `X`.
        label_distributions_: Their (row_count, class_count) probabilities. A row that no label
            reaches gets the frequencies of the classes among the labels.
        diagnostics_: The diagnostics of the solve.
    """

    def __init__(
        self,
        *,
        s: float | str = "auto",
        neighbors: int | None = None,
        epsilon: float | str | None = None,
        metric: str | None = None,
        standardize: bool | None = None,
        blend: float | str | None = None,
        class_priors: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.s = s
        self.neighbors = neighbors
        self.epsilon = epsilon
        self.metric = metric
        self.standardize = standardize
        self.blend = blend
        self.class_priors = class_priors

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Propagate the labels in `y` to every row of `X`."""
        rows, row_count = self._convert_rows(X, is_fitting=True)
        self._require_targets(y, row_count)
        y = column_or_1d(y, warn=True)
        labeled = np.flatnonzero(_is_labeled(y))
        known = np.array(y[labeled].tolist()) if y.dtype == object else y[labeled]
        check_classification_targets(
            check_array(known, ensure_2d=False, dtype=None, input_name="y")
        )
        self.classes_, indices, counts = np.unique(
            y[labeled], return_inverse=True, return_counts=True
        )
        self._frequencies, self._client = counts / counts.sum(), _TransientClient()
        self._request = {
            **self.get_params(),
            "texts" if isinstance(rows, list) else "points": rows,
            "labels": dict(zip(labeled.tolist(), indices.tolist(), strict=True)),
            "top_k": len(self.classes_),
        }
        if isinstance(priors := self.class_priors, Mapping):
            index_of = {label: index for index, label in enumerate(self.classes_.tolist())}
            self._request["class_priors"] = {index_of.get(c, -1): p for c, p in priors.items()}
        result = self._client.propagate(**self._request)
        self.label_distributions_, self.diagnostics_ = self._spread(result), result.diagnostics
        self.transduction_ = self._select_classes(result)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return the probability of each of `classes_` for each new row."""
        return self._spread(self._predict_queries(X))

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Return the most probable class of each new row."""
        return self._select_classes(self._predict_queries(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        """Return the accuracy on the labeled rows, so that cross-validation ignores the others."""
        y = column_or_1d(y)
        weights = _is_labeled(y) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(self.predict(X) == y, weights=weights))

    def _predict_queries(self, data: Any) -> Predictions:
        check_is_fitted(self)
        queries, _ = self._convert_rows(data, is_fitting=False)
        result = self._client.propagate(**self._request, queries=queries).queries
        assert result is not None
        return result

    def _select_classes(self, result: Predictions) -> np.ndarray:
        indices = np.where(result.reached, result.predictions, self._frequencies.argmax())
        return self.classes_[indices.astype(np.int64)]

    def _spread(self, result: Predictions) -> np.ndarray:
        """Convert each row's ranked probabilities to the order of `classes_`."""
        rows = np.flatnonzero(result.reached)
        assert result.top_classes is not None
        assert result.top_probabilities is not None
        probabilities = np.tile(self._frequencies, (len(result.predictions), 1))
        columns = result.top_classes[rows].astype(np.int64)
        probabilities[rows[:, None], columns] = result.top_probabilities[rows]
        return probabilities / probabilities.sum(axis=1, keepdims=True)


def _is_labeled(y: np.ndarray) -> np.ndarray:
    """An array of strings holds −1 as text."""
    return y != ("-1" if y.dtype.kind == "U" else -1)


class SpectralKernelRegressor(RegressorMixin, _FraclapEstimator):
    """Kernel regression with error bounds. The parameters are options of `kernel_regression`.

    Attributes:
        noise_: The standard deviation of the noise in `y`, estimated unless `noise` is given.
        diagnostics_: The diagnostics of the fit.
    """

    def __init__(
        self,
        *,
        kernel: str = "matern52",
        length_scale: Any = "auto",
        filter: str = "tikhonov",
        regularization: float | str = "auto",
        noise: float | None = None,
        norm_bound: float | None = None,
        confidence: float = 0.95,
        metric: str = "euclidean",
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.filter = filter
        self.regularization = regularization
        self.noise = noise
        self.norm_bound = norm_bound
        self.confidence = confidence
        self.metric = metric

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """Fit `y`, which has one or several outputs."""
        rows, row_count = self._convert_rows(X, is_fitting=True)
        self._require_targets(y, row_count)
        if row_count == 1 and self.norm_bound is None:
            raise ValueError("Estimating the noise needs several samples, but X has 1 sample.")
        options = self.get_params()
        options["kernel"] = {"name": self.kernel, "length_scale": options.pop("length_scale")}
        options["filter"] = {"name": self.filter, "lambda": options.pop("regularization")}
        values = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        self._request = {**options, "points": rows, "values": values}
        self._client = _TransientClient()
        result = self._client.kernel_regression(**self._request)
        self.noise_, self.diagnostics_ = result.bound.noise, result.diagnostics
        return self

    def predict(self, X: Any, return_bound: bool = False) -> Any:  # noqa: N803
        """Return the predictions and, with `return_bound`, their error bounds."""
        check_is_fitted(self)
        queries, _ = self._convert_rows(X, is_fitting=False)
        result = self._client.kernel_regression(**self._request, queries=queries)
        return (result.predictions, result.error_bounds) if return_bound else result.predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
