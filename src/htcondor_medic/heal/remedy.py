"""What the healer needs of a remedy. Each file in `remedies` has a class `Action` that provides it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from htcondor_medic.model import Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe, ProbeRunner
from htcondor_medic.store.journal import Details, Entry


class Outcome(NamedTuple):
    worked: bool
    text: str


class Published(NamedTuple):
    """The attributes through which a remedy works."""

    on_daemon: Mapping[str, object] = {}
    by_slot: Mapping[str, dict[str, object]] = {}


class BaseAction(Protocol):
    def __init__(self, context: PassContext, symptoms: Sequence[Symptom]) -> None:
        """`symptoms` are all of this pass's that have this remedy."""

    def describe(self, symptoms: Sequence[Symptom]) -> str:
        """The action in words, such as "vacate slot1_1@ep7"."""

    def confirm(self, symptoms: Sequence[Symptom]) -> tuple[list[Symptom], Details]:
        """Checks again. Gives the symptoms that are still just as they were, and facts for the intent to keep.

        Raises `MedicError`, saying what is missing, if the remedy cannot be used here.
        """

    def act(self, symptoms: Sequence[Symptom], intent: Entry) -> None:
        """Takes the action. Only the healer calls this, once the intent is on disk."""

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        """How the action turned out. None while it is too early to say."""

    def attributes(self, pending: Sequence[Entry], probes: ProbeRunner, obstacle: str | None) -> Published:
        """For the hook to publish after this pass. `pending` are its intents that have no outcome yet."""
        return Published()


def for_second_check(context: PassContext) -> PassContext:
    """A context whose probes leave the pass's own memory and report as they are."""
    return replace(context, memory=replace(context.memory, by_probe=copy.deepcopy(context.memory.by_probe)), gaps=[])


def unchanged(
    context: PassContext,
    symptoms: Sequence[Symptom],
    rule: Callable[[Observations], Iterable[Symptom]],
    fresh: Mapping[Probe[Any], object],
) -> list[Symptom]:
    """Those of the symptoms that the rule gives again, and as healable, from fresh values."""
    seen = Observations(context, fresh)
    same = {(symptom.key, symptom.finding.cause) for symptom in rule(seen) if symptom.healable}
    return [symptom for symptom in symptoms if (symptom.key, symptom.finding.cause) in same]
