"""Held, by HoldReasonCode. HTCondor's manual lists the codes."""

from __future__ import annotations

import os
import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.commands import Command
from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.job_ad import status_of, times_held
from htcondor_medic.conditions.rules import transfer_holds, usage
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import WAIT, amount, cite, on_host, path_of, quoted, times, without_numbers
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe

READS = (
    *("AllowedExecuteDuration", "AllowedJobDuration", "Cmd", "EnteredCurrentStatus", "HoldReason", "HoldReasonCode"),
    *("HoldReasonSubCode", "JobCurrentStartDate", "JobStatus", "LastReleaseReason", "Owner", "PeriodicHold"),
    *("ReleaseReason", "TransferExecutable"),
)

SPOOLING = 16
_BY_HAND, _SUBMITTED_ON_HOLD, _CANNOT_EXECUTE, _OWN_POLICY = 1, 15, 6, 3
_POLICIES = (3, 21, 26, 34)
_TIME_LIMITS = {
    46: "Job",
    47: "Execute",
}
_SPOOLED_WITHIN = 600

_FIX_PATH = "Fix that path or its permissions, then release the job:"
_ASK_ADMIN = "Fix that. The job can then be released:"
_BY_CODE = {
    (3, 5): ("JobPolicy", Who.OWNER, "by its own policy", "Fix the job or that expression, then release the job:"),
    (21, 26): ("SitePolicy", Who.OWNER, "by a policy of the site", "Bring the job within that rule, then release it:"),
    (27,): ("SitePolicy", Who.ADMIN, "because a policy of the site is undefined for it", _ASK_ADMIN),
    (34,): ("OverLimit", Who.OWNER, "for using more than it asked for", "Ask for more, then release the job:"),
    (4,): ("Credential", Who.OWNER, "because its credential is not valid", "Renew it, then release the job:"),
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
    (11, 18, 19, 23, 24, 48, 49): ("PoolError", Who.ADMIN, "because of an error in the pool's setup", _ASK_ADMIN),
}
"""By code: the cause, who must act, why it was held, and the advice."""


def held(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) != JobStatus.HELD:
        return None
    verdict, holds = why_held(job, facts), times_held(job)
    if holds > 2 and ("ReleaseReason" in job or "LastReleaseReason" in job):
        return verdict._replace(reason=f"{verdict.reason} It has been held {times(holds)}.")
    return verdict


