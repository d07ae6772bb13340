"""Why one job is in the state that it is in."""

from __future__ import annotations

import re
from dataclasses import replace

from htcondor_medic.attributes import Ad
from htcondor_medic.explain import queue as q
from htcondor_medic.explain.answer import (
    Answer,
    Whose,
    advice_in,
    attributes,
    clock,
    diagnosis_in,
    events,
    number_in,
    other_faults_in,
    text_in,
)
from htcondor_medic.explain.queue import Matching, Queue, job_id
from htcondor_medic.model import Evidence
from htcondor_medic.text import counted, some

_STATES = {
    q.IDLE: "idle",
    q.RUNNING: "running",
    q.REMOVED: "removed",
    q.COMPLETED: "completed",
    q.HELD: "held",
    q.TRANSFERRING: "sending its output back",
    q.SUSPENDED: "suspended",
}
_WAIT = "There is nothing to do but wait."
_TELL_ADMIN = "send the block below to the pool's admin"

# By HoldReasonCode. Any other code may be either side's.
_HOLDS = {
    (1, 15): (Whose.OWNER, "It was held on request. To let it run: condor_release {job}"),
    (3, 5, 46, 47): (
        Whose.OWNER,
        "The job's own policy held it. Correct that or the job, then: condor_release {job}",
    ),
    (6, 7, 8, 9, 10, 14, 22): (Whose.OWNER, "Correct the file or folder that is named, then: condor_release {job}"),
    (12, 13, 32, 33): (
        Whose.OWNER,
        "Check that the file that is named exists and may be sent, then: condor_release {job}. "
        f"If the reason points to a server or to the execute point, {_TELL_ADMIN}.",
    ),
    (16,): (Whose.NOBODY, "Its input is being spooled. It is released when that is done."),
    (21, 26): (
        Whose.OWNER,
        "The site's policy held it. Bring the job within the rule that is named, then: condor_release {job}",
    ),
    (34,): (
        Whose.OWNER,
        "It used more than it asked for. Raise the request (condor_qedit), then: condor_release {job}",
    ),
}
_OTHER_HOLD = (
    Whose.UNKNOWN,
    f"If the reason names nothing of yours, {_TELL_ADMIN}. To try again: condor_release {{job}}",
)


def explain_job(job: Ad, queue: Queue, now: float, gone: bool = False) -> Answer:
    """The headline is the state alone, as in "held": the caller knows how many jobs it stands for."""
    answer = _left(job) if gone else _faulty(job, queue) if text_in(job, "MedicFault") else _by_state(job, queue, now)
    story = list(answer.story)
    if text_in(job, "MedicAvoid") and number_in(job, "MedicAvoidUntil") > now and not gone:
        story.append(f"Until {clock(number_in(job, 'MedicAvoidUntil'))} it is kept away from {job['MedicAvoid']}.")
    return replace(answer, story=tuple(story), timeline=_timeline(job), details=attributes(job, q.TICKET_ATTRIBUTES))


def state_of(job: Ad) -> str:
    return _STATES.get(number_in(job, "JobStatus"), "in an unknown state")


def _faulty(job: Ad, queue: Queue) -> Answer:
    whose, advice = advice_in(job)
    return Answer(
        f"{state_of(job)}, with the fault {diagnosis_in(job)}",
        (text_in(job, "MedicReason") or "The hook gave no reason.", *other_faults_in(job)),
        whose,
        f"To report it, {_TELL_ADMIN}. {advice}" if whose is Whose.ADMIN else advice,
        evidence=_evidence(job, queue),
    )


def _evidence(job: Ad, queue: Queue) -> tuple[Evidence, ...]:
    for finding in queue.findings:
        same_words = finding.unlisted_jobs and finding.reason == job.get("MedicReason")
        if finding.fault == job["MedicFault"] and (job_id(job) in finding.jobs or same_words):
            return finding.evidence
    return ()


