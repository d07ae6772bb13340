"""Whether this execute point is itself why its jobs fail at once.

The node cannot see how like jobs do elsewhere, so it takes that from their schedds, which it asks only after failures.
"""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, Ad, integer, number, string
from htcondor_medic.condor.classads import plain, quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.bad_host import FEWEST_HOST_FAILURES
from htcondor_medic.logs.attempts import AT_ONCE, KEPT_FOR, Failure
from htcondor_medic.logs.history_file import recent_jobs
from htcondor_medic.observe.context import PassContext, ProbeMemory
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.pool.values import list_in

_JOB = (
    *("User", "GlobalJobId", "CompletionDate", "RemoteWallClockTime"),
    *("JobPid", "JobDuration", "ExitCode", "ExitSignal"),
)
_FEW_JOBS, _MANY_JOBS = 1 << 17, 4 << 20
"""Bytes of history, at about 4 kB a job."""
_BY_TWO_OWNERS = "the jobs of two owners prove it"
_SENT_BY_STARTER = (9, 15)
_RECENT, _MOST_READERS = 1200, 200
"""A host reads a schedd's queue only if it has failed 1 in 200 of the jobs that the schedd started in 20 minutes."""


class Run(NamedTuple):
    """One starter's life, by this host's clock."""

    began: float
    ended: float
    owner: str
    """Without the domain, since one person may have an account on several access points."""
    schedd: str
    well: bool
    failed: bool
    """A job that was evicted or removed early has neither failed nor run well."""
    program_started: bool


class _Proof(TypedDict):
    since: float
    last_failure: float
    failures: int
    cause: str
    evidence: str


class Proof(_Proof, total=False):
    owners: list[str]
    """Those whose jobs have failed. It is absent where no job can be the cause."""


class NodeFailures(NamedTuple):
    proof: Proof | None
    reopened_at: float | None
    """When a job ran well after a proof, or the admin cleared it."""
    job_starts: int | None
    """The startd's count, if no job has started here since the last failure and is still running."""
    may_close: bool
    """The quarantine policy is in force."""


class _Memory(TypedDict, total=False):
    count_from: float
    """Failures that began before this are over."""
    reopened_at: float
    proof: Proof


def clear(memory: ProbeMemory, now: float) -> bool:
    """Forgets the failures so far, and says whether they had proven a fault."""
    own: _Memory = memory.of("own_failures")
    own["count_from"] = own["reopened_at"] = now
    return bool(own.pop("proof", None))


def is_proven(memory: ProbeMemory) -> bool:
    return "proof" in memory.of("own_failures")


def has_policy(config: Config) -> bool:
    """Whether the quarantine policy is in force. A later `START =` drops its clause."""
    return "MedicQuarantinedUntil" in config.get("START")


def _observe(context: PassContext, seen: Observations) -> NodeFailures:
    memory: _Memory = context.memory.of("own_failures")
    now, slots = context.now.wall, seen[SLOTS]
    runs = _recent_runs(context.config, memory.get("count_from", 0))
    running = [number(slot, "JobStart") for slot in slots if slot.get("Activity") in ("Busy", "Retiring")]
    good = good_starts(runs, running, now, context.settings.period)
    start = memory["count_from"] = min(now, max([memory.get("count_from", 0), *good]))
    failed = [run for run in runs if run.failed and run.began > start and 0 <= now + 1 - run.ended < KEPT_FOR]

    if (proof := memory.get("proof")) and start >= proof["since"]:
        clear(context.memory, start)
    elif proof and abs(now - proof["last_failure"]) > KEPT_FOR:
        del memory["proof"]
    if (proof := memory.get("proof")) and failed:
        proof["last_failure"], proof["failures"] = failed[-1].ended, max(proof["failures"], len(failed))
    elif len(failed) >= FEWEST_HOST_FAILURES and (found := _no_job_can_cause(context, failed) or _ask(context, failed)):
        memory["proof"] = Proof(
            since=min(run.began for run in failed),
            last_failure=failed[-1].ended,
            failures=len(failed),
            cause=found[0],
            evidence=found[1],
        )
    if (proof := memory.get("proof")) and proof["evidence"] == _BY_TWO_OWNERS:
        proof["owners"] = sorted({*proof.get("owners", ()), *(run.owner for run in failed)})
    if now - memory.get("reopened_at", now) > KEPT_FOR:
        del memory["reopened_at"]

    proof = memory.get("proof")
    in_use = (number(slot, "JobStart") for slot in slots if slot.get("Activity") != "Idle")
    quiet = proof and not any(began >= proof["last_failure"] for began in in_use)
    job_starts = max(integer(slot, "JobStarts") for slot in slots) if quiet else None
    return NodeFailures(proof, memory.get("reopened_at"), job_starts, has_policy(context.config))


