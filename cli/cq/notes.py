"""The notes below a table: one for each of the worst few diagnoses and causes, and a list of the others."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Sequence

from htcondor_medic.attributes import number
from htcondor_medic.commands import Target
from htcondor_medic.conditions.answers import Answer, answers_for
from htcondor_medic.conditions.groups import joined
from htcondor_medic.text import counted, duration, safe, some

from .jobs import Job
from .terminal import Style

MAX_NOTES = 4
_LONGEST_COMMAND = 1000


def notes(jobs: Sequence[Job], target: Target, style: Style, now: float) -> str:
    """The worst first."""
    causes: dict[tuple[str, str], list[Answer]] = {}
    for answer in answers_for([(job.group, job.verdict) for job in jobs if job.verdict], target):
        causes.setdefault((answer.verdict.diagnosis, answer.verdict.cause), []).append(answer)
    texts = [_note(answers, target, style, now) for answers in list(causes.values())[:MAX_NOTES]]
    if rest := list(causes.items())[MAX_NOTES:]:
        counts = [
            f"{name} ({cause}): {counted(sum(one.job_count for one in own), 'job')}" for (name, cause), own in rest
        ]
        lines = _wrap(f"Also: {some(counts, 8)}. Ask about any job by its id, such as:", _width(style), "")
        texts.append("\n".join([*lines, _why(rest[0][1][0], target)]))
    return "".join(f"{text}\n\n" for text in texts)


def _note(answers: Sequence[Answer], target: Target, style: Style, now: float) -> str:
    first, verdict = answers[0], answers[0].verdict
    spans = joined(span for answer in answers for span in answer.spans)
    heading = verdict.diagnosis + (f" ({verdict.cause})" if verdict.cause else "")
    heading += f"  {counted(sum(span.size for span in spans), 'job')} ({_ids(spans)})"
    since = min(filter(None, (number(answer.job, "MedicSince") for answer in answers)), default=0)
    if 0 < since <= now:
        moment = time.strftime("%H:%M" if now - since < 20 * 3600 else "%Y-%m-%d %H:%M", time.localtime(since))
        heading += f", since {moment} ({duration(now - since)})"
    width = _width(style)
    lines = _wrap(heading, width, "")
    lines[0] = lines[0].replace(verdict.diagnosis, style.alert(verdict.diagnosis), 1)
    lines += [*_wrap(first.reason, width), *_wrap(first.advice.for_owner, width)]
    if len(command := first.advice.command) > _LONGEST_COMMAND:
        lines += _wrap("The command is long. It is in the answer of cq --why.", width)
    elif command:
        lines.append(f"    {command}")  # never wrapped, so that it can be pasted
    if answers[1:]:
        lines += _wrap(f"That is about {_ids(first.spans)}. The details differ for the others, such as:", width)
        lines.append(_why(answers[1], target))
    return "\n".join(lines)


def _why(answer: Answer, target: Target) -> str:
    aim = "".join(
        f" -{name} {safe(value)}" for name, value in (("name", target.schedd), ("pool", target.pool)) if value
    )
    return f"    cq --why {next(answer.spans[0].ids())}{aim}"


def _width(style: Style) -> int:
    return max(30, min(style.width or 80, 100) - 1)


def _ids(spans: Sequence[object]) -> str:
    return some(list(map(str, spans)), 3)


def _wrap(text: str, width: int, indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(width, indent, "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(safe(text, 1500))
