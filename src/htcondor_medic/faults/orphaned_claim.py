"""OrphanedClaim. Claimed/Idle is usually healthy, so the verdict comes from asking the claim's schedd."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.attributes import JobStatus, job_id
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.detect.fault import Cause, Fault, Remedy
from htcondor_medic.detect.host_failures import saved_failures
from htcondor_medic.faults import ghost_job
from htcondor_medic.logs.history import LogHistory, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_STARTD
from htcondor_medic.logs.notes import Topic
from htcondor_medic.logs.routine import CONNECT_ERROR, ConnectError
from htcondor_medic.model import Blame, Evidence, Healable, Role, Symptom
from htcondor_medic.observe.idle_claims import IDLE_CLAIMS, SLACK, IdleClaim
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.text import date_and_time

SCHEDD_HUNG, SCHEDD_UNREACHABLE, GHOST_JOB = "ScheddHung", "ScheddUnreachable", "GhostJob"
_VACATE = "Free the slot with condor_medic heal on {host}, or wait until CLAIM_WORKLIFE ends."

FAULT = Fault(
    name="OrphanedClaim",
    means="A slot is Claimed/Idle, and its schedd is gone or will not use it.",
    quiet_for="claim reuse; keep_claim_idle; a schedd that starts shadows slowly or has reconnected; a shadow that has"
    " yet to activate the claim, or to finish after the job; a claimed partitionable slot; a parallel job that is"
    " gathering slots or has finished nodes",
    blames=Blame.CLAIMING_SCHEDD,
    remedies={Role.STARTD: Remedy("vacate", "vacates that one slot", safe=True)},
    details="Never use `condor_vacate -addr`, which vacates every slot on the host, even with `-name`. The cause"
    " `GhostJob` needs proof: the startd's history shows that the job's starter died, or the schedd's hook has found"
    " the ghost. Only the first is healed. Only a restart proves `Forgotten` on a slot that has `DedicatedScheduler`,"
    " since the schedd lists no"
    " parallel claims. The same holds for a schedd older than 24.11.2 with over 300 running jobs, which cannot filter"
    " its list; its other idle claims are reported as not checked.",
    may_lack=["address"],
    causes={
        "Forgotten": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which no longer knows of the claim.", _VACATE
        ),
        "ScheddGone": Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, and connections to it at {address} are refused.",
            f"Start the schedd {{schedd}} again; if it is running, a firewall resets the connections. {_VACATE}",
        ),
        GHOST_JOB: Cause(
            "The slot is Claimed/Idle, while the schedd {schedd} believes that a job is running on it.",
            "condor_medic check on {schedd} names the job's shadow. Killing that frees the slot and reruns the job.",
        ),
        SCHEDD_HUNG: Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which accepts connections at {address} and does"
            " not answer.",
            "Run condor_medic check on {schedd}. Do not vacate the slot meanwhile, which would stall this startd.",
        ),
        SCHEDD_UNREACHABLE: Cause(
            "The slot is Claimed/Idle for the schedd {schedd}, which cannot be reached at {address}.",
            "See whether {schedd} is up, and whether a firewall or an MTU mismatch drops packets from {host}.",
        ),
    },
)

_BY_REACHABILITY = {Reachability.GONE: "ScheddGone", Reachability.SILENT: SCHEDD_HUNG}


@FAULT.rule(Role.STARTD, needs=[IDLE_CLAIMS])
def idle_for_no_one(seen: Observations) -> Iterator[Symptom]:
    for claim in seen[IDLE_CLAIMS]:
        if verdict := _judge(claim):
            cause, since = verdict
            restarted = cause == "Forgotten" and since is not None
            state = f"{claim.slot} is Claimed/Idle since {date_and_time(claim.idle_since)}"
            finding = FAULT.finding(
                cause,
                seen.host,
                {"schedd": claim.schedd, "address": parse_address(claim.address)},
                daemon="startd",
                schedd=claim.schedd,
                slots=(claim.slot,),
                jobs=(job_id(claim.job),) if claim.job else (),
                since=None if since is None else int(since),
                evidence=(Evidence("startd", None, state),),
            )
            yield Symptom(
                finding,
                claim.subject,
                certain=claim.reachability is not Reachability.ANSWERED or restarted,
                healable=Healable(in_mass_failure=restarted) if _may_vacate(claim, cause) else None,
            )


def _judge(claim: IdleClaim) -> tuple[str, float | None] | None:
    """The cause, and when it began if that is known. None for a healthy claim."""
    if claim.reachability is not Reachability.ANSWERED:
        return _BY_REACHABILITY.get(claim.reachability, "ScheddUnreachable"), None
    if claim.job:
        # A job is also shown as running while it waits for a shadow, and while a healthy shadow has other work.
        ghost = claim.starter_died or claim.job.get("MedicFault") == ghost_job.FAULT.name
        if ghost and claim.job.get("JobStatus") == JobStatus.RUNNING and claim.shadow_started is not None:
            return "GhostJob", max(claim.idle_since, claim.shadow_started)
        return None
    if claim.listed or claim.schedd_started is None:
        return None
    if claim.schedd_started > claim.idle_since + SLACK:
        return "Forgotten", claim.schedd_started
    # A schedd's list leaves out the claims that it reconnected to after a restart, and those for parallel jobs.
    # An idle slot does not tell whether its claim is one of the latter, only whether it offers itself for them.
    would_be_listed = (
        claim.listed is not None and claim.claimed_at > claim.schedd_started + SLACK and not claim.parallel
    )
    return ("Forgotten", None) if would_be_listed else None


def _may_vacate(claim: IdleClaim, cause: str) -> bool:
    if claim.job:
        return claim.starter_died  # this host's own evidence: a job's attributes are another host's, or its owner's
    return cause == "Forgotten" or (cause == "ScheddGone" and not claim.parallel)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    for failures in saved_failures(seen[SAVED_LOGS], FAULT):
        if failures.bursts > 1 or any(series.conclusive for series in failures.series):
            yield failures.symptom(facts={"schedd": failures.facts.get("address", "that claimed it")})


_SESSION_REJECTED: Topic[bool] = Topic("session rejected")
_LAPSED: Topic[Line] = Topic("lapsed")
_TO = r"(?: at)? ?(?P<to><[^>]*>)?"


@FAULT.log.on(BY_STARTD, "Server rejected our session id", before=r"(?:ERROR: )?SECMAN:(?:\d+:| )", saved_only=True)
def _session_rejected(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _SESSION_REJECTED, True)


@FAULT.log.on(BY_STARTD, "Couldn't send ALIVE to schedd", _TO, saved_only=True)
@FAULT.log.on(BY_STARTD, "Failed to connect to schedd", _TO, before="(?<=: )", saved_only=True)
@FAULT.log.on(BY_STARTD, "Failed to send Alive to schedd", _TO, saved_only=True)
def _no_keep_alive(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    address, cause = parse_address(found.get("to", "")), "ScheddUnreachable"
    if history.notes.recall(line, _SESSION_REJECTED, within=1):
        cause = "Forgotten"
    elif address and history.notes.recall(line, CONNECT_ERROR, address.ip, within=2) == ConnectError.REFUSED:
        cause = "ScheddGone"
    facts = {"address": str(address) if address else None}
    history.failures.record(line, FAULT.name, cause, None, daemon="startd", facts=facts)


@FAULT.log.on(BY_STARTD, "State change: claim lease expired", saved_only=True)
@FAULT.log.on(BY_STARTD, "State change: claim timed out", saved_only=True)
@FAULT.log.on(BY_STARTD, "State change: claim no longer recognized", saved_only=True)
def _claim_lapsed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _LAPSED, line)


@FAULT.log.on(BY_STARTD, "Changing state and activity: Claimed/Idle -> Preempting", saved_only=True)
def _idle_claim_ended(history: LogHistory, line: Line, found: dict[str, str]) -> bool | None:
    """Records an idle claim whose lease has ended.

    Only this line tells that the claim whose lease ended was an idle one. The slot is free from here on.
    """
    if not (lapsed := history.notes.recall(line, _LAPSED, within=1)):
        return True
    history.notes.forget(line.log, _LAPSED)
    known = [series.cause for series in history.failures.at(FAULT.name, line.log, None)]
    cause = "Forgotten" if "recognized" in lapsed.text else min(known, default="ScheddUnreachable")
    history.failures.record(lapsed, FAULT.name, cause, None, daemon="startd").conclusive = True
    for series in history.failures.at(FAULT.name, line.log, None):
        history.failures.end(series, line.time)
    return None
