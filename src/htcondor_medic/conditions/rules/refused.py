"""MachinesClosed and RefusedByPolicy: the machines that the job was meant for fit it, and do not take it."""

from __future__ import annotations

import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, job_id
from htcondor_medic.conditions import machine_words
from htcondor_medic.conditions.analysis.results import Fit, GpuMismatch, NoResource, Refusal, Relation, Shortfall, Unmet
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.rules.faults import all_closed, lost_hosts
from htcondor_medic.conditions.rules.unmatched import advice_for, for_machines_seen, hosts_down, reason_for
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.facts.slots import Closed, Closure
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import safe

_ADVICE = {
    Closure.DRAINING: "It can start when a machine takes jobs again. To end a drain early, use condor_drain -cancel.",
    Closure.SHUTTING_DOWN: "It can start when HTCondor runs there again. If it should, read the MasterLog there.",
    Closure.QUARANTINED: "Fix what makes jobs fail there. Then run condor_medic reopen on that machine.",
    Closure.UNHEALTHY: "Fix what the health check reports.",
    Closure.OWNER: "It can start when the machine's owner stops using it.",
    Closure.POLICY: "It can start when START allows jobs again. If that is not expected soon, change START.",
}
_BROKEN = (Closure.UNHEALTHY, Closure.QUARANTINED)
_FITS = "Nothing is wrong with the job, but"


def machines_down(job: Ad, facts: Facts) -> Verdict | None:
    """A job that was meant for a machine that is down.

    A machine that is down has no ad. It counts if it ran the job's like, or if all the others serve other jobs.
    """
    fit = facts.fits.get(job_id(job))
    if not (fit and fit.obstacle and facts.pool):
        return None
    if (facts.pool.may_grow or facts.pool.incomplete) and (fit.absent or not isinstance(fit.mismatch, Unmet)):
        return None
    down = fit.absent or _down_and_wanted(fit, facts)
    if not down or fit.groups[0].ran_there or isinstance(fit.obstacle, (Closed, NoResource)):
        return None
    hosts, is_one = machine_words.named(down, len(down)), len(down) == 1
    if isinstance(fit.mismatch, Unmet) and not fit.absent:
        reason = f"It must run on {hosts}, which {'is' if is_one else 'are'} down."
    elif fit.absent:
        reason = f"Jobs like it ran on {hosts}, which {'is' if is_one else 'are'} down. No machine that is up takes it."
    else:
        reason = f"{hosts} {'is' if is_one else 'are'} down, and no machine that is up takes such a job."
    if finding := next((one for one in lost_hosts(facts) if one.host in down), None):
        return Verdict(finding.fault, finding.cause, False, f"{reason} {finding.reason}", finding.advice, topic=reason)
    advice = Advice(Who.ADMIN, f"It can start when HTCondor runs on {hosts} again.")
    return Verdict(Condition.MACHINES_CLOSED, "Down", None, reason, advice, topic=reason)


def _down_and_wanted(fit: Fit, facts: Facts) -> list[str]:
    """Of the hosts that are known to be down: those that the job names, or that are large enough, or else all."""
    down = hosts_down(facts)
    if isinstance(fit.mismatch, Unmet):
        return [host for host in down if re.search(rf'(?i)["@]{re.escape(host)}"', fit.mismatch.clause)]
    if isinstance(short := fit.mismatch, Shortfall) and not short.given and len(fit.groups[0].obstacles) == 1:
        sizes = (
            (one.name, {"Cpus": one.cores, "GPUs": one.gpus}) for lost in lost_hosts(facts) for one in lost.machines
        )
        return sorted({name for name, has in sizes if has.get(short.resource, 0) >= short.asked > 0})
    return down if _all_serve_others(fit) else []


def machines_closed(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and isinstance(closed := fit.obstacle, Closed) and closed.closure in _ADVICE):
        return None
    verdict = Verdict(
        Condition.MACHINES_CLOSED,
        closed.closure.value,
        waiting_helps=False if closed.closure in _BROKEN else None,
        reason=f"{_FITS} {reason_for(fit)}",
        advice=Advice(Who.NOBODY if closed.closure is Closure.OWNER else Who.ADMIN, _ADVICE[closed.closure]),
        topic=closed.reason,
    )
    if finding := all_closed(facts):
        verdict = verdict._replace(
            diagnosis=finding.fault,
            cause=finding.cause,
            reason=f"{verdict.reason} No other machine of the pool takes jobs either.",
            advice=verdict.advice._replace(who=finding.advice.who),
        )
    return for_machines_seen(verdict, fit, facts)


