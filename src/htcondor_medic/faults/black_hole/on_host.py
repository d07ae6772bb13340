"""Whether this execute point is itself why its jobs fail at once.

The node cannot see how like jobs do elsewhere, so it takes that from their schedds, which it asks only after failures.

    HISTORY  ->  FAILED  ->  EVIDENCE  ->  OWN_FAILURES
"""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, Ad, integer, list_in, number, string
from htcondor_medic.condor.classads import plain, quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import Daemon
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.bad_host import AT_ONCE, FEWEST_HOST_FAILURES
from htcondor_medic.logs.attempts import KEPT_FOR, Failure
from htcondor_medic.logs.history_file import recent_jobs
from htcondor_medic.observe.context import PassContext, ProbeMemory
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.observe.slots import SLOTS

_JOB = (
    *("User", "GlobalJobId", "CompletionDate", "RemoteWallClockTime"),
    *("JobPid", "JobDuration", "ExitCode", "ExitSignal"),
)
_FEW_JOBS, _MANY_JOBS = 1 << 17, 4 << 20
"""Bytes of history, at about 4 kB a job."""
_BY_TWO_OWNERS = "the jobs of two owners prove it"
_WHAT, _MEMORY = "the jobs that fail at once here", "own_failures"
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
    has_lapsed: bool = False
    """The proof has just been dropped for its age."""


class _Evidence(NamedTuple):
    """What is read of a host that has failed several jobs in a row."""

    has_policy: bool
    broken: tuple[Failure, str] | None = None
    """A part of its set-up without which no job can start."""
    listed_by: Mapping[str, Sequence[Ad]] = {}
    """By schedd: the bad hosts that it lists."""


class _Memory(TypedDict, total=False):
    count_from: float
    """Failures that began before this are over."""
    reopened_at: float
    proof: Proof


def clear(memory: ProbeMemory, now: float) -> bool:
    """Forgets the failures so far, and says whether they had proven a fault."""
    own: _Memory = memory.of(_MEMORY)
    own["count_from"] = own["reopened_at"] = now
    return bool(own.pop("proof", None))


def is_proven(memory: ProbeMemory) -> bool:
    return "proof" in memory.of(_MEMORY)


def has_policy(config: Config) -> bool:
    """Whether the quarantine policy is in force. A later `START =` drops its clause."""
    return "MedicQuarantinedUntil" in config.get("START")


def _count_from(_: Observations, memory: _Memory) -> float:
    return memory.get("count_from", 0)


def _read_history(context: PassContext, seen: Observations) -> list[Run]:
    """The latest runs, back to one that went well."""
    if not (path := context.config.path("STARTD_HISTORY")):
        raise MedicError("STARTD_HISTORY is not set, so the jobs that have ended here cannot be read")
    history = recent_jobs(path, _JOB, _FEW_JOBS)
    runs = list(map(run_of, history.ads))
    if history.complete or any(run.well or run.ended < seen[COUNT_FROM] for run in runs):
        return runs
    return list(map(run_of, recent_jobs(path, _JOB, _MANY_JOBS).ads))


class _Failed(NamedTuple):
    runs: Sequence[Run]
    """Since a job last ran well."""
    need_evidence: bool


def _failed(seen: Observations, memory: _Memory) -> _Failed:
    """Gives the failures since a job last ran well. A job that has run well since the proof ends it."""
    now, runs = seen.now, seen[HISTORY]
    running = [number(slot, "JobStart") for slot in seen[SLOTS] if slot.get("Activity") in ("Busy", "Retiring")]
    good = good_starts(runs, running, now, seen.period)
    start = memory["count_from"] = min(now, max([memory.get("count_from", 0), *good]))
    if "proof" in memory and start >= memory["proof"]["since"]:
        del memory["proof"]
        memory["reopened_at"] = start
    failed = [run for run in runs if run.failed and run.began > start and 0 <= now + 1 - run.ended < KEPT_FOR]
    return _Failed(failed, "proof" not in memory and len(failed) >= FEWEST_HOST_FAILURES)


def _read_evidence(context: PassContext, seen: Observations) -> _Evidence:
    evidence, failed = _Evidence(has_policy(context.config)), seen[FAILED].runs
    if not seen[FAILED].need_evidence:
        return evidence
    if sum(not run.program_started for run in failed) >= FEWEST_HOST_FAILURES and (broken := _broken(context.config)):
        return evidence._replace(broken=broken)
    repeated = _repeated(failed)
    if len({owner for owner, _ in repeated}) < 2:
        return evidence
    return evidence._replace(listed_by=_ask(context, [schedd for _, schedd in repeated], failed))


