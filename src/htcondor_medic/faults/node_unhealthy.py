"""NodeUnhealthy. The startd's hook reports what the site's scripts and HTCondor check; the watcher compares sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from htcondor_medic.attributes import CLOSED_SINCE, NO_PILOT, host_in, integer, string
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.faults import misconfigured
from htcondor_medic.model import Machine, Reach, Role, Symptom
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.node_health import NODE_HEALTH
from htcondor_medic.observe.probe import Judgement, Observations, ProbeRunner
from htcondor_medic.observe.roster import MISSED_FOR, OVERRIDES
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.observe.startd_setup import STARTD_SETUP
from htcondor_medic.overrides import Kind, in_force
from htcondor_medic.text import counted, file_size, some

FAULT = Fault(
    name="NodeUnhealthy",
    means="A health check has closed a machine, or the machine offers less than it should.",
    quiet_for="a drain; a desktop whose owner is at it; pilots and on-demand hosts; changed slot settings; GPUs"
    " that were set offline",
    details="For a script that runs from `STARTD_CRON`, name its results, as in `MEDIC_NODE_HEALTHY = NODE_IS_HEALTHY`"
    " and `MEDIC_NODE_REASON = NODE_STATUS`. While the first is neither true nor false, the node is unknown."
    " With `MissingSlot` and `Shrunk` it still takes jobs. The watcher finds `Shrunk`: fewer cores or GPUs, or over a"
    " tenth less memory.",
    reaches=Reach.CLOSED_HOST,
    causes={
        "SiteCheck": Cause(
            "The site's health check fails on {host}: {why}.",
            "Fix what the check names. The finding ends when it passes again.",
        ),
        "HealthExprs": Cause(
            "One of STARTD_HEALTH_EXPRS is false on {host}, so it takes no jobs.",
            "See which with condor_status {host} -af:r HealthExprs, and their values with -af HealthExprs.",
        ),
        "BrokenSlot": Cause(
            "The startd on {host} has marked a slot as broken: {why}.",
            "The StartLog there says what failed. Fix that, and restart the startd once its jobs have ended.",
        ),
        "MissingSlot": Cause(
            "The startd on {host} offers less than it is set up to: {why}.",
            "The StartLog there says whether a SLOT_TYPE asks for more than the machine has, or the startd could not"
            " clean up after a job. Fix that, and restart the startd once its jobs have ended.",
            reaches=Reach.NONE_YET,
        ),
        "Shrunk": Cause(
            "{who} has come back with {sizes}.",
            "Check the hardware and its drivers, and NUM_CPUS, MEMORY and the GPU settings. If the new size is right,"
            " run on the central manager: condor_medic forget {host}",
            reaches=Reach.NONE_YET,
        ),
    },
)

CLOSING_FAULTS = [name for fault in (FAULT, misconfigured.FAULT) for name in fault.names_with(Reach.CLOSED_HOST)]


class Size(NamedTuple):
    cores: int
    gpus: int
    memory: int


@FAULT.rule(Role.STARTD, needs=[NODE_HEALTH])
def _closed(seen: Observations) -> Iterator[Symptom]:
    health = seen[NODE_HEALTH]
    slots = {string(slot, "Name"): slot for slot in health.slots}
    by_cause: dict[str, Mapping[str, str]] = {
        "SiteCheck": {name: why or f"{health.check} is false" for name, why in health.failing.items()},
        "HealthExprs": {name: "" for name, slot in slots.items() if slot.get("Healthy") == 0},
        "BrokenSlot": {name: why for name, slot in slots.items() if (why := string(slot, "SlotBrokenReason"))},
    }
    named: set[str] = set()
    for cause, reasons in by_cause.items():
        if names := sorted(reasons.keys() - named):
            named.update(names)
            facts, part = {"why": reasons[names[0]].strip(" .")}, () if len(names) == len(slots) else tuple(names)
            yield Symptom(FAULT.finding(cause, seen.host, facts, daemon="startd", slots=part), certain=True)


@FAULT.rule(Role.STARTD, needs=[STARTD_SETUP, SLOTS])
def _missing_slot(seen: Observations) -> Iterator[Symptom]:
    on_slots = {string(slot, "SlotBrokenReason") for slot in seen[SLOTS] if slot.get("SlotType") != "Dynamic"}
    for why in [why for why in seen[STARTD_SETUP].get("broken", ()) if why not in on_slots][:1]:
        yield Symptom(FAULT.finding("MissingSlot", seen.host, {"why": why.rstrip(".")}, daemon="startd"), certain=True)


def _judge_closing(seen: Observations, memory: dict[str, int]) -> int | None:
    """Since when START has closed this host. The slots' own times do not change with it."""
    if seen[STARTD_SETUP].get("is_closed"):
        return memory.setdefault("since", int(seen.now))
    memory.clear()
    return None


