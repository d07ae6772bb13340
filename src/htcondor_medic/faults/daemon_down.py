"""DaemonDown: from this host's own master, and in the watcher from the masters of the pool's other hosts."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.condor.daemons import WATCHER_IN_DAEMON_LIST
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.detect.host_failures import saved_failures
from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.tools import ToolError, Trouble, consequence, on_tool_error
from htcondor_medic.model import Reach, Role, Status, Symptom
from htcondor_medic.observe.late_hosts import LATE_HOSTS, LateHost, Seen
from htcondor_medic.observe.lock import INSTANCE_LOCK
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.roster import MASTER, SCHEDD, STARTD, KnownDaemon
from htcondor_medic.observe.saved_logs import SAVED_LOGS

FAULT = Fault(
    name="DaemonDown",
    means="A daemon that should run is not running, or does not answer.",
    quiet_for="a restart; a high-availability standby; a startd that was turned off on purpose, which is listed as off",
    details="`check` finds it for every daemon of its host. The [watcher](watcher.md) finds it for every daemon of the"
    " central manager, and for the other hosts' startds and schedds. A hung schedd is `ScheddUnresponsive`."
    " `diagnose` finds it in the errors of tools.",
    reaches=Reach.LOST_HOST,
    causes={
        "NotRunning": Cause(
            "The {name} on {host} is not running, although the master is.",
            "The MasterLog on {host} says how it ended, and the end of its own log says why.",
        ),
        "MasterNotRunning": Cause(
            "The master on {host} is not running, so HTCondor is down there.",
            "Read the end of the MasterLog on {host}, and start HTCondor there.",
        ),
        "TurnedOff": Cause(
            "The {name} on {host} was turned off, and stays off.",
            "If that is planned, use condor_medic silence. If not, start it on {host}:",
            command=commands.START_DAEMON,
        ),
        "Stopped": Cause(
            "The {name} on {host}, pid {pid}, is stopped and answers no one.",
            "Resume it on {host}:",
            command=commands.RESUME_PROCESS,
        ),
        "Hung": Cause(
            "The {name} on {host} is running and does not answer.",
            "The end of its log shows what it was doing. Look for a full disk or a dead file server, then restart it.",
        ),
        "NoAddress": Cause(
            "A tool cannot find the address of the {name} on {host}, so that is not running, or the tool looks in the"
            " wrong place.",
            "If the {name} should run there, start HTCondor; if that runs already, check DAEMON_LIST and read the"
            " MasterLog. If it runs on another host, check the name that the tool was given, and COLLECTOR_HOST.",
        ),
        "NoConnection": Cause(
            "A tool cannot connect to the {name} on {host}, so that is not running, or a firewall is in the way.",
            "Run condor_medic check on that host. If the {name} runs and answers there, check the firewall.",
        ),
        "CredmonSilent": Cause(
            "The credmon on {host} did not process a credential in time, so it is not running, or it hangs.",
            "Check that it is in DAEMON_LIST and runs, and read its log and the CredLog. The owner can then try again.",
        ),
    },
)

_ESSENTIAL = ("master", "collector", "negotiator", "schedd", "shared_port")
"""These are missed even if they were turned off on purpose."""
_OF_ACCESS_POINTS = ("schedd", "credd", "credmon")
_BY_TROUBLE = {
    Trouble.NO_ADDRESS: "NoAddress",
    Trouble.NO_CONNECTION: "NoConnection",
    Trouble.CREDMON_SILENT: "CredmonSilent",
}


@FAULT.rule(Role.MASTER, Role.WATCHER, needs=[OWN_DAEMONS, INSTANCE_LOCK])
def _on_this_host(seen: Observations) -> Iterator[Symptom]:
    own, lock = seen[OWN_DAEMONS], seen[INSTANCE_LOCK]
    lock_explains = lock.unopenable or (lock.holder and (lock.holder.stopped or lock.holder.name != "condor_master"))
    is_told_otherwise = lock_explains if seen.role is Role.MASTER else own.service_failure
    if own.master is not Reachability.ANSWERED and not is_told_otherwise:
        yield _symptom("MasterNotRunning" if own.master is Reachability.GONE else "Hung", seen.host, MASTER)
    for listed, child in own.children.items():
        name = "watcher" if listed == WATCHER_IN_DAEMON_LIST else listed.lower()
        if child.is_off:
            cause = "TurnedOff" if name in _ESSENTIAL else None
        elif not child.pid:
            cause = "NotRunning"
        elif name == SCHEDD or child.is_stopping:
            cause = None
        elif listed in own.stopped:
            cause = "Stopped"
        else:
            cause = "Hung" if child.state == "Hung" or listed in own.silent else None
        if cause:
            yield _symptom(cause, seen.host, name, pid=child.pid)


@FAULT.rule(Role.WATCHER, needs=[OWN_DAEMONS], tracked=False)
def _service_has_failed(seen: Observations) -> Iterator[Symptom]:
    """A master that has failed is no restart, so it gets no grace. systemd would start the next before that ended."""
    if failure := seen[OWN_DAEMONS].service_failure:
        yield _symptom("MasterNotRunning", seen.host, MASTER, also=f'systemd gives its result as "{failure}".')


@FAULT.rule(Role.WATCHER, needs=[LATE_HOSTS])
def _on_other_hosts(seen: Observations) -> Iterator[Symptom]:
    for host in seen[LATE_HOSTS]:
        for kind in (STARTD, SCHEDD) if host.name != seen.host and host.seen else ():
            entry = next((one for one in host.entries if one.kind == kind and (one.due or one.shut_down_at)), None)
            if cause := _cause(host, kind, entry):
                yield _symptom(cause, host.name, kind, since=entry.due if entry and cause == "Hung" else None)
        cause = {Seen.SILENT: "Hung", Seen.NOT_RUNNING: "MasterNotRunning"}.get(host.seen.get(MASTER, Seen.UNKNOWN))
        if cause and host.name != seen.host and host.master and host.master.due and not host.is_silent:
            yield _symptom(cause, host.name, MASTER)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    for failures in saved_failures(seen[SAVED_LOGS], FAULT):
        facts = {"host": failures.host or "the access point"} if failures.facts["name"] in _OF_ACCESS_POINTS else {}
        yield failures.symptom(facts=facts, also=consequence(failures.facts), severity=Status.CRITICAL)


@on_tool_error(FAULT.log)
def _not_reached(history: LogHistory, line: Line, error: ToolError) -> None:
    if (cause := _BY_TROUBLE.get(error.trouble)) and line.writer is None:
        facts = {"name": error.daemon, "action": error.action or None}
        history.failures.record(line, FAULT.name, cause, error.host, daemon=error.daemon, facts=facts)


def _cause(host: LateHost, kind: str, entry: KnownDaemon | None) -> str | None:
    state = host.seen.get(kind)
    if host.seen[MASTER] is Seen.UNKNOWN and entry and host.master and not host.is_silent:
        # The master cannot be asked, so its ad must do, which does not say why a daemon is not running.
        state = (Seen.OFF if entry.shut_down_at else Seen.NOT_RUNNING) if kind in host.master.not_running else None
    if state is Seen.OFF:
        return "TurnedOff" if kind in _ESSENTIAL else None
    if state is Seen.SILENT and kind == STARTD:
        return "Hung"
    return "NotRunning" if state is Seen.NOT_RUNNING else None


def _symptom(
    cause: str, host: str | None, name: str, pid: int = 0, since: int | None = None, also: str = ""
) -> Symptom:
    severity = Status.CRITICAL if name in (*_ESSENTIAL, STARTD) else Status.WARNING
    facts = {"name": name, "pid": pid}
    finding = FAULT.finding(cause, host, facts, also=[also], daemon=name, severity=severity, since=since)
    return Symptom(finding, f"{name} {host}", certain=True)
