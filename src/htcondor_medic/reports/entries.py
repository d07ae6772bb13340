"""A finding as a nested ad: an entry of `MedicFindings` or of `MedicEnded`, whoever publishes it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping

from htcondor_medic.attributes import Ad, ads_in, count_in, list_in, string, text_in
from htcondor_medic.condor.classads import MAX_TEXT, literal, plain
from htcondor_medic.model import Advice, Finding, Machine, Status, Who
from htcondor_medic.text import safe_name

MAX_ENTRIES = 50
_MOST_NAMES, _MOST_OWNERS = 20, 10
"""How many of its slots, and of its jobs' owners, an entry names."""


def as_published(advice: Advice) -> Advice:
    """Its command is left out unless an ad can hold it unchanged."""
    return advice if plain(str(advice)) == str(advice) else advice._replace(commands=())


def to_entry(finding: Finding, owners: Mapping[str, int] = {}) -> dict[str, object]:
    """`owners` has how many of its jobs each owner has."""
    advice = as_published(finding.advice)
    entry = {
        "Fault": finding.fault,
        "Cause": finding.cause,
        "Severity": finding.severity.value,
        "Host": finding.host,
        "Daemon": finding.daemon,
        "Schedd": finding.schedd,
        "Site": finding.site,
        "Since": finding.since,
        "Reason": plain(finding.reason),
        "Who": advice.who.value,
        "Advice": plain(str(advice)),
        "Command": advice.command,
        "Silenced": finding.silenced,
        "Slots": list(finding.slots[:_MOST_NAMES]),
        "Machines": [{"Name": one.name, "Cpus": one.cores, "GPUs": one.gpus} for one in finding.machines],
        "Owners": [{"Name": plain(name), "Jobs": jobs} for name, jobs in Counter(owners).most_common(_MOST_OWNERS)],
    }
    return {**{name: value for name, value in entry.items() if value}, "Jobs": finding.job_count}


def from_entry(entry: Ad) -> Finding:
    """The inverse of `to_entry`.

    Any daemon can put anything in its ad, so each value is checked and made safe to quote.
    """
    who = next((who for who in Who if who.value == entry.get("Who")), Who.ADMIN)
    return Finding(
        text_in(entry, "Fault", 60),
        text_in(entry, "Cause", 60) or "Unknown",
        text_in(entry, "Host").lower() or None,
        text_in(entry, "Reason", MAX_TEXT),
        Advice.parse(who, text_in(entry, "Advice", MAX_TEXT), string(entry, "Command")),
        daemon=text_in(entry, "Daemon", 60) or None,
        severity=Status.CRITICAL if entry.get("Severity") == Status.CRITICAL.value else Status.WARNING,
        schedd=text_in(entry, "Schedd") or None,
        slots=tuple(safe_name(name) for name in list_in(entry, "Slots") if isinstance(name, str)),
        unlisted_jobs=count_in(entry, "Jobs") or 0,
        machines=tuple(
            Machine(text_in(one, "Name"), count_in(one, "Cpus") or 0, count_in(one, "GPUs") or 0)
            for one in ads_in(entry, "Machines")
        ),
        site=text_in(entry, "Site") or None,
        since=count_in(entry, "Since") or None,
    )


def owners_in(entry: Ad) -> dict[str, int]:
    return {text_in(one, "Name", 80): count_in(one, "Jobs") or 0 for one in ads_in(entry, "Owners")[:_MOST_OWNERS]}


def entries_in(ad: Ad, name: str = "MedicFindings") -> list[Ad]:
    """Those that name a fault."""
    return [entry for entry in ads_in(ad, name) if text_in(entry, "Fault")]


def worst_in(ad: Ad) -> Finding:
    """The finding that a slot or a schedd has in `MedicFault` and the attributes beside it. It names no place."""
    names = {"Severity": "Status", **{name: name for name in ("Fault", "Cause", "Reason", "Advice", "Since")}}
    return from_entry({key: ad.get(f"Medic{name}") for key, name in names.items()})


def fitted(entries: Iterable[Ad], most_bytes: int) -> list[Ad]:
    """The first entries, as many as fit in so many bytes."""
    entries = list(entries)[:MAX_ENTRIES]
    sizes = itertools.accumulate(len(literal(entry)) + 2 for entry in entries)
    return [entry for entry, size in zip(entries, sizes) if size <= most_bytes]
