"""Busy, New and Fragmented: machines would take the job. "Wait" is said only where the facts show that it helps."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, found_no_room, integer, job_id, number
from htcondor_medic.conditions.analysis.results import Fit
from htcondor_medic.conditions.facts import Facts, PoolState
from htcondor_medic.conditions.job_ad import (
    is_active,
    kind_of,
    runs_on_access_point,
    status_of,
    submitter_of,
    waiting_since,
)
from htcondor_medic.conditions.rules.evictions import last_eviction
from htcondor_medic.conditions.rules.limits import last_rejection
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import STANDARD, WAIT, amount, figure
from htcondor_medic.facts.matchmaking import Matchmaking, is_alive
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import counted, duration, safe

READS = ("AutoClusterId", "JobCurrentStartDate", "LastRejMatchTime", "MinHosts")

_CYCLES_OF_STARVING = 10
_DRAINS_RECUR = 86400
"""A machine that was drained within this time is taken to be drained regularly, as condor_defrag does."""
_AD_AND_CLAIM_DELAY = 8
"""The seconds that a slot's ad may need to reach the negotiator, and a claim to reach the slot."""
_SCHEDD_STARTS_WITHIN = 30
"""The seconds in which a schedd starts a job that runs on the access point."""


def fragmented(job: Ad, facts: Facts) -> Verdict | None:
    pool, fit = facts.pool, facts.fits.get(job_id(job))
    if not (pool and fit and (crowding := fit.crowding)) or fit.is_draining or pool.may_grow:
        return None
    since = waiting_since(job, facts.now)
    last_start = max(pool.last_starts.get(host, 0) for host in crowding.hosts)
    is_starved = (
        has_waited_long(job, pool.matchmaking, facts.now) and last_start > since + pool.matchmaking.time_to_start
    )
    if not is_starved or facts.now - crowding.last_drain < _DRAINS_RECUR or _kind_starts(job, facts, pool):
        return None
    free = amount(crowding.resource, crowding.most_free, named=False)
    return Verdict(
        Condition.FRAGMENTED,
        crowding.resource if crowding.resource in STANDARD else "CustomResource",
        waiting_helps=False,
        reason=f"It needs {amount(crowding.resource, crowding.asked)} on one machine, and has waited"
        f" {duration(facts.now - since)}. Smaller jobs keep starting on the {counted(fit.willing, 'machine')} that"
        f" could run it, and take whatever comes free: the most that is free now is {free}.",
        advice=Advice(
            Who.ADMIN,
            "Make room for large jobs, with condor_drain on one machine or with the condor_defrag daemon."
            f" The owner can also lower request_{safe(crowding.resource.lower(), 60)}.",
        ),
    )


def has_waited_long(job: Ad, matchmaking: Matchmaking, now: float) -> bool:
    return now - waiting_since(job, now) > _CYCLES_OF_STARVING * matchmaking.cycle


def busy(job: Ad, facts: Facts) -> Verdict | None:
    pool, fit = facts.pool, facts.fits.get(job_id(job))
    if not (pool and fit and fit.willing and is_alive(pool.matchmaking, facts.now)):
        return None
    machines = f"It can run on {counted(fit.willing, 'machine')}"
    if fit.places and fit.in_use and fit.free_places < (nodes := integer(job, "MinHosts")):
        reason = f"It needs {counted(nodes, 'slot')} at once, and other jobs leave room for {fit.free_places:,}."
        return Verdict(Condition.BUSY, "Parallel", True, reason, WAIT)
    if fit.free and _kind_starts(job, facts, pool):
        return Verdict(Condition.BUSY, "Starting", True, f"{machines}, and jobs like it are starting.", WAIT)
    if not fit.in_use or (fit.free and not _has_just_come_free(fit, pool, facts.now)):
        return None
    ahead, advice = _who_is_ahead(job, facts, pool)
    reason = " ".join(filter(None, [_what_it_lacks(fit), last_eviction(job, facts.now), ahead]))
    verdict = Verdict(
        Condition.BUSY,
        "MachinesInUse",
        True,
        reason,
        advice,
        topic=f"{fit.lack and fit.lack.resource} {fit.groups and fit.groups[0].hosts[:1]} {ahead}",
    )
    is_new = facts.now - waiting_since(job, facts.now) < pool.matchmaking.time_to_start
    if not fit.free or is_new or (fit.free.is_time_known and _found_no_room(job, facts)):
        return verdict
    return verdict._replace(
        cause="LittleRoom",
        waiting_helps=None,
        reason=f"{reason} {safe(fit.free.name, 200)} has room for it, which may have only just come free.",
        advice=Advice(
            Who.UNKNOWN,
            f"If it is idle beside free room in {duration(pool.matchmaking.time_to_start)} too, ask the admin.",
        ),
    )


