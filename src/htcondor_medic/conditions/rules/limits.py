"""Limit: a limit of the schedd or of the negotiator keeps the job back."""

from __future__ import annotations

import re
from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, Universe, integer, job_id, number, string
from htcondor_medic.conditions.facts import UPLOADS_PER_USER, Facts, Usage
from htcondor_medic.conditions.job_ad import (
    concurrency_limits,
    is_active,
    kind_of,
    needs_a_slot,
    runs_on_access_point,
    status_of,
    submitter_of,
)
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import cite, figure
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import counted, safe

READS = (
    "ProjectName",
    *("AccountingGroup", "ConcurrencyLimits", "JobUniverse", "LastRejMatchReason", "LastRejMatchTime"),
    *("RequestCpus", "TransferQueued", "TransferringOutput"),
)


def transfer_queue(job: Ad, facts: Facts) -> Verdict | None:
    if not (is_active(job) and job.get("TransferQueued") is True):
        return None
    what, way = ("output", "Download") if job.get("TransferringOutput") is True else ("input", "Upload")
    schedd = facts.queue.schedd if facts.queue else {}
    reason = f"Its {what} files wait in the access point's transfer queue."
    if allowed := integer(schedd, f"TransferQueueMax{way}ing"):
        running, waiting = (integer(schedd, f"TransferQueueNum{name}") for name in (f"{way}ing", f"WaitingTo{way}"))
        reason += (
            f" Transfers running: {running:,} of {allowed:,} (MAX_CONCURRENT_{way.upper()}S); waiting: {waiting:,}."
        )
    verdict = _limit("TransferQueue", reason, "Wait for the other transfers.", cite(job, "TransferQueued"))
    return verdict._replace(quiet=True)


def of_access_point_jobs(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.queue and runs_on_access_point(job) and status_of(job) == JobStatus.IDLE):
        return None
    schedd, knob = facts.queue.schedd, "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"
    universe = "Scheduler" if integer(job, "JobUniverse") == Universe.SCHEDULER else "Local"
    if universe == "Scheduler" and "MaxRunningSchedulerJobsPerOwner" in schedd:
        allowed = integer(schedd, "MaxRunningSchedulerJobsPerOwner")
        running = integer(facts.queue.submitters.get(submitter_of(job), {}), "SchedulerJobsRunning")
        if running >= allowed:
            reason = (
                f"Its owner runs {running:,} of the {allowed:,} DAGs and other scheduler universe jobs that each"
                f" owner may run ({knob})."
            )
            return _limit("SchedulerJobsPerOwner", reason, _wait_or_raise(knob), allows_any=allowed > 0)
    if schedd.get(f"Start{universe}Universe") is False:
        running, knob = integer(schedd, f"Total{universe}JobsRunning"), f"START_{universe.upper()}_UNIVERSE"
        reason = f"It cannot start while the schedd's {knob} is false, with {counted(running, 'such job')} running."
        return _limit("StartUniverse", reason, _wait_or_raise(knob), allows_any=running > 0)
    return None


def of_schedd(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.queue and needs_a_slot(job)):
        return None
    schedd = facts.queue.schedd
    running, allowed = max(integer(schedd, name) for name in _RUNNING), integer(schedd, "MaxJobsRunning")
    if "MaxJobsRunning" in schedd and running >= allowed:
        reason = f"Its schedd runs {running:,} of the {allowed:,} jobs that it may run at once (MAX_JOBS_RUNNING)."
        evidence = cite(schedd, *_RUNNING, "MaxJobsRunning", source="schedd ad")
        return _limit("MaxJobsRunning", reason, _wait_or_raise("MAX_JOBS_RUNNING"), evidence, allows_any=allowed > 0)
    if schedd.get("CurbMatchmaking") is True:
        reason = "Its schedd takes no new matches while CURB_MATCHMAKING is true, which by default means overload."
        return Verdict(
            Condition.LIMIT,
            "Curbed",
            None,
            reason,
            Advice(Who.ADMIN, "If this lasts, look at the access point's load."),
        )
    return None


