"""The whole pool in one view: its findings, its hosts, and what is not checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from htcondor_medic.model import Finding, Report, Unchecked
from htcondor_medic.overrides import Override
from htcondor_medic.pool.census import Census
from htcondor_medic.pool.problems import Loss, PoolFinding, loss_of, worst_pool_finding_first
from htcondor_medic.reports.hooks import Coverage, PoolReports, Reporter
from htcondor_medic.reports.watchers import Watcher, Watchers

_COVERAGES = list(Coverage)
_STOP_THE_HOOKS = ("HostGone", "DaemonDown")


@dataclass(frozen=True)
class Host:
    name: str
    coverage: Coverage | None
    """None for a host that is known only from others' findings, such as a pilot or a dead schedd's."""
    section: str | None = None
    groups: Sequence[PoolFinding] = ()
    """The findings that it is blamed for or suffers from, worst first."""

    @property
    def state(self) -> str:
        """A value of `HOST_STATES`."""
        if self.groups:
            return "silenced" if self.groups[0].silenced else self.groups[0].severity.value.lower()
        return "ok" if self.coverage is Coverage.CHECKED else (self.coverage or Coverage.NO_HOOKS).value


HOST_STATES = ("critical", "warning", "partial", "stale", "no_hooks", "silenced", "ok")


@dataclass(frozen=True)
class HostGroup:
    """The hosts that share a value of the attribute that the view is grouped by."""

    value: str | None
    hosts: Sequence[Host]
    groups: Sequence[PoolFinding]
    loss: Loss


@dataclass(frozen=True)
class View:
    now: float
    groups: Sequence[PoolFinding] = ()
    hosts: Sequence[Host] = ()
    unchecked: tuple[Unchecked, ...] = ()
    reporters: Mapping[str, Reporter] = field(default_factory=dict)
    group_by: str | None = None
    watchers: Watchers | None = None
    """None if that is not known."""
    census: Census | None = None

    @property
    def silences(self) -> list[Override]:
        return self.watchers.silences(self.now) if self.watchers else []

    @property
    def pause(self) -> Override | None:
        return self.watchers.pause(self.now) if self.watchers else None

    @cached_property
    def report(self) -> Report:
        return Report(tuple(self.groups), self.unchecked)

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.groups)

    @cached_property
    def sections(self) -> list[HostGroup]:
        """Worst first."""
        members: dict[str | None, list[Host]] = {}
        for host in self.hosts:
            members.setdefault(host.section, []).append(host)
        sections = []
        for value, hosts in members.items():
            groups = sorted(
                {group.id: group for host in hosts for group in host.groups}.values(), key=worst_pool_finding_first
            )
            sections.append(HostGroup(value, hosts, groups, loss_of(groups, {host.name for host in hosts})))
        return sorted(
            sections,
            key=lambda s: (min(HOST_STATES.index(host.state) for host in s.hosts), -s.loss.cores, s.value or "~"),
        )


def view_of(
    pool: PoolReports,
    findings: Iterable[Finding],
    unchecked: Iterable[Unchecked],
    now: float,
    group_by: str | None,
    watchers: Watchers | None = None,
) -> View:
    groups = sorted((one for one in findings if isinstance(one, PoolFinding)), key=worst_pool_finding_first)
    reporters = {**pool.reporters, **(watchers.reporters if watchers else {})}
    hosts = _hosts([*reporters.values(), *map(_as_reporter, watchers.all if watchers else ())], groups)
    gaps = _unexplained(unchecked, pool, hosts, watchers.silences(now) if watchers else ())
    return View(now, groups, hosts, gaps, reporters, group_by, watchers)


def _unexplained(
    unchecked: Iterable[Unchecked], pool: PoolReports, hosts: Sequence[Host], silences: Sequence[Override]
) -> tuple[Unchecked, ...]:
    """A host that is known to be down, or that is silenced for every fault, is not also reported as not checked."""
    down = {host.name for host in hosts if any(group.fault in _STOP_THE_HOOKS for group in host.groups)}

    def is_excused(host: str) -> bool:
        return host in down or any(not silence.fault and silence.names(host) for silence in silences)

    if not pool.reporters:
        return tuple(unchecked)
    replaced = {gap.what for gap in pool.not_checked()}
    return (*pool.not_checked(is_excused), *(gap for gap in unchecked if gap.what not in replaced))


def _as_reporter(watcher: Watcher) -> Reporter:
    coverage = Coverage.STALE if not watcher.is_fresh else Coverage.PARTIAL if watcher.unchecked else Coverage.CHECKED
    return Reporter("watcher", watcher.host, watcher.host, coverage)


def _hosts(everyone: Iterable[Reporter], groups: Sequence[PoolFinding]) -> list[Host]:
    reporters: dict[str, list[Reporter]] = {}
    for reporter in everyone:
        reporters.setdefault(reporter.host, []).append(reporter)
    by_host: dict[str, list[PoolFinding]] = {}
    for group in groups:
        blamed = group.hosts if group.root.kind == "hosts" else [group.host or ""]
        for name in {*blamed, *(s.slot.host for s in group.reports if s.slot)} - {""}:
            by_host.setdefault(name, []).append(group)
    return [
        Host(
            name,
            max((reporter.coverage for reporter in reporters.get(name, ())), key=_COVERAGES.index, default=None),
            next((reporter.section for reporter in reporters.get(name, ()) if reporter.section is not None), None),
            by_host.get(name, ()),
        )
        for name in sorted({*reporters, *by_host})
    ]
