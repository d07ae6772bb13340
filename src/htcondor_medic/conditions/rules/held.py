"""Held, by HoldReasonCode. HTCondor's manual lists the codes."""

from __future__ import annotations

import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, number, string
from htcondor_medic.conditions.analysis.results import Edit, Fit, Shortfall
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.job_ad import status_of, times_held
from htcondor_medic.conditions.machine_words import submit_line
from htcondor_medic.conditions.rules import credentials, excesses, start_holds, transfer_holds
from htcondor_medic.conditions.verdict import Condition, Verdict, held_for
from htcondor_medic.conditions.words import WAIT, amount, cite, quoted, times, without_numbers
from htcondor_medic.facts.holds import Code
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe

READS = (
    "RequestCpus",
    "TransferCheckpoint",
    *("AllowedExecuteDuration", "AllowedJobDuration", "Cmd", "EnteredCurrentStatus", "HoldReason", "HoldReasonCode"),
    *("HoldReasonSubCode", "JobCurrentStartDate", "JobStatus", "LastReleaseReason", "Owner", "PeriodicHold"),
    *("ReleaseReason", "TransferExecutable"),
)

_POLICIES = (Code.JobPolicy, Code.StartdHeldJob, Code.SystemPolicy, Code.JobOutOfResources)
_TIME_LIMITS: dict[int, str] = {Code.JobDurationExceeded: "Job", Code.JobExecuteExceeded: "Execute"}
_CPUS_EXCEEDED = 101
_SPOOLED_WITHIN = 600

_FIX_PATH = "Fix that path or its permissions, then release the job:"
_ASK_ADMIN = "Fix that. The job can then be released:"
_YOURS_OR_NOT = "If the message is about your job or its files, fix that. If not, ask the admin. Then release the job:"
_BY_CODE = {
    (3, 5): ("JobPolicy", Who.OWNER, "by its own policy", "Fix the job or that expression, then release the job:"),
    (21, 26): ("SitePolicy", Who.OWNER, "by a policy of the site", "Bring the job within that rule, then release it:"),
    (27,): ("SitePolicy", Who.ADMIN, "because a policy of the site is undefined for it", _ASK_ADMIN),
    (34,): ("OverLimit", Who.OWNER, "for using more than it asked for", "Ask for more, then release the job:"),
    (7, 8, 9, 10): ("StandardFile", Who.OWNER, "because its input, output or error file cannot be opened", _FIX_PATH),
    (14,): ("InitialDirectory", Who.OWNER, "because its initialdir cannot be entered", _FIX_PATH),
    (22,): ("EventLog", Who.OWNER, "because its log file cannot be written", _FIX_PATH),
    (20,): (
        "MissedDeferral",
        Who.OWNER,
        "because it missed its start time",
        "Set a later DeferralTime, then release it:",
    ),
    (25,): ("CronSettings", Who.OWNER, "because its cron settings are not valid", "Fix them, then release the job:"),
    (32, 33): (
        "TransferTooLarge",
        Who.OWNER,
        "because its files are too large to transfer",
        "Shrink them, then release it:",
    ),
    (35, 45): (
        "ContainerImage",
        Who.UNKNOWN,
        "because its container did not start",
        "Check the image's name. If it is right, ask the admin about the machine's runtime. Then release the job:",
    ),
    (19, 48): ("PrepareHook", Who.UNKNOWN, "by the site's hook that prepares each job", _YOURS_OR_NOT),
    (43,): ("PreScript", Who.OWNER, "because its PreCmd failed", "Fix that command, then release the job:"),
    (44,): ("PostScript", Who.OWNER, "because its PostCmd failed", "Fix that command, then release the job:"),
    (49,): (
        "PrimaryGroup",
        Who.OWNER,
        "because it cannot run under its primary_unix_group",
        "Name a group that exists and that you belong to, and submit it again. If you have just joined it, release it:",
    ),
    (2, 37): ("RemoteService", Who.OWNER, "because the grid or cloud service refuses its request", _YOURS_OR_NOT),
    (40, 41, 42): (
        "RemoteService",
        Who.UNKNOWN,
        "because the cloud service failed or could not be reached",
        "Check that service, and whether it still runs an instance for the job. Then release the job:",
    ),
    (11, 17, 18, 23, 24, 28, 29, 30, 31, 38, 39): (
        "PoolError",
        Who.ADMIN,
        "because of an error in the pool's setup",
        _ASK_ADMIN,
    ),
}
"""By code: the cause, who must act, why it was held, and the advice."""


