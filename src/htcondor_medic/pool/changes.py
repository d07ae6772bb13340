"""Decides which of the pool's findings are changes: those not yet announced, and those that are known to be over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Optional

from htcondor_medic.pool.problems import Problem
from htcondor_medic.pool.view import View

Mark = tuple[str, str, Optional[str], Optional[str]]
"""A reported fault without its cause: the reporter's key, the fault, the host and the schedd."""

RETIRED_AFTER = 3600
"""A finding that the other reporters call over waits this long for one that has left the collector."""
FORGOTTEN_AFTER = 7 * 86400
"""A finding of which nobody can say anything for this long is dropped, without a message."""


@dataclass(frozen=True)
class Announced:
    marks: frozenset[Mark]
    seen_at: float
    """When one of the marks was last shown."""
    not_shown: bool = False


@dataclass
class Changes:
    new: list[Problem] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    """Ids."""
    not_retested: dict[str, str] = field(default_factory=dict)
    """Why each of those has ended, where nothing was seen to work."""
    memory: dict[str, Announced] = field(default_factory=dict)
    """What was announced before, brought up to date. It has the cleared ones still, and not yet the new."""


def announced(problem: Problem, now: float) -> Announced:
    return Announced(_marks([problem]), now)


def changes_in(view: View, memory: Mapping[str, Announced]) -> Changes:
    changes = Changes()
    problems = {problem.id: problem for problem in view.problems}
    # A mark lasts when a worse fault hides its cause, or the blame moves, so that neither looks like a recovery.
    shown = _marks(view.problems)
    for name, before in memory.items():
        if name in problems:
            if not (before.not_shown and (problems[name].finding.since or 0) > before.seen_at):  # else it began anew
                unsettled = {mark for mark in before.marks if mark[0] in view.reporters and not _denied(mark, view)}
                changes.memory[name] = Announced(_marks([problems[name]]) | unsettled, view.now)
        elif before.marks & shown:
            changes.memory[name] = Announced(before.marks, view.now)
        elif _is_over(before, view):
            changes.cleared.append(name)
            if why := _why_not_retested(before, view):
                changes.not_retested[name] = why
            changes.memory[name] = replace(before, not_shown=True)
        elif view.now - before.seen_at < FORGOTTEN_AFTER:
            changes.memory[name] = replace(before, not_shown=True)
    known = {mark for before in changes.memory.values() for mark in before.marks}
    for problem in view.problems:
        hidden = not any(reported.finding.cause for reported in problem.reports)
        if problem.id not in changes.memory and not (hidden and _marks([problem]) <= known):
            changes.new.append(problem)
    return changes


def _marks(problems: Iterable[Problem]) -> frozenset[Mark]:
    reports = (reported for problem in problems for reported in problem.reports)
    return frozenset((reporter.key, finding.fault, finding.host, finding.schedd) for reporter, finding, *_ in reports)


def _denied(mark: Mark, view: View) -> bool:
    """Whether its reporter says that it is over, or has checked everything and does not have it."""
    return mark[:3] in view.ended or view.reporters[mark[0]].is_complete


def _why_not_retested(before: Announced, view: View) -> str:
    for reporter, fault, host, _ in sorted(before.marks, key=str):
        if why := view.not_retested.get((fault, host or "")) or view.not_retested.get((fault, "")):
            return why
        if reporter not in view.reporters:
            return f"the {reporter}, which reported it, has left the pool"
    return ""


def _is_over(before: Announced, view: View) -> bool:
    present = [mark for mark in before.marks if mark[0] in view.reporters]
    if not present or not all(_denied(mark, view) for mark in present):
        return False
    return len(present) == len(before.marks) or view.now - before.seen_at >= RETIRED_AFTER
