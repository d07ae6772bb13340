"""TooBig, NoMatch and RefusedByPolicy where only condor_q's analysis is at hand, and not the machines' ads."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, job_id
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import amount
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import safe

_EXPLAIN = commands.EXPLAIN()


def rejected(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and (summary := fit.summary)):
        return None
    if summary.rejecting:
        reason = f"It fits {summary.rejecting:,} of the pool's machines or slots, but START refuses it on all of them."
        advice = "The analysis does not say why, or whether they take other jobs. To see the clause that refuses it:"
        return Verdict(Condition.REFUSED_BY_POLICY, "Start", None, reason, Advice(Who.UNKNOWN, advice, _EXPLAIN))
    if resource := summary.resource:
        asked = amount(resource, summary.asked) if summary.asked else f"more {safe(resource, 60)} than it can get"
        cause = resource if resource in ("Cpus", "Memory", "Disk", "GPUs") else "CustomResource"
        # condor_q compares a request with what is left of a partitionable slot.
        advice = "Ask for less, unless larger machines are only busy. To compare it with the whole machines:"
        reason = f"It asks for {asked}; no slot has that much."
        return Verdict(Condition.TOO_BIG, cause, None, reason, Advice(Who.OWNER, advice, _EXPLAIN), topic=resource)
    reason = f"It has requirements that rule out every machine, of {summary.machines:,}."
    advice = "Fix its requirements or its requests, and submit the job again. To see the clause that fails:"
    return Verdict(Condition.NO_MATCH, "Requirement", False, reason, Advice(Who.OWNER, advice, _EXPLAIN))
