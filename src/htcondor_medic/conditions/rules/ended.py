"""Succeeded, Failed and Removed: how a job ended."""

from __future__ import annotations

import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.job_ad import has_failed, has_left_queue, status_of
from htcondor_medic.conditions.rules import errors, excesses
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import (
    NOTHING_TO_DO,
    amount,
    cite,
    ending,
    on_host,
    path_of,
    quoted,
    times,
    without_numbers,
)
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import duration, safe

READS = (
    *("Err", "ExitBySignal", "ExitCode", "ExitSignal", "HoldReason", "LastHoldReason", "LastJobStatus"),
    *("MedicFault", "MedicLastAction", "MedicReason", "NumJobStarts", "RemoteWallClockTime", "RemoveReason"),
    *("StageInFinish", "VacateReason"),
)


def completed(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) != JobStatus.COMPLETED:
        return None
    if "ExitCode" not in job and job.get("ExitBySignal") is not True:
        reason = "It has completed, and how it ended was not recorded."
        return Verdict(
            Condition.UNEXPLAINED, "NoExitCode", None, reason, Advice(Who.UNKNOWN, "Check its output."), quiet=True
        )
    starts = integer(job, "NumJobStarts")
    reason = f"It {ending(job)}{on_host(job)}" + (f", after it was started {times(starts)}." if starts > 1 else ".")
    evidence = cite(job, "ExitBySignal", "ExitSignal" if job.get("ExitBySignal") is True else "ExitCode")
    if has_failed(job):
        output, lines = error_output(job, facts)
        cause = "Signal" if job.get("ExitBySignal") is True else "ExitCode"
        files = facts.files.get(job_id(job), Files())
        error = next(iter(errors.lines_of_error(files.error_lines)), "")
        advice = Advice(Who.OWNER, errors.next_step(job, error, files.first_line))
        topic = f"{ending(job)} {string(job, 'Cmd')} {without_numbers(error)}"
        verdict = Verdict(Condition.FAILED, cause, False, reason + output, advice, (*evidence, *lines), topic)
    else:
        verdict = Verdict(Condition.SUCCEEDED, "ExitCode", None, reason, NOTHING_TO_DO, evidence)
    if "StageInFinish" not in job or has_left_queue(job):
        return verdict
    return verdict._replace(
        cause="OutputInSpool",
        waiting_helps=False,
        reason=f"{reason} Its files were spooled, so it stays in the queue until its output is fetched.",
        advice=Advice(Who.OWNER, "Fetch its output:", commands.FETCH_OUTPUT()),
    )


def error_output(job: Ad, facts: Facts) -> tuple[str, tuple[Evidence, ...]]:
    """A sentence on a failed job's standard error, with a space before it, and its other errors as evidence."""
    path, lines = safe(path_of(job, "Err"), 300), facts.files.get(job_id(job), Files()).error_lines
    if lines:
        first, *others = errors.lines_of_error(lines)
        evidence = tuple(Evidence(path, None, safe(line, 300)) for line in (first, *others))
        return (
            f" Its error output, {path}, {'ends with' if first == lines[-1] else 'has'}: {quoted(first, 300)}",
            evidence,
        )
    if path:
        return f" Its error output is in {path}.", ()
    return " Its error output was not kept: set error in the submit file." if "Err" in job else "", ()


def _stopped_by(job: Ad) -> str:
    """The hold or the error that a job had not got past when it was removed."""
    if integer(job, "LastJobStatus") == JobStatus.HELD:
        return string(job, "HoldReason") or string(job, "LastHoldReason")
    is_last = integer(job, "LastJobStatus") == JobStatus.IDLE
    return string(job, "VacateReason") if is_last else ""


def removed(job: Ad, facts: Facts) -> Verdict | None:
    if status_of(job) != JobStatus.REMOVED:
        return None
    why = string(job, "RemoveReason")
    reason = f"It was removed. HTCondor's reason: {quoted(why)}" if why else "It was removed. No reason was recorded."
    cause, who, advice = "Other", Who.UNKNOWN, "If it is still wanted, submit it again."
    last_trouble = string(job, "HoldReason") or string(job, "LastHoldReason") or string(job, "VacateReason")
    if re.match(r"via condor_rm|Python-initiated", why) or "(by user " in why:
        cause, who = "ByUser", Who.NOBODY
    elif re.search(r"OtherJobRemoveRequirements|DAG", why):
        cause, who, advice = "ByDag", Who.OWNER, "The DAG's dagman.out says why DAGMan removed it."
    elif re.search(r"SYSTEM_PERIODIC_REMOVE|PeriodicRemove", why):
        is_own = "SYSTEM_" not in why
        cause, who = "JobPolicy" if is_own else "SitePolicy", Who.OWNER
        ran = number(job, "RemoteWallClockTime")
        reason = f"It was removed by {'its own periodic_remove' if is_own else 'a policy of the site'}"
        reason += f"{f', after it had run for {duration(ran)}' if ran else ''}: {quoted(why)}"
        advice = "Submitted unchanged, it would be removed again. Change the job so that it stays within that rule"
        advice += ", or change the rule." if is_own else ", or ask the admin for an exception."
    message = _stopped_by(job) if cause == "ByUser" else f"{why} {last_trouble}"
    if excess := excesses.excess_in(job, message):
        cause, who, reason = f"Over{excess.resource}", Who.OWNER, f"{excess.sentence} {reason}"
        more = f", such as {amount(excess.resource, excess.enough, named=False)}" if excess.enough else ""
        advice = f"Submit it again with a larger request_{excess.resource.lower()}{more}."
    elif last_trouble and "LastHoldReason" in job:
        reason += f" Before that, it was held: {quoted(last_trouble)}"
        if cause != "ByUser" and integer(job, "LastJobStatus") == JobStatus.HELD:
            who, advice = Who.OWNER, "It was removed while it was held. Fix what held it, and submit it again."
    if fault := safe(string(job, "MedicFault"), 40):
        reason += f" It had the fault {fault}: {safe(string(job, 'MedicReason'))}"
    if action := string(job, "MedicLastAction"):
        reason += f" What healing last did: {quoted(action)}"
    evidence = cite(job, "RemoveReason")
    return Verdict(Condition.REMOVED, cause, False, reason, Advice(who, advice), evidence, without_numbers(why))
