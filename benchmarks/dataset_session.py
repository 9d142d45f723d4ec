"""Takes a CSV of texts to a certified export, with two simulated labelers at once.

    ./dev --extra text python -m benchmarks.dataset_session banking77.csv

The file has the columns `text` and `label`. The service never receives `label`: the simulated
labelers look up the rows that they are given.
"""

import argparse
import io
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from benchmarks.harness import print_table, run_service
from fraclap import Client, Dataset, FraclapWarning

AUTHORS = ("labeler-1", "labeler-2")
BATCH_SIZE = 25


def label_rows(dataset: Dataset, author: str, truth: pd.Series, count: int) -> list[str]:
    """Label `count` suggested rows as `author`, and return their ids."""
    labeled: list[str] = []
    while len(labeled) < count:
        ids = dataset.suggest(count=min(BATCH_SIZE, count - len(labeled)), author=author).ids
        dataset.update_labels(truth[ids], author=author)
        labeled += ids
    return labeled


def run_session(url: str, table: pd.DataFrame, options: argparse.Namespace) -> dict[str, object]:
    truth, start_time = table["label"], time.perf_counter()
    with Client(url, progress=False) as client:
        dataset = client.create_dataset("session")
        dataset.upload_table(table[["text"]].to_csv().encode(), id_column="id", text_column="text")
        import_time = time.perf_counter()
        with ThreadPoolExecutor(len(AUTHORS)) as pool:
            count = options.labels // len(AUTHORS)
            first, second = pool.map(lambda x: label_rows(dataset, x, truth, count), AUTHORS)
        history = [(change.id, change.author) for change in dataset.get_history()]
        expected = [(x, AUTHORS[0]) for x in first] + [(x, AUTHORS[1]) for x in second]
        if sorted(history) != sorted(expected):
            raise SystemExit("The history differs from the acknowledged labels.")
        fields = {"precision": options.precision, "sample_size": options.sample_size}
        fields["verified"] = truth[dataset.certify(**fields).sample]
        certificate = dataset.certify(**fields)
        content = dataset.export(options.output, format="parquet", certificate=fields)
    export, accuracy = pd.read_parquet(io.BytesIO(content)).set_index("id"), certificate.accuracy
    if export.index[export["accepted"]].tolist() != certificate.accepted:
        raise SystemExit("The export differs from the certificate.")
    for warning in certificate.diagnostics.warnings:
        print(f"Warning: {warning.message}", file=sys.stderr)
    is_correct = export["prediction"] == truth
    return {
        "Rows": f"{len(export):,}",
        "Labels": len(history),
        "Rows given to both labelers": len(set(first) & set(second)),
        "Verified rows": export["verified"].count(),
        "Accepted rows": f"{export['accepted'].sum():,}",
        "Promised precision": f"{options.precision:.1%}",
        "True precision": f"{is_correct[export['accepted']].mean():.1%}",
        "Certified accuracy": f"{accuracy.lower:.1%} to {accuracy.upper:.1%}",
        "True accuracy": f"{is_correct[export['label'].isna()].mean():.1%}",
        "Import, s": f"{import_time - start_time:.0f}",
        "Labeling to export, s": f"{time.perf_counter() - import_time:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--labels", type=int, default=600)
    parser.add_argument("--sample-size", type=int, default=500)
    parser.add_argument("--precision", type=float, default=0.95)
    parser.add_argument("--output", type=Path, help="Keep the export in this Parquet file.")
    options = parser.parse_args()
    table = pd.read_csv(options.file, dtype=str, keep_default_na=False)
    table.index = pd.Index([f"row-{index}" for index in range(len(table))], name="id")
    warnings.simplefilter("ignore", FraclapWarning)
    with run_service() as service:
        print_table(["Measure", "Result"], run_session(service.url, table, options).items())


if __name__ == "__main__":
    main()
