"""Extends a solution from the nodes to new points."""

import numpy as np

from solver.graph.out_of_sample import QueryWeights
from solver.propagation.graph_solution import GraphSolution


def extend_solution(
    solution: GraphSolution, values: np.ndarray, queries: QueryWeights
) -> np.ndarray:
    """Average the graph term of `values` over each query's neighbors, and add the kernel term."""
    edges, scale = queries.edges, solution.targets.scale
    rows, terms = values[edges.nodes].astype(np.float64), []
    for component in solution.components:
        part, term = component.part, component.result.solution.kernel_term
        is_inside = (edges.nodes >= part.span.start) & (edges.nodes < part.span.stop)
        if term is None or queries.features is None or not is_inside.any():
            continue
        neighbors = term.kernel.features[edges.nodes[is_inside] - part.span.start]
        kernel_values = (
            term.evaluate(np.vstack([neighbors, queries.features])) * scale[part.varying]
        )
        rows[np.ix_(is_inside, part.varying)] -= kernel_values[: len(neighbors)]
        terms.append((part.varying, is_inside, kernel_values[len(neighbors) :]))
    # The further columns give each query's share of weight in each component.
    means = edges.average_rows(np.column_stack([rows, *(term[1] for term in terms)]))
    result, shares = means[:, : rows.shape[1]], means[:, rows.shape[1] :]
    for (columns, _, kernel_values), share in zip(terms, shares.T, strict=True):
        result[:, columns] += share[:, None] * kernel_values
    return result
