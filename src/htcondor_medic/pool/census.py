"""What a pool has and does, whether or not it has a fault: its capacity, its jobs, and the nodes that take no jobs."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from htcondor_medic.attributes import Ad, collector_started_at, count_in, host_in, string, text_in
from htcondor_medic.facts.slots import START_FLAW, Closure, why_closed
from htcondor_medic.facts.start import Flaw
from htcondor_medic.faults.catalog import names_with
from htcondor_medic.model import Reach
from htcondor_medic.observe.pool_census import JOB_COUNTS, CensusAds
from htcondor_medic.reports.in_queue import is_stale
from htcondor_medic.text import safe

HEALING_STATES = ("On", "DryRun", "Paused", "Off", "Unknown")
_IN_USE = ("Claimed", "Preempting")


class Capacity(NamedTuple):
    cores: int = 0
    cores_in_use: int = 0
    gpus: int = 0
    gpus_in_use: int = 0


class JobCounts(NamedTuple):
    running: int = 0
    idle: int = 0
    held: int = 0


class NodeState(enum.Enum):
    DRAINING = "draining"
    CLOSED = "closed"
    OFF = "off"


class Node(NamedTuple):
    """A host that takes no new jobs."""

    host: str
    state: NodeState
    reason: str
    since: int | None
    cores: int | None = None
    empty_since: int | None = None
    """When its drain ended its last job."""


class Manager(NamedTuple):
    """A collector or a negotiator."""

    daemon: str
    host: str
    started_at: int | None
    last_cycle: int | None
    updated_at: int | None = None
    """When it sent the ad that says so."""


@dataclass(frozen=True)
class Census:
    capacity: Capacity
    jobs: JobCounts
    conditions: Mapping[str, int]
    """Jobs by diagnosis, commonest first."""
    schedds_without_conditions: Sequence[str]
    """They have jobs, which `conditions` leaves out."""
    nodes: Sequence[Node]
    versions: Mapping[str, list[str]]
    """The hosts that run each version of the hooks."""
    healing: Mapping[str, list[str]]
    """The hosts in each of `HEALING_STATES` that has any."""
    managers: Sequence[Manager]


def census_of(
    ads: CensusAds,
    watched: Collection[str],
    now: float,
    off: Mapping[str, int] | None = None,
    down: Collection[str] = (),
    lost: Collection[str] = (),
) -> Census:
    """All slots count toward the capacity. Only `watched` hosts are listed, since pilots close whenever they retire.

    A watcher knows since when a startd has been `off` on purpose, and on which hosts a daemon is `down` instead.
    The slots of a `lost` host are not in use, whatever their last ads say.
    """
    slots_by_host: dict[str, list[Ad]] = {}
    for slot in ads.slots:
        slots_by_host.setdefault(host_in(slot), []).append(slot)
    schedds = [(host_in(schedd), schedd) for schedd in ads.schedds]
    hooks = [*schedds, *((host, slots[0]) for host, slots in slots_by_host.items())]
    hooks = [(host, ad) for host, ad in hooks if text_in(ad, "MedicVersion")]
    nodes = [_node(host, slots, now) for host, slots in slots_by_host.items() if host in watched]
    off = {host: since for host, since in (off or {}).items() if host not in slots_by_host}
    nodes += [Node(host, NodeState.OFF, "its startd was turned off", since or None) for host, since in off.items()]
    masters = [master for master in ads.masters if host_in(master) not in off and host_in(master) not in down]
    nodes += [_lacking_a_daemon(master, slots_by_host, {host for host, _ in schedds}) for master in masters]
    conditions, without_conditions = _conditions(ads.schedds)
    healing = _hosts_by([(host, _healing(ad)) for host, ad in hooks])
    return Census(
        _capacity([slot for slot in ads.slots if slot.get("Offline") is not True and host_in(slot) not in lost]),
        JobCounts(*(sum(count_in(schedd, name) or 0 for schedd in ads.schedds) for name in JOB_COUNTS)),
        conditions,
        without_conditions,
        sorted(filter(None, nodes), key=lambda node: (list(NodeState).index(node.state), node.since or 0, node.host)),
        _hosts_by([(host, text_in(ad, "MedicVersion", 40)) for host, ad in hooks]),
        {state: healing[state] for state in HEALING_STATES if state in healing},
        [
            *(_manager("collector", ad) for ad in ads.collectors),
            *(_manager("negotiator", ad) for ad in ads.negotiators),
        ],
    )


def _manager(daemon: str, ad: Ad) -> Manager:
    started_at = count_in(ad, "DaemonStartTime") or (daemon == "collector" and collector_started_at(ad)) or None
    return Manager(
        daemon, host_in(ad), started_at, count_in(ad, "LastNegotiationCycleEnd0"), count_in(ad, "LastHeardFrom")
    )


def _capacity(slots: Sequence[Ad]) -> Capacity:
    cores, gpus = [_amount(slot, "Cpus") for slot in slots], [_amount(slot, "GPUs") for slot in slots]
    return Capacity(*(sum(amount[at] for amount in amounts) for amounts in (cores, gpus) for at in (0, 1)))


def _amount(slot: Ad, resource: str) -> tuple[int, int]:
    """How much it has, and how much of that is claimed. A partitionable slot's own figure is what it has left."""
    own = count_in(slot, resource) or 0
    if slot.get("PartitionableSlot") is True:
        offline = len(string(slot, f"Offline{resource}").replace(",", " ").split())
        total = max(own, (count_in(slot, f"TotalSlot{resource}") or 0) - offline)
        return total, total - own
    return own, own if slot.get("State") in _IN_USE else 0


