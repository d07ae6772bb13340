"""Reads the pool's slots, and matches the idle jobs against them. Dynamic slots are never read."""

from __future__ import annotations

import contextlib
import functools
import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from htcondor_medic.attributes import Ad, job_id, string
from htcondor_medic.conditions.analysis.fit import fit_of
from htcondor_medic.conditions.analysis.job import Job, words_of
from htcondor_medic.conditions.analysis.results import Fit, Refusal, Unmet
from htcondor_medic.conditions.analysis.slot_table import Row, as_row, expressions_in, text_in
from htcondor_medic.conditions.analysis.slots import STATE, SlotFaults, Slots, resources_of
from htcondor_medic.conditions.facts import Ahead
from htcondor_medic.conditions.gather.ahead import (
    Earlier,
    count_ahead,
    few_clusters,
    read_earlier,
    read_offered,
    takers,
)
from htcondor_medic.conditions.gather.jobs import Jobs, Kinds
from htcondor_medic.conditions.gather.queue import history_options, read_transforms
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.clauses import reads
from htcondor_medic.condor.deadline import gather, started
from htcondor_medic.condor.expressions import as_one_term
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Reach
from htcondor_medic.settings import NODE_REASON

SAMPLE = 50
"""So many slots are read whole, to learn which attributes matter."""
MAX_SLOTS = 10_000
MAX_OF_A_SORT = 1000

_NOT_DYNAMIC = "DynamicSlot isnt true"
_SORT = 'strcat(SlotTypeID, " ", Cpus, " ", Memory)'
_OF_THE_JOB = re.compile(r"(?i)\bTARGET\.\w+")
_MAX_ROUNDS = 3
_OFFERED, _AHEAD_SECONDS = "offered", 20
_UNREADABLE = (Exception,)
"""The bindings raise many kinds of error over a strange ad. That job is then not checked, and the others still are."""
_MAX_HISTORY_SEARCHES, _HISTORY_SCANNED, _MAX_LIKE_JOBS, _LATELY = 3, 1000, 50, 2 * 86400


class Machines(NamedTuple):
    fits: dict[str, Fit]
    """By job id."""
    total: int
    slots_read: int
    has_pilots: bool
    is_complete: bool
    ahead: dict[str, Ahead]
    """By job id."""
    largest: dict[str, float]
    """In a pool with pilots: the most that a slot has of each resource, by its name in lower case."""
    offered: Jobs
    """Those that the schedd offers instead of the jobs that were asked about. They have fits too."""


def match_jobs(source: Source, to_match: Kinds, asked: Sequence[Ad] = (), *, in_full: bool = False) -> Machines:
    """Reads the slots, and matches each job against them. `in_full`, every job gets its groups of machines.

    If someone has `asked` about jobs that some machine takes, the jobs ahead of those are read too. Where the first
    few slots already show that this is so, the schedd is asked while the other slots are read.
    """
    jobs, clusters = _parsed(to_match), few_clusters(asked)
    whole = {name: job for job, ids in jobs for name in ids}
    calls: dict[str, Callable[[], Any]] = {_OFFERED: partial(read_offered, source, asked)}
    calls.update({job_id(first): partial(read_earlier, source, first) for first, *_ in clusters})
    sample = source.samples.get(source.collector) or read_sample(source)
    early = calls if _takes_any(sample, [whole[name] for name in calls if name in whole]) else {}
    with started(_AHEAD_SECONDS, early) as result_of:
        slots, is_complete = _read_slots(source, sample, _wanted_by(jobs))
        fits = _fits(source, jobs, slots, in_full)
        is_taken = any(fits.get(job_id(job), Fit()).willing for job in asked)
        read = {key: result_of(key) for key in early} or gather(_AHEAD_SECONDS, calls if is_taken else {})
    offered, ahead = found if isinstance(found := read.get(_OFFERED), Jobs) else Jobs(), {}
    if others := _parsed(offered.to_match):
        if len(sample) == SAMPLE and not all(map(slots.now.has, _wanted_by(others) - _wanted_by(jobs))):
            slots, _ = _read_slots(source, sample, _wanted_by([*jobs, *others]))
        fits.update(_fits(source, others, slots, in_full=False))
    for alike in clusters:
        name = job_id(alike[0])
        if fits.get(name, Fit()).in_use and isinstance(earlier := read.get(name), Earlier):
            with contextlib.suppress(*_UNREADABLE):
                ahead.update(dict.fromkeys(map(job_id, alike), count_ahead(alike[0], whole[name], earlier, slots)))
    hosts = len(slots.hosts(slots.now.everything))
    resources = slots.resources if slots.has_pilots and hosts else ()
    largest = {name.lower(): slots.empty.largest(name, slots.now.everything) for name in resources}
    return Machines(fits, hosts, len(slots.now.rows), slots.has_pilots, is_complete, ahead, largest, offered)


