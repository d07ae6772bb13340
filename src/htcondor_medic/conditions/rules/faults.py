"""Jobs that a fault of the pool stops. The words are the finding's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, host_in, job_id, number, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import has_failed, has_left_queue, is_active, kind_of, needs_a_slot, status_of
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.conditions.words import cite, ending, last_host
from htcondor_medic.facts import holds
from htcondor_medic.model import Advice, Evidence, Finding, Reach, Status, Who
from htcondor_medic.reports.entries import worst_in
from htcondor_medic.text import safe, some

READS = holds.ATTRIBUTES

_LOST = (Reach.LOST_HOST, Reach.UNLISTED_HOST)
_CLOCKS_DIFFER = 5


def reach_of(finding: Finding) -> Reach:
    """Which jobs a finding stops. The table of faults is slow to import, and seldom needed."""
    from htcondor_medic.faults import catalog

    return catalog.reach_of(finding.fault, finding.cause)


def is_of_lost_host(finding: Finding) -> bool:
    return reach_of(finding) in _LOST


def explains_by_host(finding: Finding) -> bool:
    """Whether it explains jobs by the host that they run on, or last ran on."""
    return reach_of(finding) in (Reach.FAILED_ON_HOST, *_LOST)


def explains_unmarked_jobs(finding: Finding) -> bool:
    """Whether it explains jobs that do not have it in their own ads."""
    of_all = (Reach.ALL_IDLE_JOBS, Reach.ALL_CLOSED, Reach.NO_COLLECTOR, Reach.FLOCKED_JOBS, Reach.DENIED_ON_HOST)
    return explains_by_host(finding) or reach_of(finding) in of_all or _fails_starts(finding)


def _fails_starts(finding: Finding) -> bool:
    """Whether its host takes matches, and jobs then do not start there."""
    from htcondor_medic.faults.catalog import FAULTS

    is_of_starts = finding.fault in FAULTS and FAULTS[finding.fault].ends_on_success and finding.advice.who is Who.ADMIN
    return bool(finding.host) and (is_of_starts or explains_by_host(finding))


def has_no_collector(finding: Finding) -> bool:
    """Whether the finding is that none of the pool's own collectors answers, which makes it critical."""
    return finding.severity is Status.CRITICAL and reach_of(finding) is Reach.NO_COLLECTOR


def named_in_ad(job: Ad, facts: Facts) -> Verdict | None:
    """A job whose ad names a fault.

    A job that has left the queue keeps its attributes, so there they tell only of its past.
    """
    fault, cause = safe(string(job, "MedicFault"), 40), safe(string(job, "MedicCause"), 40)
    if not fault or has_left_queue(job):
        return None
    reason = string(job, "MedicReason")
    same = (finding for finding in facts.findings if finding.fault == fault and not finding.resolved)
    own = (f for f in same if job_id(job) in f.jobs or (f.unlisted_jobs and f.reason == reason))
    return Verdict(
        fault,
        cause,
        waiting_helps=False,
        reason=safe(reason, 800) or "No reason was recorded.",
        advice=Advice.parse(
            facts.who_acts(fault, cause), safe(string(job, "MedicAdvice"), 800) or f"See: condor_medic explain {fault}"
        ),
        evidence=next((_own_lines(finding, job) for finding in own), ()) or cite(job, "MedicFault", "MedicCause"),
        topic=reason,
    )


def same_kind(job: Ad, facts: Facts) -> Verdict | None:
    """A job behind one that has a fault.

    The schedd offers the first job of a kind for each match, so a fault of that job stops those behind it.
    """
    kind = kind_of(job)
    for other in facts.queue.same_kind.get(kind, ()) if facts.queue and kind and needs_a_slot(job) else ():
        if needs_a_slot(other) and (verdict := named_in_ad(other, facts)):
            reason = f"It waits behind job {job_id(other)}, which asks for the same. {verdict.reason}"
            return verdict._replace(reason=reason, waiting_helps=None, topic=reason, quiet=True)
    return None


def stalled_matchmaking(job: Ad, facts: Facts) -> Verdict | None:
    schedd = (string(facts.queue.schedd, "Name") if facts.queue else "").lower()
    can_go_elsewhere = facts.pool and facts.pool.may_grow
    for finding in _open(facts, Reach.ALL_IDLE_JOBS) if needs_a_slot(job) else ():
        is_of_pool = not finding.schedd and not can_go_elsewhere
        if is_of_pool or (finding.schedd or "").lower() == schedd != "":
            return _as_verdict(finding, "It waits for matchmaking. ")
    return None


def all_closed(facts: Facts) -> Finding | None:
    """The finding that every slot is closed, if it is open.

    The slots' own ads say more about this fault than its finding does.
    """
    return next(_open(facts, Reach.ALL_CLOSED), None)


