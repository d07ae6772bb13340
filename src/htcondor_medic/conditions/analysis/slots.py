"""The pool's slots: as they are now, as they would be if they were empty, and the clauses of their policies."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.conditions.analysis.job import words_of
from htcondor_medic.conditions.analysis.slot_table import Row, SlotSet, SlotTable, expression, text_in, where
from htcondor_medic.condor.clauses import clauses_of, evaluate, reads
from htcondor_medic.facts import slots as slot_facts
from htcondor_medic.facts.slots import Closed, Closure
from htcondor_medic.text import safe

STATE = (
    *slot_facts.ATTRIBUTES,
    *("Name", "Machine", "PartitionableSlot", "Cpus", "TotalSlotCpus", "NumDynamicSlotsTime", "MachineResources"),
    *("GLIDEIN_Site", "IS_GLIDEIN", "SlotWeight", "MedicAdvice", "WithinResourceLimits"),
    *("Rank", "CurrentRank"),
)
"""What the analysis reads of every slot, beside what expressions refer to."""

LEAST = {"Cpus": 1, "Memory": 1, "Disk": 10 * 1024}
"""The resources that every working machine has, and the least that it has of each."""
_MAX_DEPTH = 8
_LITERAL = re.compile(r'"(?:[^"\\]|\\.)*"|\b\d[\d.]*(?:E[+-]\d+)?')


class SlotFaults(NamedTuple):
    """The names of the faults that keep jobs off a slot whose ad has them."""

    closing: Collection[str] = ()
    full_disk: Collection[str] = ()


class Policy(NamedTuple):
    """One clause of some slots' requirements. Its numbers and strings may differ from slot to slot."""

    column: str
    """The attribute under which the tables have it."""
    slots: SlotSet
    reads_job: bool
    is_changed_by_jobs: bool


class Slots:
    """All but the dynamic slots. Both tables have the same order."""

    def __init__(
        self,
        rows: Sequence[Row],
        attribute_names: Iterable[str] = (),
        faults: SlotFaults | None = None,
        why: str = "",
        heard_since: float = 0,
    ) -> None:
        """The expression `why` gives a health check's own words. The rows get a column for each `Policy`.

        A pilot that is killed leaves its ad behind, so one that has sent none since `heard_since` is left out.
        """
        self.has_pilots = any(map(_is_pilot, rows))
        if self.has_pilots:
            rows = [row for row in rows if not (_is_pilot(row) and 0 < number(row, "lastheardfrom") < heard_since)]
        self.resources = resources_of(rows)
        self.attribute_names = sorted(set(attribute_names))
        """A sample of the names in slots' ads, for correcting a misspelling."""
        self.faults = faults or SlotFaults()
        columns = _add_policy_columns(rows)
        self.now = SlotTable(rows)
        self.empty = SlotTable(list(map(self._as_if_empty, rows)))
        self.policies = [self._policy(column, indexes) for column, indexes in columns.items()]
        self.closures = self._closures(why)
        """For each slot: why it takes no job at all."""
        self.closed_by = {
            closure: where([one is not None and one.closure is closure for one in self.closures]) for closure in Closure
        }
        self.closed = where([one is not None for one in self.closures])
        self.awake = self.now.everything ^ self.closed_by[Closure.ASLEEP]
        self.partitionable = self._with("PartitionableSlot", True)
        self.divided = self.now.having("NumDynamicSlots", 1)
        self.in_use = self.divided | where([state in slot_facts.IN_USE for state in self.now.column("State")])
        self.unclaimed = (self._with("State", "Unclaimed") | self._with("State", "Backfill")) & self.now.having(
            "Cpus", 0.01
        )
        self.with_offline_gpus = where(map(bool, self.now.column("OfflineGPUs")))
        self._hosts = [string(row, "machine").lower() for row in rows]
        self.remembered: dict[object, Any] = {}
        """What was worked out for one job, and holds for others."""

    def state(self, index: int) -> Ad:
        """Those of a slot's attributes in `STATE` that are no expressions."""
        row = self.now.rows[index]
        return {name: row[key] for name, key in _STATE_KEYS if row.get(key) is not None and not text_in(row[key])}

    def hosts(self, slots: SlotSet) -> set[str]:
        return set(self.now.pick(self._hosts, slots))

    def on_hosts(self, hosts: Collection[str]) -> SlotSet:
        return where([host in hosts for host in self._hosts]) if hosts else 0

    def _with(self, name: str, wanted: object) -> SlotSet:
        return where([value == wanted for value in self.now.column(name)])

    def _policy(self, column: str, indexes: Sequence[int]) -> Policy:
        ad = self.now.ad(indexes[0], self.now.with_references([column]))
        used = reads(f"MY.{column}", ad)
        texts = " ".join(str(self.now.rows[indexes[0]].get(name.lower())) for name in used.own)
        # A bare name that this slot lacks, and others have, is the machine's.
        reads_job = any(not self.now.has(name) or is_of_target(name, texts) for name in used.other)
        is_changed = any(map(slot_facts.is_changed_by_jobs, used.own))
        return Policy(column, self.now.set_of(indexes), reads_job or "eval" in used.functions, is_changed)

    def _closures(self, why: str) -> list[Closed | None]:
        false_start = {}
        for indexes, ad in self.now.samples(["Start"]):
            false_start.update(dict.fromkeys(indexes, slot_facts.false_start(ad)))
        closures, now = [], time.time()
        for index, (row, healthy) in enumerate(zip(self.now.rows, self.now.values("Healthy"))):
            slot = {name: row.get(key) for name, key in _CLOSURE_KEYS}
            slot.update(false_start[index], Healthy=healthy)
            slot["Requirements"] = str(slot["Requirements"]).lower()
            closed = slot_facts.why_closed(slot, now, self.faults.closing)
            if why and closed and closed.closure is Closure.UNHEALTHY and slot["MedicFault"] is None:
                said = evaluate(why, self.now.ad(index, self.now.with_references(words_of(why))))
                if isinstance(said, str) and said:
                    closed = closed._replace(reason=f'{closed.reason}; the check says "{safe(said, 200)}"')
            closures.append(closed)
        return closures

    def _as_if_empty(self, row: Row) -> Row:
        """The slot as it would be with no jobs. A partitionable slot advertises only what is left of it."""
        if not integer(row, "numdynamicslots"):
            return row
        empty = dict(row)
        for resource in map(str.lower, self.resources):
            empty.pop(f"child{resource}", None)
            if f"totalslot{resource}" in row:
                empty[resource] = row[f"totalslot{resource}"]
            if f"available{resource}" in row:
                offline = devices(row, f"offline{resource}")
                assigned = devices(row, f"assigned{resource}")
                usable = [one for one in assigned if one not in offline]
                empty[f"available{resource}"] = [expression(device_attribute(resource, one)) for one in usable]
                empty[resource] = len(usable) if len(usable) < len(assigned) else number(empty, resource)
        return empty


