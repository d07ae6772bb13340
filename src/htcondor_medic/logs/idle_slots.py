"""Follows each slot of a saved StartLog from its starter's death until it is used again or its claim ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from htcondor_medic.logs.history import LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_STARTD, Messages
from htcondor_medic.logs.notes import Topic

LOG = Messages()

DEATH = re.compile(r"Starter pid \d+ (?:died on|exited with status 4\b)")
LEFT_IDLE_AFTER = 300
"""A shadow that knows of the death uses the claim again, or gives it up, within seconds."""


class IdleSlot(NamedTuple):
    slot: str
    job: str | None
    death: Line
    how: str
    """ "died on signal 11" or "exited with status 4"."""
    idle: Line
    seconds: float = 0
    """How long the log goes on after that."""


_JOB: Topic[str] = Topic("job of slot")
"""About a slot."""
_DEATH: Topic[tuple[Line, str]] = Topic("starter died")
_IDLE: Topic[IdleSlot] = Topic("left idle")
"""About a slot."""


def left_idle(history: LogHistory) -> Iterator[IdleSlot]:
    for idle in history.notes.all(_IDLE):
        seconds = history.ends.get(idle.death.log, 0) - (idle.death.time or 0)
        if idle.death.time and seconds >= LEFT_IDLE_AFTER:
            yield idle._replace(seconds=seconds)


def has_idle_slots(history: LogHistory, origin: str) -> bool:
    return any(idle.death.log.startswith(f"{origin}:") for idle in history.notes.all(_IDLE))


@LOG.on(BY_STARTD, "Remote job ID is", r" (?P<job>\d{1,10}\.\d{1,10})", saved_only=True)
def _activated(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    history.notes.remember(line, _JOB, found["job"], found.get("slot_prefix", ""))
    return bool(_claim_changed(history, line, found))


@LOG.on(BY_STARTD, "Changing state", saved_only=True)
def _claim_changed(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    history.notes.forget(line.log, _IDLE, found.get("slot_prefix", ""))
    return not history.follows_slots


@LOG.on(BY_STARTD, "Starter pid", r" \d+ (?P<how>died on signal \d+|exited with status \d+)", saved_only=True)
def _starter_ended(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    if DEATH.search(line.text):
        history.notes.remember(line, _DEATH, (line, found["how"]))
    else:
        history.notes.forget(line.log, _DEATH)
    return not history.follows_slots


@LOG.on(BY_STARTD, "Changing activity: Busy -> Idle", saved_only=True)
def _became_idle(history: LogHistory, line: Line, found: dict[str, str]) -> bool:
    """Notes the slot that a starter's death has left idle. Only this line says which slot the starter had."""
    slot = found.get("slot_prefix", "")
    if death := history.notes.recall(line, _DEATH, within=1):
        history.notes.forget(line.log, _DEATH)
        history.notes.remember(
            line, _IDLE, IdleSlot(slot, history.notes.forget(line.log, _JOB, slot), *death, line), slot
        )
    return not history.follows_slots


@LOG.on(BY_STARTD, "STARTING UP", before=r"\*\* \S+ \(CONDOR_STARTD\) ", saved_only=True)
def _restarted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    for idle in history.notes.all(_IDLE):
        history.notes.forget(line.log, _IDLE, idle.slot)
