"""The names that released versions document. Entries may be added to public_names.json, and are
removed only together with an upgrade step in CHANGELOG.md.
"""

import ast
import json
import re
import subprocess
from pathlib import Path

import pytest

import fraclap
from api_schemas import wire
from fraclap import samples
from service.settings import Settings
from tests.support.processes import FRACLAP, make_environment

REPOSITORY = Path(__file__).parents[2]
NAMES = json.loads(Path(__file__).with_name("public_names.json").read_text())


def test_package_exports_documented_names():
    assert [name for name in NAMES["package"] if not hasattr(fraclap, name)] == []


@pytest.mark.parametrize("client", [fraclap.Client, fraclap.AsyncClient])
def test_clients_have_documented_methods(client):
    methods = set(NAMES["client_methods"]) - {"close"}
    assert methods - set(dir(client)) == set()


@pytest.mark.parametrize("name", ["moons", "embeddings", "wave"])
def test_samples_have_documented_attributes(name):
    sample = getattr(samples, name)()
    assert len(sample.points) == len(sample.known) == len(sample.truth)


def test_wire_module_has_documented_functions():
    assert wire.decode(wire.encode({"s": 2}, wire.MSGPACK), "application/msgpack") == {"s": 2}


@pytest.mark.parametrize("command", NAMES["flags"])
def test_commands_have_documented_flags(command):
    variables = make_environment() | {"COLUMNS": "300", "NO_COLOR": "1"}
    help_text = subprocess.check_output([FRACLAP, command, "--help"], text=True, env=variables)
    assert set(NAMES["flags"][command]) - set(re.findall(r"--[a-z-]+", help_text)) == set()


def test_settings_keep_their_variables():
    assert Settings.model_config["env_prefix"] == "FRACLAP_"
    assert set(NAMES["settings"]) - set(Settings.model_fields) == set()


def test_error_and_warning_codes_are_still_in_the_source():
    literals = {
        node.value
        for package in ("api_schemas", "service", "solver")
        for path in (REPOSITORY / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant)
    }
    assert {*NAMES["error_codes"], *NAMES["warning_codes"]} - literals == set()
