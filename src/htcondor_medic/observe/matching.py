"""Which jobs match which slots, as the negotiator would judge it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from htcondor_medic.attributes import job_id
from htcondor_medic.condor.classads import is_job, quote
from htcondor_medic.observe.daemon_calls import DaemonCalls

MAX_SLOTS = 200
"""A match among so many slots is proof. Without one the job is left alone, so the limit is on the safe side."""


def match_elsewhere(daemons: DaemonCalls, avoided: Mapping[str, Collection[str]], silent_after: float) -> set[str]:
    """Those of these jobs that match a slot on some host other than the ones that each would avoid.

    The collector keeps a dead host's ads for a while, so a slot counts only if it has reported within `silent_after`.
    """
    is_there = f'SlotType =!= "Dynamic" && Offline =!= true && time() - LastHeardFrom < {silent_after:.0f}'

    def match() -> set[str]:
        slots: dict[str, list[Any]] = {}
        found = set()
        for job in daemons.client.job_classads(daemons.own, (), is_job(avoided)):
            name = job_id(job)
            job["MedicAvoidUntil"] = 0
            others = f"{is_there} && !member(Machine, {quote(sorted(avoided[name]))})"
            if others not in slots:
                slots[others] = list(map(_as_if_free, daemons.client.classads("Startd", (), others, limit=MAX_SLOTS)))
            if any(job.symmetricMatch(slot) for slot in slots[others]):
                found.add(name)
        return found

    return daemons.call(match) if avoided else set()


def match_requests(daemons: DaemonCalls, jobs: Collection[str], startds: Collection[str]) -> dict[str, list[str]]:
    """For the startd at each address, those of these jobs that match a slot that the schedd is asking it for."""

    def match() -> dict[str, list[str]]:
        ads = daemons.client.job_classads(daemons.own, (), is_job(jobs))
        asked = f'State =!= "Claimed" && member(MyAddress, {quote(sorted(startds))})'
        slots = daemons.client.classads("Startd", (), asked, daemons.own.address)
        slots = [slot for slot in slots if slot.get("MyAddress") in startds][:MAX_SLOTS]
        for slot in map(_as_if_free, slots):
            if "UnoptimizedRequirements" in slot:  # the schedd rewrites its copy in terms that only it can evaluate
                slot["Requirements"] = slot.lookup("UnoptimizedRequirements")
        by_startd = {at: [slot for slot in slots if slot.get("MyAddress") == at] for at in startds}
        return {at: [job_id(ad) for ad in ads if any(map(ad.symmetricMatch, own))] for at, own in by_startd.items()}

    return daemons.call(match) if jobs and startds else {}


def _as_if_free(slot: Any) -> Any:
    """Gives the slot all its resources back.

    A partitionable slot offers only what is left of it. The job can wait for the rest.
    """
    for resource in ("Cpus", "Memory", "Disk", "GPUs"):
        if f"TotalSlot{resource}" in slot:
            slot[resource] = slot[f"TotalSlot{resource}"]
    return slot
