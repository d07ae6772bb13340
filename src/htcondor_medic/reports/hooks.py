"""Reads what the hooks have published: which daemons have been checked, and what each has found."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from htcondor_medic.attributes import (
    CHANGED_AT,
    OF_ACTIONS,
    OF_CHANGES,
    Ad,
    count_in,
    host_in,
    integer,
    list_in,
    text_in,
)
from htcondor_medic.condor.classads import MAX_TEXT
from htcondor_medic.model import Advice, Finding, Unchecked, Who
from htcondor_medic.reports.entries import entries_in, from_entry, owners_in, worst_in
from htcondor_medic.reports.in_queue import has_just_started, is_stale
from htcondor_medic.text import counted, duration, safe, some

_PUBLISHED = ("Status", "CheckedAt", "Unchecked", "Fault", "Faults", "Cause", "Reason", "Advice", "Since")
_CLOCKS = ("MyCurrentTime", "LastHeardFrom")
_SHARED = ("Name", "Machine", *(f"Medic{name}" for name in _PUBLISHED), *OF_ACTIONS, *OF_CHANGES, *_CLOCKS)
_USE = ("Cpus", "GPUs", "Activity", "EnteredCurrentActivity")
IDLE_SLOT_ATTRIBUTES = ("Name", "Machine", *_USE)
SLOT_ATTRIBUTES = (*_SHARED, *_USE, "RemoteScheddName", "MedicQuarantineAsked", "MedicQuarantinedUntil")
SCHEDD_ATTRIBUTES = (
    *(*_SHARED, "MedicNumFindings", "MedicNumJobs", "TotalIdleJobs", "TotalRunningJobs"),
    *("MyAddress", "CondorVersion", "DaemonStartTime"),
)


@dataclass(frozen=True)
class PoolAds:
    schedds: Sequence[Ad] = ()
    slots: Sequence[Ad] = ()
    """One slot of each startd, and every slot that has a fault."""
    idle_slots: Sequence[Ad] = ()
    """The idle slots of the hosts that schedds complain of."""
    first_slots: Sequence[Ad] | None = None
    """One for each startd that is no pilot, if they were asked for."""
    masters: Sequence[Ad] | None = None
    """The same."""


class Coverage(enum.Enum):
    """How well a daemon is watched. The members stand in order, from best to worst."""

    CHECKED = "checked"
    PARTIAL = "partial"
    STALE = "stale"
    NO_HOOKS = "no_hooks"


_NO_RECENT_CHECK = "the hook has stopped, or the daemon is hung or gone. Run condor_medic check there"
_WRONG_CLOCK = "its checks look too old to count. Set the clock there"
_LEAST_SKEW = 240
"""A stalled daemon sends its ad late, which looks like a slow clock."""
_NOT_INSTALLED = "run condor_medic install there, or leave them out with --expect"
_NOT_RESTARTED = (
    "a schedd starts its hook only when it restarts. If condor_medic is installed there, run condor_restart -daemon"
    " schedd; if it is not, install it first"
)


_JUST_STARTED = "its hook's first check comes with its next update, within SCHEDD_INTERVAL. There is nothing to do"


class PublishedAction(NamedTuple):
    """An entry of `MedicActions`."""

    time: int
    fault: str
    cause: str
    host: str | None
    """That of its finding."""
    text: str
    """With the outcome, once that is known."""


@dataclass(frozen=True)
class Reporter:
    """A startd or a schedd."""

    daemon: str
    name: str
    host: str
    coverage: Coverage
    checked_at: int | None = None
    unchecked: str = ""
    section: str | None = None
    """Its value of the attribute that the view is grouped by."""
    unlisted: int = 0
    """How many more findings a schedd has than its ad lists."""
    jobs: int | None = None
    """How many of a schedd's jobs have a fault."""
    busy: bool = True
    """A schedd has jobs, so that its silence about a host means something."""
    last_action: tuple[int, str] | None = None
    """When its hook last healed, and what it did."""
    actions: tuple[PublishedAction, ...] = ()
    """Its hook's recent actions."""
    has_just_started: bool = False
    clock_behind: int = 0
    """By how many seconds its clock is behind the collector's, if that is why its check looks old."""

    @property
    def key(self) -> str:
        return f"{self.daemon} {self.name}"

    @property
    def is_complete(self) -> bool:
        """Its ad shows every fault that it has."""
        return self.coverage is Coverage.CHECKED and not self.unlisted


@dataclass(frozen=True)
class Slot:
    name: str
    host: str
    cores: int
    idle: bool
    idle_since: int
    gpus: int = 0


class Reported(NamedTuple):
    """A finding, and who reports it. Its cause is empty where the ad gives only the fault's name."""

    reporter: Reporter
    finding: Finding
    slot: Slot | None = None
    claimed_by: str | None = None
    """The schedd that has claimed the slot."""
    owners: Mapping[str, int] = {}
    """How many of the finding's jobs each has."""


class Ended(NamedTuple):
    """An entry of `MedicEnded`."""

    reported: Reported
    key: str
    """Tells it from the same finding at other times."""
    not_retested: str
    """Why it ended, if nothing was seen to work."""


