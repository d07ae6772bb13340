"""Whether the slots' own requirements accept a job, and which clause of them does not."""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any

import classad2

from htcondor_medic.attributes import Ad, number, string
from htcondor_medic.conditions.analysis.mismatch import SET_BY_NEGOTIATOR
from htcondor_medic.conditions.analysis.results import Closure, Refusal
from htcondor_medic.conditions.analysis.slot_table import SlotSet
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.condor.clauses import clauses_of, is_true, other_references, own_references, text_of

_REQUIREMENTS = classad2.ExprTree("MY.Requirements")
_MAX_EXAMINED = 200
"""How many different slots are taken apart for one job."""
_MAX_DEPTH = 8


def accepts(slot: Any, job: Any) -> bool:
    return is_true(_REQUIREMENTS, slot, job)


def accepting(job: Any, slots: Slots) -> SlotSet:
    """The slots that would take the job if they were empty, whether or not the job wants them."""
    groups = (group for group in slots.empty.alike_in(["Requirements"]) if accepts(slots.empty.ad(group[0]), job))
    return slots.empty.set_of(itertools.chain.from_iterable(groups))


def refusals(job: Any, among: SlotSet, slots: Slots) -> list[Refusal] | None:
    """Why these slots do not take the job, commonest first. None if only the negotiator can tell whether one does."""
    chosen = set(slots.empty.members(among))
    groups = slots.empty.alike_in(["Requirements", "Start", "State", "Draining", "DrainReason", "MedicQuarantine"])
    members = ([index for index in group if index in chosen] for group in groups)
    found: dict[object, tuple[Refusal, list[int]]] = {}
    for group in sorted(filter(None, members), key=len, reverse=True)[:_MAX_EXAMINED]:
        refusal = _refusal(slots.empty.ad(group[0]), slots.state(group[0]), job, slots.reason_of_health)
        if refusal is None:
            return None
        found.setdefault((refusal.closure, refusal.clause, refusal.reason), (refusal, []))[1].extend(group)
    result = [refusal._replace(hosts=slots.hosts(slots.empty.set_of(group))) for refusal, group in found.values()]
    return sorted(result, key=lambda refusal: -len(refusal.hosts))


def _refusal(slot: Any, state: Ad, job: Any, reason_of_health: str) -> Refusal | None:
    if state.get("Draining") is True:
        drained_at = number(state, "ExpectedMachineGracefulDrainingCompletion")
        return Refusal(Closure.DRAINING, (), "", (), reason=string(state, "DrainReason"), drained_at=drained_at)
    failing = [path for path in _failing(slot, job, ("Requirements",)) if not SET_BY_NEGOTIATOR.search(path[-1])]
    if not failing:
        return None
    if any("MedicQuarantinedUntil" in path[-1] for path in failing):
        reason = string(state, "MedicQuarantine") or string(state, "MedicReason")
        return Refusal(Closure.QUARANTINED, (), "", (), reason=reason)
    for_all_jobs = [path for path in failing if not _depends_on_job(path[-1], slot, job)]
    path = (for_all_jobs or failing)[0]
    expression = classad2.ExprTree(path[-1])
    own, other = own_references(slot, expression), other_references(slot, expression)
    spelling = {word.lower(): word for word in re.findall(r"\w+", path[-1])}
    own = [spelling.get(name.lower(), name) for name in own]
    values = [
        f"{name} = {ad.lookup(name)}" for ad, names in ((slot, own), (job, other)) for name in names if name in ad
    ]
    refusal = Refusal(None, (), path[-1], values, missing=[name for name in other if name not in job])
    if not for_all_jobs:
        return refusal
    if re.search("(?i)health", " ".join([*path, *own])):
        return refusal._replace(closure=Closure.UNHEALTHY, reason=_text(reason_of_health, slot))
    is_with_owner = string(state, "State") == "Owner" and re.search("(?i)Keyboard|Console|LoadAvg", " ".join(own))
    return refusal._replace(closure=Closure.OWNER if is_with_owner else Closure.POLICY)


def _failing(slot: Any, job: Any, path: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The innermost clauses that are not true, each after the attributes that lead to it."""
    name = re.sub(r"(?i)^MY\.", "", path[-1])
    is_named_expression = name.isidentifier() and name in slot and len(path) < _MAX_DEPTH
    if not is_named_expression:
        return [path]
    clauses = clauses_of(text_of(slot, name))
    if len(clauses) == 1 and not _refers_to_anything(clauses[0], slot):
        return [path]
    failing = [clause for clause in clauses if not is_true(classad2.ExprTree(clause), slot, job)]
    return [longer for clause in failing for longer in _failing(slot, job, (*path, clause))]


def _refers_to_anything(clause: str, slot: Any) -> bool:
    expression = classad2.ExprTree(clause)
    return bool(own_references(slot, expression) or other_references(slot, expression))


def _depends_on_job(clause: str, slot: Any, job: Any) -> bool:
    """A bare name that neither ad has may be the job's, unless it is the result of a health check that has not run."""
    names = other_references(slot, classad2.ExprTree(clause))
    return any(name in job or not re.search("(?i)health", name) for name in names)


def _text(expression: str, slot: Any) -> str:
    with contextlib.suppress(Exception):  # the site's expression does not parse
        value = classad2.ExprTree(expression).eval(slot)
        return value if isinstance(value, str) else ""
    return ""
