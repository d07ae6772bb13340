"""Deferred and CoolingDown: the job may not start before a known time."""

from __future__ import annotations

from htcondor_medic.attributes import Ad, JobStatus, job_id, number, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import is_active, status_of
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import WAIT, cite, quoted, until

READS = ("DeferralTime", "JobCoolDownExpiration", "VacateReason")


def deferred(job: Ad, facts: Facts) -> Verdict | None:
    """A job whose DeferralTime has not come. Shortly before its time, such a job gets a slot and counts as running."""
    start = number(job, "DeferralTime")
    if start <= facts.now or not (status_of(job) == JobStatus.IDLE or is_active(job)):
        return None
    fit = facts.fits.get(job_id(job))
    if fit and fit.mismatch:  # it will not start then either
        return None
    reason = f"It asks not to start before {until(start, facts.now)}, by deferral_time or its cron settings."
    return Verdict(Condition.DEFERRED, "DeferralTime", True, reason, WAIT, cite(job, "DeferralTime"))


def cooling_down(job: Ad, facts: Facts) -> Verdict | None:
    end = number(job, "JobCoolDownExpiration")
    if end <= facts.now or status_of(job) != JobStatus.IDLE:
        return None
    reason = f"Its last run ended early, so the schedd will not match it before {until(end, facts.now)}."
    reason += f" HTCondor's reason: {quoted(why)}" if (why := string(job, "VacateReason")) else ""
    evidence = cite(job, "JobCoolDownExpiration")
    return Verdict(Condition.COOLING_DOWN, "AfterEviction", True, reason, WAIT, evidence)
