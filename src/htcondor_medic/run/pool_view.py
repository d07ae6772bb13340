"""The pass over the whole pool, from the collector's ads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from htcondor_medic.condor.config import Config
from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.diagnose.reported import with_pool_rules
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_QUERY, POOL_REPORTS, PoolQuery
from htcondor_medic.observe.pool_census import POOL_CENSUS
from htcondor_medic.observe.probe import Probe
from htcondor_medic.pool.census import census_of
from htcondor_medic.pool.reports import PoolReports
from htcondor_medic.pool.view import View, view_of
from htcondor_medic.run.loop import new_context, run_pass
from htcondor_medic.settings import Settings
from htcondor_medic.store.state import State


def survey(config: Config, query: PoolQuery) -> View:
    """The knobs of the host that asks play no part."""
    return view_from(new_context(Role.POOL, config, State(), by_hand=True, settings=Settings()), {POOL_QUERY: query})


def view_from(context: PassContext, given: Mapping[Probe[Any], object]) -> View:
    result = run_pass(context, State(), faults=with_pool_rules(FAULTS), given=given)
    pool, query = result.probes.value(POOL_REPORTS) or PoolReports(), result.probes.value(POOL_QUERY) or PoolQuery()
    ads, now = result.probes.value(POOL_CENSUS), context.now.wall
    view = view_of(pool, result.findings, context.unchecked, now, query.group_by)
    if ads and view.hosts:
        view = replace(view, census=census_of(ads, {host.name for host in view.hosts}, now))
    return view
