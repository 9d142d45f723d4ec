"""The time to read a CSV file as points and labels, against Arrow's parser alone.

python -m benchmarks.csv_reading [--megabytes 200]
"""

import argparse
import io
import time

import numpy as np
import pyarrow as pa
from pyarrow import csv

from api_schemas.tables import TableOptions
from benchmarks.harness import print_table
from service.tables import read_labels, read_table

BYTES_PER_CELL = 9.4


def make_csv(byte_count, column_count):
    """Return columns of numbers with six decimals, and a quoted label in every 1,000th row."""
    row_count, rng = int(byte_count / BYTES_PER_CELL / column_count), np.random.default_rng(0)
    columns = {f"f{index}": rng.normal(size=row_count).round(6) for index in range(column_count)}
    labels = pa.array(rng.choice(["a", "b"], row_count), mask=np.arange(row_count) % 1000 != 1)
    csv.write_csv(pa.table(columns | {"kind": labels}), file := io.BytesIO())
    return file.getvalue()


def read_with_fraclap(data):
    return read_labels(read_table(data, TableOptions(), ["kind"]).sheet, "kind")


def read_with_arrow(data):
    return csv.read_csv(pa.py_buffer(data))


def measure_seconds(read_data, data, clock):
    """Return the best of three runs."""
    durations = []
    for _ in range(3):
        start = clock()
        read_data(data)
        durations.append(clock() - start)
    return min(durations)


def measure_shape(byte_count, column_count, clock):
    data = make_csv(byte_count, column_count)
    ours, arrow = (measure_seconds(x, data, clock) for x in (read_with_fraclap, read_with_arrow))
    return [
        f"{len(data) / 1e6:.0f} MB",
        column_count,
        f"{ours:.2f} s",
        f"{arrow:.2f} s",
        f"{ours / arrow:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not elapsed time")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    rows = (measure_shape(arguments.megabytes * 1e6, count, clock) for count in (20, 100, 384))
    print_table(["File", "Columns", "fraclap", "pyarrow", "Ratio"], rows)


if __name__ == "__main__":
    main()
