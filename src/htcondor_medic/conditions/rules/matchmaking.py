"""Idle jobs in a pool that can start no job at all, as far as the daemons' own ads show."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, string
from htcondor_medic.commands import Command
from htcondor_medic.conditions.facts import Facts, PoolState
from htcondor_medic.conditions.job_ad import needs_a_slot, submitter_of, waiting_since
from htcondor_medic.conditions.rules.faults import NO_COLLECTOR, STALLED
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import duration, safe

LONGEST_CYCLE = 1500
_JOB_IS_FINE = "It cannot be matched, through no fault of its own"


def no_collector(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.outage and needs_a_slot(job)):
        return None
    collector = safe(facts.outage.collector, 200)
    return Verdict(
        NO_COLLECTOR,
        "Down" if facts.outage.is_refused else "Unknown",
        waiting_helps=False,
        reason=f"{_JOB_IS_FINE}: the collector at {collector} does not answer.",
        advice=Advice(
            Who.ADMIN, "Check that the collector runs, and that this host can reach it. Run there: condor_medic check"
        ),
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
        start = commands.START_DAEMON(name="negotiator")
        return _stalled(
            "NoNegotiator", f"the pool has no negotiator.{since}", "Start it on the central manager:", start
        )
    if not last or facts.now - last <= cycle + LONGEST_CYCLE:
        return None
    return _stalled(
        "NoCycle",
        f"the negotiator has finished no cycle for {duration(facts.now - last)}, though it usually does every"
        f" {duration(cycle)}. It hangs, or its cycle is unusually long.",
        "Read the end of the NegotiatorLog on the central manager, and restart the negotiator if it hangs.",
    )


def is_alive(pool: PoolState, now: float) -> bool:
    """A negotiator's ad is missing for minutes after the collector restarts, so a recent cycle counts without it."""
    matchmaking = pool.matchmaking
    patience = (5 if matchmaking.has_negotiator else 1) * matchmaking.cycle + 10
    return now - max(matchmaking.last_cycle or 0, matchmaking.last_with_schedd) <= patience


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
            "The SchedLog says why its updates fail. Check ALLOW_ADVERTISE_SCHEDD and DENY_ADVERTISE_SCHEDD"
            " on the central manager, and the schedd's credentials.",
        )
    has_waited = facts.now - waiting_since(job, facts.now) > pool.matchmaking.time_to_start
    if has_waited and submitter_of(job) in pool.matchmaking.failed_submitters:
        return _stalled(
            "NegotiationFails",
            f"the negotiator fails to negotiate with the schedd {schedd}, which refuses it or cannot be reached.",
            "The NegotiatorLog has the error. Check ALLOW_NEGOTIATOR and DENY_NEGOTIATOR on the access point,"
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
        return Verdict(Condition.NO_MATCH, "NoMachines", None, reason, Advice(Who.UNKNOWN, advice), quiet=True)
    return _stalled(
        "NoMachines",
        "the collector lists no slots.",
        "Check that the execute points run and may advertise (ALLOW_ADVERTISE_STARTD). If this pool gets its"
        " machines on demand, set MEDIC_ON_DEMAND = true.",
    )


def _stalled(cause: str, what: str, advice: str, to_run: tuple[Command, ...] = ()) -> Verdict:
    return Verdict(STALLED, cause, False, f"{_JOB_IS_FINE}: {what}", Advice(Who.ADMIN, advice, to_run))
