"""LostStarter. The job's own log makes it look as if the job had failed, when it was the starter."""

from __future__ import annotations

import re
from collections.abc import Iterator

from htcondor_medic.attributes import job_order, number
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.detect.host_failures import HostFailures, live_failures, own_address
from htcondor_medic.faults import restarts
from htcondor_medic.faults.lost_starter import cut_off
from htcondor_medic.logs import exits, idle_slots
from htcondor_medic.logs.attempts import Failure
from htcondor_medic.logs.history import PEER, LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_SHADOW, BY_STARTD, BY_STARTER, IN_EVENT_LOG, JOB_PREFIX
from htcondor_medic.logs.notes import Topic
from htcondor_medic.logs.routine import HAS_SUBMISSIONS
from htcondor_medic.model import Blame, Role, Symptom, Who
from htcondor_medic.observe.daemon_logs import STARTD_LOG
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.observe.starter_errors import STARTER_ERRORS
from htcondor_medic.text import duration

CUT_OFF_CAUSE = "CutOff"

FAULT = Fault(
    name="LostStarter",
    means="The starter crashes, disappears or cannot be reached, and the job has to start again.",
    quiet_for="one reconnect that succeeds; an eviction; a starter that the startd itself kills, or that cannot reach"
    " an access point; a pilot that retires",
    blames=Blame.HOST_OR_SCHEDD,
    details="The job's log shows 022 and then 024. It takes one job that loses its starter twice on one host, and"
    " whose ad shows the restarts; or a startd that loses three starters in turn. `CutOff` needs a host whose port"
    " fails the hook's own probe, and that has reported to the collector since its jobs lost contact.",
    ends_on_success=True,
    may_lack=["signal"],
    causes={
        "WrapperMissing": Cause(
            "The starter on {host} dies, not the job: it cannot run the USER_JOB_WRAPPER.",
            "Fix USER_JOB_WRAPPER on {host}, or make the file that it names executable.",
        ),
        "Crashed": Cause(
            "The starter on {host} died on signal {signal}; the job itself did not fail.",
            "Read the end of the slot's StarterLog on {host}, and the kernel's log if the signal was 9.",
        ),
        "Aborted": Cause(
            "The starter on {host} aborted on an error of its own; the job itself did not fail.",
            "The last ERROR line of the slot's StarterLog on {host} says what to fix.",
        ),
        "Vanished": Cause(
            "The starter on {host} died, not the job: the shadow lost it, and the startd no longer had the job.",
            'On {host}, look for "Starter pid" in the StartLog, and read the end of the slot\'s StarterLog.',
        ),
        CUT_OFF_CAUSE: Cause(
            "The schedd has lost contact with its jobs on {host}, and cannot connect to {address}, although that host"
            " still reports to the collector.",
            "Have the firewall let {own_ip} reach {address}. The jobs go on if that is before their leases end.",
        ),
        "LeaseExpired": Cause(
            "The shadow lost the starter on {host}, and could not reach it again before the job's lease ended.",
            "See whether {host} went down or lost its network, or a firewall drops its idle connections.",
        ),
        restarts.EVERYWHERE: Cause(
            "The job's starter dies on every host that it tries, including hosts that run other jobs well.",
            "Something about this job makes its starter die. Hold it, and ask the admin for its StarterLog.",
            Who.OWNER,
        ),
    },
)


def _extra_details(history: LogHistory, failures: HostFailures) -> Iterator[str]:
    """Sentences on what saved logs show beside the cause."""
    events = [series for series in failures.series if series.jobs]
    if events and all(history.notes.of_log(one.log, HAS_SUBMISSIONS) and not one.had_started for one in events):
        runs_others = failures.host in history.attempts.hosts
        yield "These jobs never started there." if runs_others else "No job ever started there."
    of_startd = {series.log for series in failures.series if series.writer == "startd" and not events}
    left = idle_slots.left_idle(history) if of_startd else ()
    if idle := next((one for one in left if one.death.log in of_startd), None):
        yield f"A slot was left Claimed/Idle for at least {duration(idle.seconds)}."
    if late := next((series for series in failures.series if "after_the_job" in series.facts), None):
        which = "It" if late.cause == failures.cause else "Another starter there"
        yield f"{which} aborted after its job had finished, on the error {late.facts['after_the_job']}."


