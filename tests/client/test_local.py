"""What is specific to `LocalClient`: shared memory, threads, progress and settings."""

import gc
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydantic import BaseModel

from fraclap import InvalidInputError, LocalClient, NotFoundError
from fraclap.samples import moons

pytestmark = pytest.mark.filterwarnings("ignore::fraclap.FraclapWarning")

MOONS = moons()
VALUES = np.sin(3 * MOONS.points[:, 0])
LABELED = {"points": MOONS.points, "labels": MOONS.known}
LONG_LINE = np.linspace(0, 1, 4100)  # above the limit of the dense regression
FIXED_MODEL = {"kernel": {"length_scale": 0.5}, "filter": {"lambda": 1e-4}, "noise": 0.1}
CALLS = [
    ("create_graph", {"points": MOONS.points}),
    ("propagate", {**LABELED, "queries": MOONS.points[:9], "scores": True}),
    ("propagate", {"points": MOONS.points, "values": VALUES, "epsilon": 0.5, "s": 1}),
    ("propagate", {"edges": np.array([[0, 1, 1.0], [1, 2, 2]]), "nodes": 3, "values": {0: 1}}),
    ("suggest", LABELED),
    ("audit", {"points": MOONS.points, "values": VALUES}),
    ("sweep", {**LABELED, "s": [1, 2]}),
    ("spectrum", {"points": MOONS.points, "vectors": True}),
    ("projection", {"points": MOONS.points}),
    ("projection", {"points": MOONS.points, "method": "neighbors"}),
    ("kernel_regression", {"points": MOONS.points, "values": VALUES, "queries": MOONS.points[:9]}),
    ("kernel_regression", {"points": LONG_LINE, "values": LONG_LINE**2, **FIXED_MODEL}),
]


def collect_arrays(value):
    if isinstance(value, BaseModel | dict):
        return [array for item in dict(value).values() for array in collect_arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


@pytest.mark.parametrize(("method", "arguments"), CALLS)
def test_arguments_are_neither_modified_nor_retained(local_client, method, arguments):
    copies = {name: x.copy() for name, x in arguments.items() if isinstance(x, np.ndarray)}
    for name in copies:
        copies[name].flags.writeable = False
    references = [weakref.ref(array) for array in copies.values()]
    result = getattr(local_client, method)(**arguments | copies)
    np.testing.assert_equal(copies, {name: arguments[name] for name in copies})
    del copies
    gc.collect()
    # A view in the cache or in the result would keep its base array alive.
    assert all(reference() is None for reference in references), type(result)


@pytest.mark.parametrize(("method", "arguments"), CALLS)
def test_modifying_result_does_not_change_next_result(local_client, method, arguments):
    arrays = collect_arrays(getattr(local_client, method)(**arguments))
    expected = [array.copy() for array in arrays]
    for array in arrays:
        array[...] = 7
    np.testing.assert_equal(collect_arrays(getattr(local_client, method)(**arguments)), expected)


def test_stored_graph_is_independent_of_argument(local_client):
    points = MOONS.points.copy()
    graph = local_client.create_graph(points)
    points[:] = 0
    graph.options["neighbors"] = 1
    options = {"labels": MOONS.known, "s": 1, "epsilon": 0.4}  # rebuilds from the stored points
    expected = LocalClient().sweep(MOONS.points, **options).results
    assert local_client.sweep(graph, **options).results == expected
    assert local_client.graph(graph).options == {}


def test_large_array_is_not_copied(local_client):
    points = np.random.default_rng(0).integers(256, size=(200, 50_000), dtype=np.uint8)
    points.flags.writeable = False
    local_client.spectrum(points, count=2)
    tracemalloc.start()
    try:
        result = local_client.spectrum(points, count=2)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.diagnostics.cache.graph == "hit"
    assert peak_bytes < points.nbytes / 2


def test_threads_share_one_client(local_client):
    def propagate_labels(client, s):
        graph = client.create_graph(MOONS.points)
        return client.propagate(graph, MOONS.known, s=s, scores=True).scores

    exponents = [1, 2, 3, 4] * 3
    with ThreadPoolExecutor(6) as pool:
        actual = list(pool.map(lambda s: propagate_labels(local_client, s), exponents))
    np.testing.assert_allclose(actual, [propagate_labels(LocalClient(), s) for s in exponents])
    assert len(local_client.graphs()) == 1


def test_clients_have_separate_stores_and_write_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("FRACLAP_DATA_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    graph = LocalClient().create_graph(MOONS.points)
    with pytest.raises(NotFoundError):
        LocalClient().graph(graph)
    assert list(tmp_path.iterdir()) == []


def test_progress_callback_receives_solver_stages():
    reports = []
    LocalClient(progress=lambda *report: reports.append(report)).propagate(**LABELED)
    stages, fractions = zip(*reports, strict=True)
    assert stages[0] == "starting"
    assert "neighbors" in stages
    assert 0 <= min(fractions) <= max(fractions) <= 1


def test_progress_callback_can_cancel_call():
    interrupts = [KeyboardInterrupt()]

    def raise_interrupt_once(stage, fraction):
        if stage == "neighbors" and interrupts:
            raise interrupts.pop()

    client = LocalClient(progress=raise_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        client.propagate(**LABELED)
    np.testing.assert_array_equal(client.propagate(**LABELED).predictions, MOONS.truth)


def test_progress_bar_uses_standard_error(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    LocalClient(progress=True).propagate(**LABELED)
    output = capsys.readouterr()
    assert "starting" in output.err
    assert output.out == ""


def test_blas_threads_are_limited_only_during_call():
    """Runs in a subprocess, because the test session limits BLAS threads throughout."""
    script = """
from threadpoolctl import threadpool_info, threadpool_limits
import scipy.linalg
from fraclap import LocalClient

def print_thread_counts(stage, fraction):
    if stage in ("neighbors", "finished"):
        print(stage, *{pool["num_threads"] for pool in threadpool_info()})

with threadpool_limits(2):
    LocalClient(progress=print_thread_counts).spectrum([0, 1, 2])
    print_thread_counts("finished", 1)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert set(lines) == {"neighbors 1", "finished 2"}


def test_invalid_setting_names_variable(monkeypatch):
    monkeypatch.setenv("FRACLAP_MAX_POINTS", "many")
    with pytest.raises(InvalidInputError, match="FRACLAP_MAX_POINTS") as caught:
        LocalClient()
    assert caught.value.code == "invalid_setting"