def _recent_runs(config: Config, after: float) -> list[Run]:
    if not (path := config.path("STARTD_HISTORY")):
        raise MedicError("STARTD_HISTORY is not set, so the jobs that have ended here cannot be read")
    history = recent_jobs(path, _JOB, _FEW_JOBS)
    runs = list(map(run_of, history.ads))
    if history.complete or any(run.well or run.ended < after for run in runs):
        return runs
    return list(map(run_of, recent_jobs(path, _JOB, _MANY_JOBS).ads))


def run_of(ad: Ad) -> Run:
    """From an ad of the startd's history. `JobPid` is there if the job's program has started."""
    ended, started = number(ad, "CompletionDate"), "JobPid" in ad
    well = started and (ad.get("ExitCode") == 0 or number(ad, "JobDuration") > AT_ONCE)
    return Run(
        began=ended - number(ad, "RemoteWallClockTime"),
        ended=ended,
        owner=_owner(string(ad, "User")),
        schedd=string(ad, "GlobalJobId").partition("#")[0],
        well=well,
        failed=not well and ad.get("ExitSignal") not in _SENT_BY_STARTER,
        program_started=started,
    )


def good_starts(runs: Sequence[Run], running: Sequence[float], now: float, period: float) -> list[float]:
    """When the jobs that ran well began. One that still runs must have lasted much longer than those that failed."""
    longest = min(max((run.ended - run.began for run in runs if run.failed), default=0), 10 * AT_ONCE)
    good_after = max(min(period, AT_ONCE), 2 * longest + 2)
    return [*(run.began for run in runs if run.well), *(began for began in running if now - began > good_after)]


def _no_job_can_cause(context: PassContext, failed: Sequence[Run]) -> tuple[str, str] | None:
    """A full disk is not among these, since one job can fill it."""
    if sum(not run.program_started for run in failed) < FEWEST_HOST_FAILURES:
        return None
    execute, wrapper = context.config.path("EXECUTE"), context.config.of("starter").path("USER_JOB_WRAPPER")
    with contextlib.suppress(PermissionError):  # the starter has rights that the hook lacks
        if execute and (not _mode(execute) or os.statvfs(execute).f_flag & os.ST_RDONLY):
            return Failure.SCRATCH_DIR.value, f"its EXECUTE, {execute}, is missing or read-only"
        if wrapper and wrapper.is_absolute() and not _mode(wrapper) & 0o111:
            return Failure.STARTER_DIES.value, f"its USER_JOB_WRAPPER, {wrapper}, is missing or not executable"
    return None


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return 0


def _ask(context: PassContext, failed: Sequence[Run]) -> tuple[str, str] | None:
    """Two owners' failures must each prove it alone, since an owner can make jobs fail on one host on purpose."""
    counts = Counter((run.owner, run.schedd) for run in failed)
    repeated = [pair for pair, count in counts.most_common() if count >= FEWEST_HOST_FAILURES]
    if len({owner for owner, _ in repeated}) < 2:
        return None
    names = list(dict.fromkeys(schedd for _, schedd in repeated))[:MAX_PEERS]
    schedds = context.daemons.collector("Schedd", ("Name", "MyAddress"), f"member(Name, {quote(names)})")
    addresses = {string(ad, "MyAddress"): string(ad, "Name") for ad in schedds}
    causes: dict[str, str] = {}
    failures = Counter(run.schedd for run in failed if context.now.wall - run.ended < _RECENT)
    calls = {at: partial(_bad_hosts, address=at, failures=failures[name]) for at, name in addresses.items()}
    for address, answer in context.daemons.ask(calls).items():
        if not isinstance(answer, list):
            context.mark_unchecked("why jobs fail at once here", f"the schedd {addresses[address]} could not be asked")
            continue
        for entry in (entry for entry in answer if entry.get("Host") == context.host):
            owners = {_owner(str(user)) for user in list_in(entry, "Users")}
            causes.update({one: string(entry, "Cause") for one in owners if (one, addresses[address]) in repeated})
    known = [cause for cause in causes.values() if cause in tuple(Failure)]
    return (min(known), _BY_TWO_OWNERS) if len(known) > 1 else None


def _bad_hosts(client: Client, address: str, failures: int) -> list[Ad]:
    """A schedd's ad may be minutes old, and its queue is not. But reading the queue costs the schedd far more."""
    ads = client.ads("Schedd", ("CondorVersion", "RecentJobsStarted", BAD_HOSTS_ATTRIBUTE), at=address)
    ads = [ad for ad in ads if BAD_HOSTS_ATTRIBUTE in ad]
    if ads and failures * _MOST_READERS >= integer(ads[0], "RecentJobsStarted"):
        schedd = Daemon(address, version=string(ads[0], "CondorVersion"))
        ads += client.jobs(schedd, (BAD_HOSTS_ATTRIBUTE,), f"{BAD_HOSTS_ATTRIBUTE} isnt undefined", 1)
    return [entry for ad in ads for entry in list_in(ad, BAD_HOSTS_ATTRIBUTE) if isinstance(entry, dict)]


def _owner(user: str) -> str:
    return plain(user.partition("@")[0])


OWN_FAILURES = Probe("the jobs that fail at once here", _observe, needs=[SLOTS])
