"""Idle jobs in a pool that can start no job at all, as far as the daemons' own ads show.

The words are those of the faults' declarations, which are slow to import and seldom needed.
"""

from __future__ import annotations

from htcondor_medic.attributes import Ad, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import needs_a_slot, submitter_of, waiting_since
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.condor.address import host_of
from htcondor_medic.facts.matchmaking import Stall, stall_of
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import duration

_JOB_IS_FINE = "Nothing is wrong with the job."


def no_collector(job: Ad, facts: Facts) -> Verdict | None:
    if not (facts.outage and needs_a_slot(job)):
        return None
    from htcondor_medic.faults.collector_unreachable import FAULT

    finding = FAULT.finding("QueryFails", None, {"collector": facts.outage.collector or "COLLECTOR_HOST"})
    return Verdict(
        finding.fault,
        "Down" if facts.outage.is_refused else "Unknown",
        waiting_helps=False,
        reason=f"It cannot be matched. {finding.reason} {_JOB_IS_FINE}",
        advice=finding.advice,
        evidence=(Evidence("collector", None, facts.outage.error),),
    )


def no_negotiator(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if not (pool and needs_a_slot(job) and (stall := stall_of(pool.matchmaking, facts.now))):
        return None
    if stall is Stall.NO_NEGOTIATOR and (pool.incomplete or pool.may_grow):
        return None
    how = f"it has finished no cycle for {duration(facts.now - pool.matchmaking.last_work)}"
    return _stalled(stall, pool.manager, name="negotiator", how=how, step="restart it if it shows no work.")


def schedd_left_out(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if not (pool and facts.queue and needs_a_slot(job)):
        return None
    matchmaking, schedd = pool.matchmaking, string(facts.queue.schedd, "Name") or "of this job"
    if facts.now - matchmaking.last_with_schedd < matchmaking.time_to_start:
        return None
    if not pool.lists_schedd and not pool.incomplete:
        return _stalled(Stall.SCHEDD_NOT_LISTED, host_of(schedd), schedd=schedd)
    has_waited = facts.now - waiting_since(job, facts.now) > matchmaking.time_to_start
    if has_waited and submitter_of(job) in matchmaking.failed_submitters:
        return _stalled(Stall.NEGOTIATION_FAILS, host_of(schedd), schedd=schedd)
    return None


def no_machines(job: Ad, facts: Facts) -> Verdict | None:
    pool = facts.pool
    if not (pool and needs_a_slot(job)) or pool.machines or pool.incomplete:
        return None
    if pool.may_grow:
        reason = f"It has no machine to run on now. Machines may yet come, because {pool.may_grow[0].value}."
        advice = "If none comes, ask the admin."
        return Verdict(Condition.NO_MATCH, "NoMachines", None, reason, Advice(Who.UNKNOWN, advice), quiet=True)
    return _stalled(Stall.NO_MACHINES, pool.manager)


def _stalled(stall: Stall, host: str, **facts: str) -> Verdict:
    from htcondor_medic.faults.matchmaking_stalled import FAULT

    finding = FAULT.finding(stall.value, host, facts)
    return Verdict(finding.fault, finding.cause, False, f"{finding.reason} {_JOB_IS_FINE}", finding.advice)