_RUNNING = ("ShadowsRunning", "TotalRunningJobs")


def of_user(job: Ad, facts: Facts) -> Verdict | None:
    limits = facts.queue.user_limits if facts.queue and needs_a_slot(job) else {}
    for kind, attribute in (("owner", "User"), ("project", "ProjectName")):
        used, allowed = limits.get(name := string(job, attribute), Usage(0, None))
        if allowed is not None and used >= allowed:
            reason = f"Its {kind} {safe(name, 100)} runs {used:,} of the {allowed:,} jobs that it may run at once."
            advice = _wait_or_raise(f"that {kind}'s MaxJobsRunning (condor_qusers -edit)")
            return _limit("UserMaxJobsRunning", reason, advice, allows_any=allowed > 0)._replace(topic=name)
    return None


def uploads(job: Ad, facts: Facts) -> Verdict | None:
    """A job whose owner has as many input transfers as the schedd allows, so that it asks for no match."""
    offers = facts.queue.offers if facts.queue and needs_a_slot(job) else None
    count = facts.queue.uploads.get(string(job, "User"), 0) if facts.queue else 0
    if not offers or offers.knob != UPLOADS_PER_USER or count < offers.jobs:
        return None
    reason = (
        f"Its owner has {counted(count, 'job')} whose input is being transferred. The schedd asks for no match for"
        f" a user with {offers.jobs:,} or more ({offers.knob})."
    )
    return _limit("UploadsPerUser", reason, "Wait for those transfers to end.")._replace(quiet=True)


def concurrency(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.pool and needs_a_slot(job)):
        return None
    rejection = last_rejection(job, facts)
    said = re.match(r"concurrency limit (.*) reached", rejection)
    needs = {**dict.fromkeys(said[1].split(", ") if said else (), 1.0), **concurrency_limits(job)}
    for name, needed in needs.items():
        used, allowed = facts.pool.concurrency.get(name, Usage(0, None))
        is_named = bool(said and name in said[1].split(", "))
        if not (is_named if allowed is None else used + needed > allowed or (is_named and not used)):
            continue
        name, knob = safe(name, 80), f"{safe(name.upper(), 80)}_LIMIT"
        if allowed is not None and needed > allowed:
            reason = f"It needs {figure(needed)} of the concurrency limit {name}, which allows only {figure(allowed)}."
        else:
            of = f" of {figure(allowed)}" if allowed is not None else ""
            figures = f": {figure(used)}{of} in use" if used else ""
            reason = f"It needs the concurrency limit {name}, which is reached{figures}."
        evidence = cite(job, "ConcurrencyLimits") + ((Evidence("negotiator", None, safe(rejection)),) if said else ())
        verdict = _limit("Concurrency", reason, _wait_or_raise(knob), evidence, allowed is None or needed <= allowed)
        return verdict._replace(topic=name)
    return None


def group_quota(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.pool and needs_a_slot(job)):
        return None
    fit = facts.fits.get(job_id(job))
    needed = (fit.weight if fit else 0) or number(job, "RequestCpus") or 1
    for name, used, quota in _strict_quotas(job, facts):
        # The negotiator gives one slot of any size to a group that uses none.
        if used + needed > quota + 0.001 and (used > 0 or quota < 1):
            name = safe(name, 100)
            reason = (
                f"Its accounting group {name} uses {figure(used)} of its quota of {figure(quota)}, and may not use"
                " more (GROUP_ACCEPT_SURPLUS is false)."
            )
            advice = _wait_or_raise(f"the quota of {name}")
            return _limit("GroupQuota", reason, advice, allows_any=used > 0)._replace(topic=name)
    return None


