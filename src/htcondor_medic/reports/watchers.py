"""The ad that each central manager's watcher publishes: its form, and what the watchers say together.

    MyType = "Generic"            the one type besides the daemons' that a collector keeps in a table of its own and
                                  that the bindings can ask for
    Name = "medic-watcher@HOST"; Machine; MedicVersion; MedicCheckedAt
    MedicStatus                   the whole pool's; "Unknown" once the ad is more than MedicStaleAfter seconds old
    MedicUnchecked                what the watcher itself could not check
    MedicWatchingSince, MedicNotifies      these decide which watcher leads; MedicLeads is the result
    MedicFindings                 what only the watcher finds, worst first. The hooks' findings are in their own ads
        {[Fault; Cause; Severity; Host; Daemon; Schedd; Since; Jobs; Reason; Advice; Command; Silenced;
          Machines = {[Name; Cpus; GPUs]}]}       Machines: the hosts that it keeps from working, if any
    MedicNumFindings              how many there are, since the list is limited
    MedicOff                      {[Host; Since]}: startds that were turned off on purpose. Since is 0 if not known
    MedicSwitches                 {[Kind; At; By; Reason; Until; Host; Fault; Lifted]}: silences and hosts to forget
    MedicPause                    one such entry, for the pool-wide pause
    MedicAnnounced                the ids of the findings that MEDIC_NOTIFY has been told of

A view of the pool takes `Watchers.findings`, `reporters` and `not_checked`, and applies `silences` to all of its
findings with `overrides.with_silences`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from htcondor_medic.attributes import Ad, integer, string
from htcondor_medic.model import Advice, Finding, Status, Unchecked, Who
from htcondor_medic.overrides import Kind, Override, in_force, latest
from htcondor_medic.pool.blame import Root
from htcondor_medic.pool.problems import PoolFinding
from htcondor_medic.reports.hooks import Coverage, ReportedFault, Reporter, Slot
from htcondor_medic.text import safe, safe_name, some

ATTRIBUTES = (
    *("Machine", "MedicVersion", "MedicCheckedAt", "MedicStatus", "MedicUnchecked", "MedicStaleAfter"),
    *("MedicWatchingSince", "MedicNotifies", "MedicFindings", "MedicNumFindings", "MedicOff"),
    *("MedicSwitches", "MedicPause", "MedicAnnounced", "MedicNotifyFailedAt"),
)
WITHOUT_A_WATCHER = (
    "No watcher runs on the central manager, so a host that has gone, a daemon that is down and stalled matchmaking"
    " would not show here. Run condor_medic install there."
)
_MAX_FINDINGS = 50
_REPORTER = "pool"
"""Whichever watcher leads reports under this name, so that a change of leader is no news."""


class Machine(NamedTuple):
    name: str
    cores: int = 0
    gpus: int = 0


@dataclass(frozen=True)
class WatcherFinding(PoolFinding):
    """One that the watcher found itself. If it blames several hosts, its root is of the kind "hosts"."""

    machines: Sequence[Machine] = ()

    @property
    def id(self) -> str:
        """It does not change with the number of hosts."""
        root = replace(self.root, kind="host", name=self.host or "") if self.root.kind == "hosts" else self.root
        return PoolFinding(self.fault, self.cause, self.host, "", self.advice, root=root).id


def as_watcher_finding(finding: Finding, now: float, machines: Sequence[Machine] = ()) -> WatcherFinding:
    """`machines` are those that it keeps from working. The finding's own host comes first."""
    hosts = [machine.name for machine in machines] or [finding.host or ""]
    reporter = Reporter("watcher", _REPORTER, hosts[0], Coverage.CHECKED)
    first = ReportedFault(reporter, finding.fault, finding.cause, hosts[0], finding.schedd, finding.severity)
    first = replace(first, since=finding.since, jobs=finding.job_count)
    if hosts[1:]:
        root = Root(finding.fault, "hosts", some(hosts, 1), finding.cause)
    elif finding.schedd:
        root = Root(finding.fault, "schedd", finding.schedd, finding.cause)
    else:
        root = Root(finding.fault, "host", hosts[0], f"{finding.cause} {finding.daemon or ''}".strip())
    seconds = max(0.0, now - (finding.since or now))
    return WatcherFinding(
        **{one.name: getattr(finding, one.name) for one in fields(Finding)},
        root=root,
        reports=[first, *(replace(first, host=host, jobs=0) for host in hosts[1:])],
        wasted=[(Slot(one.name, one.name, one.cores, True, 0, one.gpus), seconds) for one in machines if one.cores],
        machines=machines,
    )


