"""Which part of a job's requests and requirements rules out every machine."""

from __future__ import annotations

import difflib
import functools
import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import classad2

from htcondor_medic.attributes import Universe
from htcondor_medic.conditions.analysis.results import Conflict, Shortfall, Unmet
from htcondor_medic.conditions.analysis.slot_table import SlotSet, SlotTable
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.condor.clauses import clauses_of, other_references, text_of, value_of

DEDICATED = "TARGET.DedicatedScheduler =?= MY.Scheduler"
SET_BY_NEGOTIATOR = re.compile(r"(?i)\b(Submitter(User|Group|Negotiating|Auto)|RemoteUserPrio|RemoteGroup)")
"""Attributes that exist only during a negotiation cycle. A clause that needs one cannot be judged here."""

_SIZE_CLAUSE = re.compile(r"(?i)(?:versionGE\(.*\) \|\| \()?TARGET\.(\w+) >= (?:MY\.)?Request\1\)?")
_NOT_BEFORE = "DeferralTime - DeferralPrepTime"
"""In the clause that keeps a deferred job from matching too early. Time alone makes it true."""
_MAX_VALUES = 200
_USABLE_DISK = 0.9
"""A machine's free disk changes, so a request for all of it would soon be too large again."""


class Clause(NamedTuple):
    text: str
    resource: str = ""
    """Set if it compares a request with a machine's size."""


def clauses_for(job: Any, slots: Slots) -> list[Clause]:
    """All that a machine must meet, with one clause for each resource."""
    spelling = {"gpus": "GPUs", **{name.lower(): name for name in slots.resources}}
    sizes = {
        name: f"TARGET.{name} is undefined || {_has_enough(name)}"
        for name in slots.resources
        if f"Request{name}" in job and text_of(job, f"Request{name}") != "undefined"
    }
    others = [DEDICATED] if value_of(job, "JobUniverse") == Universe.PARALLEL else []
    for text in clauses_of(text_of(job, "Requirements") or "true"):
        if match := _SIZE_CLAUSE.fullmatch(text):
            name = spelling.get(match[1].lower(), match[1])
            sizes[name] = _has_enough(name)
        elif not (SET_BY_NEGOTIATOR.search(text) or _NOT_BEFORE in text):
            others.append(text)
    return [*(Clause(text, name) for name, text in sizes.items()), *map(Clause, dict.fromkeys(others))]


def _has_enough(resource: str) -> str:
    """A slot with a consumption policy takes what that says, which may be more than the request."""
    return f"TARGET.{resource} >= MY.Request{resource} && TARGET.{resource} >= (TARGET.Consumption{resource} ?: 0)"


def meeting_all(clauses: Iterable[Clause], job: Any, table: SlotTable) -> SlotSet:
    return functools.reduce(operator.and_, (_meeting(clause, job, table) for clause in clauses), table.everything)


def fixed_request(clause: Clause, job: Any) -> float | None:
    """What a clause of size asks for, unless that depends on the machine."""
    name = f"Request{clause.resource}"
    is_fixed = clause.resource and name in job and not other_references(job, classad2.ExprTree(f"MY.{name}"))
    return value_of(job, name) if is_fixed else None


def _meeting(clause: Clause, job: Any, table: SlotTable) -> SlotSet:
    """No two machines have the same free disk, so sizes are compared as numbers where they can be."""
    asked = fixed_request(clause, job)
    having = None if asked is None else table.having(clause.resource, asked)
    return table.meeting(clause.text, job) if having is None else having


def find_mismatch(job: Any, clauses: Sequence[Clause], slots: Slots) -> Shortfall | Unmet | Conflict:
    """For a job that fits no machine that is awake, in a pool that has some."""

    def meeting(some: Iterable[Clause]) -> SlotSet:
        return meeting_all(some, job, slots.empty) & slots.awake

    culprits = [clause for clause in clauses if not meeting([clause])][:1]
    if not culprits:
        culprits = list(clauses)
        for clause in clauses:
            if not meeting(rest := [other for other in culprits if other != clause]):
                culprits = rest
    first, given = culprits[0], culprits[1:]
    if first.resource and (asked := value_of(job, f"Request{first.resource}", _any_slot(slots))) is not None:
        resource = first.resource
        otherwise_fitting = meeting(clause for clause in clauses if clause != first)
        usable = _largest(resource, otherwise_fitting, slots) * (_USABLE_DISK if resource == "Disk" else 1)
        return Shortfall(
            resource,
            asked,
            largest=_largest(resource, meeting(given), slots),
            enough=max(0, int(usable)) or None,
            given=[_in_submit_words(clause, job) for clause in given],
            given_only_resources=all(clause.resource for clause in given),
            similar_resource="" if resource in slots.resources else _most_similar(resource, slots.resources),
        )
    if given:
        return Conflict({_in_submit_words(clause, job): slots.count_hosts(meeting([clause])) for clause in culprits})
    return _unmet(job, first, clauses, slots)


def _unmet(job: Any, clause: Clause, clauses: Sequence[Clause], slots: Slots) -> Unmet:
    attributes = other_references(job, classad2.ExprTree(clause.text))
    offered = {name: _values(name, slots) for name in attributes}
    unmet = Unmet(clause.text, attributes, offered, invalid_request=clause.resource)
    for wrong, right in _corrections(clause.text, offered, slots):
        corrected = Clause(re.sub(rf"(?<!\w){re.escape(wrong)}(?!\w)", right.replace("\\", r"\\"), clause.text))
        unmet = unmet._replace(correction=unmet.correction or (wrong, right))
        if meeting_all([corrected if other == clause else other for other in clauses], job, slots.empty) & slots.awake:
            requirements = text_of(job, "Requirements").replace(clause.text, corrected.text)
            return unmet._replace(correction=(wrong, right), corrected_requirements=requirements)
    return unmet


def _corrections(clause: str, offered: dict[str, list[str]], slots: Slots) -> Iterable[tuple[str, str]]:
    for name, values in offered.items():
        if not values and (similar := _most_similar(name, slots.attribute_names)):
            yield name, similar
        for wrong in re.findall(rf'(?i)\b{name} (?:==|=\?=|is) ("[^"\\]*")', clause):
            if similar := _most_similar(wrong, values):
                yield wrong, similar


def _most_similar(word: str, known: Iterable[str]) -> str:
    spellings = {other.lower(): other for other in known if other != word}
    return next((spellings[near] for near in difflib.get_close_matches(word.lower(), spellings, 1, 0.8)), "")


def _values(attribute: str, slots: Slots) -> list[str]:
    groups = sorted(slots.empty.alike_in([attribute]), key=len, reverse=True)[:_MAX_VALUES]
    return list(dict.fromkeys(filter(None, (text_of(slots.empty.ad(group[0]), attribute) for group in groups))))


def _largest(resource: str, among: SlotSet, slots: Slots) -> float:
    return max((slots.empty.number(index, resource) for index in slots.empty.members(among)), default=0)


def _any_slot(slots: Slots) -> Any:
    """A request may be an expression over the machine's attributes."""
    return slots.empty.ad(0)


def _in_submit_words(clause: Clause, job: Any) -> str:
    if not clause.resource:
        return clause.text
    return f"request_{clause.resource.lower()} = {text_of(job, f'Request{clause.resource}')}"
