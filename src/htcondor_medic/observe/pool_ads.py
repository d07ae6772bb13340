"""Asks the collector for what the pool's view needs. The collector filters, so healthy slots are never fetched."""

from __future__ import annotations

from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.deadline import within
from htcondor_medic.pool.reports import (
    IDLE_SLOT_ATTRIBUTES,
    SCHEDD_ATTRIBUTES,
    SLOT_ATTRIBUTES,
    PoolAds,
    hosts_complained_of,
)

NO_PILOT = "GLIDEIN_Site is undefined && IS_GLIDEIN isnt true"

# Every startd has a slot 1, whose dynamic slots share its SlotID.
_FIRST_SLOT = '(SlotID ?: 1) == 1 && DynamicSlot isnt true && SlotType isnt "Dynamic"'


def constraint_from(text: str) -> str | None:
    """A person's constraint, as one whole expression that can be a term of ours. None if it does not parse."""
    Config.load()  # importing classad2 reads the configuration too
    import classad2

    try:
        return f"({classad2.ExprTree(text)})"
    except Exception:
        return None


def pool_ads(client: Client, seconds: float, expected: str, extra: str | None = None, at: str | None = None) -> PoolAds:
    """The ads of the daemons that have hooks, or that match `expected`, with the attribute `extra` as well."""
    watched = f"(MedicStatus isnt undefined || {expected})"
    extras = [extra] if extra else []

    def ask() -> PoolAds:
        schedds = client.ads("Schedd", [*SCHEDD_ATTRIBUTES, *extras], watched, at)
        wanted = f"MedicFault isnt undefined || ({_FIRST_SLOT} && {watched})"
        slots = client.ads("Startd", [*SLOT_ATTRIBUTES, *extras], wanted, at)
        hosts = hosts_complained_of(schedds)
        idle = f'Activity is "Idle" && member(Machine, {quote(hosts)})'
        return PoolAds(schedds, slots, client.ads("Startd", IDLE_SLOT_ATTRIBUTES, idle, at) if hosts else ())

    return within(seconds, ask)
