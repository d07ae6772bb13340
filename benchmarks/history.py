"""`condor_medic history` over a year of 100,000 incidents, beside the bare import of the bindings."""

from __future__ import annotations

import json
import random
import statistics
import sys
import time
from pathlib import Path

from benchmarks.rows import Row
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.lab import release
from htcondor_medic.lab.pool import Pool
from htcondor_medic.publish.pool import problem_to_dict
from htcondor_medic.store.history import FILE_NAME, Incident, Lost, RecordedAction, recording
from tests.unit.pool_ads import slot, view_of

INCIDENTS, HOSTS, YEAR = 100_000, 3125, 365 * 86400
RUNS = 9


def measure() -> list[Row]:
    with Pool(release.debian("25")) as pool:
        path = pool.folder / "log/medic/watcher" / FILE_NAME
        path.parent.mkdir(parents=True)
        _fill(path)
        year = ("condor_medic", "history", "--since", "365d")
        listed = len(json.loads(pool.run(*year, "--json").stdout)["incidents"])
        if listed != INCIDENTS or f" {INCIDENTS:,} incidents" not in pool.run(*year).stdout:
            raise MedicError(f"condor_medic history lists {listed} of {INCIDENTS} incidents, or sums up fewer")
        commands = [(sys.executable, "-c", "import htcondor2"), year, (*year, "--json")]
        rounds = [[_seconds(pool, command) for command in commands] for _ in range(RUNS)]
        size = path.stat().st_size / 2**20
    bare, *ours = map(statistics.median, zip(*rounds))
    works = f"`history`, a year of {INCIDENTS:,} incidents in {size:.0f} MiB", "`history --json`, the same"
    baseline = f"`import htcondor2`: {bare:.3f} s"
    return [
        Row(work, f"{seconds:.2f} s ({seconds / bare:.1f} times)", baseline, "under 5 times", seconds < 5 * bare)
        for work, seconds in zip(works, ours)
    ]


def _seconds(pool: Pool, command: tuple[str, ...]) -> float:
    start = time.perf_counter()
    pool.run("sh", "-c", 'exec "$@" >/dev/null', "sh", *command)
    return time.perf_counter() - start


def _fill(path: Path) -> None:
    """Through the watcher's own recorder, with every fault's causes and words, on any of the hosts."""
    chance, now = random.Random(1), int(time.time())
    findings = []
    for fault in FAULTS.values():
        for name, cause in fault.causes.items():
            words = dict(zip(("MedicReason", "MedicAdvice"), cause.outline()))
            findings.append(
                json.dumps(problem_to_dict(view_of(slots=[slot("@@", fault.name, name, **words)]).problems[0]))
            )
    with recording(path) as history:
        for number in range(INCIDENTS):
            host, seconds = f"ep{chance.randrange(HOSTS)}.example.org", chance.randrange(300, 7200)
            since, hours = now - YEAR + number * (YEAR - 7200) // INCIDENTS + 3600, seconds / 3600
            incident = Incident(json.loads(chance.choice(findings).replace("@@", host)), since, since + seconds)
            incident.until = min(now, since + seconds)
            incident.lost = Lost(slots=1, cores=32, core_hours=32 * hours, jobs=9, gpus=1, gpu_hours=hours)
            incident.owners = {f"user{chance.randrange(500)}": 9}
            if number % 4 == 0:
                text = f"vacate slot1_1@{host}: the slot is free"
                incident.actions = [
                    RecordedAction(time=since + 300, daemon="startd", host=host, text=text, certain=True)
                ]
            history.save(incident)
        history.followed(ended_after=now)
        history.prune(now)
