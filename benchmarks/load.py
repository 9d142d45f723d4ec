"""Mixed requests from many clients, beside large graphs, dense sweeps and mis-estimated solves.

    python -m benchmarks.load [--seconds 75] [--clients 16] [--workers 1] [--embedded]

The exit code is 1 if a response is wrong or a 500, if a probe is slow, or if a process exceeds its
memory limits.
"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.harness import print_table, run_service
from benchmarks.load_clients import MIXED_SCENARIOS, Scenarios, run_client
from service.settings import GIB, MIB

LIMITS = {"memory_cache_bytes": 128 * MIB, "max_memory_bytes": 2 * GIB, "max_body_bytes": 64 * MIB}
FOUR_POINTS = {"labels": ["a", None, None, "b"], "epsilon": 1.5, "s": 1}
BACKGROUND_SCENARIOS = ["large_graph", "dense_sweep", *["misestimated_solve"] * 4]


def time_probe(url: str, is_solve: bool, deadline: float) -> list[float]:
    """Runs in its own process, so that the clients' threads do not affect its timings."""
    seconds: list[float] = []
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:
        while time.time() < deadline:
            start_time = time.perf_counter()
            if is_solve:  # on new points, so that it is never cached
                request = {"points": [len(seconds) + x for x in range(4)], **FOUR_POINTS}
                response = http.post("/v1/propagate", json=request).raise_for_status()
                assert response.json()["predictions"] == ["a", "a", "b", "b"]
            else:
                http.get("/healthz").raise_for_status()
            seconds.append(time.perf_counter() - start_time)
            time.sleep(0.1 if is_solve else 0.02)
    return seconds


def print_report(
    outcomes: Counter[str], health: list[float], solves: list[float], memory: np.ndarray
) -> bool:
    """`memory` has a column for each process, and the rows idle, peak and final."""
    rows = [(f"Requests: {name}", f"{count:,}") for name, count in sorted(outcomes.items())]
    for name, seconds in (("`/healthz`", health), ("Four-point solve", solves)):
        figures = " / ".join(f"{x:.0f}" for x in 1e3 * np.percentile(seconds, [50, 99, 100]))
        rows.append((f"{name}, ms: median / 99th percentile / maximum", figures))
    for index, column in enumerate(memory.T // MIB):
        name = f"Worker {index}" if index else "API process"
        rows.append((f"{name}, resident MiB: idle / peak / final", " / ".join(map(str, column))))
    print_table(("Measure", "Result"), rows)
    checks = {
        "a 500 or a wrong response": any("WRONG" in outcome for outcome in outcomes),
        "slow /healthz": np.percentile(health, 99) > 0.1 or max(health) > 0.5,
        "slow four-point solve": np.percentile(solves, 99) > 0.25,
        "memory beyond the limits": (memory[1] > memory[0] + sum(LIMITS.values())).any(),
    }
    for name in filter(checks.get, checks):
        print("Failed:", name, file=sys.stderr)
    return not any(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=75)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--graphs", type=int, default=300, help="stored and requested repeatedly")
    parser.add_argument("--embedded", action="store_true", help="no Redis and no workers")
    options = parser.parse_args()
    workers = 0 if options.embedded else max(options.workers, 1)
    mixes = [{name: 1.0} for name in BACKGROUND_SCENARIOS] + [MIXED_SCENARIOS] * options.clients
    with (
        run_service(
            redis=not options.embedded, workers=workers, cache_bytes="1GiB", **LIMITS
        ) as service,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as probe_pool,
        ThreadPoolExecutor(len(mixes)) as threads,
    ):
        processes = (service.server, *service.workers)
        # Both probe processes start, and import their modules, before the run.
        warm_ups = [probe_pool.submit(time_probe, service.url, False, 0) for _ in range(2)]
        idle = [process.get_memory() for process in processes]
        scenarios = Scenarios(service.url, options.graphs)
        for warm_up in warm_ups:
            warm_up.result()
        deadline = time.time() + options.seconds
        probes = [probe_pool.submit(time_probe, service.url, x, deadline) for x in (False, True)]
        runs = [
            threads.submit(run_client, service.url, scenarios, mix, seed, deadline)
            for seed, mix in enumerate(mixes)
        ]
        outcomes = sum((run.result() for run in runs), Counter())
        peak = [process.get_peak_memory() for process in processes]
        memory = np.array([idle, peak, [process.get_memory() for process in processes]])
        for process in processes:
            print(*(line for line in process.log.splitlines(True) if "traceback" in line), end="")
        sys.exit(0 if print_report(outcomes, probes[0].result(), probes[1].result(), memory) else 1)


if __name__ == "__main__":
    main()
