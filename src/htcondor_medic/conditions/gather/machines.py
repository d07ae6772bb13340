"""Reads the pool's slots, and matches the idle jobs against them. Dynamic slots are never read."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import classad2

from htcondor_medic.conditions.analysis.fit import fit_of
from htcondor_medic.conditions.analysis.results import Fit
from htcondor_medic.conditions.analysis.slot_table import Row, SlotTable, as_row
from htcondor_medic.conditions.analysis.slots import STATE, Slots, resources_of
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.clauses import other_references

SAMPLE = 50
"""So many slots are read whole, to learn which attributes matter."""
MAX_SLOTS = 5000
MAX_MACHINES = 10_000
MAX_OF_A_SORT = 1000

_NOT_DYNAMIC = "DynamicSlot isnt true"
_SORT = 'strcat(SlotTypeID, " ", Cpus, " ", Memory)'
_MAX_ROUNDS = 3


class Machines(NamedTuple):
    fits: dict[str, Fit]
    """By job id."""
    total: int
    slots_read: int
    has_pilots: bool
    is_complete: bool


def match_jobs(source: Source, to_match: Sequence[tuple[str, Sequence[str]]]) -> Machines:
    jobs = [(classad2.ClassAd(text), ids) for text, ids in to_match]
    reason_of_health = source.config.get("MEDIC_NODE_REASON") or "NODE_STATUS"
    whole = source.tools.json_ads("Startd", (), _NOT_DYNAMIC, source.collector, SAMPLE)
    sample, attribute_names = list(map(as_row, whole)), {name for ad in whole for name in ad}
    ads, is_complete = sample, True
    if len(sample) == SAMPLE:
        wanted = {name for job, _ in jobs for name in _referred_to(job)}
        with contextlib.suppress(Exception):  # the site's expression does not parse
            wanted.update(other_references(classad2.ClassAd(), classad2.ExprTree(reason_of_health)))
        ads, is_complete = _read_large_pool(source, sample, wanted)
    slots = Slots(ads, attribute_names, reason_of_health)
    fits = {}
    for job, ids in jobs:
        fits.update(dict.fromkeys(ids, fit_of(job, slots)))
    return Machines(fits, slots.count_hosts(slots.now.everything), len(ads), slots.has_pilots, is_complete)


def _referred_to(job: Any) -> list[str]:
    """The slots' attributes that a job's requests and requirements refer to."""
    names = [name for name in job if name.lower().startswith("request") or name.lower() == "requirements"]
    return ["DedicatedScheduler", *(other for name in names for other in other_references(job, job.lookup(name)))]


def _read_large_pool(source: Source, sample: Sequence[Row], wanted: set[str]) -> tuple[list[Row], bool]:
    """Only the attributes that matter. A slot outside the sample may show that more of them do."""
    names = {name.lower() for name in (*STATE, *wanted, "Requirements", "Start", "SlotID", "SlotTypeID", "Memory")}
    names |= _needed_by(sample, names)
    for _ in range(_MAX_ROUNDS):
        ads, is_complete = _read_every_sort(source, sorted(names))
        if not (more := _needed_by(ads, names) - names):
            break
        names |= more
        ads.clear()
    else:
        ads, is_complete = _read_every_sort(source, sorted(names))[0], False
    # The properties of each GPU are in an attribute that is named after it, so no projection can ask for them.
    for resource in (name[len("available") :] for name in names if name.startswith("available")):
        whole = _read(source, (), f"{_NOT_DYNAMIC} && TotalSlot{resource} > 0", MAX_OF_A_SORT)
        ads, is_complete = _by_name([*ads, *whole]), is_complete and len(whole) < MAX_OF_A_SORT
    return ads, is_complete


def _needed_by(ads: Sequence[Row], names: set[str]) -> set[str]:
    """The slots' resources, and all that their policies refer to."""
    sizes = {f"{prefix}{name}" for name in resources_of(ads) for prefix in ("", "TotalSlot", "Child", "Consumption")}
    expressions = [name for name in names if not name.startswith(("available", "child"))]
    return {name.lower() for name in sizes} | SlotTable(ads).with_references(expressions) - {"withinresourcelimits"}


def _read_every_sort(source: Source, attributes: Sequence[str]) -> tuple[list[Row], bool]:
    """Where there are too many static slots: each machine's first, some free ones, and some of every other size."""
    ads = _read(source, attributes, _NOT_DYNAMIC, MAX_SLOTS)
    if len(ads) < MAX_SLOTS:
        return ads, True
    ads.clear()
    firsts = _read(source, attributes, f"{_NOT_DYNAMIC} && (PartitionableSlot is true || SlotID == 1)", MAX_MACHINES)
    static = f"{_NOT_DYNAMIC} && PartitionableSlot isnt true"
    ads = _by_name([*firsts, *_read(source, attributes, f'State != "Claimed" && {static}', MAX_OF_A_SORT)])
    for _ in range(_MAX_ROUNDS):
        sorts = sorted({f"{ad.get('slottypeid')} {ad.get('cpus')} {ad.get('memory')}" for ad in ads})
        others = _read(source, attributes, f"{static} && !member({_SORT}, {quote(sorts)})", MAX_OF_A_SORT)
        ads += others
        if len(others) < MAX_OF_A_SORT:
            return ads, len(firsts) < MAX_MACHINES
    return ads, False


def _by_name(ads: Iterable[Row]) -> list[Row]:
    return list({str(ad.get("name")): ad for ad in ads}.values())


def _read(source: Source, attributes: Sequence[str], constraint: str, limit: int) -> list[Row]:
    return list(map(as_row, source.tools.json_ads("Startd", attributes, constraint, source.collector, limit)))