def read_sample(source: Source) -> list[Row]:
    return source.tools.json_ads("Startd", (), _NOT_DYNAMIC, source.collector, SAMPLE)


def _takes_any(sample: Sequence[Row], jobs: Sequence[Job]) -> bool:
    with contextlib.suppress(*_UNREADABLE):
        return any(takers(job, Slots(list(map(as_row, sample)))) for job in jobs)
    return False


def _parsed(kinds: Kinds) -> list[tuple[Job, Sequence[str]]]:
    jobs = []
    for text, ids in kinds:
        with contextlib.suppress(*_UNREADABLE):
            jobs.append((Job(text), ids))
    return jobs


def _fits(source: Source, jobs: Sequence[tuple[Job, Sequence[str]]], slots: Slots, in_full: bool) -> dict[str, Fit]:
    transforms = functools.cache(partial(read_transforms, source))
    fits, searches = {}, _MAX_HISTORY_SEARCHES
    for job, ids in jobs:
        with contextlib.suppress(*_UNREADABLE):
            fit = fit_of(job, slots, transforms, in_full=in_full)
            if fit.obstacle and searches and not slots.has_pilots:
                searches -= 1
                fit = (
                    fit_of(job, slots, transforms, ran_on) if (ran_on := _where_its_like_ran(source, job, fit)) else fit
                )
            fits.update(dict.fromkeys(ids, fit))
    return fits


def _read_slots(source: Source, sample: Sequence[Row], wanted: set[str]) -> tuple[Slots, bool]:
    """The slots, with at least these attributes, and whether all sorts of slot were read."""
    why = as_one_term(source.config.get(NODE_REASON.name) or "NODE_STATUS") or "undefined"
    rows, is_complete = list(map(as_row, sample)), True
    if len(rows) == SAMPLE:
        rows, is_complete = _read_large_pool(source, rows, wanted | words_of(why))
    faults = slot_faults() if any("medicfault" in row and row["medicfault"] for row in rows) else None
    heard_since = time.time() - 2 * source.config.number("UPDATE_INTERVAL", 300) - 30
    return Slots(rows, {name for ad in sample for name in ad}, faults, why, heard_since), is_complete


def slot_faults() -> SlotFaults:
    """The faults that close a slot or fill its disk. Their table is slow to import, and seldom needed."""
    from htcondor_medic.faults.catalog import names_with

    return SlotFaults(names_with(Reach.CLOSED_HOST), names_with(Reach.FULL_DISK))


def _wanted_by(jobs: Iterable[tuple[Job, object]]) -> set[str]:
    """The slots' attributes that the jobs' requests and requirements refer to, in lower case."""
    wanted = {"dedicatedscheduler"}
    for job, _ in jobs:
        texts = (job.text(name) for name in job.names if name.startswith("request") or name == "requirements")
        with contextlib.suppress(*_UNREADABLE):
            wanted.update(name.lower() for text in texts if not text.isdecimal() for name in reads(text, job.ad).other)
    return wanted


def _where_its_like_ran(source: Source, job: Job, fit: Fit) -> set[str]:
    """The hosts of its owner's latest good jobs that asked for no less, and did not differ in what refuses this one."""
    obstacles = [one for group in fit.groups for one in group.obstacles]
    names = {name for one in obstacles if isinstance(one, Refusal) for name in (way.attribute for way in one.ways)}
    names |= {name for one in obstacles if isinstance(one, Unmet) for name in one.own_values}
    sizes = {name for key, name in job.names.items() if key.startswith("request") and job.number(name) is not None}
    gpus = (name for key, name in job.names.items() if key.startswith(("gpusmin", "gpusmax")))
    terms = [f"{name} >= {quote(job.number(name))}" for name in sorted(sizes)]
    terms += [f"{name} =?= {quote(job.value(name))}" for name in sorted({"Owner", *gpus, *names - sizes})]
    constraint = " && ".join([*terms, "ExitCode =?= 0", f"CompletionDate > time() - {_LATELY}"])
    same = ("Requirements", "RequireGPUs")
    with contextlib.suppress(MedicError):  # the machines' own ads still give an answer
        options = [*history_options(source), "-scanlimit", str(_HISTORY_SCANNED)]
        ads = map(as_row, source.tools.history(("LastRemoteHost", *same), constraint, _MAX_LIKE_JOBS, *options))
        alike = (ad for ad in ads if all((text_in(ad.get(name.lower())) or "") == job.text(name) for name in same))
        return {host for ad in alike if (host := host_of(string(ad, "lastremotehost")))}
    return set()


