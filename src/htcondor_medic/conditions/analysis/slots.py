"""The pool's slots, arranged so that a clause is evaluated once for all the jobs and slots that are alike."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import classad2

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.conditions.analysis.clauses import is_true, other_references, own_references, text_of
from htcondor_medic.condor.classads import to_plain

STATE = (
    *("Name", "Machine", "State", "EnteredCurrentState", "LastHeardFrom", "PartitionableSlot", "Offline", "Cpus"),
    *("TotalSlotCpus", "NumDynamicSlots", "NumDynamicSlotsTime", "MachineResources", "Draining", "DrainReason"),
    *("LastDrainStartTime", "ExpectedMachineGracefulDrainingCompletion", "GLIDEIN_Site", "IS_GLIDEIN", "SlotWeight"),
    *("MedicFault", "MedicCause", "MedicReason", "MedicAdvice", "MedicQuarantine", "MedicQuarantinedUntil"),
)
"""What the analysis reads of every slot, beside what expressions refer to."""

_STANDARD_RESOURCES = ("Cpus", "Memory", "Disk")

SlotSet = int
"""Slots as an integer with one byte for each, so that & and | combine them quickly."""


class SlotTable:
    def __init__(self, ads: Sequence[Any]) -> None:
        self.ads = ads
        self.everything = self.set_of(range(len(ads)))
        self._alike: dict[frozenset[str], list[list[int]]] = {}
        self._meeting: dict[tuple[str, ...], SlotSet] = {}

    def set_of(self, indexes: Iterable[int]) -> SlotSet:
        members = bytearray(len(self.ads))
        for index in indexes:
            members[index] = 1
        return int.from_bytes(members, "little")

    def members(self, slots: SlotSet) -> list[int]:
        return list(itertools.compress(itertools.count(), slots.to_bytes(len(self.ads), "little")))

    def meeting(self, clause: str, job: Any) -> SlotSet:
        """The slots that meet a clause of the job's requirements."""
        expression = classad2.ExprTree(clause)
        key = (clause, *(f"{name}={text_of(job, name)}" for name in own_references(job, expression)))
        if key not in self._meeting:
            groups = self.alike_in(other_references(job, expression))
            met = (group for group in groups if is_true(expression, job, self.ads[group[0]]))
            self._meeting[key] = self.set_of(itertools.chain.from_iterable(met))
        return self._meeting[key]

    def alike_in(self, attributes: Iterable[str]) -> list[list[int]]:
        """The slots, in groups in which these attributes and all that they depend on are equal."""
        names = frozenset(name.lower() for name in attributes)
        if names not in self._alike:
            groups: dict[tuple[str, ...], list[int]] = {}
            for index, ad in enumerate(self.ads):
                present = [name for name in names if name in ad]
                present += [other for name in present for other in own_references(ad, ad.lookup(name))]
                groups.setdefault(tuple(f"{name}={ad.lookup(name)}" for name in present), []).append(index)
            self._alike[names] = list(groups.values())
        return self._alike[names]


class Slots:
    """All but the dynamic slots. Both tables have the same order."""

    def __init__(self, ads: Sequence[Any], attribute_names: Iterable[str] = (), reason_of_health: str = "") -> None:
        self.states: list[Ad] = [to_plain(ad, [name for name in STATE if name in ad]) for ad in ads]
        self.resources = resources_of(self.states)
        self.attribute_names = sorted(set(attribute_names))
        """A sample of the names in slots' ads, for correcting a misspelling."""
        self.reason_of_health = reason_of_health
        """An expression that gives a health check's own words."""
        for ad in ads:
            ad["WithinResourceLimits"] = True  # sizes are tested as clauses of the job
        self.now = SlotTable(ads)
        self.empty = SlotTable([self._as_if_empty(ad, state) for ad, state in zip(ads, self.states)])
        self.sleeping = self._where(state.get("Offline") is True for state in self.states)
        self.awake = self.now.everything ^ self.sleeping
        self.in_use = self._where(map(_is_in_use, self.states))
        self.unclaimed = self.awake & self._where(map(_is_unclaimed, self.states))
        self.draining = self._where(state.get("Draining") is True for state in self.states)
        self.disk_full = self._where(state.get("MedicFault") == "DiskFull" for state in self.states)
        self.unhealthy = self._where(state.get("MedicFault") == "NodeUnhealthy" for state in self.states)
        self._hosts = [string(state, "Machine").lower() for state in self.states]

    def hosts(self, slots: SlotSet) -> list[str]:
        return sorted({self._hosts[index] for index in self.now.members(slots)})

    def _where(self, tests: Iterable[bool]) -> SlotSet:
        return int.from_bytes(bytes(tests), "little")

    def _as_if_empty(self, ad: Any, state: Ad) -> Any:
        """A partitionable slot advertises only what is left of it."""
        if not integer(state, "NumDynamicSlots"):
            return ad
        empty = classad2.ClassAd(repr(ad))
        for resource in self.resources:
            empty.pop(f"Child{resource}", None)
            if f"TotalSlot{resource}" in ad:
                empty[resource] = ad.lookup(f"TotalSlot{resource}")
            if f"Available{resource}" in ad:
                devices = re.findall(r"[^\s,\"]+", text_of(ad, f"Assigned{resource}"))
                names = [re.sub(r"\W", "_", f"{resource}_{device}") for device in devices]
                empty[f"Available{resource}"] = classad2.ExprTree("{" + ", ".join(names) + "}")
        return empty


def resources_of(slots: Iterable[Ad]) -> list[str]:
    """What jobs can ask these slots for."""
    lists = {string(slot, "MachineResources") for slot in slots}
    names = [*_STANDARD_RESOURCES, *(name for text in sorted(lists) for name in text.split() if name != "Swap")]
    return list({name.lower(): name for name in names if name.isidentifier()}.values())


def _is_in_use(slot: Ad) -> bool:
    return integer(slot, "NumDynamicSlots") > 0 or string(slot, "State") in ("Claimed", "Matched", "Preempting")


def _is_unclaimed(slot: Ad) -> bool:
    return string(slot, "State") in ("Unclaimed", "Backfill", "Owner", "Drained") and number(slot, "Cpus") > 0
