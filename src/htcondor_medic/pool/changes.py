"""Decides which of the pool's findings are changes: those not yet announced, and those that are known to be over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Optional

from htcondor_medic.pool.problems import PoolFinding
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
    new: list[PoolFinding] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    """Ids."""
    memory: dict[str, Announced] = field(default_factory=dict)
    """What was announced before, brought up to date. It has the cleared ones still, and not yet the new."""


def announced(group: PoolFinding, now: float) -> Announced:
    return Announced(_marks([group]), now)


def changes_in(view: View, memory: Mapping[str, Announced]) -> Changes:
    changes = Changes()
    groups = {group.id: group for group in view.groups}
    # A mark lasts when a worse fault hides its cause, or the blame moves, so that neither looks like a recovery.
    shown = _marks(view.groups)
    for name, before in memory.items():
        if name in groups:
            if not (before.not_shown and (groups[name].since or 0) > before.seen_at):  # else it began anew
                unsettled = {mark for mark in before.marks if mark[0] in view.reporters and not _denied(mark, view)}
                changes.memory[name] = Announced(_marks([groups[name]]) | unsettled, view.now)
        elif before.marks & shown:
            changes.memory[name] = Announced(before.marks, view.now)
        elif _is_over(before, view):
            changes.cleared.append(name)
            changes.memory[name] = replace(before, not_shown=True)
        elif view.now - before.seen_at < FORGOTTEN_AFTER:
            changes.memory[name] = replace(before, not_shown=True)
    known = {mark for before in changes.memory.values() for mark in before.marks}
    for group in view.groups:
        hidden = all(reported.cause is None for reported in group.reports)
        if group.id not in changes.memory and not (hidden and _marks([group]) <= known):
            changes.new.append(group)
    return changes


def _marks(groups: Iterable[PoolFinding]) -> frozenset[Mark]:
    return frozenset((s.reporter.key, s.fault, s.host, s.schedd) for group in groups for s in group.reports)


def _denied(mark: Mark, view: View) -> bool:
    return view.reporters[mark[0]].is_complete


def _is_over(before: Announced, view: View) -> bool:
    present = [mark for mark in before.marks if mark[0] in view.reporters]
    if not present or not all(_denied(mark, view) for mark in present):
        return False
    return len(present) == len(before.marks) or view.now - before.seen_at >= RETIRED_AFTER
