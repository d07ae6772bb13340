"""The pass over the whole pool, from the collector's ads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from htcondor_medic.attributes import host_in
from htcondor_medic.condor.collectors import choose_collector
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import FAULTS, reach_of
from htcondor_medic.model import Finding, Reach, Role, Unchecked
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_QUERY, POOL_REPORTS, PoolQuery
from htcondor_medic.observe.pool_census import POOL_CENSUS, CensusAds
from htcondor_medic.observe.probe import Probe, ProbeRunner
from htcondor_medic.observe.watcher_ads import read_watchers
from htcondor_medic.pool.census import census_of
from htcondor_medic.pool.costs import is_lost_host, with_costs
from htcondor_medic.pool.view import View, view_of
from htcondor_medic.reports.watchers import Watchers
from htcondor_medic.run.loop import new_context
from htcondor_medic.settings import Settings
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import recent_pass
from htcondor_medic.store.state import State
from htcondor_medic.text import counted


def survey(config: Config, query: PoolQuery) -> View:
    """Reads the pool. The knobs of the host that asks play no part."""
    context = new_context(Role.POOL, config, State(), by_hand=True, settings=Settings())
    watchers: Watchers | MedicError
    try:
        watchers = read_watchers(config, min(query.timeout, context.daemons.timeout), query.collector)
    except MedicError as error:
        watchers = error
    chosen = query.collector or choose_collector(context.daemons.client, config)
    return view_from(context, query._replace(collector=chosen, is_chosen=not query.collector), watchers)


def view_from(
    context: PassContext,
    query: PoolQuery,
    watchers: Watchers | MedicError,
    given: Mapping[Probe[Any], object] | None = None,
) -> View:
    now, known = context.now.wall, watchers if isinstance(watchers, Watchers) else None
    query = query._replace(schedd_reports=known.leader.schedd_reports if known and known.leader else {})
    probes = ProbeRunner(context, {**(given or {}), POOL_QUERY: query})
    if not (pool := probes.value(POOL_REPORTS)):
        findings = () if query.collector and not query.is_chosen else _found_on_this_host(context.config)
        return replace(view_of(None, findings, context.unchecked, now, group_by=query.group_by), hosts=())
    ads = probes.value(POOL_CENSUS)
    unchecked = [*context.unchecked, *(known.not_checked() if known else [Unchecked("the watchers", str(watchers))])]
    view = view_of(pool, known.findings if known else (), unchecked, now, watchers=known, group_by=query.group_by)
    return _with_census(view, ads) if ads and view.hosts else view


def _with_census(view: View, ads: CensusAds) -> View:
    """Adds the pool's capacity, jobs and closed nodes.

    The collector keeps a lost host's ads for a while, so that host's collector and negotiator are left out.
    """
    off = view.watchers.leader.off if view.watchers and view.watchers.leader else {}
    findings = [(one, reach_of(one.fault)) for one in view.report.findings]
    lost = {host for one, reach in findings for host in one.hosts if reach is Reach.LOST_HOST and not one.daemon}
    lost |= {one.host or "" for one, reach in findings if reach is Reach.NO_COLLECTOR}
    ads = ads._replace(
        collectors=[ad for ad in ads.collectors if host_in(ad) not in lost],
        negotiators=[ad for ad in ads.negotiators if host_in(ad) not in lost],
    )
    down = {host.name for host in view.hosts if host.is_down}
    gone = {host for problem in view.problems if is_lost_host(problem) for host in problem.hosts}
    census = census_of(ads, {host.name for host in view.hosts}, view.now, off=off, down=down, lost=gone)
    without_finding = [name for name in census.conditions if name in FAULTS.keys() - {one.fault for one, _ in findings}]
    gaps = [
        Unchecked(
            f"{counted(census.conditions[name], 'job')} counted under {name}",
            "no host reports that fault now. It may have ended since the schedd's last update: cq --stuck shows",
        )
        for name in without_finding
    ]
    return replace(with_costs(view, ads.slots), census=census, unchecked=(*view.unchecked, *gaps))


def _found_on_this_host(config: Config) -> Sequence[Finding]:
    """The findings of this host's watcher.

    With no collector to ask, a central manager still has its watcher's last verdict, which may say why.
    """
    last = recent_pass(HookDirectory(config.of(WATCHER)).verdict)
    return last.report.findings if last else ()
