"""Explains a slot, or all the slots of a host, from their ads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from htcondor_medic.attributes import Ad
from htcondor_medic.explain.answer import (
    Answer,
    Explanation,
    Whose,
    advice_in,
    attributes,
    diagnosis_in,
    events,
    number_in,
    other_faults_in,
    text_in,
)
from htcondor_medic.model import Finding
from htcondor_medic.text import counted

_TICKET_ATTRIBUTES = (
    *("Name", "State", "Activity", "SlotType", "RemoteUser", "RemoteScheddName", "JobId", "CondorVersion"),
    *("MedicStatus", "MedicCheckedAt", "MedicFault", "MedicCause", "MedicSince", "MedicReason", "MedicAdvice"),
    *("MedicLastAction", "MedicUnchecked"),
)
SLOT_ATTRIBUTES = (
    *_TICKET_ATTRIBUTES,
    *("MedicFaults", "MedicLastActionTime", "EnteredCurrentActivity", "DaemonStartTime", "ClientMachine"),
)


def explain_slots(slots: Sequence[Ad], findings: Sequence[Finding]) -> Explanation:
    """Slots with the same diagnosis, or in the same state with none, share an answer."""
    groups: dict[str, list[Ad]] = {}
    for slot in sorted(slots, key=lambda slot: text_in(slot, "Name")):
        traits = ("MedicFault", "MedicCause") if "MedicFault" in slot else ("State", "Activity", "MedicStatus")
        groups.setdefault(repr([slot.get(name) for name in traits]), []).append(slot)
    answers = [_for_group(group, findings) for group in groups.values()]
    return Explanation(tuple(sorted(answers, key=lambda answer: answer.whose.rank)))


def _for_group(slots: list[Ad], findings: Sequence[Finding]) -> Answer:
    slot, name = slots[0], text_in(slots[0], "Name")
    state = f"{text_in(slot, 'State')}/{text_in(slot, 'Activity')}"
    subject = f"Slot {name} and {counted(len(slots) - 1, 'other')} like it are" if slots[1:] else f"Slot {name} is"
    answer = _faulty(slot, findings) if text_in(slot, "MedicFault") else _without_fault(slot)
    claim = []
    if user := text_in(slot, "RemoteUser"):
        schedd = text_in(slot, "RemoteScheddName") or text_in(slot, "ClientMachine") or "an unnamed schedd"
        claim = [f"It is claimed for {user} by {schedd}" + (f", for job {slot['JobId']}." if "JobId" in slot else ".")]
    return replace(
        answer,
        headline=f"{subject} {state}, {answer.headline}",
        story=(*answer.story, *claim),
        timeline=events(
            (number_in(slot, "DaemonStartTime"), "the startd started"),
            (number_in(slot, "EnteredCurrentActivity"), f"became {state}"),
            (number_in(slot, "MedicSince"), f"{text_in(slot, 'MedicFault')} began"),
            (number_in(slot, "MedicLastActionTime"), f"healing: {text_in(slot, 'MedicLastAction')}"),
            (number_in(slot, "MedicCheckedAt"), "last checked"),
        ),
        details=attributes(slot, _TICKET_ATTRIBUTES),
    )


def _faulty(slot: Ad, findings: Sequence[Finding]) -> Answer:
    whose, advice = advice_in(slot)
    story = [text_in(slot, "MedicReason") or "The hook gave no reason.", *other_faults_in(slot)]
    if slot.get("MedicStatus") == "Unknown":
        story.append("The medic hook has stopped, so this may be out of date.")
    evidence = [
        finding.evidence
        for finding in findings
        if (finding.fault, finding.cause) == (slot["MedicFault"], slot.get("MedicCause"))
        and (not finding.slots or slot.get("Name") in finding.slots)
    ]
    return Answer(f"with the fault {diagnosis_in(slot)}", tuple(story), whose, advice, evidence=(*evidence, ())[0])


def _without_fault(slot: Ad) -> Answer:
    status = slot.get("MedicStatus")
    if status == "OK":
        return Answer(
            "with no fault", ("The medic hook finds nothing wrong.",), Whose.NOBODY, "There is nothing to do."
        )
    check = "Admin: run condor_medic check on its host."
    if status is None:
        step = "Admin: to have it watched, run condor_medic install and condor_reconfig on its host."
        return Answer("and not watched", ("No medic hook has reported for it.",), Whose.UNKNOWN, step)
    if status != "Unknown":
        return Answer("with no fault of its own", (f"Its host's status is {status}.",), Whose.ADMIN, check)
    gaps = text_in(slot, "MedicUnchecked")
    why = f"The medic hook could not check: {gaps}" if gaps else "The medic hook has stopped reporting."
    return Answer("and its health is unknown", (why,), Whose.UNKNOWN, check)