def _by_state(job: Ad, queue: Queue, now: float) -> Answer:
    status = number_in(job, "JobStatus")
    if status == q.HELD:
        code = number_in(job, "HoldReasonCode")
        whose, step = next((words for codes, words in _HOLDS.items() if code in codes), _OTHER_HOLD)
        reason = text_in(job, "HoldReason") or "none was recorded"
        return Answer("held", (f"HTCondor's reason: {reason}",), whose, step.format(job=job_id(job)))
    if status == q.IDLE:
        return _idle(job, queue, now)
    host = text_in(job, "RemoteHost") or text_in(job, "GridResource") or "the access point"
    story = {
        q.RUNNING: f"The schedd has it running on {host}.",
        q.TRANSFERRING: f"It has finished on {host}.",
        q.SUSPENDED: f"It was paused on {host}, by that machine's policy or by condor_suspend.",
        q.REMOVED: "It leaves the queue once it has stopped, unless leave_in_queue or spooled output keeps it.",
        q.COMPLETED: f"{_ending(job)} It stays while leave_in_queue or spooled output keeps it.",
    }.get(status, "Its JobStatus is none that HTCondor documents.")
    if job.get("TransferQueued") is True:
        story += " Its files wait their turn in the transfer queue."
    elif job.get("TransferringInput") is True:
        story += " Its input is being transferred."
    step = f"If it was spooled: condor_transfer_data {job_id(job)}" if status == q.COMPLETED else _WAIT
    return _no_fault(state_of(job), [story], step, queue)


def _no_fault(headline: str, story: list[str], step: str, queue: Queue) -> Answer:
    """For the states that a fault can hide behind."""
    if queue.watched:
        return Answer(headline, (*story, "The medic hook finds no fault with it."), Whose.NOBODY, step)
    doubt = "A fault of the pool cannot be ruled out: see what was not checked."
    return Answer(headline, (*story, doubt), Whose.UNKNOWN, f"If this lasts, {_TELL_ADMIN}.")


def _idle(job: Ad, queue: Queue, now: float) -> Answer:
    if (until := number_in(job, "JobCoolDownExpiration")) > now:
        why = text_in(job, "VacateReason")
        story = [f"Its last run was cut short, so the schedd will not match it again before {clock(until)}."]
        story += [f"HTCondor's reason: {why}"] if why else []
        return Answer("idle, cooling down", tuple(story), Whose.NOBODY, f"Wait. If it keeps recurring, {_TELL_ADMIN}.")
    if (until := number_in(job, "DeferralTime")) > now:
        return Answer("idle, deferred", (f"It asks not to start before {clock(until)}.",), Whose.NOBODY, _WAIT)
    if job.get("JobUniverse") == q.GRID:
        story = [f"It waits in another system's queue, which cannot be seen from here: {text_in(job, 'GridResource')}"]
        return Answer("idle, in the grid universe", tuple(story), Whose.UNKNOWN, f"If this lasts, {_TELL_ADMIN}.")
    if not q.awaits_a_match(job):
        story = ["It runs on the access point, when its Requirements and the schedd's limits for such jobs allow."]
        return _no_fault("idle, waiting for the schedd", story, _WAIT, queue)
    for other in queue.ahead:
        if q.line_of(other) == q.line_of(job):
            faulty = _faulty(other, queue)
            story = [
                f"Job {job_id(other)} asks for the same, so this one may be held up by the same fault.",
                *faulty.story,
            ]
            return replace(
                faulty, headline=f"idle, in line with a job that has {diagnosis_in(other)}", story=tuple(story)
            )
    matching = queue.matching.get(job_id(job))
    if matching is None:
        step = f"See: condor_q -better-analyze {job_id(job)}"
        return Answer("idle", ("Whether any slot matches it is not known.",), Whose.UNKNOWN, step)
    return _by_matching(job, matching, queue)


