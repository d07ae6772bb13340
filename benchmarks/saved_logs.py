"""`condor_medic diagnose` over a busy pool's logs, beside `grep -cE` with the same key phrases."""

from __future__ import annotations

import itertools
import json
import os
import random
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Set
from pathlib import Path

from benchmarks.meters import Cost, cost_of
from benchmarks.rows import Row
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import MESSAGES

RUNS = 5
MOST_RATIO, MOST_MIB = 10, 150
ROTATE_AT = 10 << 20
"""HTCondor's default for MAX_DEFAULT_LOG."""
HOSTS, BAD_HOST = 400, 13

_HEALTHY = {
    "SchedLog": """\
(pid:3842) Activity on stashed negotiator socket: <10.0.0.1:9618>
(pid:3842) Using negotiation protocol: NEGOTIATE
(pid:3842) Starting add_shadow_birthdate({job})
(pid:3842) Started shadow for job {job} on {slot} {address} for {user}, (shadow pid = {pid})
(pid:3842) Number of Active Workers 0
(pid:3842) Shadow pid {pid} for job {job} reports job exit reason 100.
(pid:3842) Match record ({slot} {address} for {user}, {job}) deleted
(pid:3842) Completed RELEASE_CLAIM to startd {slot} {address} for {user}""",
    "ShadowLog": """\
******************************************************
** condor_shadow (CONDOR_SHADOW) STARTING UP
** /usr/sbin/condor_shadow
** SubsystemInfo: name=SHADOW type=SHADOW(5) class=DAEMON(1)
** Configuration: subsystem:SHADOW local:<NONE> class:DAEMON
** $CondorVersion: 25.0.1 2025-09-29 BuildID: 836930 $
** PID = {pid}
******************************************************
Using config source: /etc/condor/condor_config
config Macros = 92, Sorted = 92, StringBytes = 2914, TablesBytes = 1520
Daemon Log is logging: D_ALWAYS D_ERROR D_STATUS
SharedPortEndpoint: waiting for connections to named socket shadow_3842_fab5_{pid}
DaemonCore: command socket at <10.0.0.2:9618?addrs=10.0.0.2-9618&alias=ap.example.org&noUDP&sock=shadow_{pid}>
Initializing a VANILLA shadow for job {job}
({job}) ({pid}): LIMIT_DIRECTORY_ACCESS = <unset>
({job}) ({pid}): Request to run on {slot} {address} was ACCEPTED
({job}) ({pid}): File transfer completed successfully.
({job}) ({pid}): Job {job} terminated: exited with status 0
({job}) ({pid}): Reporting job exit reason 100 and attempting to fetch new job.
({job}) ({pid}): **** condor_shadow (condor_SHADOW) pid {pid} EXITING WITH STATUS 100""",
    "StartLog": """\
{name}: New dSlot of type 1 allocated
{name}: Request accepted.
{name}: Remote owner is {user}@example.org
{name}: State change: claiming protocol successful
{name}: Changing state: Owner -> Claimed
{name}: Got activate_claim request from shadow (10.0.0.2)
{name}: Remote job ID is {job}
{name}: Got universe "VANILLA" (5) from request classad
{name}: State change: claim-activation protocol successful
{name}: Changing activity: Idle -> Busy
{name}: Called deactivate_claim_forcibly()
Starter pid {pid} exited with status 0
{name}: State change: starter exited
{name}: Changing activity: Busy -> Idle
{name}: State change: received RELEASE_CLAIM command
{name}: Changing state and activity: Claimed/Idle -> Preempting/Killing
{name}: State change: No preempting claim, returning to owner
{name}: Changing state and activity: Preempting/Killing -> Owner/Idle
{name}: State change: IS_OWNER is false
{name}: Changing state: Owner -> Unclaimed
{name}: Slot {name} no longer needed, deleting""",
    "StarterLog.slot1_1": """\
(pid:{pid}) ******************************************************
(pid:{pid}) ** condor_starter (CONDOR_STARTER) STARTING UP
(pid:{pid}) ** /usr/sbin/condor_starter
(pid:{pid}) ** SubsystemInfo: name=STARTER type=STARTER(7) class=DAEMON(1)
(pid:{pid}) ** Configuration: subsystem:STARTER local:slot_type_1 class:DAEMON
(pid:{pid}) ** $CondorVersion: 25.0.1 2025-09-29 BuildID: 836930 $
(pid:{pid}) ** PID = {pid}
(pid:{pid}) ******************************************************
(pid:{pid}) Using config source: /etc/condor/condor_config
(pid:{pid}) config Macros = 94, Sorted = 93, StringBytes = 2980, TablesBytes = 3440
(pid:{pid}) Daemon Log is logging: D_ALWAYS D_ERROR D_STATUS
(pid:{pid}) SharedPortEndpoint: waiting for connections to named socket {name}_3815_fab5_{pid}
(pid:{pid}) DaemonCore: command socket at {address}
(pid:{pid}) DaemonCore: private command socket at {address}
(pid:{pid}) Communicating with shadow <10.0.0.2:9618?addrs=10.0.0.2-9618&alias=ap.example.org&noUDP&sock=shadow_{pid}>
(pid:{pid}) Submitting machine is "ap.example.org"
(pid:{pid}) setting the orig job name in starter
(pid:{pid}) setting the orig job iwd in starter
(pid:{pid}) Chirp config summary: IO false, Updates false, Delayed updates true.
(pid:{pid}) Initialized IO Proxy.
(pid:{pid}) Done setting resource limits
(pid:{pid}) File transfer completed successfully.
(pid:{pid}) Job {job} set to execute immediately
(pid:{pid}) Starting a VANILLA universe job with ID: {job}
(pid:{pid}) IWD: /var/lib/condor/execute/dir_{pid}/scratch
(pid:{pid}) Output file: /var/lib/condor/execute/dir_{pid}/scratch/_condor_stdout
(pid:{pid}) Renice expr "0" evaluated to 0
(pid:{pid}) Running job as user {user}
(pid:{pid}) About to exec /var/lib/condor/execute/dir_{pid}/scratch/simulate.sh --seed {pid}
(pid:{pid}) Create_Process succeeded, pid={pid}
(pid:{pid}) Process exited, pid={pid}, status=0
(pid:{pid}) All jobs have exited... starter exiting
(pid:{pid}) **** condor_starter (condor_STARTER) pid {pid} EXITING WITH STATUS 0""",
    "NegotiatorLog": """\
    Request {job}: autocluster 7 (request count 1 of 40)
      Matched {job} {user}@example.org <10.0.0.2:9618?addrs=10.0.0.2-9618&noUDP> preempting none {address} {slot}
      Successfully matched with {slot}""",
}
_REFUSED = """\
(pid:3842) attempt to connect to {address} failed: Connection refused (connect errno = 111).
(pid:3842) Failed to send REQUEST_CLAIM to startd {slot} {address} for {user}: SECMAN:2003:TCP connection failed.
(pid:3842) Match record ({slot} {address} for {user}, {job}) deleted"""
_EVENTS = """\
000 ({job}.000) {day} Job submitted from host: <10.0.0.2:9618?addrs=10.0.0.2-9618&noUDP&sock=schedd_3815_fab5>
...
001 ({job}.000) {day} Job executing on host: {address}
\tSlotName: {slot}
\tCondorScratchDir = "/var/lib/condor/execute/dir_{pid}/scratch"
\tCpus = 1
\tMemory = 2048
...
006 ({job}.000) {day} Image size of job updated: 41068
\t41  -  MemoryUsage of job (MB)
\t41068  -  ResidentSetSize of job (KB)
...
005 ({job}.000) {day} Job terminated.
\t(1) Normal termination (return value 0)
\t\tUsr 0 00:02:01, Sys 0 00:00:15  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t\tUsr 0 00:02:01, Sys 0 00:00:15  -  Total Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage
\t1320  -  Run Bytes Sent By Job
\t1630  -  Run Bytes Received By Job
\t1320  -  Total Bytes Sent By Job
\t1630  -  Total Bytes Received By Job
\tPartitionable Resources :    Usage  Request Allocated
\t   Cpus                 :     0.98        1         1
\t   Disk (KB)            :       45     1024      1024
\t   Memory (MB)          :       41     2048      2048
...
"""
_HELD = """\
012 ({job}.000) {day} Job was held.
\tError from {slot}: Job has gone over cgroup memory limit of 2048 megabytes. Last measured usage: 2040 megabytes.
\tCode 34 Subcode 102
...
"""
_FAILS_THEN_MOVES = """\
{time} ({job}) (7): Request to run on slot1@ep13.example.org <10.1.0.14:9618> was ACCEPTED
{time} ({job}) (7): ERROR "Error from slot1@ep13.example.org: no image" at line 5 in file pseudo_ops.cpp
{time} ({job}) (8): Request to run on {slot} {address} was ACCEPTED
{time} ({job}) (8): Job {job} terminated: exited with status 0
"""
_DIAGNOSE = (sys.executable, "-m", "htcondor_medic", "diagnose", "--json")