def why_held(job: Ad, facts: Facts) -> Verdict:
    rules = (_on_request, _over_limit, _over_time, _cannot_execute, transfer_holds.failed_transfer)
    verdict = next(filter(None, (rule(job, facts) for rule in rules)), None) or _by_code(job)
    return verdict._replace(
        evidence=(*cite(job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason"), *verdict.evidence)
    )


def follows_a_run(job: Ad) -> bool:
    """Whether the machine of the last run can have caused the hold."""
    return _code(job) not in (_BY_HAND, _SUBMITTED_ON_HOLD, SPOOLING, 14, 22, 25, 26, 27, 32, *_TIME_LIMITS)


def may_be_released(job: Ad) -> bool:
    """Policies do not release a job that a person has held."""
    return _code(job) != _BY_HAND


def _on_request(job: Ad, facts: Facts) -> Verdict | None:
    why = string(job, "HoldReason")
    if _code(job) == _SUBMITTED_ON_HOLD:
        return _held("Submitted", Who.OWNER, "It was submitted with hold = true.", "To let it run:")
    if _code(job) == _BY_HAND:
        user = re.search(r"\(by user ([^\s@)]+)[^\s)]*\)$", why)
        if user and "Owner" in job and user[1] != string(job, "Owner"):
            reason = f"It was held by {safe(user[1], 60)}, who does not own it: {quoted(why)}"
            return _held("ByAdmin", Who.ADMIN, reason, "When that no longer holds, release it:")._replace(topic=why)
        return _held("ByOwner", Who.OWNER, f"It was held on request: {quoted(why)}", "To let it run:")._replace(
            topic=why
        )
    if _code(job) != SPOOLING:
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
    if not (excess := usage.excess_in(job, string(job, "HoldReason"), subcode)):
        return None
    resource, cause = excess.resource, f"Over{excess.resource}"
    why = string(job, "HoldReason")
    if not (excess.is_of_request or _larger_request_helps(job, excess, facts)):
        is_own = _code(job) == _OWN_POLICY
        reason = (
            f"{excess.sentence} It was held by {'its own policy' if is_own else 'a policy of the site'}: {quoted(why)}"
        )
        advice = f"That limit may not depend on its request. Make it use less {resource.lower()}, or "
        advice += "change its periodic_hold." if is_own else "ask the admin."
        return Verdict(Condition.HELD, cause, False, reason, Advice(Who.OWNER, advice), topic=without_numbers(why))
    if not excess.enough:
        return _held(cause, Who.OWNER, excess.sentence, f"Raise Request{resource} with condor_qedit, then release it:")
    advice = f"Ask for more, such as {amount(resource, excess.enough, named=False)}, and release it:"
    return _held(
        cause, Who.OWNER, excess.sentence, advice, commands.SET_REQUEST(resource=resource, amount=excess.enough)
    )


def _larger_request_helps(job: Ad, excess: usage.Excess, facts: Facts) -> bool:
    """Whether the policy that held the job would let it run with the larger request."""
    from htcondor_medic.condor.expressions import is_true_of

    quoted_policy = re.search(r"expression '(.*)' evaluated to TRUE", string(job, "HoldReason"))
    own = [string(job, "PeriodicHold")] if _code(job) == _OWN_POLICY else facts.policy.holds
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
        return _held("OverTime", Who.OWNER, reason, f"Raise {attribute} with condor_qedit, then release it:")
    ran = number(job, "EnteredCurrentStatus") - started
    used = f"ran for {duration(ran)}, which is longer" if started and ran >= allowed else "ran for longer"
    reason = f"It {used} than its {keyword} of {duration(allowed)}."
    advice = "Allow it more time, such as twice as much, and release it:"
    return _held("OverTime", Who.OWNER, reason, advice, commands.SET_TIME_LIMIT(phase=phase, seconds=2 * allowed))


def _cannot_execute(job: Ad, facts: Facts) -> Verdict | None:
    if _code(job) != _CANNOT_EXECUTE:
        return None
    path, why = path_of(job, "Cmd"), string(job, "HoldReason")
    program = f"Its executable {safe(path, 300)}" if path else "Its executable"
    if facts.files.get(job_id(job), Files()).has_dos_line_endings or re.search(
        r"invalid interpreter \(.*(\r|\^M)", why
    ):
        reason = f"{program} has DOS line endings (CRLF), so its first line names no interpreter that exists."
        if not os.path.isabs(path):
            return _held("DosLineEndings", Who.OWNER, reason, "Convert it to LF. Then release the job:")
        convert = commands.CONVERT_LINE_ENDINGS(path=path)
        return _held("DosLineEndings", Who.OWNER, reason, "Convert it, and release the job:", convert)
    reason = f"{program} could not be started{on_host(job)}: {quoted(why)}"
    if "invalid interpreter" in why:
        advice = "Check its first line, and that it has no DOS line endings (CRLF). Then release the job:"
        verdict = _held("BadInterpreter", Who.OWNER, reason, advice)
    elif job.get("TransferExecutable") is False:
        advice = "Check the path. If it is right, the machine lacks it: ask the admin. Then release the job:"
        verdict = _held("CannotExecute", Who.UNKNOWN, reason, advice)
    else:
        advice = "Check that it is a program for that machine, or a script that opens with #!. Then release the job:"
        verdict = _held("CannotExecute", Who.OWNER, reason, advice)
    return verdict._replace(topic=path)


def _by_code(job: Ad) -> Verdict:
    other = ("Other", Who.UNKNOWN, "", "If that names nothing of yours, ask the admin. To try again:")
    cause, who, because, advice = next((row for codes, row in _BY_CODE.items() if _code(job) in codes), other)
    why = string(job, "HoldReason")
    reason = f"It was held {because}".rstrip() + (f": {quoted(why)}" if why else ". No reason was recorded.")
    return _held(cause, who, reason, advice)._replace(topic=without_numbers(why))


def _code(job: Ad) -> int:
    return integer(job, "HoldReasonCode")


def _held(cause: str, who: Who, reason: str, advice: str, first: tuple[Command, ...] = ()) -> Verdict:
    """Its commands are `first`, and then the release."""
    return Verdict(Condition.HELD, cause, False, reason, Advice(who, advice, first + commands.RELEASE()))