def _by_matching(job: Ad, matching: Matching, queue: Queue) -> Answer:
    if not matching.slots:
        step = f"Unless this pool gets its machines on demand, {_TELL_ADMIN}."
        return Answer("idle, with no slots in the pool", ("The collector lists no slots.",), Whose.ADMIN, step)
    if matching.matches > 0 or matching.if_drained or _fits_when_free(job, matching, queue):
        if matching.matches > 0:
            story = [f"It matches {counted(matching.matches, 'slot')} of {matching.slots:,}, and starts in its turn."]
        else:
            story = ["The pool has machines that are big enough for it, but other jobs are using them."]
        verdict = text_in(job, "LastRejMatchReason").strip()
        if verdict not in ("", "no match found") and _rejected_last(job):
            story.append(f"The negotiator last said: {verdict}")
        if job.get("JobUniverse") == q.PARALLEL:
            story.append("As a parallel job, it needs all of its slots at once.")
        return _no_fault("idle, waiting its turn", story, "Wait. condor_userprio shows who is ahead.", queue)
    if matching.refusing:
        story = [f"It fits {counted(matching.refusing, 'slot')}, but the slots' own policy (START) refuses it."]
        step = (
            f"To see which rule: condor_q -better-analyze:reverse -machine NAME {job_id(job)}. "
            f"If the job meets the site's rules, {_TELL_ADMIN}."
        )
        return Answer("idle, refused by every slot that fits", tuple(story), Whose.UNKNOWN, step)
    story = [f"Its requirements rule out every slot; the pool has {matching.slots:,}."]
    if matching.unmet:
        story.append(f"No slot meets: {some(matching.unmet)}")
    else:
        story.append("Each of its conditions is met somewhere, but not all on one slot.")
    for resource in _lacking(matching):
        most = max((number_in(machine, f"TotalSlot{resource}") for machine in queue.machines), default=0)
        if (asked := number_in(job, f"Request{resource}")) > most:
            largest = f"; the largest partitionable slot has {most:,}" if queue.machines else ""
            story.append(f"It asks for {asked:,} {q.RESOURCES[resource]}{largest}.")
    step = f"Change the request with condor_qedit, or submit anew. For details: condor_q -better-analyze {job_id(job)}"
    return Answer("idle, matching nothing", tuple(story), Whose.OWNER, step)


def _lacking(matching: Matching) -> list[str]:
    return [name for name in q.RESOURCES if any(_is_about(name, condition) for condition in matching.unmet)]


def _is_about(resource: str, condition: str) -> bool:
    return bool(re.fullmatch(rf"\(?TARGET\.{resource} >= (MY\.)?Request{resource}\)?", condition, re.IGNORECASE))


def _fits_when_free(job: Ad, matching: Matching, queue: Queue) -> bool:
    """HTCondor 23 judges a partitionable slot by what is left of it, so a full pool seems to match nothing."""

    def fits(machine: Ad) -> bool:
        return all(number_in(machine, f"TotalSlot{name}") >= number_in(job, f"Request{name}") for name in q.RESOURCES)

    only_size = matching.unmet and len(_lacking(matching)) == len(matching.unmet)
    return bool(only_size) and any(map(fits, queue.machines))


def _rejected_last(job: Ad) -> bool:
    return number_in(job, "LastRejMatchTime") >= number_in(job, "LastMatchTime")


def _left(job: Ad) -> Answer:
    if job.get("JobStatus") != q.REMOVED:
        failed = job.get("ExitCode") != 0
        step = "Read the job's own error output." if failed else "There is nothing to do."
        return Answer(
            "completed, and gone from the queue", (_ending(job),), Whose.OWNER if failed else Whose.NOBODY, step
        )
    story = [f"HTCondor's reason: {text_in(job, 'RemoveReason') or 'none was recorded'}"]
    if text_in(job, "MedicFault"):
        story.append(f"It had the fault {diagnosis_in(job)}. {text_in(job, 'MedicReason')}")
    if text_in(job, "MedicLastAction"):
        story.append(f"What healing last did: {job['MedicLastAction']}")
    return Answer(
        "removed, and gone from the queue", tuple(story), Whose.NOBODY, "Submit it again if it is still wanted."
    )


def _ending(job: Ad) -> str:
    if number_in(job, "ExitSignal"):
        return f"It was killed by signal {job['ExitSignal']}."
    return f"It exited with code {job['ExitCode']}." if "ExitCode" in job else "How it ended was not recorded."


def _timeline(job: Ad) -> tuple[tuple[int, str], ...]:
    def at(name: str, what: str) -> tuple[int, str]:
        return number_in(job, name), what

    first, latest = at("JobStartDate", "first start"), at("JobCurrentStartDate", "latest start")
    stop = "stopped" + (f" on {job['LastRemoteHost']}" if text_in(job, "LastRemoteHost") else "")
    idle = job.get("JobStatus") == q.IDLE
    return events(
        at("QDate", "submitted"),
        *([first, latest] if latest[0] > first[0] else [(first[0], "started")]),
        at("LastVacateTime", stop),
        *([] if idle or job.get("JobStatus") == q.RUNNING else [at("EnteredCurrentStatus", state_of(job))]),
        *([at("LastMatchTime", "last matched"), at("LastRejMatchTime", "last passed over")] if idle else []),
        *([at("MedicSince", f"{job['MedicFault']} began")] if text_in(job, "MedicFault") else []),
        at("MedicLastActionTime", f"healing: {text_in(job, 'MedicLastAction')}"),
    )
