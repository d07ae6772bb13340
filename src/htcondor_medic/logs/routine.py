"""The lines of no one fault: whose log it is, where a job runs, how it ends, and why a connection failed."""

from __future__ import annotations

import enum
import re

from htcondor_medic.attributes import cluster_of
from htcondor_medic.facts.bad_host import AT_ONCE
from htcondor_medic.facts.holds import host_can_cause
from htcondor_medic.logs.attempts import Failure
from htcondor_medic.logs.failures import MAX_JOBS
from htcondor_medic.logs.history import Eviction, JobStart, LogHistory, ShadowHold, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import (
    BY_ANY_DAEMON,
    BY_MASTER,
    BY_SCHEDD,
    BY_SHADOW,
    BY_STARTD,
    IN_EVENT_LOG,
    JOB_PREFIX,
    Messages,
)
from htcondor_medic.logs.notes import Topic, put_bounded

LOG = Messages()

CLIENT = r"(?P<address><[^>]*>|[\w.:\[\]]+)"
DENIED_TO = (
    rf" (?P<identity>.{{1,300}}?) from host {CLIENT} for (?:command (?P<command>\d+))?"
    r"(?:.*?access level (?P<level>\w+))?"
)
REQUEST_CLAIM = "442"
_MAX_JOB_STARTS, _MAX_HOLDS = 500, 20_000
DECIDE_EVERY = 256
"""In a saved log: so many attempts."""


class ConnectError(str, enum.Enum):
    REFUSED = "Reset"
    NO_ROUTE = "NoRoute"
    TIMED_OUT = "Dropped"
    OTHER = "Unknown"


STARTED: Topic[bool] = Topic("started")
OWN_HOST: Topic[str | None] = Topic("host")
CONNECT_ERROR: Topic[ConnectError] = Topic("connect")
"""About an IP address."""
REFUSED_BY_PEER: Topic[str] = Topic("refused by peer")
"""The key of the series that has the refusal. The next line says what the daemon was trying to do."""
MATCHED_IN_POOL: Topic[bool] = Topic("matched in")
"""About the collector of a pool that the schedd flocks to."""
NEGOTIATED_IN_POOL: Topic[float] = Topic("negotiated in")
"""About the same: when its negotiator last finished with the schedd."""
STOPPING: Topic[bool] = Topic("stopping")
"""About a pid: the master has told that daemon to stop."""
HAS_SUBMISSIONS: Topic[bool] = Topic("has submissions")
"""An event log has its jobs from their beginning."""
CAUGHT_SIGNAL: Topic[bool] = Topic("caught")
READ_TIMED_OUT: Topic[str] = Topic("timed out")
"""The host, or empty."""
AFTER_USERS_TEXT: Topic[bool] = Topic("after a user's text")
"""The lines that follow in this pass's part of the log may be that text, and not the daemon's own."""