_STATE_KEYS = [(name, name.lower()) for name in STATE]
_CLOSURE_KEYS = [(name, name.lower()) for name in slot_facts.ATTRIBUTES]


def _is_pilot(row: Row) -> bool:
    return bool(row.get("glidein_site")) or row.get("is_glidein") is True


def resources_of(rows: Iterable[Row]) -> list[str]:
    """What jobs can ask these slots for."""
    lists = {string(row, "machineresources") for row in rows}
    names = [*LEAST, *(name for text in sorted(lists) for name in text.split() if name != "Swap")]
    return list({name.lower(): name for name in names if name.isidentifier()}.values())


def devices(row: Row, attribute: str) -> list[str]:
    """The ids in an attribute such as AssignedGPUs."""
    return re.findall(r"[^\s,]+", string(row, attribute))


def device_attribute(resource: str, device: str) -> str:
    """The attribute, in lower case, that has a device's properties."""
    return re.sub(r"\W", "_", f"{resource}_{device}").lower()


def is_of_target(name: str, text: str) -> bool:
    """Whether an expression says that this attribute is the other ad's."""
    return bool(re.search(rf"(?i)\b(?:TARGET|OTHER)\.{name}\b", text))


def _add_policy_columns(rows: Sequence[Row]) -> dict[str, list[int]]:
    """Puts each clause of each slot's requirements in a column, which clauses of one shape share. Gives their slots."""
    names: dict[tuple[str, int], str] = {}
    columns: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        shapes: list[str] = []
        # A startd that takes no more jobs sets Requirements to false. That is a closure, and START may tell more.
        # A slot that is draining has no START.
        policy = "Requirements" if row.get("requirements") is not False else "Start" if "start" in row else "true"
        for clause in _policy_clauses(row, policy, 0):
            shapes.append(shape := _shape(clause))
            column = names.setdefault((shape, shapes.count(shape)), f"medic_clause_{len(names)}")
            row[column] = expression(clause)
            columns.setdefault(column, []).append(index)
    return columns


def _policy_clauses(row: Row, text: str, depth: int) -> Iterator[str]:
    for clause, name in _named_clauses(text):
        inner = text_in(row.get(name))
        if name == "withinresourcelimits":  # sizes are tested as clauses of the job
            yield from _beyond_sizes(inner or "true")
        elif inner is not None and depth < _MAX_DEPTH:
            yield from _policy_clauses(row, inner, depth + 1)
        elif clause != "true" and row.get(name) is not True and "MedicQuarantinedUntil" not in clause:
            yield clause


@functools.lru_cache(maxsize=4096)
def _named_clauses(text: str) -> list[tuple[str, str]]:
    return [(clause, clause.lower().removeprefix("my.")) for clause in clauses_of(text)]


@functools.lru_cache(maxsize=256)
def _beyond_sizes(limits: str) -> list[str]:
    of_size = re.compile(r"(?i)Request|Consumption|\bMY\.\w+ >=? [01]\b|^true$")
    return [clause for clause in clauses_of(limits) if not of_size.search(clause)]


@functools.lru_cache(maxsize=4096)
def _shape(clause: str) -> str:
    return _LITERAL.sub("0", clause)
