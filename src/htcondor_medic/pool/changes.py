"""Decides which of the pool's findings are news: those not yet announced, and those that are known to be over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Optional

from htcondor_medic.pool.groups import Group
from htcondor_medic.pool.view import View

Mark = tuple[str, str, Optional[str], Optional[str]]
"""A sighting without its cause: the witness's key, the fault, the host and the schedd."""

RETIRED_AFTER = 3600
"""A finding that the other witnesses call over waits this long for one that has left the collector."""
FORGOTTEN_AFTER = 7 * 86400
"""A finding of which nobody can say anything for this long is dropped, without a message."""


@dataclass(frozen=True)
class Announced:
    marks: frozenset[Mark]
    seen_at: float
    """When one of the marks was last in sight."""
    out_of_sight: bool = False


@dataclass
class News:
    new: list[Group] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    """Ids."""
    memory: dict[str, Announced] = field(default_factory=dict)
    """What was announced before, brought up to date. It has the cleared ones still, and not yet the new."""


def announced(group: Group, now: float) -> Announced:
    return Announced(_marks([group]), now)


def news_in(view: View, memory: Mapping[str, Announced]) -> News:
    news = News()
    groups = {group.id: group for group in view.groups}
    # A mark lasts when a worse fault hides its cause, or the blame moves, so that neither looks like a recovery.
    in_sight = _marks(view.groups)
    for name, before in memory.items():
        if name in groups:
            if not (before.out_of_sight and (groups[name].finding.since or 0) > before.seen_at):  # else it began anew
                unsettled = {mark for mark in before.marks if mark[0] in view.witnesses and not _denied(mark, view)}
                news.memory[name] = Announced(_marks([groups[name]]) | unsettled, view.now)
        elif before.marks & in_sight:
            news.memory[name] = Announced(before.marks, view.now)
        elif _is_over(before, view):
            news.cleared.append(name)
            news.memory[name] = replace(before, out_of_sight=True)
        elif view.now - before.seen_at < FORGOTTEN_AFTER:
            news.memory[name] = replace(before, out_of_sight=True)
    known = {mark for before in news.memory.values() for mark in before.marks}
    for group in view.groups:
        hidden = all(sighting.cause is None for sighting in group.sightings)
        if group.id not in news.memory and not (hidden and _marks([group]) <= known):
            news.new.append(group)
    return news


def _marks(groups: Iterable[Group]) -> frozenset[Mark]:
    return frozenset((s.witness.key, s.fault, s.host, s.schedd) for group in groups for s in group.sightings)


def _denied(mark: Mark, view: View) -> bool:
    return view.witnesses[mark[0]].vouches


def _is_over(before: Announced, view: View) -> bool:
    present = [mark for mark in before.marks if mark[0] in view.witnesses]
    if not present or not all(_denied(mark, view) for mark in present):
        return False
    return len(present) == len(before.marks) or view.now - before.seen_at >= RETIRED_AFTER
