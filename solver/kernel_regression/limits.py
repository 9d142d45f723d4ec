"""Rejects a problem that is too large, before any of the work is done."""

from solver.common.errors import Message, TooLargeError
from solver.kernel_regression.block_likelihood import MAX_EXACT_ROWS
from solver.kernel_regression.kernels import get_gaussian_mixture
from solver.kernel_regression.pivoted_cholesky import list_feasible_ranks
from solver.kernel_regression.problem import MAX_DENSE_SAMPLES, RegressionProblem

MAX_POINTS = 2_000_000
MAX_OUTPUTS = 1000
MAX_RESULTS = 10_000_000
MAX_MATRIX_FUNCTIONAL_ENTRIES = 50_000_000
MAX_OPERATIONS = 3e13  # in units of one operation of a matrix product; some minutes of work


def check_count(
    count: float, limit: float, unit: str, field: str, hint: Message | None = None
) -> None:
    """Raise TooLargeError if `count` exceeds `limit`. The default `hint` is to split `field`."""
    if count > limit:
        reason = f"{count:,.0f} {unit} exceed the limit of {limit:,.0f}."
        hint = hint or t"Split {field:option} over several requests."
        raise TooLargeError("too_large", reason, field, hint=hint)


def _estimate_operations(problem: RegressionProblem) -> dict[str, float]:
    """Return an upper estimate of the operation count, by the argument that causes it."""
    count, dimension = problem.points.shape
    output_count, is_dense = problem.values.shape[1], count <= MAX_DENSE_SAMPLES
    fit_count = 1 if problem.is_certified else output_count
    rank = count if is_dense else list_feasible_ranks(count)[-1]
    per_entry = 200 + (2 if problem.operator else 20) * dimension
    shares_spectrum = is_dense and (problem.operator or problem.length_scale is not None)
    spectrum_count = 1 if shares_spectrum else fit_count
    search_count = 0 if problem.is_certified or problem.operator else output_count
    fitting = spectrum_count * count * rank * (per_entry + 5 * rank)
    fitting += search_count * 100 * min(count, 2 * MAX_EXACT_ROWS) ** 2 * per_entry
    per_bound = fit_count * rank * (5 * rank + 2 * per_entry) + 2 * rank * output_count

    node_count = 1 if problem.operator else 50
    if not problem.operator and problem.kernel != "wendland":
        node_count = max(node_count, len(get_gaussian_mixture(problem.kernel)[0]))
    per_pair = 1000 if problem.kernel == "wendland" else 5
    integrals = 0.0
    for functional in problem.functionals:
        atoms = len(functional.atoms)
        averages = sum(len(weights) for _, weights in functional.averages)
        integrals += 1e7 * (1 + averages) + atoms * (rank + atoms) * per_entry
        integrals += averages * (rank + atoms + per_pair * averages) * node_count * dimension * 3000
    return {
        "values" if output_count > 1 else "points": fitting,
        "queries": len(problem.queries) * (rank * per_entry if problem.operator else per_bound),
        "functionals": len(problem.functionals) * per_bound + fit_count * integrals,
    }


def check_size(problem: RegressionProblem) -> None:
    """Raise TooLargeError if `problem` exceeds any limit."""
    count, output_count = problem.values.shape
    if problem.operator:
        hint = "Average neighboring samples."
        check_count(count, MAX_DENSE_SAMPLES, "samples with an operator", "values", hint)
    check_count(count, MAX_POINTS, "points", "points", "Use a random sample.")
    check_count(output_count, MAX_OUTPUTS, "outputs", "values")
    result_count = (len(problem.queries) + len(problem.functionals)) * output_count
    check_count(result_count, MAX_RESULTS, "estimates", "queries")
    operations = _estimate_operations(problem)
    field = max(operations, key=operations.__getitem__)
    check_count(sum(operations.values()), MAX_OPERATIONS, "estimated operations", field)
