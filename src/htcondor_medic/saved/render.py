"""What saved input shows, as JSON and as text: the faults of the pool, and then the jobs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from htcondor_medic.conditions.answers import Answer
from htcondor_medic.conditions.verdict import Condition
from htcondor_medic.model import Report, Status, Who
from htcondor_medic.publish import report as reports
from htcondor_medic.saved.jobs.records import NO_ID
from htcondor_medic.store.report_json import to_dict
from htcondor_medic.text import counted, some

_MOST_SHOWN = 30
_NEEDS = {Who.OWNER: "for the owner", Who.ADMIN: "for the admin", Who.UNKNOWN: "to look into"}
_ALSO_COUNTED = {
    Condition.REMOVED: "removed",
    Condition.BUSY: "waiting",
    Condition.LIMIT: "at a limit",
    Condition.UNEXPLAINED: "not explained",
}


def to_json(report: Report, answers: Sequence[Answer]) -> str:
    return json.dumps({**to_dict(report), "answers": list(map(_to_dict, answers))}, indent=2)


def to_text(report: Report, answers: Sequence[Answer], width: int) -> str:
    """The headline, the findings, and the answers for the jobs that no finding lists."""
    faults = {finding.fault for finding in report.findings}
    shown = [answer for answer in answers if answer.verdict.diagnosis not in faults]
    blocks = [_headline(report, shown), *(reports.finding_to_text(one, None, width) for one in report.findings)]
    blocks += [_answer_to_text(answer, width) for answer in shown[:_MOST_SHOWN]]
    if shown[_MOST_SHOWN:]:
        blocks.append(f"--json lists {counted(len(shown) - _MOST_SHOWN, 'more answer')}.")
    return "\n\n".join([*blocks, *filter(None, [reports.unchecked_to_text(report, width)])])


def _headline(report: Report, answers: Sequence[Answer]) -> str:
    """The status line. It says OK only if no job needs anyone; a job last seen waiting or running does not."""
    failed = sum(not answer.spans for answer in answers)
    parts, answers = [f"{counted(failed, 'command')} failed"] if failed else [], [one for one in answers if one.spans]
    for who, words in _NEEDS.items():
        if theirs := [answer for answer in answers if answer.verdict.who is who and _needs_someone(answer)]:
            kinds = some(list(dict.fromkeys(answer.verdict.diagnosis for answer in theirs)), 3)
            parts.append(f"{counted(sum(answer.job_count for answer in theirs), 'job')} {words} ({kinds})")
    label = "ATTENTION" if parts and report.status is Status.OK else ""
    for diagnosis, words in _ALSO_COUNTED.items():
        if count := sum(
            one.job_count for one in answers if one.verdict.diagnosis == diagnosis and not _needs_someone(one)
        ):
            parts.append(f"{counted(count, 'job')} {words}")
    return reports.status_line(report, label=label, also=parts)


def _needs_someone(answer: Answer) -> bool:
    verdict = answer.verdict
    if verdict.diagnosis in (Condition.RUNNING, Condition.UNEXPLAINED):
        return verdict.who in (Who.OWNER, Who.ADMIN) or verdict.is_marked
    return verdict.who is not Who.NOBODY


def _to_dict(answer: Answer) -> dict[str, Any]:
    data = answer.to_dict()
    return {**data, "jobs": [job for job in data["jobs"] if job != f"{NO_ID}.0"]}


def _answer_to_text(answer: Answer, width: int) -> str:
    verdict, command = answer.verdict, answer.advice.command
    ids = some([str(span) for span in answer.spans if span.first[0] != NO_ID], 3) or "its id is not given"
    about = f"{counted(answer.job_count, 'job')} ({ids})" if answer.spans else "a command"
    heading = f"{verdict.diagnosis} ({verdict.cause})  {about}"
    if verdict.who is Who.NOBODY and verdict.diagnosis in (Condition.SUCCEEDED, Condition.RUNNING):
        return "\n".join([heading, reports.wrap(answer.reason, width)])
    heading += f", {_NEEDS[verdict.who]}" if verdict.who in (Who.OWNER, Who.ADMIN) else ""
    lines = [heading, reports.wrap(answer.reason, width), reports.wrap(answer.advice.text, width)]
    return "\n".join(
        [*lines, *([f"    {command}"] if command else []), *map(reports.evidence_to_text, verdict.evidence)]
    )
