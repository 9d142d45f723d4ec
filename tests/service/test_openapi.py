"""Requests generated from the OpenAPI document, valid and not."""

import subprocess
import sys
from pathlib import Path

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
    "unsupported_method",
]
# Their fields are those of the stateless operations.
DERIVED_PATHS = "^/v1/datasets/.+/(propagate|suggest|audit|certify|projection|export)$"


def test_generated_requests_get_responses_that_match_schema(deployment, tmp_path):
    server = deployment.start_server(api_key="key", max_points=20_000)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{server.url}/openapi.json", "--header", "Authorization: Bearer key"),
        *("--checks", ",".join(CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--exclude-path-regex", DERIVED_PATHS),
        *("--max-examples", "20", "--seed", "0", "--generation-database", "none"),
        *("--suppress-health-check", "all", "--request-timeout", "300"),
    ]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stdout[-6000:]
    statuses = {event["status"] for event in server.read_events("request")}
    assert {200, 201, 404, 422} <= statuses
    assert server.read_events("internal_error") == []
