"""One finding for each root cause, with its words and what it costs."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from htcondor_medic.condor.address import host_of
from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.model import Finding
from htcondor_medic.pool.blame import TWO_SIDED, Root, blame
from htcondor_medic.pool.reports import Sighting, Slot, Testimony, Witness


@dataclass(frozen=True)
class Loss:
    slots: int = 0
    cores: int = 0
    core_hours: float = 0
    jobs: int = 0


@dataclass(frozen=True)
class Group:
    """All that has been seen of one root cause."""

    root: Root
    finding: Finding
    sightings: Sequence[Sighting]
    wasted: Sequence[tuple[Slot, float]]
    """The slots that it keeps idle, and for how many seconds it has."""

    @property
    def id(self) -> str:
        """Unlike the finding's own, it stays the same while the witnesses' majority shifts from cause to cause."""
        place = f"{self.root.kind}|{self.root.name}|{self.root.cause}"
        return f"{self.root.fault}-{hashlib.sha256(place.encode()).hexdigest()[:12]}"

    @cached_property
    def hosts(self) -> list[str]:
        return sorted({sighting.host for sighting in self.sightings if sighting.host})

    @cached_property
    def schedds(self) -> list[str]:
        return sorted({sighting.schedd for sighting in self.sightings if sighting.schedd})

    @cached_property
    def loss(self) -> Loss:
        return loss_of([self])


def groups_in(told: Testimony, faults: Mapping[str, Fault], now: float) -> list[Group]:
    """Worst first."""
    return sorted((_group(root, seen, told, faults, now) for root, seen in blame(told).items()), key=badness)


def by_cause(groups: Iterable[Group]) -> list[list[Group]]:
    """Groups that have the same fault and cause, side by side. The worst lot comes first."""
    lots: dict[tuple[str, str], list[Group]] = {}
    for group in groups:
        lots.setdefault((group.finding.fault, group.finding.cause), []).append(group)

    def lot_badness(lot: list[Group]) -> tuple[int, int]:
        loss = loss_of(lot)
        return -max(group.finding.severity.rank for group in lot), -loss.cores - loss.jobs

    return sorted(lots.values(), key=lot_badness)


def loss_of(groups: Iterable[Group], on: set[str] | None = None) -> Loss:
    """What the groups cost together, on these hosts or on all. A slot with two faults is lost once."""
    wasted: dict[str, tuple[int, float]] = {}
    waiting: list[Sighting] = []
    for group in groups:
        for slot, seconds in group.wasted:
            if on is None or slot.host in on:
                wasted[slot.name] = max(wasted.get(slot.name, (0, 0)), (slot.cores, seconds))
        if on is None or group.finding.host in on:
            waiting += group.sightings
    return Loss(
        slots=len(wasted),
        cores=sum(cores for cores, _ in wasted.values()),
        core_hours=round(sum(cores * seconds for cores, seconds in wasted.values()) / 3600, 2),
        jobs=_jobs(waiting),
    )


def badness(group: Group) -> tuple[int, int, float, str]:
    return -group.finding.severity.rank, -group.loss.cores - group.loss.jobs, group.finding.since or 0, group.id


def _group(root: Root, seen: Sequence[Sighting], told: Testimony, faults: Mapping[str, Fault], now: float) -> Group:
    votes = Counter(sighting.cause for sighting in seen if sighting.cause and sighting.cause != "Unknown")
    cause = min(votes, key=lambda name: (-votes[name], name), default="Unknown")
    since = min((sighting.since for sighting in seen if sighting.since), default=None)

    slots = {sighting.slot: sighting.since or since for sighting in seen if sighting.slot}
    if root.kind == "host" and root.fault in TWO_SIDED:
        slots.update(dict.fromkeys(told.idle_slots.get(root.name, ()), since))
    wasted = [
        (slot, max(0, now - max(start, slot.idle_since)) if start else 0)
        for slot, start in slots.items()
        # A slot that misses another collector is still in this one, and can be matched.
        if slot.idle and slot.cores and root.fault != "CollectorUnreachable"
    ]

    schedds = {sighting.schedd for sighting in seen if sighting.schedd}
    daemon: str | None
    if root.kind == "schedd":
        witness = told.witnesses.get(f"schedd {root.name}")
        host, schedds, daemon = witness.host if witness else host_of(root.name), {root.name}, "schedd"
    else:
        host, daemon = root.name, "startd" if root.fault in (*TWO_SIDED, "OrphanedClaim") else None
    reason, advice = _words(root, cause, seen, faults.get(root.fault))
    finding = Finding(
        root.fault,
        cause,
        host,
        reason,
        advice,
        daemon=daemon,
        severity=max((sighting.severity for sighting in seen), key=lambda status: status.rank),
        schedd=min(schedds) if len(schedds) == 1 else None,
        slots=tuple(sorted({slot.name for slot in slots})),
        unlisted_jobs=_jobs(seen),
        since=since,
        count=len(seen),
    )
    return Group(root, finding, seen, wasted)


def _jobs(seen: Iterable[Sighting]) -> int:
    """A job that fails on three hosts is in three of its schedd's findings, and counts once."""
    jobs: Counter[Witness] = Counter()
    for sighting in seen:
        if sighting.jobs:
            jobs[sighting.witness] += sighting.jobs
    return sum(min(count, schedd.jobs or count) for schedd, count in jobs.items())


def _words(root: Root, cause: str, seen: Sequence[Sighting], fault: Fault | None) -> tuple[str, str]:
    """A witness's own words where an ad has them, after what only the pool as a whole shows."""
    spoken = [sighting for sighting in seen if sighting.cause == cause and sighting.reason]
    if spoken:
        first = min(spoken, key=lambda sighting: (sighting.witness.key, sighting.reason))
        reason, advice = first.reason, first.advice
        if len({sighting.witness.key for sighting in seen}) > 1:
            reason = f"The {first.witness.key} reports: {reason}"
    else:
        reason = f"{fault.means.rstrip('.')}." if fault else "This version of htcondor-medic does not know the fault."
        advice = ""
    advice = advice or f"Admin: run condor_medic check on {min(s.witness.host for s in seen)} for the details."

    hosts = {sighting.host for sighting in seen if sighting.host}
    schedds = {sighting.schedd for sighting in seen if sighting.schedd}
    if root.kind == "host" and len(schedds) > 1:
        reason = f"{len(schedds):,} schedds share this trouble, so look at the host {root.name} first. {reason}"
    elif root.kind == "schedd" and len(hosts) > 1:
        reason = f"{len(hosts):,} hosts share this trouble, so look at the schedd {root.name} first. {reason}"
    return reason, advice
