"""Jobs that a fault of the pool stops. The words are the finding's own."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.analysis.results import Unmet
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import has_failed, has_left_queue, is_active, kind_of, needs_a_slot, status_of
from htcondor_medic.conditions.rules import held
from htcondor_medic.conditions.verdict import Verdict
from htcondor_medic.conditions.words import cite, ending, last_host
from htcondor_medic.model import Advice, Finding, Status, Who
from htcondor_medic.text import safe, safe_name

STALLED, NO_COLLECTOR, BLACK_HOLE = "MatchmakingStalled", "CollectorUnreachable", "BlackHole"
OF_LOST_HOSTS = ("HostGone", "DaemonDown")
OF_HOSTS = (BLACK_HOLE, *OF_LOST_HOSTS)
"""The faults that explain jobs by the host that they run on, or last ran on."""
OF_ANY_JOB = (STALLED, NO_COLLECTOR, *OF_HOSTS)
"""The faults whose findings explain jobs that do not have them in their own ads."""

_ON_ANY_HOST = ("MissingInput", "UnreadableInput", "OutputDestination", "DosLineEndings", "OverMemory")
"""Causes of a hold that a bad host does not explain."""
_CLOCKS_DIFFER = 5
_ALL_CLOSED, _STILL_RUNS_JOBS = "AllClosed", "UpdatesLost"
"""Causes of MatchmakingStalled and of HostGone."""


def named_in_ad(job: Ad, facts: Facts) -> Verdict | None:
    """A job that has left the queue keeps its attributes, so there they tell only of its past."""
    fault, cause = safe(string(job, "MedicFault"), 40), safe(string(job, "MedicCause"), 40)
    if not fault or has_left_queue(job):
        return None
    reason = string(job, "MedicReason")
    own = (f for f in _open(facts, fault) if job_id(job) in f.jobs or (f.unlisted_jobs and f.reason == reason))
    return Verdict(
        fault,
        cause,
        waiting_helps=False,
        reason=safe(reason, 800) or "No reason was recorded.",
        advice=Advice.parse(
            facts.who_acts(fault, cause), safe(string(job, "MedicAdvice"), 800) or f"See: condor_medic explain {fault}"
        ),
        evidence=next((finding.evidence for finding in own), cite(job, "MedicFault", "MedicCause")),
        topic=reason,
    )


def same_kind(job: Ad, facts: Facts) -> Verdict | None:
    """The schedd offers the first job of a kind for each match, so a fault of that job stops those behind it."""
    kind = kind_of(job)
    for other in facts.queue.same_kind.get(kind, ()) if facts.queue and kind and needs_a_slot(job) else ():
        if needs_a_slot(other) and (verdict := named_in_ad(other, facts)):
            reason = f"It waits behind job {job_id(other)}, which asks for the same. {verdict.reason}"
            return verdict._replace(reason=reason, waiting_helps=None, topic=reason, quiet=True)
    return None


def stalled_matchmaking(job: Ad, facts: Facts) -> Verdict | None:
    schedd = (string(facts.queue.schedd, "Name") if facts.queue else "").lower()
    can_go_elsewhere = facts.pool and facts.pool.may_grow
    for finding in _open(facts, STALLED) if needs_a_slot(job) else ():
        is_of_pool = not finding.schedd and not can_go_elsewhere and finding.cause != _ALL_CLOSED
        if is_of_pool or (finding.schedd or "").lower() == schedd != "":
            return _as_verdict(finding, "It waits for matchmaking. ")
    return None


def all_closed(facts: Facts) -> Finding | None:
    """The slots' own ads say more about this fault than its finding does."""
    return next((finding for finding in _open(facts, STALLED) if finding.cause == _ALL_CLOSED), None)


def unreachable_collector(job: Ad, facts: Facts) -> Verdict | None:
    """The finding is critical if none of the pool's own collectors answers."""
    for finding in _open(facts, NO_COLLECTOR) if needs_a_slot(job) else ():
        if finding.severity is Status.CRITICAL and not facts.pool:
            return _as_verdict(finding, "It cannot be matched. ")
    return None


