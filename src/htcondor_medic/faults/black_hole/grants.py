"""Which of the execute points that ask to close may do so."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import FIRST_SLOT, Ad, host_in, integer, number
from htcondor_medic.facts import slots as slot_facts
from htcondor_medic.faults.node_unhealthy import CLOSING_FAULTS
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_ADS
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.observe.probe import Judgement, Observations, Probe

_SLOT = ("Machine", "MedicStatus", "MedicCheckedAt", "MedicQuarantineAsked")
_SILENT_AFTER = 660
"""Two missed updates, at HTCondor's default interval."""
_WHAT, _MEMORY = "the requests for a quarantine", "quarantine_requests"


class _Memory(TypedDict, total=False):
    granted: list[str]


class ClosingRequest(NamedTuple):
    host: str
    since: int
    is_closed: bool
    asks: bool = True
    """One that has stopped asking counts against the limit for as long as it is closed."""


class Grants(NamedTuple):
    granted: Sequence[str] = ()
    refused: Sequence[str] = ()
    machines: int = 0
    since: int = 0
    """Of the earliest request."""


def grant(
    requests: Sequence[ClosingRequest], machines: int, open_hosts: Collection[str], earlier: Collection[str]
) -> Grants:
    """Chooses the hosts that may close.

    At most a tenth of the machines or one, and never the last open one. Those that have a grant keep it.
    """
    asking = sorted(
        (request for request in requests if request.asks),
        key=lambda one: (not one.is_closed, one.host not in earlier, one.since, one.host),
    )
    hosts = [request.host for request in asking]
    room = max(1, machines // 10) - sum(request.is_closed and not request.asks for request in requests)
    if not set(open_hosts) - {request.host for request in requests}:
        room = min(room, len(hosts) - 1)
    room = max(0, room)
    return Grants(hosts[:room], hosts[room:], machines, min((request.since for request in asking), default=0))


def _read_first_slots(context: PassContext, seen: Observations) -> list[Ad]:
    """One slot of each machine, if any asks to close or is closed."""
    now = context.now.wall
    if not any((request := _request(slot, now)).asks or request.is_closed for slot in seen[POOL_ADS].slots):
        return []
    query = partial(read_slots_with_start, context.daemons.client, _SLOT, f"{FIRST_SLOT} && Offline isnt true", None)
    return context.daemons.call(query)


def _judge(seen: Observations, memory: _Memory) -> Grants:
    slots = seen[FIRST_SLOTS]
    requests = {one.host: one for slot in slots if (one := _request(slot, seen.now)).asks or one.is_closed}
    open_hosts = {host_in(slot) for slot in slots if takes_jobs(slot, seen.now)}
    grants = grant(list(requests.values()), len(set(map(host_in, slots))), open_hosts, memory.get("granted", ()))
    memory["granted"] = list(grants.granted)
    return grants


def _granted_before(_: Observations, memory: _Memory) -> list[str]:
    return memory.get("granted", [])


def _request(slot: Ad, now: float) -> ClosingRequest:
    asks = slot.get("MedicQuarantineAsked") is True and slot.get("MedicStatus") != "Unknown"
    return ClosingRequest(host_in(slot), integer(slot, "MedicSince"), number(slot, "MedicQuarantinedUntil") > now, asks)


def takes_jobs(slot: Ad, now: float) -> bool:
    is_closed = slot_facts.why_closed(slot, now, CLOSING_FAULTS)
    return not is_closed and now - number(slot, "LastHeardFrom") < _SILENT_AFTER


FIRST_SLOTS = Probe(_WHAT, _read_first_slots, [POOL_ADS])
GRANTS = Judgement(_WHAT, _judge, [FIRST_SLOTS], _MEMORY)
GRANTED_BEFORE = Judgement(_WHAT, _granted_before, [], _MEMORY)