def machines_broken(job: Ad, facts: Facts) -> Verdict | None:
    """Machines that are not closed on purpose, and lack what they should have."""
    fit = facts.fits.get(job_id(job))
    if not fit:
        return None
    if isinstance(fit.obstacle, NoResource):
        cause, reason = "NoResources", f"{reason_for(fit)} EXECUTE is full there, or a slot is broken."
        advice = Advice(
            Who.ADMIN,
            "Check EXECUTE and the StartLog there. To see what the machines offer:",
            commands.LIST_RESOURCES(),
        )
    elif isinstance(fit.obstacle, GpuMismatch) and fit.obstacle.offline_would_do:
        cause, reason = "GpuOffline", reason_for(fit)
        advice = Advice(Who.ADMIN, "It can start when that GPU is back in service (OFFLINE_MACHINE_RESOURCE_GPUs).")
    elif isinstance(fit.obstacle, Refusal) and fit.obstacle.is_for_every_job:
        cause, reason = Closure.POLICY.value, f"{reason_for(fit)} So START is not true there for any job."
        advice = Advice(Who.ADMIN, "Fix START there, or the script that should set what it reads.")
    else:
        return None
    return for_machines_seen(Verdict(Condition.MACHINES_CLOSED, cause, False, reason, advice, topic=reason), fit, facts)


def refused_by_policy(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and isinstance(refusal := fit.obstacle, Refusal)):
        return None
    reason, advice = reason_for(fit), _advice(fit, refusal)
    if _all_serve_others(fit) and fit.groups[1:]:
        reason = f"Each machine that is up takes only other kinds of job. {reason}"
        doubt = "If the pool should have machines for any job, they are down: ask the admin."
        advice = Advice(Who.UNKNOWN, f"{doubt} {advice.text}" if fit.edits else doubt, advice.commands)
    is_missing = refusal.unset or (not refusal.unquoted and any(way.present is None for way in refusal.ways))
    evidence = (Evidence("slot ad", None, safe(f"START: {refusal.clause}")),)
    topic = (
        " ".join([*(f"{way.attribute} {way.present}" for way in refusal.ways), str(refusal.unquoted)])
        if refusal.ways
        else refusal.clause
    )
    cause = "MissingAttribute" if is_missing else "Start"
    return for_machines_seen(
        Verdict(Condition.REFUSED_BY_POLICY, cause, False, reason, advice, evidence, topic), fit, facts
    )


def _advice(fit: Fit, refusal: Refusal) -> Advice:
    if refusal.unset:
        name = safe(refusal.unset, 60)
        text = f"Ask the admin whether jobs are meant to set {name}. If not, it is misspelt, or a check has not set it."
        return Advice(Who.UNKNOWN, text)
    if refusal.unquoted:
        return advice_for(fit, "Put the word in double quotes.")
    if not refusal.ways:
        return Advice(
            Who.UNKNOWN, "Change the job if you can. If not, ask the admin whether that rule is meant for it."
        )
    if limit := next(
        (way for way in refusal.ways if way.relation is Relation.AT_MOST and way.present is not None), None
    ):
        step = f"If it can do with {machine_words.quantity(limit.attribute, limit.value)} or less, ask for less."
        step += " If not, it must wait until that date is moved." if refusal.deadline else ""
        return advice_for(fit, step, f"That is set by {machine_words.submit_word(limit.attribute)}.")
    if refusal.deadline:
        return advice_for(fit, "If it needs less time, say so. If not, it must wait until that date is moved.")
    if fit.edits:
        return advice_for(fit, "Check that the site's rules allow the job there.")
    return advice_for(fit, "If the job should be allowed there, ask the admin. If not, make it fit other machines.")


def _all_serve_others(fit: Fit) -> bool:
    """Whether the job asks for nothing special, and what refuses it is no rule that all machines share."""
    refusal = fit.obstacle
    if fit.is_selective or not (isinstance(refusal, Refusal) and refusal.ways) or refusal.unquoted or refusal.deadline:
        return False
    if any(way.relation is Relation.AT_MOST for way in refusal.ways):
        return False
    is_shared = all(
        any(isinstance(one, Refusal) and one.clause == refusal.clause for one in group.obstacles)
        for group in fit.groups
    )
    return not (is_shared and fit.edits)
