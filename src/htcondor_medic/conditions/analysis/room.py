"""For a job that some machines take: whether one has room now, and if not, what is lacking."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from htcondor_medic.attributes import string
from htcondor_medic.conditions.analysis.checks import Check, Kind, failing
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.results import MAX_HOSTS, Crowding, FreeSlot, Lack
from htcondor_medic.conditions.analysis.slot_table import SlotSet, SlotTable, to_classad
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.condor.clauses import evaluate

Requests = Mapping[str, float]

_MOSTLY_IN_USE = 0.25
"""A slot with no more than this share of its cores free."""


def free_slot(candidates: SlotSet, slots: Slots) -> FreeSlot | None:
    """The candidate that has been free for longest.

    Only HTCondor 25 says when a partitionable slot last changed. A startd reports each change at once.
    """
    numbers = slots.now.numbers

    def is_full(index: int) -> bool:
        return numbers("Cpus")[index] <= _MOSTLY_IN_USE * numbers("TotalSlotCpus")[index]

    def free_since(index: int) -> float:
        changed = numbers("NumDynamicSlotsTime")[index] or (numbers("LastHeardFrom")[index] if is_full(index) else 0)
        return max(changed, numbers("EnteredCurrentState")[index])

    if candidates and ("free", candidates) not in slots.remembered:
        index = min(slots.now.members(candidates), key=free_since)
        row, weight = slots.now.rows[index], min(slots.now.pick(numbers("SlotWeight"), candidates))
        is_time_known = "numdynamicslotstime" in row or not is_full(index)
        found = FreeSlot(string(row, "name"), free_since(index), is_full(index), weight, is_time_known)
        hosts = sorted(slots.hosts(candidates))
        slots.remembered["free", candidates] = found._replace(hosts=hosts if len(hosts) <= MAX_HOSTS else ())
    return slots.remembered.get(("free", candidates))


def lack(requests: Requests, willing: SlotSet, checks_now: Sequence[Check], slots: Slots) -> Lack | None:
    """The resource that alone is short on the most machines, or else the one that is short on the most."""
    shared = willing & slots.partitionable
    short = {
        name: shared & failing((one for one in checks_now if one.subject == name), Kind.SIZE, Kind.ABSENT)
        for name in requests
    }
    alone = dict(short)
    for name, other in itertools.permutations(short, 2):
        alone[name] &= ~short[other]
    name = max(short, key=lambda name: (short[name] == shared, _count(alone[name]), _count(short[name])), default="")
    among = shared if short.get(name) == shared else alone.get(name, 0)
    return Lack(name, requests[name], slots.now.largest(name, among), among == shared) if among else None


def crowding(requests: Requests, willing: SlotSet, slots: Slots) -> Crowding | None:
    if willing & ~slots.divided:
        return None
    for resource, asked in requests.items():
        if max(slots.now.pick(_free_after_one_job(resource, slots), willing)) < asked:
            most_free, last_drain = (slots.now.largest(name, willing) for name in (resource, "LastDrainStartTime"))
            return Crowding(resource, asked, most_free, sorted(slots.hosts(willing))[:MAX_HOSTS], last_drain)
    return None


def is_outranked(job: Job, willing: SlotSet, slots: Slots) -> bool:
    """Whether each of these slots ranks its present jobs above this one. A large pool's dynamic slots are not known."""
    names = slots.now.inputs(["rank"], job).names
    for index in slots.now.members(willing):
        row = slots.now.rows[index]
        children = row.get("childcurrentrank")
        ranks = children if isinstance(children, list) and children else [row.get("currentrank")]
        own = evaluate("MY.Rank", slots.now.ad(index, names), job.ad)
        if not all(
            isinstance(rank, (int, float)) and rank > (own if isinstance(own, (int, float)) else 0) for rank in ranks
        ):
            return False
    return True


def places(requests: Requests, among: SlotSet, table: SlotTable) -> int:
    """How many nodes of a parallel job these slots hold."""

    def places_in(index: int) -> int:
        if table.rows[index].get("partitionableslot") is not True:
            return 1
        return int(min((table.numbers(resource)[index] // asked for resource, asked in requests.items()), default=1))

    return sum(map(places_in, table.members(among)))


def weight(requests: Requests, willing: SlotSet, slots: Slots) -> float:
    """The SlotWeight of the slot that the job would get on the first of these machines."""
    index = next(iter(slots.empty.pick(itertools.count(), willing)))
    row = slots.empty.rows[index]
    sizes = {name.lower(): asked for name, asked in requests.items() if row.get("partitionableslot") is True}
    slot = {name: sizes.get(name, row.get(name)) for name in slots.empty.with_references(["SlotWeight"])}
    value = evaluate("MY.SlotWeight", to_classad(slot))
    return value if isinstance(value, (int, float)) else 0


def _free_after_one_job(resource: str, slots: Slots) -> list[float]:
    if (key := ("after one job", resource)) not in slots.remembered:
        children = (sizes if isinstance(sizes, list) else () for sizes in slots.now.column(f"Child{resource}"))
        largest = (
            max((one for one in sizes if isinstance(one, (int, float))), default=float("inf")) for sizes in children
        )
        slots.remembered[key] = [free + child for free, child in zip(slots.now.numbers(resource), largest)]
    sizes: list[float] = slots.remembered[key]
    return sizes


def _count(members: SlotSet) -> int:
    return bin(members).count("1")
