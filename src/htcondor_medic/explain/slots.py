"""Explains a slot, or all the slots of a host, from their ads."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from htcondor_medic.attributes import Ad, number, string
from htcondor_medic.conditions.machine_words import predicate
from htcondor_medic.conditions.rules.faults import is_of_lost_host
from htcondor_medic.conditions.words import NOTHING_TO_DO
from htcondor_medic.condor.address import Address, host_of
from htcondor_medic.condor.classads import any_of, quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.deadline import attempt, within
from htcondor_medic.condor.ports import Reachability, probe_port
from htcondor_medic.errors import MedicError
from htcondor_medic.explain.collector import DEADLINE
from htcondor_medic.explain.findings import last_pass
from htcondor_medic.explain.render import Explanation, Section, details, timeline
from htcondor_medic.facts import slots as slot_facts
from htcondor_medic.faults.catalog import names_with, who_acts
from htcondor_medic.model import Advice, Finding, Reach, Who
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.observe.watcher_findings import findings_of_watcher
from htcondor_medic.text import counted, duration

_FOR_TICKET = (
    *("Name", "State", "Activity", "SlotType", "RemoteUser", "RemoteScheddName", "JobId", "CondorVersion"),
    *("MedicStatus", "MedicCheckedAt", "MedicFault", "MedicCause", "MedicSince", "MedicLastAction", "MedicUnchecked"),
)
SLOT_ATTRIBUTES = (
    *_FOR_TICKET,
    *("MedicReason", "MedicAdvice", "MedicFaults", "MedicLastActionTime", "EnteredCurrentActivity", "DaemonStartTime"),
    *("ClientMachine", "MyAddress", *slot_facts.ATTRIBUTES),
)
_CONNECTS_WITHIN = 4
_CHECK = "Run condor_medic check on its host."


def find_slots(client: Client, pool: str | None, name: str) -> list[Ad]:
    """By a slot's name, with or without its host, or by a host's, with or without its domain."""
    parts = ("Name", "Machine", 'split(Name, "@")[0]', 'split(Machine, ".")[0]')
    constraint = any_of(f"{part} == {quote(name)}" for part in parts)
    try:
        return within(DEADLINE, partial(read_slots_with_start, client, SLOT_ATTRIBUTES, constraint, pool))
    except MedicError as error:
        raise MedicError(f"cannot ask the collector: {error}") from None


def host_sections(config: Config, pool: str | None, name: str, slots: Sequence[Ad], now: float) -> list[Section]:
    """What the slots' ads cannot tell, since they stay in the collector for a while after their host has gone."""
    hosts = {host_of(string(slot, "Name")) for slot in slots}
    lost = [
        Section(
            f"Host {one.host} has the fault {one.fault} ({one.cause})", [one.reason], one.advice, evidence=one.evidence
        )
        for one in findings_of_watcher(config, pool)
        if one.host
        and is_of_lost_host(one)
        and (one.host in hosts or name.lower() in (one.host, one.host.partition(".")[0]))
    ]
    address = Address.parse(string(slots[0], "MyAddress")) if len(hosts) == 1 else None
    if lost or not address or address.brokered or slots[0].get("Offline") is True:
        return lost
    if attempt(_CONNECTS_WITHIN, partial(probe_port, address)) is Reachability.SILENT:  # it took the connection
        return []
    age = duration(now - max(number(slot, "LastHeardFrom") for slot in slots))
    reason = f"Its startd takes no connection from here. Its ads are {age} old, so what follows may be out of date."
    advice = Advice(Who.UNKNOWN, "Unless a firewall keeps this host from it, ask the admin whether it is up.")
    return [Section(f"Host {hosts.pop()} does not answer", [reason], advice)]


def local_findings(config: Config, slots: Sequence[Ad]) -> Sequence[Finding]:
    """The startd hook's findings with their evidence, if these slots are all this host's."""
    if {host_of(string(slot, "Name")) for slot in slots} != {config.get("FULL_HOSTNAME").lower()}:
        return ()
    try:
        return last_pass(config, "startd").report.findings
    except (OSError, MedicError):
        return ()


def explain_slots(slots: Sequence[Ad], findings: Sequence[Finding], of_hosts: Sequence[Section] = ()) -> Explanation:
    """Explains the slots. Slots with the same fault, or in the same state with none, share a section."""
    groups: dict[str, list[Ad]] = {}
    for slot in sorted(slots, key=lambda slot: string(slot, "Name")):
        traits = ("MedicFault", "MedicCause") if "MedicFault" in slot else ("State", "Activity", "MedicStatus")
        groups.setdefault(repr([slot.get(name) for name in traits]), []).append(slot)
    sections = [_for_group(group, findings) for group in groups.values()]
    return Explanation([*of_hosts, *sorted(sections, key=lambda section: list(Who).index(section.advice.who))])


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
    if closed := slot_facts.why_closed(slot, time.time(), names_with(Reach.CLOSED_HOST)):
        facts.append(f"It {predicate(closed, is_one=True)}.")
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
