"""Slots as plain values, arranged so that a clause is evaluated once for all the jobs and slots that are alike.

Reading a ClassAd through the bindings is slow, so one is built only for a slot that speaks for its group.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import classad2

from htcondor_medic.condor.clauses import is_true, other_references, own_references, text_of, value_of

Row = dict[str, Any]
"""A slot as `condor_status -json` gives it, with its names in lower case."""

SlotSet = int
"""Slots as an integer with one byte for each, so that & and | combine them quickly."""

_OPENING, _CLOSING = "/Expr(", ")/"


class SlotTable:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.everything = where([True] * len(rows))
        self._ads: dict[int, Any] = {}
        self._columns: dict[str, list[Any]] = {}
        self._alike: dict[frozenset[str], list[list[int]]] = {}
        self._meeting: dict[tuple[str, ...], SlotSet] = {}

    def ad(self, index: int) -> Any:
        if index not in self._ads:
            self._ads[index] = _to_classad(self.rows[index])
        return self._ads[index]

    def column(self, name: str) -> list[Any]:
        """None where a slot lacks the attribute."""
        name = name.lower()
        if name not in self._columns:
            self._columns[name] = [row.get(name) for row in self.rows]
        return self._columns[name]

    def number(self, index: int, name: str) -> float:
        """0 unless it is one."""
        value = self.rows[index].get(name.lower())
        value = value_of(self.ad(index), name) if _is_expression(value) else value
        return value if isinstance(value, (int, float)) else 0

    def set_of(self, indexes: Iterable[int]) -> SlotSet:
        members = bytearray(len(self.rows))
        for index in indexes:
            members[index] = 1
        return int.from_bytes(members, "little")

    def members(self, slots: SlotSet) -> list[int]:
        return list(itertools.compress(itertools.count(), slots.to_bytes(len(self.rows), "little")))

    def having(self, resource: str, amount: float) -> SlotSet | None:
        """The slots that have so much. None unless plain numbers decide that for all of them."""
        sizes = self.column(resource)
        is_plain = set(map(type, sizes)) <= {int, float} and not any(self.column(f"Consumption{resource}"))
        return where([size >= amount for size in sizes]) if is_plain else None

    def meeting(self, clause: str, job: Any) -> SlotSet:
        """The slots that meet a clause of the job's requirements."""
        expression = classad2.ExprTree(clause)
        key = (clause, *(f"{name}={text_of(job, name)}" for name in own_references(job, expression)))
        if key not in self._meeting:
            groups = self.alike_in(other_references(job, expression))
            met = (group for group in groups if is_true(expression, job, self.ad(group[0])))
            self._meeting[key] = self.set_of(itertools.chain.from_iterable(met))
        return self._meeting[key]

    def alike_in(self, attributes: Iterable[str]) -> list[list[int]]:
        """The slots, in groups in which these attributes and all that they depend on are equal."""
        names = frozenset(name.lower() for name in attributes)
        if names not in self._alike:
            columns = [map(repr, self.column(name)) for name in self.with_references(names) if self._has(name)]
            groups: dict[tuple[object, ...], list[int]] = {}
            for index, *key in zip(range(len(self.rows)), *columns):
                groups.setdefault(tuple(key), []).append(index)
            self._alike[names] = list(groups.values())
        return self._alike[names]

    def with_references(self, names: Iterable[str]) -> set[str]:
        """These names, and every word in any slot's expressions for them, and so on."""
        found, new = set[str](), {name.lower() for name in names}
        while new:
            found |= new
            values = (value for name in new for value in self.column(name) if isinstance(value, (str, list, dict)))
            texts = {text for text in map(str, values) if _OPENING in text}
            new = {word for text in texts for word in re.findall(r"[a-z_]\w*", text.lower())} - found
        return found

    def _has(self, name: str) -> bool:
        return self.column(name).count(None) < len(self.rows)


def where(tests: Iterable[bool]) -> SlotSet:
    return int.from_bytes(bytes(tests), "little")


def as_row(ad: dict[str, Any]) -> Row:
    """Sizes are tested as clauses of the job, so the slot's own test of them is left out."""
    return {**dict(zip(map(str.lower, ad), ad.values())), "withinresourcelimits": True}


def expression(text: str) -> str:
    return f"{_OPENING}{text}{_CLOSING}"


def _is_expression(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_OPENING)


def _to_classad(value: Any) -> Any:
    if isinstance(value, dict):
        return classad2.ClassAd({name: _to_classad(item) for name, item in value.items() if item is not None})
    if isinstance(value, list):
        return list(map(_to_classad, value))
    if _is_expression(value):
        with contextlib.suppress(Exception):  # it is a string that only looks like one
            return classad2.ExprTree(value[len(_OPENING) : -len(_CLOSING)])
    return classad2.ExprTree("undefined") if value is None else value
