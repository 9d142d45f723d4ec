"""Reference solutions that share no numerical code with the solver."""

from functools import cache

import mpmath
import numpy as np
from scipy import linalg

from examples.continuum import solve_on_torus
from examples.transition import LABELED_POINTS, VALUES, S
from tests.support.datasets import make_model_graph

DIGITS = 130


@cache
def _compute_precise_eigenpairs(name, n, laplacian):
    weights = np.vectorize(mpmath.mpf)(make_model_graph(name, n, laplacian).weights.toarray())
    degree = weights.sum(axis=1)
    sqrt_degree = np.array(
        [mpmath.sqrt(d) if laplacian == "random_walk" else mpmath.mpf(1) for d in degree]
    )
    values, vectors = mpmath.eigsy(
        mpmath.matrix(((np.diag(degree) - weights) / np.outer(sqrt_degree, sqrt_degree)).tolist())
    )
    return np.array(values.tolist())[1:, 0], np.array(vectors.tolist())[:, 1:] / sqrt_degree[
        :, None
    ]


def compute_precise_minimizer(name, n, laplacian, nodes, targets, s):
    """Solve the bordered kriging system in DIGITS-digit arithmetic, where it is stable."""
    with mpmath.workdps(DIGITS):
        values, vectors = _compute_precise_eigenpairs(name, n, laplacian)
        weighted = vectors[nodes] * values ** -mpmath.mpf(s)
        system = np.ones((len(nodes) + 1,) * 2, object)
        system[:-1, :-1], system[-1, -1] = weighted @ vectors[nodes].T, 0
        coefficients = mpmath.lu_solve(mpmath.matrix(system.tolist()), mpmath.matrix([*targets, 0]))
        coefficients = np.array(coefficients.tolist())[:, 0]
        return (vectors @ (coefficients[:-1] @ weighted) + coefficients[-1]).astype(float)


class DenseProblem:
    """The energy from a dense eigendecomposition in float64: accurate only for small s."""

    def __init__(self, weights, random_walk):
        degree = weights.sum(axis=1)
        self.mass = degree / degree.sum() if random_walk else np.full(len(degree), 1 / len(degree))
        values, vectors = linalg.eigh(
            np.diag(degree) - weights, np.diag(degree) if random_walk else None
        )
        self.values = values[1:]
        self.vectors = vectors[:, 1:] / np.sqrt(self.mass @ vectors[:, 1:] ** 2)

    def compute_energy(self, u, s):
        return float((self.values**s @ (self.vectors.T @ (self.mass[:, None] * u)) ** 2).sum())

    def compute_minimizer(self, nodes, targets, s):
        """Minimize by least squares on the square root of the energy matrix."""
        factor = self.values[:, None] ** (s / 2) * self.vectors.T * self.mass
        free = np.setdiff1d(np.arange(len(self.mass)), nodes)
        u = np.empty((len(self.mass), targets.shape[1]))
        u[nodes] = targets
        q, r = linalg.qr(factor[:, free], mode="economic")
        u[free] = linalg.solve_triangular(r, -q.T @ (factor[:, nodes] @ targets))
        return u

    def compute_covariance(self, s):
        return self.vectors * self.values**-s @ self.vectors.T


def compute_gaussian_posterior(covariance, nodes, targets, nugget=0.0):
    """Return the posterior mean and variance, with a flat prior on the constant."""
    system = np.ones((len(nodes) + 1,) * 2)
    system[:-1, :-1] = covariance[np.ix_(nodes, nodes)] + nugget * np.eye(len(nodes))
    system[-1, -1] = 0
    right_hand_side = np.vstack([covariance[nodes], np.ones(len(covariance))])
    weights = np.linalg.solve(system, right_hand_side)
    return weights[:-1].T @ targets, np.diag(covariance) - (weights * right_hand_side).sum(axis=0)


def compute_torus_error(request, response):
    """Return the RMS distance to the continuum minimizer, for a `make_torus_request`."""
    limit = solve_on_torus(request["points"], LABELED_POINTS, VALUES, S)
    return np.sqrt(np.mean((response.predictions - limit) ** 2))


def compute_distances(points, period=None):
    gaps = np.abs(points[:, None] - points)
    return np.linalg.norm(np.minimum(gaps, period - gaps) if period else gaps, axis=2)


def compute_laplacian(points, epsilon, period=None):
    """Return D − W of the ε-graph with unit weights."""
    adjacency = 1.0 * (compute_distances(points, period) <= epsilon)
    return np.diag(adjacency.sum(axis=1)) - adjacency
