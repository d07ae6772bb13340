"""One answer for the jobs that share a verdict, and its JSON."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, string
from htcondor_medic.commands import HERE, Target
from htcondor_medic.conditions.groups import Group, Span, joined
from htcondor_medic.conditions.job_ad import is_factory
from htcondor_medic.conditions.selection import selection
from htcondor_medic.conditions.usage import usage_of
from htcondor_medic.conditions.verdict import CONDITIONS, Verdict
from htcondor_medic.model import Advice, Unchecked, Who

SCHEMA = 1
MAX_LISTED = 100
"""How many jobs an answer lists in JSON."""

_NOT_EXACT = "(No command that selects exactly these jobs is known here. Ask cq --why about them, or about fewer.)"
_NOT_HERE = "(The command works only on the access point. Ask cq --why there.)"


class Answer(NamedTuple):
    verdict: Verdict
    job: Ad
    """The job that the verdict's words describe."""
    spans: Sequence[Span]
    reason: str
    """The verdict's, worded for all the jobs."""
    advice: Advice
    """The verdict's, with its commands filled in for the jobs."""

    @property
    def job_count(self) -> int:
        return sum(span.size for span in self.spans)

    def to_dict(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "jobs": list(itertools.islice((job for span in self.spans for job in span.ids()), MAX_LISTED)),
            "job_count": self.job_count,
            "diagnosis": verdict.diagnosis,
            "cause": verdict.cause,
            "who": verdict.who.value,
            "waiting_helps": verdict.waiting_helps,
            "reason": self.reason,
            "advice": self.advice.for_owner,
            "command": self.advice.command or None,
            "evidence": [vars(item) for item in verdict.evidence],
            "machines": [{**group._asdict(), "hosts": list(group.hosts)} for group in verdict.machines],
            "usage": usage_of(self.job) or None,
        }


def answers_for(judged: Iterable[tuple[Group, Verdict]], target: Target = HERE) -> list[Answer]:
    """Joins the jobs of one owner that share a verdict. The worst answer is first."""
    alike: dict[object, list[tuple[Group, Verdict]]] = {}
    for (owner, verdict), run in itertools.groupby(judged, lambda part: (string(part[0].ad, "Owner"), part[1])):
        same = (verdict.diagnosis, verdict.cause, verdict.who, verdict.waiting_helps, verdict.advice.commands)
        alike.setdefault((owner, same, verdict.topic), []).extend(run)
    return sorted((_answer(parts, target) for parts in alike.values()), key=_rank)


def to_dict(answers: Iterable[Answer], unchecked: Iterable[Unchecked] = ()) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "answers": [answer.to_dict() for answer in answers],
        "unchecked": [vars(gap) for gap in unchecked],
    }


def severity(verdict: Verdict) -> tuple[bool, ...]:
    """Sorts the worst first: faults, then marked jobs, then others that need someone, then those that only wait."""
    return (
        verdict.diagnosis in CONDITIONS,
        not (verdict.is_marked or verdict.node),
        verdict.waiting_helps is True,
        verdict.who is Who.NOBODY,
        verdict.waiting_helps is None,
    )


def _rank(answer: Answer) -> tuple[object, ...]:
    return severity(answer.verdict), not answer.verdict.node, -answer.job_count, answer.spans[0]


def _answer(parts: list[tuple[Group, Verdict]], target: Target) -> Answer:
    parts.sort(key=lambda part: part[0].span)
    (first, verdict), groups = parts[0], [group for group, _ in parts]
    reason, first_id = verdict.reason, next(first.span.ids())
    if (len(groups) > 1 or first.span.size > 1) and not is_factory(first.ad):
        is_uniform = all(other.reason == reason and group.span.size == 1 and group.is_alike for group, other in parts)
        reason = f"For each job: {reason}" if is_uniform else f"For job {first_id}: {reason}"
    spans = joined(group.span for group in groups)
    return Answer(verdict, first.ad, spans, reason, _advice(verdict, groups, target))


def _advice(verdict: Verdict, groups: Sequence[Group], target: Target) -> Advice:
    who, text, blank = verdict.advice
    if target.schedd and commands.need_the_access_point(blank):
        return Advice(who, f"{text} {_NOT_HERE}")
    jobs = [verdict.node] if verdict.node else selection(groups) if commands.change_jobs(blank) else []
    if jobs is None:
        return Advice(who, f"{text} {_NOT_EXACT}")
    return Advice(who, text, commands.filled(blank, jobs, verdict.node or next(groups[0].span.ids()), target))
