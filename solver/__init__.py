"""The mathematics: arrays in, frozen results out. Other packages import only these names.

labels = LabeledData(indices=np.array([0, 7]), targets=np.array([0, 1]), class_count=2)
result = propagate_labels(build_graph(points), labels)
result.predictions, result.confidence, result.solver.attempts, result.warnings
"""

lazy from solver.api.certify import CertificationResult, certify_predictions
lazy from solver.api.graph import BuiltGraph, GraphSummary, build_graph, is_graph_ready
lazy from solver.api.labeling import AuditResult, SuggestionResult, audit_labels, suggest_points
lazy from solver.api.nearest import find_nearest_points
lazy from solver.api.projection import ProjectionResult, project_points
lazy from solver.api.propagate import (
    FittedModel,
    PropagationResult,
    RegimeSummary,
    SolverSummary,
    fit_model,
    propagate_labels,
)
lazy from solver.api.spectrum import SpectrumResult, compute_spectrum
lazy from solver.api.sweep import SweepResult, sweep_parameters
lazy from solver.certification.certificate import Certificate, CertifyOptions
lazy from solver.common.arrays import make_row_blocks
lazy from solver.common.blas import limit_blas_threads
lazy from solver.common.cache import Cache, CacheKind, KeyPart, NullCache
lazy from solver.common.errors import (
    IllConditionedError,
    InvalidInputError,
    SolverError,
    SolverWarning,
    TooLargeError,
)
lazy from solver.common.parallel import CORE_COUNT, map_parallel
lazy from solver.common.progress import report_progress, track_progress
lazy from solver.common.scaling import has_mixed_units
lazy from solver.features.encoder import (
    MAX_ONE_HOT_CATEGORIES,
    ColumnEncoder,
    FeatureColumn,
    FeatureKind,
    encode_columns,
    fit_encoders,
    is_homogeneous,
)
lazy from solver.features.sparse_projection import (
    SPARSE_RANK,
    SparseProjection,
    fit_sparse_projection,
)
lazy from solver.graph.extension import select_base
lazy from solver.graph.preprocessing import check_points
lazy from solver.graph.source import Extension, GraphSource
lazy from solver.kernel_regression import (
    SPECTRAL_FILTERS,
    BoxTerm,
    GaussianBlur,
    Integration,
    MatrixProduct,
    PointTerm,
    RegressionOptions,
    RegressionResult,
    SumTerm,
    Term,
    WindowTerm,
    fit_kernel_regression,
)
lazy from solver.kernel_regression.problem import MAX_DENSE_SAMPLES
lazy from solver.methods.label_columns import MAX_COLUMN_ENTRIES
lazy from solver.methods.planner import MAX_KRIGING_LABELS
lazy from solver.precompile import precompile_kernels
lazy from solver.propagation.component_solver import Attempt
lazy from solver.propagation.options import SolveOptions
lazy from solver.propagation.prediction import Predictions
lazy from solver.propagation.targets import LabeledData
lazy from solver.spectrum.cost_model import MAX_DENSE_NODES, MAX_FACTOR_ENTRIES
lazy from solver.tuning.trials import Trial

__all__ = [
    "CORE_COUNT",
    "MAX_COLUMN_ENTRIES",
    "MAX_DENSE_NODES",
    "MAX_DENSE_SAMPLES",
    "MAX_FACTOR_ENTRIES",
    "MAX_KRIGING_LABELS",
    "MAX_ONE_HOT_CATEGORIES",
    "SPARSE_RANK",
    "SPECTRAL_FILTERS",
    "Attempt",
    "AuditResult",
    "BoxTerm",
    "BuiltGraph",
    "Cache",
    "CacheKind",
    "Certificate",
    "CertificationResult",
    "CertifyOptions",
    "ColumnEncoder",
    "Extension",
    "FeatureColumn",
    "FeatureKind",
    "FittedModel",
    "GaussianBlur",
    "GraphSource",
    "GraphSummary",
    "IllConditionedError",
    "Integration",
    "InvalidInputError",
    "KeyPart",
    "LabeledData",
    "MatrixProduct",
    "NullCache",
    "PointTerm",
    "Predictions",
    "ProjectionResult",
    "PropagationResult",
    "RegimeSummary",
    "RegressionOptions",
    "RegressionResult",
    "SolveOptions",
    "SolverError",
    "SolverSummary",
    "SolverWarning",
    "SparseProjection",
    "SpectrumResult",
    "SuggestionResult",
    "SumTerm",
    "SweepResult",
    "Term",
    "TooLargeError",
    "Trial",
    "WindowTerm",
    "audit_labels",
    "build_graph",
    "certify_predictions",
    "check_points",
    "compute_spectrum",
    "encode_columns",
    "find_nearest_points",
    "fit_encoders",
    "fit_kernel_regression",
    "fit_model",
    "fit_sparse_projection",
    "has_mixed_units",
    "is_graph_ready",
    "is_homogeneous",
    "limit_blas_threads",
    "make_row_blocks",
    "map_parallel",
    "precompile_kernels",
    "project_points",
    "propagate_labels",
    "report_progress",
    "select_base",
    "suggest_points",
    "sweep_parameters",
    "track_progress",
]