@dataclass(frozen=True)
class Watcher:
    host: str
    since: int
    """When it began to watch without a break."""
    notifies: bool
    is_fresh: bool = True
    checked_at: int = 0
    version: str = ""
    unchecked: str = ""
    findings: Sequence[WatcherFinding] = ()
    unlisted: int = 0
    off: Mapping[str, int] = field(default_factory=dict)
    """Since when each startd that was turned off on purpose has been off."""
    overrides: Sequence[Override] = ()
    announced: frozenset[str] = frozenset()
    notifier_failed_at: int = 0

    @property
    def seniority(self) -> tuple[bool, int, str]:
        """The least leads. One that comes back after a break does not take the lead from the other."""
        return not self.notifies, self.since, self.host


@dataclass(frozen=True)
class Watchers:
    """With no ads, the pool has no watcher."""

    all: Sequence[Watcher] = ()

    @property
    def leader(self) -> Watcher | None:
        return min((one for one in self.all if one.is_fresh), key=lambda one: one.seniority, default=None)

    @property
    def findings(self) -> list[WatcherFinding]:
        """The leader's, and what each other watcher has found on its own host."""
        leader = self.leader
        found = {finding.id: finding for finding in self.on_own_hosts()}
        return list({**found, **{finding.id: finding for finding in (leader.findings if leader else ())}}.values())

    def on_own_hosts(self) -> list[WatcherFinding]:
        return [finding for one in self.all if one.is_fresh for finding in one.findings if finding.host == one.host]

    @property
    def overrides(self) -> list[Override]:
        """Those of a watcher that has stopped count too."""
        return latest(override for one in self.all for override in one.overrides)

    def silences(self, now: float) -> list[Override]:
        return in_force(self.overrides, Kind.SILENCE, now)

    def pause(self, now: float) -> Override | None:
        return next(iter(in_force(self.overrides, Kind.PAUSE, now)), None)

    @property
    def reporters(self) -> dict[str, Reporter]:
        """The leader, as the reporter of `findings`."""
        if not (leader := self.leader):
            return {}
        coverage = Coverage.PARTIAL if leader.unchecked else Coverage.CHECKED
        one = Reporter("watcher", _REPORTER, leader.host, coverage, leader.checked_at, leader.unchecked)
        return {one.key: replace(one, unlisted=leader.unlisted)}

    def not_checked(self) -> Iterator[Unchecked]:
        if self.all and not self.leader:
            hosts = some([one.host for one in self.all])
            yield Unchecked(
                "hosts that have gone, daemons and matchmaking",
                f"the watcher on {hosts} has stopped. Run condor_medic check there",
            )
        for one in self.all:
            if one.is_fresh and one.unchecked:
                yield Unchecked(f"part of what the watcher on {one.host} checks", one.unchecked)
        if self.leader and self.leader.unlisted:
            yield Unchecked(
                f"{self.leader.unlisted:,} more of the watcher's findings",
                f"its ad lists only the worst {_MAX_FINDINGS}. Run condor_medic history on {self.leader.host}",
            )


def read(ads: Iterable[Ad], now: float) -> Watchers:
    """Where several collectors have a watcher's ad, the newest counts."""
    watchers = sorted((_watcher(ad, now) for ad in ads), key=lambda one: one.checked_at)
    return Watchers(list({one.host: one for one in watchers}.values()))


