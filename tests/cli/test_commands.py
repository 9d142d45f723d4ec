"""Each command's result, in this process and on a real server."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

from fraclap.samples import moons, wave

MOONS, WAVE = moons(), wave()
TRUTH = MOONS.truth.tolist()
GRAPH_FLAGS = "--epsilon --neighbors --weight --laplacian --metric --period --standardize"
MOONS_INPUT = "moons.csv --label-column moon"


def to_floats(cells):
    return np.array(cells, dtype=float)


def test_propagate_appends_prediction_and_confidence(fraclap):
    result = fraclap(f"propagate {MOONS_INPUT}")
    assert result.get_column("prediction") == TRUTH
    assert 0.5 < to_floats(result.get_column("confidence")).min() < 1
    kept = [line.rsplit(",", 2)[0] for line in result.stdout.splitlines()]
    assert kept == Path("moons.csv").read_text().splitlines()
    assert 'Using 2 columns of 150 rows: "x", "y"' in result.stderr
    assert fraclap(f"propagate {MOONS_INPUT} --quiet").stderr == ""


@pytest.mark.parametrize(
    "line",
    [
        f"propagate {MOONS_INPUT} --class-priors upper=1,lower=1",
        f"suggest {MOONS_INPUT} --count 3",
        f"audit {MOONS_INPUT} --count 2",
        f"sweep {MOONS_INPUT} --s 1,2 --epsilon 0.3,0.5",
        "propagate wave.csv --value-column height",
        "regress wave.csv --value-column height --kernel gaussian --length-scale 1 --lambda 1e-4",
    ],
)
def test_server_matches_local_run_and_plot_is_saved(fraclap, server, line):
    local = fraclap(f"{line} --output local.csv")
    remote = fraclap(f"{line} --output remote.csv --url {server.url} --plot plot.png")
    assert (local.exit_code, remote.exit_code, local.stdout, local.stderr) == (
        0,
        0,
        "",
        remote.stderr,
    )
    assert len(pd.read_csv("local.csv")) > 1
    pd.testing.assert_frame_equal(pd.read_csv("local.csv"), pd.read_csv("remote.csv"), atol=1e-4)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_spreadsheet_dialect_gives_same_predictions(fraclap):
    frame = pd.read_csv("moons.csv").rename(columns={"moon": " Moon "}).assign(note="a; b")
    Path("saved.csv").write_text("\ufeffMoons;;\r\n\r\n" + frame.to_csv(sep=";", decimal=","))
    saved, clean = (
        fraclap("propagate saved.csv --label-column moon"),
        fraclap(f"propagate {MOONS_INPUT}"),
    )
    title, _, table = saved.stdout.split("\n", 2)
    assert "Moons" in title
    saved = replace(saved, stdout=table)
    assert saved.get_column("prediction", ";") == TRUTH
    assert saved.get_column("confidence", ";") == [
        cell.replace(".", ",") for cell in clean.get_column("confidence")
    ]


def test_dominant_column_is_standardized_unless_disabled(fraclap):
    rng, side = np.random.default_rng(0), np.arange(100) % 2
    columns = {"income": rng.normal(4e4, 9e3, 100), "age": 30 + 25 * side + rng.random(100)}
    pd.DataFrame({**columns, "group": [0, 1] + [""] * 98}).to_csv("people.csv", index=False)
    scaled = fraclap("propagate people.csv --label-column group")
    assert (to_floats(scaled.get_column("prediction")) == side).all()
    assert "scaled to unit variance" in scaled.stderr
    assert "--no-standardize" in scaled.stderr
    raw = fraclap("propagate people.csv --label-column group --no-standardize")
    assert (to_floats(raw.get_column("prediction")) == side).mean() < 0.8


def test_unreached_row_is_empty_with_warning(fraclap):
    Path("far.csv").write_text("x,kind\n0.5,NA\n1.5,\n2.5,007\n99,\n")
    result = fraclap("propagate far.csv --label-column kind --epsilon 1.5 --s 1 --scores -q")
    assert result.stdout.splitlines()[0] == "x,kind,prediction,confidence,score_007,score_NA"
    assert result.stdout.splitlines()[3:] == ["2.5,007,007,1.0,1.0,0.0", "99,,,,,"]
    assert result.stderr.startswith("Warning: ")


def test_output_is_valid_input(fraclap):
    fraclap(f"propagate {MOONS_INPUT} --scores --output first.csv")
    second = fraclap("propagate first.csv --label-column moon")
    assert second.get_column("prediction") == TRUTH
    assert "Using 2 columns" in second.stderr


def test_suggest_and_audit_report_file_row_numbers(fraclap):
    lines = Path("moons.csv").read_text().splitlines()
    suggested = fraclap(f"suggest {MOONS_INPUT} --count 3").stdout.splitlines()[1:]
    assert len(suggested) == 3
    for line, _, row in (text.rpartition(",") for text in suggested):
        assert lines[int(row) - 1] == line
        assert line.endswith(",")
    assert len(fraclap("suggest moons.csv").get_column("row")) == 10
    pd.read_csv("moons.csv").assign(moon=[*TRUTH[:10], "lower", *TRUTH[11:]]).to_csv("full.csv")
    audited = fraclap("audit full.csv --label-column moon")
    assert (audited.get_column("row"), audited.get_column("suggested")) == (["12"], ["upper"])


def test_regress_fills_gap_within_bounds(fraclap):
    result = fraclap("regress wave.csv --value-column height")
    errors = np.abs(to_floats(result.get_column("prediction")) - WAVE.truth)
    assert np.mean(errors <= to_floats(result.get_column("error_bound"))) > 0.9
    assert np.median(errors) < 0.03


def test_regress_weights_rows_by_a_noise_column(fraclap):
    x, sigma = np.linspace(0, 1, 120), np.repeat([0.01, 0.5], 60)
    y = np.random.default_rng(0).normal(np.sin(5 * x), sigma)
    pd.DataFrame({"x": x, "y": y, "sigma": sigma}).to_csv("uneven.csv", index=False)
    result = fraclap("regress uneven.csv --value-column y --noise-column sigma")
    lower, upper = (to_floats(result.get_column(f"prediction_{s}")) for s in ("lower", "upper"))
    assert np.mean((lower <= y) & (y <= upper)) > 0.9
    assert (upper - lower)[:50].max() < (upper - lower)[70:].min() / 10


def test_each_target_gets_its_own_columns(fraclap):
    pd.read_csv("wave.csv").eval("depth = -height").to_csv("two.csv")
    result = fraclap("propagate two.csv --value-column height,depth")
    np.testing.assert_allclose(
        to_floats(result.get_column("prediction_height")),
        -to_floats(result.get_column("prediction_depth")),
        atol=1e-9,
    )


def test_queries_match_columns_by_name(fraclap):
    Path("new.csv").write_text("name,Y,x\ntop,1,0\nbottom,-0.6,1\n")
    result = fraclap(f"propagate {MOONS_INPUT} --queries new.csv")
    assert (result.get_column("name"), result.get_column("prediction")) == (
        ["top", "bottom"],
        ["upper", "lower"],
    )


def test_parquet_keeps_label_type(fraclap):
    labels = pd.array([0, 1, 0, 1] + [None] * 146, dtype="Int64")
    pd.DataFrame({"vector": list(MOONS.points), "moon": labels}).to_parquet("in.parquet")
    fraclap("propagate in.parquet --label-column moon --output out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == [0, 1] * 75


def test_npy_reads_labels_from_separate_file(fraclap):
    np.save("points.npy", MOONS.points)
    np.save("labels.npy", [0, 1, 0, 1] + [-1] * 146)
    Path("labels.csv").write_text("moon\n" + "".join(f"{label or ''}\n" for label in MOONS.known))
    for file in ("moons.csv", "labels.csv"):
        result = fraclap(f"propagate points.npy --labels {file} --label-column moon")
        assert result.get_column("prediction") == TRUTH
    assert "--unlabeled" in fraclap("propagate points.npy --labels labels.npy").stderr
    result = fraclap("propagate points.npy --labels labels.npy --unlabeled -1")
    assert result.get_column("prediction") == ["0", "1"] * 75


def test_table_options_are_flags(fraclap):
    Path("odd.csv").write_text("1;2;3;4;5\n1,234;;;7;a\n2,345;;x;8;\n")
    flags = "--header --decimal , --columns 1,2 --columns 3,4 --ignore 2 --ignore 3"
    result = fraclap(f"propagate odd.csv --label-column 5 {flags}")
    assert result.get_column("prediction", ";") == ["a", "a"]
    assert 'Using 2 columns of 2 rows: "1", "4"' in result.stderr


@pytest.mark.parametrize("use_server", [False, True])
def test_plot_projects_features_and_shows_names_literally(fraclap, server, use_server):
    frame = pd.read_csv("moons.csv").eval("z = x * y").replace("upper", r"$\nosuchsymbol$")
    frame.to_csv("three.csv")
    url = f"--url {server.url}" * use_server
    assert fraclap(f"propagate three.csv --label-column moon --plot plot.svg {url}").exit_code == 0
    assert "first principal component" in Path("plot.svg").read_text()
    assert matplotlib.rcParams["text.parse_math"]


@pytest.mark.parametrize(
    ("command", "present", "absent"),
    [
        ("propagate", f"{GRAPH_FLAGS} --s --noise --scores --class-priors --queries", "--points"),
        ("suggest", f"{GRAPH_FLAGS} --s --count", "--queries --graph-id"),
        ("audit", f"{GRAPH_FLAGS} --s --count", "--queries --values"),
        ("sweep", f"{GRAPH_FLAGS} --s --noise", "--queries --verified"),
        (
            "regress",
            "--kernel --length-scale --filter --lambda --functionals --domain --operator --queries",
            "--label-column --unlabeled --epsilon",
        ),
    ],
)
def test_help_lists_request_options(fraclap, command, present, absent):
    flags = set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", fraclap(f"{command} --help").stdout, re.M))
    assert {*present.split(), "--columns", "--ignore", "--decimal", "--header"} - flags == set()
    assert flags.isdisjoint(absent.split())