_CLOSED_SINCE = Judgement("when START closed this host", _judge_closing, [STARTD_SETUP], "closed")


@FAULT.publishes(Role.STARTD)
def _closed_since(probes: ProbeRunner) -> Mapping[str, object]:
    return {CLOSED_SINCE: since} if (since := probes.value(_CLOSED_SINCE)) else {}


def _judge_sizes(seen: Observations, memory: dict[str, list[int]]) -> dict[tuple[Size, Size], list[str]]:
    """The hosts that have shrunk, by their old and their new size. Those that shrank first come first.

    For each startd the memory has when it was last heard from, when it last had its full size, and that size.
    """
    ads, forgotten = seen[DAEMON_ADS], in_force(seen[OVERRIDES], Kind.FORGET, seen.now)
    shrunk = []
    for ad in () if seen.settings.on_demand and ads.expected == f"({NO_PILOT})" else ads.slots:
        name, heard = string(ad, "Name").partition("@")[2] or string(ad, "Name"), integer(ad, "LastHeardFrom")
        size = Size(integer(ad, "TotalCpus"), integer(ad, "TotalGPUs"), integer(ad, "TotalMemory"))
        _, full_at, *old = memory.get(name) or (0, 0, *size)
        if old != list(size):
            full, offline = Size(*old), len(string(ad, "OfflineGPUs").replace(",", " ").split())
            has = size._replace(gpus=min(size.gpus + offline, max(size.gpus, full.gpus)))
            is_accepted = any(one.at >= full_at and one.names(host_in(ad)) for one in forgotten)
            if _lost(full, has) and not is_accepted:
                shrunk.append((full_at, host_in(ad), full, has))
                memory[name][0] = heard
                continue
        memory[name] = [heard, heard, *size]
    for name in [name for name, (heard, *_) in memory.items() if seen.now - heard > MISSED_FOR]:
        del memory[name]
    alike: dict[tuple[Size, Size], list[str]] = {}
    for _, host, full, has in sorted(shrunk):
        alike.setdefault((full, has), []).append(host)
    return alike


def _lost(full: Size, now: Size) -> list[str]:
    """In words. A new kernel or firmware may keep a little more of the memory."""
    parts = [
        (now.gpus < full.gpus, f"{now.gpus} of its {counted(full.gpus, 'GPU')}"),
        (now.cores < full.cores, f"{now.cores} of its {counted(full.cores, 'core')}"),
        (
            now.memory < 0.9 * full.memory,
            f"{file_size(now.memory << 20)} of its {file_size(full.memory << 20)} of memory",
        ),
    ]
    return [words for is_lost, words in parts if is_lost]


_SHRUNK = Judgement("the machines' sizes", _judge_sizes, [DAEMON_ADS, OVERRIDES], "sizes")


@FAULT.rule(Role.WATCHER, needs=[_SHRUNK])
def _shrunk(seen: Observations) -> Iterator[Symptom]:
    for (full, now), hosts in seen[_SHRUNK].items():
        who = f"Each of {len(hosts):,} hosts ({some(sorted(hosts), 3)})" if hosts[1:] else hosts[0]
        lost = tuple(Machine(host, max(0, full.cores - now.cores), max(0, full.gpus - now.gpus)) for host in hosts)
        finding = FAULT.finding("Shrunk", hosts[0], {"who": who, "sizes": ", ".join(_lost(full, now))}, machines=lost)
        yield Symptom(finding, f"{list(full)} {list(now)}")
