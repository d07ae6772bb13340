"""What the hooks have published, from the collector. The collector filters, so healthy slots are never fetched."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from htcondor_medic.attributes import FIRST_SLOT, NO_PILOT, Ad, host_in, text_in
from htcondor_medic.condor.classads import quote, to_plain
from htcondor_medic.condor.clauses import parse
from htcondor_medic.condor.deadline import within
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Role
from htcondor_medic.observe import visitors
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Judgement, Observations, Probe
from htcondor_medic.observe.schedd_reports import read_newer_reports
from htcondor_medic.reports.in_queue import with_report

if TYPE_CHECKING:  # the hooks import this module for its probes, and never run them
    from htcondor_medic.reports.hooks import PoolAds, PoolReports

T = TypeVar("T")
_OF_FIRST_SLOT = ("SlotID", "DynamicSlot", "SlotType", "GLIDEIN_Site", "IS_GLIDEIN")
"""What `FIRST_SLOT` and `NO_PILOT` refer to."""

_MASTER = "DaemonMaster"


class PoolQuery(NamedTuple):
    collector: str | None = None
    expected: str = f"({NO_PILOT})"
    """A constraint for the daemons that should have hooks."""
    group_by: str | None = None
    timeout: float = 30
    of_first_slots: Sequence[str] = ()
    of_masters: Sequence[str] = ()
    """Attributes that another probe needs. They come along, since the collector forks for each query of such ads."""
    is_chosen: bool = False
    """`collector` is one of this pool's own, chosen so that all the queries go to the same."""
    schedd_reports: Mapping[str, Ad] = {}
    """By schedd: the report that the watcher has from its queue."""


def _read_schedds(context: PassContext, seen: Observations) -> list[Ad]:
    from htcondor_medic.reports import hooks

    query = seen[POOL_QUERY]
    attributes = [*hooks.SCHEDD_ATTRIBUTES, *filter(None, [query.group_by])]
    return _ask(context, query, partial(own_schedds, context, query, attributes, _watched(query)))


def own_schedds(context: PassContext, query: PoolQuery, attributes: Sequence[str], constraint: str) -> list[Ad]:
    """The schedds' ads, without those of the schedds that flock here from another pool."""
    client, at = context.daemons.client, query.collector
    is_configured = not at or query.is_chosen or context.role is Role.WATCHER
    schedds = client.ads("Schedd", [*attributes, *visitors.ATTRIBUTES], constraint, at)
    return visitors.without_visitors(
        client, schedds, context.config.get("COLLECTOR_HOST") if is_configured else at or "", at
    )


def _newer_reports(context: PassContext, seen: Observations) -> Mapping[str, Ad]:
    """The watcher asks the schedds. A command takes the reports from the watcher's ad, and so shows the same."""
    if context.role is Role.WATCHER:
        return read_newer_reports(context, seen[SCHEDD_ADS])
    return seen[POOL_QUERY].schedd_reports


def _watched(query: PoolQuery) -> str:
    return f"(MedicStatus isnt undefined || {query.expected})"


def _ask(context: PassContext, query: PoolQuery, ask: Callable[[], T]) -> T:
    try:
        return within(query.timeout, ask)
    except MedicError as error:
        name = query.collector or context.config.get("COLLECTOR_HOST")
        raise MedicError(f"the collector{name and ' at '}{name} could not be asked: {error}") from None


def _query(context: PassContext, seen: Observations) -> PoolAds:
    from htcondor_medic.reports import hooks

    query, client = seen[POOL_QUERY], context.daemons.client
    watched, at = _watched(query), query.collector
    extra = [query.group_by] if query.group_by else []
    schedds = [with_report(ad, seen[NEWER_REPORTS].get(text_in(ad, "Name"))) for ad in seen[SCHEDD_ADS]]

    def ask() -> PoolAds:
        hosts = set(hooks.hosts_with_findings(schedds))
        wanted = f"MedicFault isnt undefined || ({FIRST_SLOT} && {watched})"
        wanted += f" || ({_idle_on(hosts)} && MedicStatus isnt undefined)" if hosts else ""
        if query.of_masters:
            wanted = f"MyType is {quote(_MASTER)} ? {NO_PILOT} : MyType is {quote('Machine')} && ({wanted})"
        # Most ads are of dynamic slots. Where one stays idle for no reason, its own hook gives it a fault.
        wanted = f"DynamicSlot is true ? MedicFault isnt undefined : ({wanted})"
        of_first = [*query.of_first_slots, *_OF_FIRST_SLOT] if query.of_first_slots else []
        attributes = list(dict.fromkeys([*hooks.SLOT_ATTRIBUTES, *extra, *of_first, *query.of_masters, "MyType"]))
        found, masters = list[Any](), list[Ad]()
        for ad in client.classads("Any" if query.of_masters else "Startd", attributes, wanted, at):
            if ad.get("MyType") == _MASTER:
                masters.append(to_plain(ad, query.of_masters))
            else:
                found.append(ad)
        slots = [to_plain(ad, [*hooks.SLOT_ATTRIBUTES, *extra]) for ad in found]
        with_hooks = [slot for slot in slots if "MedicStatus" in slot and host_in(slot) in hosts]
        idle = [slot for slot in with_hooks if slot.get("Activity") == "Idle"]
        if others := hosts - set(map(host_in, with_hooks)):
            idle += client.ads("Startd", hooks.IDLE_SLOT_ATTRIBUTES, _idle_on(others), at)
        first_slots = _first_slots(found, query.of_first_slots) if of_first else None
        return hooks.PoolAds(schedds, slots, idle, first_slots, masters if query.of_masters else None)

    return _ask(context, query, ask)


def _idle_on(hosts: Collection[str]) -> str:
    """The hosts are one string, since the collector visits each item of a list for every ad, evaluated or not."""
    return f'Activity is "Idle" && stringListIMember(Machine, {quote(",".join(sorted(hosts)))})'


def _first_slots(slots: Sequence[Any], attributes: Sequence[str]) -> list[Ad]:
    is_first = parse(f"{FIRST_SLOT} && {NO_PILOT}")
    return [to_plain(slot, attributes) for slot in slots if is_first.eval(slot) is True]


def _read(seen: Observations, _: object) -> PoolReports:
    from htcondor_medic.reports import hooks

    return hooks.read(seen[POOL_ADS], seen[POOL_QUERY].group_by)


POOL_QUERY = Probe("the pool", lambda *_: PoolQuery())
SCHEDD_ADS = Probe("the pool", _read_schedds, needs=[POOL_QUERY])
NEWER_REPORTS = Probe("the schedds' newest reports", _newer_reports, needs=[POOL_QUERY, SCHEDD_ADS])
POOL_ADS = Probe("the pool", _query, needs=[POOL_QUERY, SCHEDD_ADS, NEWER_REPORTS])
POOL_REPORTS = Judgement("the pool", _read, needs=[POOL_QUERY, POOL_ADS])
