"""Reads what the hooks have published: which daemons have been checked, and what each has found."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from htcondor_medic.attributes import OF_ACTIONS, Ad
from htcondor_medic.model import Status, Unchecked
from htcondor_medic.pool.values import host_in, list_in, number_in, text_in
from htcondor_medic.text import counted, safe, some

_PUBLISHED = ("Status", "CheckedAt", "Unchecked", "Fault", "Faults", "Cause", "Reason", "Advice", "Since")
_SHARED = ("Name", "Machine", *(f"Medic{name}" for name in _PUBLISHED), *OF_ACTIONS)
_USE = ("Cpus", "GPUs", "Activity", "EnteredCurrentActivity")
IDLE_SLOT_ATTRIBUTES = ("Name", "Machine", *_USE)
SLOT_ATTRIBUTES = (*_SHARED, *_USE, "RemoteScheddName")
SCHEDD_ATTRIBUTES = (*_SHARED, "MedicFindings", "MedicNumFindings", "MedicNumJobs", "TotalIdleJobs", "TotalRunningJobs")


@dataclass(frozen=True)
class PoolAds:
    schedds: Sequence[Ad] = ()
    slots: Sequence[Ad] = ()
    """One slot of each startd, and every slot that has a fault."""
    idle_slots: Sequence[Ad] = ()
    """The idle slots of the hosts that schedds complain of."""
    first_slots: Sequence[Ad] | None = None
    """One for each startd that is no pilot, if they were asked for."""


class Coverage(enum.Enum):
    """How well a daemon is watched. The members stand in order, from best to worst."""

    CHECKED = "checked"
    PARTIAL = "partial"
    STALE = "stale"
    NO_HOOKS = "no_hooks"


_NO_RECENT_CHECK = "the hook has stopped, or the daemon is hung or gone. Run condor_medic check there"
_NOT_INSTALLED = "run condor_medic install there, or leave them out with --expect"
_NOT_RESTARTED = (
    "a schedd starts its hook only when it restarts. If condor_medic is installed there, run condor_restart -daemon"
    " schedd; if it is not, install it first"
)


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


@dataclass(frozen=True)
class ReportedFault:
    """One fault as one reporter reports it."""

    reporter: Reporter
    fault: str
    cause: str | None
    """None where a worse fault hides it: an ad gives the details of its worst alone."""
    host: str | None
    schedd: str | None
    severity: Status = Status.WARNING
    since: int | None = None
    reason: str = ""
    advice: str = ""
    jobs: int = 0
    slot: Slot | None = None
    claimed_by: str | None = None
    """The schedd that has claimed the slot."""


@dataclass
class PoolReports:
    reporters: dict[str, Reporter] = field(default_factory=dict)
    reports: list[ReportedFault] = field(default_factory=list)
    idle_slots: dict[str, list[Slot]] = field(default_factory=dict)

    def not_checked(self, excused: Callable[[str], bool] = lambda host: False) -> Iterator[Unchecked]:
        reporters = sorted(self.reporters.values(), key=lambda reporter: reporter.key)
        if not reporters:
            yield Unchecked(
                "the pool", "the collector has no ad of a schedd or a slot that has hooks or should have them"
            )
        reporters = [reporter for reporter in reporters if not reporter.is_complete and not excused(reporter.host)]
        if stale := sorted({one.host for one in reporters if one.coverage is Coverage.STALE}):
            yield Unchecked(f"{counted(len(stale), 'host')} with no recent check", _step_for(stale, _NO_RECENT_CHECK))
        if bare := [one for one in reporters if one.coverage is Coverage.NO_HOOKS]:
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
                f"a schedd's ad lists only its worst few. Run condor_medic check on {some([one.host for one in full])}",
            )


def _step_for(hosts: list[str], step: str) -> str:
    return f"{some(hosts, 6)}: {step}" if hosts else ""


def read(ads: PoolAds, group_by: str | None = None) -> PoolReports:
    """The findings in a stale ad are out of date, and are left out."""
    pool = PoolReports()
    for daemon, found, reports in (("schedd", ads.schedds, _on_schedd), ("startd", ads.slots, _on_slot)):
        for ad in found:
            reporter = _reporter(daemon, ad, group_by)
            known = pool.reporters.setdefault(reporter.key, reporter)
            # The collector keeps the ad of a slot that has gone, so the newest pass speaks for the startd.
            if (reporter.checked_at or 0) > (known.checked_at or 0):
                pool.reporters[reporter.key] = reporter
            if ad.get("MedicStatus") in ("Warning", "Critical"):
                pool.reports += reports(reporter, ad)
    for slot in map(_slot, ads.idle_slots):
        pool.idle_slots.setdefault(slot.host, []).append(slot)
    return pool


def hosts_with_findings(schedds: Sequence[Ad]) -> list[str]:
    return sorted({reported.host for reported in read(PoolAds(schedds)).reports if reported.host})


def _reporter(daemon: str, ad: Ad, group_by: str | None) -> Reporter:
    host, name, status = host_in(ad), text_in(ad, "Name"), ad.get("MedicStatus")
    unchecked, acted_at = text_in(ad, "MedicUnchecked", 700), number_in(ad, "MedicLastActionTime")
    if status is None:
        coverage = Coverage.NO_HOOKS
    elif status in ("Warning", "Critical"):
        if not text_in(ad, "MedicFault") and not _listed(ad):
            unchecked = unchecked or f"its MedicStatus is {status}, but it names no fault"
        coverage = Coverage.PARTIAL if unchecked else Coverage.CHECKED
    elif status == "OK":
        coverage = Coverage.PARTIAL if unchecked else Coverage.CHECKED
    else:  # a fault outranks what is unchecked, so only staleness makes an ad with a fault Unknown
        coverage = Coverage.PARTIAL if unchecked and "MedicFault" not in ad else Coverage.STALE
    return Reporter(
        daemon,
        (name if daemon == "schedd" else name.partition("@")[2]) or host,
        host,
        coverage,
        checked_at=number_in(ad, "MedicCheckedAt"),
        unchecked=unchecked,
        section=safe(str(ad[group_by]), 80) if group_by and group_by in ad else None,
        unlisted=0
        if coverage is Coverage.STALE
        else max(0, (number_in(ad, "MedicNumFindings") or 0) - len(_listed(ad))),
        jobs=number_in(ad, "MedicNumJobs"),
        busy=(number_in(ad, "TotalIdleJobs"), number_in(ad, "TotalRunningJobs")) != (0, 0),
        last_action=(acted_at, text_in(ad, "MedicLastAction", 300)) if acted_at else None,
    )


def _on_slot(reporter: Reporter, ad: Ad) -> Iterator[ReportedFault]:
    for reported in _named(reporter, ad):
        yield replace(reported, host=reporter.host, slot=_slot(ad), claimed_by=text_in(ad, "RemoteScheddName") or None)


def _on_schedd(reporter: Reporter, ad: Ad) -> Iterator[ReportedFault]:
    named = {reported.fault: replace(reported, schedd=reporter.name) for reported in _named(reporter, ad)}
    for entry in _listed(ad):
        fault, cause = text_in(entry, "Fault", 60), text_in(entry, "Cause", 60) or "Unknown"
        about = named.pop(fault, None)  # the list starts with the worst, whose words the ad has
        if about is None or about.cause != cause:
            about = ReportedFault(reporter, fault, cause, None, reporter.name)
        host = text_in(entry, "Host").lower() or None
        yield replace(about, host=host, since=number_in(entry, "Since"), jobs=number_in(entry, "Jobs") or 0)
    yield from named.values()


def _named(reporter: Reporter, ad: Ad) -> Iterator[ReportedFault]:
    """The worst fault in full, and the others by name."""
    if worst := text_in(ad, "MedicFault", 60):
        yield ReportedFault(
            reporter,
            worst,
            text_in(ad, "MedicCause", 60) or "Unknown",
            host=None,
            schedd=None,
            severity=Status(ad["MedicStatus"]),
            since=number_in(ad, "MedicSince"),
            reason=text_in(ad, "MedicReason", 700),
            advice=text_in(ad, "MedicAdvice", 700),
        )
    for fault in dict.fromkeys(safe(name, 60) for name in list_in(ad, "MedicFaults") if isinstance(name, str)):
        if fault and fault != worst:
            yield ReportedFault(reporter, fault, None, None, None)


def _slot(ad: Ad) -> Slot:
    idle, since = ad.get("Activity", "Idle") == "Idle", number_in(ad, "EnteredCurrentActivity") or 0
    return Slot(text_in(ad, "Name"), host_in(ad), number_in(ad, "Cpus") or 0, idle, since, number_in(ad, "GPUs") or 0)


def _listed(ad: Ad) -> list[Ad]:
    """The entries of `MedicFindings` that name a fault."""
    return [entry for entry in list_in(ad, "MedicFindings") if isinstance(entry, dict) and text_in(entry, "Fault")]
