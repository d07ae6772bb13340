"""Slots as plain values, arranged so that a clause is evaluated once for all the jobs and slots that are alike.

Building a ClassAd through the bindings is slow, so one is built only for a representative of each group of slots, and
only with the attributes that the clause needs.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from htcondor_medic.conditions.analysis.job import Job, words_of
from htcondor_medic.condor.clauses import evaluate, is_true, new_ad, parse

Row = dict[str, Any]
"""A slot as `condor_status -json` gives it, with its names in lower case."""

SlotSet = int
"""Slots as an integer with one byte for each, so that & and | combine them quickly."""

_OPENING, _CLOSING = "/Expr(", ")/"


class Sample(NamedTuple):
    """Slots that are alike in some attributes, and an ad with just those."""

    indexes: Sequence[int]
    ad: Any


class Inputs(NamedTuple):
    """All on which a clause can depend."""

    names: frozenset[str]
    of_job: tuple[tuple[str, str], ...]
    """Those that the job has, with their expressions."""


class SlotTable:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.everything = where([True] * len(rows))
        self._columns: dict[str, list[Any]] = {}
        self._words: dict[str, frozenset[str] | None] = {}
        self._samples: dict[frozenset[str], list[Sample]] = {}
        self._having: dict[tuple[str, float], SlotSet | None] = {}
        self._meeting: dict[object, SlotSet] = {}
        self._numbers: dict[str, list[float]] = {}

    def ad(self, index: int, names: Iterable[str]) -> Any:
        """A slot's ClassAd with these attributes, which must be in lower case."""
        row = self.rows[index]
        values = {name: to_classad(value) for name in names if (value := row.get(name)) is not None}
        return new_ad({"CurrentTime": parse("time()"), **values})

    def column(self, name: str) -> list[Any]:
        """Each slot's value of an attribute, or None where it has none."""
        name = name.lower()
        if name not in self._columns:
            self._columns[name] = [row.get(name) for row in self.rows]
        return self._columns[name]

    def has(self, name: str) -> bool:
        """Whether any slot has the attribute."""
        return self._words_in(name.lower()) is not None

    def values(self, name: str) -> list[Any]:
        """As `column`, with each expression evaluated in its slot alone."""
        values = list(self.column(name))
        for indexes, ad in self.samples([name]) if self._words_in(name.lower()) else ():
            value = evaluate(f"MY.{name}", ad)
            for index in indexes:
                values[index] = value
        return values

    def numbers(self, name: str) -> list[float]:
        """As `values`, with 0 for all but numbers."""
        if name not in self._numbers:
            self._numbers[name] = [value if isinstance(value, (int, float)) else 0 for value in self.values(name)]
        return self._numbers[name]

    def set_of(self, indexes: Iterable[int]) -> SlotSet:
        members = bytearray(len(self.rows))
        for index in indexes:
            members[index] = 1
        return int.from_bytes(members, "little")

    def members(self, slots: SlotSet) -> list[int]:
        return list(self.pick(itertools.count(), slots))

    def pick(self, values: Iterable[Any], slots: SlotSet) -> Iterable[Any]:
        """Of one value for each slot, those of these slots."""
        return itertools.compress(values, slots.to_bytes(len(self.rows), "little"))

    def largest(self, name: str, slots: SlotSet) -> float:
        largest: float = max(self.pick(self.numbers(name), slots), default=0)
        return largest

    def having(self, resource: str, amount: float) -> SlotSet:
        if (found := self._having.get((resource, amount))) is None:
            found = self._having[resource, amount] = where([size >= amount for size in self.numbers(resource)])
        return found

    def meeting(self, clause: str, job: Job) -> SlotSet:
        """The slots that meet a clause of the job's requirements."""
        inputs = self.inputs(words_of(clause), job)
        if (key := (clause, inputs.of_job)) not in self._meeting:
            met = (indexes for indexes, ad in self.samples(inputs.names) if is_true(clause, job.ad, ad))
            self._meeting[key] = self.set_of(itertools.chain.from_iterable(met))
        return self._meeting[key]

    def accepting(self, column: str, job: Job) -> SlotSet:
        """The slots whose expression in this column is true of the job."""
        inputs = self.inputs([column], job)
        if (key := (column, inputs.of_job)) not in self._meeting:
            met = (indexes for indexes, ad in self.samples(inputs.names) if is_true(f"MY.{column}", ad, job.ad))
            self._meeting[key] = self.set_of(itertools.chain.from_iterable(met))
        return self._meeting[key]

    def inputs(self, words: Iterable[str], job: Job) -> Inputs:
        """These words, those in the slots' and the job's expressions for them, and so on."""
        names, new = set[str](), set(words)
        while new:
            names |= (new := self.with_references(new))
            new = {word for name in new & job.names.keys() for word in words_of(job.text(name))} - names
        return Inputs(frozenset(names), tuple((name, job.text(name)) for name in sorted(names & job.names.keys())))

    def samples(self, attributes: Iterable[str]) -> list[Sample]:
        """The slots, in groups in which these attributes and all that they depend on are equal."""
        names = frozenset(filter(self.has, self.with_references(attributes)))
        if names not in self._samples:
            groups: dict[tuple[object, ...], list[int]] = {}
            keys = zip(itertools.repeat(0, len(self.rows)), *(map(repr, self.column(name)) for name in names))
            for index, key in enumerate(keys):
                groups.setdefault(key, []).append(index)
            self._samples[names] = [Sample(group, self.ad(group[0], names)) for group in groups.values()]
        return self._samples[names]

    def samples_among(self, attributes: Iterable[str], slots: SlotSet) -> list[Sample]:
        """Those of `samples` that have one of these slots."""
        chosen = set(self.members(slots))
        return [sample for sample in self.samples(attributes) if not chosen.isdisjoint(sample.indexes)]

    def with_references(self, names: Iterable[str]) -> set[str]:
        """These names, and every word in any slot's expressions for them, and so on."""
        found, new = set[str](), {name.lower() for name in names}
        while new:
            found |= new
            new = {word for name in new for word in self._words_in(name) or ()} - found
        return found

    def _words_in(self, name: str) -> frozenset[str] | None:
        """The words in all the slots' expressions for an attribute. None if no slot has it."""
        if name not in self._words:
            values = self.column(name)
            is_absent = values.count(None) == len(values)
            self._words[name] = None if is_absent else frozenset[str]().union(*map(words_of, expressions_in(values)))
        return self._words[name]


