"""What a clause of START wants of a job. It is evaluated with other values, so it may be written in any way."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.requirements import most_similar
from htcondor_medic.conditions.analysis.results import Refusal, Relation, Way
from htcondor_medic.conditions.analysis.slot_table import Sample, SlotSet
from htcondor_medic.conditions.analysis.slots import Slots, is_of_target
from htcondor_medic.condor.clauses import evaluate, is_true, names_in, reads, text_of

_HUGE = 2**40
_ANY_TEXT = "any text at all"
_FIRST_DATE = 10**9
_MAX_SAMPLES, _MAX_CANDIDATES = 12, 30


def refusal_by(column: str, job: Job, among: SlotSet, slots: Slots) -> Refusal:
    """Why the clause in this column keeps the job off these slots, and what would make it true on any of them."""
    inputs = slots.empty.inputs([column], job)
    if (key := (column, inputs.of_job, among)) not in slots.remembered:
        samples = slots.empty.samples_among(inputs.names, among)
        random.Random(0).shuffle(samples)  # so that few of them beat the best limit so far
        slots.remembered[key] = _refusal(column, job, samples, slots)
    refusal: Refusal = slots.remembered[key]
    return refusal


def _refusal(column: str, job: Job, samples: Sequence[Sample], slots: Slots) -> Refusal:
    slot = samples[0].ad
    clause = text_of(slot, column)
    used = reads(clause, slot)
    texts = " ".join([clause, *(text_of(slot, name) for name in used.own)])
    of_job = [name for name in used.other if job.has(name) or is_of_target(name, texts) or name.startswith("Request")]
    unset = next((name for name in used.other if name not in of_job), "")
    ways: list[Way] = []
    for name in of_job:
        trial = _Trial(column, job, name)
        ways += trial.ways(samples, texts)
        slot = trial.best or slot
    values = {name: job.value(name, slot) if name in of_job else _own(slot, name) for name in _named(clause)}
    similar = unset and (unset if slots.now.has(unset) else most_similar(unset, slots.attribute_names))
    is_timed = "time" in map(str.lower, used.functions) or "currenttime" in texts.lower()
    dates = [
        (name, value)
        for name in used.own
        if isinstance(value := _own(slot, name), (int, float)) and value > _FIRST_DATE
    ]
    return Refusal(
        text_of(slot, column),
        values,
        ways,
        deadline=dates[0] if is_timed and dates else None,
        unquoted=next(filter(None, (_unquoted(name, job) for name in of_job)), None),
        unset=unset,
        is_for_every_job=not ways and (bool(similar) or not used.other) and "eval" not in used.functions,
        similar=similar,
    )


class _Trial:
    """Evaluates one clause with other values of one attribute of the job."""

    def __init__(self, column: str, job: Job, attribute: str) -> None:
        self._clause, self._attribute, self._job = f"MY.{column}", attribute, job.edited({})
        self._present = job.value(attribute)
        self.best: Any = None
        """The slot with the most generous limit."""

    def ways(self, samples: Sequence[Sample], texts: str) -> list[Way]:
        if re.search("[<>]", texts) and not isinstance(self._present, (str, bool)) and (limit := self._limit(samples)):
            return [limit]
        if all(self._passes(samples[0].ad, value) for value in (_ANY_TEXT, 0)):
            return [] if self._present is not None else [self._way(Relation.SET, None)]
        found = {}
        for _, slot in samples[:_MAX_SAMPLES]:
            passing = [value for value in _candidates(slot) if self._passes(slot, value)]
            if _ANY_TEXT not in passing:  # a clause that only shuts some jobs out has no value that it wants
                is_truth = any(isinstance(value, bool) for value in passing)
                found.update({repr(one).lower(): one for one in passing if isinstance(one, bool) or not is_truth})
        return [self._way(Relation.EQUAL, value) for value in found.values()]

    def _limit(self, samples: Sequence[Sample]) -> Way | None:
        """The largest or the smallest whole number with which any of the slots takes the job."""
        for relation, easiest, step in ((Relation.AT_MOST, 0, 1), (Relation.AT_LEAST, _HUGE, -1)):
            if any(self._passes(slot, _HUGE - easiest) for _, slot in samples[:1]):
                continue
            limit = None
            for _, slot in samples:
                passing, refused = easiest if limit is None else limit + step, _HUGE - easiest
                if self._passes(slot, passing):
                    while abs(refused - passing) > 1:
                        middle = (passing + refused) // 2
                        passing, refused = (middle, refused) if self._passes(slot, middle) else (passing, middle)
                    limit, self.best = passing, slot
            if limit is not None and not self._is_truth_value(limit, samples[0].ad):
                return self._way(relation, limit)
        return None

    def _is_truth_value(self, limit: int, slot: Any) -> bool:
        """Whether this limit only means that the attribute must be true or false, which count as 1 and 0."""
        text = " ".join(text_of(slot, name) for name in slot)
        as_number = rf"(?i)[-+*/<>]=? \(?(?:TARGET\.)?{self._attribute}\b|\b{self._attribute}(?: \?: \w+\))? [-+*/<>]"
        return limit in (0, 1) and self._present is None and not re.search(as_number, text)

    def _passes(self, slot: Any, value: object) -> bool:
        self._job.ad[self._attribute] = value
        return is_true(self._clause, slot, self._job.ad)

    def _way(self, relation: Relation, value: object) -> Way:
        return Way(self._attribute, relation, value, self._present)


def _candidates(slot: Any) -> list[object]:
    """The truth values, and the strings and numbers in a sample's ad, which has only what the clause needs."""
    text = " ".join(text_of(slot, name) for name in slot)
    strings = re.findall(r'"([^"\\]{1,200})"', text)
    words = [word for one in strings for word in re.split(r"[\s,]+", one) if word]
    numbers = [int(one) for one in re.findall(r"(?<![\w.])\d{1,9}(?![\w.])", text)]
    return [True, False, _ANY_TEXT, *list(dict.fromkeys([*words, *strings, *numbers]))[:_MAX_CANDIDATES]]


def _named(clause: str) -> Iterator[str]:
    return (name for scope, name in names_in(clause) if scope != "function" and name.lower() != "currenttime")


def _own(slot: Any, name: str) -> object:
    value = evaluate(f"MY.{name}", slot)
    return value if isinstance(value, (int, float, str)) else None


def _unquoted(attribute: str, job: Job) -> tuple[str, str] | None:
    """If the attribute is undefined: the one that it depends on whose value is a word without quotes, and that word."""
    if job.value(attribute) is not None:
        return None
    own = ((name, job.text(name)) for name in reads(f"MY.{attribute}", job.ad).own)
    return next((pair for pair in own if pair[1].isidentifier() and names_in(pair[1]) and not job.has(pair[1])), None)
