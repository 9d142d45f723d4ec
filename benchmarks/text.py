"""The speed of text embedding beside the library's, and accuracy beside ready embeddings.

    ./dev --extra text python -m benchmarks.text NAME.csv [ROW_COUNT]

NAME.csv has a column `text`. NAME.npz holds the same rows' embeddings `X` and classes `y`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

from fraclap import LocalClient
from service.context import create_memory_context
from service.operations.text_embedding import embed_texts
from solver import limit_blas_threads
from tests.support.datasets import sample_rows_per_class

DEFAULT_ROW_COUNT = 4000
TIMED_ROW_COUNT = 1500


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")
    path, row_count = Path(sys.argv[1]), int([*sys.argv, DEFAULT_ROW_COUNT][2])
    texts = pd.read_csv(path)["text"][:row_count].tolist()
    points, truth = (np.load(path.with_suffix(".npz"))[key][:row_count] for key in "Xy")
    context, timed = create_memory_context(), texts[:TIMED_ROW_COUNT]
    model = SentenceTransformer(context.settings.text_model)
    embed = limit_blas_threads()(lambda batch: embed_texts(batch, context))
    functions = embed, model.encode
    for function in functions:
        function(timed[:64])
    seconds = np.min(
        [[measure_seconds(lambda f=f: f(timed)) for f in functions] for _ in range(2)], axis=0
    )
    client = LocalClient(progress=False)
    graphs = client.create_graph(texts=texts), client.create_graph(points)
    draws = [sample_rows_per_class(truth, 5, seed) for seed in range(3)]
    labels = [dict(zip(rows.tolist(), truth[rows].tolist(), strict=True)) for rows in draws]
    accuracies = [
        np.mean([client.propagate(graph, each).predictions == truth for each in labels])
        for graph in graphs
    ]
    print(f"| {len(texts):,} rows of {path.name} | From text | Reference |\n|---|---|---|")
    print("| Texts per second |", " | ".join(f"{len(timed) / each:.0f}" for each in seconds), "|")
    print("| Accuracy, 5 labels per class |", " | ".join(f"{each:.1%}" for each in accuracies), "|")


if __name__ == "__main__":
    main()