def _strict_quotas(job: Ad, facts: Facts) -> Iterator[tuple[str, float, float]]:
    """The name, usage and quota of the nearest group, from the job's own upward, that takes no surplus."""
    accounts = facts.pool.accounting if facts.pool else {}
    own = string(accounts.get(submitter_of(job).lower(), {}), "AccountingGroup").lower()
    groups = {name: ad for name, ad in accounts.items() if ad.get("IsAccountingGroup") is True and name != "<none>"}
    name = own
    while name in groups and string(groups[name], "SurplusPolicy") != "regroup":
        if string(groups[name], "SurplusPolicy") == "no":
            below = (ad for other, ad in groups.items() if f"{other}.".startswith(f"{name}."))
            used = sum(number(ad, "WeightedResourcesUsed") for ad in below)
            quota = max(number(groups[name], "SubtreeQuota"), number(groups[name], "EffectiveQuota"))
            yield string(groups[name], "Name"), used, quota
        name = name.rpartition(".")[0]


def ceiling(job: Ad, facts: Facts) -> Verdict | None:
    account = facts.pool.accounting.get(submitter_of(job).lower(), {}) if facts.pool and needs_a_slot(job) else {}
    allowed, used = number(account, "Ceiling"), number(account, "WeightedResourcesUsed")
    if "Ceiling" not in account or allowed < 0:
        return None
    name, fit = safe(submitter_of(job), 100), facts.fits.get(job_id(job))
    evidence = cite(account, "Ceiling", "WeightedResourcesUsed", source="accounting ad")
    reason = f"Its submitter {name} uses {figure(used)} of a ceiling of {counted(round(allowed), 'core')}."
    if used >= allowed:
        return _limit(
            "Ceiling", reason, _wait_or_raise("the ceiling (condor_userprio -setceiling)"), evidence, used > 0
        )
    # The negotiator skips a submitter whose ceiling leaves less than the weight of the pool's smallest slot.
    is_skipped = facts.pool and facts.now - number(job, "LastRejMatchTime") > facts.pool.matchmaking.time_to_start
    if is_skipped and fit and fit.free and allowed - used < (weight := fit.free.smallest_weight):
        reason += f" The negotiator gives it nothing, because the smallest free slot counts as {figure(weight)}."
        advice = f"Raise the ceiling to at least {figure(used + weight)} with condor_userprio -setceiling."
        return Verdict(Condition.LIMIT, "CeilingBelowSlot", False, reason, Advice(Who.ADMIN, advice), evidence)
    return None


def fair_share(job: Ad, facts: Facts) -> Verdict | None:
    if not needs_a_slot(job) or last_rejection(job, facts) != "submitter limit exceeded":
        return None
    reason = "Its submitter has used up its share of the pool, so the negotiator gives it no more slots."
    advice = "It can start when the share grows, or when the submitter's other jobs end. To see the shares:"
    return Verdict(Condition.LIMIT, "FairShare", None, reason, Advice(Who.NOBODY, advice, commands.LIST_PRIORITIES()))


def last_rejection(job: Ad, facts: Facts) -> str:
    """The negotiator's reason, if it is recent. Only the first job or two of a kind are given it."""
    kind = kind_of(job)
    alike = [job, *(facts.queue.same_kind.get(kind, ()) if facts.queue and kind else ())]
    latest = max(alike, key=lambda other: number(other, "LastRejMatchTime"))
    is_recent = facts.pool and facts.now - number(latest, "LastRejMatchTime") < facts.pool.matchmaking.time_to_start
    return string(latest, "LastRejMatchReason").strip() if is_recent else ""


def _wait_or_raise(limit: str) -> str:
    return f"It can start when jobs that count toward this limit end. Only the admin can raise {limit}."


def _limit(
    cause: str, reason: str, advice: str, evidence: tuple[Evidence, ...] = (), allows_any: bool = True
) -> Verdict:
    if not allows_any:
        advice = "Raise this limit. The job can never start under it."
    return Verdict(
        Condition.LIMIT, cause, allows_any, reason, Advice(Who.NOBODY if allows_any else Who.ADMIN, advice), evidence
    )
