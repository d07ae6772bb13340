"""One finding for each root cause, with its words and what it costs."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from htcondor_medic.condor.address import host_of
from htcondor_medic.model import Advice, Blame, Finding, Who
from htcondor_medic.pool.blame import Root, roots_of
from htcondor_medic.reports.hooks import PoolReports, ReportedFault, Reporter, Slot


@dataclass(frozen=True)
class Loss:
    slots: int = 0
    cores: int = 0
    core_hours: float = 0
    jobs: int = 0
    gpus: int = 0
    gpu_hours: float = 0


@dataclass(frozen=True)
class PoolFinding(Finding):
    """All that has been seen of one root cause."""

    root: Root = field(default_factory=lambda: Root("", "host", ""))
    reports: Sequence[ReportedFault] = ()
    wasted: Sequence[tuple[Slot, float]] = ()
    """The slots that it keeps idle, and for how many seconds it has."""

    @property
    def id(self) -> str:
        """Unlike a host's finding's, it stays the same when the most common cause changes."""
        place = f"{self.root.kind}|{self.root.name}|{self.root.cause}"
        return f"{self.root.fault}-{hashlib.sha256(place.encode()).hexdigest()[:12]}"

    @cached_property
    def hosts(self) -> list[str]:
        return sorted({reported.host for reported in self.reports if reported.host})

    @cached_property
    def schedds(self) -> list[str]:
        return sorted({reported.schedd for reported in self.reports if reported.schedd})

    @cached_property
    def loss(self) -> Loss:
        return loss_of([self])


def findings_of(
    pool: PoolReports, fault: str, blames: Blame, means: str, now: float, who: Mapping[str, Who]
) -> list[PoolFinding]:
    """`means` is the reason where no ad gives one. `who` is by cause."""
    return [_finding(root, seen, pool, blames, means, now, who) for root, seen in roots_of(pool, fault, blames).items()]


def by_cause(groups: Iterable[PoolFinding]) -> list[list[PoolFinding]]:
    """Findings that have the same fault and cause, side by side. The worst come first, and the silenced last."""
    by_kind: dict[tuple[str, str, bool], list[PoolFinding]] = {}
    for group in groups:
        by_kind.setdefault((group.fault, group.cause, group.silenced), []).append(group)

    def worst_cause_first(same_cause: list[PoolFinding]) -> tuple[bool, int, int]:
        loss = loss_of(same_cause)
        return same_cause[0].silenced, -max(group.severity.rank for group in same_cause), -loss.cores - loss.jobs

    return sorted(by_kind.values(), key=worst_cause_first)


def loss_of(groups: Iterable[PoolFinding], on: set[str] | None = None) -> Loss:
    """What the findings cost together, on these hosts or on all. A slot with two faults is lost once."""
    wasted: dict[str, tuple[int, int, float]] = {}
    waiting: list[ReportedFault] = []
    for group in groups:
        for slot, seconds in group.wasted:
            if on is None or slot.host in on:
                wasted[slot.name] = max(wasted.get(slot.name, (0, 0, 0)), (slot.cores, slot.gpus, seconds))
        if on is None or group.host in on:
            waiting += group.reports
    return Loss(
        slots=len(wasted),
        cores=sum(cores for cores, _, _ in wasted.values()),
        core_hours=round(sum(cores * seconds for cores, _, seconds in wasted.values()) / 3600, 2),
        jobs=_jobs(waiting),
        gpus=sum(gpus for _, gpus, _ in wasted.values()),
        gpu_hours=round(sum(gpus * seconds for _, gpus, seconds in wasted.values()) / 3600, 2),
    )


def worst_pool_finding_first(group: PoolFinding) -> tuple[bool, int, int, float, str]:
    return group.silenced, -group.severity.rank, -group.loss.cores - group.loss.jobs, group.since or 0, group.id


def _finding(
    root: Root,
    seen: Sequence[ReportedFault],
    pool: PoolReports,
    blames: Blame,
    means: str,
    now: float,
    who: Mapping[str, Who],
) -> PoolFinding:
    votes = Counter(reported.cause for reported in seen if reported.cause and reported.cause != "Unknown")
    cause = min(votes, key=lambda name: (-votes[name], name), default="Unknown")
    since = min((reported.since for reported in seen if reported.since), default=None)

    slots = {reported.slot: reported.since or since for reported in seen if reported.slot}
    if root.kind == "host" and blames is Blame.HOST_OR_SCHEDD:
        slots.update(dict.fromkeys(pool.idle_slots.get(root.name, ()), since))
    wasted = [
        (slot, max(0, now - max(start, slot.idle_since)) if start else 0)
        for slot, start in slots.items()
        # A slot that misses another collector is still in this one, and can be matched.
        if slot.idle and slot.cores and blames is not Blame.COLLECTOR
    ]

    schedds = {reported.schedd for reported in seen if reported.schedd}
    daemon: str | None
    if root.kind == "schedd":
        reporter = pool.reporters.get(f"schedd {root.name}")
        host, schedds, daemon = reporter.host if reporter else host_of(root.name), {root.name}, "schedd"
    else:
        host, daemon = root.name, "startd" if blames in (Blame.HOST_OR_SCHEDD, Blame.CLAIMING_SCHEDD) else None
    reason, advice = _words(root, cause, seen, means)
    return PoolFinding(
        root.fault,
        cause,
        host,
        reason,
        Advice.parse(who.get(cause, Who.ADMIN), advice),
        daemon=daemon,
        severity=max((reported.severity for reported in seen), key=lambda status: status.rank),
        schedd=min(schedds) if len(schedds) == 1 else None,
        slots=tuple(sorted({slot.name for slot in slots})),
        unlisted_jobs=_jobs(seen),
        since=since,
        count=len(seen),
        root=root,
        reports=seen,
        wasted=wasted,
    )


def _jobs(seen: Iterable[ReportedFault]) -> int:
    """A job that fails on three hosts is in three of its schedd's findings, and counts once."""
    jobs: Counter[Reporter] = Counter()
    for reported in seen:
        if reported.jobs:
            jobs[reported.reporter] += reported.jobs
    return sum(min(count, schedd.jobs or count) for schedd, count in jobs.items())


def _words(root: Root, cause: str, seen: Sequence[ReportedFault], means: str) -> tuple[str, str]:
    """A reporter's own words where an ad has them, after what only the pool as a whole shows."""
    spoken = [reported for reported in seen if reported.cause == cause and reported.reason]
    if spoken:
        first = min(spoken, key=lambda reported: (reported.reporter.key, reported.reason))
        reason, advice = first.reason, first.advice
        if len({reported.reporter.key for reported in seen}) > 1:
            reason = f"The {first.reporter.key} reports: {reason}"
    else:
        reason, advice = means, ""
    advice = advice or f"Run condor_medic check on {min(s.reporter.host for s in seen)} for the details."

    hosts = {reported.host for reported in seen if reported.host}
    schedds = {reported.schedd for reported in seen if reported.schedd}
    if root.kind == "host" and len(schedds) > 1:
        reason = f"{len(schedds):,} schedds report this, so look at the host {root.name} first. {reason}"
    elif root.kind == "schedd" and len(hosts) > 1:
        reason = f"{len(hosts):,} hosts report this, so look at the schedd {root.name} first. {reason}"
    return reason, advice