def unreachable_collector(job: Ad, facts: Facts) -> Verdict | None:
    for finding in _open(facts, Reach.NO_COLLECTOR) if needs_a_slot(job) else ():
        if has_no_collector(finding) and not facts.pool:
            return _as_verdict(finding, "It cannot be matched. ")
    return None


def on_lost_host(job: Ad, facts: Facts) -> Verdict | None:
    for finding in lost_hosts(facts) if is_active(job) or status_of(job) == JobStatus.SUSPENDED else ():
        if _is_on(job, finding) and reach_of(finding) is Reach.LOST_HOST and finding.daemon != "master":
            story = f"It counts as running on {last_host(job)}, and starts again if its lease ends without contact. "
            return _as_verdict(finding, story)._replace(waiting_helps=None)
    return None


def on_broken_machines(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and fit.with_fault) or (facts.pool and facts.pool.may_grow):
        return None
    finding = finding_on_slot(fit.with_fault)
    return _as_verdict(finding, f"No machine takes it now. It fits {finding.host}, which has this fault: ")


def free_only_on_faulty_hosts(job: Ad, facts: Facts) -> Verdict | None:
    """An overdue job for which only faulty hosts have room.

    A host on which claims or starts fail goes on advertising free slots.
    """
    fit = facts.fits.get(job_id(job))
    if not (fit and fit.free and fit.free.hosts):
        return None
    faulty = {
        one.host: one
        for one in facts.findings
        if not one.resolved and one.host in fit.free.hosts and _fails_starts(one)
    }
    if len(faulty) < len(fit.free.hosts):
        return None
    finding = faulty[fit.free.hosts[0]]
    verdict = _as_verdict(finding, f"The only room for it is on {safe(some(list(fit.free.hosts), 3))}. ")
    return verdict._replace(waiting_helps=None, evidence=_own_lines(finding, job))


def lost_hosts(facts: Facts) -> Iterator[Finding]:
    """The open findings of hosts that are lost, and are execute points as far as that is known."""
    return (one for one in _open(facts, *_LOST) if one.host and one.daemon in (None, "startd", "master"))


def finding_on_slot(slot: Ad) -> Finding:
    """All faults of a machine are the admin's."""
    return replace(worst_in(slot), host=host_in(slot), daemon="startd")


def has_failed_on_a_host(job: Ad) -> bool:
    is_held = status_of(job) == JobStatus.HELD and holds.host_can_have_held(job)
    return (is_held or (status_of(job) == JobStatus.COMPLETED and has_failed(job))) and bool(last_host(job))


def failed_on_black_hole(job: Ad, facts: Facts) -> Verdict | None:
    if not has_failed_on_a_host(job):
        return None
    is_held = status_of(job) == JobStatus.HELD
    started = number(job, "JobCurrentStartDate") or number(job, "EnteredCurrentStatus")
    for finding in _open(facts, Reach.FAILED_ON_HOST):
        is_since = started >= (finding.since or 0) - _CLOCKS_DIFFER
        if _is_on(job, finding) and (job_id(job) in finding.jobs or is_since):
            host = last_host(job)
            story = f"It was held after it failed on {host}. " if is_held else f"It {ending(job)} on {host}. "
            verdict = _as_verdict(finding, story)
            retry = "release it" if is_held else "submit it again"
            advice = f"{finding.advice.text} The job's owner can {retry} once {host} is fixed or closed."
            return verdict._replace(
                advice=Advice(Who.ADMIN, advice, commands.RELEASE() if is_held else ()),
                evidence=(*cite(job, "LastRemoteHost", "HoldReason"), *_own_lines(finding, job)),
                quiet=not is_held,
            )
    return None


def _own_lines(finding: Finding, job: Ad) -> tuple[Evidence, ...]:
    """The finding's evidence, without the lines that are about other jobs only."""
    named = ((item, re.findall(r"(?<![\w.:#])\d+\.\d+(?![\w.])", item.text)) for item in finding.evidence)
    return tuple(item for item, jobs in named if not jobs or job_id(job) in jobs)


def _open(facts: Facts, *reaches: Reach) -> Iterator[Finding]:
    return (finding for finding in facts.findings if not finding.resolved and reach_of(finding) in reaches)


def _is_on(job: Ad, finding: Finding) -> bool:
    if finding.site:
        return last_host(job) in finding.hosts or job_id(job) in finding.jobs
    return bool(finding.host) and last_host(job) == (finding.host or "").lower()


def _as_verdict(finding: Finding, opening: str) -> Verdict:
    return Verdict(
        finding.fault,
        finding.cause,
        waiting_helps=False,
        reason=opening + finding.reason,
        advice=finding.advice,
        evidence=finding.evidence,
        topic=finding.id,
    )
