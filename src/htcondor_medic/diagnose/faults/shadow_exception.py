"""ShadowException. Recent shadows log a starter's error as a plain eviction, and only the job's ad tells them apart."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from htcondor_medic.attributes import Ad, number
from htcondor_medic.condor.address import host_of
from htcondor_medic.diagnose import flapping
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.faults import lost_starter
from htcondor_medic.diagnose.routine import peer_host
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding

FAULT = Fault(
    name="ShadowException",
    means="The job flaps between Running and Idle on an error from its shadow or its starter.",
    quiet_for="an error that already put the job on hold",
    causes={
        "ScratchDir": Cause(
            "The job keeps going back to Idle, because the starter on {host} cannot make its scratch directory.",
            "Admin: check that EXECUTE on {host} is writable and its disk is not full.",
        ),
        "NoConnectionBack": Cause(
            "The job keeps going back to Idle, because the starter on {host} cannot connect back to {own_address}"
            " to transfer its files.",
            "Admin: have the firewall let {host} reach {own_address}; if that is the wrong address, correct"
            " NETWORK_INTERFACE, TCP_FORWARDING_HOST or CCB_ADDRESS on the access point.",
        ),
        "StarterError": Cause(
            "The job keeps going back to Idle on an error from its starter on {host}.",
            "Owner: correct the job if the error is about its own files; if not, ask the admin to read the StarterLog"
            " on {host}.",
        ),
        "ShadowError": Cause(
            "The job keeps going back to Idle on an error in its shadow.",
            "Admin: the ShadowLog's lines for this job, just before its ERROR, give the context.",
        ),
        flapping.EVERYWHERE: Cause(
            "The job goes back to Idle on an error on every host that it tries, including hosts that run other"
            " jobs well.",
            "Owner: hold the job, and correct what the error names.",
        ),
    },
)

_EVICTED = "Evicted"
"""Not a cause: an eviction that may yet turn out to have been an error."""
_ERRORS = {
    "FailedToCreateProcess": 6,
    "TransferOutputError": 12,
    "TransferInputError": 13,
    "HookPrepareJobFailure": 19,
    "InvalidDockerImage": 35,
    "SingularityTestFailed": 45,
    "HookShadowPrepareJobFailure": 48,
    "ShadowException": 1002,
    "StarterError": 1007,
    "VMError": 1020,
    "ContainerError": 1021,
    "ScratchDirError": 1024,
}
"""The reasons for a vacate that are errors, and their codes."""


@FAULT.rule
def _jobs_flap(scene: Scene) -> Iterator[Finding]:
    return flapping.findings(scene, FAULT)


def _cause(error: str) -> str:
    if re.search("scratch dir|create dir|execute directory", error):
        return "ScratchDir"
    if "initiate file transfer" in error:
        return "NoConnectionBack"
    return "StarterError" if "Error from" in error else "ShadowError"


def enter(ledger: Ledger, line: Line, error: str) -> None:
    """Enters the error that ended a job's attempt."""
    if "no longer talk to condor_starter" in error:
        where = re.search(r"<[^>]*>|(?<=\()[^)]+", error)
        lost_starter.enter(ledger, line, "Vanished", peer_host(ledger, {"address": where[0]} if where else {}))
        return
    attempt, slot = ledger.fail(line), re.search(r"Error from (?:starter on )?<?([^\s:]+)", error)
    host = host_of(slot[1]) if slot else attempt and attempt.host
    cause = _cause(error)
    earlier = [streak for streak in ledger.of_job(line.log, line.job or "") if streak.fault == FAULT.name]
    if earlier and not error.strip(". "):  # the words were left out of a paste
        latest = max(earlier, key=lambda streak: streak.round_tick)
        cause, host, error = latest.cause, latest.host, ""
    ledger.note(line, FAULT.name, cause, host, job=line.job, attempt=attempt, words=error)


@FAULT.log.on("Shadow exception!", r"exception! ?(?P<error>.*?)(?: ?[\d.]{1,24} - Run Bytes|$)")
@FAULT.log.on("Error from starter on", r"(?P<error>Error from starter on .*?)(?: Code \d+ Subcode|$)")
def _event(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if line.writer == "job":
        enter(ledger, line, found.get("error", "").strip())


@FAULT.log.on("couldn't create dir")
def _no_scratch_dir(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if line.writer == "starter":
        ledger.note(line, FAULT.name, "ScratchDir", None)


@FAULT.log.on("is being evicted")
def _evicted(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    attempt = ledger.finish(line)
    if attempt and ledger.live:
        ledger.note(line, FAULT.name, _EVICTED, attempt.host, job=line.job, attempt=attempt)


def sort_evictions(ledger: Ledger, queue: Mapping[str, Ad]) -> None:
    """Enters each eviction as an error if its job's ad says that it was one, and forgets the others."""
    for evicted in [streak for streak in ledger.of(FAULT.name) if streak.cause == _EVICTED]:
        counted = set()
        for job, failures in evicted.jobs.items():
            error = _last_error(queue.get(job, {}))
            if error is None:
                continue
            earlier = [s.cause for s in ledger.of_job(evicted.log, job) if s.fault == FAULT.name and s is not evicted]
            cause = earlier[0] if earlier and not error else _cause(f"Error from {error}")
            fresh = replace(evicted, cause=cause, jobs={}, count=0, rounds=0, lines=list(evicted.lines))
            streak = ledger.streaks.get(fresh.key, fresh)
            ledger.add(streak)
            if streak.key not in counted:
                counted.add(streak.key)
                streak.gap = max(evicted.gap, (evicted.first or 0) - (streak.last or 0), streak.gap * 0.8)
                streak.rounds, streak.last = streak.rounds + evicted.rounds, evicted.last
                streak.longest = max(streak.longest, evicted.longest)
            streak.count += failures.times
            ledger.blame(streak, job, re.sub(r"^Error from \S+ ", "", error), failures.times)
        ledger.drop(evicted)


def _last_error(ad: Ad) -> str | None:
    """The words of the job's last vacate, if that was an error. They are gone from the ad while the next try runs."""
    if "VacateReasonCode" in ad:
        return str(ad.get("VacateReason", "")) if ad["VacateReasonCode"] in _ERRORS.values() else None
    reasons = ad.get("NumVacatesByReason")
    errors = sum(number(reasons, name) for name in _ERRORS) if isinstance(reasons, dict) else 0
    return "" if errors and errors >= number(ad, "NumVacates") else None
