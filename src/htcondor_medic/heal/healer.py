"""The one way to an action, for the hooks and for healing by hand: a fresh look, the intent on disk, then the act."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from htcondor_medic.errors import MedicError, describe
from htcondor_medic.heal.planner import (
    STEERED,
    Choice,
    Decision,
    PastAction,
    Situation,
    Step,
    everything,
    plan,
    subjects,
)
from htcondor_medic.heal.remedies.force_remove import ForceOut
from htcondor_medic.heal.remedies.steer import Steer
from htcondor_medic.heal.remedies.vacate import Vacate
from htcondor_medic.heal.remedy import Remedy
from htcondor_medic.model import Finding
from htcondor_medic.observe.context import Look
from htcondor_medic.observe.processes import this_moment
from htcondor_medic.run.loop import Examination
from htcondor_medic.store import journal, pause
from htcondor_medic.store.journal import Entry, Journal
from htcondor_medic.store.state import Memory, Store
from htcondor_medic.text import safe

_TIME_TO_ACT = 8
"""An action is not begun with less of the pass left than this."""


class Door:
    """The caller holds the store's lock for as long as it acts through this."""

    def __init__(self, look: Look, store: Store, memory: Memory, exam: Examination) -> None:
        self._look, self._store, self._memory, self._exam = look, store, memory, exam
        self._journal = Journal(store.folder)
        self._entries = self._journal.actions()
        steer = Steer(look, {finding.host or "" for finding in exam.findings if finding.fault in STEERED})
        self._remedies: dict[str, Remedy] = {"OrphanedClaim": Vacate(look, memory)}
        if look.role == "schedd":
            self._remedies = {"StuckRemoval": ForceOut(look, memory), **dict.fromkeys(STEERED, steer)}

    @property
    def unsettled(self) -> list[Entry]:
        """The intents whose outcome is not yet known."""
        settled = {entry["id"] for entry in self._entries if entry["event"] == "outcome"}
        return [entry for entry in self._entries if entry["event"] == "intent" and entry["id"] not in settled]

    @property
    def last_action(self) -> tuple[str, int] | None:
        intent = next((entry for entry in reversed(self._entries) if entry["event"] == "intent"), None)
        if not intent:
            return None
        outcome = self._outcome_of(intent)
        return intent["text"] + (f": {outcome['text']}" if outcome else ""), int(intent["time"])

    def settle(self) -> list[Entry]:
        """Checks what came of earlier actions, including one whose pass was killed before it could act."""
        now, written = this_moment(), []
        for intent in self.unsettled:
            age = journal.age(intent, now)
            try:
                outcome = self._remedies[intent["fault"]].outcome(intent, age)
            except (MedicError, KeyError, TypeError) as error:
                outcome = None if age < 3600 else (False, f"it could not be checked: {describe(error)}")
            if outcome:
                written.append(self._conclude(intent, *outcome))
        return written

    def plan(
        self, findings: Sequence[Finding], obstacle: str | None = None, choose: Choice = everything
    ) -> list[Decision]:
        now, settings, open_ids = this_moment(), self._look.settings, {entry["id"] for entry in self.unsettled}
        history = [
            PastAction(journal.age(entry, now), frozenset(entry.get("subjects", ())), entry["id"] not in open_ids)
            for entry in self._entries
            if entry["event"] == "intent"
        ]
        if settings.problems:
            obstacle = f"{settings.problems[0].what} has a bad value"
        if self._journal.newer:
            obstacle = "the journal is from a newer release"
        situation = Situation(settings, history, self._exam.population, self._paused() or obstacle, self._look.by_hand)
        curable = [finding for finding in findings if finding.fault in self._remedies]
        return [self._explained(decision) for decision in plan(curable, self._memory.watches, situation, choose)]

    def describe(self, decision: Decision) -> str:
        return self._remedies[decision.findings[0].fault].describe(decision.findings)

    def carry_out(self, decision: Decision) -> Decision:
        """Acts, or rehearses. Gives the decision as it turned out."""
        remedy = self._remedies[decision.findings[0].fault]
        if self._look.budget.left < _TIME_TO_ACT:
            return replace(decision, step=Step.WAIT, sentence="Healing leaves this to the next pass.")
        try:
            findings, facts = remedy.confirm(decision.findings)
            if not findings:
                return replace(decision, step=Step.WAIT, sentence="Healing found it changed, and left it alone.")
            if paused := self._paused():
                raise MedicError(paused)
            if decision.step is Step.REHEARSE:
                return replace(decision, findings=tuple(findings))
            intent = self._record("intent", os.urandom(6).hex(), findings, facts)
        except (MedicError, OSError) as error:
            because = "the journal cannot be written: " * isinstance(error, OSError) + describe(error)
            return replace(decision, step=Step.HOLD, sentence=f"Healing holds back: {because}.")
        self._entries.append(intent)
        try:
            remedy.act(findings, intent)
        except MedicError as error:
            self._conclude(intent, False, str(error))
            return replace(decision, step=Step.HOLD, sentence=f"Healing failed: {str(error).rstrip('.')}.")
        return replace(decision, findings=tuple(findings))

    def rehearse(self, decision: Decision) -> Decision:
        """A dry run goes through the same fresh look, and into the journal, once for each finding."""
        fresh = tuple(finding for finding in decision.findings if finding.key not in self._memory.rehearsed)
        if not fresh:
            return decision
        result = self.carry_out(replace(decision, findings=fresh))
        if result.step is not Step.REHEARSE:
            return result
        self._record("dry-run", fresh[0].id, result.findings, {})
        self._memory.rehearsed += [finding.key for finding in result.findings]
        return decision

    def _record(self, event: str, name: str, findings: Sequence[Finding], facts: dict[str, object]) -> Entry:
        first = findings[0]
        return self._journal.write(
            this_moment(),
            event,
            name,
            first.fault,
            self._remedies[first.fault].describe(findings),
            finding=first.id,
            cause=first.cause,
            reason=first.reason,
            evidence=[vars(item) for finding in findings[:8] for item in finding.evidence][:8],
            slots=[slot for finding in findings for slot in finding.slots],
            jobs=[job for finding in findings for job in finding.jobs],
            subjects=[subject for finding in findings for subject in subjects(finding)],
            by_hand=self._look.by_hand,
            **facts,
        )

    def _conclude(self, intent: Entry, worked: bool, text: str) -> Entry:
        entry = self._journal.write(
            this_moment(), "outcome", intent["id"], intent["fault"], safe(text).rstrip("."), worked=worked
        )
        self._entries.append(entry)
        return entry

    def _outcome_of(self, intent: Entry) -> Entry | None:
        return next((e for e in reversed(self._entries) if e["event"] == "outcome" and e["id"] == intent["id"]), None)

    def _explained(self, decision: Decision) -> Decision:
        """Where healing has given up, says how its last attempt failed, since that may name a missing setting."""
        if "given up" in decision.sentence:
            subject = subjects(decision.findings[0])[0]
            tried = next(entry for entry in reversed(self._entries) if subject in entry.get("subjects", ()))
            if outcome := self._outcome_of(tried):
                return replace(decision, sentence=f"{decision.sentence[:-1]}: {outcome['text']}.")
        return decision

    def _paused(self) -> str | None:
        why = pause.why_paused(self._store.folder.parent, this_moment())
        return why and f"it is paused ({why})"
