"""The ad that each central manager's watcher publishes: its form, and what the watchers say together.

MyType = "Generic"            the one type besides the daemons' that a collector keeps in a table of its own and
                              that the bindings can ask for
Name = "medic-watcher@HOST"; Machine; MedicVersion; MedicCheckedAt
MedicStatus                   the whole pool's; "Unknown" once the ad is more than MedicStaleAfter seconds old
MedicUnchecked                what the watcher itself could not check
MedicWatchingSince, MedicNotifies      these decide which watcher leads; MedicLeads is the result
MedicFault, MedicFaults       the pool's worst fault and all of them, with MedicCause, MedicReason and so on
MedicFindings                 what only the watcher finds, worst first, as `entries` has them
MedicScheddReports            {[Name; ...]}: the reports from `in_queue` that the schedds' ads do not have yet
MedicNumFindings              how many there are, since the list is limited
MedicOff                      {[Host; Since]}: startds that were turned off on purpose. Since is 0 if not known
MedicSwitches                 {[Kind; At; By; Reason; Until; Host; Fault; Lifted]}: silences and hosts to forget
MedicPause                    one such entry, for the pool-wide pause
MedicAnnounced                the ids of the findings that MEDIC_NOTIFY has been told of
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from htcondor_medic.attributes import Ad, ads_in, integer, string, text_in
from htcondor_medic.model import Finding, Unchecked
from htcondor_medic.overrides import Kind, Override, in_force, latest
from htcondor_medic.reports.entries import MAX_ENTRIES, entries_in, from_entry, to_entry
from htcondor_medic.reports.hooks import Coverage, Reporter
from htcondor_medic.text import safe, some

ATTRIBUTES = (
    *("Machine", "MedicVersion", "MedicCheckedAt", "MedicStatus", "MedicUnchecked", "MedicStaleAfter"),
    *("MedicWatchingSince", "MedicNotifies", "MedicFindings", "MedicNumFindings", "MedicOff"),
    *("MedicSwitches", "MedicPause", "MedicAnnounced", "MedicNotifyFailedAt", "MedicScheddReports"),
)
WITHOUT_A_WATCHER = (
    "No watcher runs on the central manager, so a host that has gone, a daemon that is down and stalled matchmaking"
    " would not show here. Run condor_medic install there."
)
REPORTER = "pool"
"""Whichever watcher leads reports under this name, so that a change of leader changes no finding."""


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
    findings: Sequence[Finding] = ()
    unlisted: int = 0
    off: Mapping[str, int] = field(default_factory=dict)
    """Since when each startd that was turned off on purpose has been off."""
    overrides: Sequence[Override] = ()
    announced: frozenset[str] = frozenset()
    notifier_failed_at: int = 0
    schedd_reports: Mapping[str, Ad] = field(default_factory=dict)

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
    def findings(self) -> list[Finding]:
        """The leader's, and what each other watcher has found on its own host."""
        leader = self.leader
        found = {finding.id: finding for finding in self.on_own_hosts()}
        return list({**found, **{finding.id: finding for finding in (leader.findings if leader else ())}}.values())

    def on_own_hosts(self) -> list[Finding]:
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
        one = Reporter("watcher", REPORTER, leader.host, coverage, leader.checked_at, leader.unchecked)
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
                f"its ad lists only the worst {MAX_ENTRIES}. Run condor_medic history on {self.leader.host}",
            )


def read(ads: Iterable[Ad], now: float) -> Watchers:
    """Where several collectors have a watcher's ad, the newest counts."""
    watchers = sorted((_watcher(ad, now) for ad in ads), key=lambda one: one.checked_at)
    return Watchers(list({one.host: one for one in watchers}.values()))


def findings_to_ad(findings: Sequence[Finding]) -> dict[str, object]:
    """The attributes that list a watcher's findings.

    `findings` are worst first. Silenced ones must not crowd out the others.
    """
    listed = sorted(findings, key=lambda finding: finding.silenced)[:MAX_ENTRIES]
    return {"MedicFindings": list(map(to_entry, listed)), "MedicNumFindings": len(findings)}


def overrides_to_ad(overrides: Iterable[Override]) -> dict[str, object]:
    """The attributes that list the overrides. The pause stands apart, since it is all that the hooks ask for."""
    overrides = list(overrides)
    return {
        "MedicSwitches": [one.to_ad() for one in overrides if one.kind is not Kind.PAUSE],
        "MedicPause": next((one.to_ad() for one in overrides if one.kind is Kind.PAUSE), None),
    }


def _watcher(ad: Ad, now: float) -> Watcher:
    findings = list(map(from_entry, entries_in(ad)))
    pause, announced = ad.get("MedicPause"), ad.get("MedicAnnounced")
    overrides = map(Override.from_ad, [*ads_in(ad, "MedicSwitches"), *([pause] if isinstance(pause, dict) else [])])
    return Watcher(
        host=text_in(ad, "Machine").lower(),
        since=integer(ad, "MedicWatchingSince"),
        notifies=ad.get("MedicNotifies") is True,
        is_fresh=now - integer(ad, "MedicCheckedAt") < integer(ad, "MedicStaleAfter"),
        checked_at=integer(ad, "MedicCheckedAt"),
        version=safe(string(ad, "MedicVersion"), 40),
        unchecked=safe(string(ad, "MedicUnchecked"), 700),
        findings=findings,
        unlisted=max(0, integer(ad, "MedicNumFindings") - len(findings)),
        off={text_in(entry, "Host"): integer(entry, "Since") for entry in ads_in(ad, "MedicOff")},
        overrides=[override for override in overrides if override],
        announced=frozenset(map(str, announced if isinstance(announced, list) else ())),
        notifier_failed_at=integer(ad, "MedicNotifyFailedAt"),
        schedd_reports={text_in(report, "Name"): report for report in ads_in(ad, "MedicScheddReports")},
    )
