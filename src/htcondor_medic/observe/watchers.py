"""The watchers, as the pool view sees them."""

from __future__ import annotations

from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.pool_ads import POOL_QUERY
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.observe.watcher_ads import read_watchers
from htcondor_medic.reports.watchers import Watchers


def _read(context: PassContext, seen: Observations) -> Watchers:
    query = seen[POOL_QUERY]
    return read_watchers(
        context.config, min(query.timeout, context.daemons.timeout), None if query.is_chosen else query.collector
    )


WATCHERS = Probe("the watchers", _read, needs=[POOL_QUERY])
