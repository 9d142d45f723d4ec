"""The clients of the load benchmark, and their expected responses."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np

from api_schemas import npy, wire
from service.context import create_memory_context
from service.operations.registry import OPERATIONS

type Document = dict[str, Any]

# Two responses may each be a thousandth of the labels' range from the truth.
TOLERANCE = 2e-3
SMALL_SIZE, LARGE_SIZE, SWEEP_SIZE, CASE_COUNT = 200, 10_000, 3000, 10
DATASET_PATH = "/v1/datasets/load"
MIXED_SCENARIOS = {
    "small_solve": 0.35,
    "dataset_write": 0.1,
    "large_solve": 0.1,
    "new_points": 0.15,
    "new_graph": 0.1,
    "job": 0.02,
    "bad_request": 0.1,
    "listing": 0.08,
}
"""The probability of each scenario. `Scenarios.run_NAME` runs it."""


@dataclass(frozen=True)
class Session:
    http: httpx.Client
    rng: np.random.Generator
    deadline: float

    def post(self, path: str, **options: Any) -> httpx.Response:
        """Raise TimeoutError if the run ends first."""
        timeout = max(self.deadline - time.time(), 0.01)
        try:
            return self.http.post(path, timeout=timeout, **options)
        except httpx.TimeoutException:
            raise TimeoutError from None

    def run_job(self, path: str, content: bytes, media_type: str) -> httpx.Response:
        headers = {"Content-Type": media_type, "Prefer": "respond-async"}
        job = self.post(path, content=content, headers=headers).raise_for_status()
        location = job.headers["location"]
        while (result := self.http.get(f"{location}/result")).status_code == 409:
            if time.time() > self.deadline:
                self.http.delete(location)
                raise TimeoutError
            time.sleep(0.25)
        return result.raise_for_status()


class Scenarios:
    """Each `run_` method returns whether the response was right.

    Scores are compared with those computed here, independently of the service and its cache.
    Translated points have the same graph and scores, under another cache key.
    """

    def __init__(self, url: str, graph_count: int) -> None:
        rng, context = np.random.default_rng(0), create_memory_context()
        propagate = OPERATIONS["propagate"]
        self._points = {size: rng.random((size, 3)) for size in (SMALL_SIZE, LARGE_SIZE)}
        self._cases: dict[int, list[tuple[Document, np.ndarray]]] = {}
        with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:
            http.put(DATASET_PATH, json={}).raise_for_status()
            self._large_id = _upload_points(http, self._points[LARGE_SIZE])
            self._small_ids = [
                _upload_points(http, self._translate_points(rng)) for _ in range(graph_count)
            ]
        for size, points in self._points.items():
            self._cases[size] = []
            for _ in range(CASE_COUNT):
                rows = rng.choice(size, 9, replace=False)
                labels = {str(row): index % 3 for index, row in enumerate(rows)}
                fields = {"labels": labels, "s": rng.choice([1.5, 2]).item(), "scores": True}
                request = propagate.request.model_validate({"points": points, **fields})
                self._cases[size].append((fields, propagate.handler(request, context).scores))

    def run_small_solve(self, session: Session) -> bool:
        return self._solve(session, SMALL_SIZE, graph_id=str(session.rng.choice(self._small_ids)))

    def run_large_solve(self, session: Session) -> bool:
        return self._solve(session, LARGE_SIZE, graph_id=self._large_id)

    def run_new_points(self, session: Session) -> bool:
        return self._solve(session, SMALL_SIZE, points=self._translate_points(session.rng).tolist())

    def run_new_graph(self, session: Session) -> bool:
        graph_id = _upload_points(session.http, self._translate_points(session.rng))
        is_correct = self._solve(session, SMALL_SIZE, graph_id=graph_id)
        return session.http.delete(f"/v1/graphs/{graph_id}").status_code == 204 and is_correct

    def run_job(self, session: Session) -> bool:
        fields, expected = self._cases[SMALL_SIZE][session.rng.integers(CASE_COUNT)]
        body = wire.encode({"graph_id": self._small_ids[0], **fields})
        return _has_scores(session.run_job("/v1/propagate", body, wire.JSON), expected)

    def run_dataset_write(self, session: Session) -> bool:
        """All clients add labeled rows to one dataset."""
        row_id, label = str(session.rng.integers(2**62)), int(session.rng.integers(3))
        rows = {"ids": [row_id], "points": session.rng.random((1, 3)).tolist()}
        session.post(f"{DATASET_PATH}/rows", json=rows).raise_for_status()
        path = f"{DATASET_PATH}/labels"
        session.http.patch(path, json={"labels": {row_id: label}}).raise_for_status()
        return session.http.get(path).json()["labels"].get(row_id) == label

    def run_bad_request(self, session: Session) -> bool:
        request = {"graph_id": self._large_id, "labels": {"0": 0, "1": 1}, "s": -1}
        return session.post("/v1/propagate", json=request).status_code == 422

    def run_listing(self, session: Session) -> bool:
        page = session.http.get("/v1/graphs?limit=10").raise_for_status().json()
        ids = [graph["id"] for graph in page["graphs"]]
        return bool(ids) and ids == sorted(ids)

    def run_large_graph(self, session: Session) -> bool:
        points = session.rng.random((100_000, 8), np.float32)
        file = b"".join(npy.to_buffers(points @ session.rng.random((8, 64), np.float32)))
        graph = session.run_job("/v1/graphs", file, wire.NPY).json()
        session.http.delete(f"/v1/graphs/{graph['id']}").raise_for_status()
        return graph["diagnostics"]["graph"]["points"] == len(points)

    def run_dense_sweep(self, session: Session) -> bool:
        """The classes are the halves of a square, so few held-out labels may be wrong."""
        points = session.rng.random((SWEEP_SIZE, 2))
        labels = {str(row): int(points[row, 0] > 0.5) for row in range(100)}
        response = session.post("/v1/sweep", json={"points": points.tolist(), "labels": labels})
        return response.raise_for_status().json()["recommended"]["loo_error"] < 0.2

    def run_misestimated_solve(self, session: Session) -> bool:
        """Quick by its sizes, because the graph is cached, but 900 new labels take seconds."""
        classes = (self._points[LARGE_SIZE][:, 0] > 0.5).astype(int)
        rows = session.rng.choice(LARGE_SIZE, 900, replace=False)
        labels = {str(row): int(classes[row]) for row in rows}
        request = {"graph_id": self._large_id, "labels": labels, "s": 2.5}
        response = session.post("/v1/propagate", json=request).raise_for_status()
        return bool(np.mean(response.json()["predictions"] == classes) > 0.9)

    def _translate_points(self, rng: np.random.Generator) -> np.ndarray:
        return self._points[SMALL_SIZE] + rng.random(3)

    def _solve(self, session: Session, size: int, **source: object) -> bool:
        fields, expected = self._cases[size][session.rng.integers(CASE_COUNT)]
        headers = {"Accept": wire.MSGPACK}
        response = session.post("/v1/propagate", json=fields | source, headers=headers)
        return _has_scores(response.raise_for_status(), expected)


def run_client(
    url: str, scenarios: Scenarios, probabilities: dict[str, float], seed: int, deadline: float
) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:
        session = Session(http, np.random.default_rng(seed), deadline)
        while time.time() < deadline:
            name = session.rng.choice(list(probabilities), p=list(probabilities.values()))
            try:
                outcome = "correct" if getattr(scenarios, f"run_{name}")(session) else "WRONG"
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                outcome = "busy (429)" if status == 429 else f"WRONG status {status}"
            except TimeoutError:
                break
            outcomes[f"{name.replace('_', ' ')}, {outcome}"] += 1
    return outcomes


def _has_scores(response: httpx.Response, expected: np.ndarray) -> bool:
    scores = wire.decode(response.content, response.headers["content-type"])["scores"]
    return bool(np.abs(np.array(scores) - expected).max() <= TOLERANCE)


def _upload_points(http: httpx.Client, points: np.ndarray) -> str:
    file = b"".join(npy.to_buffers(points))
    response = http.post("/v1/graphs", content=file, headers={"Content-Type": wire.NPY})
    return response.raise_for_status().json()["id"]