def on_lost_host(job: Ad, facts: Facts) -> Verdict | None:
    for finding in lost_hosts(facts) if is_active(job) or status_of(job) == JobStatus.SUSPENDED else ():
        if _is_on(job, finding) and finding.cause != _STILL_RUNS_JOBS and finding.daemon != "master":
            story = f"It counts as running on {last_host(job)}, and starts again if its lease ends without contact. "
            return _as_verdict(finding, story)._replace(waiting_helps=None)
    return None


def on_broken_machines(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and fit.with_fault) or (facts.pool and facts.pool.may_grow):
        return None
    finding = finding_on_slot(fit.with_fault)
    return _as_verdict(finding, f"No machine takes it now. It could run on {finding.host}, but for this: ")


def needs_lost_host(job: Ad, facts: Facts) -> Verdict | None:
    """A machine that is down has no ad to match, so only a job that names it is known to need it."""
    fit = facts.fits.get(job_id(job))
    clause = fit.mismatch.clause.lower() if fit and isinstance(fit.mismatch, Unmet) else ""
    for finding in lost_hosts(facts) if clause else ():
        if f'"{finding.host}"' in clause or f'@{finding.host}"' in clause:
            return _as_verdict(finding, f"It must run on {finding.host}. ")
    return None


def lost_hosts(facts: Facts) -> Iterator[Finding]:
    """Of execute points, as far as that is known."""
    return (one for one in _open(facts, *OF_LOST_HOSTS) if one.host and one.daemon in (None, "startd", "master"))


def finding_on_slot(slot: Ad) -> Finding:
    """All faults of a machine are the admin's."""
    fault, cause, host = (safe_name(string(slot, name)) for name in ("MedicFault", "MedicCause", "Machine"))
    reason, advice = (safe(string(slot, name), 800) for name in ("MedicReason", "MedicAdvice"))
    return Finding(
        fault,
        cause,
        host.lower(),
        reason,
        Advice.parse(Who.ADMIN, advice),
        daemon="startd",
        since=integer(slot, "MedicSince"),
    )


def has_failed_on_a_host(job: Ad) -> bool:
    is_held = status_of(job) == JobStatus.HELD and held.follows_a_run(job)
    return (is_held or (status_of(job) == JobStatus.COMPLETED and has_failed(job))) and bool(last_host(job))


def failed_on_black_hole(job: Ad, facts: Facts) -> Verdict | None:
    if not has_failed_on_a_host(job):
        return None
    is_held = status_of(job) == JobStatus.HELD
    started = number(job, "JobCurrentStartDate") or number(job, "EnteredCurrentStatus")
    is_its_own = is_held and held.why_held(job, facts).cause in _ON_ANY_HOST
    for finding in _open(facts, BLACK_HOLE):
        is_since = started >= (finding.since or 0) - _CLOCKS_DIFFER
        if _is_on(job, finding) and (job_id(job) in finding.jobs or is_since) and not is_its_own:
            host = last_host(job)
            story = f"It was held after it failed on {host}. " if is_held else f"It {ending(job)} on {host}. "
            verdict = _as_verdict(finding, story)
            retry = "release it" if is_held else "submit it again"
            advice = f"{finding.advice.text} The job's owner can {retry} once {host} is fixed or closed."
            return verdict._replace(
                advice=Advice(Who.ADMIN, advice, commands.RELEASE() if is_held else ()),
                evidence=(*cite(job, "LastRemoteHost", "HoldReason"), *verdict.evidence),
                quiet=not is_held,
            )
    return None


def _open(facts: Facts, *faults: str) -> Iterator[Finding]:
    return (finding for finding in facts.findings if finding.fault in faults and not finding.resolved)


def _is_on(job: Ad, finding: Finding) -> bool:
    return bool(finding.host) and last_host(job) == (finding.host or "").lower()


def _as_verdict(finding: Finding, opening: str) -> Verdict:
    return Verdict(
        finding.fault,
        finding.cause,
        waiting_helps=False,
        reason=opening + (finding.reason_without_quote or finding.reason),
        advice=finding.advice,
        evidence=finding.evidence,
        topic=finding.id,
    )
