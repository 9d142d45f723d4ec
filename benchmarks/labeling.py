"""Suggestions, the audit and queries, beside scikit-activeml and cleanlab.

./dev --group benchmarks python -m benchmarks.labeling [--embeddings DIRECTORY] [SET ...]
"""

import warnings

import numpy as np
from cleanlab.rank import get_label_quality_scores
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import TypiClust, UncertaintySampling
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.accuracy import measure_calibration, parse_arguments
from benchmarks.datasets import sample_balanced_rows
from benchmarks.harness import print_table
from benchmarks.peers import compute_accuracy
from fraclap import LocalClient
from tests.support.datasets import make_labels

BATCHES_PER_CLASS = (1, 1, 1, 0.5, 1.5)  # the fourth ends at 3.5 labels per class, the last at 5
AUDIT_LABEL_COUNT, FLIP_FRACTION = 800, 0.05
SEEDS = range(2)


def measure_suggestions(client, graph, truth):
    """Return the accuracies at 3.5 and 5 per class, and the last ECE and fraction of suspects."""
    rows, responses = np.empty(0, int), []
    for factor in BATCHES_PER_CLASS:
        count = int(factor * (truth.max() + 1))
        rows = np.append(rows, client.suggest(graph, make_labels(rows, truth), count=count).indices)
        responses.append((client.propagate(graph, make_labels(rows, truth)), rows))
    suspects = client.audit(graph, make_labels(rows, truth)).suspects
    accuracies = [compute_accuracy(each.predictions, truth, rows) for each, rows in responses[-2:]]
    error = measure_calibration(responses[-1][0], truth, rows)[1]
    return *accuracies, error, 100 * len(suspects) / len(rows)


def measure_random_labels(client, graph, truth):
    """Return the accuracies with 3.5 labels per class from anywhere, and with 10 of each class."""
    count = int(3.5 * (truth.max() + 1))
    draws = (
        [np.random.default_rng(seed).choice(len(truth), count, False) for seed in SEEDS],
        [sample_balanced_rows(truth, 10, seed) for seed in SEEDS],
    )

    def score_draw(rows):
        predictions = client.propagate(graph, make_labels(rows, truth)).predictions
        return compute_accuracy(predictions, truth, rows)

    return [np.mean([score_draw(rows) for rows in each]) for each in draws]


def measure_peer_suggestions(points, truth):
    """Return logistic regression's accuracy at 5 per class: TypiClust, then margin sampling."""
    classes, labels = np.unique(truth), np.full(len(truth), np.nan)
    classifier = SklearnClassifier(LogisticRegression(max_iter=300), classes=classes)
    rows = TypiClust(random_state=0).query(points, labels, batch_size=2 * len(classes))
    labels[rows] = truth[rows]
    for _ in range(3):
        strategy = UncertaintySampling(method="margin_sampling", random_state=0)
        rows = strategy.query(points, labels, classifier, batch_size=len(classes))
        labels[rows] = truth[rows]
    predictions = classifier.fit(points, labels).predict(points)
    return compute_accuracy(predictions, truth, np.flatnonzero(~np.isnan(labels)))


def measure_audit(client, graph, points, truth, seed):
    """Return the per cent of flips among our top ranks, cleanlab's, and our default list."""
    rng, class_count, noisy = np.random.default_rng(seed), truth.max() + 1, truth.copy()
    rows = rng.permutation(len(truth))[:AUDIT_LABEL_COUNT]
    flips = rows[: int(FLIP_FRACTION * len(rows))]
    noisy[flips] = (truth[flips] + rng.integers(1, class_count, len(flips))) % class_count
    suspects = client.audit(graph, make_labels(rows, noisy), count=len(rows)).suspects
    is_flip = np.isin([suspect.index for suspect in suspects], flips)
    default_count = max(sum(suspect.score > 0 for suspect in suspects), 1)
    classes = np.unique(noisy[rows], return_inverse=True)[1]
    model = LogisticRegression(max_iter=300)
    probabilities = cross_val_predict(model, points[rows], classes, method="predict_proba")
    peer_ranks = np.argsort(get_label_quality_scores(classes, probabilities))
    lists = is_flip[: len(flips)], peer_ranks[: len(flips)] < len(flips), is_flip[:default_count]
    return [100 * each.mean() for each in lists]


def measure_query_gain(client, graph, points, truth):
    """Return the accuracy on a tenth of the points as queries, less that inside the graph."""
    kept = len(points) * 9 // 10
    labels = make_labels(sample_balanced_rows(truth[:kept], 5, 0), truth)
    outside = client.propagate(points[:kept], labels, queries=points[kept:]).queries.predictions
    inside = client.propagate(graph, labels).predictions[kept:]
    return 100 * np.mean((outside == truth[kept:]) * 1.0 - (inside == truth[kept:]))


def measure_set(points, truth):
    client = LocalClient()
    graph = client.create_graph(points)
    scaled = (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).mean())
    *accuracies, error, suspects = measure_suggestions(client, graph, truth)
    return [
        *accuracies,
        *measure_random_labels(client, graph, truth),
        measure_peer_suggestions(scaled, truth),
        100 * error,
        suspects,
        *np.mean([measure_audit(client, graph, scaled, truth, seed) for seed in SEEDS], axis=0),
        measure_query_gain(client, graph, points, truth),
    ]


def generate_rows(sets):
    results = []
    for name, data in sets.items():
        results.append(measure_set(*data))
        yield name, *(f"{value:.1f}" for value in results[-1])
    yield "**Mean**", *(f"{value:.1f}" for value in np.mean(results, axis=0))


def main():
    warnings.simplefilter("ignore")
    embeddings, tables, _ = parse_arguments(__doc__)
    header = [
        "Set",
        "3.5 suggested",
        "5 suggested",
        "3.5 random",
        "10 random",
        "5, scikit-activeml",
    ]
    header += ["ECE", "Suspects", "Audit", "cleanlab", "Default list", "Queries"]
    print_table(header, generate_rows(tables | embeddings))


if __name__ == "__main__":
    main()
