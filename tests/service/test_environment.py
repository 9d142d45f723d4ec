"""The data directory, numba's cache directory, and the names of media types."""

import os
import shutil
import subprocess
import sys

import pytest

from api_schemas import wire
from service.context import open_context
from service.settings import Settings
from tests.support.http_requests import make_expected_labels, make_line_request
from tests.support.processes import FRACLAP, make_environment

KERNEL_SCRIPT = """
from solver.common.kernel_cache import compile_kernel

@compile_kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_second_server_on_data_directory_refuses_to_start(server):
    completed = subprocess.run(
        [FRACLAP, "serve", "--port", "0"],
        env=make_environment(data_dir=server.data_directory),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert completed.returncode == 2
    assert "Another server is using" in completed.stderr


def test_removed_graph_directory_is_an_empty_store(tmp_path):
    graphs = open_context(Settings(data_dir=tmp_path)).graphs
    shutil.rmtree(tmp_path / "graphs")
    assert graphs.list_page(10, None) == ([], None)


def test_kernel_compiles_when_its_cache_is_truncated_or_unwritable(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL_SCRIPT)

    def run_script(directory):
        settings = {
            "NUMBA_CACHE_DIR": str(directory),
            "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        }
        return subprocess.check_output([sys.executable, script], env=os.environ | settings).split()

    assert run_script(tmp_path / "cache") == [b"42", b"0"]
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    os.truncate(index, index.stat().st_size // 2)
    assert run_script(tmp_path / "cache") == [b"42", b"0"]
    assert run_script(tmp_path / "cache") == [b"42", b"1"]
    assert run_script(script / "below-a-file") == [b"42", b"0"]


@pytest.mark.parametrize("name", ["application/vnd.msgpack", "application/x-msgpack"])
def test_other_names_of_msgpack_are_accepted(http, name):
    body = wire.encode(make_line_request(4), wire.MSGPACK)
    headers = {"Content-Type": name, "Accept": name}
    response = http.post("/v1/propagate", content=body, headers=headers)
    assert (response.headers["content-type"], response.headers["vary"]) == (name, "Accept")
    assert wire.decode(response.content, wire.MSGPACK)["predictions"] == make_expected_labels(4)
