"""cq's wall time beside condor_q's. The commands take turns, so that a busy spell of the machine hits them alike."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time

from benchmarks.rows import Row
from htcondor_medic.errors import MedicError
from htcondor_medic.lab.pool import Pool

SMALL_QUEUE = 1000
"""Up to this many jobs, the cost of starting counts; above it, the cost for each job."""
MOST_STARTS, MOST_RATIO = 5, 1.25


def measure(pool: Pool, jobs: int) -> list[Row]:
    """The pool runs the hooks, and holds that many jobs."""
    rows = []
    for view in ("-batch", "-nobatch"):
        work = f"`cq {view}`, {jobs:,} jobs"
        commands = (["cq", "-allusers", view], ["condor_q", "-allusers", view])
        if jobs <= SMALL_QUEUE:
            ours, theirs, start = map(
                statistics.median, wall_times(pool, 31, *commands, [sys.executable, "-c", "pass"])
            )
            baseline = f"`condor_q` {theirs * 1000:.0f} ms; a bare Python start {start * 1000:.0f} ms"
            target = f"at most `condor_q` plus {MOST_STARTS} starts"
            rows.append(Row(work, f"{ours * 1000:.0f} ms", baseline, target, ours <= theirs + MOST_STARTS * start))
        else:
            # Large listings fall at random into a quick and a slow kind, so that condor_q's median can be 1.3 times
            # its own. The quickest runs compare like with like.
            ours, theirs = map(min, wall_times(pool, 15, *commands))
            measured, target = f"{ours:.2f} s ({ours / theirs:.2f} times)", f"at most {MOST_RATIO} times"
            rows.append(Row(work, measured, f"`condor_q` {theirs:.2f} s", target, ours <= MOST_RATIO * theirs))
    return rows


def wall_times(pool: Pool, rounds: int, *commands: list[str]) -> list[tuple[float, ...]]:
    """Each command's, after one round that warms the caches."""
    times = [[_wall_time(pool, command) for command in commands] for _ in range(rounds + 1)]
    return list(zip(*times[1:]))


def _wall_time(pool: Pool, command: list[str]) -> float:
    start = time.perf_counter()
    done = subprocess.run(pool.command(*command), env=pool.environment, capture_output=True)
    elapsed = time.perf_counter() - start
    if done.returncode or b"diagnoses are missing" in done.stderr:  # a cq that gave up its part would seem fast
        raise MedicError(f"{' '.join(command)} did not do all its work: {done.stderr.decode(errors='replace')}")
    return elapsed
