"""One answer for the jobs that share a verdict, and its JSON."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, string
from htcondor_medic.conditions.groups import Group, Span, joined, selection
from htcondor_medic.conditions.job_ad import is_factory
from htcondor_medic.conditions.verdict import CONDITIONS, JOBS, ONE_JOB, Verdict
from htcondor_medic.model import Unchecked, Who
from htcondor_medic.text import printable

SCHEMA = 1
MAX_LISTED = 100
"""How many jobs an answer lists in JSON."""

_ASK_THE_POOL = ("condor_status", "condor_userprio")


class Target(NamedTuple):
    """The schedd and the collector that a command must name, if they are not this host's own."""

    schedd: str = ""
    pool: str = ""


HERE = Target()


class Answer(NamedTuple):
    verdict: Verdict
    job: Ad
    """The job that the verdict's words describe."""
    spans: Sequence[Span]
    reason: str
    """The verdict's, worded for all the jobs."""
    command: str | None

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
            "advice": verdict.advice,
            "command": self.command,
            "evidence": [vars(item) for item in verdict.evidence],
        }


def answers_for(judged: Iterable[tuple[Group, Verdict]], target: Target = HERE) -> list[Answer]:
    """Worst first."""
    alike: dict[object, list[tuple[Group, Verdict]]] = {}
    for group, verdict in judged:
        same = (verdict.diagnosis, verdict.cause, verdict.who, verdict.waiting_helps, verdict.commands, verdict.topic)
        alike.setdefault((string(group.ad, "Owner"), is_factory(group.ad), same), []).append((group, verdict))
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
        is_uniform = all(other.reason == reason and group.span.size == 1 for group, other in parts)
        subject = "Each job" if is_uniform else f"Job {first_id}"
        reason = re.sub(r"^It(s?) ", lambda match: subject + ("'s " if match[1] else " "), reason)
    jobs = {JOBS: [verdict.node] if verdict.node else selection(groups), ONE_JOB: [verdict.node or first_id]}
    command = " && ".join(_command_line(words, jobs, target) for words in verdict.commands)
    is_usable = command and printable(command) == command
    return Answer(verdict, first.ad, joined(group.span for group in groups), reason, command if is_usable else None)


def _command_line(words: Sequence[str], jobs: dict[str, list[str]], target: Target) -> str:
    program, *arguments = words
    asks_schedd = any(word in jobs for word in arguments) and program.startswith("condor_")
    aim = ["-name", target.schedd] if target.schedd and asks_schedd else []
    aim += ["-pool", target.pool] if target.pool and (aim or program in _ASK_THE_POOL) else []
    return shlex.join([program, *aim, *(part for word in arguments for part in jobs.get(word, [word]))])
