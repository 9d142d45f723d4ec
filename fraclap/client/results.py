"""Result types. A field with an entry for each point is a numpy array."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, PlainValidator, model_validator

from api_schemas.certification import CertifyResponse
from api_schemas.dataset_operations import (
    DATASET_OPERATION_SCHEMAS,
    DatasetCertifyResponse,
    DatasetPropagateResponse,
    PredictResponse,
)
from api_schemas.labeling import SuggestResponse
from api_schemas.operations import OPERATION_SCHEMAS
from api_schemas.propagation import Predicted, PropagateResponse

_Rows = Annotated[np.ndarray, PlainValidator(lambda rows: np.array(rows, np.int64))]


class Predictions(Predicted):
    """The prediction of a point that no label reaches is None for classes, and NaN for values.

    Classes are an integer or boolean array if every prediction is one, and otherwise objects.
    """

    predictions: Annotated[np.ndarray, PlainValidator(lambda value: value)]

    @model_validator(mode="after")
    def _convert_predictions(self) -> Self:
        entries: Any = self.predictions
        if isinstance(entries, list) and self.std is None:
            is_numeric = None not in entries and not isinstance(entries[0], str)
            self.predictions = np.array(entries, dtype=None if is_numeric else object)
        elif isinstance(entries, list) and self.std is not None:
            missing = np.full(self.std.shape[1:], np.nan)
            self.predictions = np.array([missing if row is None else row for row in entries], float)
        if isinstance(self.top_classes, list):
            is_numeric = self.predictions.dtype != object
            self.top_classes = np.array(self.top_classes, dtype=None if is_numeric else object)
        return self

    @property
    def reached(self) -> np.ndarray:
        """For each point, whether it has a prediction."""
        if self.std is None:
            return np.not_equal(self.predictions, np.array(None))
        return ~np.isnan(self.predictions.reshape(len(self.predictions), -1)[:, 0])


class Propagation(Predictions, PropagateResponse):
    """The result of `propagate`."""

    queries: Predictions | None = None


class Suggestions(SuggestResponse):
    """The result of `suggest`."""

    indices: _Rows  # type: ignore[assignment]


class _WithPredictionArray(CertifyResponse):
    @model_validator(mode="after")
    def _convert_predictions(self) -> Self:
        if self.predictions is not None:
            self.predictions = Predictions(predictions=self.predictions).predictions
        return self


class Certificate(_WithPredictionArray):
    """The result of `certify`. `predictions` has the type that it has in `Predictions`."""

    sample: _Rows  # type: ignore[assignment]
    accepted: _Rows | None = None  # type: ignore[assignment]


class DatasetPropagation(Propagation, DatasetPropagateResponse):
    """The result of a dataset's `propagate`."""


class DatasetPredictions(Predictions, PredictResponse):
    """The result of a dataset's `predict`."""


class DatasetCertificate(DatasetCertifyResponse, _WithPredictionArray):
    """The result of a dataset's `certify`."""


def get_result_type(operation: str) -> type[BaseModel]:
    """Return the response model of `operation`, or its subclass with numpy arrays."""
    response = (OPERATION_SCHEMAS.get(operation) or DATASET_OPERATION_SCHEMAS[operation]).response
    subclasses = (
        Propagation,
        Suggestions,
        Certificate,
        DatasetPropagation,
        DatasetPredictions,
        DatasetCertificate,
    )
    return next((cls for cls in subclasses if issubclass(cls, response)), response)
