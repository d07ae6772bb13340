"""ScheddUnresponsive. A hung schedd runs no hook, so this comes from `check`, the watcher and saved logs."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.detect.host_failures import saved_failures
from htcondor_medic.faults import orphaned_claim
from htcondor_medic.logs import exits
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.tools import ToolError, Trouble, consequence, on_tool_error
from htcondor_medic.model import Blame, Finding, Role, Status, Symptom
from htcondor_medic.observe.late_hosts import LATE_HOSTS, Seen
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD_STATUS

_KEEP = "Do not delete job_queue.log: that would lose every job and fix nothing."


def _explains(hung: Finding, other: Finding) -> bool:
    claims = (other.fault, other.cause) == (orphaned_claim.FAULT.name, orphaned_claim.SCHEDD_HUNG)
    return claims and other.schedd == hung.schedd


FAULT = Fault(
    name="ScheddUnresponsive",
    means="The schedd is running and does not answer.",
    details="A hung schedd runs no hook, so `condor_medic check` and `cq` report it, and the [watcher](watcher.md) does"
    " once the schedd has missed an update.",
    quiet_for="a slow answer; a refusal to authenticate; a schedd that is not running",
    blames=Blame.SCHEDD,
    explains=Explains(_explains),
    causes={
        "Stopped": Cause(
            "The schedd on {host}, pid {pid}, is stopped and answers no one.",
            f"{_KEEP} Resume the schedd on {{host}}:",
            command=commands.RESUME_PROCESS,
        ),
        "DiskWait": Cause(
            "The schedd on {host}, pid {pid}, does not answer, and is waiting for a disk or a file server.",
            f"Check the file systems that hold SPOOL and the jobs' event logs. {_KEEP}",
        ),
        "KilledByMaster": Cause(
            "The schedd on {host} hung until the master killed it.",
            f"The SchedLog's last lines before the kill show what it was doing. {_KEEP}",
        ),
        "SlowAuthentication": Cause(
            "The schedd on {host} did not finish authenticating a tool before the deadline. That is a timeout, not a"
            " refusal.",
            "Try again. If it keeps happening, look at the schedd's load, and put a quick method such as FS or IDTOKENS"
            " before one that asks another server in SEC_DEFAULT_AUTHENTICATION_METHODS.",
        ),
        "Unknown": Cause(
            "The schedd on {host} accepts connections and does not answer.",
            f"Read the end of the SchedLog, and restart the schedd if it stays so; jobs survive that. {_KEEP}",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD_STATUS])
def _no_answer(seen: Observations) -> Iterator[Symptom]:
    schedd = seen[SCHEDD_STATUS]
    if not schedd.ad:
        process, cause = schedd.processes.schedd, "Unknown"
        if process:
            cause = "Stopped" if process.stopped else "DiskWait" if process.state == "D" else cause
        facts = {"pid": process and process.pid}
        finding = FAULT.finding(cause, seen.host, facts, daemon="schedd", severity=Status.CRITICAL, schedd=schedd.name)
        yield Symptom(finding, "schedd", certain=True)


@FAULT.rule(Role.WATCHER, needs=[LATE_HOSTS])
def _late_and_silent(seen: Observations) -> Iterator[Symptom]:
    for host in seen[LATE_HOSTS]:
        for schedd in host.entries if host.seen.get("schedd") is Seen.SILENT else ():
            if schedd.kind == "schedd" and schedd.due:
                finding = FAULT.finding(
                    "Unknown",
                    host.name,
                    {},
                    daemon="schedd",
                    severity=Status.CRITICAL,
                    schedd=schedd.name,
                    since=schedd.due,
                )
                yield Symptom(finding)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    for failures in saved_failures(seen[SAVED_LOGS], FAULT):
        severity = Status.WARNING if failures.cause == "SlowAuthentication" else Status.CRITICAL
        facts = {"host": failures.host or "the access point"}
        yield failures.symptom(facts=facts, also=consequence(failures.facts), severity=severity)


@on_tool_error(FAULT.log)
def _tool_timed_out(history: LogHistory, line: Line, error: ToolError) -> None:
    cause = {Trouble.NO_ANSWER: "Unknown", Trouble.SLOW_AUTHENTICATION: "SlowAuthentication"}.get(error.trouble)
    if cause and error.daemon == "schedd" and line.writer is None:
        facts = {"action": error.action or None}
        history.failures.record(line, FAULT.name, cause, error.host, daemon="schedd", facts=facts)


@exits.on_child_exit(FAULT.log)
def _killed_by_master(history: LogHistory, line: Line, ended: exits.ChildExit) -> None:
    if ended == exits.ChildExit("schedd", None, None) and not history.live:
        history.failures.record(line, FAULT.name, "KilledByMaster", None, daemon="schedd")


@exits.on_child_start(FAULT.log)
def _restarted(history: LogHistory, line: Line, daemon: str) -> None:
    for series in history.failures.at(FAULT.name, line.log, None) if daemon == "schedd" else ():
        history.failures.end(series, line.time)
