"""The execute points that ask the watcher to let them close, and the machines that would stay open."""

from __future__ import annotations

from typing import TypedDict

from htcondor_medic.attributes import FIRST_SLOT, Ad, integer, number
from htcondor_medic.faults.black_hole.grants import ClosingRequest, Grants, grant
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_ADS
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.pool.values import host_in, list_in

_SLOT = (
    *("Machine", "State", "Draining", "Start", "LastHeardFrom"),
    *("MedicStatus", "MedicSince", "MedicQuarantineAsked", "MedicQuarantinedUntil"),
)
_SILENT_AFTER = 660
"""Two missed updates, at HTCondor's default interval."""


class _Memory(TypedDict, total=False):
    granted: list[str]


def earlier_grants(context: PassContext) -> list[str]:
    memory: _Memory = context.memory.of("quarantine_requests")
    return memory.get("granted", [])


def _observe(context: PassContext, seen: Observations) -> Grants:
    memory: _Memory = context.memory.of("quarantine_requests")
    now, grants = context.now.wall, Grants()
    if any("BlackHole" in list_in(slot, "MedicFaults") for slot in seen[POOL_ADS].slots):
        slots = context.daemons.collector("Startd", _SLOT, f"{FIRST_SLOT} && Offline isnt true")
        requests = {one.host: one for slot in slots if (one := _request(slot, now)).asks or one.is_closed}
        open_hosts = {host_in(slot) for slot in slots if _takes_jobs(slot, now)}
        grants = grant(list(requests.values()), len(set(map(host_in, slots))), open_hosts, earlier_grants(context))
    memory["granted"] = list(grants.granted)
    return grants


def _request(slot: Ad, now: float) -> ClosingRequest:
    asks = slot.get("MedicQuarantineAsked") is True and slot.get("MedicStatus") != "Unknown"
    return ClosingRequest(host_in(slot), integer(slot, "MedicSince"), number(slot, "MedicQuarantinedUntil") > now, asks)


def _takes_jobs(slot: Ad, now: float) -> bool:
    closed = slot.get("State") in ("Owner", "Drained") or slot.get("Draining") is True or slot.get("Start") is False
    return not closed and now - number(slot, "LastHeardFrom") < _SILENT_AFTER


QUARANTINE_GRANTS = Probe("the requests for a quarantine", _observe, needs=[POOL_ADS])
