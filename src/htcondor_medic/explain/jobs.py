"""The answers about jobs, as sections of an explanation."""

from __future__ import annotations

from collections.abc import Sequence

from htcondor_medic.attributes import Ad, JobStatus, job_id, number, string
from htcondor_medic.conditions.answers import Answer
from htcondor_medic.conditions.job_ad import has_left_queue, is_active, is_dagman, is_factory, status_of
from htcondor_medic.conditions.machine_words import named
from htcondor_medic.conditions.usage import usage_in_words
from htcondor_medic.conditions.verdict import MachineGroup
from htcondor_medic.conditions.words import on_host
from htcondor_medic.explain.inquiry import Inquiry
from htcondor_medic.explain.render import Explanation, Section, details, timeline
from htcondor_medic.model import Who
from htcondor_medic.text import counted, date_and_time, some

MAX_SECTIONS, _MAX_GROUPS = 12, 6
_FEW = 3
"""Up to so many answers are each told in full, with a timeline and the evidence."""

_STATES: dict[int, str] = {
    JobStatus.IDLE: "idle",
    JobStatus.RUNNING: "running",
    JobStatus.REMOVED: "removed",
    JobStatus.COMPLETED: "completed",
    JobStatus.HELD: "held",
    JobStatus.TRANSFERRING_OUTPUT: "transferring output",
    JobStatus.SUSPENDED: "suspended",
    JobStatus.BLOCKED: "blocked",
    JobStatus.PREPARING: "preparing",
}
_FOR_TICKET = (
    *("GlobalJobId", "Owner", "JobStatus", "JobUniverse", "NumJobStarts", "NumShadowStarts", "RemoteHost"),
    *("LastRemoteHost", "VacateReasonCode", "LastRejMatchReason", "MedicSince", "MedicLastAction"),
)


def explain_jobs(inquiry: Inquiry, now: float) -> Explanation:
    answers = inquiry.answers
    notes = [f"Job {job} was not found in the queue or the history of {inquiry.schedd}." for job in inquiry.missing]
    if left_out := answers[MAX_SECTIONS:]:
        names = some(list(dict.fromkeys(answer.verdict.diagnosis for answer in left_out)))
        notes.append(f"{counted(len(left_out), 'more answer')} left out ({names}). Give a job's id to ask about it.")
    notes += [
        f"The schedd reports the fault {finding.fault} ({finding.cause}). {finding.reason} {finding.advice.addressed}"
        for finding in inquiry.findings_of_schedd
        if all(answer.verdict.diagnosis != finding.fault for answer in answers)
    ]
    queued = [answer for answer in answers if not has_left_queue(answer.job)]
    sections = [
        _section(answer, now, in_full=len(answers if has_left_queue(answer.job) else queued) <= _FEW)
        for answer in answers[:MAX_SECTIONS]
    ]
    return Explanation(sections, [f"Schedd: {inquiry.schedd} {inquiry.version}"], notes, inquiry.unchecked)


def _section(answer: Answer, now: float, in_full: bool) -> Section:
    verdict, job = answer.verdict, answer.job
    needs_admin = verdict.who in (Who.ADMIN, Who.UNKNOWN)
    # The reason has said what the job's ad shows.
    evidence = [item for item in verdict.evidence if needs_admin or (in_full and not item.source.endswith(" ad"))]
    evidence = [item for item in evidence if not _is_quoted(item.text, answer.reason)]
    usage = usage_in_words(job) if answer.job_count == 1 and status_of(job) != JobStatus.IDLE else ""
    return Section(
        f"{verdict.diagnosis} ({verdict.cause})  {_subject(answer)}",
        [answer.reason, *_also(job, now)],
        answer.advice,
        _timeline(job) if in_full and answer.job_count == 1 else (),
        evidence,
        details(job, _FOR_TICKET),
        [("Machines:", _machines(verdict.machines) if in_full else []), ("Used:", [f"{usage}."] if usage else [])],
    )


def _is_quoted(evidence: str, reason: str) -> bool:
    text = evidence.partition("Reason = ")[2] or evidence
    return len(text) > 20 and text[:60].strip().rstrip(".") in reason


def _machines(groups: Sequence[MachineGroup]) -> list[str]:
    """A line for each group. Where there is only one, the reason has said it."""
    lines = [
        f"{f'In {group.pool}, ' if group.pool else ''}{named(group.hosts, group.host_count)} {group.reason}."
        for group in groups[:_MAX_GROUPS]
    ]
    if rest := sum(group.host_count for group in groups[_MAX_GROUPS:]):
        lines.append(f"{counted(rest, 'other machine')}: see --json.")
    return lines if groups[1:] else []


def _subject(answer: Answer) -> str:
    """ "job 12.0, idle", "40 jobs (12.0-39)"."""
    job = answer.job
    if not answer.spans:
        return "the schedd"
    ids = some(list(map(str, answer.spans)), 3)
    if is_factory(job):
        return f"{counted(answer.job_count, 'job')} not made yet ({ids})"
    if answer.job_count > 1:
        return f"{counted(answer.job_count, 'job')} ({ids})"
    node = f" (node {name})" if (name := string(job, "DAGNodeName")) else ""
    state = "gone from the queue" if has_left_queue(job) else _STATES.get(status_of(job), "in an unknown state")
    return f"{'DAG' if is_dagman(job) else 'job'} {job_id(job)}{node}, {state}"


def _also(job: Ad, now: float) -> Sequence[str]:
    if has_left_queue(job):
        return []
    facts = []
    faults = job.get("MedicFaults")
    if isinstance(faults, list) and (others := [str(name) for name in faults if name != job.get("MedicFault")]):
        facts.append(f"It also has these faults: {', '.join(others)}.")
    if string(job, "MedicAvoid") and number(job, "MedicAvoidUntil") > now:
        facts.append(f"Until {date_and_time(number(job, 'MedicAvoidUntil'))} it is kept away from {job['MedicAvoid']}.")
    return facts


def _timeline(job: Ad) -> list[tuple[float, str]]:
    def at(name: str, what: str) -> tuple[float, str]:
        return number(job, name), what

    has_run = number(job, "NumJobStarts") or number(job, "JobCurrentStartExecutingDate")
    first, latest = at("JobStartDate", "first got a slot"), at("JobCurrentStartDate", "last got a slot")
    is_idle = status_of(job) == JobStatus.IDLE
    return timeline(
        at("QDate", "submitted"),
        *([first, latest] if latest[0] > first[0] else [(first[0], "started" if has_run else "got a slot")]),
        *([at("LastMatchTime", "last matched"), at("LastRejMatchTime", "last found no match")] if is_idle else []),
        *([at("EnteredCurrentStatus", f"stopped{on_host(job)}")] if is_idle and first[0] else []),
        *([] if is_idle or is_active(job) else [at("EnteredCurrentStatus", _STATES.get(status_of(job), "changed"))]),
        *([at("MedicSince", f"{job['MedicFault']} began")] if string(job, "MedicFault") else []),
        at("MedicLastActionTime", f"healing: {string(job, 'MedicLastAction')}"),
    )
