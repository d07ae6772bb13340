"""Idle jobs in a pool that can start no job at all, as far as the daemons' own ads show."""

from __future__ import annotations

from htcondor_medic.attributes import Ad, string
from htcondor_medic.conditions.facts import Facts, Pool
from htcondor_medic.conditions.job_ad import needs_a_slot, submitter_of, waiting_since
from htcondor_medic.conditions.rules.faults import NO_COLLECTOR, STALLED
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.model import Evidence, Who
from htcondor_medic.text import duration, safe

_JOB_IS_FINE = "It cannot be matched, through no fault of its own"


def no_collector(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.outage and needs_a_slot(job)):
        return None
    collector = safe(facts.outage.collector, 200)
    return Verdict(
        NO_COLLECTOR,
        "Down" if facts.outage.is_refused else "Unknown",
        Who.ADMIN,
        waiting_helps=False,
        reason=f"{_JOB_IS_FINE}: the collector at {collector} does not answer.",
        advice="Admin: check that the collector runs, and that this host can reach it. Run there: condor_medic check",
        evidence=(Evidence("collector", None, facts.outage.error),),
    )


def no_negotiator(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if not (pool and needs_a_slot(job)) or is_alive(pool, facts.now):
        return None
    last, cycle = pool.matchmaking.last_cycle, pool.matchmaking.cycle
    if not pool.matchmaking.has_negotiator:
        if pool.incomplete or pool.may_grow:
            return None
        since = f" The last negotiation cycle was {duration(facts.now - last)} ago." if last else ""
        advice = "Admin: start the negotiator. On the central manager, run: condor_on -daemon negotiator"
        return _stalled("NoNegotiator", f"the pool has no negotiator.{since}", advice)
    if not last:
        return None
    return _stalled(
        "NoCycle",
        f"the negotiator has finished no cycle for {duration(facts.now - last)}, though it usually does every"
        f" {duration(cycle)}. It hangs, or its cycle is unusually long.",
        "Admin: read the end of the NegotiatorLog on the central manager, and restart the negotiator if it hangs.",
    )


def is_alive(pool: Pool, now: float) -> bool:
    """A negotiator's ad is missing for minutes after the collector restarts, so a recent cycle counts without it."""
    matchmaking = pool.matchmaking
    patience = (5 if matchmaking.has_negotiator else 1) * matchmaking.cycle + 10
    return matchmaking.last_cycle is not None and now - matchmaking.last_cycle <= patience


def schedd_left_out(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if (
        not (pool and needs_a_slot(job))
        or facts.now - pool.matchmaking.last_with_schedd < pool.matchmaking.time_to_start
    ):
        return None
    schedd = safe(string(facts.queue.schedd, "Name") if facts.queue else "", 200)
    if not pool.lists_schedd and not pool.incomplete:
        return _stalled(
            "ScheddNotListed",
            f"the collector has no ad of the schedd {schedd}, so the negotiator does not know of its jobs.",
            "Admin: the SchedLog says why its updates fail. Check ALLOW_ADVERTISE_SCHEDD and DENY_ADVERTISE_SCHEDD"
            " on the central manager, and the schedd's credentials.",
        )
    has_waited = facts.now - waiting_since(job, facts.now) > pool.matchmaking.time_to_start
    if has_waited and submitter_of(job) in pool.matchmaking.failed_submitters:
        return _stalled(
            "NegotiationFails",
            f"the negotiator fails to negotiate with the schedd {schedd}, which refuses it or cannot be reached.",
            "Admin: the NegotiatorLog has the error. Check ALLOW_NEGOTIATOR and DENY_NEGOTIATOR on the access point,"
            " and any firewall between the two.",
        )
    return None


def no_machines(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if not (pool and needs_a_slot(job)) or pool.machines or pool.incomplete:
        return None
    if pool.may_grow:
        reason = f"It has no machine to run on now. Machines may yet come, because {pool.may_grow}."
        advice = "If none comes, ask the admin."
        return Verdict(Condition.NO_MATCH, "NoMachines", Who.UNKNOWN, None, reason, advice, quiet=True)
    return _stalled(
        "NoMachines",
        "the collector lists no slots.",
        "Admin: check that the execute points run and may advertise (ALLOW_ADVERTISE_STARTD). If this pool gets its"
        " machines on demand, set MEDIC_ON_DEMAND = true.",
    )


def _stalled(cause: str, what: str, advice: str) -> Verdict:
    return Verdict(STALLED, cause, Who.ADMIN, False, f"{_JOB_IS_FINE}: {what}", advice)