def where(tests: Iterable[bool]) -> SlotSet:
    return int.from_bytes(bytes(tests), "little")


def as_row(ad: dict[str, Any]) -> Row:
    return dict(zip(map(str.lower, ad), ad.values()))


def expression(text: str) -> str:
    """An expression as a row holds it."""
    return f"{_OPENING}{text}{_CLOSING}"


def text_in(value: object) -> str | None:
    """The inverse of `expression`. None for any other value."""
    return value[len(_OPENING) : -len(_CLOSING)] if isinstance(value, str) and value.startswith(_OPENING) else None


def to_classad(value: Any) -> Any:
    """A row, or a value of one, as the bindings have it."""
    if isinstance(value, (int, float)):
        return value
    if isinstance(value, dict):
        return new_ad({name: to_classad(item) for name, item in value.items() if item is not None})
    if isinstance(value, list):
        return list(map(to_classad, value))
    if (text := text_in(value)) is not None:
        try:
            return parse(text)
        except Exception:  # it is a string that only looks like an expression
            return value
    return parse("undefined") if value is None else value


def expressions_in(values: Collection[Any]) -> set[str]:
    """The distinct expressions among some values, and in their lists and nested ads."""
    kinds = set(map(type, values))
    strings = {value for value in values if type(value) is str} if str in kinds else ()
    texts = {text for value in strings if (text := text_in(value))}
    if kinds & {list, dict}:
        nested = (value.values() if type(value) is dict else value for value in values if type(value) in (list, dict))
        texts |= expressions_in(list(itertools.chain.from_iterable(nested)))
    return texts
