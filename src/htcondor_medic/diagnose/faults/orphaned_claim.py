"""OrphanedClaim. Claimed/Idle is usually healthy, so the verdict comes from asking the claim's schedd."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.routine import parse_address
from htcondor_medic.diagnose.scene import RUNNING, IdleClaim, Reach, Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Evidence, Finding

_VACATE = "free the slot with condor_medic heal on {host}, or wait until CLAIM_WORKLIFE ends"

FAULT = Fault(
    name="OrphanedClaim",
    means="A slot is Claimed/Idle, and its schedd is gone or will not use it.",
    quiet_for="claim reuse; keep_claim_idle; a schedd that starts shadows slowly; a claimed partitionable slot;"
    " a parallel job gathering slots",
    remedy="vacates that one slot",
    causes={
        "Forgotten": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which no longer knows of the claim.",
            f"Admin: {_VACATE}.",
        ),
        "ScheddGone": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which is gone: nothing answers at {address}.",
            f"Admin: start the schedd {{schedd}} again, and {_VACATE}.",
        ),
        "GhostJob": Cause(
            "The slot is Claimed/Idle, while the schedd {schedd} believes that a job is running on it.",
            "Admin: condor_medic check on {schedd} names the job's shadow; killing that frees the slot and"
            " reruns the job.",
        ),
        "ScheddHung": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which accepts connections at {address} and does"
            " not answer.",
            "Admin: run condor_medic check on {schedd}; do not vacate the slot meanwhile, which would stall this"
            " startd.",
        ),
        "ScheddUnreachable": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which cannot be reached at {address}.",
            "Admin: see whether {schedd} is up, and whether a firewall stands between it and {host}.",
        ),
    },
)

_BY_REACH = {Reach.GONE: "ScheddGone", Reach.SILENT: "ScheddHung", Reach.UNREACHABLE: "ScheddUnreachable"}
_SLACK = 2
"""Times from two hosts agree no better than this."""


@FAULT.rule
def _idle_for_no_one(scene: Scene) -> Iterator[Finding]:
    for claim in scene.idle_claims:
        if verdict := judge(claim):
            cause, since = verdict
            yield FAULT.finding(
                cause,
                scene.host,
                {"schedd": claim.schedd, "address": parse_address(claim.address)},
                daemon="startd",
                schedd=claim.schedd,
                slots=(claim.slot,),
                jobs=(claim.job,) if claim.job else (),
                since=None if since is None else int(since),
                evidence=(Evidence("startd", None, f"{claim.slot} is Claimed/Idle since {claim.idle_since}"),),
                subject=subject(claim.claim, claim.idle_since),
                certain=claim.reach is not Reach.ANSWERED or (cause == "Forgotten" and since is not None),
                treatable=cause in ("Forgotten", "GhostJob") or (cause == "ScheddGone" and not claim.parallel),
                proven=cause == "Forgotten" and since is not None,
            )


def subject(claim: str, idle_since: int) -> str:
    """One claim can serve many jobs in turn, so it is the same orphan only while it stays idle."""
    return f"{claim.rpartition('>')[2].rstrip('#.')} {idle_since}"


def judge(claim: IdleClaim) -> tuple[str, float | None] | None:
    """The cause, and when it began if that is known. None for a healthy claim."""
    if claim.reach is not Reach.ANSWERED:
        return _BY_REACH[claim.reach], None
    if claim.job:
        # A job that waits its turn for a shadow is shown as running too.
        if claim.job_status == RUNNING and claim.shadow_started is not None:
            return "GhostJob", max(claim.idle_since, claim.shadow_started)
        return None
    if claim.listed or claim.schedd_started is None:
        return None
    if claim.schedd_started > claim.idle_since + _SLACK:
        return "Forgotten", claim.schedd_started
    # A schedd's list leaves out the claims that it reconnected to after a restart, and those for parallel jobs.
    # An idle slot does not tell whether its claim is one of the latter, only whether it offers itself for them.
    would_be_listed = claim.claimed_at > claim.schedd_started + _SLACK and not claim.parallel
    return ("Forgotten", None) if would_be_listed else None


@FAULT.rule
def _in_saved_logs(scene: Scene) -> Iterator[Finding]:
    if not scene.live:
        for trouble in troubles(scene, FAULT):
            if trouble.rounds > 1 or trouble.facts.get("expired"):
                yield trouble.finding(scene, facts={"schedd": trouble.facts.get("address", "that claimed it")})


@FAULT.log.on("Server rejected our session id")
def _session_rejected(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    ledger.jot(line.log, "session rejected", [line.time])


@FAULT.log.on(
    "Couldn't send ALIVE to schedd", r"(?:(?P<slot>\w+): )?Couldn't send ALIVE to schedd(?: at (?P<to><[^>]*>))?"
)
@FAULT.log.on(
    "Failed to connect to schedd", r"(?P<slot>(?:slot|vm)\w+): Failed to connect to schedd(?: at)? ?(?P<to><[^>]*>)?"
)
@FAULT.log.on("Failed to send Alive to schedd", r"to schedd (?P<to><[^>]*>)?")
def _no_keep_alive(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if not ledger.live:
        address = parse_address(found.get("to", ""))
        connect = ledger.recall(line, f"connect {address and address.ip}", within=2)
        cause = "ScheddGone" if connect and connect[1] == "Reset" else "ScheddUnreachable"
        cause = "Forgotten" if ledger.recall(line, "session rejected", within=1) else cause
        ledger.note(line, FAULT.name, cause, None, daemon="startd", address=str(address) if address else None)


@FAULT.log.on("State change: claim lease expired")
@FAULT.log.on("State change: claim timed out")
@FAULT.log.on("State change: claim no longer recognized")
def _claim_lapsed(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if not ledger.live:
        ledger.jot(line.log, "lapsed", [line.time, line])


@FAULT.log.on("Claimed/Idle -> Preempting")
def _idle_claim_ended(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    """Only this line tells that the claim whose lease ended was an idle one. The slot is free from here on."""
    if lapsed := ledger.recall(line, "lapsed", within=1):
        ledger.jot(line.log, "lapsed", None)
        known = [streak.cause for streak in ledger.at(FAULT.name, line.log, None)]
        cause = "Forgotten" if "recognized" in lapsed[1].text else min(known, default="ScheddUnreachable")
        ledger.note(lapsed[1], FAULT.name, cause, None, daemon="startd", expired="yes")
        for streak in ledger.at(FAULT.name, line.log, None):
            ledger.end(streak, line.time)
