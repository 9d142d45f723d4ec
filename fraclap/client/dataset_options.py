"""The keyword arguments of the methods of a dataset. See `options`."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from fraclap.client.options import FileOptions, FloatOrAuto, GraphOptions


class CreateDatasetOptions(GraphOptions, total=False):
    epsilon: float | None


class UploadTableOptions(FileOptions, total=False):
    id_column: str | None
    label_column: str | None
    value_column: str | None
    unlabeled: str | None
    author: str | None


class ProjectionOptions(TypedDict, total=False):
    method: Literal["auto", "principal", "neighbors"] | None


class _ModelOptions(TypedDict, total=False):
    s: FloatOrAuto
    blend: FloatOrAuto
    noise: FloatOrAuto


class AuditOptions(_ModelOptions, total=False):
    count: int | None


class SuggestOptions(AuditOptions, total=False):
    exclude: Iterable[Any] | None
    author: str | None


class _SolveOptions(_ModelOptions, total=False):
    truncate: int | Literal["auto"] | None
    class_priors: Mapping[Any, float] | Literal["balanced"] | None


class PropagateOptions(_SolveOptions, total=False):
    queries: Any
    scores: bool | None
    top_k: int | None


class CertifyOptions(_SolveOptions, total=False):
    precision: float | None
    confidence_level: float | None
    sample_size: int | None
    seed: int | None
    verified: Any