def measure(size: int = 10**9) -> list[Row]:
    """Times are CPU times, with the files in the page cache. grep runs in the C locale, where it is fastest."""
    return [
        *_beside_grep("logs", write_logs, size, {("ClaimFailure", f"ep{BAD_HOST}.example.org")}),
        *_beside_grep("one event log", write_event_log, size, {"Held", "Failed", "Succeeded"}),
        _growth("4,000 and 40,000 jobs that each fail on one host and finish on another", write_moving_jobs, 4000),
        _growth("5 and 50 MB of blank lines in a log", write_blank_lines, 5 * 10**6),
    ]


def _growth(work: str, write: Callable[[Path, int], None], amount: int) -> Row:
    times = []
    for factor in (1, 10):
        with tempfile.TemporaryDirectory(prefix="medic-logs-") as folder:
            write(Path(folder), factor * amount)
            costs = [_cost(*_DIAGNOSE, folder) for _ in range(RUNS)]
        if unchecked := json.loads(costs[-1].output)["unchecked"]:
            raise MedicError(f"diagnose did not read it all: {unchecked}")
        times.append(statistics.median(cost.cpu for cost in costs))
    ratio = times[1] / times[0]
    measured = f"{times[0]:.1f} and {times[1]:.1f} s ({ratio:.1f} times)"
    return Row(
        f"`condor_medic diagnose`, {work}", measured, "10 times the work", "no faster than the work", ratio <= 10
    )