@LOG.on(BY_ANY_DAEMON, "STARTING UP", before=r"\*\* \S+ \(CONDOR_(?P<daemon>\w+)\) ")
def _started(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    history.notes.remember(line, STARTED, True)
    return found["daemon"] in ("SHADOW", "STARTER")  # one starts for every job, and no rule asks when


@LOG.on(BY_ANY_DAEMON, "DaemonCore: command socket at", r" (?P<address><[^>]*>)")
@LOG.on(BY_ANY_DAEMON, "DaemonCore: Command Socket at", r" (?P<address><[^>]*>)")
@LOG.on(BY_STARTD, "Received match ", r"(?P<address><[^>]*>)")
def _own_address(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    if history.notes.recall(line, OWN_HOST):
        return True
    history.notes.remember(line, OWN_HOST, history.peer_host(found))
    return False


@LOG.on(BY_ANY_DAEMON, "attempt to connect to", r" (?:[^\s<]+ )?(?P<address><[^>]*>) ?failed(?P<error>.+)")
def _no_connection(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if address := parse_address(found["address"]):
        text, error = found["error"], ConnectError.OTHER
        if "refused" in text:
            error = ConnectError.REFUSED
        elif re.search("unreachable|No route", text):
            error = ConnectError.NO_ROUTE
        elif "timed out" in text:  # HTCondor retries a missing route until it times out
            retried = history.notes.recall(line, CONNECT_ERROR, address.ip, within=60) == ConnectError.NO_ROUTE
            error = ConnectError.NO_ROUTE if retried else ConnectError.TIMED_OUT
        history.notes.remember(line, CONNECT_ERROR, error, address.ip)


@LOG.on(
    BY_ANY_DAEMON,
    "timeout reading",
    r" (?:buffer|\d+ bytes from(?:[^<]{0,200}(?P<address><[^>]*>))?)",
    before=r"condor_read\(\): ",
    saved_only=True,
)
def _read_timed_out(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, READ_TIMED_OUT, history.peer_host(found) or "")


@LOG.on(BY_MASTER, "Sent SIG", r"(?:TERM|QUIT|KILL) to \S+ \(pid (?P<pid>\d+)\)")
def _asked_to_stop(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, STOPPING, True, found["pid"])


@LOG.on(BY_ANY_DAEMON, "Caught signal", saved_only=True)
def _caught_signal(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, CAUGHT_SIGNAL, True)


@LOG.on(IN_EVENT_LOG, "Job submitted from host", saved_only=True)
def _submitted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, HAS_SUBMISSIONS, True)


@LOG.on(BY_SCHEDD, "SetAttribute received invalid attribute")
@LOG.on(BY_SCHEDD, "WriteUserLog::initialize")
def _users_text(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    """Notes that a user's text may follow.

    With these the schedd quotes a reason, an attribute or a file name that has a newline in it.
    """
    if history.live:
        history.notes.remember(line, AFTER_USERS_TEXT, True)


@LOG.on(BY_STARTD, "Remote job ID is", r" (?P<job>\d{1,10}\.\d{1,10})", saved_only=True)
def _activated(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    starts = history.job_starts["startd"]
    if line.time is not None and len(starts) < _MAX_JOB_STARTS:
        starts.append(JobStart(found["job"], line.time, line.log, None))
    return len(starts) >= _MAX_JOB_STARTS


@LOG.on(IN_EVENT_LOG, "Job executing on host", r": ?(?P<address><[^>]*>)?(?:.*?SlotName: (?P<slot>[^\s@]+@\S+))?")
def _executing(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    begin_attempt(history, line, history.peer_host(found))


def begin_attempt(history: LogHistory, line: Line, host: str | None) -> None:
    if not line.job:
        return
    history.attempts.begin((line.log, line.job), cluster_of(line.job), line.time, host)
    history.holds.pop((line.log, line.job), None)
    if not history.live and line.time is not None:
        if line.writer != "job" and len(starts := history.job_starts["shadow"]) < _MAX_JOB_STARTS:
            starts.append(JobStart(line.job, line.time, line.log, host))
        if history.attempts.order % DECIDE_EVERY == 0:
            history.attempts.decide(line.time, 2 * AT_ONCE)


@LOG.on(BY_SHADOW, "terminated: exited with status", r" (?P<status>\d{1,9})", before=JOB_PREFIX)
@LOG.on(BY_SHADOW, "terminated: killed by signal", r" (?P<status>\d{1,9})", before=JOB_PREFIX)
@LOG.on(
    BY_SHADOW, "is being put back in the job queue", r".*?OnExitRemove(?P<status>.*JobMaxRetries)?", before=JOB_PREFIX
)
@LOG.on(IN_EVENT_LOG, "Job terminated.", r"(?:.{0,40}?\((?:return value|signal) (?P<status>\d{1,9}))?")
def _terminated(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    """Ends the attempt of a job that has exited.

    A job that max_retries puts back has failed, though the line does not give its status.
    """
    end_attempt(history, line, None if found.get("status", "0") == "0" else Failure.EXIT, finished=True)
    if line.job:
        history.failures.job_recovered(line.log, line.job, line.time)
    return False


@LOG.on(BY_SHADOW, "going into Hold state", r"(?: \(code (?P<code>\d{1,9}))?", before=JOB_PREFIX)
@LOG.on(IN_EVENT_LOG, "Job was held.", r"(?:.* Code (?P<code>\d{1,9}) Subcode -?\d+)?")
def _held(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    by_error = host_can_cause(int(found.get("code", 0)), line.text)
    end_attempt(history, line, Failure.HELD if by_error else None)


@LOG.on(
    BY_SHADOW,
    "going into Hold state",
    r"(?: \(code (?P<code>\d{1,9}),(?P<subcode>-?\d{1,10})\))?:? ?(?P<reason>.*)",
    before=r"Job (?P<job>\d{1,10}\.\d{1,10}) ",
    saved_only=True,
)
def _held_by_shadow(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    code = int(found["code"]) if "code" in found else None
    reason = found.get("reason", "")[:1000]
    hold = ShadowHold(line._replace(text=line.text[:800]), reason, code, int(found.get("subcode", 0)))
    put_bounded(history.holds, (line.log, found["job"]), hold, _MAX_HOLDS)


@LOG.on(IN_EVENT_LOG, "Job was aborted")
@LOG.on(IN_EVENT_LOG, "Job was evicted.")
@LOG.on(BY_SHADOW, "is being removed", before=JOB_PREFIX)
def _left(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.attempts.end(line)


@LOG.on(BY_SHADOW, "is being evicted", before=JOB_PREFIX)
def _evicted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if (attempt := history.attempts.end(line)) and history.live:
        history.evictions.append(Eviction(line, attempt))
        if len(history.evictions) > MAX_JOBS:
            history.failures.overflowed_at = line.time
            del history.evictions[: MAX_JOBS // 2]


def end_attempt(history: LogHistory, line: Line, failure: Failure | None, *, finished: bool = False) -> None:
    """Ends the attempt of the line's job.

    A failure counts only if it came at once. A job that finishes in any other way has run well.
    """
    key = line.log, line.job or ""
    attempt = history.attempts.open.get(key)
    if not attempt:
        return
    timed = line.time is not None and attempt.time is not None
    at_once = failure and timed and (line.time or 0) - (attempt.time or 0) <= AT_ONCE
    if finished and not at_once and (timed or not failure):
        history.attempts.succeed(key, cluster_of(key[1]), line.time)
    elif (attempt := history.attempts.end(line)) and failure and at_once:
        history.attempts.failed(line, attempt, failure)


def decide_attempts(history: LogHistory, now: float, at_least: float) -> None:
    """Counts the attempts that have lasted as running well.

    A job whose attempt has lasted much longer than those that failed has recovered from its failures.
    """
    history.attempts.decide(now, min(at_least, 2 * AT_ONCE))
    for (log, job), attempt in history.attempts.open.items():
        if (series := history.failures.of_job(log, job)) and attempt.time is not None:
            longest = max(one.longest for one in series)
            if now - attempt.time > max(at_least, 2 * longest + 2):
                history.failures.job_recovered(log, job, attempt.time)
