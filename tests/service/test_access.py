"""Authentication, and the absence of secrets from logs and errors."""

import subprocess

import httpx
import pytest

from service import logs
from tests.support.http_requests import (
    NPY_HEADERS,
    make_expected_labels,
    make_line_request,
    open_raw_post,
    parse_error,
    read_raw_status,
)
from tests.support.processes import FRACLAP, make_environment, wait_until

KEY = "key-that-must-stay-secret"
PASSWORD = "password-that-must-stay-secret"


@pytest.fixture(scope="module")
def redis(redis_program, session_deployment):
    return session_deployment.start_redis("--save", "", password=PASSWORD)


@pytest.fixture(scope="module")
def keyed_server(session_deployment, redis):
    return session_deployment.start_server(api_key=KEY, redis_url=redis.url)


def test_only_probes_and_pages_are_public(keyed_server):
    with httpx.Client(base_url=keyed_server.url, trust_env=False) as anonymous_client:
        public = [
            "/",
            "/docs",
            "/docs/assets/swagger-ui.css",
            "/healthz",
            "/readyz",
            "/openapi.json",
        ]
        assert {anonymous_client.get(path).status_code for path in public} == {200}
        for path, methods in anonymous_client.get("/openapi.json").json()["paths"].items():
            for method in methods if path not in public else ():
                assert parse_error(anonymous_client.request(method, path)) == (401, "unauthorized")
        assert anonymous_client.get("/static/%2e%2e/v1/graphs").status_code == 404


@pytest.mark.parametrize(
    "header", ["Bearer", f"Bearer {KEY}x", f"Basic {KEY}", KEY, b"Bearer \xff"]
)
def test_wrong_key_is_rejected(keyed_server, header):
    response = keyed_server.http.get("/v1/graphs", headers={"Authorization": header})
    assert (parse_error(response)[0], response.headers["www-authenticate"]) == (401, "Bearer")


def test_key_is_checked_before_body_is_read(keyed_server):
    with open_raw_post(keyed_server, "/v1/graphs", NPY_HEADERS, 10**9) as connection:
        assert read_raw_status(connection) == 401


def test_any_host_is_accepted_with_key(keyed_server):
    response = keyed_server.http.post(
        "/v1/propagate", json=make_line_request(10), headers={"Host": "a.example"}
    )
    assert response.json()["predictions"] == make_expected_labels(10)


def test_no_data_key_or_password_is_logged_or_echoed(keyed_server, redis):
    secret = "label-that-must-stay-secret"
    requests = [
        {"points": [1, 987654321], "labels": [secret, 1]},
        {"points": [[987654321], [secret]], "labels": [secret, None]},
        {"points": [1, 2], "labels": [secret, None], "s": secret, "metric": secret},
        {"graph_id": secret, "labels": [secret]},
    ]
    responses = [keyed_server.http.post("/v1/propagate", json=request) for request in requests]
    redis.kill()
    responses += [keyed_server.http.get("/readyz"), keyed_server.http.get(f"/v1/graphs?x={secret}")]
    redis.restart()
    assert all(response.is_error for response in responses)
    wait_until(lambda: keyed_server.log.count("store_unavailable") == 2)
    output = (
        keyed_server.log
        + keyed_server.http.get("/metrics").text
        + "".join(each.text for each in responses)
    )
    assert "must-stay-secret" not in output
    assert "987654321" not in output


def test_unexpected_error_logs_traceback_without_text(capsys):
    data = "must-stay-secret"
    with pytest.raises(ValueError, match=data) as raised:
        float(data)
    converted = logs.log_and_convert_error(raised.value)
    logged = capsys.readouterr().out
    assert "test_access.py" in logged
    assert data not in logged + converted.message


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.example:8000"}, "foreign_host"),
        ({"Host": "127.0.0.1.rebound.example"}, "foreign_host"),
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "foreign_origin"),
    ],
)
def test_keyless_server_rejects_foreign_host_or_origin(http, headers, code):
    assert parse_error(http.get("/v1/graphs", headers=headers)) == (403, code)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_keyless_server_accepts_same_origin(http, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert http.get("/v1/graphs", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_text"),
    [
        (["serve", "--host", "0.0.0.0", "--port", "0"], {"api_key": ""}, "FRACLAP_API_KEY"),
        (["serve", "--port", "0"], {"redis_url": f"redis://:{PASSWORD}/x@127.0.0.1"}, "valid URL"),
        (["worker"], {"redis_url": PASSWORD}, "FRACLAP_REDIS_URL should be"),
        (["worker"], {}, "Set FRACLAP_REDIS_URL"),
    ],
)
def test_unsafe_or_invalid_settings_prevent_startup(tmp_path, arguments, settings, expected_text):
    env = make_environment(data_dir=tmp_path, **settings)
    completed = subprocess.run(
        [FRACLAP, *arguments], env=env, capture_output=True, text=True, timeout=60
    )
    assert completed.returncode == 2
    assert expected_text in completed.stderr
    assert PASSWORD not in completed.stderr