def _read_large_pool(source: Source, sample: Sequence[Row], wanted: set[str]) -> tuple[list[Row], bool]:
    """Reads the slots of a pool that is larger than the sample.

    Only the attributes that matter. A slot outside the sample may show that more of them do, and then those are added.
    """
    names = {name.lower() for name in (*STATE, *wanted, "Requirements", "Start", "SlotID", "SlotTypeID", "Memory")}
    names |= {"offlinegpus", "assignedgpus"}
    names |= _needed_by(sample, names)
    ads, queries, is_complete = _read_every_sort(source, sorted(names))
    for _ in range(_MAX_ROUNDS):
        if not (more := _needed_by(ads, names) - names):
            break
        names |= more
        added = {row.get("name"): row for query in queries for row in _read(source, ["name", *more], *query)}
        ads = [{**ad, **added[ad.get("name")]} for ad in ads if ad.get("name") in added]
    else:
        is_complete = False
    # The properties of each GPU are in an attribute that is named after it, so no projection can ask for them.
    for resource in (name.removeprefix("available") for name in names if name.startswith("available")):
        whole = _read(source, (), f"{_NOT_DYNAMIC} && TotalSlot{resource} > 0", MAX_OF_A_SORT)
        ads, is_complete = _by_name([*ads, *whole]), is_complete and len(whole) < MAX_OF_A_SORT
    return ads, is_complete


def _needed_by(ads: Sequence[Row], names: set[str]) -> set[str]:
    """The slots' resources, and all of their own attributes that their policies may refer to."""
    resources = {*resources_of(ads), "GPUs"}  # a sample seldom has a machine with GPUs
    sizes = {f"{prefix}{name}" for name in resources for prefix in ("", "TotalSlot", "Child", "Consumption")}
    found, new = set[str](), names
    while new:
        found |= new
        # Of WithinResourceLimits, only the clauses about the job are used.
        followed = (name for name in new if not name.startswith(("available", "child", "withinresourcelimits")))
        texts = (text for name in followed for text in expressions_in([ad.get(name) for ad in ads]))
        new = {word for text in texts for word in words_of(_OF_THE_JOB.sub("true", text))} - found
    return {name.lower() for name in sizes} | found


def _read_every_sort(source: Source, attributes: Sequence[str]) -> tuple[list[Row], list[tuple[str, int]], bool]:
    """Reads the slots. Gives them, the constraint and limit of each query, and whether every sort of slot was read.

    Where there are too many static slots, it reads each machine's first, some free ones, and some of every other size.
    """
    queries = []

    def read(constraint: str, limit: int) -> list[Row]:
        queries.append((constraint, limit))
        return _read(source, attributes, constraint, limit)

    if len(ads := read(_NOT_DYNAMIC, MAX_SLOTS)) < MAX_SLOTS:
        return ads, queries, True
    ads.clear()
    queries.clear()
    firsts = read(f"{_NOT_DYNAMIC} && (PartitionableSlot is true || SlotID == 1)", MAX_SLOTS)
    static = f"{_NOT_DYNAMIC} && PartitionableSlot isnt true"
    ads = _by_name([*firsts, *read(f'State != "Claimed" && {static}', MAX_OF_A_SORT)])
    for _ in range(_MAX_ROUNDS):
        sorts = sorted({f"{ad.get('slottypeid')} {ad.get('cpus')} {ad.get('memory')}" for ad in ads})
        ads += (others := read(f"{static} && !member({_SORT}, {quote(sorts)})", MAX_OF_A_SORT))
        if len(others) < MAX_OF_A_SORT:
            return ads, queries, len(firsts) < MAX_SLOTS
    return ads, queries, False


def _by_name(ads: Iterable[Row]) -> list[Row]:
    return list({str(ad.get("name")): ad for ad in ads}.values())


def _read(source: Source, attributes: Sequence[str], constraint: str, limit: int) -> list[Row]:
    return list(map(as_row, source.tools.json_ads("Startd", attributes, constraint, source.collector, limit)))
