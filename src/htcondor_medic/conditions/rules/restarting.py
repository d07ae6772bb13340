"""Restarting: the job starts over and over, and does not finish."""

from __future__ import annotations

import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, number, string
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import has_failed, is_active, runs_on_access_point, status_of, times_held
from htcondor_medic.conditions.rules import held
from htcondor_medic.conditions.rules.ended import error_output
from htcondor_medic.conditions.rules.evictions import EVICTIONS, eviction
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import amount, cite, ending, on_host, quoted, times
from htcondor_medic.facts.holds import VACATE_ERRORS, host_can_cause
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe

READS = (
    *("CommittedTime", "DeferralTime", "EnteredCurrentStatus", "ExitCode", "HoldReason", "HoldReasonCode"),
    *("HoldReasonSubCode", "JobCheckpointNumber", "JobCurrentStartDate", "JobMaxRetries", "LastHoldReason"),
    *("LastHoldReasonCode", "LastHoldReasonSubCode", "LastReleaseReason", "MemoryUsage", "NumHolds"),
    *("NumJobCompletions", "NumJobStarts", "NumShadowStarts", "NumVacates", "NumVacatesByReason", "OnExitRemove"),
    *("PeriodicRelease", "ReleaseReason", "RemoteWallClockTime", "RequestMemory", "VacateReason", "VacateReasonCode"),
)

OFTEN = 3
_RELEASED_WITHIN = 150
"""A schedd evaluates release policies about once a minute."""


