import csv
import io
from dataclasses import dataclass

import pytest

from fraclap.cli import app


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def get_column(self, name, delimiter=","):
        assert self.exit_code == 0, self.stderr
        return [row[name] for row in csv.DictReader(io.StringIO(self.stdout), delimiter=delimiter)]


@pytest.fixture
def fraclap(tmp_path, monkeypatch, capfd):
    """Run a command line in this process, in a directory with moons.csv and wave.csv."""

    def run_command(line, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            app([*line.split(), *arguments], prog_name="fraclap")
        return CommandResult(exit_info.value.code, *capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    run_command("sample --output moons.csv")
    run_command("sample wave --output wave.csv")
    return run_command
