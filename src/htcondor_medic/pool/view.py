"""The whole pool in one view: its findings, its hosts, and where nobody is looking."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.model import Report, Unchecked
from htcondor_medic.pool.groups import Group, Loss, badness, groups_in, loss_of
from htcondor_medic.pool.reports import PoolAds, Sight, Testimony, Witness, read
from htcondor_medic.text import counted, some

_SIGHTS = list(Sight)
_BLIND_SPOTS = {
    Sight.STALE: (
        "with stale hooks",
        "the passes have stopped, or the daemon hangs. Run condor_medic check there",
    ),
    Sight.NO_HOOKS: (
        "without hooks",
        "run condor_medic install there and follow what it says, or leave them out with --expect",
    ),
}


@dataclass(frozen=True)
class Host:
    name: str
    sight: Sight | None
    """None for a host that is known only from others' findings, such as a pilot or a dead schedd's."""
    section: str | None = None
    groups: Sequence[Group] = ()
    """The findings that it is blamed for or suffers from, worst first."""

    @property
    def state(self) -> str:
        """A value of `HOST_STATES`."""
        if self.groups:
            return self.groups[0].finding.severity.value.lower()
        return "ok" if self.sight is Sight.CHECKED else (self.sight or Sight.NO_HOOKS).value


HOST_STATES = ("critical", "warning", "partial", "stale", "no_hooks", "ok")


@dataclass(frozen=True)
class Section:
    """The hosts that share a value of the attribute that the view is grouped by."""

    value: str | None
    hosts: Sequence[Host]
    groups: Sequence[Group]
    loss: Loss


@dataclass(frozen=True)
class View:
    now: float
    groups: Sequence[Group] = ()
    hosts: Sequence[Host] = ()
    unchecked: tuple[Unchecked, ...] = ()
    witnesses: Mapping[str, Witness] = field(default_factory=dict)
    group_by: str | None = None

    @cached_property
    def report(self) -> Report:
        return Report(tuple(group.finding for group in self.groups), self.unchecked)

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.groups)

    @cached_property
    def sections(self) -> list[Section]:
        """Worst first."""
        members: dict[str | None, list[Host]] = {}
        for host in self.hosts:
            members.setdefault(host.section, []).append(host)
        sections = []
        for value, hosts in members.items():
            groups = sorted({group.id: group for host in hosts for group in host.groups}.values(), key=badness)
            sections.append(Section(value, hosts, groups, loss_of(groups, {host.name for host in hosts})))
        return sorted(
            sections,
            key=lambda s: (min(HOST_STATES.index(host.state) for host in s.hosts), -s.loss.cores, s.value or "~"),
        )


def survey(ads: PoolAds, faults: Mapping[str, Fault], now: float, group_by: str | None = None) -> View:
    told = read(ads, group_by)
    groups = groups_in(told, faults, now)
    return View(now, groups, _hosts(told, groups), tuple(_unchecked(told)), told.witnesses, group_by)


def _hosts(told: Testimony, groups: Sequence[Group]) -> list[Host]:
    witnesses: dict[str, list[Witness]] = {}
    for witness in told.witnesses.values():
        witnesses.setdefault(witness.host, []).append(witness)
    troubles: dict[str, list[Group]] = {}
    for group in groups:
        for name in {group.finding.host or "", *(s.slot.host for s in group.sightings if s.slot)}:
            troubles.setdefault(name, []).append(group)
    return [
        Host(
            name,
            max((witness.sight for witness in witnesses.get(name, ())), key=_SIGHTS.index, default=None),
            next((witness.section for witness in witnesses.get(name, ()) if witness.section is not None), None),
            troubles.get(name, ()),
        )
        for name in sorted({*witnesses, *troubles})
    ]


def _unchecked(told: Testimony) -> Iterable[Unchecked]:
    witnesses = sorted(told.witnesses.values(), key=lambda witness: witness.key)
    if not witnesses:
        yield Unchecked("the pool", "the collector has no ad of a schedd or a slot that has hooks or should have them")
    for sight, (kind, step) in _BLIND_SPOTS.items():
        if hosts := sorted({witness.host for witness in witnesses if witness.sight is sight}):
            yield Unchecked(f"{counted(len(hosts), 'host')} {kind}", f"{some(hosts, 8)}: {step}")
    if partial := [witness for witness in witnesses if witness.sight is Sight.PARTIAL]:
        details = some([f"{witness.key} ({witness.unchecked})" for witness in partial], 3)
        yield Unchecked(f"part of {counted(len({witness.host for witness in partial}), 'host')}", details)
    if full := [witness for witness in witnesses if witness.unlisted]:
        yield Unchecked(
            counted(sum(witness.unlisted for witness in full), "further finding"),
            f"a schedd's ad lists only its worst few. Run condor_medic check on {some([w.host for w in full])}",
        )
