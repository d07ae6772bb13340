"""InstanceLock. The file itself is harmless: what matters is who holds the lock on it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.detect.host_failures import saved_failures
from htcondor_medic.logs import exits
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.routine import STARTED
from htcondor_medic.model import HOST_ROLES, Evidence, Role, Status, Symptom
from htcondor_medic.observe.lock import INSTANCE_LOCK, Lock
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.processes import Process
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.text import with_errno_text

_KEEP = "Do not delete the lock file: that would let a second schedd use the same spool."

FAULT = Fault(
    name="InstanceLock",
    means="The master's lock keeps a master from starting, or no longer keeps a second one from starting.",
    quiet_for="a left-over file that nobody holds; the running master's own lock",
    details="`condor_medic check` finds it with every daemon down. A holder on another host, over NFS, is not seen.",
    causes={
        "MasterStopped": Cause(
            "{path} is held by condor_master, pid {pid}, which is stopped: it restarts no daemon, and no new master"
            " can start.",
            f"{_KEEP} Resume the master on {{host}}:",
            command=commands.RESUME_PROCESS,
        ),
        "ForeignHolder": Cause(
            "{path} is held by {program}, pid {pid}, which is {condition} and is not a master, so no master can start.",
            f"End pid {{pid}}, which frees the lock, then start the master. {_KEEP}",
        ),
        "Unopenable": Cause(
            "No master can start, because the account {account} cannot open {path}: {why}.",
            "Give the file and its directory back to {account} with chown and chmod u+w, then start the master.",
        ),
        "Deleted": Cause(
            "{path} was deleted or replaced while the master, pid {pid}, was running, so a second master could start.",
            "Start no other master now. Restart HTCondor when this host has no running jobs, so that the master locks"
            " the new file.",
        ),
        "TwoMasters": Cause(
            "Two masters are running, pids {pid} and {other}, because {path} was deleted while the first was running.",
            "Stop both at once, since their schedds share one job_queue.log, then start one.",
        ),
        "Held": Cause(
            "A master could not start, because another process holds {path}.",
            f"condor_medic check on that host names the holder, which is often a running master. {_KEEP}",
        ),
    },
)

_HELD = r"Can't get lock on ?(?:file )?[\"\\ ]*(?P<path>[^\"\\\s]+)"
_UNOPENABLE = r"can't (?:safe_open_wrapper|open)\((?P<path>[^,)]{0,300}Lock)\b.*?errno ?(?P<errno>\d+)"


@FAULT.rule(*HOST_ROLES, needs=[INSTANCE_LOCK])
def _wrongly_held(seen: Observations) -> Iterator[Symptom]:
    lock = seen[INSTANCE_LOCK]
    if verdict := _judge(lock):
        cause, process = verdict
        facts: dict[str, object] = {"path": lock.path, "why": lock.unopenable, "account": lock.account}
        evidence = Evidence(lock.path, None, lock.unopenable)
        if process:
            facts.update(pid=process.pid, program=process.name, other=lock.holder and lock.holder.pid)
            facts.update(condition="stopped" if process.stopped else "alive")
            evidence = Evidence("/proc/locks", None, f"pid {process.pid} ({process.name}), state {process.state}")
        severity = Status.WARNING if cause == "Deleted" else Status.CRITICAL
        finding = FAULT.finding(cause, seen.host, facts, daemon="master", severity=severity, evidence=(evidence,))
        yield Symptom(finding, certain=True)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    return (failures.symptom(severity=Status.CRITICAL) for failures in saved_failures(seen[SAVED_LOGS], FAULT))


def _judge(lock: Lock) -> tuple[str, Process | None] | None:
    by_master = lock.holder and lock.holder.name == "condor_master"
    if lock.displaced:
        return "TwoMasters" if by_master else "Deleted", lock.displaced
    if lock.holder and not by_master:
        return "ForeignHolder", lock.holder
    if lock.holder and lock.holder.stopped:
        return "MasterStopped", lock.holder
    return ("Unopenable", None) if lock.unopenable and not lock.holder else None


def is_about_the_lock(error: str) -> bool:
    return bool(re.match(_HELD, error) or re.match(_UNOPENABLE, error))


@exits.on_abort(FAULT.log)
def _locked_out(history: LogHistory, line: Line, abort: exits.Abort) -> None:
    if history.live or abort.daemon not in (None, "master"):
        return
    if held := re.match(_HELD, abort.error):
        history.failures.record(line, FAULT.name, "Held", None, daemon="master", facts=held.groupdict())
    elif unopenable := re.match(_UNOPENABLE, abort.error):
        facts = {
            "path": unopenable["path"],
            "why": with_errno_text(f"errno {unopenable['errno']}"),
            "account": "condor",
        }
        history.failures.record(line, FAULT.name, "Unopenable", None, daemon="master", facts=facts)


@exits.on_child_start(FAULT.log)
def _master_works(history: LogHistory, line: Line, daemon: str) -> None:
    """Ends the failures once a master has the lock.

    A master that has started since the last failure, and starts daemons, has the lock.
    """
    running_for = history.notes.age(line, STARTED)
    for series in history.failures.at(FAULT.name, line.log, None):
        if running_for is not None and series.last is not None and (line.time or 0) - running_for > series.last:
            history.failures.end(series, line.time)
