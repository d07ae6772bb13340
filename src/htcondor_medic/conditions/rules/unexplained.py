"""Unexplained: no other rule applies. The answer says what was ruled out."""

from __future__ import annotations

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, job_id, number, string
from htcondor_medic.commands import Command
from htcondor_medic.conditions import machine_words
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import runs_in_other_system, runs_on_access_point, status_of, waiting_since
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import cite, quoted
from htcondor_medic.facts.matchmaking import is_alive
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import counted, duration, safe

READS = (
    "GridJobId",
    "GridResourceUnavailableTime",
    "GridJobStatus",
    "GridResource",
    "LastMatchTime",
    "LastRejMatchReason",
    "LastRejMatchTime",
    "RoutedToJobId",
)

NOT_CHECKED = "NotChecked"


def remaining(job: Ad, facts: Facts) -> Verdict:
    if status_of(job) != JobStatus.IDLE:
        reason = f"Its JobStatus is {status_of(job)}, which this version of htcondor-medic does not know."
        return _unexplained("UnknownStatus", reason, "If this lasts, ask the admin.")._replace(quiet=True)
    since = waiting_since(job, facts.now)
    idle = f"It has been idle for {duration(facts.now - since)}" if since else "It is idle"
    if "GridResource" in job and "GridJobId" not in job and "RoutedToJobId" not in job and runs_in_other_system(job):
        reason = f"{idle}, and has not yet been sent to {safe(string(job, 'GridResource'), 200)}."
        reason += " The gridmanager's last try found that down." * ("GridResourceUnavailableTime" in job)
        return _unexplained("NotSent", reason, "If this lasts, read the GridmanagerLog.")._replace(quiet=True)
    if runs_in_other_system(job):
        where = f"job {string(job, 'RoutedToJobId')}" if "RoutedToJobId" in job else string(job, "GridResource")
        reason = f"{idle}. It waits in another queue, which cannot be seen from here: {safe(where, 200) or 'unknown'}."
        verdict = _unexplained("OtherQueue", reason, "Look for it in that queue.")
        return verdict._replace(evidence=cite(job, "GridJobStatus"), quiet=True)
    if runs_on_access_point(job) and facts.queue:
        reason = f"{idle}, although it needs no slot, and none of the schedd's limits on such jobs is reached."
        advice = "Check its requirements, which must be true of the schedd's ad. If they are, ask the admin."
        return _unexplained("NotStarted", reason, advice, commands.ANALYZE())
    pool, fit = facts.pool, facts.fits.get(job_id(job))
    said = string(job, "LastRejMatchReason").strip()
    negotiator = f" The negotiator last said: {quoted(said)}" if said else ""
    if not (pool and fit and fit.willing and is_alive(pool.matchmaking, facts.now)):
        unseen = "Whether the negotiator works" if fit and fit.willing else "Whether any machine would take it"
        why = f" {pool.incomplete}" if pool and pool.incomplete else ""
        if pool and fit and fit.willing and (last := pool.matchmaking.last_cycle):
            why += f" It has finished no cycle for {duration(facts.now - last)}, and may be in a long one."
        reason = f"{idle}. {unseen} could not be checked.{why}{negotiator}"
        verdict = _unexplained(NOT_CHECKED, reason, "To compare it with the pool's machines:", commands.ANALYZE())
        return verdict._replace(quiet=True)
    room = f"{safe(fit.free.name, 200)} is free and matches it" if fit.free else "no job uses the machines that fit it"
    was_matched = number(job, "LastMatchTime") >= max(since, number(job, "LastRejMatchTime"))
    if was_matched:
        negotiator = f" It was matched {duration(facts.now - number(job, 'LastMatchTime'))} ago, and did not start."
    elif facts.now - number(job, "LastRejMatchTime") > pool.matchmaking.time_to_start:
        negotiator = " The negotiator has not rejected it lately, so it may not be offered for a match at all."
    reason = (
        f"{idle}, although {room}. Ruled out: its requests and requirements ({counted(fit.willing, 'machine')} would"
        " take it), START, the negotiator being down, MAX_JOBS_RUNNING, concurrency limits, quotas and ceilings."
    )
    if fit.unknown:
        reason = f"{idle}. Whether START takes it depends on {machine_words.unknown(fit.unknown)}."
    if fit.free and (free_for := facts.now - fit.free.since) < pool.matchmaking.time_to_start:
        negotiator += f" That slot last changed {duration(free_for)} ago, so the next cycle may yet start the job."
    advice = (
        "Ask the admin to look for it in the SchedLog and the NegotiatorLog, and to check START_VANILLA_UNIVERSE,"
        " limits on its user, and the negotiator's constraints on jobs and slots."
    )
    verdict = _unexplained(
        "MatchedNotStarted" if was_matched else "NotMatched", reason + negotiator, advice, commands.ANALYZE()
    )
    return verdict._replace(evidence=cite(job, "LastRejMatchReason", "LastRejMatchTime"))


def _unexplained(cause: str, reason: str, advice: str, to_run: tuple[Command, ...] = ()) -> Verdict:
    return Verdict(Condition.UNEXPLAINED, cause, None, reason, Advice(Who.UNKNOWN, advice, to_run))
