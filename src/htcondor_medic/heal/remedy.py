"""What the door needs of a remedy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from htcondor_medic.model import Finding
from htcondor_medic.store.journal import Entry


class Remedy(Protocol):
    def describe(self, findings: Sequence[Finding]) -> str:
        """The action in words, such as "vacate slot1_1@ep7"."""

    def confirm(self, findings: Sequence[Finding]) -> tuple[list[Finding], dict[str, object]]:
        """Looks afresh. Gives those that are still just as they were, and facts for the intent to keep.

        Raises `MedicError`, saying what is missing, if the remedy cannot be used here.
        """

    def act(self, findings: Sequence[Finding], intent: Entry) -> None:
        """Only the door calls this, once the intent is on disk."""

    def outcome(self, intent: Entry, age: float) -> tuple[bool, str] | None:
        """Whether it worked, and in what words. None while it is too early to say."""


def unchanged(findings: Sequence[Finding], fresh: Sequence[Finding]) -> list[Finding]:
    same = {(finding.key, finding.cause) for finding in fresh if finding.treatable}
    return [finding for finding in findings if (finding.key, finding.cause) in same]
