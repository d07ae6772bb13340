"""The ads for the pool's capacity, jobs and closed nodes. No dynamic slot is fetched: its parent has the sums."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from htcondor_medic.attributes import OF_COLLECTORS_START, Ad
from htcondor_medic.condor.deadline import within
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_ADS, POOL_QUERY, own_schedds
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.observe.probe import Observations, Probe

# A backfill slot offers the same cores as the host's other slots.
OWN_RESOURCES = "DynamicSlot isnt true && BackfillSlot isnt true"
_LACKS_A_DAEMON = "STARTD_StartTime is 0 || SCHEDD_StartTime is 0"


JOB_COUNTS = ("TotalRunningJobs", "TotalIdleJobs", "TotalHeldJobs")
_OF_HOOKS = ("MedicVersion", "MedicHealing")
SLOT_ATTRIBUTES = (
    *("Name", "Machine", "PartitionableSlot", "Activity", "EnteredCurrentActivity"),
    *("Cpus", "GPUs", "TotalSlotCpus", "TotalSlotGPUs", "OfflineGPUs", *_OF_HOOKS),
)
_SCHEDD = ("Name", "Machine", "MedicStatus", "MedicCheckedAt", "MedicUnchecked", "MedicFault", "MedicConditions")
_MANAGER = ("Name", "Machine", "DaemonStartTime", "LastNegotiationCycleEnd0", "LastHeardFrom")
_MASTER = ("Machine", "STARTD_StartTime", "SCHEDD_StartTime")


class CensusAds(NamedTuple):
    slots: Sequence[Ad] = ()
    """The static and the partitionable ones."""
    schedds: Sequence[Ad] = ()
    masters: Sequence[Ad] = ()
    collectors: Sequence[Ad] = ()
    negotiators: Sequence[Ad] = ()


def _query(context: PassContext, seen: Observations) -> CensusAds:
    query, client = seen[POOL_QUERY], context.daemons.client
    at = query.collector

    def ask() -> CensusAds:
        return CensusAds(
            read_slots_with_start(client, SLOT_ATTRIBUTES, OWN_RESOURCES, at),
            own_schedds(context, query, (*_SCHEDD, *JOB_COUNTS, *_OF_HOOKS), "true"),
            client.ads("Master", _MASTER, f"({_LACKS_A_DAEMON}) && {query.expected}", at),
            client.ads("Collector", (*_MANAGER, *OF_COLLECTORS_START), at=at),
            client.ads("Negotiator", _MANAGER, at=at),
        )

    return within(query.timeout - (time.time() - seen.now), ask)


POOL_CENSUS = Probe("the pool's capacity", _query, needs=[POOL_QUERY, POOL_ADS])
"""It needs `POOL_ADS` so that a collector that does not answer is asked, and reported, only once."""