restarts.add_rules(FAULT, never_the_job=["LeaseExpired"], also=_extra_details)

LOST = "Can no longer talk to condor_starter"
_STARTER_ABORTED = "4"
"""The exit status of a daemon that ends on an ERROR."""
_IN_A_TRANSFER = re.compile(r"[Ff]ile transfer|transfer files|lease|ERROR on \(daemonCore")
_LOST_ITS_SHADOW = re.compile(r"[Ll]ost connection|disconnected|Assertion ERROR on \(result")
_JOB_EXITED = re.compile(r"Process exited, pid=\d+, status=")
_DISCONNECTED: Topic[str | None] = Topic("disconnected")
"""About a job: the host."""
_LOST_SOMEWHERE: Topic[tuple[str, str, Line]] = Topic("lost somewhere")
"""About a job, in saved logs only: the series, the cause and the line."""
_KILLED_BY_STARTD: Topic[bool] = Topic("killing starter")
"""About a pid."""


@FAULT.rule(Role.STARTD, needs=[STARTD_LOG, SLOTS, STARTER_ERRORS])
def _starters_die_here(seen: Observations) -> Iterator[Symptom]:
    """Finds a host that loses starter after starter. That ends when they stop dying and a later job is running."""
    latest = max((number(slot, "JobStart") for slot in seen[SLOTS] if slot.get("Activity") == "Busy"), default=0)
    is_not_their_doing = seen[STARTER_ERRORS] and not any(map(_is_own_error, seen[STARTER_ERRORS]))
    for failures in live_failures(seen, seen[STARTD_LOG], FAULT):
        if is_not_their_doing and all(series.cause == "Aborted" for series in failures.series):
            continue
        if failures.bursts >= 3 and not (failures.is_untried and latest >= int(failures.last)):
            yield failures.symptom()


def _is_own_error(error: str) -> bool:
    """A starter also aborts when a transfer fails or it has lost its shadow, and is then not the one at fault."""
    return not (_IN_A_TRANSFER.search(error) or _LOST_ITS_SHADOW.search(error))


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, cut_off.SUSPECTS, cut_off.READINGS, cut_off.CUT_OFF])
def _jobs_are_cut_off(seen: Observations) -> Iterator[Symptom]:
    """Finds the hosts whose running jobs are cut off.

    The jobs get no attributes, since their own ads say that they are disconnected.
    """
    for host in cut_off.have_left(seen):
        seen.not_retested(FAULT.name, host, "the host has left the pool")
    for host, address, since, jobs in seen[cut_off.CUT_OFF]:
        facts, in_order = {"address": address, **own_address(seen[SCHEDD])}, tuple(sorted(jobs, key=job_order))
        finding = FAULT.finding(CUT_OFF_CAUSE, host, facts, schedd=seen[SCHEDD].name, jobs=in_order, since=since)
        yield Symptom(finding, f"{host} cut off", unmarked_jobs=frozenset(jobs))


def _lost(history: LogHistory, line: Line, cause: str, host: str | None) -> None:
    """As the job's side sees it."""
    attempt, disconnected_from = (
        history.attempts.end(line),
        history.notes.forget(line.log, _DISCONNECTED, line.job or ""),
    )
    if (host := (attempt and attempt.host) or host or disconnected_from) or not history.live:
        series = history.failures.record(line, FAULT.name, cause, host, job=line.job, attempt=attempt)
        if not host:
            history.notes.remember(line, _LOST_SOMEWHERE, (series.key, cause, line), line.job or "")
    if attempt and cause == "Vanished":
        history.attempts.failed(line, attempt, Failure.STARTER_DIES)


