"""A server's peak memory on large requests, compared with the memory that admission reserves.

python -m benchmarks.memory [case ...]
"""

import sys
from collections.abc import Callable
from typing import Any

import httpx
import numpy as np

from api_schemas import npy, wire
from benchmarks.harness import run_service
from service.context import create_memory_context
from service.operations.registry import OPERATIONS

MIB = 2**20


def make_points(count: int, dimension: int, dtype: type = np.float64) -> np.ndarray:
    """Return points in a subspace of at most eight dimensions."""
    rng = np.random.default_rng(0)
    rank = min(dimension, 8)
    return rng.random((count, rank)).astype(dtype) @ rng.normal(size=(rank, dimension)).astype(
        dtype
    )


def make_labeled_request(
    points: np.ndarray, label_count: int, class_count: int, **fields: Any
) -> dict[str, Any]:
    row_labels = {str(row): row % class_count for row in range(label_count)}
    return {"points": points, "labels": row_labels, "s": 2, **fields}


def make_regression_request(count: int) -> dict[str, Any]:
    points = make_points(count, 2)
    noise = np.random.default_rng(1).normal(0, 0.1, count)
    return {"points": points, "values": np.sin(points[:, 0]) + noise}


CASES: dict[str, tuple[str, Callable[[], dict[str, Any]]]] = {
    "70k-784": ("create_graph", lambda: {"points": make_points(70_000, 784)}),
    "1m-128": ("create_graph", lambda: {"points": make_points(1_000_000, 128)}),
    "plane": ("propagate", lambda: make_labeled_request(make_points(200_000, 2), 50, 10)),
    "radius": (
        "propagate",
        lambda: make_labeled_request(make_points(50_000, 2), 50, 10, epsilon=0.02),
    ),
    "classes": (
        "propagate",
        lambda: make_labeled_request(make_points(50_000, 16), 200, 200, scores=True),
    ),
    "regression": ("kernel_regression", lambda: make_regression_request(4000)),
}


def measure_case(name: str) -> None:
    operation, fields = OPERATIONS[CASES[name][0]], CASES[name][1]()
    cost = operation.admit(operation.request.model_validate(fields), create_memory_context())
    if operation.name == "create_graph":
        media_type, body = wire.NPY, b"".join(npy.to_buffers(fields["points"]))
    else:
        media_type, body = wire.MSGPACK, wire.encode(fields, wire.MSGPACK)
    with run_service() as service:
        idle = service.get_peak_memory()
        chunks = (body[start : start + MIB] for start in range(0, len(body), MIB))
        headers = {"Content-Type": media_type}
        url = service.url + operation.path
        httpx.post(url, content=chunks, headers=headers, timeout=3600).raise_for_status()
        sizes = (idle, len(body), cost.memory, service.get_peak_memory())
    print(f"{name:12}", *(f"{size // MIB:10,}" for size in sizes), flush=True)


if __name__ == "__main__":
    print(f"{'MiB':12}", *(f"{title:>10}" for title in ("idle", "body", "reserved", "peak")))
    for case in sys.argv[1:] or CASES:
        measure_case(case)
