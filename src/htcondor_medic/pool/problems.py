"""One finding for each root cause in the pool, with its words and what it costs."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from htcondor_medic.condor.address import host_of
from htcondor_medic.detect.fault import Fault
from htcondor_medic.faults.catalog import FAULTS, reach_of
from htcondor_medic.model import Advice, Blame, Finding, Machine, Reach, Who
from htcondor_medic.pool.blame import Root, roots_of
from htcondor_medic.reports.hooks import Coverage, PoolReports, Reported, Reporter, Slot
from htcondor_medic.reports.watchers import REPORTER
from htcondor_medic.text import some

_NEWER = Fault("", "This version of htcondor-medic does not know the fault.", "", {})


@dataclass(frozen=True)
class Loss:
    slots: int = 0
    cores: int = 0
    core_hours: float = 0
    jobs: int = 0
    gpus: int = 0
    gpu_hours: float = 0


@dataclass(frozen=True)
class Problem:
    """A finding of the pool, and all that has been reported of its root cause."""

    finding: Finding
    root: Root
    reports: Sequence[Reported]
    wasted: Sequence[tuple[Slot, float]] = ()
    """The slots that it keeps idle, and for how many seconds it has."""

    @property
    def id(self) -> str:
        """Identifies the problem from pass to pass.

        Unlike its finding's, it stays the same when the most common cause, or the number of hosts, changes.
        """
        kind, name = ("host", self.finding.host) if self.root.kind == "hosts" else (self.root.kind, self.root.name)
        kind, name = ("mistake", self.root.mistake) if self.root.mistake else (kind, name)
        return f"{self.root.fault}-{hashlib.sha256(f'{kind}|{name}|{self.root.cause}'.encode()).hexdigest()[:12]}"

    @cached_property
    def hosts(self) -> list[str]:
        findings = (reported.finding for reported in self.reports)
        return sorted({host for one in findings for host in (one.hosts if one.site else [one.host]) if host})

    @cached_property
    def schedds(self) -> list[str]:
        return sorted({schedd for reported in self.reports if (schedd := reported.finding.schedd)})

    @cached_property
    def loss(self) -> Loss:
        return loss_of([self])


def problems_of_hooks(pool: PoolReports, now: float) -> list[Problem]:
    """Joins what the hooks report of each fault by the root cause that the fault blames."""
    faults = {reported.finding.fault: FAULTS.get(reported.finding.fault, _NEWER) for reported in pool.reports}
    return [
        _joined(root, reports, pool, fault, now)
        for name, fault in faults.items()
        for root, reports in roots_of(pool, name, fault.blames).items()
    ]


def problem_of_watcher(finding: Finding, now: float) -> Problem:
    """For a finding that a watcher made itself. If it blames several hosts, its root is of the kind "hosts"."""
    hosts = finding.hosts
    if hosts[1:]:
        root = Root(finding.fault, "hosts", some(hosts, 1), finding.cause)
    elif finding.schedd:
        root = Root(finding.fault, "schedd", finding.schedd, finding.cause)
    else:
        root = Root(finding.fault, "host", hosts[0], f"{finding.cause} {finding.daemon or ''}".strip())
    if FAULTS.get(finding.fault, _NEWER).blames is Blame.MISTAKE:
        root = replace(root, mistake=f"{REPORTER} {finding.reason}")
    on_others = (replace(finding, host=host, jobs=(), unlisted_jobs=0, machines=()) for host in hosts[1:])
    reporter = Reporter("watcher", REPORTER, hosts[0], Coverage.CHECKED)
    seconds = max(0.0, now - (finding.since or now))
    wasted = [
        (Slot(one.name, one.name, one.cores, True, 0, one.gpus), seconds)
        for one in finding.machines
        if one.cores or one.gpus
    ]
    return Problem(finding, root, [Reported(reporter, one) for one in (finding, *on_others)], wasted)


def by_cause(problems: Iterable[Problem]) -> list[list[Problem]]:
    """Problems that have the same fault and cause, side by side. The worst come first, and the silenced last."""
    by_kind: dict[tuple[str, str, bool], list[Problem]] = {}
    for problem in problems:
        by_kind.setdefault((problem.finding.fault, problem.finding.cause, problem.finding.silenced), []).append(problem)

    def worst_cause_first(same: list[Problem]) -> tuple[bool, int, int]:
        loss = loss_of(same)
        return same[0].finding.silenced, -max(one.finding.severity.rank for one in same), -loss.cores - loss.jobs

    return sorted(by_kind.values(), key=worst_cause_first)


def loss_of(problems: Iterable[Problem], on: set[str] | None = None) -> Loss:
    """What the problems cost together, on these hosts or on all. A slot with two faults is lost once."""
    wasted: dict[str, tuple[int, int, float]] = {}
    with_jobs: list[Reported] = []
    for problem in problems:
        for slot, seconds in problem.wasted:
            if on is None or slot.host in on:
                wasted[slot.name] = max(wasted.get(slot.name, (0, 0, 0)), (slot.cores, slot.gpus, seconds))
        if on is None or problem.finding.host in on:
            with_jobs += problem.reports
    return Loss(
        slots=len(wasted),
        cores=sum(cores for cores, _, _ in wasted.values()),
        core_hours=round(sum(cores * seconds for cores, _, seconds in wasted.values()) / 3600, 2),
        jobs=_jobs(with_jobs),
        gpus=sum(gpus for _, gpus, _ in wasted.values()),
        gpu_hours=round(sum(gpus * seconds for _, gpus, seconds in wasted.values()) / 3600, 2),
    )


def worst_problem_first(problem: Problem) -> tuple[bool, int, int, float, str]:
    finding, loss = problem.finding, problem.loss
    return finding.silenced, -finding.severity.rank, -loss.cores - loss.jobs, finding.since or 0, problem.id


def _joined(root: Root, reports: Sequence[Reported], pool: PoolReports, fault: Fault, now: float) -> Problem:
    findings = [reported.finding for reported in reports]
    votes = Counter(finding.cause for finding in findings if finding.cause not in ("", "Unknown"))
    cause = min(votes, key=lambda name: (-votes[name], name), default="Unknown")
    since = min((finding.since for finding in findings if finding.since), default=None)
    slots = {reported.slot: reported.finding.since or since for reported in reports if reported.slot}
    if root.kind == "host" and fault.blames is Blame.HOST_OR_SCHEDD:
        slots.update(dict.fromkeys(pool.idle_slots.get(root.name, ()), since))
    wasted = [
        (slot, max(0, now - max(start, slot.idle_since)) if start else 0)
        for slot, start in slots.items()
        # A slot that misses another collector is still in this one, and can be matched.
        if slot.idle
        and slot.cores
        and fault.blames is not Blame.COLLECTOR
        and reach_of(root.fault, cause) is not Reach.NONE_YET
    ]
    schedds = {finding.schedd for finding in findings if finding.schedd}
    daemon: str | None
    if root.kind == "schedd":
        reporter = pool.reporters.get(f"schedd {root.name}")
        host, schedds, daemon = reporter.host if reporter else host_of(root.name), {root.name}, "schedd"
    elif root.kind == "site":
        host, daemon = min(finding.host or "" for finding in findings), "startd"
    else:
        host, daemon = root.name, "startd" if fault.blames in (Blame.HOST_OR_SCHEDD, Blame.CLAIMING_SCHEDD) else None
    finding = Finding(
        root.fault,
        cause,
        host,
        *_words(root, cause, reports, fault),
        daemon=daemon,
        severity=max((finding.severity for finding in findings), key=lambda status: status.rank),
        schedd=min(schedds) if len(schedds) == 1 else None,
        slots=tuple(sorted({slot.name for slot in slots})),
        unlisted_jobs=_jobs(reports),
        since=since,
        count=len(reports),
    )
    if root.kind == "hosts":
        hosts = sorted({host for one in findings for host in one.hosts})
        finding = replace(finding, host=hosts[0], machines=tuple(map(Machine, hosts)))
    return Problem(finding, root, reports, wasted)


def _jobs(reports: Iterable[Reported]) -> int:
    """How many jobs they are about. A job that fails on three hosts is in three findings, and counts once."""
    jobs: Counter[Reporter] = Counter()
    for reporter, finding, *_ in reports:
        if finding.job_count and reporter.daemon != "startd":
            jobs[reporter] += finding.job_count
    return sum(min(count, schedd.jobs or count) for schedd, count in jobs.items())


def _words(root: Root, cause: str, reports: Sequence[Reported], fault: Fault) -> tuple[str, Advice]:
    """The reason and the advice: a reporter's own where an ad has them, after what only the pool as a whole shows."""
    hosts = {reported.finding.host for reported in reports if reported.finding.host}
    schedds = {reported.finding.schedd for reported in reports if reported.finding.schedd}
    sentences = []
    if root.kind == "host" and len(schedds) > 1:
        sentences.append(f"{len(schedds):,} schedds report this, so look at the host {root.name} first.")
    elif root.kind == "schedd" and len(hosts) > 1:
        sentences.append(f"{len(hosts):,} hosts report this, so look at the schedd {root.name} first.")
    who = fault.causes[cause].who if cause in fault.causes else Who.ADMIN
    advice = Advice(who, f"Run condor_medic check on {min(one.reporter.host for one in reports)} for the details.")
    with_words = [reported for reported in reports if reported.finding.cause == cause and reported.finding.reason]
    if not with_words:
        return " ".join([*sentences, fault.means]), advice
    first = min(with_words, key=lambda reported: (reported.reporter.key, reported.finding.reason))
    if len({reported.reporter.key for reported in reports}) > 1:
        sentences.append(f"The {first.reporter.key} reports:")
    own = first.finding.advice
    advice = Advice.parse(who, str(own), own.command) if own.text else advice
    return " ".join([*sentences, first.finding.reason]), advice