@dataclass
class PoolReports:
    reporters: dict[str, Reporter] = field(default_factory=dict)
    reports: list[Reported] = field(default_factory=list)
    idle_slots: dict[str, list[Slot]] = field(default_factory=dict)
    ended: list[Ended] = field(default_factory=list)
    open_keys: set[str] = field(default_factory=set)
    """The `Ended.key` that each open finding will have."""

    def not_checked(self, excused: Callable[[Reporter], bool]) -> Iterator[Unchecked]:
        reporters = sorted(self.reporters.values(), key=lambda reporter: reporter.key)
        if not reporters:
            yield Unchecked(
                "the pool", "the collector has no ad of a schedd or a slot that has hooks or should have them"
            )
        reporters = [reporter for reporter in reporters if not reporter.is_complete and not excused(reporter)]
        if slow := {one.host: one.clock_behind for one in reporters if one.clock_behind}:
            hosts = [f"{host} ({duration(behind)} behind)" for host, behind in slow.items()]
            yield Unchecked(f"{counted(len(slow), 'host')} with a wrong clock", _step_for(hosts, _WRONG_CLOCK))
        if stale := sorted({one.host for one in reporters if one.coverage is Coverage.STALE} - slow.keys()):
            yield Unchecked(f"{counted(len(stale), 'host')} with no recent check", _step_for(stale, _NO_RECENT_CHECK))
        if started := sorted({one.host for one in reporters if one.has_just_started}):
            yield Unchecked(f"{counted(len(started), 'schedd')} that just started", _step_for(started, _JUST_STARTED))
        if bare := [one for one in reporters if one.coverage is Coverage.NO_HOOKS and not one.has_just_started]:
            startds = {one.host for one in bare if one.daemon == "startd"}
            schedds = {one.host for one in bare} - startds
            steps = [_step_for(sorted(startds), _NOT_INSTALLED), _step_for(sorted(schedds), _NOT_RESTARTED)]
            yield Unchecked(f"{counted(len(startds | schedds), 'host')} without hooks", ". ".join(filter(None, steps)))
        if partial := [reporter for reporter in reporters if reporter.coverage is Coverage.PARTIAL]:
            details = some([f"{reporter.key} ({reporter.unchecked})" for reporter in partial], 3)
            yield Unchecked(f"part of {counted(len({reporter.host for reporter in partial}), 'host')}", details)
        if full := [reporter for reporter in reporters if reporter.unlisted]:
            yield Unchecked(
                counted(sum(reporter.unlisted for reporter in full), "further finding"),
                f"a schedd reports only its worst. Run condor_medic check on {some([one.host for one in full])}",
            )


def _step_for(hosts: list[str], step: str) -> str:
    return f"{some(hosts, 6)}: {step}" if hosts else ""


def read(ads: PoolAds, group_by: str | None = None) -> PoolReports:
    """Reads each daemon's report from the ads. The findings in a stale ad are out of date, and are left out."""
    pool = PoolReports()
    for ad in ads.schedds:
        reporter = _reporter("schedd", ad, group_by)
        pool.reporters[reporter.key] = reporter
        if not is_stale(ad):
            pool.reports += _on_schedd(reporter, ad)
            _note_changes(pool, reporter, ad)
    by_startd: dict[str, list[tuple[Reporter, Ad]]] = {}
    for ad in ads.slots:
        by_startd.setdefault((reporter := _reporter("startd", ad, group_by)).key, []).append((reporter, ad))
    for key, slots in by_startd.items():
        # The collector keeps the ad of a slot that has gone, so the newest pass counts for the startd.
        pool.reporters[key], _ = max(slots, key=lambda one: (one[0].checked_at or 0, CHANGED_AT in one[1]))
        slots = [(reporter, ad) for reporter, ad in slots if not is_stale(ad)]
        first = next((ad for _, ad in slots if CHANGED_AT in ad), {})
        listed = list(map(from_entry, entries_in(first)))
        on_slots = [reported for reporter, ad in slots for reported in _on_slot(reporter, ad, listed)]
        shown = {reported.finding.fault for reported in on_slots}  # a slot's own update may be late, or lost
        pool.reports += [*on_slots, *(_from(pool.reporters[key], one) for one in listed if one.fault not in shown)]
        _note_changes(pool, pool.reporters[key], first)
    for slot in map(_slot, ads.idle_slots):
        pool.idle_slots.setdefault(slot.host, []).append(slot)
    return pool


def hosts_with_findings(schedds: Sequence[Ad]) -> list[str]:
    return sorted({host for reported in read(PoolAds(schedds)).reports if (host := reported.finding.host)})


