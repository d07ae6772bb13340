"""The pool's slots: as they are now, and as they would be if they were empty."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.conditions.analysis.slot_table import Row, SlotSet, SlotTable, expression, where
from htcondor_medic.condor.classads import to_plain

STATE = (
    *("Name", "Machine", "State", "EnteredCurrentState", "LastHeardFrom", "PartitionableSlot", "Offline", "Cpus"),
    *("TotalSlotCpus", "NumDynamicSlots", "NumDynamicSlotsTime", "MachineResources", "Draining", "DrainReason"),
    *("LastDrainStartTime", "ExpectedMachineGracefulDrainingCompletion", "GLIDEIN_Site", "IS_GLIDEIN", "SlotWeight"),
    *("MedicFault", "MedicCause", "MedicReason", "MedicAdvice", "MedicQuarantine", "MedicQuarantinedUntil"),
)
"""What the analysis reads of every slot, beside what expressions refer to."""

_STANDARD_RESOURCES = ("Cpus", "Memory", "Disk")


class Slots:
    """All but the dynamic slots. Both tables have the same order."""

    def __init__(self, rows: Sequence[Row], attribute_names: Iterable[str] = (), reason_of_health: str = "") -> None:
        self.resources = resources_of(rows)
        self.attribute_names = sorted(set(attribute_names))
        """A sample of the names in slots' ads, for correcting a misspelling."""
        self.reason_of_health = reason_of_health
        """An expression that gives a health check's own words."""
        self.now = SlotTable(rows)
        self.empty = SlotTable(list(map(self._as_if_empty, rows)))
        self.sleeping = self._with("Offline", True)
        self.awake = self.now.everything ^ self.sleeping
        self.divided = where(number(row, "numdynamicslots") > 0 for row in rows)
        self.in_use = where(map(_is_in_use, rows))
        self.unclaimed = self.awake & where(map(_is_unclaimed, rows))
        self.draining = self._with("Draining", True)
        self.disk_full = self._with("MedicFault", "DiskFull")
        self.unhealthy = self._with("MedicFault", "NodeUnhealthy")
        self.has_pilots = any(self.now.column("GLIDEIN_Site")) or bool(self._with("IS_GLIDEIN", True))
        self._hosts = [string(row, "machine").lower() for row in rows]

    def state(self, index: int) -> Ad:
        return to_plain(self.now.ad(index), STATE)

    def hosts(self, slots: SlotSet) -> list[str]:
        return sorted(self._hosts_of(slots))

    def count_hosts(self, slots: SlotSet) -> int:
        return len(self._hosts_of(slots))

    def _hosts_of(self, slots: SlotSet) -> set[str]:
        return set(itertools.compress(self._hosts, slots.to_bytes(len(self._hosts), "little")))

    def _with(self, name: str, wanted: object) -> SlotSet:
        return where([value == wanted for value in self.now.column(name)])

    def _as_if_empty(self, row: Row) -> Row:
        """A partitionable slot advertises only what is left of it."""
        if not integer(row, "numdynamicslots"):
            return row
        empty = dict(row)
        for resource in map(str.lower, self.resources):
            empty.pop(f"child{resource}", None)
            if f"totalslot{resource}" in row:
                empty[resource] = row[f"totalslot{resource}"]
            if f"available{resource}" in row:
                devices = re.findall(r"[^\s,]+", string(row, f"assigned{resource}"))
                empty[f"available{resource}"] = [expression(re.sub(r"\W", "_", f"{resource}_{one}")) for one in devices]
        return empty


def resources_of(rows: Iterable[Row]) -> list[str]:
    """What jobs can ask these slots for."""
    lists = {string(row, "machineresources") for row in rows}
    names = [*_STANDARD_RESOURCES, *(name for text in sorted(lists) for name in text.split() if name != "Swap")]
    return list({name.lower(): name for name in names if name.isidentifier()}.values())


def _is_in_use(row: Row) -> bool:
    return number(row, "numdynamicslots") > 0 or row.get("state") in ("Claimed", "Matched", "Preempting")


def _is_unclaimed(row: Row) -> bool:
    return row.get("state") in ("Unclaimed", "Backfill", "Owner", "Drained") and number(row, "cpus") > 0
