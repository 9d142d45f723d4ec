"""The keyword arguments of the client methods, for editors and type checkers.

Each is a field of the request model in `api_schemas`, which documents and validates it. None
selects the default.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

type FloatOrAuto = float | Literal["auto"] | None


class GraphOptions(TypedDict, total=False):
    neighbors: int | None
    weight: Literal["indicator", "tent", "gaussian"] | None
    laplacian: Literal["combinatorial", "random_walk"] | None
    metric: Literal["auto", "euclidean", "cosine", "haversine"] | None
    period: float | Sequence[float] | None
    standardize: bool | None
    intrinsic_dimension: int | None


class _EdgeOptions(GraphOptions, total=False):
    texts: Any
    edges: ArrayLike | None
    nodes: int | None


class CreateGraphOptions(_EdgeOptions, total=False):
    epsilon: float | None


class SpectrumOptions(CreateGraphOptions, total=False):
    graph_id: str | None
    count: int | None
    vectors: bool | None


class ProjectionOptions(CreateGraphOptions, total=False):
    graph_id: str | None
    method: Literal["auto", "principal", "neighbors"] | None


class NeighborsOptions(CreateGraphOptions, total=False):
    graph_id: str | None
    index: int
    candidates: ArrayLike
    count: int | None


class _TargetOptions(_EdgeOptions, total=False):
    graph_id: str | None
    values: Any
    unlabeled: bool | float | str | None
    blend: FloatOrAuto
    noise: FloatOrAuto


class PropagateOptions(_TargetOptions, total=False):
    s: FloatOrAuto
    epsilon: FloatOrAuto
    truncate: int | Literal["auto"] | None
    class_priors: Mapping[Any, float] | Literal["balanced"] | None
    queries: Any
    scores: bool | None
    top_k: int | None


class LabelingOptions(_TargetOptions, CreateGraphOptions, total=False):
    s: FloatOrAuto
    count: int | None


class SuggestOptions(LabelingOptions, total=False):
    exclude: ArrayLike | None


class SweepOptions(_TargetOptions, total=False):
    s: ArrayLike | None
    epsilon: ArrayLike | None


class CertifyOptions(_TargetOptions, total=False):
    s: FloatOrAuto
    epsilon: FloatOrAuto
    truncate: int | Literal["auto"] | None
    class_priors: Mapping[Any, float] | Literal["balanced"] | None
    precision: float | None
    confidence_level: float | None
    sample_size: int | None
    seed: int | None
    verified: Any


class RegressionOptions(TypedDict, total=False):
    queries: Any
    functionals: Sequence[Mapping[str, Any]] | None
    metric: Literal["euclidean", "haversine"] | None
    domain: Mapping[str, ArrayLike] | None
    kernel: Mapping[str, Any] | str | None
    filter: Mapping[str, Any] | str | None
    operator: Mapping[str, Any] | None
    center: bool | None
    confidence: float | None
    noise: float | ArrayLike | None
    norm_bound: float | None


class FileOptions(TypedDict, total=False):
    header: bool | None
    sheet: str | None
    ignore: Sequence[str] | None
    columns: Sequence[str] | None
    text_column: str | None
    decimal: Literal[".", ","] | None


class UploadOptions(GraphOptions, FileOptions, total=False):
    epsilon: float | None
    label_column: str | Sequence[str] | None


class ReadTableOptions(FileOptions, total=False):
    target: str | None
    kind: Literal["labels", "values"] | None
    unlabeled: str | None
    cells: bool | None
    cache: bool | None


class WriteTableOptions(FileOptions, total=False):
    target: str | None
    edits: Mapping[str, str | None] | None
    added: Mapping[str, Any] | None
