"""Accuracy on real tables with categories and missing cells, beside a scikit-learn pipeline.

    python -m benchmarks.mixed_tables DIRECTORY

DIRECTORY holds penguins.csv (Palmer penguins) and titanic.csv (carData's TitanicSurvival). The
other tables come from Debian's r-cran-mlbench. The peer imputes, one-hot encodes and standardizes,
and is credited on each table with the better of LabelSpreading and logistic regression.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rdata
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import LabelSpreading

from benchmarks.datasets import MLBENCH
from fraclap import LocalClient
from tests.support.datasets import sample_rows_per_class

DRAW_COUNT = 10
MIN_CLASS_ROWS = 40


def load_tables(directory):
    """Return each table's features and classes. The encoder was tuned on the first four."""

    def read_mlbench(name):
        return rdata.read_rda(MLBENCH / f"{name}.rda")[name].rename(columns=str)

    tables = {
        "penguins": (pd.read_csv(directory / "penguins.csv"), "species"),
        "Titanic": (pd.read_csv(directory / "titanic.csv"), "survived"),
        "house votes": (read_mlbench("HouseVotes84"), "Class"),
        "vowels with speaker": (read_mlbench("Vowel"), "Class"),
        "soybean (held out)": (read_mlbench("Soybean"), "Class"),
        "breast cancer (held out)": (read_mlbench("BreastCancer").drop(columns="Id"), "Class"),
        "diabetes (held out)": (read_mlbench("PimaIndiansDiabetes2"), "diabetes"),
    }
    for name, (frame, target) in tables.items():
        frame = frame[frame.groupby(target)[target].transform("size") >= MIN_CLASS_ROWS]
        yield name, frame.drop(columns=target), pd.factorize(frame[target])[0]


def encode_for_peer(frame):
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    categorical = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))
    return make_column_transformer(
        (numeric, make_column_selector(dtype_include="number")),
        (categorical, make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    ).fit_transform(frame)


def measure_accuracies(client, frame, truth, draws):
    """Return the mean accuracy on unlabeled rows of fraclap, LabelSpreading and the regression."""
    encoded, accuracies = encode_for_peer(frame), []
    for rows in draws:
        labels = np.full(len(truth), -1)
        labels[rows] = truth[rows]
        predictions = [
            client.propagate(frame, labels, unlabeled=-1).predictions,
            LabelSpreading(kernel="knn", n_neighbors=10).fit(encoded, labels).transduction_,
            LogisticRegression().fit(encoded[rows], truth[rows]).predict(encoded),
        ]
        accuracies.append([(each == truth)[labels < 0].mean() for each in predictions])
    return 100 * np.mean(accuracies, axis=0)


def main():
    warnings.simplefilter("ignore")
    client, tables = LocalClient(progress=False), list(load_tables(Path(sys.argv[1])))
    print(
        "| Table | 5 labels per class | Peer | 20 labels per class | Peer |\n|---|---|---|---|---|"
    )
    results = []
    for name, frame, truth in tables:
        results.append([])
        for count in (5, 20):
            draws = [sample_rows_per_class(truth, count, seed) for seed in range(DRAW_COUNT)]
            own, *peers = measure_accuracies(client, frame, truth, draws)
            results[-1] += [own, max(peers)]
        print(f"| {name} |", " | ".join(f"{x:.1f}" for x in results[-1]), "|", flush=True)
    print("| Mean |", " | ".join(f"{x:.1f}" for x in np.mean(results, axis=0)), "|\n")
    (_, *penguins), (_, *titanic) = tables[:2]
    draws = [sample_rows_per_class(penguins[1], 3, seed) for seed in range(DRAW_COUNT)]
    print(f"Penguins with 9 labels: {measure_accuracies(client, *penguins, draws)[0]:.1f}%.")
    generators = map(np.random.default_rng, range(DRAW_COUNT))
    draws = [rng.choice(len(titanic[1]), 100, replace=False) for rng in generators]
    print(f"Titanic with 100 labels: {measure_accuracies(client, *titanic, draws)[0]:.1f}%.")


if __name__ == "__main__":
    main()
