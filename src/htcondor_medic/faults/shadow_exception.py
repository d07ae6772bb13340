"""ShadowException. Recent shadows log a starter's error as a plain eviction, and only the job's ad tells them apart."""

from __future__ import annotations

import re
from collections import Counter

from htcondor_medic.attributes import Ad, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.facts.bad_host import AT_ONCE
from htcondor_medic.facts.evictions import Evicted, why_evicted
from htcondor_medic.facts.hold_reasons import OVER_LIMIT, code_of
from htcondor_medic.faults import restarts
from htcondor_medic.faults.lost_starter import LOST
from htcondor_medic.logs import exits
from htcondor_medic.logs.attempts import Attempt, Failure
from htcondor_medic.logs.history import Eviction, LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_SHADOW, BY_STARTER, IN_EVENT_LOG, JOB_PREFIX
from htcondor_medic.logs.notes import Topic
from htcondor_medic.model import Blame, Who
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.failing_jobs import FAILING_JOBS
from htcondor_medic.observe.probe import Judgement, Observations
from htcondor_medic.text import with_errno_text

FAULT = Fault(
    name="ShadowException",
    means="The job goes from Running back to Idle again and again, on an error from its shadow or its starter.",
    quiet_for="an error that puts the job on hold, also when a policy releases it each time",
    blames=Blame.SCHEDD,
    ends_on_success=True,
    details="The job's log shows 007 or 021, and the reason quotes the error. It takes two errors of one job on one"
    " host, and the job's ad must show the restarts.",
    causes={
        "ScratchDir": Cause(
            "The job keeps going back to Idle, because the starter on {host} cannot make its scratch directory.",
            "Check that EXECUTE on {host} is writable and its disk is not full.",
        ),
        "NoConnectionBack": Cause(
            "The job keeps going back to Idle, because the starter on {host} cannot connect back to {own_address}"
            " to transfer its files.",
            "Have the firewall let {host} reach {own_address}. If that is the wrong address, fix NETWORK_INTERFACE,"
            " TCP_FORWARDING_HOST or CCB_ADDRESS on the access point.",
        ),
        "StarterError": Cause(
            "The job keeps going back to Idle on an error from its starter on {host}.",
            "Fix the job if the error is about its own files. If not, ask the admin to read the StarterLog on {host}.",
            Who.OWNER,
        ),
        "UnreadableProxy": Cause(
            "The job keeps going back to Idle, because its proxy file (x509userproxy) is missing or cannot be read.",
            "Make a new proxy at that path on the access point, as with voms-proxy-init. The job then starts.",
            Who.OWNER,
        ),
        "ShadowError": Cause(
            "The job keeps going back to Idle on an error in its shadow.",
            "Read the ShadowLog's lines for this job, just before its ERROR.",
        ),
        restarts.EVERYWHERE: Cause(
            "The job goes back to Idle on an error on every host that it tries, including hosts that run other"
            " jobs well.",
            "Hold the job, and fix the error that is quoted.",
            Who.OWNER,
        ),
    },
)


_NO_PROXY: Topic[bool] = Topic("proxy not read")
_HOLD_FOLLOWS = 30
"""A shadow reports the hold only when the starter has cleaned up."""
_FROM_STARTER = re.compile(r"Error from (?:starter on )?<?(?P<slot>[^\s:]+)\S* ?")
_BY_FIRST_WORDS = {
    Failure.SCRATCH_DIR: r"Failed to create scratch dir|[Cc]ouldn't create dir|[\w ]{0,30} execute directory",
    Failure.NO_CONNECTION_BACK: r"Could not initiate file transfer",
}
"""The rest of an error may be a user's text, such as a file's name."""


def _record(history: LogHistory, line: Line, attempt: Attempt | None, error: str, *, by_starter: bool = False) -> None:
    slot = _FROM_STARTER.match(error)
    if not history.live and code_of(error) == OVER_LIMIT:  # the job is then held, removed, or run in a larger slot
        return
    host, words = (host_of(slot["slot"]), error[slot.end() :]) if slot else (attempt and attempt.host, error)
    failure = next((how for how, start in _BY_FIRST_WORDS.items() if re.match(start, words)), None)
    cause = failure.value if failure else "StarterError" if slot or by_starter else "ShadowError"
    if history.notes.recall(line, _NO_PROXY, line.job or "", within=_HOLD_FOLLOWS):  # its error does not name that
        history.failures.record(line, FAULT.name, "UnreadableProxy", None, job=line.job, attempt=attempt)
        return
    earlier = [series for series in history.failures.of_job(line.log, line.job or "") if series.fault == FAULT.name]
    if earlier and not error.strip(". "):  # the words were left out of a paste, or are gone from the job's ad
        latest = max(earlier, key=lambda series: series.burst_order)
        cause, host, error = latest.cause, host if by_starter else latest.host, ""
    history.failures.record(line, FAULT.name, cause, host, job=line.job, attempt=attempt, error=with_errno_text(error))
    if attempt and cause != "ShadowError":
        history.attempts.failed(line, attempt, Failure(cause))


