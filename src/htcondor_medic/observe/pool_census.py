"""The ads for the pool's capacity, jobs and closed nodes. No dynamic slot is fetched: its parent has the sums."""

from __future__ import annotations

import re
import time
from typing import Any

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.by_bindings import ByBindings
from htcondor_medic.condor.classads import to_plain
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.deadline import within
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_ADS, POOL_QUERY
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.pool import census
from htcondor_medic.pool.census import CensusAds

# A backfill slot offers the same cores as the host's other slots.
_OWN_RESOURCES = "DynamicSlot isnt true && BackfillSlot isnt true"
_LACKS_A_DAEMON = "STARTD_StartTime is 0 || SCHEDD_StartTime is 0"


def _query(context: PassContext, seen: Observations) -> CensusAds:
    query, client = seen[POOL_QUERY], context.daemons.client
    at = query.collector

    def ask() -> CensusAds:
        return CensusAds(
            list(map(plain_slot, _slots(client, at))),
            client.ads("Schedd", census.SCHEDD_ATTRIBUTES, at=at),
            client.ads("Master", census.MASTER_ATTRIBUTES, f"({_LACKS_A_DAEMON}) && {query.expected}", at),
            client.ads("Collector", census.MANAGER_ATTRIBUTES, at=at),
            client.ads("Negotiator", census.MANAGER_ATTRIBUTES, at=at),
        )

    return within(query.timeout - (time.time() - seen.now), ask)


def _slots(client: Client, at: str | None) -> list[Any]:
    """The collector also sends the attributes that START refers to. condor_status prints them only in a whole ad."""
    if isinstance(client, ByBindings):
        return client.classads("Startd", [*census.SLOT_ATTRIBUTES, "Start"], _OWN_RESOURCES, at)
    return [
        *client.classads("Startd", census.SLOT_ATTRIBUTES, f"{_OWN_RESOURCES} && Start isnt false", at),
        *client.classads("Startd", (), f"{_OWN_RESOURCES} && Start is false", at),
    ]


def plain_slot(ad: Any) -> Ad:
    slot = to_plain(ad, census.SLOT_ATTRIBUTES)
    return {**slot, census.FALSE_START: str(ad.lookup("Start"))} if _refuses_every_job(ad) else slot


def _refuses_every_job(slot: Any) -> bool:
    """`TARGET.Owner =?= "alice"` is false without a job too. Flattening keeps what refers to the job, and to `MY.`."""
    import classad2

    if to_plain(slot, ["Start"]).get("Start") is not False:
        return False
    return slot.flatten(classad2.ExprTree(re.sub(r"(?i)\bMY\.", "", repr(slot.lookup("Start"))))) is False


POOL_CENSUS = Probe("the pool's capacity", _query, needs=[POOL_QUERY, POOL_ADS])
"""It needs `POOL_ADS` so that a collector that does not answer is asked, and reported, only once."""
