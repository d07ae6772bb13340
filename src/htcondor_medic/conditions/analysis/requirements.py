"""Which of a job's own requests and requirements some machines do not meet."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence

from htcondor_medic.conditions.analysis.checks import Check, Kind, failing, request
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.results import Conflict, Edit, Shortfall, Unmet
from htcondor_medic.conditions.analysis.slot_table import SlotSet
from htcondor_medic.conditions.analysis.slots import Slots
from htcondor_medic.condor.clauses import names_in, reads, text_of

_MAX_VALUES = 5000
_OF_JOB = (Kind.SIZE, Kind.ABSENT, Kind.REQUIREMENT)


def shortfall(resource: str, job: Job, among: SlotSet, slots: Slots) -> Shortfall | Unmet:
    """For slots that have too little of a resource. Unmet if the request is no number."""
    asked = request(job, resource, slots, slots.empty.members(among)[0])
    if asked is None:
        return Unmet(f"TARGET.{resource} >= Request{resource}", [resource], {}, invalid_request=resource)
    largest = slots.empty.largest(resource, among)
    return Shortfall(
        resource,
        asked,
        largest,
        is_divisible=bool(among & slots.partitionable & slots.empty.having(resource, largest)),
        similar_resource="" if resource in slots.resources else most_similar(resource, slots.resources),
    )


def with_larger_machines(
    short: Shortfall, job: Job, among: SlotSet, checks: Sequence[Check], slots: Slots
) -> Shortfall:
    """Adds why the machines that are larger than these do not take the job either."""
    larger = slots.awake & slots.empty.having(short.resource, short.largest + 0.001)
    given = []
    for check in checks:
        if check.kind in _OF_JOB and check.failing & larger and not check.failing & among:
            given.append(check)
            larger &= ~check.failing
    if larger:
        return short._replace(others_refuse=True)
    has_enough = slots.awake & slots.empty.having(short.resource, short.asked)
    is_conflict = bool(has_enough & failing(given, Kind.REQUIREMENT))
    return short._replace(given=list(dict.fromkeys(_as_asked(one, job) for one in given)), is_conflict=is_conflict)


def unmet(clause: str, job: Job, among: SlotSet, slots: Slots) -> Unmet:
    """For slots that do not meet a clause of the job's requirements."""
    used = reads(clause, job.ad)
    named = [name for scope, name in names_in(clause) if scope != "target" and name in (*used.own, *used.unset)]
    offered = {name: _values(name, among, slots) for name in used.other}
    return Unmet(clause, used.other, offered, {name: job.value(name) for name in named})


def unmet_everywhere(job: Job, checks: Sequence[Check], slots: Slots) -> Shortfall | Unmet | Conflict:
    """The fewest of these checks that rule out every machine that is awake. Together, they all do."""

    def rule_out_all(some: Iterable[Check]) -> bool:
        return not slots.awake & ~failing(some)

    culprits = [check for check in checks if rule_out_all([check])][:1]
    if not culprits:
        culprits = list(checks)
        for check in checks:
            if rule_out_all(rest := [other for other in culprits if other != check]):
                culprits = rest
    first, given = culprits[0], culprits[1:]
    if first.kind is not Kind.REQUIREMENT:
        short = shortfall(first.subject, job, slots.awake & ~failing(given), slots)
        words = [_as_asked(check, job) for check in given]
        is_conflict = bool(failing(given, Kind.REQUIREMENT))
        return short._replace(given=words, is_conflict=is_conflict) if isinstance(short, Shortfall) else short
    if given:
        return Conflict({one.subject: len(slots.hosts(slots.awake & ~one.failing)) for one in culprits})
    found = unmet(first.subject, job, slots.awake, slots)
    return found._replace(correction=next(corrections(found, slots), None))


def corrections(found: Unmet, slots: Slots) -> Iterator[tuple[str, str]]:
    """Names and strings in the clause that no machine has, each with the most similar one that some machine has."""
    for name, values in found.offered.items():
        if not values and (similar := most_similar(name, slots.attribute_names)):
            yield name, similar
        for wrong in re.findall(rf'(?i)\b{name} (?:==|=\?=|is) ("[^"\\]*")', found.clause):
            whole = [value for value in values if value.lower().startswith(wrong.lower()[:-1] + ".")]
            # A host of a similar name is another host.
            if similar := next(iter(whole), "" if name.lower() in ("machine", "name") else most_similar(wrong, values)):
                yield wrong, similar


def most_similar(word: str, known: Iterable[str]) -> str:
    """The known word that is most like this one. Empty if none is much like it."""
    spellings = {other.lower(): other for other in known if other != word}
    return next((spellings[near] for near in difflib.get_close_matches(word.lower(), spellings, 1, 0.8)), "")


def _values(attribute: str, among: SlotSet, slots: Slots) -> list[str]:
    """The commonest first."""
    if (key := (attribute, among)) not in slots.remembered:
        samples = sorted(slots.empty.samples_among([attribute], among), key=lambda one: -len(one.indexes))[:_MAX_VALUES]
        slots.remembered[key] = list(dict.fromkeys(filter(None, (text_of(ad, attribute) for _, ad in samples))))
    values: list[str] = slots.remembered[key]
    return values


def _as_asked(check: Check, job: Job) -> Edit | str:
    """The clause, or the request, from which a check comes."""
    name = f"Request{check.subject}"
    return check.subject if check.kind is Kind.REQUIREMENT else Edit(name, job.value(name))