def held_and_released(job: Ad, facts: Facts) -> Verdict | None:
    holds, release = times_held(job), string(job, "ReleaseReason") or string(job, "LastReleaseReason")
    policy = re.search(r"PeriodicRelease|SYSTEM_PERIODIC_RELEASE\w*", release)
    if holds < OFTEN or not policy:
        return None
    if status_of(job) == JobStatus.HELD:
        if not held.may_be_released(job) or facts.now - number(job, "EnteredCurrentStatus") > _RELEASED_WITHIN:
            return None
        hold = held.why_held(job, facts)
    elif _may_restart(job, facts):
        last = {name: job.get(f"Last{name}") for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")}
        hold = held.why_held({**job, **last}, facts)
    else:
        return None
    is_own = policy[0] == "PeriodicRelease"
    by = f"periodic_release = {safe(string(job, 'PeriodicRelease'), 200)}" if is_own else f"the site's {policy[0]}"
    return Verdict(
        Condition.RESTARTING,
        "HeldAndReleased",
        waiting_helps=False,
        reason=f"It has been held {times(holds)}, and {by} releases it each time. The last hold: {hold.reason}",
        advice=Advice(
            hold.who,
            "Stop it until the cause is fixed. No policy releases a hold by hand:",
            commands.HOLD(),
        ),
        evidence=(*cite(job, "NumHolds"), *hold.evidence),
        topic=hold.cause,
    )


def reruns(job: Ad, facts: Facts) -> Verdict | None:
    runs = integer(job, "NumJobCompletions")
    is_scheduled = "DeferralTime" in job  # a cron job is meant to run again
    if runs < OFTEN or is_scheduled or not _may_restart(job, facts):
        return None
    if "JobMaxRetries" in job:
        policy = f"max_retries = {integer(job, 'JobMaxRetries')}"
    else:
        policy = f"on_exit_remove = {safe(string(job, 'OnExitRemove'), 200)}" if "OnExitRemove" in job else "its policy"
    output, evidence = error_output(job, facts) if has_failed(job) else ("", ())
    return Verdict(
        Condition.RESTARTING,
        "FailsAndReruns" if has_failed(job) else "SucceedsAndReruns",
        waiting_helps=False,
        reason=f"It has run to its end {times(runs)}, and {policy} makes it run again. Its last run {ending(job)}."
        + output,
        advice=Advice(
            Who.OWNER,
            f"Fix {'the error' if has_failed(job) else 'that policy, if this is a mistake'}. Until then, stop it:",
            commands.HOLD(),
        ),
        evidence=(*cite(job, "NumJobCompletions", "ExitCode"), *evidence),
    )


def evicted(job: Ad, facts: Facts) -> Verdict | None:
    keeps_its_work = "JobCheckpointNumber" in job or number(job, "CommittedTime") > 0
    count = _evictions(job)
    if count < OFTEN or keeps_its_work or runs_on_access_point(job) or not _may_restart(job, facts):
        return None
    by_reason = job.get("NumVacatesByReason")
    counts = {code: number(by_reason, code.name) for code in EVICTIONS if isinstance(by_reason, dict)}
    usual = [code for code, often in counts.items() if often * 2 >= count]
    code = usual[0] if usual else integer(job, "VacateReasonCode")
    if host_can_cause(code) or (
        isinstance(by_reason, dict) and 2 * sum(number(by_reason, name) for name in VACATE_ERRORS) >= count
    ):
        return _fails_to_start(job, f"It has been given a slot {times(_starts(job))}, and keeps ending on an error.")
    who, by = eviction(code)
    ran = number(job, "RemoteWallClockTime") / count
    reason = f"It has been evicted {times(count)}" + (f", after {duration(ran)} on average" if ran else "")
    reason += ", and loses its work each time."
    if by:
        reason += f" The cause is {by}" + (f", last{on_host(job)}." if on_host(job) else ".")
    elif why := string(job, "VacateReason"):
        reason += f" HTCondor's last reason: {quoted(why)}"
    else:
        reason += " No reason was recorded; often it is the machine's PREEMPT expression."
        if (used := number(job, "MemoryUsage")) >= number(job, "RequestMemory") > 0:
            reason += f" It used {amount('Memory', used)}, which is all that it asked for, so check that first."
    advice = "Make the job shorter or smaller, or let it save checkpoints (checkpoint_exit_code)."
    advice += " If it should be allowed to finish as it is, ask the admin." if who is Who.UNKNOWN else ""
    if who is Who.ADMIN:
        advice = (
            "Let it finish, if it may. If not, its owner must make it shorter, or let it save checkpoints"
            " (checkpoint_exit_code)."
        )
    evidence = cite(job, "NumJobStarts", "NumShadowStarts", "NumVacatesByReason", "VacateReason")
    return Verdict(Condition.RESTARTING, "Evicted", False, reason, Advice(who, advice), evidence, topic=by)


def never_starts(job: Ad, facts: Facts) -> Verdict | None:
    """Each try makes the job new again, so without this it would be told to wait."""
    tries = integer(job, "NumShadowStarts") - times_held(job)
    if tries <= OFTEN or integer(job, "NumJobStarts") or status_of(job) != JobStatus.IDLE:
        return None
    return _fails_to_start(job, f"It has been given a slot {times(tries)}, and its program has never started.")


def _fails_to_start(job: Ad, reason: str) -> Verdict:
    reason += f" The last try was{on_host(job)}." if on_host(job) else ""
    reason += f" HTCondor's last reason: {quoted(why)}" if (why := string(job, "VacateReason")) else ""
    advice = "Read its event log. If the error is not about your job or its files, ask the admin to read the ShadowLog."
    evidence = cite(job, "NumShadowStarts", "NumJobStarts", "VacateReason")
    return Verdict(Condition.RESTARTING, "NeverStarts", False, reason, Advice(Who.UNKNOWN, advice), evidence)


def _evictions(job: Ad) -> int:
    """How often the job has been evicted.

    Before HTCondor 24.12 there is no NumVacates. NumShadowStarts counts reconnections too, so it is not used.
    """
    others = times_held(job) + integer(job, "NumJobCompletions")
    if "NumVacates" in job:
        return min(integer(job, "NumVacates"), _starts(job) - others)
    return integer(job, "NumJobStarts") - others - (integer(job, "NumJobStarts") >= _starts(job) and is_active(job))


def _starts(job: Ad) -> int:
    return max(integer(job, "NumJobStarts"), integer(job, "NumShadowStarts"))


def _may_restart(job: Ad, facts: Facts) -> bool:
    """Whether the job is likely to start again.

    Not if its present run has already lasted much longer than the earlier ones did.
    """
    if not is_active(job):
        return status_of(job) == JobStatus.IDLE
    average = number(job, "RemoteWallClockTime") / max(1, _starts(job) - 1)
    return facts.now - (number(job, "JobCurrentStartDate") or facts.now) < 2 * average + 60
