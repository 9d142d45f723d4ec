"""How `novelty` and `confidence` separate off-topic queries from held-out points.

./dev --group benchmarks python -m benchmarks.novelty IN_SCOPE.npz OUT_OF_SCOPE.npz
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import sample_balanced_rows, select_rows
from benchmarks.harness import print_table
from fraclap import LocalClient
from tests.support.datasets import make_labels

HELD_OUT_COUNT = 1200


def main():
    in_scope, out_of_scope = (np.load(path) for path in sys.argv[1:3])
    points, truth = select_rows(in_scope["X"], in_scope["y"])
    queries = np.vstack([points[:HELD_OUT_COUNT], out_of_scope["X"]])
    points, truth = points[HELD_OUT_COUNT:], truth[HELD_OUT_COUNT:]
    labels = make_labels(sample_balanced_rows(truth, 5, 0), truth)
    result = LocalClient().propagate(points, labels, queries=queries).queries
    is_novel, is_unsure = np.arange(len(queries)) >= HELD_OUT_COUNT, ~(result.confidence >= 0.5)
    rows = [
        (name, f"{is_unsure[mask].mean():.1%}", f"{1 - result.reached[mask].mean():.1%}")
        for name, mask in (("In scope", ~is_novel), ("Out of scope", is_novel))
    ]
    print_table(["Queries", "Confidence under 0.5, or null", "Null"], rows)
    print(f"AUC of novelty: {roc_auc_score(is_novel, result.novelty):.3f}")


if __name__ == "__main__":
    main()
