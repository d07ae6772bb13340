"""DaemonCrash, from the MasterLog and from a daemon's own last words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.faults import instance_lock, lost_starter, shadow_exception
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding, Status

FAULT = Fault(
    name="DaemonCrash",
    means="A daemon aborted or was killed. The hooks report it once it happens in a loop.",
    quiet_for="a planned stop or restart",
    causes={
        "CorruptQueue": Cause(
            "The {name} on {host} aborts on a corrupt record in its job_queue.log.",
            "Admin: copy job_queue.log away, look for a full or failing disk, and mend the one record that the log"
            " names; deleting the file would lose every job.",
        ),
        "Aborted": Cause(
            "The {name} on {host} aborted with an error: {error}.",
            "Admin: put right what the error names; the lines before it in the {name}'s log give the context.",
        ),
        "Signal": Cause(
            "The {name} on {host} died on signal {signal}.",
            "Admin: keep the stack dump from the {name}'s log, and look for it in HTCondor's release notes or"
            " report it.",
        ),
        "Killed": Cause(
            "The {name} on {host} was killed by signal 9.",
            "Admin: look in the kernel's log on {host} for the out-of-memory killer.",
        ),
        "Hung": Cause(
            "The {name} on {host} stopped responding, and the master killed it.",
            "Admin: the last lines of the {name}'s log before the kill show what it was doing.",
        ),
        "Exited": Cause(
            "The {name} on {host} exited unasked, with status {status}.",
            "Admin: the last ERROR line in the {name}'s log on {host} says why.",
        ),
    },
)

_NO_RESTART = "99"
"""The status of a daemon that has chosen to shut down."""
_LOOP = 3


@FAULT.rule
def _crashing(scene: Scene) -> Iterator[Finding]:
    for trouble in troubles(scene, FAULT):
        looping = trouble.rounds >= _LOOP
        if not scene.live or trouble.rounds >= 2:
            yield trouble.finding(
                scene,
                facts={"name": trouble.streaks[0].daemon or "daemon"},
                also="this keeps happening" if looping or scene.live else "",
                severity=Status.CRITICAL,
                resolved=trouble.resolved and not looping,
                schedd=None,
                certain=looping,
            )


@FAULT.log.on("Sent SIG", r"Sent SIG(?:TERM|QUIT|KILL) to \S+ \(pid (?P<pid>\d+)\)")
def _asked_to_stop(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.jot(line.log, f"stopping {found['pid']}", [line.time])


_THE = r"The (?P<daemon>[A-Z]\w*) \(pid (?P<pid>\d+)\) "


@FAULT.log.on(
    "The ",
    _THE + r"(?:died due to (?:signal |exception )?(?P<signal>\w+)|exited with status (?P<status>\d+)|was killed)",
)
def _child_ended(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    daemon, signal, status = found["daemon"].lower(), found.get("signal"), found.get("status")
    if status in ("0", _NO_RESTART) or ledger.recall(line, f"stopping {found['pid']}", within=86400):
        return
    cause = "Exited" if status else "Killed" if signal == "9" else "Signal" if signal else "Hung"
    if cause == "Hung" and daemon == "schedd" and not ledger.live:
        ledger.note(line, "ScheddUnresponsive", "KilledByMaster", None, daemon=daemon)
    else:
        ledger.note(line, FAULT.name, cause, None, daemon=daemon, signal=signal, status=status)


@FAULT.log.on("Started DaemonCore process", r'process "[^"]*condor_(?P<daemon>\w+)')
def _restarted(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    instance_lock.master_works(ledger, line)
    for streak in (*ledger.at(FAULT.name, line.log, None), *ledger.at("ScheddUnresponsive", line.log, None)):
        if streak.daemon == found["daemon"] and not ledger.live:
            ledger.end(streak, line.time)


@FAULT.log.on('ERROR "', r'ERROR "(?P<error>.*?)(?:" ?at line \d+ in file (?P<file>\S*)|$)')
def _aborted(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """Every daemon words its last error so. A shadow's or a starter's ends only one job's attempt."""
    error, file = found.get("error", "").rstrip('."'), found.get("file", "")
    if line.job or line.writer == "shadow" or re.search("shadow|NTreceivers|pseudo_ops|remoteresource", file):
        shadow_exception.enter(ledger, line, error)
    elif line.writer == "starter" or "starter" in file:
        lost_starter.starter_aborted(ledger, line, error)
    elif "corrupt log record" in error or ("job_queue.log" in error and "corrupt" in error):
        ledger.note(line, FAULT.name, "CorruptQueue", None, daemon=line.writer or "schedd")
    elif file:
        ledger.note(line, FAULT.name, "Aborted", None, daemon=line.writer, error=error)


@FAULT.log.on("Caught signal", r"Caught signal (?P<signal>\d+)(?:.*?condor_(?P<daemon>[a-z_]+)\()?")
@FAULT.log.on("Stack dump for process", r"Stack dump for process \d+(?:.*?condor_(?P<daemon>[a-z_]+)\()?")
def _dumped_stack(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    daemon, signal = found.get("daemon", line.writer), found.get("signal")
    if "signal" not in found and ledger.notes.pop((line.log, "caught"), None):
        return
    if signal:
        ledger.jot(line.log, "caught", True)
    if daemon == "starter":
        ledger.note(line, "LostStarter", "Crashed", None, signal=signal)
    elif daemon == "shadow":
        shadow_exception.enter(ledger, line, f"the shadow crashed on signal {signal or 'unknown'}")
    else:
        ledger.note(line, FAULT.name, "Signal", None, daemon=daemon, signal=signal)
