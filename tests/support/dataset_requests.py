"""Requests about one dataset, for the tests."""

import numpy as np

from service.datasets.registry import DATASET_OPERATIONS
from service.execution.raw_request import bind_dataset

CLUSTER_IDS = [f"{cluster}{index}" for cluster in "ab" for index in range(20)]
CLUSTER_POINTS = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([[0], [12]], 20, axis=0)
CLUSTER_CLASSES = ["cat"] * 20 + ["dog"] * 20


class HttpDataset:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def send(self, method, suffix="", **options):
        return self.server.http.request(method, f"/v1/datasets/{self.name}{suffix}", **options)

    def fetch(self, method, suffix="", **options):
        """Return the JSON of a response, which must be successful."""
        response = self.send(method, suffix, **options)
        assert response.is_success, response.text
        return response.json()

    def get(self, suffix="", **parameters):
        return self.fetch("GET", suffix, params=parameters)

    def post(self, suffix, **fields):
        return self.fetch("POST", suffix, json=fields)

    def create(self, **options):
        self.fetch("PUT", json=options)
        return self

    def add_clusters(self):
        self.post("/rows", ids=CLUSTER_IDS, points=CLUSTER_POINTS.tolist())
        return self

    def set_labels(self, labels, **fields):
        return self.fetch("PATCH", "/labels", json={"labels": labels, **fields})

    def upload(self, text, **parameters):
        headers = {"Content-Type": "text/csv"}
        return self.send("POST", "/rows", content=text, params=parameters, headers=headers)

    def read_state(self):
        """Return all that a rejected request must leave as it is."""
        suffixes = "", "/rows?limit=1000", "/labels", "/labels/history?limit=1000"
        return [self.fetch("GET", suffix) for suffix in suffixes]


class DirectDataset:
    """Calls the handlers in this process."""

    def __init__(self, context, name="pets"):
        self.context, self.name = context, name

    def run(self, operation_name, **fields):
        operation = DATASET_OPERATIONS[operation_name]
        request = bind_dataset(operation.request.model_validate(fields), self.name)
        operation.admit(request, self.context)
        return operation.handler(request, self.context)
