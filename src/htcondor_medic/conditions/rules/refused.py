"""MachinesClosed and RefusedByPolicy: machines fit the job, and none of them takes it."""

from __future__ import annotations

from htcondor_medic.attributes import Ad, job_id
from htcondor_medic.conditions.analysis.results import Closure, Fit, Refusal
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.rules.faults import all_closed
from htcondor_medic.conditions.rules.mismatch import for_machines_seen
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import quoted, until
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import counted, safe, some

_ADVICE = {
    Closure.DRAINING: "It can start when a machine takes jobs again. To end a drain early, use condor_drain -cancel.",
    Closure.QUARANTINED: "Fix what makes jobs fail there. Then run condor_medic reopen on that machine.",
    Closure.UNHEALTHY: "Fix what the health check reports.",
    Closure.OWNER: "It can start when the machine's owner stops using it.",
    Closure.POLICY: "It can start when START allows jobs again. If that is not expected soon, change START.",
}
_EVIDENCE: dict[Closure | None, str] = {
    Closure.DRAINING: "Draining = true",
    Closure.QUARANTINED: "MedicQuarantinedUntil > time()",
}
_BROKEN = (Closure.UNHEALTHY, Closure.QUARANTINED)


def machines_closed(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    closed = [refusal for refusal in fit.refusals if refusal.closure] if fit else []
    if not (fit and closed and (closure := closed[0].closure)):
        return None
    stories = " ".join(_why_closed(refusal, facts.now) for refusal in closed[:3])
    others = " The other machines that fit refuse this job." if len(closed) < len(fit.refusals) else ""
    verdict = Verdict(
        Condition.MACHINES_CLOSED,
        closure.value,
        waiting_helps=False if all(refusal.closure in _BROKEN for refusal in closed) else None,
        reason=f"{_fits(fit)}, but none takes it now. {stories}{others}",
        advice=Advice(Who.NOBODY if closure is Closure.OWNER else Who.ADMIN, _ADVICE[closure]),
        evidence=_evidence(closed[0]),
        topic=f"{closed[0].clause} {closed[0].reason}",
    )
    if finding := all_closed(facts):
        reason = f"{verdict.reason} No other machine of the pool takes jobs either."
        verdict = verdict._replace(
            diagnosis=finding.fault,
            cause=finding.cause,
            reason=reason,
            advice=verdict.advice._replace(who=finding.advice.who),
        )
    return for_machines_seen(verdict, fit, facts)


def refused_by_policy(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and fit.refusals):
        return None
    refusal = fit.refusals[0]
    reason = f"{_fits(fit)}, but START on {_hosts(refusal)} refuses it: {_failing_clause(refusal)}"
    reason += " The others refuse it by other clauses." if fit.refusals[1:] else ""
    if missing := safe(some(list(refusal.missing))):
        reason += f" The job does not set {missing}."
        example = f"+{safe(refusal.missing[0], 60)} = ..."
        advice = f"If the site's rules allow it, add {example} to the submit file. If not, ask the admin."
    else:
        advice = "Change the job so that the clause is true. If the job should be allowed as it is, ask the admin."
    cause = "MissingAttribute" if missing else "Start"
    verdict = Verdict(Condition.REFUSED_BY_POLICY, cause, False, reason, Advice(Who.OWNER, advice))
    return for_machines_seen(verdict._replace(evidence=_evidence(refusal), topic=refusal.clause), fit, facts)


def _why_closed(refusal: Refusal, now: float) -> str:
    hosts = _hosts(refusal)
    verb = "is" if len(refusal.hosts) == 1 else "are"
    if refusal.closure is Closure.DRAINING:
        why = f", for the reason {quoted(refusal.reason, 200)}" if refusal.reason else "."
        ends = f" The last job there must end by {until(refusal.drained_at, now)}." if refusal.drained_at > now else ""
        return f"{hosts} {verb} draining{why}{ends}"
    if refusal.closure is Closure.QUARANTINED:
        return f"{hosts} {verb} in quarantine. {safe(refusal.reason, 600)}".strip()
    if refusal.closure is Closure.UNHEALTHY:
        why = f" The check says: {quoted(refusal.reason, 200)}" if refusal.reason else ""
        return f"A health check has closed {hosts}: {_failing_clause(refusal)}{why}"
    if refusal.closure is Closure.OWNER:
        return f"{hosts} {verb} in the Owner state: {_failing_clause(refusal)}"
    return f"START on {hosts} is false for every job: {_failing_clause(refusal)}"


def _fits(fit: Fit) -> str:
    return f"It fits {counted(fit.fitting, 'machine')}"


def _hosts(refusal: Refusal) -> str:
    return safe(some(list(refusal.hosts), 3), 400)


def _failing_clause(refusal: Refusal) -> str:
    values = f" (here {safe(some(list(refusal.values)), 300)})" if refusal.values else ""
    return f"it requires {safe(refusal.clause, 300)}{values}."


def _evidence(refusal: Refusal) -> tuple[Evidence, ...]:
    text = _EVIDENCE.get(refusal.closure, f"Requirements: {refusal.clause}")
    return (Evidence("slot ad", None, safe(text)),)