def _explain_evictions(seen: Observations, _: object) -> None:
    """Counts as failures those evictions that the jobs' ads show to be errors, and keeps those not yet explained."""
    history = seen[SHADOW_LOG]
    times = Counter(line.job for line, _ in history.evictions)
    evictions, history.evictions = history.evictions, []
    for line, attempt in evictions:
        job = seen[FAILING_JOBS].get(line.job or "", {})
        why = why_evicted(job, times[line.job])
        if why is Evicted.ERROR:
            _record(history, line, attempt, _error_of(history, Eviction(line, attempt), job), by_starter=True)
        elif why is Evicted.HELD and (line.time or 0) - (attempt.time or 0) <= AT_ONCE:
            history.attempts.failed(line, attempt, Failure.HELD)
        elif why is Evicted.NOT_YET:
            history.evictions.append(Eviction(line, attempt))


def _error_of(history: LogHistory, eviction: Eviction, job: Ad) -> str:
    """The reason of the job's last vacate, which may have been on another host. While it runs, its last error here."""
    name = eviction.line.job or ""
    earlier = (one for one in history.failures.of_job(eviction.line.log, name) if one.fault == FAULT.name)
    last = next((one.jobs[name].error for one in earlier if one.host == eviction.attempt.host), "")
    return _FROM_STARTER.sub("", string(job, "VacateReason") or last, count=1)


EVICTIONS = Judgement("the evicted jobs", _explain_evictions, [SHADOW_LOG, FAILING_JOBS])
restarts.add_rules(FAULT, never_the_job=["ScratchDir", "NoConnectionBack"], needs=[EVICTIONS])


@FAULT.log.on(IN_EVENT_LOG, "Shadow exception!", rf" ?(?! ?{LOST})(?P<error>.*?)(?: ?[\d.]{{1,24}} - Run Bytes|$)")
def _exception(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _record(history, line, history.attempts.end(line), found.get("error", "").strip())


@FAULT.log.on(IN_EVENT_LOG, "Error from starter on", r"(?P<rest>.*?)(?: Code \d+ Subcode|$)")
def _starters_error(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _record(history, line, history.attempts.end(line), f"Error from starter on{found.get('rest', '')}".strip())


@exits.on_abort(FAULT.log)
def _aborted(history: LogHistory, line: Line, abort: exits.Abort) -> None:
    if abort.daemon == "shadow" and not abort.error.startswith(LOST):
        _record(history, line, history.attempts.end(line), abort.error)
    elif abort.daemon == "starter" and re.search("[Ff]ile transfer|transfer files", abort.error):
        cause = "NoConnectionBack" if "initiate" in abort.error else "StarterError"
        history.failures.record(line, FAULT.name, cause, None)


@FAULT.log.on(BY_SHADOW, "ReliSock::put_x509_delegation(): delegation failed: Failed to read proxy file")
def _no_proxy(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _NO_PROXY, True, line.job or "")


@exits.on_crash(FAULT.log)
def _crashed(history: LogHistory, line: Line, crash: exits.Crash) -> None:
    if crash.daemon == "shadow":
        _record(history, line, history.attempts.end(line), f"the shadow crashed on signal {crash.signal or 'unknown'}")


@FAULT.log.on(BY_STARTER, "couldn't create dir")
def _no_scratch_dir(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.failures.record(line, FAULT.name, "ScratchDir", None)


@FAULT.log.on(IN_EVENT_LOG, "Job was held.")
@FAULT.log.on(BY_SHADOW, "going into Hold state", before=JOB_PREFIX)
def _held(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    """An error that puts its job on hold is already visible to the owner."""
    job = line.job or ""
    for series in history.failures.of_job(line.log, job):
        if series.fault == FAULT.name:
            last = series.jobs[job].last
            series.open_jobs.discard(job)
            if line.time is None or last is None or abs(line.time - last) <= (5 if history.live else _HOLD_FOLLOWS):
                history.failures.retract(series.key, job)


@FAULT.log.on(IN_EVENT_LOG, "Job was aborted", saved_only=True)
def _removed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    """A job that was removed on its first error never went back to Idle."""
    job = line.job or ""
    for series in history.failures.of_job(line.log, job):
        failures = series.jobs[job]
        if series.fault == FAULT.name and failures.times == 1 and abs((line.time or 0) - (failures.last or 0)) <= 5:
            history.failures.retract(series.key, job)
