"""One ad of each daemon in this host's collector. The collector filters, so other slots are never fetched."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from htcondor_medic.attributes import FIRST_SLOT, NO_PILOT, WATCHER_PREFIX, Ad, collector_started_at
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.collectors import own_ad
from htcondor_medic.condor.daemons import local_daemon
from htcondor_medic.condor.deadline import within
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_ADS, POOL_QUERY
from htcondor_medic.observe.probe import Observations, Probe

if TYPE_CHECKING:
    from htcondor_medic.reports.hooks import PoolAds

TRAITS = ("Rack", "Room", "Site")
"""Attributes by which sites say where a machine is."""

_DAEMON = ("Name", "Machine", "MyAddress", "LastHeardFrom")
MASTER_ATTRIBUTES = (*_DAEMON, "STARTD_StartTime", "SCHEDD_StartTime", "COLLECTOR_StartTime", "JOB_ROUTER_StartTime")
_SIZE = ("TotalCpus", "TotalGPUs", "TotalMemory", "OfflineGPUs")
SLOT_ATTRIBUTES = (*_DAEMON, *_SIZE, "Offline", "MyCurrentTime", "Activity", "NumDynamicSlots", *TRAITS)
_SCHEDD = (*_DAEMON, "MyCurrentTime", "TotalIdleJobs", "TotalFlockedJobs")
_LACKS_A_DAEMON = "(STARTD_StartTime is 0 || SCHEDD_StartTime is 0)"
_UNSEEN_PASSES = 3


class DaemonAds(NamedTuple):
    collector: str
    """Its address."""
    masters: Sequence[Ad] = ()
    slots: Sequence[Ad] = ()
    """One for each startd that is expected to stay."""
    schedds: Sequence[Ad] = ()
    """Those that are expected to stay."""
    incomplete: Sequence[Ad] = ()
    """The masters that are expected to stay, and whose startd or schedd is not running."""
    negotiators: Sequence[Ad] = ()
    expected: str = ""
    """The constraint that chose them."""
    has_own_ad: bool = False
    """The collector has this watcher's ad."""
    started_at: int = 0
    """The collector's start."""
    restarted: bool = False
    """The collector may have lost its ads since the last pass."""
    listening_since: float = 0
    """Since when it is known to have taken updates without a break."""


class _Memory(TypedDict, total=False):
    started_at: int
    unseen: int
    at: float
    listening_since: float


def _observe(context: PassContext, seen: Observations) -> DaemonAds:
    now, daemons = context.now.wall, context.daemons
    expected = seen[POOL_QUERY].expected
    own_name = WATCHER_PREFIX + (context.host or "")
    query = partial(_query, daemons.client, seen[OWN_COLLECTOR], expected, own_name, seen[POOL_ADS])
    ads = within(daemons.budget.up_to(daemons.own_timeout), query)
    ads = ads._replace(slots=seen[POOL_ADS].first_slots or ads.slots, masters=seen[POOL_ADS].masters or ads.masters)
    memory: _Memory = context.memory.of("daemon ads")
    restarted = not ads.has_own_ad or ads.started_at != memory.get("started_at", ads.started_at)
    if restarted or not 0 <= now - memory.get("at", 0) <= 3 * context.settings.period + 30:
        memory["listening_since"] = now
    memory.update({"at": now, "started_at": ads.started_at})
    memory["unseen"] = 0 if ads.has_own_ad else memory.get("unseen", 0) + 1
    if memory["unseen"] >= _UNSEEN_PASSES:
        why = "the collector does not take it; the CollectorLog says why. The daemons' account needs ALLOW_DAEMON"
        context.mark_unchecked("the watcher's ad", why)
    return ads._replace(restarted=restarted, listening_since=memory["listening_since"])


def _query(client: Client, at: str, expected: str, own_name: str, read: PoolAds) -> DaemonAds:
    """Reads what is not `read` already."""
    masters = client.ads("Master", MASTER_ATTRIBUTES, NO_PILOT, at) if read.masters is None else ()
    any_lacks = any(0 in (ad.get("STARTD_StartTime"), ad.get("SCHEDD_StartTime")) for ad in read.masters or masters)
    first_slots = f"{FIRST_SLOT} && {expected}"
    ads = DaemonAds(
        at,
        masters=masters,
        slots=client.ads("Startd", SLOT_ATTRIBUTES, first_slots, at) if read.first_slots is None else (),
        schedds=client.ads("Schedd", _SCHEDD, expected, at),
        incomplete=client.ads("Master", ("Name", "Machine"), f"{_LACKS_A_DAEMON} && {expected}", at)
        if any_lacks
        else (),
        negotiators=client.ads("Negotiator", _DAEMON, at=at),
        expected=expected,
    )
    # Last, to see a restart meanwhile. With a limit, the collector answers without forking.
    found = client.classads("Generic", ("Name",), f"Name is {quote(own_name)}", at, limit=1)
    return ads._replace(has_own_ad=bool(found), started_at=collector_started_at(own_ad(client, at)))


def _own_collector(context: PassContext, _: Observations) -> str:
    if not (collector := local_daemon(context.config, "collector")):
        raise MedicError("this host's collector is not running")
    answer = context.daemons.ping([collector.address], "Negotiator")[collector.address]
    if isinstance(answer, MedicError):
        raise answer
    if answer is not Reachability.ANSWERED:
        raise MedicError("this host's collector does not answer")
    return collector.address


OWN_COLLECTOR = Probe("the pool's hosts", _own_collector)
"""Its address, if it answers."""
DAEMON_ADS = Probe("the pool's hosts", _observe, needs=[OWN_COLLECTOR, POOL_QUERY, POOL_ADS])
