"""Jobs on three workers that are killed at random, through a proxy that loses Redis replies.

    python -m benchmarks.job_faults [--jobs 500] [--kills 12] [--seed 0]

The exit code is 1 if a job is lost, ends twice, or ends other than correct or as `worker_lost`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from tests.support.job_faults import run_jobs_under_faults
from tests.support.processes import Deployment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Deployment(Path(directory)) as deployment:
        report = run_jobs_under_faults(deployment, options.jobs, 3, options.kills, options.seed)
    rows = [
        ("Redis replies dropped", report.dropped_reply_count),
        ("Workers killed", report.kill_count),
        ("Jobs that lost a worker", report.retried_count),
        *((f"Jobs that ended as: {name}", count) for name, count in report.outcomes.most_common()),
    ]
    print_table(("Event", "Count"), rows)
    sys.exit(0 if report.outcomes.keys() <= {"correct", "worker_lost"} else 1)


if __name__ == "__main__":
    main()
