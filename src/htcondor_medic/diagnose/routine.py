"""The log lines of things going well: they say where a job runs, whose log it is, and when a trouble has ended."""

from __future__ import annotations

import functools

from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.diagnose.fault import Messages
from htcondor_medic.logs.history import Attempt, Ledger, Line

LOG = Messages()

PEER = r'(?:(?P<slot>[^\s<>("@]+@[^\s<>,"]+)(?![^\s<>,"]) ?)?"?(?P<address><[^>]*>)?'
"""How logs name a slot: "slot1@host <address>". Older ones give only the address."""

AT_ONCE = 5
"""A job that exits with an error within so many seconds may never really have run."""

_ANCHORS = 500

parse_address = functools.lru_cache(maxsize=4096)(Address.parse)


def peer_host(ledger: Ledger, found: dict[str, str]) -> str | None:
    """The host in a match of `PEER`. Its name is learnt, for the lines that give only its address."""
    address = parse_address(found.get("address", ""))
    name = host_of(found["slot"]).rstrip(".:") if "slot" in found else address.alias if address else None
    if not address:
        return name
    if name and not address.brokered and ledger.notes.get(("names", address.ip)) != name:
        ledger.jot("names", address.ip, name)
    return name or host_at(ledger, address.ip)


def host_at(ledger: Ledger, ip: str) -> str:
    return str(ledger.notes.get(("names", ip), ip))


@LOG.on("STARTING UP", r"\(CONDOR_(?P<daemon>\w+)\) STARTING UP")
def _started(ledger: Ledger, line: Line, found: dict[str, str]) -> bool:
    ledger.jot(line.log, "started", [line.time])
    return found["daemon"] in ("SHADOW", "STARTER")  # one starts for every job, and no rule asks when


@LOG.on("DaemonCore: command socket at", r"socket at (?P<address><[^>]*>)")
@LOG.on("DaemonCore: Command Socket at", r"Socket at (?P<address><[^>]*>)")
@LOG.on("Received match <", r"match (?P<address><[^>]*>)")
def _own_address(ledger: Ledger, line: Line, found: dict[str, str]) -> bool:
    if ledger.recall(line, "host"):
        return True
    ledger.jot(line.log, "host", peer_host(ledger, found))
    return False


def _anchor(ledger: Ledger, line: Line, side: str, job: str, host: str | None) -> None:
    """Keeps a few moments that both hosts log, to compare their clocks by."""
    anchors = ledger.notes.setdefault(("anchors", side), [])
    if not ledger.live and line.time is not None and len(anchors) < _ANCHORS:
        anchors.append((job, line.time, line.log, host))


@LOG.on("Remote job ID is", r"ID is (?P<job>\d{1,10}\.\d{1,10})")
def _activated(ledger: Ledger, line: Line, found: dict[str, str]) -> bool:
    _anchor(ledger, line, "startd", found["job"], None)
    return ledger.live or len(ledger.notes["anchors", "startd"]) >= _ANCHORS


def begin(ledger: Ledger, line: Line, host: str | None) -> None:
    if line.job:
        ledger.begin(line, line.job, host)
        if line.writer != "job":
            _anchor(ledger, line, "shadow", line.job, host)


@LOG.on("Job executing on host", r"host: ?(?P<address><[^>]*>)?(?:.*?SlotName: (?P<slot>[^\s@]+@\S+))?")
def _executing(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    begin(ledger, line, peer_host(ledger, found))


@LOG.on("terminated: exited with status", r"status (?P<status>\d{1,9})")
@LOG.on("terminated: killed by signal")
@LOG.on("is being put back in the job queue", r"OnExitRemove(?P<status>.*JobMaxRetries)?")
@LOG.on("Job terminated.", r"terminated\.(?:.*?return value (?P<status>\d{1,9}))?")
def _terminated(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """A job that max_retries puts back has failed, though the line does not give its status."""
    attempt, job = ledger.finish(line), line.job
    if not job:
        return
    _clear(ledger, line.log, job, line.time)
    if not attempt:
        return
    ran = line.time - attempt.time if line.time is not None and attempt.time is not None else None
    if found.get("status", "0") == "0" or (ran is not None and ran > AT_ONCE):
        ledger.succeed(job, attempt)
    elif ran is not None and attempt.host:
        ledger.note(line, "BlackHole", "JobsExitAtOnce", attempt.host, job=job, attempt=attempt)


@LOG.on("Job was held.")
@LOG.on("going into Hold state")
def _held(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """An error that puts its job on hold is out in the open, and no longer ours to report."""
    ledger.finish(line)
    for streak in ledger.of_job(line.log, line.job or ""):
        failures = streak.jobs[line.job or ""]
        just_now = line.time is None or failures.last is None or abs(line.time - failures.last) <= 5
        if streak.fault == "ShadowException":
            failures.done = True
            if just_now:
                ledger.retract(streak.key, line.job)


@LOG.on("Job was aborted")
@LOG.on("Job was evicted.")
def _left(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.finish(line)


def settle(ledger: Ledger, now: float, at_least: float) -> None:
    """Counts an attempt as a success once it has lasted well beyond those that failed."""
    longest_at: dict[str | None, float] = {}
    for streak in ledger.of("LostStarter", "ShadowException", "BlackHole"):
        longest_at[streak.host] = max(streak.longest, longest_at.get(streak.host, 0))
    for (log, job), attempt in list(ledger.attempts.items()):
        longest = max([longest_at.get(attempt.host, 0), *(streak.longest for streak in ledger.of_job(log, job))])
        if attempt.time is not None and now - attempt.time > max(at_least, 2 * longest + 2):
            if attempt.tick >= 0:
                ledger.succeed(job, attempt)
                _clear(ledger, log, job, attempt.time)
            ledger.attempts[log, job] = Attempt(attempt.host, attempt.time, -1)
            if now - attempt.time > 3600:
                del ledger.attempts[log, job]


def _clear(ledger: Ledger, log: str, job: str, time: float | None) -> None:
    for streak in ledger.of_job(log, job):
        streak.jobs[job].done = True
        # A live streak outlasts its jobs, since it may yet show its host to be a black hole.
        if not ledger.live and all(failures.done for failures in reversed(streak.jobs.values())):
            ledger.end(streak, time)
