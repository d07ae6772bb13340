"""Asks a daemon's collectors, from the time that one of its updates fails until they all answer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from htcondor_medic.condor.ports import Reachability
from htcondor_medic.errors import Denied, TimedOut
from htcondor_medic.logs.failures import FailureSeries
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.daemon_logs import MASTER_LOG, OWN_LOGS
from htcondor_medic.observe.probe import Observations, Probe

_HUNG_UP = re.compile("SECMAN:20(?:07|11)")
"""A shared port whose collector has gone accepts the connection, and then closes it."""


class Collectors(NamedTuple):
    failing: Mapping[str, Reachability]
    home: Sequence[str] = ()
    """COLLECTOR_HOST. The others are those of the pools that a schedd flocks to."""
    failed_updates: Sequence[FailureSeries] = ()


class _Memory(TypedDict, total=False):
    failing: bool


def _observe(context: PassContext, seen: Observations) -> Collectors:
    memory: _Memory = context.memory.of("collectors")
    failures, was_failing = seen[MASTER_LOG].failures, memory.get("failing")
    updates = [series for series in failures.series.values() if "collector" in series.facts]
    if not updates and not was_failing:
        return Collectors({})
    home = context.config.words("COLLECTOR_HOST")
    # A schedd sends its ad to every pool that it may flock to. The log gives an address, and the knob a name.
    flocked = context.config.words("FLOCK_COLLECTOR_HOSTS") if context.role is Role.SCHEDD else []
    failing, gaps = {}, len(context.gaps)
    # A collector is asked about its negotiators, since it would go through every slot.
    for name, answer in context.daemons.ping(list(dict.fromkeys([*home, *flocked]))[:MAX_PEERS], "Negotiator").items():
        if answer is Reachability.ANSWERED or isinstance(answer, Denied):
            continue
        if isinstance(answer, Reachability):
            failing[name] = answer
        elif _HUNG_UP.search(str(answer)) and not isinstance(answer, TimedOut):
            failing[name] = Reachability.GONE
        else:
            context.mark_unchecked(f"the collector {name}", str(answer), [name])
    memory["failing"] = bool(failing) or len(context.gaps) > gaps
    for series in () if memory["failing"] else updates:
        failures.drop(series)
    return Collectors(failing, home, updates)


COLLECTORS = {role: Probe("the collectors", _observe, needs=OWN_LOGS[role]) for role in (Role.STARTD, Role.SCHEDD)}
