"""The watcher's stage that adds `pool.costs` to its view. In a pool without such a finding it asks nothing."""

from __future__ import annotations

from functools import partial

from htcondor_medic.condor.classads import quote
from htcondor_medic.observe.pool_ads import POOL_REPORTS
from htcondor_medic.observe.pool_census import OWN_RESOURCES, SLOT_ATTRIBUTES
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.pool.costs import is_lost_host, is_stall, with_costs
from htcondor_medic.run.loop import PassResult, Stage


def add_costs(result: PassResult) -> None:
    view, daemons = result.view, result.context.daemons
    if not view:
        return
    lost = sorted({host for one in view.problems if is_lost_host(one) for host in one.hosts})
    wanted = [f"member(toLower(Machine), {quote(lost)})"] if lost else []
    wanted += ['(State == "Unclaimed" && Cpus > 0)'] if any(map(is_stall, view.problems)) else []
    pool = result.probes.value(POOL_REPORTS)
    if wanted and pool:
        constraint = f"{OWN_RESOURCES} && ({' || '.join(wanted)})"
        slots = daemons.call(partial(read_slots_with_start, daemons.client, SLOT_ATTRIBUTES, constraint, None))
        result.view = with_costs(view, slots)


COSTS = Stage("what the findings cost", add_costs)
