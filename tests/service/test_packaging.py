"""The wheel, and the compose file run without Docker."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from service.settings import Settings
from tests.support.http_requests import ASYNC_HEADERS, solve_line, upload_line, wait_for_job

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_wheel_contains_all_source_files(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = set(wheel.namelist())
    sources = {
        path.relative_to(ROOT).as_posix()
        for package in ("api_schemas", "fraclap", "service", "solver")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "service/web/index.html" in sources
    assert {name for name in shipped if ".dist-info" not in name} == sources


@pytest.mark.usefixtures("redis_program")
def test_compose_commands_and_settings_work_together(deployment):
    def parse_options(name):
        return shlex.split(re.sub(r"\$\{\w+:-(\w+)\}", r"\1", SERVICES[name]["command"]))[1:]

    redis = {
        f"redis://{name}:6379": deployment.start_redis(*parse_options(name))
        for name in ("state", "cache")
    }

    def parse_settings(name):
        return {
            variable.removeprefix("FRACLAP_").lower(): redis[text].url if text in redis else "key"
            for variable, text in SERVICES[name]["environment"].items()
        }

    worker = deployment.start_worker(**parse_settings("worker"))
    assert SERVICES["worker"]["command"] == ["fraclap", *worker.command[1:]]
    api = deployment.start_server(**parse_settings("api"))
    assert api.http.get("/v1/graphs", headers={"Authorization": ""}).status_code == 401
    location = upload_line(api, 50, headers=ASYNC_HEADERS).headers["location"]
    wait_for_job(api, location, "succeeded")
    for server in redis.values():
        server.restart()
    assert solve_line(api, api.http.get(f"{location}/result").json()["id"], 50)["graph"] == "miss"


def test_health_check_of_image_ignores_proxy_variables(server, deployment, redis_program):
    command = re.search(r'CMD (\["python".*)', (ROOT / "Dockerfile").read_text())[1]
    code = json.loads(command)[-1].replace("http://127.0.0.1:8000", server.url)
    proxy = f"http://127.0.0.1:{deployment.start_redis('--save', '').port}"  # speaks no HTTP
    variables = {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | variables).returncode == 0


def test_operations_page_lists_every_setting():
    page = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"FRACLAP_{name.upper()}`" not in page] == []
