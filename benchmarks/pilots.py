"""A schedd's state while 100,000 pilots a day come and go at 100 sites.

The pilots and their jobs are simulated. The hook's own code counts the attempts, remembers the sites, judges them and
encodes the state.
"""

from __future__ import annotations

import random
import time
from collections import defaultdict

from benchmarks.rows import Row
from htcondor_medic.faults.black_hole.sites import failing_sites, judge_sites
from htcondor_medic.logs.attempts import Failure
from htcondor_medic.logs.line import Line
from htcondor_medic.observe import pilot_sites
from htcondor_medic.store.state import State, encode

PILOTS_A_DAY, SITES, DAYS, PERIOD = 100_000, 100, 4, 300
JOBS_EACH, RUN, FAILURE_RATE, CLUSTER_SIZE = 3, 1200, 0.05, 1000
_LOG = ":shadow"


def measure() -> list[Row]:
    chance, state, memory = random.Random(1), State(), {}
    attempts, state.memory.by_probe[pilot_sites.MEMORY] = state.memory.history.attempts, memory
    due, alive, largest, slowest, jobs = defaultdict(list), {}, [0] * DAYS, 0.0, 0
    for now in range(0, DAYS * 86400, PERIOD):
        arrivals = range(now * PILOTS_A_DAY // 86400, (now + PERIOD) * PILOTS_A_DAY // 86400)
        alive.update(new := {f"node{at}.example.org": f"Site{chance.randrange(SITES)}" for at in arrivals})
        for host, job, left in [*due.pop(now, ()), *((host, None, JOBS_EACH) for host in new)]:
            if job:
                attempts.succeed((_LOG, job), job.partition(".")[0], now)
            if not left:
                del alive[host]
                continue
            jobs += 1
            started = f"{jobs // CLUSTER_SIZE}.{jobs % CLUSTER_SIZE}"
            attempts.begin((_LOG, started), started.partition(".")[0], now, host)
            if chance.random() < FAILURE_RATE:
                line = Line(
                    f"Job {started} terminated: exited with status 1",
                    _LOG,
                    "ShadowLog",
                    jobs,
                    now + 2,
                    True,
                    started,
                    "shadow",
                )
                attempts.failed(line, attempts.end(line), Failure.EXIT)
                started = None
            due[now + (RUN if started else PERIOD)].append((host, started, left - 1))
        attempts.decide(now + PERIOD, 30)
        attempts.expire(now + PERIOD, PERIOD)
        began = time.process_time()
        asked = pilot_sites.new_hosts(attempts, memory.get("sites", {}))
        found = pilot_sites.Listed({host: alive[host] for host in asked if host in alive})
        sites = memory["sites"] = pilot_sites.remembered(attempts, memory.get("sites", {}), asked, found)
        judge_sites(attempts, sites, failing_sites(attempts, sites), alive, now)
        slowest = max(slowest, time.process_time() - began)
        if now % 1800 == 0:
            largest[now // 86400] = max(largest[now // 86400], len(encode(state)))
    by_day = ", ".join(f"{size / 2**20:.1f}" for size in largest)
    return [
        Row(
            f"A schedd's state, with {PILOTS_A_DAY:,} simulated pilots a day at {SITES} sites",
            f"at most {by_day} MiB on days 1 to {DAYS}; the sites take at most {slowest:.2f} s of CPU a pass",
            "",
            "the last day within 5% of the second",
            largest[-1] <= 1.05 * largest[1],
        )
    ]
