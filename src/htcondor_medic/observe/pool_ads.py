"""What the hooks have published, from the collector. The collector filters, so healthy slots are never fetched."""

from __future__ import annotations

from typing import NamedTuple

from htcondor_medic.attributes import FIRST_SLOT, NO_PILOT
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.deadline import within
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.pool import reports
from htcondor_medic.pool.reports import PoolAds, PoolReports


class PoolQuery(NamedTuple):
    collector: str | None = None
    expected: str = f"({NO_PILOT})"
    """A constraint for the daemons that should have hooks."""
    group_by: str | None = None
    timeout: float = 30


def _query(context: PassContext, seen: Observations) -> PoolAds:
    query, client = seen[POOL_QUERY], context.daemons.client
    watched, at = f"(MedicStatus isnt undefined || {query.expected})", query.collector
    extra = [query.group_by] if query.group_by else []

    def ask() -> PoolAds:
        schedds = client.ads("Schedd", [*reports.SCHEDD_ATTRIBUTES, *extra], watched, at)
        wanted = f"MedicFault isnt undefined || ({FIRST_SLOT} && {watched})"
        slots = client.ads("Startd", [*reports.SLOT_ATTRIBUTES, *extra], wanted, at)
        hosts = reports.hosts_with_findings(schedds)
        idle = f'Activity is "Idle" && member(Machine, {quote(hosts)})'
        return PoolAds(schedds, slots, client.ads("Startd", reports.IDLE_SLOT_ATTRIBUTES, idle, at) if hosts else ())

    try:
        return within(query.timeout, ask)
    except MedicError as error:
        name = at or context.config.get("COLLECTOR_HOST")
        raise MedicError(f"the collector{name and ' at '}{name} could not be asked: {error}") from None


def _read(context: PassContext, seen: Observations) -> PoolReports:
    pool = reports.read(seen[POOL_ADS], seen[POOL_QUERY].group_by)
    for gap in pool.not_checked():
        context.mark_unchecked(gap.what, gap.why)
    return pool


POOL_QUERY = Probe("the pool", lambda *_: PoolQuery())
POOL_ADS = Probe("the pool", _query, needs=[POOL_QUERY])
POOL_REPORTS = Probe("the pool", _read, needs=[POOL_QUERY, POOL_ADS])
