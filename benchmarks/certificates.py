"""How often certificates break their promise, and how many rows they accept.

python -m benchmarks.certificates [--embeddings DIRECTORY] [--only NAME ...]
"""

import argparse

import numpy as np

from benchmarks.datasets import load_embedding_sets, load_image_and_table_sets, sample_balanced_rows
from benchmarks.harness import print_table
from solver import CertifyOptions, LabeledData, build_graph, propagate_labels
from solver.certification.certificate import CertificatePlan
from solver.certification.sampling import draw_sample

LABELS_PER_CLASS = 10
TRIAL_COUNT = 1000
HEADER = [
    *("Set", "Labels", "Accuracy", "Limit", "Accepted, mean", "Accepted, median"),
    *("Nothing accepted", "Promises broken", "Accuracy outside its interval"),
]


def measure_certificates(name, points, truth):
    rows = np.sort(sample_balanced_rows(truth, LABELS_PER_CLASS, 0))
    labels = LabeledData(rows, truth[rows], int(truth.max()) + 1)
    result = propagate_labels(build_graph(points), labels, with_scores=False)
    unlabeled, is_right = np.delete(np.arange(len(truth)), rows), result.predictions == truth
    options, accuracy = CertifyOptions(), is_right[unlabeled].mean()
    if len(unlabeled) < options.sample_size:
        options = CertifyOptions(sample_size=len(unlabeled) // 2)
    plan = CertificatePlan(result.predictions, result.confidence, unlabeled, options)
    shares, broken_count, miss_count = [], 0, 0
    for seed in range(TRIAL_COUNT):
        sample = draw_sample(unlabeled, options.sample_size, seed)
        certificate = plan.certify(sample, truth[sample])
        unchecked = is_right[certificate.accepted[~np.isin(certificate.accepted, sample)]]
        shares.append(len(certificate.accepted) / len(unlabeled))
        broken_count += unchecked.sum() < options.precision * len(unchecked)
        miss_count += not certificate.accuracy.lower <= accuracy <= certificate.accuracy.upper
    ranked = is_right[unlabeled][np.argsort(-result.confidence[unlabeled], kind="stable")]
    lengths = np.arange(1, len(ranked) + 1)
    limit = lengths[ranked.cumsum() >= options.precision * lengths].max(initial=0) / len(ranked)
    fractions = [accuracy, limit, np.mean(shares), np.median(shares), np.mean(np.equal(shares, 0))]
    fractions += [broken_count / TRIAL_COUNT, miss_count / TRIAL_COUNT]
    return [name, len(rows), *(f"{fraction:.1%}" for fraction in fractions)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", metavar="DIRECTORY", help="of .npz files with X and y")
    parser.add_argument("--only", metavar="NAME", nargs="+", help="the sets to measure")
    arguments = parser.parse_args()
    sets = load_embedding_sets(arguments.embeddings)
    if not arguments.only or set(arguments.only) - sets.keys():
        sets |= load_image_and_table_sets()
    print_table(
        HEADER, (measure_certificates(name, *sets[name]) for name in arguments.only or sets)
    )


if __name__ == "__main__":
    main()
