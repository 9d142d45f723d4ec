"""The service behind a real nginx, with the configuration of docs/operations.md."""

import re
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from fraclap import Client
from tests.support.http_requests import (
    ASYNC_HEADERS,
    make_expected_labels,
    make_line_points,
    make_line_request,
    parse_error,
)

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
LOCATION = re.search(r"```nginx\n(.*?)```", PAGE, re.DOTALL)[1]
KEY = "key-of-this-test"


@pytest.fixture(scope="module")
def keyed_server(session_deployment):
    server = session_deployment.start_server(api_key=KEY)
    yield server
    server.kill()


@pytest.fixture
def start_proxy(nginx_program, deployment):
    def start_proxy(server, location=LOCATION):
        return deployment.start_nginx(location.replace("http://127.0.0.1:8000", server.url)).url

    return start_proxy


def test_jobs_and_pages_work_under_path_prefix(keyed_server, start_proxy):
    base_url = f"{start_proxy(keyed_server)}/fraclap/"
    with httpx.Client(headers=keyed_server.http.headers, trust_env=False) as http:
        body = make_line_request(10) | {"labels": ["left", *[None] * 8, "x" * 2**21]}
        response = http.post(f"{base_url}v1/propagate", json=body, headers=ASYNC_HEADERS)
        job = http.get(urljoin(base_url, response.headers["location"]))
        assert job.json()["id"] == response.json()["id"]
        for page in ("", "docs"):
            links = re.findall(
                r"(?:href=|src=|url: )[\"']([^\"'#]+)", http.get(base_url + page).text
            )
            urls = [urljoin(base_url + page, link) for link in links]
            assert len(urls) >= 4
            assert all(url.startswith(base_url) and http.get(url).is_success for url in urls)
        assert http.get(f"{base_url}openapi.json").json()["servers"] == [{"url": "/fraclap"}]
        assert http.get(base_url).headers["cache-control"] == "no-cache"


@pytest.mark.parametrize("status", [502, 504])
def test_client_polls_through_gateway_error(keyed_server, start_proxy, tmp_path, status):
    outage = tmp_path / "outage"
    location = LOCATION.replace("{", f"{{ if (-f {outage}) {{ return {status}; }}", 1)
    statuses = []

    def fail_first_poll(response):
        statuses.append(response.status_code)
        outage.touch() if response.status_code == 202 else outage.unlink(missing_ok=True)

    with Client(
        f"{start_proxy(keyed_server, location)}/fraclap",
        api_key=KEY,
        progress=lambda *_: None,
        event_hooks={"response": [fail_first_poll]},
    ) as client:
        labels = {0: "left", 9: "right"}
        result = client.propagate(make_line_points(10), labels, epsilon=1.5, s=1)
    assert list(result.predictions) == make_expected_labels(10)
    assert statuses[statuses.index(202) + 1] == status


@pytest.mark.parametrize(
    "location",
    [LOCATION, "location /fraclap/ { proxy_pass http://127.0.0.1:8000/; proxy_http_version 1.0; }"],
    ids=["documented", "no headers"],
)
def test_keyless_server_refuses_proxied_request(server, start_proxy, location):
    response = httpx.get(f"{start_proxy(server, location)}/fraclap/v1/graphs", trust_env=False)
    assert parse_error(response) == (403, "proxied_request")


@pytest.mark.parametrize("name", ["Forwarded", "Via", "X-Forwarded-For", "X-Real-IP"])
def test_keyless_server_refuses_proxy_headers(http, name):
    assert parse_error(http.get("/v1/graphs", headers={name: "127.0.0.1"}))[1] == "proxied_request"


@pytest.mark.parametrize("prefix", ["//other.example", "other", "/a b", "/\\other.example"])
def test_invalid_prefix_is_ignored(keyed_server, prefix):
    headers = ASYNC_HEADERS | {"X-Forwarded-Prefix": prefix}
    response = keyed_server.http.post("/v1/propagate", json=make_line_request(4), headers=headers)
    assert response.headers["location"].startswith("/v1/jobs/")