@FAULT.log.on(IN_EVENT_LOG, "Job disconnected, attempting", rf".*?reconnect to {PEER}")
@FAULT.log.on(BY_SHADOW, LOST, r" (?P<address><[^>]*>)")
def _disconnected(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _DISCONNECTED, history.peer_host(found), line.job or "")


@FAULT.log.on(IN_EVENT_LOG, "Job reconnection failed", r"(?P<why>.*?)(?:reconnect to (?P<slot>[^\s,]+)|$)")
@FAULT.log.on(BY_SHADOW, "Reconnect FAILED", r"(?P<why>.*)")
def _reconnect_failed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    expired = re.search("expired|too long", found.get("why", ""))
    _lost(history, line, "LeaseExpired" if expired else "Vanished", history.peer_host(found))


@FAULT.log.on(BY_SHADOW, "is being evicted", r" from (?P<slot>[^\s@]+@\S+)", before=JOB_PREFIX, saved_only=True)
def _evicted_from(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    """Gives a lost starter its host.

    A shadow that was started only to reconnect names the host here, after it has failed.
    """
    if lost := history.notes.recall(line, _LOST_SOMEWHERE, line.job or "", within=30):
        history.notes.forget(line.log, _LOST_SOMEWHERE, line.job or "")
        series, cause, failed = lost
        history.failures.retract(series, line.job)
        _lost(history, failed, cause, history.peer_host(found))


@FAULT.log.on(IN_EVENT_LOG, "Shadow exception!", rf" ?{LOST}(?:.*?[<(](?P<address>[^>)]+))?")
@FAULT.log.on(BY_SHADOW, 'ERROR "', rf"{LOST}(?:.*?[<(](?P<address>[^>)]+))?")
def _no_reconnect(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    _lost(history, line, "Vanished", history.peer_host(found))


@FAULT.log.on(
    BY_STARTD, "Starter pid", r" (?P<pid>\d+) (?:died on signal (?P<signal>\d+)|exited with status (?P<status>\d+))"
)
def _starter_ended(history: LogHistory, line: Line, found: dict[str, str]) -> bool | None:
    if "signal" in found:
        if not history.notes.forget(line.log, _KILLED_BY_STARTD, found["pid"]):
            history.failures.record(line, FAULT.name, "Crashed", None, facts={"signal": found["signal"]})
    elif found["status"] == _STARTER_ABORTED and history.live:
        history.failures.record(line, FAULT.name, "Aborted", None)
    elif found["status"] == "0":
        for series in history.failures.at(FAULT.name, line.log, None):
            history.failures.end(series, line.time)
        return not history.live
    return None


@FAULT.log.on(BY_STARTD, "is not responding to the request to hardkill", before=r"starter \(pid (?P<pid>\d+)\) ")
def _killed_by_startd(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _KILLED_BY_STARTD, True, found["pid"])


@FAULT.log.on(BY_STARTER, "Cannot find/execute USER_JOB_WRAPPER")
def _no_wrapper(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.failures.record(line, FAULT.name, "WrapperMissing", None)


@exits.on_abort(FAULT.log)
def _starter_aborted(history: LogHistory, line: Line, abort: exits.Abort) -> None:
    """Records an abort that is the starter's own."""
    if abort.daemon != "starter":
        return
    finished = any(_JOB_EXITED.search(before.text) for before in history.entries_before(line))
    if finished and not _IN_A_TRANSFER.search(abort.error):
        history.failures.record(line, FAULT.name, "Aborted", None, facts={"after_the_job": f'"{abort.error[:100]}"'})
    elif _is_own_error(abort.error):
        history.failures.record(line, FAULT.name, "Aborted", None)


@exits.on_crash(FAULT.log)
def _starter_crashed(history: LogHistory, line: Line, crash: exits.Crash) -> None:
    if crash.daemon == "starter":
        history.failures.record(line, FAULT.name, "Crashed", None, facts={"signal": crash.signal})
