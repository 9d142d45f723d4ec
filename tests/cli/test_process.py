"""The command as a process: errors, files, imports and the terminal."""

import os
import pty
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from fraclap.cli.files import write_table
from service.tables import EmptySheet
from tests.support.processes import FRACLAP, make_environment

PROPAGATE = "propagate moons.csv --label-column moon"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("propagate moons.csv", "--label-column"),
        ("propagate none.csv --label-column moon", "Cannot read none.csv"),
        ("propagate moons.csv --label-column mon", 'Did you mean "moon"'),
        ("propagate wave.csv --label-column height", "--value-column"),
        ("regress moons.csv --value-column moon", 'Row 2, column "moon" is not a number'),
        ("regress wave.csv --value-column height --functionals {", "--functionals is not JSON"),
        (f"{PROPAGATE} --s 0", "--s should be greater than 0"),
        (f"{PROPAGATE} --epsilon 1 --neighbors 3", "--neighbors"),
        (f"{PROPAGATE} --labels wave.csv", "120 rows, but there are 150"),
        (f"{PROPAGATE} --output ./moons.csv", "also an input"),
        (f"{PROPAGATE} --output nowhere/out.csv", "directory does not exist"),
        (f"{PROPAGATE} --output out.xls", "should end in"),
        (f"{PROPAGATE} --s 0 --output wave.csv", "--s"),
        (f"{PROPAGATE} --decimal x", "--decimal should be"),
        (f"{PROPAGATE} --nonsense", "No such option"),
        ("sample wave --output moons.csv", "already exists"),
    ],
)
def test_invalid_input_exits_with_2_and_changes_no_file(fraclap, line, expected):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = fraclap(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_symlink_to_input_is_rejected_as_output(fraclap):
    Path("link.csv").symlink_to("moons.csv")
    assert "also an input" in fraclap(f"{PROPAGATE} --output link.csv").stderr


def test_unreachable_server_exits_with_1(fraclap):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = fraclap(f"{PROPAGATE} --url 127.0.0.1:{closed.getsockname()[1]}")
    assert result.exit_code == 1
    assert "fraclap serve" in result.stderr


def test_output_is_replaced_atomically_and_keeps_mode(tmp_path):
    (path := tmp_path / "out.csv").write_bytes(b"old")
    path.chmod(0o600)
    with pytest.raises(ValueError, match="zip"):  # raised after the first row is written
        write_table(path, EmptySheet(2), {"x": [1]})
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]
    write_table(path, EmptySheet(1), {"x": [1]})
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"x\n1\n", 0o600)


def record_imports(*arguments, **options):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return result.stdout, {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}


def test_help_imports_no_heavy_package():
    output, modules = record_imports(FRACLAP, "--help")
    assert {"propagate", "regress", "serve"} <= set(output.split())
    assert "typer" in modules
    assert not modules & {"httpx", "numpy", "pydantic"}


def test_samples_import_only_numpy():
    _, modules = record_imports("-c", "import fraclap.samples")
    assert "numpy" in modules
    assert not modules & {"httpx", "pydantic", "scipy", "solver"}


def test_small_table_from_stdin_does_not_import_numba(fraclap):
    arguments = ["propagate", "-", "--label-column", "moon"]
    output, modules = record_imports(FRACLAP, *arguments, input=Path("moons.csv").read_text())
    assert len(output.splitlines()) == 151
    assert "scipy" in modules
    assert not modules & {"fastapi", "httpx", "matplotlib", "numba", "pandas", "pyarrow"}


def test_terminal_shows_progress_and_escapes_control_characters(fraclap):
    Path("odd.csv").write_text("x,\x1b]0;name\x07,kind\n0.5,,\x1b[41mred\n1.5,,\n")
    primary, secondary = pty.openpty()
    command = [FRACLAP, "propagate", "odd.csv", "--label-column", "kind"]
    output = b""
    with subprocess.Popen(
        command, stdout=secondary, stderr=secondary, env=make_environment() | {"TERM": "xterm"}
    ) as process:
        os.close(secondary)
        with suppress(OSError):  # Linux raises EIO once the child closes the terminal
            while chunk := os.read(primary, 4096):
                output += chunk
    os.close(primary)
    assert process.returncode == 0
    assert b"computing" in output
    assert rb"1.5,,,\x1b[41mred," in output
    assert b"\x1b[41m" not in output
    assert b"\x07" not in output