def findings_to_ad(findings: Sequence[WatcherFinding]) -> dict[str, object]:
    """`findings` are worst first. Silenced ones must not crowd out the others."""
    listed = sorted(findings, key=lambda finding: finding.silenced)[:_MAX_FINDINGS]
    return {"MedicFindings": [_entry(finding) for finding in listed], "MedicNumFindings": len(findings)}


def overrides_to_ad(overrides: Iterable[Override]) -> dict[str, object]:
    """The pause stands apart, since it is all that the hooks ask for."""
    overrides = list(overrides)
    return {
        "MedicSwitches": [one.to_ad() for one in overrides if one.kind is not Kind.PAUSE],
        "MedicPause": next((one.to_ad() for one in overrides if one.kind is Kind.PAUSE), None),
    }


def _entry(finding: WatcherFinding) -> dict[str, object]:
    entry = {
        "Fault": finding.fault,
        "Cause": finding.cause,
        "Severity": finding.severity.value,
        "Host": finding.host,
        "Daemon": finding.daemon,
        "Schedd": finding.schedd,
        "Since": finding.since,
        "Jobs": finding.job_count,
        "Reason": finding.reason,
        "Advice": str(finding.advice),
        "Command": finding.advice.command,
        "Silenced": finding.silenced,
        "Machines": [{"Name": one.name, "Cpus": one.cores, "GPUs": one.gpus} for one in finding.machines],
    }
    return {name: value for name, value in entry.items() if value}


def _watcher(ad: Ad, now: float) -> Watcher:
    findings = [_finding(entry, now) for entry in _entries(ad, "MedicFindings") if string(entry, "Fault")]
    pause, announced = ad.get("MedicPause"), ad.get("MedicAnnounced")
    overrides = map(Override.from_ad, [*_entries(ad, "MedicSwitches"), *([pause] if isinstance(pause, dict) else [])])
    return Watcher(
        host=_name(ad, "Machine").lower(),
        since=integer(ad, "MedicWatchingSince"),
        notifies=ad.get("MedicNotifies") is True,
        is_fresh=now - integer(ad, "MedicCheckedAt") < integer(ad, "MedicStaleAfter"),
        checked_at=integer(ad, "MedicCheckedAt"),
        version=safe(string(ad, "MedicVersion"), 40),
        unchecked=safe(string(ad, "MedicUnchecked"), 700),
        findings=findings,
        unlisted=max(0, integer(ad, "MedicNumFindings") - len(findings)),
        off={_name(entry, "Host"): integer(entry, "Since") for entry in _entries(ad, "MedicOff")},
        overrides=[override for override in overrides if override],
        announced=frozenset(map(str, announced if isinstance(announced, list) else ())),
        notifier_failed_at=integer(ad, "MedicNotifyFailedAt"),
    )


def _finding(entry: Ad, now: float) -> WatcherFinding:
    """Who must act is the administrator for all that a watcher finds."""
    finding = Finding(
        safe(string(entry, "Fault"), 60),
        safe(string(entry, "Cause"), 60) or "Unknown",
        _name(entry, "Host") or None,
        safe(string(entry, "Reason"), 700),
        Advice.parse(Who.ADMIN, safe(string(entry, "Advice"), 700), string(entry, "Command")),
        daemon=safe(string(entry, "Daemon"), 60) or None,
        severity=Status.CRITICAL if entry.get("Severity") == Status.CRITICAL.value else Status.WARNING,
        schedd=_name(entry, "Schedd") or None,
        unlisted_jobs=max(0, integer(entry, "Jobs")),
        since=integer(entry, "Since") if 0 < integer(entry, "Since") < 2**33 else None,
    )
    machines = [
        Machine(_name(one, "Name"), max(0, integer(one, "Cpus")), max(0, integer(one, "GPUs")))
        for one in _entries(entry, "Machines")
    ]
    return as_watcher_finding(finding, now, machines)


def _entries(ad: Ad, name: str) -> list[Ad]:
    value = ad.get(name)
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _name(ad: Ad, name: str) -> str:
    return safe_name(string(ad, name))
