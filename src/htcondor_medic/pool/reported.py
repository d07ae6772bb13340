"""The pool view's rule for every fault: what the hosts have reported of it, joined by the root cause that it blames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from htcondor_medic.detect.fault import Fault, Rule
from htcondor_medic.model import Blame, Finding, Role
from htcondor_medic.observe.pool_ads import POOL_REPORTS
from htcondor_medic.observe.probe import Observations
from htcondor_medic.pool.problems import findings_of

_ROLES = (Role.POOL, Role.WATCHER)
_NEWER = "This version of htcondor-medic does not know the fault."


def with_pool_rules(faults: Mapping[str, Fault]) -> dict[str, Fault]:
    """The same faults, and one entry for those that only a newer release's hooks know."""
    table = {
        name: replace(fault, rules=[*fault.rules, Rule(_ROLES, [POOL_REPORTS], partial(_reported, fault), False)])
        for name, fault in faults.items()
    }
    others = Rule(_ROLES, [POOL_REPORTS], partial(_not_in, faults), False)
    return {**table, "other faults": Fault("other faults", _NEWER, "", {}, rules=[others])}


def _reported(fault: Fault, seen: Observations) -> Iterator[Finding]:
    who = {name: cause.who for name, cause in fault.causes.items()}
    yield from findings_of(seen[POOL_REPORTS], fault.name, fault.blames, fault.means, seen.now, who)


def _not_in(faults: Mapping[str, Fault], seen: Observations) -> Iterator[Finding]:
    for name in sorted({reported.fault for reported in seen[POOL_REPORTS].reports} - set(faults)):
        yield from findings_of(seen[POOL_REPORTS], name, Blame.HOST, _NEWER, seen.now, {})