def _beside_grep(what: str, write: Callable[[Path, int], None], size: int, expected: Set[object]) -> list[Row]:
    phrases = "|".join(re.sub(r"[][().*+?{}|^$\\]", r"\\\g<0>", message.phrase) for message in MESSAGES.messages)
    with tempfile.TemporaryDirectory(prefix="medic-logs-") as folder:
        write(Path(folder), size)
        turns = [(_cost("grep", "-rcE", phrases, folder).cpu, *_cost(*_DIAGNOSE, folder)[1:]) for _ in range(RUNS)]
    greps, diagnoses, peaks, outputs = zip(*turns)
    theirs, ours, mib = statistics.median(greps), statistics.median(diagnoses), max(peaks)
    report = json.loads(outputs[-1])
    found = {(finding["fault"], finding["host"]) for finding in report["findings"]}
    found = found or {answer["diagnosis"] for answer in report["answers"]}
    if found != expected or report["unchecked"]:
        raise MedicError(f"diagnose did not find just what the logs hold: {found} {report['unchecked']}")
    work, ratio = f"`condor_medic diagnose`, {size / 1e6:,.0f} MB of {what}", ours / theirs
    measured, baseline = f"{ours:.1f} s ({ratio:.1f} times)", f"`grep -cE` {theirs:.2f} s"
    return [
        Row(work, measured, baseline, f"at most {MOST_RATIO} times", ratio <= MOST_RATIO),
        Row(f"{work}: peak memory", f"{mib:.0f} MiB", "", f"under {MOST_MIB} MiB", mib < MOST_MIB),
    ]


