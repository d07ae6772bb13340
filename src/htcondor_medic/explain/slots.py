"""Explains a slot, or all the slots of a host, from their ads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from htcondor_medic.attributes import Ad, number, string
from htcondor_medic.conditions.words import NOTHING_TO_DO, quoted
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.collector import ask_collector
from htcondor_medic.explain.findings import last_pass
from htcondor_medic.explain.render import Explanation, Section, details, timeline
from htcondor_medic.faults.catalog import who_acts
from htcondor_medic.model import Advice, Finding, Who
from htcondor_medic.text import counted

_FOR_TICKET = (
    *("Name", "State", "Activity", "SlotType", "RemoteUser", "RemoteScheddName", "JobId", "CondorVersion"),
    *("MedicStatus", "MedicCheckedAt", "MedicFault", "MedicCause", "MedicSince", "MedicLastAction", "MedicUnchecked"),
)
SLOT_ATTRIBUTES = (
    *_FOR_TICKET,
    *("MedicReason", "MedicAdvice", "MedicFaults", "MedicLastActionTime", "EnteredCurrentActivity", "DaemonStartTime"),
    *("ClientMachine", "Draining", "DrainReason", "Start"),
)
_CHECK = "Run condor_medic check on its host."


def find_slots(client: Client, pool: str | None, name: str) -> list[Ad]:
    """By a slot's name, with or without its host, or by a host's, with or without its domain."""
    parts = ("Name", "Machine", 'split(Name, "@")[0]', 'split(Machine, ".")[0]')
    return ask_collector(client, pool, "Startd", SLOT_ATTRIBUTES, any_of(f"{part} == {quote(name)}" for part in parts))


def local_findings(config: Config, slots: Sequence[Ad]) -> Sequence[Finding]:
    """The startd hook's findings with their evidence, if these slots are all this host's."""
    if {host_of(string(slot, "Name")) for slot in slots} != {config.get("FULL_HOSTNAME").lower()}:
        return ()
    try:
        return last_pass(config, "startd").report.findings
    except (OSError, MedicError):
        return ()


def explain_slots(slots: Sequence[Ad], findings: Sequence[Finding]) -> Explanation:
    """Slots with the same fault, or in the same state with none, share a section."""
    groups: dict[str, list[Ad]] = {}
    for slot in sorted(slots, key=lambda slot: string(slot, "Name")):
        traits = ("MedicFault", "MedicCause") if "MedicFault" in slot else ("State", "Activity", "MedicStatus")
        groups.setdefault(repr([slot.get(name) for name in traits]), []).append(slot)
    sections = [_for_group(group, findings) for group in groups.values()]
    return Explanation(sorted(sections, key=lambda section: list(Who).index(section.advice.who)))


def _for_group(slots: Sequence[Ad], findings: Sequence[Finding]) -> Section:
    slot, name = slots[0], string(slots[0], "Name")
    state = f"{string(slot, 'State')}/{string(slot, 'Activity')}"
    subject = f"Slot {name} and {counted(len(slots) - 1, 'other')} like it are" if slots[1:] else f"Slot {name} is"
    section = _with_fault(slot, findings) if string(slot, "MedicFault") else _without_fault(slot)
    return replace(
        section,
        heading=f"{subject} {state}, {section.heading}",
        facts=[*section.facts, *_use(slot)],
        timeline=timeline(
            (number(slot, "DaemonStartTime"), "the startd started"),
            (number(slot, "EnteredCurrentActivity"), f"became {state}"),
            (number(slot, "MedicSince"), f"{string(slot, 'MedicFault')} began"),
            (number(slot, "MedicLastActionTime"), f"healing: {string(slot, 'MedicLastAction')}"),
            (number(slot, "MedicCheckedAt"), "last checked"),
        ),
        details=details(slot, _FOR_TICKET),
    )


def _use(slot: Ad) -> list[str]:
    facts = []
    if user := string(slot, "RemoteUser"):
        schedd = string(slot, "RemoteScheddName") or string(slot, "ClientMachine") or "an unnamed schedd"
        facts.append(
            f"It is claimed for {user} by {schedd}" + (f", for job {slot['JobId']}." if "JobId" in slot else ".")
        )
    if slot.get("Draining") is True:
        why = string(slot, "DrainReason")
        facts.append("It is draining, and takes no new jobs" + (f", for the reason {quoted(why)}" if why else "."))
    elif slot.get("Start") is False:
        facts.append("Its START is false, so it takes no new jobs.")
    return facts


def _with_fault(slot: Ad, findings: Sequence[Finding]) -> Section:
    fault, cause, faults = string(slot, "MedicFault"), string(slot, "MedicCause"), slot.get("MedicFaults")
    facts = [string(slot, "MedicReason") or "No reason was recorded."]
    if isinstance(faults, list) and (others := [str(name) for name in faults if name != fault]):
        facts.append(f"It also has these faults: {', '.join(others)}.")
    if slot.get("MedicStatus") == "Unknown":
        facts.append("htcondor-medic's hook has stopped on its host, so this may be out of date.")
    own = (f for f in findings if (f.fault, f.cause) == (fault, cause) and (not f.slots or slot.get("Name") in f.slots))
    return Section(
        f"with the fault {fault}" + (f" ({cause})" if cause else ""),
        facts,
        Advice.parse(who_acts(fault, cause), string(slot, "MedicAdvice") or f"See: condor_medic explain {fault}"),
        evidence=next((finding.evidence for finding in own), ()),
    )


def _without_fault(slot: Ad) -> Section:
    status = slot.get("MedicStatus")
    if status == "OK":
        return Section("with no fault", ["htcondor-medic finds no fault on it."], NOTHING_TO_DO)
    if status is None:
        advice = "To have it checked, the admin can run condor_medic install and condor_reconfig on its host."
        return Section(
            "and not checked", ["htcondor-medic's hook does not run on its host."], Advice(Who.UNKNOWN, advice)
        )
    if status != "Unknown":
        return Section("with no fault of its own", [f"Its host's status is {status}."], Advice(Who.ADMIN, _CHECK))
    gaps = string(slot, "MedicUnchecked")
    why = f"htcondor-medic could not check {gaps}" if gaps else "htcondor-medic's hook has stopped on its host."
    return Section("and its health is unknown", [why], Advice(Who.UNKNOWN, _CHECK))
