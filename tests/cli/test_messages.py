"""Errors and warnings name flags, commands and the row numbers of files."""

from pathlib import Path

import pytest

from api_schemas.kernel_regression import KernelRegressionRequest
from api_schemas.messages import split_message
from api_schemas.propagation import PropagateRequest
from fraclap.cli.flags import list_flags
from fraclap.cli.messages import MessageFormatter


@pytest.fixture(params=["local", "server"])
def backend_flag(request):
    return f"--url {request.getfixturevalue('server').url}" if request.param == "server" else ""


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (t"{'class_priors':option}", "--class-priors"),
        (t"{('standardize', False):option}", "--no-standardize"),
        (t"{('standardize', True):option}", "--standardize"),
        (t"{('metric', 'cosine'):option}", "--metric cosine"),
        (t"{('noise', 0):option}", "--noise 0"),
        (t"{'kernel.length_scale':option}", "--length-scale"),
        (t"{('kernel.name', 'gaussian'):option}", "--kernel gaussian"),
        (t"{'functionals.0.lower':option}", "--functionals at 0.lower"),
        (t"{'values':option}", "--value-column"),
        (t"{'graph_id':option}", "`graph_id`"),
        (t"{'kernel_regression':operation}", "fraclap regress"),
        (t"plain `metric`, row 3, /v1/suggest", "plain `metric`, row 3, /v1/suggest"),
    ],
)
def test_only_references_are_reworded(message, expected):
    flags = list_flags(PropagateRequest) + list_flags(KernelRegressionRequest)
    formatter = MessageFormatter(flags, {"regress": "kernel_regression"})
    assert formatter.format(list(split_message(message))) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("propagate zero.csv --label-column kind --metric cosine", "zero.csv, row 4"),
        (
            "propagate moons.csv --label-column moon --metric cosine --queries zero.csv",
            "zero.csv, row 4",
        ),
        ("regress globe.csv --value-column height --metric haversine", "globe.csv, row 5"),
        ("propagate moons.csv --label-column moon --period 1,-1", "--period, entry 2"),
        ("propagate moons.csv --label-column moon --queries gap.csv", "gap.csv: Row 3"),
    ],
)
def test_error_names_file_and_row_number(fraclap, backend_flag, line, expected):
    Path("zero.csv").write_text("Title\nx,y,kind\n1.5,1,a\n0,0,\n")
    Path("gap.csv").write_text("x,y\n1.5,1\n0.5,x\n2.5,7\n")
    Path("globe.csv").write_text("lat,lon,height\n1.5,1,\n2.5,7,1\n3.5,2,\n95.5,4,2\n9.5,8,7\n")
    result = fraclap(f"{line} {backend_flag}")
    assert result.exit_code == 2
    assert expected in result.stderr


def test_warning_names_flags(fraclap, backend_flag):
    result = fraclap(f"propagate moons.csv --label-column moon --epsilon 0.05 -q {backend_flag}")
    assert "--epsilon" in result.stderr
    assert "`" not in result.stderr
