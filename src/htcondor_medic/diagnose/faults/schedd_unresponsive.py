"""ScheddUnresponsive. A hung schedd runs no hook, so this mostly comes from `check` and from saved logs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.routine import peer_host
from htcondor_medic.diagnose.scene import Process, Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding, Status

_KEEP = "do not delete job_queue.log, which would lose every job and cure nothing"

FAULT = Fault(
    name="ScheddUnresponsive",
    means="The schedd is there and does not answer.",
    quiet_for="a slow answer; a refusal to authenticate",
    causes={
        "Stopped": Cause(
            "The schedd on {host}, pid {pid}, is stopped and answers no one.",
            f"Admin: resume it with kill -CONT {{pid}}; {_KEEP}.",
        ),
        "DiskWait": Cause(
            "The schedd on {host}, pid {pid}, does not answer, and is waiting for a disk or a file server.",
            f"Admin: check the file systems that hold SPOOL and the jobs' event logs; {_KEEP}.",
        ),
        "KilledByMaster": Cause(
            "The schedd on {host} hung until the master killed it.",
            f"Admin: the SchedLog's last lines before the kill show what it was doing; {_KEEP}.",
        ),
        "Unknown": Cause(
            "The schedd on {host} accepts connections and does not answer.",
            "Admin: see what the SchedLog ends with, and restart the schedd if it stays so, as jobs survive"
            f" that; {_KEEP}.",
        ),
    },
)


@FAULT.rule
def _no_answer(scene: Scene) -> Iterator[Finding]:
    if process := scene.silent_schedd:
        cause, pid = "Unknown", None
        if isinstance(process, Process):
            cause, pid = "Stopped" if process.stopped else "DiskWait" if process.state == "D" else cause, process.pid
        about: dict[str, Any] = {"daemon": "schedd", "schedd": scene.name, "subject": "schedd"}
        yield FAULT.finding(cause, scene.host, {"pid": pid}, severity=Status.CRITICAL, certain=True, **about)
    if not scene.live:
        yield from (trouble.finding(scene, severity=Status.CRITICAL) for trouble in troubles(scene, FAULT))


@FAULT.log.on("timeout reading", r"reading (?:buffer|\d+ bytes from(?:[^<]{0,200}(?P<address><[^>]*>))?)")
def _read_timed_out(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if not ledger.live:
        ledger.jot(line.log, "timed out", [line.time, peer_host(ledger, found)])


@FAULT.log.on("Failed to fetch ads from", r"from(?::? (?P<address><[^>]*>))?(?P<error>.*)")
@FAULT.log.on("DCSchedd: authentication failure", r"failure(?P<error>.*)")
@FAULT.log.on("DCSchedd::actOnJobs", r"actOnJobs(?P<error>.*)")
@FAULT.log.on("Failed to connect to local queue manager", r"manager(?P<error>.*)")
@FAULT.log.on("Failed to connect to queue manager", r"manager(?P<error>.*)")
@FAULT.log.on("Can't connect to queue manager", r"manager(?P<error>.*)")
@FAULT.log.on("SECMAN:2007:This service is running", r"(?P<error>did not respond)")
def _tool_failed(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """A tool's own words are alike for a schedd that hangs, one that is down, and one that refuses it."""
    if ledger.live or re.search(r"\bcollector |communication error|to startd", line.text):
        return
    error, timed_out = found.get("error", ""), ledger.recall(line, "timed out", within=30)
    host = peer_host(ledger, found) or (timed_out[1] if timed_out else None)
    if "AUTHENTICATE:1003" in error or "DENIED" in error:
        ledger.note(line, "AuthFailure", "RefusedByPeer", host, peer=f"the schedd on {host or 'that host'}", who="tool")
    elif line.writer is None and (timed_out or re.search("SECMAN:2007|did not respond", error)):
        ledger.note(line, FAULT.name, "Unknown", host, daemon="schedd")
