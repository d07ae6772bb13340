"""Which jobs match which slots, as the negotiator would judge it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from htcondor_medic.attributes import job_id
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.condor.deadline import within
from htcondor_medic.observe.context import Look

MAX_SLOTS = 200
"""A match among so many slots is proof. Without one the job is left alone, so the limit errs on the safe side."""


def match_elsewhere(look: Look, avoided: Mapping[str, Collection[str]]) -> set[str]:
    """Those of these jobs that match a slot on some host other than the ones that each would avoid."""

    def match() -> set[str]:
        slots: dict[str, list[Any]] = {}
        found = set()
        for job in look.client.job_classads(look.daemon, (), is_job(avoided)):
            name = job_id(job)
            job["MedicAvoidUntil"] = 0
            constraint = (
                f'SlotType =!= "Dynamic" && Offline =!= true && !member(Machine, {quote(sorted(avoided[name]))})'
            )
            if constraint not in slots:
                ads = look.client.classads("Startd", (), constraint, limit=MAX_SLOTS)
                slots[constraint] = list(map(_as_if_free, ads))
            if any(job.symmetricMatch(slot) for slot in slots[constraint]):
                found.add(name)
        return found

    return within(look.budget.up_to(look.own_patience), match) if avoided else set()


def match_requests(look: Look, jobs: Collection[str], startds: Collection[str]) -> dict[str, list[str]]:
    """For the startd at each address, those of these jobs that match a slot that the schedd is asking it for."""

    def match() -> dict[str, list[str]]:
        ads = look.client.job_classads(look.daemon, (), is_job(jobs))
        asked = f'State =!= "Claimed" && member(MyAddress, {quote(sorted(startds))})'
        slots = look.client.classads("Startd", (), asked, look.daemon.address)[:MAX_SLOTS]
        for slot in map(_as_if_free, slots):
            if "UnoptimizedRequirements" in slot:  # the schedd rewrites its copy in terms that only it can evaluate
                slot["Requirements"] = slot.lookup("UnoptimizedRequirements")
        by_startd = {at: [slot for slot in slots if slot.get("MyAddress") == at] for at in startds}
        return {at: [job_id(ad) for ad in ads if any(map(ad.symmetricMatch, own))] for at, own in by_startd.items()}

    return within(look.budget.up_to(look.own_patience), match) if jobs and startds else {}


def _as_if_free(slot: Any) -> Any:
    """A partitionable slot offers only what is left of it. The job can wait for the rest."""
    for resource in ("Cpus", "Memory", "Disk", "GPUs"):
        if f"TotalSlot{resource}" in slot:
            slot[resource] = slot[f"TotalSlot{resource}"]
    return slot
