"""What the hooks have published, from the collector. The collector filters, so healthy slots are never fetched."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from htcondor_medic.attributes import FIRST_SLOT, NO_PILOT, Ad
from htcondor_medic.condor.classads import quote, to_plain
from htcondor_medic.condor.deadline import within
from htcondor_medic.errors import MedicError
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.pool.values import host_in

if TYPE_CHECKING:  # the hooks import these probes with the faults, and never run them
    from htcondor_medic.reports.hooks import PoolAds, PoolReports

_OF_FIRST_SLOT = ("SlotID", "DynamicSlot", "SlotType", "GLIDEIN_Site", "IS_GLIDEIN")
"""What `FIRST_SLOT` and `NO_PILOT` refer to."""


class PoolQuery(NamedTuple):
    collector: str | None = None
    expected: str = f"({NO_PILOT})"
    """A constraint for the daemons that should have hooks."""
    group_by: str | None = None
    timeout: float = 30
    of_first_slots: Sequence[str] = ()
    """Attributes that another probe needs. They come along, since each query makes the collector read every slot."""
    is_chosen: bool = False
    """`collector` is one of this pool's own, chosen so that all the queries go to the same."""


def _query(context: PassContext, seen: Observations) -> PoolAds:
    from htcondor_medic.reports import hooks

    query, client = seen[POOL_QUERY], context.daemons.client
    watched, at = f"(MedicStatus isnt undefined || {query.expected})", query.collector
    extra = [query.group_by] if query.group_by else []

    def ask() -> PoolAds:
        schedds = client.ads("Schedd", [*hooks.SCHEDD_ATTRIBUTES, *extra], watched, at)
        hosts = set(hooks.hosts_with_findings(schedds))
        wanted = f"MedicFault isnt undefined || ({FIRST_SLOT} && {watched})"
        if hosts:
            wanted += f" || ({_idle_on(hosts)} && MedicStatus isnt undefined)"
            # The same ads. Most are of busy dynamic slots, which the collector then decides in fewer steps.
            wanted = f'DynamicSlot is true && Activity isnt "Idle" ? MedicFault isnt undefined : ({wanted})'
        of_first = [*query.of_first_slots, *_OF_FIRST_SLOT] if query.of_first_slots else []
        found = client.classads("Startd", [*hooks.SLOT_ATTRIBUTES, *extra, *of_first], wanted, at)
        slots = [to_plain(ad, [*hooks.SLOT_ATTRIBUTES, *extra]) for ad in found]
        with_hooks = [slot for slot in slots if "MedicStatus" in slot and host_in(slot) in hosts]
        idle = [slot for slot in with_hooks if slot.get("Activity") == "Idle"]
        if others := hosts - set(map(host_in, with_hooks)):
            idle += client.ads("Startd", hooks.IDLE_SLOT_ATTRIBUTES, _idle_on(others), at)
        return hooks.PoolAds(schedds, slots, idle, _first_slots(found, query.of_first_slots) if of_first else None)

    try:
        return within(query.timeout, ask)
    except MedicError as error:
        name = at or context.config.get("COLLECTOR_HOST")
        raise MedicError(f"the collector{name and ' at '}{name} could not be asked: {error}") from None


def _idle_on(hosts: Collection[str]) -> str:
    return f'Activity is "Idle" && member(Machine, {quote(sorted(hosts))})'


def _first_slots(slots: Sequence[Any], attributes: Sequence[str]) -> list[Ad]:
    import classad2

    is_first = classad2.ExprTree(f"{FIRST_SLOT} && {NO_PILOT}")
    return [to_plain(slot, attributes) for slot in slots if is_first.eval(slot) is True]


def _read(context: PassContext, seen: Observations) -> PoolReports:
    from htcondor_medic.reports import hooks

    pool = hooks.read(seen[POOL_ADS], seen[POOL_QUERY].group_by)
    for gap in pool.not_checked():
        context.mark_unchecked(gap.what, gap.why)
    return pool


POOL_QUERY = Probe("the pool", lambda *_: PoolQuery())
POOL_ADS = Probe("the pool", _query, needs=[POOL_QUERY])
POOL_REPORTS = Probe("the pool", _read, needs=[POOL_QUERY, POOL_ADS])
