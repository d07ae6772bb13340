"""LostStarter. The job's own log makes it look as if the job had failed, when it was the starter."""

from __future__ import annotations

import re
from collections.abc import Iterator

from htcondor_medic.diagnose import flapping
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.routine import PEER, peer_host
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding

FAULT = Fault(
    name="LostStarter",
    means="The starter crashes or vanishes, and the job has to start again.",
    quiet_for="one reconnect that succeeds; an eviction; a pilot that retires",
    causes={
        "WrapperMissing": Cause(
            "The starter on {host} dies, not the job: it cannot run the USER_JOB_WRAPPER.",
            "Admin: correct USER_JOB_WRAPPER on {host}, or make the file that it names executable.",
        ),
        "Crashed": Cause(
            "The starter on {host} died on signal {signal}; the job itself did not fail.",
            "Admin: read the end of the slot's StarterLog on {host}, and the kernel's log if the signal was 9.",
        ),
        "Aborted": Cause(
            "The starter on {host} aborted on an error of its own; the job itself did not fail.",
            "Admin: the last ERROR line of the slot's StarterLog on {host} says what to put right.",
        ),
        "Vanished": Cause(
            "The starter on {host} died, not the job: the shadow lost it, and the startd no longer had the job.",
            'Admin: on {host}, look for "Starter pid" in the StartLog, and read the end of the slot\'s StarterLog.',
        ),
        "LeaseExpired": Cause(
            "The shadow lost the starter on {host}, and could not reach it again before the job's lease ended.",
            "Admin: see whether {host} went down or lost its network, or a firewall drops its idle connections.",
        ),
        flapping.EVERYWHERE: Cause(
            "The job's starter dies on every host that it tries, including hosts that run other jobs well.",
            "Owner: something about this job brings its starter down; hold it, and ask the admin for its StarterLog.",
        ),
    },
)

_STARTER_ABORTED = "4"
"""The exit status of a daemon that ends on an ERROR."""


@FAULT.rule
def _starters_die(scene: Scene) -> Iterator[Finding]:
    return flapping.findings(scene, FAULT)


def enter(ledger: Ledger, line: Line, cause: str, host: str | None) -> None:
    """Enters the loss as the job's side sees it."""
    attempt = ledger.fail(line)
    seen = ledger.notes.pop((line.log, f"disconnected {line.job}"), None)
    host = (attempt and attempt.host) or host or seen
    if host or not ledger.live:
        ledger.note(line, FAULT.name, cause, host, job=line.job, attempt=attempt)


@FAULT.log.on("Job disconnected, attempting", rf"reconnect to {PEER}")
@FAULT.log.on("Can no longer talk to condor_starter", r"condor_starter (?P<address><[^>]*>)")
def _disconnected(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.jot(line.log, f"disconnected {line.job}", peer_host(ledger, found))


@FAULT.log.on("Job reconnection failed", r"failed(?P<why>.*?)(?:reconnect to (?P<slot>[^\s,]+)|$)")
@FAULT.log.on("Reconnect FAILED", r"FAILED(?P<why>.*)")
def _reconnect_failed(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    expired = re.search("expired|too long", found.get("why", ""))
    enter(ledger, line, "LeaseExpired" if expired else "Vanished", peer_host(ledger, found))


@FAULT.log.on("Starter pid", r"Starter pid \d+ (?:died on signal (?P<signal>\d+)|exited with status (?P<status>\d+))")
def _starter_ended(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if "signal" in found:
        if not (found["signal"] == "9" and ledger.recall(line, "killing starter", within=30)):
            ledger.note(line, FAULT.name, "Crashed", None, signal=found["signal"])
    elif found["status"] == _STARTER_ABORTED and ledger.live:
        ledger.note(line, FAULT.name, "Aborted", None)
    elif found["status"] == "0":
        for streak in ledger.at(FAULT.name, line.log, None):
            ledger.end(streak, line.time)


@FAULT.log.on("starter is not responding to the request to hard kill")
def _killed_by_startd(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """The end of an eviction whose job would not go."""
    ledger.jot(line.log, "killing starter", [line.time])


@FAULT.log.on("Cannot find/execute USER_JOB_WRAPPER")
def _no_wrapper(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.note(line, FAULT.name, "WrapperMissing", None)


def starter_aborted(ledger: Ledger, line: Line, error: str) -> None:
    """Enters the error that a StarterLog ends with. Most such errors reach the shadow first."""
    if "file transfer" in error.lower() or "transfer files" in error:
        ledger.note(line, "ShadowException", "NoConnectionBack" if "initiate" in error else "StarterError", None)
    elif not re.search("[Ll]ost connection|lease|disconnected|Assertion ERROR on \\(result", error):
        ledger.note(line, FAULT.name, "Aborted", None)
