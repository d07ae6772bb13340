"""What the healer needs of a remedy. Each file in `remedies` has a class `Action` that provides it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from htcondor_medic.model import Finding
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.store.journal import Details, Entry


class Outcome(NamedTuple):
    worked: bool
    text: str


class Action(Protocol):
    def __init__(self, context: PassContext, findings: Sequence[Finding]) -> None:
        """`findings` are all of this pass's that have this remedy."""

    def describe(self, findings: Sequence[Finding]) -> str:
        """The action in words, such as "vacate slot1_1@ep7"."""

    def confirm(self, findings: Sequence[Finding]) -> tuple[list[Finding], Details]:
        """Checks again. Gives the findings that are still just as they were, and facts for the intent to keep.

        Raises `MedicError`, saying what is missing, if the remedy cannot be used here.
        """

    def act(self, findings: Sequence[Finding], intent: Entry) -> None:
        """Only the healer calls this, once the intent is on disk."""

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        """None while it is too early to say."""


def for_second_check(context: PassContext) -> PassContext:
    """A context whose probes leave the pass's own memory and report as they are."""
    return replace(context, memory=replace(context.memory, by_probe=copy.deepcopy(context.memory.by_probe)), gaps=[])


def unchanged(
    context: PassContext,
    findings: Sequence[Finding],
    rule: Callable[[Observations], Iterable[Finding]],
    fresh: Mapping[Probe[Any], object],
) -> list[Finding]:
    """Those of the findings that the rule gives again, and as healable, from fresh values."""
    seen = Observations(context.role, context.host, context.now.wall, context.settings.period, fresh)
    same = {(finding.key, finding.cause) for finding in rule(seen) if finding.healable}
    return [finding for finding in findings if (finding.key, finding.cause) in same]
