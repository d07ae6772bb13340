"""DaemonCrash, from the MasterLog and from a daemon's own last lines."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.detect.host_failures import HostFailures, live_failures, saved_failures
from htcondor_medic.faults import instance_lock
from htcondor_medic.logs import exits
from htcondor_medic.logs.failures import FailureSeries, Quote
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.scanner import words_of
from htcondor_medic.model import Advice, Finding, Role, Status, Symptom, Who
from htcondor_medic.observe.daemon_logs import MASTER_LOG, OWN_LOGS, log_of
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_DAGS, SAVED_LOGS
from htcondor_medic.text import with_errno_text


def _explains(crash: Finding, other: Finding) -> bool:
    is_down = (other.fault, other.cause) == ("DaemonDown", "NotRunning")
    return is_down and (other.host, other.daemon) == (crash.host, crash.daemon)


FAULT = Fault(
    name="DaemonCrash",
    means="A daemon aborted or was killed.",
    quiet_for="a planned stop or restart",
    details="The hooks and `check` report it from the second time that the MasterLog shows it.",
    explains=Explains(_explains),
    may_lack=["signal", "status"],
    causes={
        "CorruptQueue": Cause(
            "The {name} on {host} aborts on a corrupt record in its job_queue.log.",
            "Make a copy of job_queue.log, look for a full or failing disk, and repair the one record that the log"
            " names. Deleting the file would lose every job.",
        ),
        "Aborted": Cause(
            "The {name} on {host} aborted with an error: {error}.",
            "Read the lines before this error in the {name}'s log, and fix the file, disk or setting that they name.",
        ),
        "Signal": Cause(
            "The {name} on {host} died on signal {signal}.",
            "Keep the stack dump from the {name}'s log, and look for it in HTCondor's release notes or report it.",
        ),
        "Killed": Cause(
            "The {name} on {host} was killed by signal 9.",
            "Look in the kernel's log on {host} for the out-of-memory killer. If it is not there, someone killed it.",
        ),
        "Hung": Cause(
            "The {name} on {host} stopped responding, and the master killed it.",
            "The last lines of the {name}'s log before the kill show what it was doing.",
        ),
        "Exited": Cause(
            "The {name} on {host} exited unexpectedly, with status {status}.",
            "The last lines before the exit in the {name}'s log on {host} say why.",
        ),
    },
)

_LOOP = 3
_DAGMAN = "dagman"
_FOR_A_DAGS_OWNER = (
    "Read the lines before this in dagman.out, and fix the node, the submit file or the event log that they"
    " name. The schedd starts DAGMan again, so remove the DAG if that keeps failing."
)
_ONE_JOB_EACH = ("shadow", "starter")


def _crashes_again(seen: Observations) -> Iterator[Symptom]:
    """Finds the daemons that have crashed twice.

    The daemon's own log gives the better cause, but only the MasterLog is free of users' text.
    """
    for failures in live_failures(seen, seen[MASTER_LOG], FAULT):
        if sum(series.bursts for series in failures.series if series.log == log_of("master")) >= 2:
            yield _symptom(failures, again=True)


for _role, _logs in OWN_LOGS.items():
    FAULT.rule(_role, needs=_logs)(_crashes_again)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    history = seen[SAVED_LOGS]
    of_pool = [series for series in history.failures.of(FAULT.name) if series.daemon != _DAGMAN]
    return (_symptom(one, again=one.bursts >= _LOOP) for one in saved_failures(history, FAULT, of_pool))


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS, SAVED_DAGS])
def _dagman_aborts(seen: Observations) -> Iterator[Symptom]:
    """Finds the DAGMans that aborted.

    A DAGMan is its owner's job. No master watches it, and the schedd starts it again.
    """
    history = seen[SAVED_LOGS]
    for series in history.failures.of(FAULT.name):
        for failures in saved_failures(history, FAULT, [series]) if series.daemon == _DAGMAN else ():
            dag = seen[SAVED_DAGS].get(series.log.rpartition(":")[0])
            jobs = (dag.job,) if dag and dag.job else ()
            yield failures.symptom(
                facts={
                    "name": f"DAGMan of job {jobs[0]}" if jobs else "DAGMan",
                    "host": failures.host or "the access point",
                },
                also=[f'Before that it said "{failures.facts["bad_event"]}".'] if "bad_event" in failures.facts else (),
                advice=Advice(Who.OWNER, _FOR_A_DAGS_OWNER),
                jobs=jobs,
                severity=Status.CRITICAL,
                resolved=bool(dag and dag.succeeded),
            )


def _symptom(failures: HostFailures, *, again: bool) -> Symptom:
    looping = failures.bursts >= _LOOP
    last_words = failures.facts.get("last_words") if failures.cause == "Exited" else None
    return failures.symptom(
        facts={"name": failures.series[0].daemon or "daemon"},
        also=["This keeps happening." if again else "", f'Its last line is "{last_words}".' if last_words else ""],
        severity=Status.CRITICAL,
        resolved=failures.resolved and not looping,
    )._replace(certain=looping)


@exits.on_child_exit(FAULT.log)
def _child_ended(history: LogHistory, line: Line, ended: exits.ChildExit) -> None:
    cause = "Exited" if ended.status else "Killed" if ended.signal == "9" else "Signal" if ended.signal else "Hung"
    if history.live or (cause, ended.daemon) != ("Hung", "schedd"):  # in saved logs that is a hung schedd
        facts = {"signal": ended.signal, "status": ended.status}
        history.failures.record(line, FAULT.name, cause, None, daemon=ended.daemon, facts=facts)


@exits.on_error_exit(FAULT.log)
def _gave_up(history: LogHistory, line: Line, ended: exits.ChildExit) -> None:
    before = history.entries_before(line)[-1:]
    facts = {"status": ended.status, "last_words": words_of(before[0].text) if before else None}
    series = history.failures.record(line, FAULT.name, "Exited", None, daemon=ended.daemon, facts=facts)
    _quote_too(series, before)


def _quote_too(series: FailureSeries, lines: list[Line]) -> None:
    """The lines before a series' first failure."""
    if series.count == 1:
        series.quotes[:0] = map(Quote.of, lines)


@exits.on_child_start(FAULT.log)
def _restarted(history: LogHistory, line: Line, daemon: str) -> None:
    for series in history.failures.at(FAULT.name, line.log, None):
        if series.daemon == daemon:
            history.failures.end(series, line.time)


@exits.on_abort(FAULT.log)
def _aborted(history: LogHistory, line: Line, abort: exits.Abort) -> None:
    if abort.daemon in _ONE_JOB_EACH or instance_lock.is_about_the_lock(abort.error):
        return
    if "corrupt log record" in abort.error or ("job_queue.log" in abort.error and "corrupt" in abort.error):
        history.failures.record(line, FAULT.name, "CorruptQueue", None, daemon=abort.daemon or "schedd")
    elif abort.file:
        facts = {"error": with_errno_text(abort.error)}
        bad = [one for one in history.entries_before(line) if words_of(one.text).startswith("BAD EVENT:")][-1:]
        facts.update({"bad_event": words_of(bad[0].text)} if bad else {})
        _quote_too(history.failures.record(line, FAULT.name, "Aborted", None, daemon=abort.daemon, facts=facts), bad)


@exits.on_crash(FAULT.log)
def _crashed(history: LogHistory, line: Line, crash: exits.Crash) -> None:
    if crash.daemon not in _ONE_JOB_EACH:
        history.failures.record(line, FAULT.name, "Signal", None, daemon=crash.daemon, facts={"signal": crash.signal})
