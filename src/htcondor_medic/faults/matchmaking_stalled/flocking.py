"""The pools in FLOCK_TO that do not list this schedd, or fail to negotiate with it.

A pool is asked only while jobs wait and the SchedLog shows no recent negotiation with it. A full pool is silent too.
"""

from __future__ import annotations

import re
from functools import partial
from typing import NamedTuple, TypedDict

from htcondor_medic.attributes import number, string
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.collectors import FAR_ANSWERS_WITHIN
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError
from htcondor_medic.logs.routine import NEGOTIATED_IN_POOL
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG, log_of
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.schedd import SCHEDD

NOT_LISTED, FAILS = "FlockingRefused", "FlockingFails"
_FAILED = ("LastNegotiationCycleSubmittersFailed0", "LastNegotiationCycleSubmittersFailed1")
_BEGAN = "LastNegotiationCycleTime1"
_MEMORY = "flocking"


class FarTrouble(NamedTuple):
    pool: str
    cause: str
    htcondor_timeout: float


class _Memory(TypedDict, total=False):
    causes: dict[str, str]
    """By pool, at the last pass."""


def _observe(context: PassContext, seen: Observations) -> list[FarTrouble]:
    if not (pools := context.config.words("FLOCK_COLLECTOR_HOSTS")[:MAX_PEERS]):
        context.memory.take(_MEMORY)
        return []
    daemons, notes = context.daemons, seen[SCHEDD_LOG].notes
    memory: _Memory = context.memory.of(_MEMORY)
    last = {pool: notes.of_log(log_of("schedd"), NEGOTIATED_IN_POOL, pool.lower()) or 0 for pool in pools}
    silent = [pool for pool in pools if seen.now - last[pool] > 2 * seen.period]
    own = partial(daemons.client.ads, "Schedd", ("Name", "TotalIdleJobs"), at=daemons.own.address)
    if silent and not any(number(ad, "TotalIdleJobs") for ad in daemons.call(own)):
        silent = []
    calls = {pool: partial(_cause, daemons.client, pool, seen[SCHEDD].name, last[pool]) for pool in silent}
    before, causes = memory.get("causes", {}), {}
    for pool, answer in gather(daemons.budget.up_to(FAR_ANSWERS_WITHIN), calls).items():
        if isinstance(answer, MedicError) and pool in before:
            context.mark_unchecked(f"the pool {pool}", str(answer), [pool])
            causes[pool] = before[pool]
        elif isinstance(answer, str):
            causes[pool] = answer
    memory["causes"] = causes
    # A collector that has restarted lacks the schedd's ad until an update arrives, and the first may be lost.
    return [
        FarTrouble(pool, cause, 2 * context.update_interval * (cause == NOT_LISTED)) for pool, cause in causes.items()
    ]


def _cause(client: Client, pool: str, schedd: str, negotiated: float) -> str | None:
    submitters = client.ads("Submitter", ("Name", "IdleJobs"), f"ScheddName == {quote(schedd)}", pool)
    if not submitters:
        return None if client.ads("Schedd", ("Name",), f"Name == {quote(schedd)}", pool) else NOT_LISTED
    failed = {string(ad, "Name") for ad in submitters if number(ad, "IdleJobs")}
    negotiators = client.ads("Negotiator", (*_FAILED, _BEGAN), "true", pool) if failed else []
    for ad in negotiators:
        for name in _FAILED:
            failed &= set(re.findall(r"[^\s,]+", string(ad, name))) if number(ad, _BEGAN) > negotiated else set()
    if not (negotiators and failed):
        return None
    # The negotiator does not say at which schedd it failed.
    elsewhere = f"member(Name, {quote(sorted(failed))}) && ScheddName != {quote(schedd)} && IdleJobs > 0"
    return (
        FAILS if failed - {string(ad, "Name") for ad in client.ads("Submitter", ("Name",), elsewhere, pool)} else None
    )


FAR_TROUBLES = Probe("the pools that the schedd flocks to", _observe, needs=[SCHEDD, SCHEDD_LOG])