def held(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) != JobStatus.HELD:
        return None
    verdict, count = why_held(job, facts), times_held(job)
    if count > 2 and ("ReleaseReason" in job or "LastReleaseReason" in job):
        return verdict._replace(reason=f"{verdict.reason} It has been held {times(count)}.")
    return verdict


def why_held(job: Ad, facts: Facts) -> Verdict:
    """The verdict on the hold in a job's ad, whatever its status."""
    rules = (
        *(_on_request, _over_limit, _over_cores, _over_time, _failed_checkpoint, credentials.held),
        *(
            start_holds.missing_on_host,
            start_holds.run_as_nobody,
            start_holds.cannot_execute,
            start_holds.bad_image,
            transfer_holds.failed_transfer,
        ),
    )
    verdict = next(filter(None, (rule(job, facts) for rule in rules)), None) or _by_code(job)
    return verdict._replace(
        evidence=(*cite(job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason"), *verdict.evidence)
    )


def may_be_released(job: Ad) -> bool:
    """Whether a policy can release the job, which it cannot if a person has held it."""
    return _code(job) != Code.UserRequest


def _on_request(job: Ad, facts: Facts) -> Verdict | None:
    why = string(job, "HoldReason")
    if _code(job) == Code.SubmittedOnHold:
        return held_for("Submitted", Who.OWNER, "It was submitted with hold = true.", "To let it run:")
    if _code(job) == Code.UserRequest:
        user = re.search(r"\(by user ([^\s@)]+)[^\s)]*\)$", why)
        if user and "Owner" in job and user[1] != string(job, "Owner"):
            reason = f"It was held by {safe(user[1], 60)}, who does not own it: {quoted(why)}"
            return held_for("ByAdmin", Who.ADMIN, reason, "When that no longer holds, release it:")._replace(topic=why)
        return held_for("ByOwner", Who.OWNER, f"It was held on request: {quoted(why)}", "To let it run:")._replace(
            topic=why
        )
    if _code(job) != Code.SpoolingInput:
        return None
    waited = facts.now - (number(job, "EnteredCurrentStatus") or facts.now)
    if waited < _SPOOLED_WITHIN:
        reason = "Its input files are being copied to the access point. It is released when they are there."
        return Verdict(Condition.HELD, "Spooling", True, reason, WAIT, quiet=True)
    reason = f"It has waited {duration(waited)} for its input files to be copied to the access point."
    advice = "If its condor_submit no longer runs, remove the job and submit it again."
    return Verdict(Condition.HELD, "Spooling", None, reason, Advice(Who.OWNER, advice))


def _over_limit(job: Ad, facts: Facts) -> Verdict | None:
    if _code(job) not in _POLICIES:
        return None
    subcode = integer(job, "HoldReasonSubCode") if _code(job) in (21, 34) else 0
    if not (excess := excesses.excess_in(job, string(job, "HoldReason"), subcode)):
        return None
    resource, cause = excess.resource, f"Over{excess.resource}"
    why = string(job, "HoldReason")
    if not (excess.is_of_request or _larger_request_helps(job, excess, facts)):
        is_own = _code(job) == Code.JobPolicy
        reason = (
            f"{excess.sentence} It was held by {'its own policy' if is_own else 'a policy of the site'}: {quoted(why)}"
        )
        advice = f"That limit may not depend on its request. Make it use less {resource.lower()}, or "
        advice += "change its periodic_hold." if is_own else "ask the admin."
        return Verdict(Condition.HELD, cause, False, reason, Advice(Who.OWNER, advice), topic=without_numbers(why))
    if not excess.enough:
        return held_for(
            cause, Who.OWNER, excess.sentence, f"Raise Request{resource} with condor_qedit, then release it:"
        )
    line = submit_line(Edit(f"Request{resource}", excess.enough))
    advice = f"Ask for more, such as {line} in its submit file. To change it in the queue, and release it:"
    return held_for(
        cause, Who.OWNER, excess.sentence, advice, commands.SET_REQUEST(resource=resource, amount=excess.enough)
    )


def raised_request(verdict: Verdict) -> tuple[str, int] | None:
    """The request that a verdict's command sets, and its value."""
    attribute = commands.edited_attribute(verdict.advice.commands[:1])
    return (attribute, int(verdict.advice.commands[0][-1])) if attribute.startswith("Request") else None


def where_it_fits_nowhere(verdict: Verdict, fit: Fit) -> Verdict:
    """Withdraws the advice to ask for more if the job would then be too big. `fit` is of the job with that request."""
    if not (isinstance(short := fit.obstacle, Shortfall) and not fit.sleeping and (raised := raised_request(verdict))):
        return verdict
    if raised[0] != f"Request{short.resource}":
        return verdict
    text = (
        f"A request with room to spare, {amount(short.resource, raised[1])}, would fit no machine that takes it: the"
        f" largest has {amount(short.resource, short.largest, named=False)}. Make it use less, or split its work."
    )
    return verdict._replace(advice=Advice(Who.OWNER, text))


def _larger_request_helps(job: Ad, excess: excesses.Excess, facts: Facts) -> bool:
    """Whether the policy that held the job would let it run with the larger request."""
    from htcondor_medic.condor.expressions import is_true_of

    why = string(job, "HoldReason")
    quoted_policy = re.search(r"expression '(.*)' evaluated to TRUE", why)
    own = [string(job, "PeriodicHold")] if _code(job) == Code.JobPolicy else facts.policy.holds_with(why)
    policies, resource = [quoted_policy[1]] if quoted_policy else own, excess.resource

    def would_hold(request: float) -> bool:
        sizes = {f"Request{resource}": request, f"{resource}Provisioned": request, f"{resource}Usage": excess.used}
        return any(is_true_of({**job, **sizes, "JobStatus": JobStatus.RUNNING.value}, policy) for policy in policies)

    return would_hold(excess.asked) and not would_hold(excess.enough)


def _over_time(job: Ad, facts: Facts) -> Verdict | None:
    if _code(job) not in _TIME_LIMITS:
        return None
    phase = _TIME_LIMITS[_code(job)]
    attribute, keyword = f"Allowed{phase}Duration", f"allowed_{phase.lower()}_duration"
    allowed, started = integer(job, attribute), number(job, "JobCurrentStartDate")
    if not allowed:
        reason = f"It ran for longer than its {keyword}: {quoted(string(job, 'HoldReason'))}"
        return held_for("OverTime", Who.OWNER, reason, f"Raise {attribute} with condor_qedit, then release it:")
    ran = number(job, "EnteredCurrentStatus") - started
    used = f"ran for {duration(ran)}, which is longer" if started and ran >= allowed else "ran for longer"
    reason = f"It {used} than its {keyword} of {duration(allowed)}."
    advice = "Allow it more time, such as twice as much, and release it:"
    return held_for("OverTime", Who.OWNER, reason, advice, commands.SET_TIME_LIMIT(phase=phase, seconds=2 * allowed))


def _over_cores(job: Ad, facts: Facts) -> Verdict | None:
    if (_code(job), integer(job, "HoldReasonSubCode")) != (Code.StartdHeldJob, _CPUS_EXCEEDED):
        return None
    asked, why = amount("Cpus", number(job, "RequestCpus") or 1), string(job, "HoldReason")
    reason = f"It used more than the {asked} that it asked for: {quoted(why)}"
    return held_for(
        "SitePolicy", Who.OWNER, reason, "Make it start fewer threads, or raise request_cpus. Then release it:"
    )


def _failed_checkpoint(job: Ad, facts: Facts) -> Verdict | None:
    if _code(job) != Code.FailedToCheckpoint:
        return None
    why, files = string(job, "HoldReason"), safe(string(job, "TransferCheckpoint"), 200)
    reason = f"It tried to save a checkpoint, and that failed: {quoted(why)}"
    advice = (
        f"Check that it writes each file in transfer_checkpoint_files{f' ({files})' if files else ''}, under just that"
        " name, before it exits with its checkpoint_exit_code. Then release the job:"
    )
    return held_for("Checkpoint", Who.OWNER, reason, advice)._replace(topic=without_numbers(why))


def _by_code(job: Ad) -> Verdict:
    other = ("Other", Who.UNKNOWN, "", _YOURS_OR_NOT)
    cause, who, because, advice = next((row for codes, row in _BY_CODE.items() if _code(job) in codes), other)
    why = string(job, "HoldReason")
    reason = f"It was held {because}".rstrip() + (f": {quoted(why)}" if why else ". No reason was recorded.")
    return held_for(cause, who, reason, advice)._replace(topic=without_numbers(why))


def _code(job: Ad) -> int:
    return integer(job, "HoldReasonCode")
