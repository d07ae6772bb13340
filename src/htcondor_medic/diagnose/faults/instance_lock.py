"""InstanceLock. The file itself is harmless: what matters is who holds the lock on it."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.scene import Lock, Process, Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Evidence, Finding, Status

_KEEP = "do not delete the lock file, which would let a second schedd onto the same spool"

FAULT = Fault(
    name="InstanceLock",
    means="The master's lock keeps a master out, or no longer keeps a second one out.",
    quiet_for="a left-over file that nobody holds; the running master's own lock",
    causes={
        "MasterStopped": Cause(
            "{path} is held by condor_master, pid {pid}, which is stopped: it tends no daemon and keeps a new"
            " master out.",
            f"Admin: resume it with kill -CONT {{pid}}, or end it and start a new master; {_KEEP}.",
        ),
        "ForeignHolder": Cause(
            "{path} is held by {program}, pid {pid}, which is {condition} and is not a master, so no master can start.",
            f"Admin: end pid {{pid}}, which frees the lock, then start the master; {_KEEP}.",
        ),
        "Unopenable": Cause(
            "No master can start, because the account {account} cannot open {path}: {why}.",
            "Admin: give the file and its folder back to {account} with chown and chmod u+w, then start the master.",
        ),
        "Deleted": Cause(
            "{path} was deleted or replaced under the running master, pid {pid}, so it keeps no second master out.",
            "Admin: start no other master now, and restart this one (condor_restart -master) to lock the file anew.",
        ),
        "TwoMasters": Cause(
            "Two masters are running, pids {pid} and {other}, because {path} was deleted under the first.",
            "Admin: stop both at once, since their schedds share one job_queue.log, then start one.",
        ),
        "Held": Cause(
            "A master could not start, because another process holds {path}.",
            f"Admin: condor_medic check on that host names the holder, often a master that already runs; {_KEEP}.",
        ),
    },
)


@FAULT.rule
def _lock_misheld(scene: Scene) -> Iterator[Finding]:
    lock = scene.lock
    if lock and (verdict := _judge(lock)):
        cause, process = verdict
        facts: dict[str, object] = {"path": lock.path, "why": lock.unopenable, "account": lock.account}
        evidence = Evidence(lock.path, None, lock.unopenable)
        if process:
            facts.update(pid=process.pid, program=process.name, other=lock.holder and lock.holder.pid)
            facts.update(condition="stopped" if process.stopped else "alive")
            evidence = Evidence("/proc/locks", None, f"pid {process.pid} ({process.name}), state {process.state}")
        severity = Status.WARNING if cause == "Deleted" else Status.CRITICAL
        yield FAULT.finding(
            cause, scene.host, facts, daemon="master", severity=severity, evidence=(evidence,), certain=True
        )
    if not scene.live:
        yield from (trouble.finding(scene, severity=Status.CRITICAL) for trouble in troubles(scene, FAULT))


def _judge(lock: Lock) -> tuple[str, Process | None] | None:
    by_master = lock.holder and lock.holder.name == "condor_master"
    if lock.displaced:
        return "TwoMasters" if by_master else "Deleted", lock.displaced
    if lock.holder and not by_master:
        return "ForeignHolder", lock.holder
    if lock.holder and lock.holder.stopped:
        return "MasterStopped", lock.holder
    return ("Unopenable", None) if lock.unopenable and not lock.holder else None


@FAULT.log.on("ERROR \"Can't get lock on", r'lock on ?(?:file )?["\\ ]*(?P<path>[^"\\\s]+)')
def _locked_out(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.note(line, FAULT.name, "Held", None, daemon="master", path=found["path"])


@FAULT.log.on("ERROR \"can't safe_open_wrapper(", r"wrapper\((?P<path>[^,)]{0,300}Lock)\b.*?errno ?(?P<errno>\d+)")
@FAULT.log.on("ERROR \"can't open(", r"open\((?P<path>[^,)]{0,300}Lock)\b.*?errno ?(?P<errno>\d+)")
def _cannot_open(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    facts = {"path": found["path"], "why": f"errno {found['errno']}", "account": "condor"}
    ledger.note(line, FAULT.name, "Unopenable", None, daemon="master").facts.update(facts)


def master_works(ledger: Ledger, line: Line) -> None:
    """A master that has started since the last failure, and starts daemons, has the lock."""
    started = (ledger.recall(line, "started") or [None])[0]
    for streak in ledger.at(FAULT.name, line.log, None):
        if started is not None and streak.last is not None and started > streak.last:
            ledger.end(streak, line.time)