def _judge(seen: Observations, memory: _Memory) -> NodeFailures:
    now, slots, failed, evidence = seen.now, seen[SLOTS], seen[FAILED].runs, seen[EVIDENCE]
    has_lapsed = "proof" in memory and not failed and abs(now - memory["proof"]["last_failure"]) > KEPT_FOR
    if has_lapsed:
        del memory["proof"]
    if found := evidence.broken or _by_two_owners(seen.host, failed, evidence.listed_by):
        since = min(run.began for run in failed)
        memory["proof"] = Proof(since=since, last_failure=0, failures=0, cause=found[0].value, evidence=found[1])
    if (proof := memory.get("proof")) and failed:
        proof["last_failure"], proof["failures"] = failed[-1].ended, max(proof["failures"], len(failed))
        if proof["evidence"] == _BY_TWO_OWNERS:
            proof["owners"] = sorted({*proof.get("owners", ()), *(run.owner for run in failed)})
    if now - memory.get("reopened_at", now) > KEPT_FOR:
        del memory["reopened_at"]
    in_use = (number(slot, "JobStart") for slot in slots if slot.get("Activity") != "Idle")
    is_quiet = proof and not any(began >= proof["last_failure"] for began in in_use)
    job_starts = max(integer(slot, "JobStarts") for slot in slots) if is_quiet else None
    return NodeFailures(proof, memory.get("reopened_at"), job_starts, evidence.has_policy, has_lapsed)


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


def _broken(config: Config) -> tuple[Failure, str] | None:
    """What keeps every job from starting. A full disk does not count, since one job can fill it."""
    execute, wrapper = config.path("EXECUTE"), config.of("starter").path("USER_JOB_WRAPPER")
    with contextlib.suppress(PermissionError):  # the starter has rights that the hook lacks
        if execute and (not _mode(execute) or os.statvfs(execute).f_flag & os.ST_RDONLY):
            return Failure.SCRATCH_DIR, f"its EXECUTE, {execute}, is missing or read-only"
        if wrapper and wrapper.is_absolute() and not _mode(wrapper) & 0o111:
            return Failure.STARTER_DIES, f"its USER_JOB_WRAPPER, {wrapper}, is missing or not executable"
    return None


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return 0


def _repeated(failed: Sequence[Run]) -> list[tuple[str, str]]:
    """Each owner and schedd with several failures here, those with the most first."""
    counts = Counter((run.owner, run.schedd) for run in failed)
    return [pair for pair, count in counts.most_common() if count >= FEWEST_HOST_FAILURES]


def _by_two_owners(
    host: str | None, failed: Sequence[Run], listed_by: Mapping[str, Sequence[Ad]]
) -> tuple[Failure, str] | None:
    """The cause and the proof, if the schedds confirm two owners' failures.

    Two owners' failures must each prove it alone, since an owner can make jobs fail on one host on purpose.
    """
    causes = {
        owner: Failure(entry["Cause"])
        for owner, schedd in _repeated(failed)
        for entry in listed_by.get(schedd, ())
        if entry.get("Host") == host and entry.get("Cause") in tuple(Failure)
        if owner in (_owner(str(user)) for user in list_in(entry, "Users"))
    }
    return (min(causes.values()), _BY_TWO_OWNERS) if len(causes) > 1 else None


def _ask(context: PassContext, schedds: Sequence[str], failed: Sequence[Run]) -> dict[str, list[Ad]]:
    """The bad hosts that each of these schedds lists."""
    names = list(dict.fromkeys(schedds))[:MAX_PEERS]
    ads = context.daemons.collector("Schedd", ("Name", "MyAddress"), f"member(Name, {quote(names)})")
    addresses = {string(ad, "MyAddress"): string(ad, "Name") for ad in ads}
    failures = Counter(run.schedd for run in failed if context.now.wall - run.ended < _RECENT)
    calls = {at: partial(_bad_hosts, address=at, failures=failures[name]) for at, name in addresses.items()}
    listed = {}
    for address, answer in context.daemons.ask(calls).items():
        if isinstance(answer, list):
            listed[addresses[address]] = answer
        else:
            context.mark_unchecked("why jobs fail at once here", f"the schedd {addresses[address]} could not be asked")
    return listed


def _bad_hosts(client: Client, address: str, failures: int) -> list[Ad]:
    """Reads a schedd's list of bad hosts.

    A schedd's ad may be minutes old, and its queue is not. But reading the queue costs the schedd far more.
    """
    ads = client.ads("Schedd", ("CondorVersion", "RecentJobsStarted", BAD_HOSTS_ATTRIBUTE), at=address)
    ads = [ad for ad in ads if BAD_HOSTS_ATTRIBUTE in ad]
    if ads and failures * _MOST_READERS >= integer(ads[0], "RecentJobsStarted"):
        schedd = Daemon(address, version=string(ads[0], "CondorVersion"))
        ads += client.jobs(schedd, (BAD_HOSTS_ATTRIBUTE,), f"{BAD_HOSTS_ATTRIBUTE} isnt undefined", 1)
    return [entry for ad in ads for entry in list_in(ad, BAD_HOSTS_ATTRIBUTE) if isinstance(entry, dict)]


def _owner(user: str) -> str:
    return plain(user.partition("@")[0])


COUNT_FROM = Judgement(_WHAT, _count_from, [], _MEMORY)
HISTORY = Probe(_WHAT, _read_history, [COUNT_FROM])
FAILED = Judgement(_WHAT, _failed, [SLOTS, HISTORY], _MEMORY)
EVIDENCE = Probe(_WHAT, _read_evidence, [FAILED])
OWN_FAILURES = Judgement(_WHAT, _judge, [SLOTS, FAILED, EVIDENCE], _MEMORY)
