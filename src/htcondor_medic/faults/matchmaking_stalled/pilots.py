"""Whether all the pool's machines are pilots, which come only some time after jobs begin to wait."""

from __future__ import annotations

from functools import partial
from typing import TypedDict

from htcondor_medic.attributes import NO_PILOT
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.probe import Judgement, Observations, Probe

COME_WITHIN = 4 * 3600
"""A factory must see the jobs, and its pilots must then get through a site's own queue."""


class _Memory(TypedDict, total=False):
    has_only_pilots: bool


def _read(context: PassContext, seen: Observations) -> bool:
    """Whether the collector lists a pilot and no machine that is expected to stay. It stops at the first pilot."""
    ads, daemons = seen[DAEMON_ADS], context.daemons
    query = partial(daemons.client.classads, "Startd", ("Name",), f"!({NO_PILOT})", ads.collector, limit=1)
    return not ads.slots and daemons.call(lambda: bool(query()))


def _remember(seen: Observations, memory: _Memory) -> bool:
    """Whether the pool has only pilots. An empty pool is of the kind that it last was."""
    lists_only_pilots = seen[_LISTS_ONLY_PILOTS]
    if lists_only_pilots or seen[DAEMON_ADS].slots:
        memory["has_only_pilots"] = lists_only_pilots
    return memory.get("has_only_pilots", False)


_LISTS_ONLY_PILOTS = Probe("the pilots", _read, [DAEMON_ADS])
HAS_ONLY_PILOTS = Judgement("the pilots", _remember, [DAEMON_ADS, _LISTS_ONLY_PILOTS], "pilots")