def _node(host: str, slots: Sequence[Ad], now: float) -> Node | None:
    """Says why a host takes no jobs. None if one of its slots may take one."""
    nodes = [_out_of_service(host, slot, now) for slot in slots]
    if not (nodes[0] and all(nodes)):
        return None
    is_empty = all((slot.get("State"), slot.get("Activity")) == ("Drained", "Idle") for slot in slots)
    empty_since = max(count_in(slot, "EnteredCurrentActivity") or 0 for slot in slots) if is_empty else 0
    return nodes[0]._replace(cores=_capacity(slots).cores, empty_since=empty_since or None)


def _out_of_service(host: str, slot: Ad, now: float) -> Node | None:
    closed = why_closed(slot, now, names_with(Reach.CLOSED_HOST))
    if START_FLAW in slot and not closed:
        return Node(host, NodeState.CLOSED, _flaw_in_words(slot[START_FLAW]), None)
    if not closed:
        return None
    state = {Closure.ASLEEP: NodeState.OFF, Closure.DRAINING: NodeState.DRAINING}.get(closed.closure, NodeState.CLOSED)
    reason = f"quarantined: {closed.reason}" if closed.closure is Closure.QUARANTINED else closed.reason
    return Node(host, state, reason, closed.since)


def _flaw_in_words(flaw: Flaw) -> str:
    if not flaw.missing:
        return f"START is {'an error' if flaw.is_error else 'undefined'}: it requires {flaw.shown}"
    reason = f"START requires {flaw.shown}, and the machine does not define {safe(' or '.join(flaw.missing), 200)}"
    return reason + ": either jobs must set it, or it is misspelt or was never published" * bool(flaw.bare)


def _lacking_a_daemon(master: Ad, with_slots: Collection[str], with_schedds: Collection[str]) -> Node | None:
    """Gives the host of a master whose startd or schedd does not run.

    The ads do not say whether it was turned off or has failed, nor when.
    """
    host = host_in(master)
    for daemon, advertised in (("startd", with_slots), ("schedd", with_schedds)):
        if master.get(f"{daemon.upper()}_StartTime") == 0 and host not in advertised:
            return Node(host, NodeState.OFF, f"its master runs, and its {daemon} does not", None)
    return None


def _conditions(schedds: Sequence[Ad]) -> tuple[dict[str, int], list[str]]:
    """Sums the schedds' counts, and names those that give none. The counts of a check that is not recent are none."""
    counts: Counter[str] = Counter()
    without = []
    for schedd in schedds:
        given = schedd.get("MedicConditions")
        if isinstance(given, dict) and "MedicStatus" in schedd and not is_stale(schedd):
            counts.update({safe(name, 40): count_in(given, name) or 0 for name in given})
        elif any(count_in(schedd, name) for name in JOB_COUNTS):
            without.append(text_in(schedd, "Name"))
    return dict((+counts).most_common()), sorted(without)


def _healing(ad: Ad) -> str:
    """The hooks of release 0.1.0 do not say."""
    state = text_in(ad, "MedicHealing")
    return state if state in HEALING_STATES else "Unknown"


def _hosts_by(hosts_and_values: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    """Groups the hosts by their value, with the commonest first."""
    hosts: dict[str, set[str]] = {}
    for host, value in hosts_and_values:
        hosts.setdefault(value, set()).add(host)
    return {value: sorted(hosts[value]) for value in sorted(hosts, key=lambda value: (-len(hosts[value]), value))}
