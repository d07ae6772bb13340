"""Whether a slot takes jobs, and if not, why. A slot that is full, or that takes only some jobs, is not closed."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from htcondor_medic.attributes import CLOSED_SINCE, Ad, integer, number, string
from htcondor_medic.condor.classads import quote, to_plain
from htcondor_medic.condor.clauses import FalseClause, evaluate, false_for_any_target, text_of, with_values
from htcondor_medic.facts.start import flaws_in
from htcondor_medic.text import safe

ATTRIBUTES = (
    *("State", "EnteredCurrentState", "Offline", "LastHeardFrom", "NumDynamicSlots", "Start", "Requirements"),
    *("Draining", "DrainReason", "LastDrainStartTime", "Healthy", "SlotBrokenReason"),
    *(
        "MedicFault",
        "MedicCause",
        CLOSED_SINCE,
        "MedicReason",
        "MedicSince",
        "MedicQuarantine",
        "MedicQuarantinedUntil",
    ),
)
"""What `why_closed` reads."""
FALSE_START = "false clauses of START"
"""No attribute, but the key under which `plain_slot` gives the clauses of START that no job can make true."""

START_FLAW = "flaw of START"
"""The same, for the first `Flaw` in the START of a slot that has no job."""

IN_USE = ("Claimed", "Matched", "Preempting")
"""The states of a slot that a job has."""

_CHANGED_BY_JOBS = re.compile(
    r"(?i)(Total)?(Cpus|Memory|Disk|GPUs|\w*LoadAvg)|State|Activity|NumDynamicSlots|(Child|Remote|Slot\d+_)\w+"
)
_CHANGED_BY_OWNER = re.compile(r"(?i)\w*(Keyboard|Console|LoadAvg)\w*")
_CHANGED_BY_TIME = re.compile(r"(?i)time|Clock|Idle|Load")


class Closure(enum.Enum):
    ASLEEP = "Asleep"
    DRAINING = "Draining"
    SHUTTING_DOWN = "ShuttingDown"
    QUARANTINED = "Quarantined"
    UNHEALTHY = "Unhealthy"
    OWNER = "Owner"
    POLICY = "Policy"


class Closed(NamedTuple):
    closure: Closure
    reason: str
    """The words of the drain, the quarantine or the check, or what is false in START. It is safe to show."""
    since: int | None = None
    needs_admin: bool = True
    """False if it may open by itself: when its jobs end, its owner leaves, it is woken, or the time comes."""


def plain_slot(ad: Any, attributes: Sequence[str] = ()) -> Ad:
    """A `classad2.ClassAd` as `why_closed` needs it, with these attributes too. It must have all that START reads."""
    slot = {**to_plain(ad, (*ATTRIBUTES, *attributes)), **false_start(ad)}
    flaw = None if slot.get("Start") is True or is_in_use(slot) else next(flaws_in(ad), None)
    return {**slot, START_FLAW: flaw} if flaw else slot


def false_start(ad: Any) -> Ad:
    """The part of `plain_slot` that needs only START and what it reads."""
    clauses = false_for_any_target(ad, text_of(ad, "Start")) if evaluate("MY.Start", ad) is False else []
    return {FALSE_START: clauses} if clauses else {}


def may_be_closed(closing_faults: Collection[str]) -> str:
    """A constraint for a collector. A slot of which it is false takes jobs; of any other, ask `why_closed`.

    The two differ only where START is false without a job, which a collector cannot tell from false for every job.
    """
    faults = quote(sorted(closing_faults))
    return (
        '((Offline is true || Draining is true || State is "Drained" || State is "Owner" || Start is false'
        " || MedicQuarantinedUntil > time() || Healthy == 0 || isString(SlotBrokenReason)"
        ' || (State is "Unclaimed" && unparse(Requirements) is "false")'
        f" || (isString(MedicFault) && (member(MedicFault, {faults})"
        f' || member(strcat(MedicFault, " ", MedicCause ?: ""), {faults})))) is true)'
    )


def why_closed(slot: Ad, now: float, closing_faults: Collection[str]) -> Closed | None:
    """Why a slot from `plain_slot` takes no job at all. None if it takes some. `closing_faults` each close a slot."""
    if slot.get("Offline") is True:
        return Closed(Closure.ASLEEP, "asleep", _time(slot, "LastHeardFrom"), needs_admin=False)
    if slot.get("Draining") is True or slot.get("State") == "Drained":
        reason = _text(slot, "DrainReason") or "no reason was given"
        return Closed(Closure.DRAINING, reason, _time(slot, "LastDrainStartTime"))
    if number(slot, "MedicQuarantinedUntil") > now:
        reason = _text(slot, "MedicQuarantine") or "jobs fail there"
        return Closed(Closure.QUARANTINED, reason, _time(slot, "MedicSince"), needs_admin=False)
    if has_fault(slot, closing_faults):
        return Closed(Closure.UNHEALTHY, _text(slot, "MedicReason"), _time(slot, "MedicSince"))
    if isinstance(slot.get("SlotBrokenReason"), str):
        return Closed(Closure.UNHEALTHY, f"the slot is broken: {_text(slot, 'SlotBrokenReason')}")
    if slot.get("Healthy") == 0:
        return Closed(Closure.UNHEALTHY, "Healthy is false in its ad")
    if slot.get("State") == "Unclaimed" and slot.get("Requirements") == "false" and FALSE_START not in slot:
        reason = "its startd began to shut down, and has taken no job since"
        return Closed(Closure.SHUTTING_DOWN, reason, _time(slot, "LastHeardFrom"), needs_admin=False)
    return _by_start(slot)


def has_fault(slot: Ad, faults: Collection[str]) -> bool:
    """Whether its worst fault is one of these. Each is a fault's name, or that and one cause."""
    fault = string(slot, "MedicFault")
    return bool(fault) and (fault in faults or f"{fault} {string(slot, 'MedicCause')}" in faults)


