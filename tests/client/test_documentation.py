"""Runs the examples of the client reference and the tutorial."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.support.processes import FRACLAP, make_environment

DOCS = Path(__file__).parents[2] / "docs"


def read_examples(page, language):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (DOCS / page).read_text())
    return "".join(blocks)


def test_client_examples_run(server, capsys):
    exec(read_examples("client.md", "python").replace("http://127.0.0.1:8000", server.url), {})
    assert capsys.readouterr().out.endswith("422 not_finite points 1 1\n")


def test_features_example_runs():
    variables = {}
    exec(read_examples("features.md", "python"), variables)
    assert variables["result"].predictions.tolist() == ["no"] * 3 + ["yes"] * 3


def test_tutorial_runs_without_server():
    variables = {}
    exec(read_examples("tutorial.md", "python"), variables)
    assert variables["labels"][variables["mislabeled_row"]] == "billing"
    assert (variables["result"].predictions == variables["tickets"].truth).mean() > 0.9
    certificate, truth = variables["certificate"], variables["tickets"].truth
    assert len(certificate.accepted) > 1000
    assert (certificate.predictions == truth)[certificate.accepted].mean() >= 0.95


def test_certificate_example_runs():
    variables = {}
    exec(read_examples("certificates.md", "python"), variables)
    assert len(variables["certificate"].accepted)


def test_tutorial_commands_run(tmp_path):
    for line in read_examples("tutorial.md", "sh").splitlines():
        command = [FRACLAP, *shlex.split(line)[1:]]
        subprocess.run(command, cwd=tmp_path, env=make_environment(), check=True)
    assert (tmp_path / "labeled.csv").read_text().count("\n") == 2001
