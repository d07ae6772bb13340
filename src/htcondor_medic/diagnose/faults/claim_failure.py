"""ClaimFailure. A failed claim leaves no mark on the job, so this is read from the logs of both sides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from htcondor_medic.diagnose import routine
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import Trouble, troubles
from htcondor_medic.diagnose.routine import PEER, parse_address, peer_host
from htcondor_medic.diagnose.scene import IDLE, Peer, Reach, Scene
from htcondor_medic.logs.history import JobFailures, Ledger, Line
from htcondor_medic.model import Finding

_ADDRESS_KNOBS = "NETWORK_INTERFACE or TCP_FORWARDING_HOST there, or set CCB_ADDRESS if it is behind NAT"

FAULT = Fault(
    name="ClaimFailure",
    means="Jobs match a slot, but requesting or activating the claim keeps failing, so they never start.",
    quiet_for="one refusal in a race; a job that matches nothing; a pilot that has gone",
    remedy="steers the jobs that starve on that host to the others, for a while",
    causes={
        "Denied": Cause(
            "Jobs match slots on {host}, but its startd denies the schedd permission to claim them.",
            "Admin: the StartLog on {host} gives the reason after PERMISSION DENIED; let the schedd's identity into"
            " ALLOW_DAEMON there, or give the schedd a token that the startd accepts.",
        ),
        "WrongAddress": Cause(
            "Jobs match slots on {host}, but its startd advertises {address}, which the schedd cannot reach, while"
            " the host's name resolves to {real_address}.",
            f"Admin: have {{host}} advertise an address that the schedd can reach: correct {_ADDRESS_KNOBS}.",
        ),
        "NoRoute": Cause(
            "Jobs match slots on {host}, but there is no route from {own_address} to {address}, which it advertises.",
            f"Admin: if {{host}} is up, it advertises the wrong address: correct {_ADDRESS_KNOBS}.",
        ),
        "Reset": Cause(
            "Jobs match slots on {host}, but each connection from the schedd to {address} is refused.",
            "Admin: have the firewall let {own_address} reach {address}; if the startd does not listen there,"
            f" correct {_ADDRESS_KNOBS}.",
        ),
        "Dropped": Cause(
            "Jobs match slots on {host}, but each connection from the schedd to {address} times out.",
            "Admin: have the firewall let {own_address} reach {address}; if that is not the host's address,"
            f" correct {_ADDRESS_KNOBS}.",
        ),
        "BrokerFailed": Cause(
            "Jobs match slots on {host}, which is behind CCB, but it does not connect back to the schedd.",
            "Admin: check that {host} is registered with its CCB_ADDRESS and may connect out to {own_address}.",
        ),
        "CutShort": Cause(
            "Jobs match slots on {host}, but the claim request is cut short between the schedd and the startd.",
            "Admin: look for a firewall, a NAT or an MTU mismatch on the way to {host} that breaks connections once"
            " they carry data.",
        ),
        "ProtocolMismatch": Cause(
            "The startd on {host} reads each claim request, but cannot make out its end.",
            "Admin: compare the HTCondor versions of the schedd and of {host} and upgrade the older; if they agree,"
            " look for a firewall between them.",
        ),
        "StartdHung": Cause(
            "Jobs match slots on {host}, but its startd accepts the connection at {address} and never answers.",
            "Admin: see whether condor_startd on {host} is stopped or waiting for a disk, and restart it if it"
            " stays so.",
        ),
        "ActivationRefused": Cause(
            "The startd on {host} grants claims, then refuses to start the jobs on them.",
            "Admin: the StartLog on {host} says why; check whether its START turns false once the slot is claimed.",
        ),
        "Refused": Cause(
            "Jobs match slots on {host}, but its startd refuses each claim.",
            "Admin: START on {host} holds for the negotiator and fails at the claim; the StartLog there names the"
            " clause, and condor_config_val -v START shows where it is set.",
        ),
        "Unknown": Cause(
            "Jobs match slots on {host}, but the schedd's claim requests to it fail.",
            "Admin: read the SchedLog around REQUEST_CLAIM, and the StartLog on {host} at the same time.",
        ),
    },
)

_NETWORK = ("NoRoute", "Reset", "Dropped")
_JOB = r"(?:.*? for \S+ (?P<job>\d{1,10}\.\d{1,10}))?"
_SLOW_REFUSAL = 15
"""A startd refuses at once. One that takes this long gave up waiting for the rest of the request."""


@FAULT.rule
def _claims_keep_failing(scene: Scene) -> Iterator[Finding]:
    logged = {trouble.host: trouble for trouble in troubles(scene, FAULT) if _is_a_fault(scene, trouble)}
    for trouble in logged.values():
        peer = scene.peers.get(trouble.host or "", Peer())
        cause, facts = _refined(trouble.cause, trouble.facts, peer)
        waiting = _waiting(scene, trouble)
        jobs = {job for first in waiting for job in (first, *scene.behind.get(first, ()))} if scene.live else None
        also = _flocked(peer.flocked_to if scene.live else facts.get("pool"))
        yield trouble.finding(scene, cause=cause, jobs=jobs, facts=facts, also=also, treatable=bool(jobs))
    for claim in scene.pending:
        if claim.host not in logged and (address := parse_address(claim.address)):
            peer = scene.peers.get(claim.host, Peer())
            cause, facts = _refined(
                "StartdHung" if claim.reach is Reach.SILENT else "Dropped",
                {"address": str(address), "ip": address.ip, "own_address": scene.address or ""},
                peer,
            )
            about: dict[str, Any] = {"daemon": "startd", "schedd": scene.name, "subject": f"{claim.host} startd"}
            yield FAULT.finding(
                cause, claim.host, facts, also=_flocked(peer.flocked_to), jobs=claim.jobs, certain=True, **about
            )


def _flocked(pool: str | None) -> str:
    return f"they flocked there, to the pool {pool}" if pool else ""


def _refined(cause: str, facts: dict[str, str], peer: Peer) -> tuple[str, dict[str, str]]:
    if cause in _NETWORK and peer.resolves_to and facts.get("ip") not in peer.resolves_to:
        return "WrongAddress", {**facts, "real_address": peer.resolves_to[0]}
    return cause, facts


def _waiting(scene: Scene, trouble: Trouble) -> list[str]:
    least = 2 if trouble.cause == "Refused" else 1
    failing = (job for job, failures in trouble.jobs.items() if not failures.done and failures.times >= least)
    return [job for job in failing if scene.queue.get(job, {}).get("JobStatus") == IDLE]


def _is_a_fault(scene: Scene, trouble: Trouble) -> bool:
    """A refusal or two can be a race, and a pilot that has gone leaves its ad behind for a while."""
    refused = all(streak.cause in ("Refused", "ActivationRefused") for streak in trouble.streaks)
    most_of_one_job = max((failures.times for failures in trouble.jobs.values() if not failures.done), default=0)
    if not scene.live:
        return not refused or any(streak.facts.get("repeated") for streak in trouble.streaks)
    if scene.role != "schedd":
        return trouble.rounds >= (3 if refused else 2)
    if not refused and any(claim.host == trouble.host for claim in scene.pending):
        return True  # the next request is failing too
    recent = scene.now - max(streak.last or 0 for streak in trouble.streaks) <= scene.period + 2
    if not recent and not _waiting(scene, trouble):
        return False
    if trouble.facts.get("brokered") and not refused:
        heard_from = scene.peers.get(trouble.host or "", Peer()).heard_from
        if heard_from is None or heard_from <= (trouble.first or 0) + 5:
            return False
    return most_of_one_job >= 3 or trouble.rounds >= 6 if refused else trouble.rounds >= 2


def _fail(ledger: Ledger, line: Line, cause: str, found: dict[str, str]) -> str:
    address = parse_address(found.get("address", ""))
    streak = ledger.note(
        line,
        FAULT.name,
        cause,
        peer_host(ledger, found),
        daemon="startd",
        job=found.get("job"),
        address=str(address) if address else None,
        ip=address.ip if address else None,
        brokered="yes" if address and address.brokered else "",
        pool=(ledger.recall(line, "matched") or [0, ""])[1],
    )
    if streak.rounds > 1 or ("job" in found and streak.jobs.get(found["job"], JobFailures()).times > 1):
        streak.facts["repeated"] = "yes"
    return streak.key


def _succeed(ledger: Ledger, line: Line, host: str | None, job: str | None) -> None:
    """A claim on a host ends its streaks, though a job that it goes on refusing still starves there."""
    for streak in ledger.of_job(line.log, job) if job else ():
        if streak.fault == FAULT.name:
            streak.jobs[job or ""].done = True
    for streak in ledger.at(FAULT.name, line.log, host):
        streak.rounds = 0
        if "Refused" not in streak.cause or not streak.open_jobs:
            ledger.end(streak, line.time)


# The schedd's side


@FAULT.log.on("Finished negotiating for", r" in (?:local pool|pool (?P<pool>\S+?)):? [1-9]\d* matched")
def _matched(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.jot(line.log, "matched", [line.time, found.get("pool", "")])
    if "pool" in found:
        ledger.jot("pools", found["pool"].lower(), True)


@FAULT.log.on("attempt to connect to", r"connect to (?:[^\s<]+ )?(?P<address><[^>]*>) ?failed(?P<error>.+)")
def _no_connection(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if address := parse_address(found["address"]):
        error = found["error"]
        cause = "Reset" if "refused" in error else "NoRoute" if re.search("unreachable|No route", error) else None
        cause = cause or ("Dropped" if "timed out" in error else "Unknown")
        earlier = ledger.recall(line, f"connect {address.ip}", within=60)
        kept = earlier[1] if earlier and earlier[1] == "NoRoute" and cause == "Dropped" else cause
        ledger.jot(line.log, f"connect {address.ip}", [line.time, kept])


@FAULT.log.on("Request was NOT accepted", rf"accepted(?: for claim {PEER}{_JOB})?")
def _not_accepted(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    matched = ledger.recall(line, "matched")
    slow = matched and None not in (line.time, matched[0]) and _SLOW_REFUSAL <= line.time - matched[0] <= 25
    _request_failed(ledger, line, "CutShort" if slow else "Refused", found)


@FAULT.log.on("Response problem from startd", rf"startd(?: when requesting claim {PEER}{_JOB})?")
@FAULT.log.on("Unknown reply from startd when", rf"requesting claim {PEER}{_JOB}")
@FAULT.log.on("Couldn't encode request claim to startd", rf"startd {PEER}{_JOB}")
def _cut_short(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    _request_failed(ledger, line, "CutShort", found)


@FAULT.log.on("Timed out requesting claim", rf"claim {PEER}")
def _timed_out(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    _request_failed(ledger, line, "StartdHung", found)


@FAULT.log.on("Failed to send REQUEST_CLAIM", rf"REQUEST_CLAIM to (?:startd )?{PEER}(?P<error>.*)")
@FAULT.log.on("Can't connect to startd at", rf"startd at {PEER}")
@FAULT.log.on("Couldn't send REQUEST_CLAIM", rf"to startd(?: at)? ?{PEER}(?P<error>.*)")
def _not_sent(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    error, address = found.get("error", ""), parse_address(found.get("address", ""))
    last = ledger.recall(line, "claim failed", within=1)
    if "CEDAR:6007" in error or (re.search("CEDAR:600[234]", error) and last and last[3] == peer_host(ledger, found)):
        return  # the line before has told of this failure, or the schedd itself withdrew the request
    if re.search("DENIED|SECMAN:2010|AUTHENTICATE:", error):
        cause = "Denied"
        ledger.retract((ledger.recall(line, "refused by peer", within=2) or [0, None])[1])
    elif re.search("CEDAR:600[234]|SECMAN:2007", error):
        cause = "CutShort"
    elif address and address.brokered:
        cause = "BrokerFailed"
    else:
        cause = (ledger.recall(line, f"connect {address and address.ip}", within=120) or [0, "Unknown"])[1]
    _request_failed(ledger, line, cause, found)


def _request_failed(ledger: Ledger, line: Line, cause: str, found: dict[str, str]) -> None:
    key = _fail(ledger, line, cause, found)
    ledger.jot(line.log, "claim failed", [line.time, key, "job" in found, peer_host(ledger, found)])


@FAULT.log.on("Match record (", rf"record \({PEER}.*?, (?P<cluster>\d{{1,10}})(?:\.|, )(?P<proc>\d{{1,10}})\) deleted")
def _match_deleted(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """This line names the job of the failure just before it. It also follows healthy exits."""
    last = ledger.recall(line, "claim failed", within=2)
    if last and not last[2] and last[1] in ledger.streaks and last[3] in (None, peer_host(ledger, found)):
        last[2] = True
        ledger.blame(ledger.streaks[last[1]], f"{found['cluster']}.{found['proc']}")


@FAULT.log.on("Started shadow for job", rf"job (?P<job>\d{{1,10}}\.\d{{1,10}}) on {PEER}")
def _shadow_started(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    _succeed(ledger, line, peer_host(ledger, found), found["job"])


@FAULT.log.on("Request to run on", rf"run on {PEER}.*? was (?P<answer>ACCEPTED|REFUSED)")
def _activation(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if found["answer"] == "REFUSED":
        ledger.finish(line)
        _fail(ledger, line, "ActivationRefused", {**found, **({"job": line.job} if line.job else {})})
    else:
        host = peer_host(ledger, found)
        routine.begin(ledger, line, host)
        _succeed(ledger, line, host, line.job)


# The startd's side


@FAULT.log.on("Can't receive", r"receive (?:(?P<end>eom) from schedd|classad from schedd|schedd addr|alive interval)")
@FAULT.log.on("Can't read ClaimId")
@FAULT.log.on("Can't read capability")
def _request_unreadable(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    _fail(ledger, line, "ProtocolMismatch" if "end" in found else "CutShort", {})
    ledger.jot(line.log, "request unreadable", [line.time])


@FAULT.log.on("State change: claiming protocol", r"protocol (?P<result>failed|successful)")
def _claiming_ended(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if found["result"] == "successful":
        _succeed(ledger, line, None, None)
    elif not ledger.recall(line, "request unreadable", within=1):
        _fail(ledger, line, "Refused", {})


def denied_here(ledger: Ledger, line: Line) -> None:
    """Enters the startd's own refusal of REQUEST_CLAIM, which it words as it does any other."""
    _fail(ledger, line, "Denied", {})