def is_changed_by_jobs(attribute: str) -> bool:
    """Whether the jobs on a slot change this attribute, so that a START that reads it is false only while they run."""
    return bool(_CHANGED_BY_JOBS.fullmatch(attribute))


def is_in_use(slot: Ad) -> bool:
    return number(slot, "NumDynamicSlots") > 0 or slot.get("State") in IN_USE


def _by_start(slot: Ad) -> Closed | None:
    is_with_owner = slot.get("State") == "Owner"
    since = _time(slot, "EnteredCurrentState") if is_with_owner else _time(slot, CLOSED_SINCE)
    clauses: list[FalseClause] = slot.get(FALSE_START, [])
    if is_in_use(slot):
        clauses = [clause for clause in clauses if not any(map(is_changed_by_jobs, clause.values))]
    if not clauses:
        return Closed(Closure.OWNER, "in the Owner state", since, needs_admin=False) if is_with_owner else None
    clause = min(clauses, key=_may_change)
    values = ", ".join(f"{name} = {value}" for name, value in clause.values.items())
    reason = "START is false"
    if clause.text != "false":
        reason += f": it requires {safe(with_values(clause.text, lambda _: None), 200)}" + (
            f" (here {safe(values, 200)})" if values else ""
        )
    if any(map(_CHANGED_BY_OWNER.fullmatch, clause.values)) and is_with_owner:
        return Closed(Closure.OWNER, reason, since, needs_admin=False)
    # By convention, a site's health check publishes its result in the slot's ad under a name such as NODE_IS_HEALTHY.
    is_check = any("health" in name.lower() for name in clause.values)
    needs_admin = is_check or not (is_with_owner or is_in_use(slot) or _may_change(clause))
    return Closed(Closure.UNHEALTHY if is_check else Closure.POLICY, reason, since, needs_admin)


def _may_change(clause: FalseClause) -> bool:
    return bool(_CHANGED_BY_TIME.search(" ".join([clause.text, *clause.values, *clause.values.values()])))


def _text(slot: Ad, name: str) -> str:
    return safe(string(slot, name), 600)


def _time(slot: Ad, name: str) -> int | None:
    return integer(slot, name) or None
