"""AuthFailure. Only the final refusal counts, so a port scan, or one method failing before the next works, is quiet."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.faults import claim_failure
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.routine import parse_address, peer_host
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding

FAULT = Fault(
    name="AuthFailure",
    means="A peer is refused again and again, or refuses this daemon.",
    quiet_for="a port scan; one method failing before another succeeds",
    causes={
        "BadToken": Cause(
            "The {who} keeps refusing {host}, which has no token that it accepts.",
            "Admin: compare condor_token_list on {host} with this pool's TRUST_DOMAIN and signing key, and issue a"
            " new token with condor_token_create.",
        ),
        "NoCredential": Cause(
            "The {who} keeps refusing {host}, which cannot authenticate by any method that they share.",
            "Admin: run condor_ping -verbose from {host}, and give it a token or another credential that"
            " SEC_DEFAULT_AUTHENTICATION_METHODS allows.",
        ),
        "NotAllowed": Cause(
            "The {who} keeps refusing {identity} from {host} at the access level {level}.",
            "Admin: if that peer is meant to have it, add {identity} to ALLOW_{level} and check DENY_{level}.",
        ),
        "DeniedByPeer": Cause(
            "The {who} authenticates as {identity}, and {peer} then denies it access.",
            "Admin: that daemon's log names the level after PERMISSION DENIED; add {identity} to the ALLOW_ setting"
            " of that level there (for a collector, ALLOW_ADVERTISE_STARTD or the like).",
        ),
        "RefusedByPeer": Cause(
            "The {who} cannot authenticate to {peer} by any method.",
            "Admin: check with condor_token_list that it has a token for that pool's TRUST_DOMAIN and signing key,"
            " and compare SEC_DEFAULT_AUTHENTICATION_METHODS on both sides.",
        ),
    },
)

_FROM = r"(?P<address><[^>]*>|[\w.:\[\]]+)"
_LEVEL = r"(?:.*?access level (?P<level>\w+))?"


@FAULT.rule
def _refused_repeatedly(scene: Scene) -> Iterator[Finding]:
    for trouble in troubles(scene, FAULT):
        if not scene.live or trouble.rounds >= 3:
            yield trouble.finding(scene)


def _note(ledger: Ledger, line: Line, cause: str, host: str | None, **facts: str | None) -> str:
    streak = ledger.note(line, FAULT.name, cause, host, daemon=line.writer, who=line.writer or "daemon")
    streak.facts.update({name: value[:200] for name, value in facts.items() if value})
    return streak.key


def _client(ledger: Ledger, found: dict[str, str]) -> str | None:
    text = found["address"]
    return peer_host(ledger, {"address": f"[{text}]" if text.count(":") > 1 and text[0] not in "<[" else text})


@FAULT.log.on(
    "PERMISSION DENIED",
    rf"DENIED to (?P<identity>.{{1,300}}?) from host {_FROM} for (?:command (?P<command>\d+))?{_LEVEL}",
)
@FAULT.log.on("PERMISSION DENIED for", rf"DENIED for (?P<command>\d+) .{{0,300}}?from host {_FROM}{_LEVEL}")
def _denied(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if found.get("command") == "442":
        claim_failure.denied_here(ledger, line)
    else:
        identity = found.get("identity", "an unauthenticated peer")
        _note(ledger, line, "NotAllowed", _client(ledger, found), identity=identity, level=found.get("level"))


@FAULT.log.on("DC_AUTHENTICATE: required authentication of", rf"authentication of {_FROM} failed(?P<why>.*)")
@FAULT.log.on("DC_AUTHENTICATE: authentication of", rf"authentication of {_FROM} did not result in a valid")
def _unauthenticated(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    why = found.get("why", "")
    if "AUTHENTICATE:1002" not in why or "AUTHENTICATE:1003" in why:  # 1002 alone: the peer hung up
        _note(ledger, line, "BadToken" if "TOKEN" in why else "NoCredential", _client(ledger, found))


@FAULT.log.on('SECMAN: FAILED: Received "DENIED"', r"for user (?P<identity>.+?) using (?:method|no)")
def _denied_by_peer(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """The next line says which peer it was, and whether this is a failed claim instead."""
    key = _note(ledger, line, "DeniedByPeer", None, identity=found["identity"])
    ledger.streaks[key].facts.setdefault("peer", "a peer")
    ledger.jot(line.log, "refused by peer", [line.time, key])


@FAULT.log.on("SECMAN: required authentication with", r"with (?P<peer>.+?) failed")
def _refused_by_peer(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    name, _, address = found["peer"].partition("<")
    peer = f"{name}{parse_address(address) or ''}"
    ledger.jot(line.log, "refused by peer", [line.time, _note(ledger, line, "RefusedByPeer", None, peer=peer)])
