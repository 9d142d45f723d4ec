"""Edge lists of plain graph shapes."""

import math

import numpy as np

SHAPES = ("path", "ring", "tree", "grid", "power law")


def make_edges(shape, n):
    """Return rows [i, j, 1]. In a tree and a power-law graph, early nodes attract most edges."""
    nodes = np.arange(n)
    if shape in ("path", "ring"):
        pairs = np.column_stack([nodes, (nodes + 1) % n])[: n - (shape == "path")]
    elif shape == "grid":
        width = math.isqrt(n)
        right = nodes[:-1][nodes[1:] % width > 0]
        pairs = np.vstack([np.c_[right, right + 1], np.c_[nodes[:-width], nodes[width:]]])
    else:
        sources = np.repeat(nodes[1:], 1 if shape == "tree" else 3)
        targets = sources * np.random.default_rng(0).random(len(sources)) ** 2
        pairs = np.column_stack([sources, targets.astype(int)])
    return np.column_stack([pairs, np.ones(len(pairs))])
