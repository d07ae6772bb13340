"""The whole pool in one view: its findings, its hosts, and what is not checked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from htcondor_medic.detect.suppress import suppress
from htcondor_medic.faults.catalog import FAULTS, reach_of
from htcondor_medic.model import Finding, Reach, Report, Unchecked
from htcondor_medic.overrides import Kind, Override, in_force, with_silences
from htcondor_medic.pool.census import Census
from htcondor_medic.pool.problems import (
    Loss,
    Problem,
    loss_of,
    problem_of_watcher,
    problems_of_hooks,
    worst_problem_first,
)
from htcondor_medic.reports.hooks import Coverage, PoolReports, Reporter
from htcondor_medic.reports.watchers import Watcher, Watchers

_COVERAGES = list(Coverage)
_STOP_THE_HOOKS = (Reach.LOST_HOST, Reach.UNLISTED_HOST)


@dataclass(frozen=True)
class Host:
    name: str
    coverage: Coverage | None
    """None for a host that is known only from others' findings, such as a pilot or a dead schedd's."""
    section: str | None = None
    problems: Sequence[Problem] = ()
    """The findings that it is blamed for or suffers from, worst first."""

    @property
    def is_down(self) -> bool:
        """Whether it, or one of its daemons, is known not to report."""
        return any(reach_of(one.finding.fault, one.finding.cause) in _STOP_THE_HOOKS for one in self.problems)

    @property
    def state(self) -> str:
        """A value of `HOST_STATES`."""
        if self.problems:
            return "silenced" if self.problems[0].finding.silenced else self.problems[0].finding.severity.value.lower()
        return "ok" if self.coverage is Coverage.CHECKED else (self.coverage or Coverage.NO_HOOKS).value


HOST_STATES = ("critical", "warning", "partial", "stale", "no_hooks", "silenced", "ok")


@dataclass(frozen=True)
class HostGroup:
    """The hosts that share a value of the attribute that the view is grouped by."""

    value: str | None
    hosts: Sequence[Host]
    problems: Sequence[Problem]
    loss: Loss


@dataclass(frozen=True)
class View:
    now: float
    problems: Sequence[Problem] = ()
    hosts: Sequence[Host] = ()
    unchecked: tuple[Unchecked, ...] = ()
    reporters: Mapping[str, Reporter] = field(default_factory=dict)
    group_by: str | None = None
    watchers: Watchers | None = None
    """None if that is not known."""
    census: Census | None = None
    ended: Collection[tuple[str, str, str | None]] = ()
    """The reporter's key, the fault and the host of each finding that its hook says is over."""
    not_retested: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """Why a fault has ended on a host, or on all, though nothing was seen to work."""

    @property
    def silences(self) -> list[Override]:
        return self.watchers.silences(self.now) if self.watchers else []

    @property
    def pause(self) -> Override | None:
        return self.watchers.pause(self.now) if self.watchers else None

    @cached_property
    def report(self) -> Report:
        return Report(tuple(problem.finding for problem in self.problems), self.unchecked)

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.problems)

    @cached_property
    def sections(self) -> list[HostGroup]:
        """The hosts by the attribute that the view is grouped by, worst first."""
        members: dict[str | None, list[Host]] = {}
        for host in self.hosts:
            members.setdefault(host.section, []).append(host)
        sections = []
        for value, hosts in members.items():
            problems = sorted(
                {problem.id: problem for host in hosts for problem in host.problems}.values(), key=worst_problem_first
            )
            sections.append(HostGroup(value, hosts, problems, loss_of(problems, {host.name for host in hosts})))
        return sorted(
            sections,
            key=lambda s: (min(HOST_STATES.index(host.state) for host in s.hosts), -s.loss.cores, s.value or "~"),
        )


def view_of(
    pool: PoolReports | None,
    of_watchers: Iterable[Finding],
    unchecked: Iterable[Unchecked],
    now: float,
    *,
    watchers: Watchers | None = None,
    group_by: str | None = None,
) -> View:
    """Joins the hooks' reports, which are None if the collector could not be asked, and the watchers' own findings."""
    overrides, ended = watchers.overrides if watchers else [], pool.ended if pool else []
    problems = _problems(pool or PoolReports(), of_watchers, in_force(overrides, Kind.SILENCE, now), now)
    reporters = {**(pool.reporters if pool else {}), **(watchers.reporters if watchers else {})}
    hosts = _hosts([*reporters.values(), *map(_as_reporter, watchers.all if watchers else ())], problems)
    gaps = (*(pool.not_checked(_excuses(hosts, overrides, now)) if pool else ()), *unchecked)
    over = [(one.reported.reporter.key, one.reported.finding, one.not_retested) for one in ended]
    return View(
        now,
        problems,
        hosts,
        gaps,
        reporters,
        group_by,
        watchers,
        ended={(key, finding.fault, finding.host) for key, finding, _ in over},
        not_retested={(finding.fault, finding.host or ""): why for _, finding, why in over if why},
    )


def _problems(
    pool: PoolReports, of_watchers: Iterable[Finding], silences: Sequence[Override], now: float
) -> list[Problem]:
    """One for each root cause, worst first. What a hook and a watcher both report is the hook's."""
    of_hooks = problems_of_hooks(pool, now)
    known = {(one.finding.fault, one.finding.cause, one.finding.host) for one in of_hooks}
    others = [problem_of_watcher(one, now) for one in of_watchers if (one.fault, one.cause, one.host) not in known]
    found = list({problem.id: problem for problem in (*others, *of_hooks)}.values())
    left = suppress([problem.finding for problem in found], FAULTS).left
    problems = (replace(found[at], finding=one) for at, one in zip(left, with_silences(left.values(), silences)))
    return sorted(problems, key=worst_problem_first)


def _excuses(hosts: Sequence[Host], overrides: Sequence[Override], now: float) -> Callable[[Reporter], bool]:
    """Gives whether a host is known to be down, silenced for every fault or forgotten, and so need not be checked."""
    down = {host.name for host in hosts if host.is_down}
    silences, forgotten = in_force(overrides, Kind.SILENCE, now), in_force(overrides, Kind.FORGET, now)

    def is_excused(reporter: Reporter) -> bool:
        is_silenced = any(not one.fault and one.names(reporter.host) for one in silences)
        is_retired = any(one.names(reporter.host) and 0 < (reporter.checked_at or 0) <= one.at for one in forgotten)
        return reporter.host in down or is_silenced or is_retired

    return is_excused


def _as_reporter(watcher: Watcher) -> Reporter:
    coverage = Coverage.STALE if not watcher.is_fresh else Coverage.PARTIAL if watcher.unchecked else Coverage.CHECKED
    return Reporter("watcher", watcher.host, watcher.host, coverage)


def _hosts(everyone: Iterable[Reporter], problems: Sequence[Problem]) -> list[Host]:
    reporters: dict[str, list[Reporter]] = {}
    for reporter in everyone:
        reporters.setdefault(reporter.host, []).append(reporter)
    by_host: dict[str, list[Problem]] = {}
    for problem in problems:
        blamed = problem.hosts if problem.root.kind == "hosts" else [problem.finding.host or ""]
        for name in {*blamed, *(s.slot.host for s in problem.reports if s.slot)} - {""}:
            by_host.setdefault(name, []).append(problem)
    return [
        Host(
            name,
            max((reporter.coverage for reporter in reporters.get(name, ())), key=_COVERAGES.index, default=None),
            next((reporter.section for reporter in reporters.get(name, ()) if reporter.section is not None), None),
            by_host.get(name, ()),
        )
        for name in sorted({*reporters, *by_host})
    ]