def new(job: Ad, facts: Facts) -> Verdict | None:
    waited = facts.now - waiting_since(job, facts.now)
    if (
        facts.queue
        and runs_on_access_point(job)
        and status_of(job) == JobStatus.IDLE
        and waited < _SCHEDD_STARTS_WITHIN
    ):
        return _new("Submitted", f"It has been idle for only {duration(waited)}, and the schedd starts it itself.")
    pool, fit = facts.pool, facts.fits.get(job_id(job))
    if not (pool and fit and fit.free and is_alive(pool.matchmaking, facts.now)):
        return None
    cycles = f"A slot is free for it, and the negotiator looks about every {duration(pool.matchmaking.cycle)}."
    cycles = f"{cycles} {last_eviction(job, facts.now)}".rstrip()
    if waited < pool.matchmaking.time_to_start:
        return _new("Submitted", f"It has been idle for only {duration(waited)}. {cycles}")
    # The schedd takes a job out of its autocluster when an attribute that matters for matching is edited.
    was_just_rejected = facts.now - number(job, "LastRejMatchTime") < pool.matchmaking.time_to_start
    if was_just_rejected and "AutoClusterId" not in job and not fit.places:
        return _new("Edited", f"It was changed after the last negotiation cycle. {cycles}")
    free_for = facts.now - fit.free.since
    is_unseen = (pool.matchmaking.last_cycle or 0) < fit.free.since + _AD_AND_CLAIM_DELAY
    if is_unseen and _found_no_room(job, facts):
        return _new("SlotJustFreed", f"Its slot came free only {duration(free_for)} ago. {cycles}")
    return None


def _has_just_come_free(fit: Fit, pool: PoolState, now: float) -> bool:
    """Whether the room is new, on a busy machine. In a full pool, some room is free between any two cycles."""
    return bool(fit.free and fit.free.is_mostly_in_use and now - fit.free.since < pool.matchmaking.time_to_start)


def _found_no_room(job: Ad, facts: Facts) -> bool:
    """Whether the negotiator has lately looked for a slot for it. If not, new room may not help it."""
    return found_no_room(last_rejection(job, facts))


def _kind_starts(job: Ad, facts: Facts, pool: PoolState) -> bool:
    kind = kind_of(job)
    alike = facts.queue.same_kind.get(kind, ()) if facts.queue and kind else ()
    starts = (number(other, "JobCurrentStartDate") for other in alike if is_active(other))
    return any(facts.now - start < pool.matchmaking.time_to_start for start in starts)


def _what_it_lacks(fit: Fit) -> str:
    machines = f"It {'may be able to' if fit.unknown else 'can'} run on {counted(fit.willing, 'machine')}"
    if not (lack := fit.lack):
        return f"{machines}, and other jobs are using {'it' if fit.willing == 1 else 'them'}."
    free = (
        f"the most that is free is {amount(lack.resource, lack.most_free, named=False)}"
        if lack.most_free > 0
        else "none is free"
    )
    if lack.most_free >= lack.asked:
        free = "too few of those that are free are of the kind that it requires"
    where = "" if lack.is_everywhere else " where the rest of it would fit"
    return f"{machines}, and waits for {amount(lack.resource, lack.asked)} on one: {free}{where}."


def _who_is_ahead(job: Ad, facts: Facts, pool: PoolState) -> tuple[str, Advice]:
    """A sentence on the jobs that get the next room, if that is known, and what the owner can do about them."""
    if facts.fits[job_id(job)].is_outranked:
        return "The machine's RANK prefers the jobs that run there now, so no priority puts it before such jobs.", WAIT
    ahead = facts.queue.ahead.get(job_id(job)) if facts.queue else None
    if ahead and ahead.jobs:
        first = commands.SET_PRIORITY(priority=ahead.highest_priority + 1)
        count = f"{ahead.jobs:,}" if ahead.is_all else f"At least {ahead.jobs:,}"
        words = f"{count} of its owner's own idle jobs {'is' if ahead.jobs == 1 else 'are'} ahead of it."
        return words, Advice(
            Who.NOBODY, "Wait. Or put it before them, as condor_prio does (priority in a submit file):", first
        )
    priorities = [number(pool.accounting.get(name, {}), "Priority") for name in pool.rivals.get(job_id(job), ())]
    if not priorities:
        return "", WAIT
    own = number(pool.accounting.get(submitter_of(job).lower(), {}), "Priority")
    words = (
        f"{counted(len(priorities), 'other user')} with a better priority ({figure(min(priorities))} against"
        f" {figure(own)}; lower is better) run{'s' * (len(priorities) == 1)} jobs there, ahead of it."
    )
    return words, Advice(Who.NOBODY, "Wait. To see the priorities:", commands.LIST_PRIORITIES())


def _new(cause: str, reason: str) -> Verdict:
    return Verdict(Condition.NEW, cause, True, reason, WAIT)