def _reporter(daemon: str, ad: Ad, group_by: str | None) -> Reporter:
    host, name, status = host_in(ad), text_in(ad, "Name"), ad.get("MedicStatus")
    unchecked, acted_at = text_in(ad, "MedicUnchecked", MAX_TEXT), count_in(ad, "MedicLastActionTime")
    if status in ("Warning", "Critical") and not text_in(ad, "MedicFault") and not entries_in(ad):
        unchecked = unchecked or f"its MedicStatus is {status}, but it names no fault"
    coverage = Coverage.PARTIAL if unchecked else Coverage.CHECKED
    coverage = Coverage.NO_HOOKS if status is None else Coverage.STALE if is_stale(ad) else coverage
    unlisted = max(0, (count_in(ad, "MedicNumFindings") or 0) - len(entries_in(ad)))
    return Reporter(
        daemon,
        (name if daemon == "schedd" else name.partition("@")[2]) or host,
        host,
        coverage,
        checked_at=count_in(ad, "MedicCheckedAt"),
        unchecked=unchecked,
        section=safe(str(ad[group_by]), 80) if group_by and group_by in ad else None,
        unlisted=0 if coverage is Coverage.STALE else unlisted,
        jobs=count_in(ad, "MedicNumJobs"),
        busy=(count_in(ad, "TotalIdleJobs"), count_in(ad, "TotalRunningJobs")) != (0, 0),
        last_action=(acted_at, text_in(ad, "MedicLastAction", 300)) if acted_at else None,
        actions=tuple(map(_action, entries_in(ad, "MedicActions"))),
        has_just_started=daemon == "schedd" and has_just_started(ad),
        clock_behind=_clock_behind(ad) if coverage is Coverage.STALE else 0,
    )


def _clock_behind(ad: Ad) -> int:
    """The seconds by which the sender's clock is slow. 0 if it is not, or if its check was old by that clock too."""
    sent, heard, checked = (integer(ad, name) for name in (*_CLOCKS, "MedicCheckedAt"))
    return heard - sent if 0 < sent < heard - _LEAST_SKEW and sent - checked < _LEAST_SKEW else 0


def _action(entry: Ad) -> PublishedAction:
    finding, text = from_entry(entry), text_in(entry, "Text", 300)
    return PublishedAction(count_in(entry, "Time") or 0, finding.fault, finding.cause, finding.host, text)


def _note_changes(pool: PoolReports, reporter: Reporter, ad: Ad) -> None:
    def key(entry: Ad) -> str:
        return f"{reporter.key} {from_entry(entry).id} {count_in(entry, 'Opened')}"

    pool.open_keys.update(map(key, entries_in(ad)))
    for entry in entries_in(ad, "MedicEnded"):
        reported = _from(reporter, from_entry(entry))._replace(owners=owners_in(entry))
        pool.ended.append(Ended(reported, key(entry), text_in(entry, "NotRetested")))


def _from(reporter: Reporter, finding: Finding) -> Reported:
    """Gives a finding its reporter.

    A schedd's findings are of that schedd. A startd's name a schedd only as the one that has their claims.
    """
    if reporter.daemon == "schedd":
        return Reported(reporter, replace(finding, schedd=reporter.name))
    return Reported(reporter, replace(finding, host=finding.host or reporter.host, schedd=None), None, finding.schedd)


def _on_slot(reporter: Reporter, ad: Ad, listed: Sequence[Finding]) -> Iterator[Reported]:
    """The findings that stand on a slot.

    `listed` are the startd's findings in full. They say what the slot's own attributes leave out.
    """
    for named in _named(ad):
        same = [finding for finding in listed if finding.fault == named.fault]
        of_host = [finding for finding in same if not finding.slots]
        for finding in of_host or ([] if named.cause else same[:1]) or [named]:
            yield _from(reporter, finding)._replace(slot=_slot(ad), claimed_by=text_in(ad, "RemoteScheddName") or None)


def _on_schedd(reporter: Reporter, ad: Ad) -> Iterator[Reported]:
    named = {finding.fault: finding for finding in _named(ad)}
    for entry in entries_in(ad) if ad.get("MedicStatus") in ("Warning", "Critical") else ():
        finding = from_entry(entry)
        worst = named.pop(finding.fault, None)
        if worst and worst.cause == finding.cause and not finding.reason:  # the hook of an older release
            finding = replace(finding, reason=worst.reason, advice=worst.advice, severity=worst.severity)
        yield _from(reporter, finding)._replace(owners=owners_in(entry))
    yield from (_from(reporter, finding) for finding in named.values())


def _named(ad: Ad) -> Iterator[Finding]:
    """The worst fault in full, and the others by name."""
    if ad.get("MedicStatus") not in ("Warning", "Critical"):
        return
    if (worst := worst_in(ad)).fault:
        yield worst
    for fault in dict.fromkeys(safe(name, 60) for name in list_in(ad, "MedicFaults") if isinstance(name, str)):
        if fault and fault != worst.fault:
            yield Finding(fault, "", None, "", Advice(Who.ADMIN, ""))


def _slot(ad: Ad) -> Slot:
    idle, since = ad.get("Activity", "Idle") == "Idle", count_in(ad, "EnteredCurrentActivity") or 0
    return Slot(text_in(ad, "Name"), host_in(ad), count_in(ad, "Cpus") or 0, idle, since, count_in(ad, "GPUs") or 0)