def write_logs(folder: Path, size: int) -> None:
    """Five daemons' logs, rotated as HTCondor does it, and an event log. One host refuses every connection."""
    written, rotations = 0, itertools.count(time.mktime((2025, 3, 1, 0, 0, 0, 0, 0, -1)))
    for batch in _batches():
        for name, text in batch.items():
            with (folder / name).open("a") as file:
                written += file.write(text)
                full = file.tell() > ROTATE_AT and name in _HEALTHY
            if full:
                (folder / name).rename(folder / time.strftime(f"{name}.%Y%m%dT%H%M%S", time.localtime(next(rotations))))
        if written >= size:
            return


def write_event_log(folder: Path, size: int) -> None:
    """One job in a hundred fails, and one in a thousand is held."""
    fails, is_held = _EVENTS.replace("value 0", "value 1"), _EVENTS[: _EVENTS.index("005 (")] + _HELD
    chance = random.Random(2)
    with (folder / "jobs.log").open("w") as file:
        for facts in _jobs():
            size -= file.write(chance.choices([_EVENTS, fails, is_held], [989, 10, 1])[0].format_map(facts))
            if size <= 0:
                return


def write_moving_jobs(folder: Path, count: int) -> None:
    """The first job fails and is never seen again, so the host's series of failures never ends."""
    texts = [_FAILS_THEN_MOVES.format_map(facts) for facts in itertools.islice(_jobs(), count)]
    (folder / "ShadowLog").write_text("".join([*texts[0].splitlines(True)[:2], *texts[1:]]))


def write_blank_lines(folder: Path, size: int) -> None:
    """A line of the log stands among every hundred thousand."""
    line = "03/01/25 10:00:00 (pid:3842) Number of Active Workers 0"
    (folder / "SchedLog").write_text((line + "\n" * 10**5) * (size // 10**5))


def _batches() -> Iterator[dict[str, str]]:
    """What each log gains from a cluster of a hundred jobs."""
    stamped = {name: re.sub("(?m)^", "{time} ", lines) + "\n" for name, lines in {**_HEALTHY, "": _REFUSED}.items()}
    refused, jobs = stamped.pop(""), _jobs()
    while True:
        texts: dict[str, list[str]] = {name: [] for name in (*stamped, "jobs.log")}
        for facts in itertools.islice(jobs, 100):
            templates = {"SchedLog": refused} if facts["host"] == BAD_HOST else {**stamped, "jobs.log": _EVENTS}
            for log, template in templates.items():
                texts[log].append(template.format_map(facts))
        yield {log: "".join(parts) for log, parts in texts.items()}


def _jobs() -> Iterator[dict[str, object]]:
    """Clusters of a hundred jobs, one starting every second."""
    chance = random.Random(1)
    for cluster in itertools.count(1000):
        for proc in range(100):
            host, name = chance.randrange(HOSTS), f"slot1_{chance.randint(1, 64)}"
            ip, now = f"10.1.{host // 200}.{host % 200 + 1}", time.localtime(1_740_000_000 + cluster * 100 + proc)
            yield {
                "time": time.strftime("%m/%d/%y %H:%M:%S", now),
                "day": time.strftime("%Y-%m-%d %H:%M:%S", now),
                "job": f"{cluster}.{proc}",
                "pid": chance.randrange(1000, 4_000_000),
                "user": f"user{cluster % 30}",
                "host": host,
                "name": name,
                "slot": f"{name}@ep{host}.example.org",
                "address": f"<{ip}:9618?addrs={ip}-9618&alias=ep{host}.example.org&noUDP&sock=startd_3815_fab5>",
            }


def _cost(*command: str) -> Cost:
    return cost_of(command, statuses=range(4), env={**os.environ, "LC_ALL": "C"})
