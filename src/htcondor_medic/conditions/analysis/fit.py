"""How a job fits the pool: which machines could run it, which would, and which have room now."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from htcondor_medic.attributes import Ad, Universe, string
from htcondor_medic.conditions.analysis import policy
from htcondor_medic.conditions.analysis.mismatch import Clause, clauses_for, find_mismatch, meeting_all
from htcondor_medic.conditions.analysis.results import Crowding, Fit, FreeSlot, Shortfall
from htcondor_medic.conditions.analysis.slot_table import SlotSet, SlotTable
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.condor.clauses import value_of

MAX_CROWDED_HOSTS = 100
_MOSTLY_IN_USE = 0.25
"""A slot with no more than this share of its cores free."""


def fit_of(job: Any, slots: Slots) -> Fit:
    clauses = clauses_for(job, slots)
    wanted = meeting_all(clauses, job, slots.empty)
    fitting = wanted & slots.awake
    fit = Fit(sleeping=slots.count_hosts(wanted & slots.sleeping), fitting=slots.count_hosts(fitting))
    if not fitting:
        mismatch = find_mismatch(job, clauses, slots) if slots.awake else None
        if isinstance(mismatch, Shortfall) and mismatch.is_of_broken_machines:
            fit = fit._replace(with_fault=_broken_machine(job, clauses, mismatch, slots))
        if isinstance(mismatch, Shortfall) and mismatch.enough:
            mismatch = mismatch._replace(enough=_request_that_starts(job, mismatch.resource, mismatch.enough, slots))
        return fit._replace(mismatch=mismatch)
    willing = fitting & policy.accepting(job, slots)
    if not willing:
        if refusals := policy.refusals(job, fitting, slots):
            return fit._replace(
                refusals=refusals, with_fault=_first(fitting & (slots.unhealthy | slots.disk_full), slots)
            )
        willing = fitting
    with_room = willing & slots.unclaimed & meeting_all(clauses, job, slots.now)
    free = _free_slot(job, with_room, slots)
    fit = fit._replace(
        willing=slots.count_hosts(willing),
        in_use=slots.count_hosts(willing & slots.in_use),
        is_draining=bool(fitting & slots.draining),
        free=free,
        crowding=None if free else _crowding(job, clauses, willing, slots),
    )
    if value_of(job, "JobUniverse") != Universe.PARALLEL:
        return fit
    places = _places(job, clauses, willing, slots.empty, slots)
    return fit._replace(places=places, free_places=_places(job, clauses, with_room, slots.now, slots))


def _request_that_starts(job: Any, resource: str, most: float, slots: Slots) -> int | None:
    """A request with which a machine would take the job. A consumption policy may round it up, past `most`."""
    edited = type(job)(repr(job))
    for amount in dict.fromkeys(int(most) // step * step for step in (1, 2, 4, 8, 128, 256, 512, 1024, 2048, 4096)):
        edited[f"Request{resource}"] = amount
        fitting = meeting_all(clauses_for(edited, slots), edited, slots.empty) & slots.awake
        if amount and fitting and fitting & policy.accepting(edited, slots):
            return amount
    return None


def _broken_machine(job: Any, clauses: Sequence[Clause], short: Shortfall, slots: Slots) -> Ad | None:
    """A broken slot has no resources at all, so only the clauses that lead to it are compared."""
    others = (clause for clause in clauses if clause.text in short.given)
    return _first(meeting_all(others, job, slots.empty) & (slots.disk_full | slots.unhealthy), slots)


def _first(among: SlotSet, slots: Slots) -> Ad | None:
    return slots.state(slots.now.members(among)[0]) if among else None


def _free_slot(job: Any, candidates: SlotSet, slots: Slots) -> FreeSlot | None:
    indexes = sorted(slots.now.members(candidates), key=functools.partial(_free_since, slots))
    index = next((index for index in indexes if policy.accepts(slots.now.ad(index), job)), None)
    if index is None:
        return None
    alike = (group for group in slots.now.alike_in(["SlotWeight"]) if slots.now.set_of(group) & candidates)
    weight = min(slots.now.number(group[0], "SlotWeight") for group in alike)
    row, is_full = slots.now.rows[index], _is_full(slots, index)
    is_time_known = "numdynamicslotstime" in row or not is_full
    return FreeSlot(string(row, "name"), _free_since(slots, index), is_full, weight, is_time_known)


@functools.cache
def _free_since(slots: Slots, index: int) -> float:
    """Only HTCondor 25 says when a partitionable slot last changed. A startd reports each change at once."""
    value = functools.partial(slots.now.number, index)
    changed = value("NumDynamicSlotsTime") or (value("LastHeardFrom") if _is_full(slots, index) else 0)
    return max(changed, value("EnteredCurrentState"))


def _is_full(slots: Slots, index: int) -> bool:
    return slots.now.number(index, "Cpus") <= _MOSTLY_IN_USE * slots.now.number(index, "TotalSlotCpus")


def _crowding(job: Any, clauses: Sequence[Clause], willing: SlotSet, slots: Slots) -> Crowding | None:
    if willing & ~slots.divided:
        return None
    indexes = slots.now.members(willing)
    for resource, asked in _requests(job, clauses, slots).items():
        if all(_free_after_one_job(slots, index, resource) < asked for index in indexes):
            most_free = max(slots.now.number(index, resource) for index in indexes)
            last_drain = max(slots.now.number(index, "LastDrainStartTime") for index in indexes)
            return Crowding(resource, asked, most_free, slots.hosts(willing)[:MAX_CROWDED_HOSTS], last_drain)
    return None


@functools.cache
def _free_after_one_job(slots: Slots, index: int, resource: str) -> float:
    sizes = slots.now.rows[index].get(f"child{resource.lower()}")
    children = [size for size in sizes if isinstance(size, (int, float))] if isinstance(sizes, list) else []
    return slots.now.number(index, resource) + max(children, default=float("inf"))


def _places(job: Any, clauses: Sequence[Clause], among: SlotSet, table: SlotTable, slots: Slots) -> int:
    requests = _requests(job, clauses, slots)

    def places_in(index: int) -> int:
        if table.rows[index].get("partitionableslot") is not True:
            return 1
        sizes = (table.number(index, resource) // asked for resource, asked in requests.items())
        return int(min(sizes, default=1))

    return sum(map(places_in, table.members(among)))


def _requests(job: Any, clauses: Sequence[Clause], slots: Slots) -> dict[str, float]:
    resources = (clause.resource for clause in clauses if clause.resource)
    requests = {resource: value_of(job, f"Request{resource}", slots.empty.ad(0)) for resource in resources}
    return {resource: asked for resource, asked in requests.items() if asked and asked > 0}
