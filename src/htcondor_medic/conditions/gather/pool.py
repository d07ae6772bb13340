"""What the collector and the negotiator say about matchmaking."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from htcondor_medic.attributes import FIRST_SLOT, OF_FINDINGS, Ad, number, string
from htcondor_medic.conditions.facts import Usage
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.job_ad import concurrency_limits
from htcondor_medic.conditions.rules.faults import finding_on_slot
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Kind
from htcondor_medic.condor.collectors import age_of
from htcondor_medic.condor.deadline import attempt, gather
from htcondor_medic.errors import MedicError
from htcondor_medic.facts.matchmaking import Matchmaking, longest_cycle
from htcondor_medic.model import Finding, Reach
from htcondor_medic.text import safe_name

_END, _PERIOD, _DURATION, _FAILED = (
    f"LastNegotiationCycle{name}0" for name in ("End", "Period", "Duration", "SubmittersFailed")
)
_NEGOTIATOR = ("MyAddress", "Machine", _END, _PERIOD, _DURATION, _FAILED)
_ACCOUNTING = (
    *("Name", "IsAccountingGroup", "AccountingGroup", "Priority", "Ceiling", "WeightedResourcesUsed"),
    *("EffectiveQuota", "SubtreeQuota", "SurplusPolicy", "LastHeardFrom"),
)
_NEGOTIATOR_ANSWERS_WITHIN = 2
"""A negotiator answers nothing during a cycle, and that is not worth waiting for."""
_MAX_LIMITS = 10
_MAX_STARTS = 5000


class CentralManager(NamedTuple):
    matchmaking: Matchmaking
    negotiator_address: str
    negotiator_host: str
    accounting: dict[str, Ad]
    lists_schedd: bool
    collector_age: float


def read_central_manager(source: Source) -> CentralManager:
    """Reads the state of matchmaking, and the accounts.

    The collector's copy of a negotiator's ad is minutes old, but each cycle ends by sending the accounting ads.
    """
    negotiators = sorted(_negotiators(source), key=lambda ad: -number(ad, _END))
    negotiator, failed = negotiators[0] if negotiators else {}, set()
    address, answers = string(negotiator, "MyAddress"), False
    ask = partial(source.client.ads, "Negotiator", _NEGOTIATOR, at=address)
    if address and (answer := attempt(_NEGOTIATOR_ANSWERS_WITHIN, ask)) and not isinstance(answer, MedicError):
        negotiator, answers = answer[0], True
        failed = _only_here(source, re.findall(r"[^\s,]+", string(negotiator, _FAILED)))
    accounting = _ads(source, "Accounting", _ACCOUNTING)
    is_listed = bool(_ads(source, "Schedd", ["Name"], f"Name == {quote(source.schedd.name)}"))

    # The accounting ads carry the collector's clock, which is the negotiator's too unless they are on two hosts.
    last_cycle = max([number(negotiator, _END), *(number(ad, "LastHeardFrom") for ad in accounting)])
    interval = source.config.number("NEGOTIATOR_INTERVAL", 60)
    cycle = max(interval, number(negotiator, _DURATION) + source.config.number("NEGOTIATOR_CYCLE_DELAY", 20))
    cycle = max(cycle, min(number(negotiator, _PERIOD), 10 * cycle))
    matchmaking = Matchmaking(bool(negotiators), min(last_cycle, time.time()) or None, cycle, frozenset(failed))
    return CentralManager(
        matchmaking._replace(answers=answers, longest_cycle=longest_cycle(source.config.of("negotiator"))),
        address,
        safe_name(string(negotiator, "Machine")),
        _by_name(accounting),
        is_listed,
        age_of(source.client, source.collector),
    )


def _negotiators(source: Source) -> list[Ad]:
    """A collector that came up just after the negotiator lacks its ad for minutes, so the pool's others are asked."""
    names = source.config.words("COLLECTOR_HOST")
    if (ads := _ads(source, "Negotiator", _NEGOTIATOR)) or source.collector not in names:
        return ads
    others = (name for name in names if name != source.collector)
    calls = {name: partial(source.client.ads, "Negotiator", _NEGOTIATOR, at=name) for name in others}
    return next(
        (one for one in gather(_NEGOTIATOR_ANSWERS_WITHIN, calls).values() if one and isinstance(one, list)), []
    )


def _by_name(accounting: Sequence[Ad]) -> dict[str, Ad]:
    """The accounts by name, without those that several negotiators each keep, of which either may apply."""
    names = [string(ad, "Name").lower() for ad in accounting]
    counts = Counter(names)
    return {name: ad for name, ad in zip(names, accounting) if counts[name] == 1}


def read_has_only_pilots(source: Source) -> bool:
    """Whether a watcher remembers that the pool's last machines were pilots."""
    return bool(_ads(source, "Generic", ["Name"], "MedicHasOnlyPilots is true"))


def read_offered_submitters(source: Source) -> list[str]:
    """Those for whom the schedd has told this pool of idle jobs."""
    constraint = f"ScheddName == {quote(source.schedd.name)} && IdleJobs > 0"
    return [string(ad, "Name") for ad in _ads(source, "Submitter", ["Name"], constraint)]


