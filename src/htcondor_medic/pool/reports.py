"""Reads what the hooks have published: whose word can be trusted, and what each has seen.

Any daemon of the pool can put anything in its ad, so every value is checked for its type and made safe to quote.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.address import host_of
from htcondor_medic.model import Status
from htcondor_medic.text import printable, safe, shorten

_PUBLISHED = ("Status", "CheckedAt", "Unchecked", "Fault", "Faults", "Cause", "Reason", "Advice", "Since")
_SHARED = ("Name", "Machine", *(f"Medic{name}" for name in _PUBLISHED))
_USE = ("Cpus", "Activity", "EnteredCurrentActivity")
IDLE_SLOT_ATTRIBUTES = ("Name", "Machine", *_USE)
SLOT_ATTRIBUTES = (*_SHARED, *_USE, "RemoteScheddName")
SCHEDD_ATTRIBUTES = (*_SHARED, "MedicFindings", "MedicNumFindings", "MedicNumJobs", "TotalIdleJobs", "TotalRunningJobs")

_NAMES = ("Name", "Machine", "Host", "RemoteScheddName")
_LARGEST = 2**33
"""No count or Unix time is larger, and any such time can be printed as a date."""


@dataclass(frozen=True)
class PoolAds:
    schedds: Sequence[Ad] = ()
    slots: Sequence[Ad] = ()
    """One slot of each startd, and every slot that has a fault."""
    idle_slots: Sequence[Ad] = ()
    """The idle slots of the hosts that schedds complain of."""


class Sight(enum.Enum):
    """How well a daemon is watched. The members stand in order, from best to worst."""

    CHECKED = "checked"
    PARTIAL = "partial"
    STALE = "stale"
    NO_HOOKS = "no_hooks"


@dataclass(frozen=True)
class Witness:
    """A startd or a schedd."""

    daemon: str
    name: str
    host: str
    sight: Sight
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

    @property
    def key(self) -> str:
        return f"{self.daemon} {self.name}"

    @property
    def vouches(self) -> bool:
        """What its ad does not show is not there."""
        return self.sight is Sight.CHECKED and not self.unlisted


@dataclass(frozen=True)
class Slot:
    name: str
    host: str
    cores: int
    idle: bool
    idle_since: int


@dataclass(frozen=True)
class Sighting:
    """One fault as one witness reports it."""

    witness: Witness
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


@dataclass
class Testimony:
    witnesses: dict[str, Witness] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    idle_slots: dict[str, list[Slot]] = field(default_factory=dict)


def read(ads: PoolAds, group_by: str | None = None) -> Testimony:
    """The findings in a stale ad are old news, and are left out."""
    told = Testimony()
    for daemon, found, sightings in (("schedd", ads.schedds, _on_schedd), ("startd", ads.slots, _on_slot)):
        for ad in found:
            witness = _witness(daemon, ad, group_by)
            known = told.witnesses.setdefault(witness.key, witness)
            # The collector keeps the ad of a slot that has gone, so the newest pass speaks for the startd.
            if (witness.checked_at or 0) > (known.checked_at or 0):
                told.witnesses[witness.key] = witness
            if ad.get("MedicStatus") in ("Warning", "Critical"):
                told.sightings += sightings(witness, ad)
    for slot in map(_slot, ads.idle_slots):
        told.idle_slots.setdefault(slot.host, []).append(slot)
    return told


def hosts_complained_of(schedds: Sequence[Ad]) -> list[str]:
    return sorted({sighting.host for sighting in read(PoolAds(schedds)).sightings if sighting.host})


def _witness(daemon: str, ad: Ad, group_by: str | None) -> Witness:
    host, name, status = _host(ad), _text(ad, "Name"), ad.get("MedicStatus")
    unchecked = _text(ad, "MedicUnchecked", 700)
    if status is None:
        sight = Sight.NO_HOOKS
    elif status in ("Warning", "Critical"):
        if not _text(ad, "MedicFault") and not _listed(ad):
            unchecked = unchecked or f"its MedicStatus is {status}, but it names no fault"
        sight = Sight.PARTIAL if unchecked else Sight.CHECKED
    elif status == "OK":
        sight = Sight.PARTIAL if unchecked else Sight.CHECKED
    else:  # a fault outranks what is unchecked, so only staleness makes an ad with a fault Unknown
        sight = Sight.PARTIAL if unchecked and "MedicFault" not in ad else Sight.STALE
    return Witness(
        daemon,
        (name if daemon == "schedd" else name.partition("@")[2]) or host,
        host,
        sight,
        checked_at=_number(ad, "MedicCheckedAt"),
        unchecked=unchecked,
        section=safe(str(ad[group_by]), 80) if group_by and group_by in ad else None,
        unlisted=0 if sight is Sight.STALE else max(0, (_number(ad, "MedicNumFindings") or 0) - len(_listed(ad))),
        jobs=_number(ad, "MedicNumJobs"),
        busy=(_number(ad, "TotalIdleJobs"), _number(ad, "TotalRunningJobs")) != (0, 0),
    )


def _on_slot(witness: Witness, ad: Ad) -> Iterator[Sighting]:
    for sighting in _named(witness, ad):
        claimant = _text(ad, "RemoteScheddName") if sighting.fault == "OrphanedClaim" else ""
        yield replace(sighting, host=witness.host, schedd=claimant or None, slot=_slot(ad))


def _on_schedd(witness: Witness, ad: Ad) -> Iterator[Sighting]:
    named = {sighting.fault: replace(sighting, schedd=witness.name) for sighting in _named(witness, ad)}
    for entry in _listed(ad):
        fault, cause = _text(entry, "Fault", 60), _text(entry, "Cause", 60) or "Unknown"
        about = named.pop(fault, None)  # the list starts with the worst, whose words the ad has
        if about is None or about.cause != cause:
            about = Sighting(witness, fault, cause, None, witness.name)
        host = _text(entry, "Host").lower() or None
        yield replace(about, host=host, since=_number(entry, "Since"), jobs=_number(entry, "Jobs") or 0)
    yield from named.values()


def _named(witness: Witness, ad: Ad) -> Iterator[Sighting]:
    """The worst fault in full, and the others by name."""
    if worst := _text(ad, "MedicFault", 60):
        yield Sighting(
            witness,
            worst,
            _text(ad, "MedicCause", 60) or "Unknown",
            host=None,
            schedd=None,
            severity=Status(ad["MedicStatus"]),
            since=_number(ad, "MedicSince"),
            reason=_text(ad, "MedicReason", 700),
            advice=_text(ad, "MedicAdvice", 700),
        )
    for fault in dict.fromkeys(safe(name, 60) for name in _list(ad, "MedicFaults") if isinstance(name, str)):
        if fault and fault != worst:
            yield Sighting(witness, fault, None, None, None)


def _slot(ad: Ad) -> Slot:
    idle, since = ad.get("Activity", "Idle") == "Idle", _number(ad, "EnteredCurrentActivity") or 0
    return Slot(_text(ad, "Name"), _host(ad), _number(ad, "Cpus") or 0, idle, since)


def _listed(ad: Ad) -> list[Ad]:
    """The entries of `MedicFindings` that name a fault."""
    return [entry for entry in _list(ad, "MedicFindings") if isinstance(entry, dict) and _text(entry, "Fault")]


def _list(ad: Ad, name: str) -> list[object]:
    return value if isinstance(value := ad.get(name), list) else []


def _host(ad: Ad) -> str:
    return _text(ad, "Machine").lower() or host_of(_text(ad, "Name")) or "(unnamed)"


def _text(ad: Ad, name: str, limit: int = 200) -> str:
    if not isinstance(value := ad.get(name), str):
        return ""
    # A name is no secret, and redaction would make one host of all whose names are long runs of hex digits.
    return shorten(printable(value), limit) if name in _NAMES else safe(value, limit)


def _number(ad: Ad, name: str) -> int | None:
    value = ad.get(name)
    return int(value) if isinstance(value, (int, float)) and 0 <= value < _LARGEST else None
