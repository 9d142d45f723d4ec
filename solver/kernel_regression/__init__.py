"""Kernel regression by spectral filters, with error bounds for values, averages and sums."""

lazy from solver.kernel_regression.filters import SPECTRAL_FILTERS
lazy from solver.kernel_regression.fit import fit_kernel_regression
lazy from solver.kernel_regression.operators import GaussianBlur, Integration, MatrixProduct
lazy from solver.kernel_regression.problem import RegressionOptions
lazy from solver.kernel_regression.result import RegressionResult
lazy from solver.kernel_regression.terms import BoxTerm, PointTerm, SumTerm, Term, WindowTerm

__all__ = [
    "SPECTRAL_FILTERS",
    "BoxTerm",
    "GaussianBlur",
    "Integration",
    "MatrixProduct",
    "PointTerm",
    "RegressionOptions",
    "RegressionResult",
    "SumTerm",
    "Term",
    "WindowTerm",
    "fit_kernel_regression",
]
