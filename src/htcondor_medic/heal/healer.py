"""The one way to an action, for the hooks and by hand: a second check, the intent on disk, and then the action."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from htcondor_medic import debug
from htcondor_medic.attributes import Ad
from htcondor_medic.clock import read_clock
from htcondor_medic.detect.tracker import SymptomAge
from htcondor_medic.errors import MedicError, describe
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.heal import planner
from htcondor_medic.heal.planner import Choice, Decision, PastAction, Reason, Situation, Step
from htcondor_medic.heal.remedy import BaseAction, Outcome, Published
from htcondor_medic.model import Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import ProbeRunner
from htcondor_medic.store import journal, pause
from htcondor_medic.store.journal import Details, Entry, Journal
from htcondor_medic.store.report_json import EVIDENCE
from htcondor_medic.text import safe

_MOST_PUBLISHED = 20
_TIME_TO_ACT = 8
"""An action is not begun with less of the pass left than this."""


class Healer:
    """The caller holds the lock on the hook's directory for as long as it acts through this."""

    def __init__(self, context: PassContext, directory: Path, symptoms: Sequence[Symptom]) -> None:
        self._context, self._directory, self._symptoms = context, directory, symptoms
        self._journal = Journal(directory)
        self._entries = self._journal.actions()
        self._remedies = {
            name: fault.remedies[context.role] for name, fault in FAULTS.items() if context.role in fault.remedies
        }
        self._actions: dict[str, BaseAction] = {}

    @property
    def without_outcome(self) -> list[Entry]:
        """The intents whose outcome is not yet known."""
        done = {entry["id"] for entry in self._entries if entry["event"] == "outcome"}
        return [entry for entry in self._entries if entry["event"] == "intent" and entry["id"] not in done]

    @property
    def last_action(self) -> tuple[str, int] | None:
        intent = next((entry for entry in reversed(self._entries) if entry["event"] == "intent"), None)
        return (self._with_outcome(intent), int(intent["time"])) if intent else None

    def latest_actions(self) -> list[Ad]:
        """As entries of `MedicActions`, oldest first."""
        return [
            {
                "Time": int(intent["time"]),
                "Fault": intent["fault"],
                "Cause": intent.get("cause"),
                "Host": intent.get("host"),
                "Text": safe(self._with_outcome(intent), 300),
            }
            for intent in [entry for entry in self._entries if entry["event"] == "intent"][-_MOST_PUBLISHED:]
        ]

    def attributes(self, probes: ProbeRunner, obstacle: str | None) -> Iterator[Published]:
        """What each remedy of this role needs published."""
        for fault in self._remedies:
            pending = [intent for intent in self.without_outcome if intent["fault"] == fault]
            if pending or fault in self._context.settings.heal:
                yield self._action(fault).attributes(pending, probes, obstacle or self.obstacle())

    def _with_outcome(self, intent: Entry) -> str:
        outcome = self._outcome_of(intent)
        return intent["text"] + (f": {outcome['text']}" if outcome else "")

    def check_outcomes(self) -> list[Entry]:
        """Journals the outcomes of earlier actions, including one whose pass was killed before it could act."""
        now, written = read_clock(), []
        for intent in self.without_outcome:
            age = journal.age(intent, now)
            try:
                outcome = self._action(intent["fault"]).outcome(intent, age)
            except (MedicError, KeyError, TypeError) as error:
                outcome = None if age < planner.HOUR else Outcome(False, f"it could not be checked: {describe(error)}")
            if outcome:
                written.append(self._write_outcome(intent, outcome))
        return written

    def plan(
        self,
        ages: Mapping[str, SymptomAge],
        population: int,
        obstacle: str | None = None,
        choose: Choice = planner.everything,
    ) -> list[Decision]:
        now, settings, pending = read_clock(), self._context.settings, {entry["id"] for entry in self.without_outcome}
        history = [
            PastAction(journal.age(entry, now), frozenset(entry.get("subjects", ())), entry["id"] not in pending)
            for entry in self._entries
            if entry["event"] == "intent"
        ]
        situation = Situation(
            settings, self._remedies, history, population, self.obstacle() or obstacle, self._context.by_hand
        )
        return [self._with_last_failure(one) for one in planner.plan(self._symptoms, ages, situation, choose)]

    def obstacle(self) -> str | None:
        """Why nothing at all may be done now."""
        problems = self._context.settings.problems
        if paused := self._paused():
            return paused
        if self._journal.newer:
            return "the journal is from a newer release"
        return f"{problems[0].what} has a bad value" if problems else None

    def describe(self, decision: Decision) -> str:
        return self._action(decision.symptoms[0].finding.fault).describe(decision.symptoms)

    def subjects(self, symptoms: Sequence[Symptom]) -> list[str]:
        return [subject for one in symptoms for subject in planner.subjects(one, self._remedies[one.finding.fault])]

    def carry_out(self, decision: Decision) -> Decision:
        """Acts, or for a dry run only checks again. Gives the decision as it turned out."""
        action = self._action(decision.symptoms[0].finding.fault)
        if self._context.daemons.budget.left < _TIME_TO_ACT:
            return replace(decision, reason=Reason.NO_TIME)
        try:
            symptoms, details = action.confirm(decision.symptoms)
            if not symptoms:
                return replace(decision, reason=Reason.CHANGED)
            if paused := self._paused():
                raise MedicError(paused)
            if decision.step is Step.DRY_RUN:
                return replace(decision, symptoms=tuple(symptoms))
            intent = self._write("intent", os.urandom(6).hex(), symptoms, details)
        except (MedicError, OSError) as error:
            because = "the journal cannot be written: " * isinstance(error, OSError) + describe(error)
            return replace(decision, reason=Reason.BLOCKED, detail=because)
        self._entries.append(intent)
        debug.log(f"Action: {intent['text']}")
        try:
            action.act(symptoms, intent)
        except MedicError as error:
            self._write_outcome(intent, Outcome(False, str(error)))
            return replace(decision, reason=Reason.FAILED, detail=str(error))
        return replace(decision, symptoms=tuple(symptoms))

    def dry_run(self, decision: Decision, already_done: list[str]) -> Decision:
        """It gets the same second check, and goes into the journal once for each symptom."""
        new = tuple(symptom for symptom in decision.symptoms if symptom.key not in already_done)
        if not new:
            return decision
        result = self.carry_out(replace(decision, symptoms=new))
        if result.step is not Step.DRY_RUN:
            return result
        self._write("dry-run", new[0].finding.id, result.symptoms, {})
        already_done += [symptom.key for symptom in result.symptoms]
        return decision

    def _action(self, fault: str) -> BaseAction:
        module = self._remedies[fault].module
        if module not in self._actions:
            faults = [name for name, remedy in self._remedies.items() if remedy.module == module]
            own = [symptom for symptom in self._symptoms if symptom.finding.fault in faults]
            action = importlib.import_module(f"{__package__}.remedies.{module}").Action
            self._actions[module] = action(self._context, own)
        return self._actions[module]

    def _write(self, event: str, name: str, symptoms: Sequence[Symptom], more: Details) -> Entry:
        first = symptoms[0]
        details = Details(
            finding=first.finding.id,
            cause=first.finding.cause,
            host=first.finding.host,
            reason=first.finding.reason,
            evidence=[EVIDENCE.write(item) for symptom in symptoms[:8] for item in symptom.finding.evidence][:8],
            slots=[slot for symptom in symptoms for slot in symptom.finding.slots],
            jobs=[job for symptom in symptoms for job in symptom.finding.jobs],
            subjects=self.subjects(symptoms),
            by_hand=self._context.by_hand,
        )
        details.update(more)
        text = self._action(first.finding.fault).describe(symptoms)
        return self._journal.write(read_clock(), event, name, first.finding.fault, text, details)

    def _write_outcome(self, intent: Entry, outcome: Outcome) -> Entry:
        text, details = safe(outcome.text).rstrip("."), Details(worked=outcome.worked)
        self._entries.append(self._journal.write(read_clock(), "outcome", intent["id"], intent["fault"], text, details))
        return self._entries[-1]

    def _outcome_of(self, intent: Entry) -> Entry | None:
        return next((e for e in reversed(self._entries) if e["event"] == "outcome" and e["id"] == intent["id"]), None)

    def _with_last_failure(self, decision: Decision) -> Decision:
        """Where healing has given up, says how its last attempt failed, since that may name a missing setting."""
        if decision.reason is Reason.GAVE_UP:
            subject = self.subjects(decision.symptoms)[0]
            tried = next((entry for entry in reversed(self._entries) if subject in entry.get("subjects", ())), None)
            if outcome := tried and self._outcome_of(tried):
                return replace(decision, detail=outcome["text"])
        return decision

    def _paused(self) -> str | None:
        why = pause.why_paused(self._directory.parent, read_clock())
        return why and f"it is paused ({why})"
