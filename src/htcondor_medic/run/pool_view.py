"""The pass over the whole pool, from the collector's ads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from htcondor_medic.condor.collectors import choose_collector
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_QUERY, POOL_REPORTS, PoolQuery
from htcondor_medic.observe.pool_census import POOL_CENSUS
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.watchers import WATCHERS
from htcondor_medic.overrides import with_silences
from htcondor_medic.pool.census import census_of
from htcondor_medic.pool.problems import PoolFinding
from htcondor_medic.pool.reported import with_pool_rules
from htcondor_medic.pool.values import host_in
from htcondor_medic.pool.view import View, view_of
from htcondor_medic.reports.hooks import PoolReports
from htcondor_medic.reports.watchers import as_watcher_finding
from htcondor_medic.run.loop import new_context, run_pass
from htcondor_medic.settings import Settings
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import recent_pass
from htcondor_medic.store.state import State


def survey(config: Config, query: PoolQuery) -> View:
    """The knobs of the host that asks play no part."""
    context = new_context(Role.POOL, config, State(), by_hand=True, settings=Settings())
    chosen = query.collector or choose_collector(context.daemons.client, config)
    return view_from(context, {POOL_QUERY: query._replace(collector=chosen, is_chosen=not query.collector)})


def view_from(context: PassContext, given: Mapping[Probe[Any], object]) -> View:
    result, now = run_pass(context, State(), faults=with_pool_rules(FAULTS), given=given), context.now.wall
    pool, query = result.probes.value(POOL_REPORTS), result.probes.value(POOL_QUERY) or PoolQuery()
    if not pool:
        findings = () if query.collector and not query.is_chosen else _found_on_this_host(context.config, now)
        return replace(view_of(PoolReports(), findings, context.unchecked, now, query.group_by), hosts=())
    watchers, ads = result.probes.value(WATCHERS), result.probes.value(POOL_CENSUS)
    found = {one.id: one for one in (*result.findings, *(watchers.findings if watchers else ()))}
    silences = watchers.silences(now) if watchers else []
    unchecked = [*context.unchecked, *(watchers.not_checked() if watchers else ())]
    roots = suppress(list(found.values()), FAULTS).findings
    view = view_of(pool, with_silences(roots, silences), unchecked, now, query.group_by, watchers)
    if not (ads and view.hosts):
        return view
    down = {host.name for host in view.hosts if any(group.fault == "DaemonDown" for group in host.groups)}
    off = watchers.leader.off if watchers and watchers.leader else {}
    lost = {group.host for group in view.groups if group.fault in ("HostGone", "CollectorUnreachable")}
    ads = ads._replace(
        collectors=[ad for ad in ads.collectors if host_in(ad) not in lost],
        negotiators=[ad for ad in ads.negotiators if host_in(ad) not in lost],
    )
    return replace(view, census=census_of(ads, {host.name for host in view.hosts}, now, off=off, down=down))


def _found_on_this_host(config: Config, now: float) -> Sequence[PoolFinding]:
    """With no collector to ask, a central manager still has its watcher's last verdict, which may say why."""
    last = recent_pass(HookDirectory(config.of(WATCHER)).verdict)
    return [as_watcher_finding(finding, now) for finding in last.report.findings] if last else ()