def read_turned_off(source: Source) -> list[str]:
    """The hosts whose master runs without its startd, and those that the watcher saw shut down."""
    masters = _ads(source, "Master", ["Machine"], "STARTD_StartTime is 0")
    watchers = source.tools.ads("Generic", ["MedicOff"], "isList(MedicOff)", source.collector)
    entries = [entry for ad in watchers for entry in ad.get("MedicOff", ()) if isinstance(entry, dict)]
    hosts = {*(string(ad, "Machine").lower() for ad in masters), *(string(entry, "Host").lower() for entry in entries)}
    up = (
        _ads(source, "Startd", ["Machine"], f"{FIRST_SLOT} && member(Machine, {quote(sorted(hosts))})") if hosts else []
    )
    return sorted(hosts - {"", *(string(ad, "Machine").lower() for ad in up)})


def read_rivals(
    source: Source, accounting: Mapping[str, Ad], submitter: str, hosts: Sequence[str], was_evicted: bool
) -> list[str]:
    """Those with a better priority in the submitter's group who run jobs on these hosts.

    They hold a job back only if they have more jobs that wait, or may have taken its slot.
    """
    own = accounting.get(submitter.lower(), {})
    better = [
        string(ad, "Name")
        for ad in accounting.values()
        if ad.get("IsAccountingGroup") is not True
        and ad.get("AccountingGroup") == own.get("AccountingGroup")
        and number(ad, "WeightedResourcesUsed")
        and number(ad, "Priority") < number(own, "Priority")
    ]
    counts = f"({quote(was_evicted)} || IdleJobs > 0) && member(Name, {quote(better)})"
    waiting = _ads(source, "Submitter", ["Name"], counts) if better else []
    if not (names := sorted({string(ad, "Name") for ad in waiting})):
        return []
    theirs = f"member(Machine, {quote(list(hosts))}) && member(AccountingGroup ?: RemoteUser, {quote(names)})"
    slots = source.client.classads(
        "Startd", ["AccountingGroup", "RemoteUser"], theirs, source.collector, limit=_MAX_STARTS
    )
    return sorted({str(slot.get("AccountingGroup") or slot.get("RemoteUser")).lower() for slot in slots})


def _only_here(source: Source, submitters: Sequence[str]) -> set[str]:
    """Those of these submitters that have idle jobs at no other schedd.

    The negotiator does not say at which schedd it failed, so a submitter who uses several proves nothing.
    """
    elsewhere = f"member(Name, {quote(submitters)}) && ScheddName != {quote(source.schedd.name)} && IdleJobs > 0"
    others = _ads(source, "Submitter", ["Name"], elsewhere) if submitters else []
    return set(submitters) - {string(ad, "Name") for ad in others}


def read_concurrency(source: Source, negotiator_address: str, names: Collection[str]) -> dict[str, Usage]:
    """Reads how much of each limit is used and allowed.

    The use is counted on the claimed slots, as the negotiator counts it.
    """
    used = dict.fromkeys(sorted(names)[:_MAX_LIMITS], 0.0)
    for slot in _ads(
        source, "Startd", ["ConcurrencyLimits"], 'ConcurrencyLimits isnt undefined && State != "Unclaimed"'
    ):
        for name, amount in concurrency_limits(slot).items():
            if name in used:
                used[name] += amount
    ask = partial(_allowed, source, negotiator_address, list(used))
    allowed = attempt(2 * _NEGOTIATOR_ANSWERS_WITHIN, ask) if negotiator_address else {}
    return {name: Usage(used[name], None if isinstance(allowed, MedicError) else allowed.get(name)) for name in used}


def _allowed(source: Source, address: str, names: Sequence[str]) -> dict[str, float]:
    allowed = {}
    for name in names:
        scope = name.rpartition(".")[0]
        knobs = [f"{name}_LIMIT", *[f"CONCURRENCY_LIMIT_DEFAULT_{scope}"] * bool(scope), "CONCURRENCY_LIMIT_DEFAULT"]
        value = next(filter(None, (source.tools.knob(address, knob) for knob in knobs)), "")
        if re.fullmatch(r"\d{1,12}(\.\d*)?", value):
            allowed[name] = float(value)
    return allowed


def read_last_starts(source: Source, hosts: Collection[str], since: float) -> dict[str, float]:
    """When a job last started on each of these machines, if that was after `since`."""
    constraint = f"JobStart > {int(since)} && member(Machine, {quote(sorted(hosts))})"
    slots = source.client.classads("Startd", ["Machine", "JobStart"], constraint, source.collector, limit=_MAX_STARTS)
    starts = sorted((float(slot["JobStart"]), str(slot["Machine"]).lower()) for slot in slots)
    return {host: start for start, host in starts}


def read_cpus_in_use(source: Source, jobs: Sequence[Ad]) -> dict[str, float]:
    """By GlobalJobId."""
    slots = quote(sorted({string(job, "RemoteHost") for job in jobs}))
    ads = _ads(source, "Startd", ["GlobalJobId", "CpusUsage"], f"member(Name, {slots})")
    return {string(ad, "GlobalJobId"): number(ad, "CpusUsage") for ad in ads if "CpusUsage" in ad}


def read_black_holes(source: Source) -> list[Finding]:
    """Those that the hosts report of themselves. A schedd with few jobs there cannot prove one on its own."""
    from htcondor_medic.faults.catalog import names_with

    constraint = f'member(MedicFault ?: "", {quote(names_with(Reach.FAILED_ON_HOST))}) && {FIRST_SLOT}'
    return list(map(finding_on_slot, _ads(source, "Startd", ["Machine", *OF_FINDINGS], constraint)))


def _ads(source: Source, kind: Kind, attributes: Sequence[str], constraint: str = "true") -> list[Ad]:
    return source.client.ads(kind, attributes, constraint, source.collector)
