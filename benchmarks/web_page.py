"""The web page in headless Chromium: redraws, and the time from a key to new colors.

    python -m benchmarks.web_page [--embeddings DIRECTORY]

One more label is timed on the page, and as the same requests from a plain HTTP client. Each round
labels another row, so that no solution is cached. The labels are simulated from the true classes.
"""

import argparse
import io
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
from playwright.sync_api import Browser, Page
from pyarrow import parquet

from api_schemas import wire
from benchmarks.harness import print_table, run_service
from tests.support.browser import launch_chromium, open_sample, upload, wait_until_idle
from tests.support.processes import Server
from tests.support.web import get_selected_row

HEADER = ("Step", "Page, median ms", "Page, slowest ms", "HTTP, median ms")
VIEWPORT = {"width": 1440, "height": 900}
LABELS_PER_CLASS = 5
TOP_CLASS_COUNT = 5  # as the page requests

# Animation callbacks run in request order, so the two timestamps enclose one repaint.
REDRAW_SCRIPT = """async () => {
    const getFrameTime = () =>
        new Promise((resolve) => requestAnimationFrame(() => resolve(performance.now())));
    const times = [];
    for (let step = 0; step < 40; step++) {
        const before = getFrameTime();
        document.getElementById(step % 2 ? "zoom-out" : "zoom-in").click();
        const [start, end] = await Promise.all([before, getFrameTime()]);
        times.push(end - start);
    }
    return times;
}"""

# The time from Enter in the class picker to the end of the frame that paints the new colors.
LABEL_SCRIPT = """(input) => new Promise((resolve) => {
    const start = performance.now();
    addEventListener("statechange", function record() {
        if (document.body.dataset.state === "working") return;
        removeEventListener("statechange", record);
        requestAnimationFrame(() => resolve(performance.now() - start));
    });
    input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
})"""

type Row = tuple[str, str, str, str]


def make_row(name: str, page_times: list[float], http_times: list[float] | None = None) -> Row:
    http_cell = f"{median(http_times):,.0f}" if http_times else ""
    return name, f"{median(page_times):,.0f}", f"{max(page_times):,.0f}", http_cell


def send_request(server: Server, method: str, path: str, **fields: Any) -> Any:
    headers = {"Content-Type": wire.MSGPACK, "Accept": wire.MSGPACK}
    content = wire.encode(fields, wire.MSGPACK)
    response = server.http.request(method, f"/v1/{path}", content=content, headers=headers)
    return wire.decode(response.raise_for_status().content, wire.MSGPACK)


def time_page_labels(page: Page, get_class: Callable[[int], str], count: int) -> list[float]:
    times = []
    for _ in range(count):
        page.keyboard.press("n")
        page.wait_for_selector("#nearest")
        page.keyboard.type(f"\n{get_class(get_selected_row(page))}")
        times.append(page.locator("#new-class").evaluate(LABEL_SCRIPT))
        wait_until_idle(page)
    page.close()
    return times


def time_http_labels(add_label: Callable[[int], object], rows: list[int]) -> list[float]:
    times = []
    for row in rows:
        start_time = time.perf_counter()
        add_label(row)
        times.append(1000 * (time.perf_counter() - start_time))
    return times


def measure_spirals(server: Server, browser: Browser, round_count: int) -> Iterator[Row]:
    for density in (1, 2):
        page = browser.new_page(viewport=VIEWPORT, device_scale_factor=density)
        page.goto(server.url)
        open_sample(page, "Spirals")
        times = page.evaluate(REDRAW_SCRIPT)
        yield make_row(f"Redraw 70,000 points at pixel density {density}", times)
    arms = ("north", "east", "south", "west")
    times = time_page_labels(page, lambda row: arms[row % 4], round_count)
    yield make_row("One label, 70,000 points, 4 classes, file", times)


def measure_embeddings(
    server: Server, browser: Browser, path: Path, row_count: int, round_count: int
) -> Iterator[Row]:
    arrays = np.load(path)
    rows = np.random.default_rng(0).permutation(len(arrays["y"]))[:row_count]
    points = arrays["X"][rows].astype(np.float32)
    classes, truth = np.unique(arrays["y"][rows], return_inverse=True)
    names = [f"class {index:03}" for index in truth]
    by_class = (np.flatnonzero(truth == index) for index in range(len(classes)))
    labeled = {int(row) for members in by_class for row in members[:LABELS_PER_CLASS]}
    http_rows = [row for row in range(len(rows)) if row not in labeled][-round_count:]
    title = f"One label, {path.stem}, {len(rows):,} rows, {len(classes)} classes"

    cells = [name if row in labeled else None for row, name in enumerate(names)]
    parquet.write_table(pa.table({"vector": list(points), "label": cells}), file := io.BytesIO())
    page = browser.new_page(viewport=VIEWPORT)
    page.goto(server.url)
    upload(page, file.getvalue(), name="table.parquet")
    # Parquet rows are numbered from 0, and `get_selected_row` expects a header row.
    page_times = time_page_labels(page, lambda row: names[row + 2], round_count)
    table = send_request(server, "POST", "tables/read", file=file.getvalue(), cache=True)
    labels = {str(row): int(truth[row]) for row in labeled}
    request = {"points": table["cached_points"], "standardize": False, "top_k": TOP_CLASS_COUNT}

    def label_file_row(row: int) -> None:
        labels[str(row)] = int(truth[row])
        send_request(server, "POST", "propagate", labels=labels, **request)

    yield make_row(f"{title}, file", page_times, time_http_labels(label_file_row, http_rows))

    dataset, ids = f"datasets/{path.stem}", [str(row + 2) for row in range(len(rows))]
    send_request(server, "PUT", dataset)
    send_request(server, "POST", f"{dataset}/rows", ids=ids, points=points)
    send_request(server, "PATCH", f"{dataset}/labels", labels={ids[i]: names[i] for i in labeled})
    page = browser.new_page(viewport=VIEWPORT)
    page.goto(f"{server.url}/?dataset={path.stem}")
    wait_until_idle(page)
    page_times = time_page_labels(page, names.__getitem__, round_count)

    def label_dataset_row(row: int) -> None:
        send_request(server, "PATCH", f"{dataset}/labels", labels={ids[row]: names[row]})
        send_request(server, "POST", f"{dataset}/propagate", top_k=TOP_CLASS_COUNT)

    yield make_row(f"{title}, dataset", page_times, time_http_labels(label_dataset_row, http_rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", metavar="DIRECTORY", help="of .npz files with X and y")
    parser.add_argument("--only", metavar="NAME", nargs="+", help="spirals, or .npz file names")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    if (program := shutil.which("chromium")) is None:
        raise SystemExit("chromium is not on PATH.")
    names = arguments.only or ["spirals", *(["banking77", "clinc150"] * bool(arguments.embeddings))]

    def measure_set(name: str) -> Iterator[Row]:
        if name == "spirals":
            return measure_spirals(service.server, browser, arguments.rounds)
        path = Path(arguments.embeddings, f"{name}.npz")
        return measure_embeddings(service.server, browser, path, arguments.rows, arguments.rounds)

    with run_service(redis=False) as service, launch_chromium(program) as browser:
        print_table(HEADER, (row for name in names for row in measure_set(name)))


if __name__ == "__main__":
    main()
