"""Checks default solves on the large benchmark graphs against more accurate ones.

./dev --group benchmarks python -m benchmarks.exactness
"""

import numpy as np
from sklearn.datasets import make_moons

from benchmarks.datasets import load_fashion_mnist, sample_balanced_rows
from benchmarks.harness import print_table
from service.context import create_memory_context
from solver import GraphSource, limit_blas_threads
from solver.methods.engine_factory import create_factorization_engine, create_polynomial_engine
from solver.methods.kriging import KrigingSolver
from solver.methods.types import CovarianceModel
from solver.propagation.component import Component
from solver.propagation.component_solver import solve_component
from solver.spectrum.provider import get_spectrum_provider


def solve_reference(component, model, targets):
    provider = component.provider
    if provider.prefers_factor:
        engine = create_factorization_engine(provider, provider.get_lowest(21, precise=True))
    else:
        engine = create_polynomial_engine(provider, provider.get_lowest(64, precise=True))
    covariance = component.get_covariance(engine, component.nodes, model.s, rtol=1e-4)
    return KrigingSolver(covariance, model).solve(targets, 1e-6)


def compare_solutions(name, points, truth):
    cache = create_memory_context().open_cache()
    graph = GraphSource.from_points(points).get_graph(cache)
    rows = sample_balanced_rows(truth, 5, 0)
    rows = rows[np.argsort(graph.node_of_point[rows])]
    component = Component(get_spectrum_provider(graph, 0, cache), graph.node_of_point[rows])
    targets = np.eye(truth.max() + 1)[truth[rows]]
    for model in map(CovarianceModel, (1, 1.5, 2, 3)):
        result = solve_component(component, model, targets)
        solution, reference = result.solution, solve_reference(component, model, targets)
        errors = np.abs(solution.values - reference.values).max(), solution.error, reference.error
        yield name, model.s, result.engine.name, *(f"{e:.0e}" for e in errors)


@limit_blas_threads()
def main():
    datasets = {
        "Fashion-MNIST": load_fashion_mnist(),
        "200,000 in the plane": make_moons(200_000, noise=0.12, random_state=0),
    }
    print_table(
        ["Graph", "s", "Engine", "Difference", "Estimate", "Reference estimate"],
        (line for name, data in datasets.items() for line in compare_solutions(name, *data)),
    )


if __name__ == "__main__":
    main()
