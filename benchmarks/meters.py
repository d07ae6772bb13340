"""How time, CPU and memory are measured."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float
    """Of the process and its children."""
    mebibytes: float
    """The largest resident size of any one of them."""
    output: str


def cost(pool, *command, user="condor", **variables):
    """Of a command that must succeed, in a pool."""
    return cost_of(pool.command(*command, user=user), env={**pool.environment, **variables}, cwd=pool.work)


def cost_of(command, statuses=(0,), **options):
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as peak:
        # A child's peak starts at its parent's size, so the small GNU time stands between.
        line = ["/usr/bin/time", "-q", "-f", "%M", "-o", peak.name, *command]
        started = time.monotonic()
        child = subprocess.Popen(line, stdout=output, **options)
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        assert child.returncode in statuses, command
        output.seek(0)
        return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024, output.read())


def hook(pool, role, **knobs):
    """One pass, as cron would run it, at the default period and with a state folder of its own."""
    knobs = {"MEDIC_PERIOD": 60, "MEDIC_GRACE": 120, "MEDIC_STATE_DIR": pool.work / "state", **knobs}
    variables = {f"_CONDOR_{name}": str(value) for name, value in knobs.items()}
    return cost(pool, sys.executable, "-I", "-m", "htcondor_medic.hooks", role, **variables)


def typical(run, times=5):
    """Each figure's median."""
    costs = [run() for _ in range(times)]
    return Cost(*(statistics.median(each[at] for each in costs) for at in range(3)), costs[-1].output)


def daemon_cpu(pid, work, times=5):
    """The mean CPU that a daemon and its forked workers spend on some work."""

    return daemons_cpu([pid], lambda: [work() for _ in range(times)])[0] / times


def daemons_cpu(pids, work):
    """The CPU that each of these daemons and its forked workers spend while some work is done once."""

    def spent():
        time.sleep(1)  # for the workers to be reaped
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
        return [sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") for fields in stats]

    before = spent()
    work()
    return [after - earlier for earlier, after in zip(before, spent())]


def peak_of_tree(pid, until, seconds=300):
    """The most memory, in MiB, that a process and its descendants had together, sampled until a condition holds."""

    def kibibytes(pid):
        with contextlib.suppress(OSError, TypeError):  # it has just ended
            own = re.search(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
            return int(own) + sum(map(kibibytes, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
        return 0

    peak, end = 0, time.monotonic() + seconds
    while not until():
        assert time.monotonic() < end
        peak = max(peak, kibibytes(pid))
        time.sleep(0.01)
    return peak / 1024
