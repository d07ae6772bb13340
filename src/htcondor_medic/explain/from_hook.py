"""In a large pool, the schedd's hook has already compared the jobs with the machines, so a user need not read them all.

Its verdicts are used only where it has one for every job, and nothing that is quick to check speaks against them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import string
from htcondor_medic.conditions.facts import Facts, Pool
from htcondor_medic.conditions.gather.pool import read_central_manager
from htcondor_medic.conditions.gather.source import Source
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import kind_of, status_of
from htcondor_medic.conditions.rules import judge
from htcondor_medic.conditions.rules.matchmaking import is_alive
from htcondor_medic.conditions.rules.unexplained import NOT_CHECKED
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.model import Evidence
from htcondor_medic.store.conditions import StoredConditions, last_conditions
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.text import duration

_OF_MACHINES = (Condition.BUSY, Condition.TOO_BIG, Condition.NO_MATCH)
_DEADLINE = 10


def verdicts_of_hook(source: Source, groups: Sequence[Group], facts: Facts) -> list[tuple[Group, Verdict]]:
    """Empty if the jobs must be judged now."""
    if not source.is_local:
        return []
    stored = last_conditions(HookDirectory(source.config.of("schedd")).path)
    if not (stored.large_pool_read_at and stored.is_fresh(facts.now)):
        return []
    age = duration(max(0, facts.now - stored.large_pool_read_at))
    evidence = (Evidence("the schedd's hook", None, f"It compared such jobs with the machines {age} ago."),)
    judged = []
    for group in groups:
        verdict = _stored_verdict(stored, group)
        if not verdict or judge(group.ad, facts).cause != NOT_CHECKED:
            return []
        judged.append((group, verdict._replace(evidence=evidence)))
    return judged if judged and _matchmaking_works(source, facts.now) else []


def _stored_verdict(stored: StoredConditions, group: Group) -> Verdict | None:
    """A job that has been edited since is in another autocluster, or in none."""
    if not (kind := kind_of(group.ad)):
        return None
    key = string(group.ad, "Owner"), status_of(group.ad), kind[1]
    for mark in (*stored.marks, *stored.busy):
        if (mark.owner, mark.status, mark.autocluster) == key and mark.has(group.span.first):
            return verdict if (verdict := mark.verdict()).diagnosis in _OF_MACHINES else None
    return None


def _matchmaking_works(source: Source, now: float) -> bool:
    manager = attempt(_DEADLINE, partial(read_central_manager, source))
    if isinstance(manager, MedicError):
        return False
    matchmaking = manager.matchmaking
    is_served = matchmaking.has_negotiator and manager.lists_schedd and not matchmaking.failed_submitters
    return is_served and is_alive(Pool(matchmaking, machines=0), now)
